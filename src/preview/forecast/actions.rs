//! Follows the operator's plan as `release::converge` does, with a copy of the records in place of the real ones.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Forecast;
use crate::manifest::Object;
use crate::redact::Redactor;
use crate::release::action::drift::checks_every_object;
use crate::release::action::rollback::rollback_record;
use crate::release::action::step::prune::note_moved_crds;
use crate::release::action::step::records::check_same_chart;
use crate::release::action::step::revision::{Candidate, new_state};
use crate::release::history::{self, HistoryFix};
use crate::release::plan::{self, Action, BlockReason, NewRevision, Observed, Trigger};
use crate::release::{
    Desired, Error, LiveRevisions, Lookups, NextContent, NextRevision, Objects, PendingOperation, ReleaseOptions,
    RenderedRelease, Renderer, first_trigger, limits, replay,
};
use crate::resource::Status;
use crate::storage::{self, Record, ReleaseStatus, RevisionMeta};

/// What the operator's actions would add up to.
pub enum Effect {
    Nothing,
    /// An install, an upgrade or a rollback would run, after these CRDs are applied.
    Operation {
        operation: Box<PendingOperation>,
        crds: Vec<Object>,
    },
    /// The deployed revision would stay, and its drift would be corrected.
    Keep(Box<Kept>),
}

pub struct Kept {
    /// The deployed revision, with its objects.
    pub deployed: PendingOperation,
    pub crds: Vec<Object>,
    pub is_adoption: bool,
    /// Whether every object would be checked, rather than only those that differ from the baseline.
    pub checks_all: bool,
    /// Whether what a failed upgrade left behind would be pruned.
    pub clears_failure: bool,
}

pub struct Planner<'a> {
    options: &'a ReleaseOptions<'a>,
    renderer: &'a Renderer<'a>,
    objects: &'a Objects<'a>,
    status: &'a Status,
    desired: &'a Desired,
    history: Vec<RevisionMeta>,
    /// The readable records that an action can need.
    records: BTreeMap<u32, Record>,
    /// What the actions see, as they see `Request::trigger` in the operator.
    trigger: Trigger,
}

impl<'a> Planner<'a> {
    pub async fn load(
        options: &'a ReleaseOptions<'a>,
        renderer: &'a Renderer<'a>,
        status: &'a Status,
        objects: &'a Objects<'a>,
        desired: &'a Desired,
        history: Vec<RevisionMeta>,
    ) -> Result<Self, Error> {
        let api = &objects.api;
        let mut needed = history::needed_revisions(&history);
        needed.extend(history.last().map(|latest| latest.revision));
        let mut records = BTreeMap::new();
        for meta in history.iter().filter(|meta| needed.contains(&meta.revision)) {
            if let Some(record) = storage::read_record(api, options.location(), meta.revision).await? {
                records.insert(meta.revision, record);
            }
        }
        let is_requested = options.settings.requests_reconcile(status.last_handled_reconcile_at());
        let trigger = if is_requested { Trigger::ReconcileAt } else { Trigger::Event };
        Ok(Self { options, renderer, objects, status, desired, history, records, trigger })
    }

    pub fn records(&self) -> Vec<&Record> {
        self.records.values().collect()
    }

