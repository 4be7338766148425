//! Reads the Secrets and ConfigMaps that a resource's annotations name, and watches them for changes.

use std::collections::BTreeSet;

use bytes::Bytes;

use crate::cluster::object_cache::{Role, Subscriber, TrackedObjects, Tracking};
use crate::cluster::summary::RawObject;
use crate::cluster::{ApiContext, Cluster, ObjectId, ObjectRef, RequestError};
use crate::memory::Share;
use crate::telemetry::metrics::HostLabel;

/// It is empty, and takes almost no memory, for a resource that names no such object.
#[derive(Default)]
pub struct Sources(Option<Box<Tracked>>);

struct Tracked {
    objects: TrackedObjects,
    /// The objects that the current reconcile has read.
    read: BTreeSet<ObjectId>,
    /// The host in the cluster Secret, until there is a connection. It keeps the count of failed requests between tries.
    connecting_to: Option<HostLabel>,
}

impl Sources {
    /// `None` if the object does not exist. From now on, `subscriber` is told when it changes or appears.
    pub async fn read(
        &mut self,
        cluster: &Cluster,
        subscriber: &Subscriber,
        source: &ObjectRef,
        memory: &Share,
    ) -> Result<Option<Bytes>, RequestError> {
        let tracked = self.0.get_or_insert_with(|| {
            let objects = TrackedObjects::new(cluster.object_cache.clone(), subscriber.clone(), Role::Source);
            Box::new(Tracked { objects, read: BTreeSet::new(), connecting_to: None })
        });
        // The watch starts before the read, so that no change after the read is missed.
        tracked.objects.track(&source.resource, &source.namespace, source.id, Tracking::Watch);
        tracked.objects.started().await;
        tracked.read.insert(source.id);
        let body = cluster.api.charging(memory).get(source).await.object_context("read", source)?;
        if let Some(object) = body.as_deref().and_then(|body| RawObject::parse(body).ok()) {
            tracked.objects.cache_reply(source, &object);
        }
        Ok(body)
    }

    pub fn set_connecting_to(&mut self, host: Option<HostLabel>) {
        if let Some(tracked) = &mut self.0 {
            tracked.connecting_to = host;
        }
    }

    /// Stops watching the objects that were not read since the last call.
    pub fn drop_unread(&mut self) {
        if let Some(tracked) = &mut self.0 {
            let read = std::mem::take(&mut tracked.read);
            tracked.objects.retain(|id| read.contains(&id));
        }
    }

    pub fn is_watching(&self) -> bool {
        self.0.as_ref().is_none_or(|tracked| tracked.objects.is_watching())
    }
}
