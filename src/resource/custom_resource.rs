//! Reads one custom resource, and sends the operator's writes to it.

use serde_json::{Value, json};

use super::snapshot::{FINALIZER, Snapshot, Spec};
use crate::cluster::summary::Metadata;
use crate::cluster::{Api, ApiError, ObjectRef, Preconditions, Propagation, Write};
use crate::memory::{Reservation, Share};

/// During a write the resource is held as it was read, and in the last two replies, as text and decoded.
const COPIES: usize = 4;

/// A custom resource during one reconcile.
pub struct CustomResource {
    api: Api,
    reference: ObjectRef,
    observed: Snapshot,
    /// The metadata and the spec in the reply to the last write. Its status is that of `observed`.
    last_reply: Option<(Metadata, Spec)>,
    _memory: Reservation,
}

impl CustomResource {
    /// `None` if it does not exist. The memory for later writes is reserved now, so that the status can always be saved.
    pub async fn read(api: &Api, reference: ObjectRef, memory: &Share) -> Result<Option<Self>, ApiError> {
        let Some(body) = api.charging(memory).get(&reference).await? else { return Ok(None) };
        let _memory = memory.reserve((COPIES * body.len()).min(memory.headroom() / 2))?;
        Ok(Some(Self { api: api.clone(), reference, observed: Snapshot::parse(&body)?, last_reply: None, _memory }))
    }

    pub fn reference(&self) -> &ObjectRef {
        &self.reference
    }

    /// The resource as it was read, with the finalizers and the status that have been written since.
    pub fn observed(&self) -> &Snapshot {
        &self.observed
    }

    /// The whole resource as the server returned it after the last write.
    pub fn into_last_reply(self) -> Option<Snapshot> {
        self.last_reply.map(|(metadata, spec)| Snapshot { metadata, spec, status: self.observed.status })
    }

    pub async fn add_finalizer(&mut self) -> Result<(), ApiError> {
        if self.observed.has_finalizer() {
            return Ok(());
        }
        let mut finalizers = self.observed.other_finalizers();
        finalizers.push(FINALIZER);
        self.set_finalizers(json!(finalizers)).await
    }

    pub async fn remove_finalizer(&mut self) -> Result<(), ApiError> {
        match self.set_finalizers(json!(self.observed.other_finalizers())).await {
            Err(error) if error.is(404) => Ok(()),
            result => result,
        }
    }

    /// Asks the garbage collector to remove every ownerReference to this resource, which is being deleted. That also
    /// reaches objects that the operator may not write to.
    pub async fn orphan_dependents(&self) -> Result<(), ApiError> {
        let preconditions = Preconditions { uid: Some(self.observed.metadata.uid.clone()), resource_version: None };
        self.api.delete(&self.reference, preconditions, Propagation::Orphan).await
    }

    /// Reads the resource again, to see the finalizers and the status that others have written.
    pub async fn reload(&mut self) -> Result<(), ApiError> {
        match self.api.get(&self.reference).await? {
            Some(body) => self.update_from(&body),
            None => Ok(()),
        }
    }

    /// Sends a merge patch for the status. Only `StatusWriter` calls this.
    pub(super) async fn patch_status(&mut self, changes: Value) -> Result<(), ApiError> {
        // The version makes sure that the changes are to the status as it is, with the conditions of other controllers.
        let Metadata { uid, resource_version, .. } = &self.observed.metadata;
        let mut patch = json!({"metadata": {"uid": uid, "resourceVersion": resource_version}});
        patch["status"] = changes;
        let reply = self.api.patch_status(&self.reference, &patch).await?;
        self.update_from(&reply)
    }

    async fn set_finalizers(&mut self, finalizers: Value) -> Result<(), ApiError> {
        let resource_version = &self.observed.metadata.resource_version;
        let patch = json!({"metadata": {"finalizers": finalizers, "resourceVersion": resource_version}});
        let reply = self.api.patch(&self.reference, &patch, Write::Real).await?;
        self.update_from(&reply)
    }

    /// The generation and the spec stay as they were read, because the reconcile is about those.
    fn update_from(&mut self, reply: &[u8]) -> Result<(), ApiError> {
        let Snapshot { metadata, status, spec } = Snapshot::parse(reply)?;
        // A new resource of the same name is left out. Later writes then fail on the old version.
        if metadata.uid != self.observed.metadata.uid {
            return Ok(());
        }
        self.observed.metadata.resource_version.clone_from(&metadata.resource_version);
        self.observed.metadata.finalizers.clone_from(&metadata.finalizers);
        self.observed.status = status;
        self.last_reply = Some((metadata, spec));
        Ok(())
    }
}
