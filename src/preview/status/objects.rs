//! Reads the objects and hooks of a release, and finds their health and their drift.

use futures::StreamExt;
use serde_json::Value;

use super::revisions::{Revisions, StoredRevision};
use super::workloads::{self, Live};
use super::{ObjectRow, SyncStatus};
use crate::cluster::{ApiContext, Cluster, ObjectRef, RequestError, Write};
use crate::json;
use crate::manifest::{self, Document, Object};
use crate::preview::DryRuns;
use crate::redact::MASK;
use crate::release::patch::{MergeInput, ObjectBuilder};
use crate::release::{IndexedObjects, Ownership};
use crate::resource::Status;
use crate::storage::{Expected, Location, StoredHook};
use crate::watches::Watch;

const CONCURRENT_READS: usize = 8;

pub struct Inspector<'a> {
    pub cluster: &'a Cluster,
    pub release: &'a Location,
    pub watch: Option<&'a Watch>,
    pub dry_runs: DryRuns,
}

/// What an object should be. While an upgrade runs, it may be as either revision has it.
struct Wanted<'a> {
    /// The object in the deployed manifest, the pending one or both. It is never empty.
    inputs: Vec<MergeInput>,
    builder: &'a ObjectBuilder<'a>,
    expected: Option<Expected>,
    /// Whether only the pending revision has the object, so that it need not exist yet.
    is_new: bool,
}

