//! Works out how each object would change, with the operator's own merge and its own rules for pruning.

use serde_json::Value;

use super::actions::{Effect, Kept};
use super::{DryRuns, Forecast, read};
use crate::cluster::{ObjectRef, Write};
use crate::manifest::{self, Object};
use crate::release::action::step::preflight;
use crate::release::action::step::prune::{Disposition, disposition, unwanted_objects};
use crate::release::patch::{MergeInput, upgraded_crd};
use crate::release::{Change, Error, ObjectRole, Objects, PendingOperation, ReleaseOptions, Strategy, Unowned};
use crate::resource::Status;
use crate::storage::{Expected, HookEvent, HookState, Step};
use crate::watches::CrdPolicy;
use crate::watches::TestPolicy;

pub async fn add(
    options: &ReleaseOptions<'_>,
    objects: &Objects<'_>,
    status: &Status,
    effect: Effect,
    dry_runs: DryRuns,
    forecast: &mut Forecast,
) -> Result<(), Error> {
    let mut changes = Changes { options, objects, status, dry_runs, forecast };
    match effect {
        Effect::Nothing => Ok(()),
        Effect::Operation { operation, crds } => changes.run_operation(*operation, &crds).await,
        Effect::Keep(kept) => changes.keep_revision(*kept).await,
    }
}

struct Changes<'a> {
    options: &'a ReleaseOptions<'a>,
    objects: &'a Objects<'a>,
    status: &'a Status,
    dry_runs: DryRuns,
    forecast: &'a mut Forecast,
}

