//! Makes the content of an install or an upgrade. Generated values change only if a deployed release is really upgraded.
//! Nothing here writes to the cluster, so `diff` uses it too.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::compare::{Hooks, repeats_documents};
use super::desired::Desired;
use super::error::Error;
use super::generated::{self, Call, Counterparts};
use super::history;
use super::indexed::IndexedObjects;
use super::objects::{Objects, read_all};
use super::ownership::{HookOwner, ObjectRole, Unowned};
use super::plan::{GeneratedValues, NewRevision};
use super::render::{RenderOptions, RenderedRelease, Renderer};
use super::replay::{self, CLOCK_SKEW, Match};
use crate::cluster::summary::Metadata;
use crate::cluster::{ApiContext, ObjectId, ObjectRef};
use crate::manifest::{self, Document, Object};
use crate::memory::{self, Reserved, Shortage};
use crate::redact::Redactor;
use crate::resource::Status;
use crate::storage::{Operation, Record, ReleaseStatus, RevisionMeta, RevisionState};
use crate::sync::offload_if;

pub enum NextContent {
    /// The latest revision is deployed, and differs from the wanted one in nothing but generated values.
    Unchanged(Match),
    New(RenderedRelease),
}

impl NextContent {
    pub fn into_rendered(self) -> RenderedRelease {
        match self {
            Self::Unchanged(same) => same.rendered,
            Self::New(rendered) => rendered,
        }
    }
}

pub struct NextRevision<'a> {
    pub renderer: &'a Renderer<'a>,
    pub objects: &'a Objects<'a>,
    pub status: &'a Status,
    pub history: &'a [RevisionMeta],
    pub desired: &'a Desired,
    pub new: NewRevision,
    /// The record that `new.generated` names, if it is readable.
    pub earlier: Option<&'a Record>,
    /// The latest record, if it is readable.
    pub latest: Option<&'a Record>,
}

/// An object of the release that is in the cluster already.
struct Existing {
    reference: ObjectRef,
    tree: Reserved<Value>,
    tree_size: usize,
    /// `false` if the object is gone, and `tree` is from the earlier record.
    is_live: bool,
}