    pub async fn run(mut self, forecast: &mut Forecast) -> Result<Effect, Error> {
        let wanted = self.options.wanted(self.desired.inputs);
        // The operator drops a digest from the status when it finds that the record does not match it.
        let verified = self.records.values().filter(|record| self.status.is_verified(record));
        let recorded_revisions: Vec<u32> = verified.map(Record::revision).collect();
        let plan_trigger =
            first_trigger(self.renderer, &self.history, self.desired, self.trigger, Lookups::Repeat).await;
        let mut differs = None;
        let mut now = Timestamp::now().as_second();
        loop {
            let observed = Observed { history: &self.history, recorded_revisions: &recorded_revisions, differs, now };
            let action = plan::plan(&observed, &wanted, plan_trigger);
            if action.may_take_over() {
                self.check_may_take_over()?;
            }
            let redactor = &mut forecast.redactor;
            match action {
                Action::CleanHistory => self.clean_history(),
                Action::CompareRender(revision) => match self.compare_render(revision, redactor).await? {
                    Some(effect) => return Ok(effect),
                    None => differs = Some(revision),
                },
                Action::Blocked(BlockReason::Locked { remaining }) => {
                    forecast.notes.push(
                        "another program, such as helm, is changing the release, so this may be out of date".into(),
                    );
                    now = now.saturating_add_unsigned(remaining.as_secs());
                }
                Action::Blocked(BlockReason::OwnedByOther) => {
                    return Err(Error::owned_by_another_resource(self.options.location()));
                }
                Action::Blocked(BlockReason::Suspended) => {
                    forecast.notes.push("it is suspended, so it would be neither upgraded nor repaired".into());
                    return self.keep_deployed(false, redactor).await;
                }
                Action::Blocked(BlockReason::Failed(failure)) => {
                    let revision = failure.revision;
                    forecast.notes.push(format!(
                        "revision {revision} has failed with these inputs, and would not be tried again"
                    ));
                    return self.keep_deployed(false, redactor).await;
                }
                Action::None => return self.keep_deployed(false, redactor).await,
                Action::PruneFailedUpgrade(_) => return self.keep_deployed(true, redactor).await,
                Action::Install(new) | Action::Upgrade(new) => return self.new_revision(new, redactor).await,
                Action::Resume(revision) | Action::RetryInstall(revision) => {
                    return self.stored_operation(self.record(revision)?.clone(), redactor).await;
                }
                Action::Rollback { to } => {
                    forecast.notes.push(format!("the failed upgrade would be rolled back to revision {to}"));
                    return self.rollback(to, redactor).await;
                }
            }
        }
    }

    fn clean_history(&mut self) {
        for fix in history::history_fixes(&self.history, self.options.watch.max_history) {
            let (revision, status) = match fix {
                HistoryFix::Supersede(revision) => (revision, ReleaseStatus::Superseded),
                HistoryFix::MarkFailed(revision) => (revision, ReleaseStatus::Failed),
                HistoryFix::Delete(revision) => {
                    self.history.retain(|meta| meta.revision != revision);
                    continue;
                }
            };
            if let Some(meta) = self.history.iter_mut().find(|meta| meta.revision == revision) {
                meta.status = status;
            }
        }
    }

    /// `None` if the revision needs an upgrade.
    async fn compare_render(&self, revision: u32, redactor: &mut Redactor) -> Result<Option<Effect>, Error> {
        let Some(record) = self.records.get(&revision) else { return Ok(None) };
        match replay::compare(self.renderer, self.desired, record, self.status, redactor).await? {
            Some(same) => Ok(Some(self.keep_matching(record, same.rendered, redactor).await?)),
            None => Ok(None),
        }
    }

    async fn new_revision(&self, new: NewRevision, redactor: &mut Redactor) -> Result<Effect, Error> {
        let revision = history::next_revision(&self.history);
        let earlier = self.live_revisions(revision, redactor).await?;
        let latest = self.history.last().and_then(|latest| self.records.get(&latest.revision));
        let next = NextRevision {
            renderer: self.renderer,
            objects: self.objects,
            status: self.status,
            history: &self.history,
            desired: self.desired,
            new,
            earlier: new.generated.revision().and_then(|revision| self.records.get(&revision)),
            latest,
        };
        let rendered = match (next.render(redactor).await?, latest) {
            (NextContent::Unchanged(same), Some(latest)) => {
                return self.keep_matching(latest, same.rendered, redactor).await;
            }
            (content, _) => content.into_rendered(),
        };
        let candidate = Candidate { rendered, latest: latest.cloned() };
        let state = new_state(self.options, &self.history, self.trigger, self.desired, new, &candidate);
        let RenderedRelease { content, objects, crds, .. } = candidate.rendered;
        let mut operation = PendingOperation::new(Record::new(content, state, latest), objects, earlier);
        note_moved_crds(&mut operation, self.desired, self.status, &self.renderer.catalog());
        limits::check_operation(&operation)?;
        Ok(Effect::Operation { operation: Box::new(operation), crds })
    }