impl Changes<'_> {
    async fn run_operation(&mut self, mut operation: PendingOperation, crds: &[Object]) -> Result<(), Error> {
        preflight::check_ownership(self.options, self.objects, &mut operation).await?;
        self.install_crds(crds).await?;
        for object in operation.objects.iter() {
            self.apply(&operation, object).await?;
        }
        self.prune(&operation).await?;
        self.run_hooks(&operation);
        Ok(())
    }

    async fn keep_revision(&mut self, kept: Kept) -> Result<(), Error> {
        let Kept { mut deployed, crds, is_adoption, checks_all, clears_failure } = kept;
        if is_adoption {
            preflight::check_adoption(self.options, self.objects, &deployed.objects).await?;
        }
        self.install_crds(&crds).await?;
        for object in deployed.objects.iter() {
            let expected = if checks_all { None } else { deployed.state.baseline.get(object.id()) };
            self.correct_drift(&MergeInput::unchanged(object, &deployed.objects), expected).await?;
        }
        if clears_failure {
            deployed.drop_failure();
            self.prune(&deployed).await?;
        }
        Ok(())
    }

    async fn install_crds(&mut self, crds: &[Object]) -> Result<(), Error> {
        for crd in crds {
            let reference = &crd.reference;
            match read(&self.objects.api, reference).await? {
                None => {
                    let created = self.options.builder().created(crd, ObjectRole::Crd);
                    self.forecast.add_change(reference, None, Some(created));
                }
                Some(live) if self.options.watch.crds == CrdPolicy::Upgrade => {
                    let schema = self.objects.cluster.schema(&reference.resource).await;
                    let upgraded = upgraded_crd(&crd.document, &live, &schema);
                    self.update(reference, live, upgraded, Strategy::Merge).await;
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    async fn apply(&mut self, operation: &PendingOperation, object: &Object) -> Result<(), Error> {
        let Some(live) = self.objects.find(&object.reference).await? else {
            self.create(object);
            return Ok(());
        };
        if operation.is_unchanged(object, live.summary.fingerprint, self.options) {
            return Ok(());
        }
        let apply = operation.apply_options(object, self.options, Write::Real);
        self.objects.check_may_write(&object.reference, &live.metadata, apply.unowned).await?;
        let input = operation.merge_input(object);
        let before = live.to_json()?;
        let merged = self.merged(&input, &before).await;
        if merged != before {
            let after = match apply.strategy {
                Strategy::Merge => merged,
                Strategy::Replace => self.options.builder().replacement(&input, &before),
            };
            let refusal = self.update(&object.reference, before, after, apply.strategy).await;
            // A hook that runs first may remove the cause, and a first install may create the object anew.
            if !apply.may_recreate && !operation.has_hook(HookEvent::PreUpgrade) {
                self.forecast.refusals.extend(refusal.map(|error| self.forecast.redactor.text(&error.to_string())));
            }
        }
        Ok(())
    }

    async fn correct_drift(&mut self, input: &MergeInput, expected: Option<Expected>) -> Result<(), Error> {
        let reference = &input.object.reference;
        let Some(live) = self.objects.get(reference).await? else {
            if self.options.repairs_drift() && !input.object.deletes_itself() {
                self.create(&input.object);
            }
            return Ok(());
        };
        if expected == Some(Expected::Present(live.summary.fingerprint)) {
            return Ok(());
        }
        if let Err(error) = self.options.ownership.check_may_write(reference, &live.metadata, Unowned::Adopt) {
            self.forecast.notes.push(format!("drift would not be repaired: {error}"));
            return Ok(());
        }
        let before = live.to_json()?;
        let mut after = self.options.builder().with_ownership(&input.object, &before);
        if self.options.repairs_drift() {
            after = self.merged(input, &after).await;
        }
        self.update(reference, before, after, Strategy::Merge).await;
        Ok(())
    }

    /// Adds the change that a dry run of the write makes, because only the server knows what it drops, defaults or has
    /// a webhook rewrite. If the dry run fails, as it does for a user who may only read, the write is shown as it is sent.
    /// Returns the error if the server has found the write invalid.
    async fn update(&mut self, object: &ObjectRef, live: Value, wanted: Value, strategy: Strategy) -> Option<Error> {
        if wanted == live {
            return None;
        }
        let change = match strategy {
            Strategy::Merge => Change::patch(&object.resource, &live, &wanted)?,
            Strategy::Replace => Change::replace(&wanted),
        };
        let stored = match self.dry_runs {
            DryRuns::Send => {
                self.objects.write(object, change, Write::DryRun).await.and_then(|(_, stored)| stored.to_json())
            }
            DryRuns::Skip => Ok(wanted.clone()),
        };
        let (after, error) = stored.map_or_else(|error| (wanted, Some(error)), |stored| (stored, None));
        self.forecast.add_change(object, Some(live), Some(after));
        error.filter(|error| error.is(422))
    }

    async fn merged(&self, input: &MergeInput, live: &Value) -> Value {
        let schema = self.objects.cluster.schema(&input.object.reference.resource).await;
        self.options.builder().merged(input, live, &schema)
    }

    fn create(&mut self, object: &Object) {
        let created = self.options.builder().created(object, ObjectRole::of(&object.document));
        self.forecast.add_change(&object.reference, None, Some(created));
    }

    async fn prune(&mut self, operation: &PendingOperation) -> Result<(), Error> {
        let catalog = self.objects.cluster.discovery.catalog();
        let hooks = operation.record.content().hooks.iter();
        let hooks: Vec<_> = hooks.flat_map(|hook| manifest::parse_lossy(&hook.manifest)).collect();
        for object in unwanted_objects(
            operation,
            &hooks,
            self.status,
            &catalog,
            &self.options.location().namespace,
            self.options.watch.helm_version,
        ) {
            let Disposition::Remove(policy) = disposition(operation, self.options.watch, &object) else { continue };
            let Some(live) = self.objects.get(&object).await? else { continue };
            let is_allowed = || self.options.check_policy(&object).is_ok();
            if self.options.ownership.may_delete(&object, &live.metadata, policy, is_allowed).is_some() {
                self.forecast.add_change(&object, Some(live.to_json()?), None);
            }
        }
        Ok(())
    }

    fn run_hooks(&mut self, operation: &PendingOperation) {
        let progress = &operation.progress;
        let [pre, post] = operation.state.operation.hook_events();
        let mut events = match progress.step {
            Step::PreHooks => vec![pre, post],
            Step::Objects(_) | Step::WaitHealthy(_) | Step::PostHooks => vec![post],
            Step::Finish | Step::Failed => vec![],
        };
        if self.options.watch.tests != TestPolicy::Skip {
            events.push(HookEvent::Test);
        }
        for (index, hook) in operation.record.content().hooks.iter().enumerate() {
            for &event in events.iter().filter(|event| hook.runs_on(**event)) {
                let mut runs = progress.hooks.iter().filter(|run| run.event == event && run.index == index);
                if !runs.any(|run| matches!(run.state, HookState::Succeeded(_))) {
                    self.forecast.notes.push(format!(
                        "the {} hook {} {} would run",
                        event.as_str(),
                        hook.kind,
                        hook.name
                    ));
                    self.forecast.runs_hooks = true;
                }
            }
        }
    }
}