impl Inspector<'_> {
    pub async fn objects(&self, revisions: &Revisions, ownership: &Ownership) -> Vec<ObjectRow> {
        let Some(shown) = revisions.shown() else { return Vec::new() };
        let state = shown.record.as_ref().and_then(|record| record.state.as_ref());
        let deployed = IndexedObjects::from(self.resolve(&shown.manifest));
        let pending = IndexedObjects::from(self.resolve(revisions.pending().map_or(&[], |pending| &pending.manifest)));
        let ignore_differences = self.watch.map_or(&[][..], |watch| &watch.ignore_differences);
        let builder = ObjectBuilder { ignore_differences, ownership };
        let new = pending.iter().filter(|object| deployed.by_id(object.id()).is_none());
        let rows = deployed.iter().chain(new).map(|object| {
            let input = |objects: &IndexedObjects| Some(MergeInput::unchanged(objects.by_id(object.id())?, objects));
            let wanted = Wanted {
                inputs: [input(&deployed), input(&pending)].into_iter().flatten().collect(),
                builder: &builder,
                expected: state.and_then(|state| state.baseline.get(object.id())),
                is_new: deployed.by_id(object.id()).is_none(),
            };
            self.object(&object.reference, Some(wanted))
        });
        in_order(rows.collect()).await
    }

    /// The manifest in the status is masked, so it can name the objects but cannot show drift.
    pub async fn objects_in_status(&self, status: &Status) -> Vec<ObjectRow> {
        let text = status.deployed_release().and_then(|release| release.manifest.as_deref()).unwrap_or_default();
        let objects = self.resolve(&manifest::parse_lossy(text));
        let named = objects.iter().filter(|object| !object.reference.name.contains(MASK));
        in_order(named.map(|object| self.object(&object.reference, None)).collect()).await
    }

    pub async fn hooks(&self, latest: &StoredRevision) -> Vec<ObjectRow> {
        let stored = latest.record.iter().flat_map(|record| &record.content().hooks);
        let mut rows = Vec::new();
        for (hook, documents) in stored.zip(&latest.hooks) {
            rows.extend(self.resolve(documents).into_iter().map(|object| self.hook(hook, object)));
        }
        in_order(rows).await
    }

    fn resolve(&self, documents: &[Document]) -> Vec<Object> {
        manifest::resolve_stored(documents, &self.cluster.discovery.catalog(), &self.release.namespace)
    }

    async fn object(&self, object: &ObjectRef, wanted: Option<Wanted<'_>>) -> Option<ObjectRow> {
        let without_health = |sync, message| ObjectRow { sync: Some(sync), message, ..ObjectRow::naming(object) };
        let live = match self.read(object).await {
            Ok(Some(live)) => live,
            Ok(None) if wanted.is_some_and(|wanted| wanted.is_new) => return None,
            Ok(None) => return Some(without_health(SyncStatus::Missing, String::new())),
            Err(error) => return Some(without_health(SyncStatus::Unknown, error.to_string())),
        };
        let (sync, drift) = match &wanted {
            None => (SyncStatus::Unknown, None),
            Some(wanted) => match self.drift(&live, wanted).await {
                Ok(None) => (SyncStatus::Synced, None),
                Ok(Some(paths)) => (SyncStatus::Drifted, Some(format!("differs at {paths}"))),
                Err(error) => return Some(without_health(SyncStatus::Unknown, error.to_string())),
            },
        };
        let row = workloads::tree(&self.cluster.api, live).await;
        let messages: Vec<String> = [row.message].into_iter().filter(|text| !text.is_empty()).chain(drift).collect();
        Some(ObjectRow { sync: Some(sync), message: messages.join("; "), ..row })
    }

    /// `None` for a hook that has not run for this revision, and has no object from an earlier one.
    async fn hook(&self, hook: &StoredHook, object: Object) -> Option<ObjectRow> {
        let mut live = self.read(&object.reference).await;
        if matches!(live, Ok(None)) && object.document.is_name_generated {
            live = self.read(&object.renamed_for(self.release).reference).await;
        }
        let named = ObjectRow::naming(&object.reference);
        let row = match (live, hook.last_run.phase.as_str()) {
            (Ok(Some(live)), _) => workloads::tree(&self.cluster.api, live).await,
            (Ok(None), "Succeeded") => ObjectRow { message: "it succeeded, and was deleted".into(), ..named },
            (Ok(None), "Failed") => ObjectRow { message: "it failed, and was deleted".into(), ..named },
            (Ok(None), _) => return None,
            (Err(error), _) => ObjectRow { message: error.to_string(), ..named },
        };
        Some(ObjectRow { hook_events: hook.events.clone(), ..row })
    }

    /// `None` if the object does not exist.
    async fn read(&self, object: &ObjectRef) -> Result<Option<Live>, RequestError> {
        let Some(body) = self.cluster.api.get(object).await.context("read", object)? else { return Ok(None) };
        let expressions = self.watch.and_then(|watch| watch.expressions.as_deref());
        Live::parse(&object.resource, &body, expressions).map(Some).context("decode", object)
    }

    /// The first few fields that have drifted, if any have.
    async fn drift(&self, live: &Live, wanted: &Wanted<'_>) -> Result<Option<String>, RequestError> {
        if wanted.expected == Some(Expected::Present(live.summary.fingerprint)) {
            return Ok(None);
        }
        let mut drift = None;
        for input in &wanted.inputs {
            let paths = json::differences(&live.tree, &self.repaired(live, wanted.builder, input).await?);
            if paths.is_empty() {
                return Ok(None);
            }
            drift = Some(paths);
        }
        Ok(drift)
    }

    /// The object as the operator would make it. A difference is confirmed by a dry run, if the user may ask for one.
    async fn repaired(
        &self,
        live: &Live,
        builder: &ObjectBuilder<'_>,
        input: &MergeInput,
    ) -> Result<Value, RequestError> {
        let object = &input.object.reference;
        let schema = self.cluster.schema(&object.resource).await;
        let mut wanted = builder.merged(input, &live.tree, &schema);
        if wanted != live.tree && self.dry_runs == DryRuns::Send {
            match self.cluster.api.patch(object, &json::merge_patch(&live.tree, &wanted), Write::DryRun).await {
                Err(error) if error.is(403) => {}
                reply => {
                    wanted = serde_json::from_slice(&reply.context("update", object)?).context("decode", object)?
                }
            }
        }
        // The status may have been written between the two requests, which is no drift.
        if let Some(status) = live.tree.get("status") {
            json::map_at(&mut wanted, &[]).insert("status".into(), status.clone());
        }
        Ok(wanted)
    }
}

/// Runs a few reads at a time, and keeps their order.
async fn in_order(reads: Vec<impl Future<Output = Option<ObjectRow>>>) -> Vec<ObjectRow> {
    let rows: Vec<_> = futures::stream::iter(reads).buffered(CONCURRENT_READS).collect().await;
    rows.into_iter().flatten().collect()
}