impl NextRevision<'_> {
    pub async fn render(&self, redactor: &mut Redactor) -> Result<NextContent, Error> {
        let Self { renderer, desired, status, .. } = *self;
        // An upgrade that has failed may have become needless, if the cluster has changed since.
        if let Some(deployed) = self.rolled_back_to()
            && let Some(same) = replay::compare(renderer, desired, deployed, status, redactor).await?
        {
            return Ok(NextContent::Unchanged(same));
        }
        let keeps_generated = match (self.new.generated, self.earlier) {
            (GeneratedValues::Keep(_), _) => true,
            (GeneratedValues::NewIfChanged(_), Some(deployed)) => {
                match replay::compare(renderer, desired, deployed, status, redactor).await? {
                    Some(same) if self.is_latest(deployed) => return Ok(NextContent::Unchanged(same)),
                    same => same.is_some(),
                }
            }
            (GeneratedValues::NewIfChanged(_), None) | (GeneratedValues::New, _) => false,
        };
        let revision = history::next_revision(self.history);
        let options = RenderOptions::for_new(revision, self.new.operation);
        let rendered = match self.earlier {
            _ if !keeps_generated => renderer.render(desired, &options, redactor).await?,
            Some(earlier) if self.has_only_its_manifest(earlier) => renderer.reuse(earlier, revision, redactor).await?,
            _ => self.render_keeping_generated(options, redactor).await?,
        };
        if let Some(latest) = self.latest
            && repeats_documents(latest, status, &rendered.content)
            && replay::likeness_of(renderer, latest.content(), vec![rendered.content.clone()]).await?.is_complete()
        {
            return Ok(NextContent::Unchanged(Match { rendered, hooks: Hooks::Stored, is_exact: true }));
        }
        Ok(NextContent::New(rendered))
    }

    /// The deployed rollback, if the new revision would replace its generated values with those of a failed try.
    fn rolled_back_to(&self) -> Option<&Record> {
        let latest = self.latest.filter(|latest| latest.info.status == ReleaseStatus::Deployed)?;
        let is_retry = matches!(self.new.generated, GeneratedValues::Keep(Some(tried)) if tried != latest.revision());
        (is_retry && latest.state.as_ref().is_some_and(RevisionState::is_random)).then_some(latest)
    }

    fn is_latest(&self, record: &Record) -> bool {
        self.history.last().is_some_and(|latest| latest.revision == record.revision())
    }

    /// Whether the record has the wanted manifest, with generated values but without their draws. That of the latest
    /// deployed revision is never wanted again: an upgrade from there follows a difference.
    fn has_only_its_manifest(&self, record: &Record) -> bool {
        let is_wanted =
            |state: &RevisionState| state.is_random() && state.inputs.gives_same_manifest(&self.desired.inputs);
        record.content().draws.is_empty()
            && record.state.as_ref().is_some_and(is_wanted)
            && self.status.is_verified(record)
            && !(self.is_latest(record) && record.info.status == ReleaseStatus::Deployed)
    }

    /// Replays the earlier record's draws, and takes any other generated value from the objects that exist.
    async fn render_keeping_generated(
        &self,
        mut options: RenderOptions,
        redactor: &mut Redactor,
    ) -> Result<RenderedRelease, Error> {
        let Self { renderer, desired, .. } = *self;
        let rendered = match self.earlier {
            Some(earlier) => replay::render_like(renderer, desired, &mut options, earlier.content(), redactor).await?,
            None => renderer.render(desired, &options, redactor).await?,
        };
        if !rendered.drawn.has_fresh() {
            return Ok(rendered);
        }
        let (existing, absent) = self.read_existing(&rendered, redactor).await?;
        let pair = |rendered: &RenderedRelease| self.pair(rendered, &existing);
        let rendered = replay::render_recovering(renderer, desired, &mut options, rendered, pair, redactor).await?;
        self.check_secrets(&rendered, &existing, options, redactor).await?;
        Ok(RenderedRelease { absent, ..rendered })
    }

    /// The objects of a render, and those of the hooks that the operation will run.
    fn objects_and_hooks(&self, rendered: &RenderedRelease) -> Vec<(Object, ObjectRole)> {
        let events = self.new.operation.hook_events();
        let hooks = rendered.content.hooks.iter().zip(&rendered.hooks);
        let hooks = hooks.filter(|(hook, _)| events.iter().any(|event| hook.runs_on(*event)));
        let hooks: Vec<_> = hooks.flat_map(|(_, documents)| documents).cloned().collect();
        let hooks = manifest::resolve_stored(&hooks, &self.renderer.catalog(), &self.desired.location.namespace);
        let hooks = hooks.into_iter().filter(|hook| !hook.reference.resource.runs_to_completion());
        let objects = rendered.objects.iter().map(|object| (object.clone(), ObjectRole::of(&object.document)));
        objects.chain(hooks.map(|hook| (hook, ObjectRole::Hook))).collect()
    }

    /// Reads the release's Secrets, and its other objects that have a fresh value. Also returns those that are absent.
    async fn read_existing(
        &self,
        rendered: &RenderedRelease,
        redactor: &mut Redactor,
    ) -> Result<(Vec<Existing>, Vec<ObjectId>), Error> {
        let fresh = rendered.drawn.calls().iter().filter(|call| call.is_fresh && call.is_recognisable());
        let fresh: Vec<String> = fresh.map(|call| call.draw.value.clone()).collect();
        let mut wanted = self.objects_and_hooks(rendered);
        let is_slow = memory::is_slow(fresh.len() * rendered.content.size());
        let wanted = offload_if(is_slow, move || {
            wanted.retain(|(Object { document, .. }, _)| {
                document.is_secret() || fresh.iter().any(|value| document.contains(value))
            });
            wanted
        })
        .await;
        let stored = match self.earlier {
            Some(earlier) => self.renderer.served_objects_of(earlier, redactor).await?.into(),
            None => IndexedObjects::default(),
        };
        let found = read_all(&wanted, |(object, _)| self.objects.find(&object.reference)).await?;
        let mut existing = Vec::new();
        let mut absent = Vec::new();
        for ((object, role), live) in wanted.into_iter().zip(found) {
            let reference = object.reference.clone();
            let stored = stored.by_id(reference.id);
            let reserve = |size| self.renderer.memory().reserve(size).object_context("read", &object.reference);
            let Some(live) = live else {
                absent.push(reference.id);
                if let Some(Object { document, .. }) = stored {
                    let tree_size = document.tree_size();
                    let tree = reserve(tree_size)?.covering(document.normalized());
                    existing.push(Existing { reference, tree, tree_size, is_live: false });
                }
                continue;
            };
            if self.is_ours(&object, role, &live.metadata, stored.is_some()).await? {
                let tree_size = live.tree_size();
                let tree = reserve(tree_size)?.covering(live.to_json()?);
                existing.push(Existing { reference, tree, tree_size, is_live: true });
            }
        }
        Ok((existing, absent))
    }

    /// Somebody else's Secret must not be read into this release. A later check reports the conflict.
    async fn is_ours(
        &self,
        Object { reference: object, document }: &Object,
        role: ObjectRole,
        live: &Metadata,
        is_stored: bool,
    ) -> Result<bool, Error> {
        let options = self.objects.options;
        if role == ObjectRole::Hook {
            return Ok(options.ownership.hook_owner(live, document) == HookOwner::Us);
        }
        let is_deployed =
            is_stored && self.new.operation == Operation::Upgrade && object.namespace == options.location().namespace;
        let unowned = if is_deployed { Unowned::Adopt } else { options.unowned() };
        match self.objects.check_may_write(object, live, unowned).await {
            Ok(()) => Ok(true),
            Err(Error::OwnershipConflict { .. }) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Pairs each existing object with its rendered form, which is null if the render lacks it.
    fn pair(&self, rendered: &RenderedRelease, existing: &[Existing]) -> Result<Reserved<Vec<Counterparts>>, Shortage> {
        let mut trees = self.renderer.memory().reserve_nothing();
        if existing.is_empty() {
            return Ok(trees.covering(Vec::new()));
        }
        let objects = self.objects_and_hooks(rendered);
        // A hook may have the name of an object, and then the object counts.
        let by_id: HashMap<ObjectId, &Object> = objects.iter().rev().map(|(object, _)| (object.id(), object)).collect();
        let mut pairs = Vec::new();
        for existing in existing {
            let document = by_id.get(&existing.reference.id).map(|object| &object.document);
            trees.grow_by(existing.tree_size + document.map_or(0, Document::tree_size))?;
            let rendered = document.map(Document::normalized).unwrap_or_default();
            pairs.push(Counterparts { rendered, existing: existing.tree.clone() });
        }
        Ok(trees.covering(pairs))
    }

    /// Fails if applying the render would overwrite a value of a Secret with a newly generated one.
    async fn check_secrets(
        &self,
        rendered: &RenderedRelease,
        existing: &[Existing],
        mut options: RenderOptions,
        redactor: &mut Redactor,
    ) -> Result<(), Error> {
        let pair = |rendered: &_| self.pair(rendered, existing).context("compare", "the release's Secrets");
        let pairs = pair(rendered)?;
        let overwritten = |at: usize| match &existing[at] {
            Existing { reference, is_live: true, .. } if reference.resource.is("", "Secret") => {
                generated::changed_secret_keys(&pairs[at].rendered, &pairs[at].existing)
            }
            Existing { .. } => BTreeSet::new(),
        };
        if !rendered.drawn.has_fresh() || (0..pairs.len()).all(|at| overwritten(at).is_empty()) {
            return Ok(());
        }
        // With the earlier draws at hand, a certificate or a hash is new only because the user changed what it is for.
        let has_draws = self.earlier.is_some_and(|earlier| !earlier.content().draws.is_empty());
        let is_settled = |call: &Call| !call.is_fresh || (has_draws && call.follows_its_arguments());
        options.variation.replay = rendered.drawn.repeating(is_settled);
        options.variation.clock_skew = CLOCK_SKEW;
        let again = pair(&self.renderer.render(self.desired, &options, redactor).await?)?;
        for at in 0..pairs.len() {
            let generated = generated::changed_secret_keys(&pairs[at].rendered, &again[at].rendered);
            if let Some(key) = overwritten(at).into_iter().find(|key| generated.contains(key)) {
                return Err(Error::GeneratedValueLost { secret: Box::new(existing[at].reference.clone()), key });
            }
        }
        Ok(())
    }
}
