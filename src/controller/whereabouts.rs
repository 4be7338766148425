//! Finds where a resource's release is, and gathers its values. Both may come from other objects, which are followed.

use std::sync::Arc;

use bytes::Bytes;
use helm_chart::Values;

use super::Operator;
use super::pass::{Halt, Pass};
use crate::cluster::ObjectRef;
use crate::cluster::object_cache::{Role, TrackedObjects};
use crate::cluster::summary::Raw;
use crate::json;
use crate::owner::{Location, Owner};
use crate::release::desired::Desired;
use crate::release::redact::Redactor;
use crate::release::{Error, Following, Site, Wait, plan, sources};
use crate::watches::{PREFIX, Settings, SourceKind};

pub fn wanted(operator: &Operator, settings: &Settings) -> Location {
    let namespace = settings.release_namespace.as_ref().unwrap_or(&operator.options.own_namespace).clone();
    Location { cluster: settings.cluster.clone(), namespace, name: settings.release_name.clone() }
}

impl Pass<'_> {
    /// Follows the release where it is, or is to be. It never moves once it exists.
    pub(super) async fn locate(&mut self, owner: &mut Owner, settings: &Settings) -> Result<(), Halt> {
        let (wanted, is_deleted) = (wanted(self.operator, settings), owner.seen.is_deleted());
        let Some(pinned) = owner.seen.pinned() else { return self.follow(owner, wanted).await };
        let has_deployed = owner.status.deployed_release.is_some();
        let moved = Error::moved(&pinned, &wanted);
        let stays = pinned == wanted || is_deleted;
        if !stays && has_deployed {
            return Err(moved.into());
        }
        self.follow(owner, pinned).await?;
        let address = self.memory.following.as_ref().map(|following| following.site.cluster.api.address().to_owned());
        let server = owner.status.release.as_ref().and_then(|ledger| ledger.server.clone());
        match (server.zip(address).filter(|(pinned, now)| pinned != now), stays) {
            (None, true) => Ok(()),
            // A cluster may get a new address. It is the same one if the release is there.
            (Some((pinned, wanted)), true) if has_deployed && !self.has_records().await? => {
                Err(Error::Moved { pinned, wanted, what: "cluster" }.into())
            }
            (Some(_), true) => Ok(()),
            (_, false) if self.has_records().await? => Err(moved.into()),
            (_, false) => {
                owner.status.release = None;
                self.follow(owner, wanted).await
            }
        }
    }

    async fn has_records(&mut self) -> Result<bool, Error> {
        let Some(Following { records, location, .. }) = &mut self.memory.following else { return Ok(false) };
        let refreshed = records.refresh(&location.namespace, &location.name, false).await;
        refreshed.map_err(|error| Error::api(format!("list the records of {location}"), error))?;
        Ok(plan::owner(&records.heads()) == Some(self.kind.owner_id(self.key)))
    }

    async fn follow(&mut self, owner: &Owner, location: Location) -> Result<(), Halt> {
        let site = match &location.cluster {
            Some(secret) => self.remote(owner, secret).await?,
            None => self.operator.home.clone(),
        };
        let following = &mut self.memory.following;
        if following
            .as_ref()
            .is_none_or(|following| following.location != location || !Arc::ptr_eq(&following.site, &site))
        {
            *following = None;
            *following = Some(Following::new(site, location, self.memory.waker.clone()));
        }
        Ok(())
    }

    async fn remote(&mut self, owner: &Owner, secret: &str) -> Result<Arc<Site>, Halt> {
        let handle = sources::handle(SourceKind::Secret, self.source_namespace(), secret);
        match (self.read_source(&handle).await?, &self.memory.following) {
            (Some(body), _) => Ok(self.operator.remotes.connect(&handle, &body).await?),
            // Deleting a namespace takes the Secret and the resource at once.
            (None, Some(following)) if owner.seen.is_deleted() && following.location.cluster.is_some() => {
                Ok(following.site.clone())
            }
            (None, _) => {
                let way_out = if owner.seen.is_deleted() {
                    format!("; set {PREFIX}orphan to leave the release")
                } else {
                    String::new()
                };
                Err(missing(format!("waiting for {handle}, which {PREFIX}cluster names{way_out}")))
            }
        }
    }

    /// `redactor` learns the values that came from Secrets.
    pub(super) async fn desired(
        &mut self,
        owner: &Owner,
        settings: &Settings,
        location: &Location,
        redactor: &mut Redactor,
    ) -> Result<Desired, Halt> {
        let mut gathered = Values::new();
        for source in &settings.values_from {
            let handle = sources::handle(source.kind, self.source_namespace(), &source.name);
            let body = self.read_source(&handle).await?;
            let body = body.ok_or_else(|| missing(format!("waiting for {handle}, which {PREFIX}values-from names")))?;
            let values = sources::values(source, &handle, &body)?;
            let values = values.ok_or_else(|| {
                missing(format!("waiting for the key {} in {handle}, which {PREFIX}values-from names", source.key))
            })?;
            json::overlay(&mut gathered, &values);
            if source.kind == SourceKind::Secret {
                redactor.learn_all(&values.into());
            }
        }
        let spec = owner.seen.spec().map_err(Error::from)?;
        Ok(Desired::new(self.kind.fleet.watch.clone(), &location.namespace, &location.name, &gathered, &spec))
    }

    /// A cluster-scoped resource has no namespace of its own, and its author does not get to pick one.
    fn source_namespace(&self) -> &str {
        match &*self.key.namespace {
            "" => self.kind.fleet.watch.target_namespace.as_ref().unwrap_or(&self.operator.options.own_namespace),
            namespace => namespace,
        }
    }

    async fn read_source(&mut self, source: &ObjectRef) -> Result<Option<Bytes>, Error> {
        let (cluster, memory) = (&self.operator.home.cluster, &mut *self.memory);
        let tracker = memory.sources.get_or_insert_with(|| {
            Box::new(TrackedObjects::new(cluster.object_cache.clone(), memory.waker.clone(), Role::Source))
        });
        tracker.follow(&source.resource, &source.namespace, source.id, true);
        tracker.started().await;
        memory.sources_read.push(source.id);
        let body = cluster.api.get(source).await.map_err(|error| Error::api(format!("read {source}"), error))?;
        if let Some(raw) = body.as_deref().and_then(|body| Raw::parse(body).ok()) {
            tracker.note(source, &raw);
        }
        Ok(body)
    }
}

fn missing(message: String) -> Halt {
    Halt::Wait(Wait { reason: "SourceMissing", message, limit: None })
}
