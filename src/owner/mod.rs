//! The custom resource that owns a release. We change only its finalizer and its status.

mod ledger;
mod status;

use helm_chart::Values;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub use ledger::{Ledger, Location, Reference};
pub use status::{DeployedRelease, Outlook, Status, condition};

use crate::cluster::event::{Event, EventType};
use crate::cluster::summary::Metadata;
use crate::cluster::{Api, ApiError, ObjectRef, Write};
use crate::json;

/// The first is the one that we add. The second is that of early Go operators.
const FINALIZERS: [&str; 2] = ["helm.sdk.operatorframework.io/uninstall-release", "uninstall-helm-release"];

/// A resource as the server sent it. Nothing that its author wrote can make it unreadable.
pub struct Snapshot {
    pub metadata: Metadata,
    pub status: Status,
    spec: Option<Box<RawValue>>,
}

#[derive(Debug, thiserror::Error)]
#[error("the spec must be a map of chart values: {0}")]
pub struct BadSpec(&'static str);

impl Snapshot {
    pub fn parse(body: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Parts<'a> {
            metadata: Metadata,
            spec: Option<Box<RawValue>>,
            #[serde(borrow)]
            status: Option<&'a RawValue>,
        }
        let Parts { metadata, spec, status } = serde_json::from_slice(body)?;
        let status = status.and_then(|status| serde_json::from_str(status.get()).ok()).unwrap_or_default();
        Ok(Self { metadata, status, spec })
    }

    /// No spec asks for the chart's defaults.
    pub fn spec(&self) -> Result<Values, BadSpec> {
        match self.spec.as_ref().map(|spec| serde_json::from_str(spec.get())) {
            None => Ok(Values::new()),
            Some(Ok(Value::Object(values))) => Ok(values),
            Some(Ok(_)) => Err(BadSpec("it is a list or a scalar")),
            Some(Err(_)) => Err(BadSpec("it is nested too deeply")),
        }
    }

    /// Where the status says that the release is. The Go operator's are always beside their resource.
    pub fn pinned(&self) -> Option<Location> {
        let Self { status, metadata, .. } = self;
        let by_ledger = status.release.as_ref().map(|ledger| ledger.location.clone());
        by_ledger.filter(|location| !location.name.is_empty()).or_else(|| {
            let release = status.deployed_release.as_ref()?;
            let is_theirs =
                release.revision.is_none() && release.name == metadata.name && !metadata.namespace.is_empty();
            is_theirs.then(|| Location {
                cluster: None,
                namespace: metadata.namespace.clone(),
                name: release.name.clone(),
            })
        })
    }

    pub fn is_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self) -> bool {
        self.metadata.finalizers.iter().any(|name| FINALIZERS.contains(&name.as_str()))
    }

    pub fn other_finalizers(&self) -> Vec<&str> {
        self.metadata.finalizers.iter().map(String::as_str).filter(|name| !FINALIZERS.contains(name)).collect()
    }

    /// Whether it is Ready at its current generation.
    pub fn is_ready(&self) -> bool {
        self.status.observed_generation == Some(self.metadata.generation)
            && self.status.is(condition::READY)
            && !self.is_deleted()
    }
}

/// A resource during one pass.
pub struct Owner {
    api: Api,
    pub handle: ObjectRef,
    /// As it was when the pass began, apart from our own writes.
    pub seen: Snapshot,
    /// What `save` will write.
    pub status: Status,
    /// The server's reply to the last write.
    pub reply: Option<bytes::Bytes>,
}

impl Owner {
    pub async fn read(api: &Api, handle: ObjectRef) -> Result<Option<Self>, ApiError> {
        let Some(body) = api.get(&handle).await? else { return Ok(None) };
        let seen = Snapshot::parse(&body)?;
        Ok(Some(Self { api: api.clone(), handle, status: seen.status.clone(), seen, reply: None }))
    }

    pub async fn add_finalizer(&mut self) -> Result<(), ApiError> {
        if self.seen.has_finalizer() {
            return Ok(());
        }
        self.set_finalizers(json!([self.seen.other_finalizers(), vec![FINALIZERS[0]]].concat())).await
    }

    pub async fn remove_finalizer(&mut self) -> Result<(), ApiError> {
        match self.set_finalizers(json!(self.seen.other_finalizers())).await {
            Err(error) if error.is(404) => Ok(()),
            other => other,
        }
    }

    async fn set_finalizers(&mut self, finalizers: Value) -> Result<(), ApiError> {
        let patch =
            json!({"metadata": {"finalizers": finalizers, "resourceVersion": self.seen.metadata.resource_version}});
        let reply = self.api.patch(&self.handle, &patch, Write::Real).await?;
        self.absorb(reply)
    }

    /// Has the garbage collector take our ownerReferences off, for objects that we may not touch ourselves.
    pub async fn orphan_dependents(&self) -> Result<(), ApiError> {
        let preconditions =
            crate::cluster::Preconditions { uid: Some(self.seen.metadata.uid.clone()), resource_version: None };
        self.api.delete(&self.handle, preconditions, crate::cluster::Propagation::Orphan).await
    }

    /// Catches up with finalizers that the server has added.
    pub async fn reread(&mut self) -> Result<(), ApiError> {
        match self.api.get(&self.handle).await? {
            Some(body) => self.absorb(body),
            None => Ok(()),
        }
    }

    /// Writes what has changed in the status, if anything.
    pub async fn save(&mut self) -> Result<(), ApiError> {
        self.status.keep_times_of(&self.seen.status);
        if self.status == self.seen.status {
            return Ok(());
        }
        // The UID keeps this from landing on a new resource of the same name. An edit meanwhile is no conflict.
        let changes = json::merge_patch(&json::tree(&self.seen.status), &json::tree(&self.status));
        let patch = json!({"metadata": {"uid": self.seen.metadata.uid}, "status": changes});
        let reply = self.api.patch_status(&self.handle, &patch).await?;
        self.absorb(reply)
    }

    fn absorb(&mut self, reply: bytes::Bytes) -> Result<(), ApiError> {
        let Snapshot { metadata, status, .. } = Snapshot::parse(&reply)?;
        self.seen.metadata.resource_version = metadata.resource_version;
        self.seen.metadata.finalizers = metadata.finalizers;
        self.seen.status = status;
        self.reply = Some(reply);
        Ok(())
    }

    pub async fn announce(&self, kind: EventType, reason: &str, message: String) {
        let source = format!("{}-controller", self.handle.resource.kind.to_lowercase());
        Event {
            involved_object: &self.handle,
            uid: &self.seen.metadata.uid,
            component: &source,
            event_type: kind,
            reason,
            message,
        }
        .publish(&self.api)
        .await;
    }
}