    async fn rollback(&self, to: u32, redactor: &mut Redactor) -> Result<Effect, Error> {
        let failed = self.record(self.history.last().map_or(to, |latest| latest.revision))?;
        let record = rollback_record(self.record(to)?, failed, self.options.drift_config_digest);
        self.stored_operation(record, redactor).await
    }

    /// An operation whose manifest is stored already.
    async fn stored_operation(&self, record: Record, redactor: &mut Redactor) -> Result<Effect, Error> {
        Ok(Effect::Operation { operation: Box::new(self.with_objects(record, redactor).await?), crds: Vec::new() })
    }

    /// Keeps a deployed revision that the chart still renders.
    async fn keep_matching(
        &self,
        record: &Record,
        rendered: RenderedRelease,
        redactor: &mut Redactor,
    ) -> Result<Effect, Error> {
        let has_failure = record.state.as_ref().is_some_and(|state| state.failure.is_some());
        self.keep(record, rendered.crds, has_failure, redactor).await
    }

    /// Keeps the deployed revision without a render. Drift is corrected only if it is verified and no operation is in
    /// progress.
    async fn keep_deployed(&self, clears_failure: bool, redactor: &mut Redactor) -> Result<Effect, Error> {
        if self.history.last().is_some_and(|latest| latest.status.is_in_progress()) {
            return Ok(Effect::Nothing);
        }
        match history::deployed(&self.history).and_then(|meta| self.records.get(&meta.revision)) {
            Some(record) if self.status.is_verified(record) => {
                self.keep(record, Vec::new(), clears_failure, redactor).await
            }
            _ => Ok(Effect::Nothing),
        }
    }

    async fn keep(
        &self,
        record: &Record,
        crds: Vec<Object>,
        clears_failure: bool,
        redactor: &mut Redactor,
    ) -> Result<Effect, Error> {
        let is_adoption = !self.status.is_verified(record);
        let deployed = self.with_objects(record.clone(), redactor).await?;
        let checks_all = is_adoption || checks_every_object(self.options, &deployed.state.baseline, self.trigger);
        Ok(Effect::Keep(Box::new(Kept { deployed, crds, is_adoption, checks_all, clears_failure })))
    }

    async fn with_objects(&self, record: Record, redactor: &mut Redactor) -> Result<PendingOperation, Error> {
        let objects = self.renderer.objects_of(&record, redactor).await?;
        let earlier = self.live_revisions(record.revision(), redactor).await?;
        Ok(PendingOperation::new(record, objects, earlier))
    }

    async fn live_revisions(&self, current: u32, redactor: &mut Redactor) -> Result<LiveRevisions, Error> {
        let deployed = history::deployed(&self.history).map(|meta| meta.revision);
        let mut live = LiveRevisions::default();
        for revision in history::live_revisions(&self.history).into_iter().filter(|revision| *revision != current) {
            let Some(record) = self.records.get(&revision) else { continue };
            if deployed == Some(revision) {
                let verified_state = if self.status.is_verified(record) { record.state.as_ref() } else { None };
                live.set_deployed(revision, verified_state.map(|state| state.baseline.clone()));
            }
            live.revisions.push((revision, self.renderer.objects_of(record, redactor).await?.into()));
        }
        Ok(live)
    }

    fn check_may_take_over(&self) -> Result<(), Error> {
        match history::latest_if_never_managed(&self.history) {
            Some(revision) => check_same_chart(self.options, self.record(revision)?),
            None => Ok(()),
        }
    }

    fn record(&self, revision: u32) -> Result<&Record, Error> {
        self.records.get(&revision).ok_or(Error::Unreadable(revision))
    }
}
