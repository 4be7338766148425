//! Resolves a resource's inputs that come from other objects: its target cluster, its values and its dependencies.

use std::sync::Arc;

use bytes::Bytes;

use super::chart::ChartResolver;
use super::dependencies;
use super::manager::{Controller, Manager};
use super::queue::ResourceKey;
use super::sources::Sources;
use super::values::ValuesMerger;
use crate::charts::{Installed, Situation, WantedChart};
use crate::cluster::object_cache::Subscriber;
use crate::cluster::{ApiContext, ObjectRef, RequestError};
use crate::memory::Share;
use crate::redact::Redactor;
use crate::release::action::step::records::consistency_for;
use crate::release::plan::{self, Move};
use crate::release::{Desired, Error, IN_CLUSTER, ReleaseCache, TargetCluster, Wait, WaitReason, history, sources};
use crate::resource::{Snapshot, StatusWriter};
use crate::storage::{Consistency, Location};
use crate::watches::{PREFIX, Settings, SourceKind};

/// Why a resource's inputs cannot be resolved.
pub enum ResolveError {
    /// An object that an annotation names does not exist yet.
    Missing(Wait),
    Failed(Error),
}

impl<E: Into<Error>> From<E> for ResolveError {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub struct Resolved {
    pub desired: Desired,
    pub unready_dependency: Option<Wait>,
}

pub struct Resolver<'a> {
    pub manager: &'a Manager,
    pub controller: &'a Controller,
    pub key: &'a ResourceKey,
    pub settings: &'a Settings,
    pub subscriber: &'a Subscriber,
    pub sources: &'a mut Sources,
    pub memory: &'a Share,
    /// `None` for a bundled chart.
    pub chart: Option<ChartResolver<'a>>,
}

impl<'a> Resolver<'a> {
    /// Finds where the release is, or is to be installed, and puts the cache for that location in `slot`.
    pub async fn locate<'c>(
        &mut self,
        status: &mut StatusWriter,
        slot: &'c mut Option<ReleaseCache>,
    ) -> Result<&'c mut ReleaseCache, ResolveError> {
        let resource = status.resource.observed();
        // An invalid annotation must not block a deletion.
        if let Some(error) = &self.settings.error
            && !resource.is_deleted()
        {
            return Err(error.clone().into());
        }
        let wanted = self.manager.wanted_location(self.settings);
        let Some(installed) = resource.installed_location() else { return self.open(resource, wanted, slot).await };
        match plan::may_move(resource, &installed, &wanted) {
            Move::Stay => {
                let cache = self.open(resource, installed, slot).await?;
                self.check_same_cluster(status, cache).await?;
                Ok(cache)
            }
            Move::Refuse => Err(Error::moved(&installed, &wanted).into()),
            Move::AllowWithoutRecords => {
                let cache = self.open(resource, installed.clone(), slot).await?;
                if self.has_records(cache).await? {
                    return Err(Error::moved(&installed, &wanted).into());
                }
                status.clear_release();
                self.open(status.resource.observed(), wanted, slot).await
            }
        }
    }

    /// Finds the chart, merges the values, and checks the dependencies. The values from Secrets are registered with the redactor.
    pub async fn resolve(
        &mut self,
        resource: &Snapshot,
        cache: &mut ReleaseCache,
        redactor: &mut Redactor,
    ) -> Result<Resolved, ResolveError> {
        let values = self.read_values_from(redactor).await?;
        let chart = self.find_chart(resource, cache).await?;
        let desired = values.finish(self.controller.watch(), chart, &cache.location, resource).await?;
        let unready_dependency = if resource.is_deleted() {
            None
        } else {
            dependencies::first_unready(
                self.manager,
                &self.controller.reference(self.key),
                self.settings,
                self.subscriber,
                self.memory,
            )
            .await?
        };
        Ok(Resolved { desired, unready_dependency })
    }

    async fn find_chart(&mut self, resource: &Snapshot, cache: &mut ReleaseCache) -> Result<WantedChart, Error> {
        let resolver = match (&mut self.chart, self.controller.watch().chart.bundled()) {
            (Some(resolver), _) => resolver,
            (None, bundled) => {
                return Ok(WantedChart::Bundled(bundled.expect("a watch with no repository has a chart").clone()));
            }
        };
        let ReleaseCache { target, records, location, .. } = cache;
        records
            .refresh(location, consistency_for(&resource.status, resource))
            .await
            .context("list the records of", &location)?;
        let api = target.cluster.api.charging(self.memory);
        let installed = Installed::read(&api, location, &records.history()).await?;
        let pin = self.settings.chart_version.as_ref();
        resolver.resolve(Situation { pin, installed: &installed, is_deleted: resource.is_deleted() })
    }

    /// Connects to the location's cluster. The cache in `slot` is kept if it is already the one for that location.
    async fn open<'c>(
        &mut self,
        resource: &Snapshot,
        location: Location,
        slot: &'c mut Option<ReleaseCache>,
    ) -> Result<&'c mut ReleaseCache, ResolveError> {
        let target = match &location.cluster {
            Some(secret) => self.connect_remote(resource, secret, slot.as_ref()).await?,
            None => self.manager.local.clone(),
        };
        // The old cache is dropped before the new one subscribes, because the two may share an entry for their records.
        slot.take_if(|cache| cache.location != location || !Arc::ptr_eq(&cache.target, &target));
        let watch = self.controller.watch();
        Ok(slot.get_or_insert_with(|| ReleaseCache::new(watch, target, location, self.subscriber.clone())))
    }

    async fn connect_remote(
        &mut self,
        resource: &Snapshot,
        secret: &str,
        cache: Option<&ReleaseCache>,
    ) -> Result<Arc<TargetCluster>, ResolveError> {
        let secret = sources::reference(SourceKind::Secret, self.source_namespace(), secret);
        if let Some(body) = self.read_source(&secret).await? {
            return Ok(self.manager.remotes.connect(&secret, &body, self.sources).await?);
        }
        let message = format!("waiting for {secret}, which {PREFIX}cluster names");
        if !resource.is_deleted() {
            return Err(missing(message));
        }
        match cache {
            // Deleting a namespace deletes the Secret and the resource at once. The open connection can still uninstall.
            Some(cache) if cache.location.cluster.is_some() => Ok(cache.target.clone()),
            _ => Err(missing(format!("{message}; set {PREFIX}orphan to leave the release"))),
        }
    }

    /// A remote cluster may get a new address. It counts as the same cluster if the deployed release is there.
    async fn check_same_cluster(&self, status: &StatusWriter, cache: &mut ReleaseCache) -> Result<(), Error> {
        let address = cache.target.server().to_owned();
        let status = status.current();
        let Some(installed) = status.server().filter(|installed| *installed != address) else { return Ok(()) };
        // Whoever controls a remote cluster controls its records, so the status must not vouch for them in our own.
        let changes_locality = installed == IN_CLUSTER || address == IN_CLUSTER;
        if changes_locality || (status.deployed_release().is_some() && !self.has_records(cache).await?) {
            return Err(Error::Moved { installed: installed.into(), wanted: address, annotation: "cluster" });
        }
        Ok(())
    }

    async fn has_records(&self, cache: &mut ReleaseCache) -> Result<bool, RequestError> {
        let ReleaseCache { records, location, .. } = cache;
        records.refresh(location, Consistency::MostRecent).await.context("list the records of", &location)?;
        Ok(history::owner(&records.history()) == Some(self.controller.owner_id(self.key)))
    }

    async fn read_values_from(&mut self, redactor: &mut Redactor) -> Result<ValuesMerger<'a>, ResolveError> {
        let mut merged = ValuesMerger::new(self.memory);
        for source in &self.settings.values_from {
            let reference = sources::reference(source.kind, self.source_namespace(), &source.name);
            let Some(body) = self.read_source(&reference).await? else {
                return Err(missing(format!("waiting for {reference}, which {PREFIX}values-from names")));
            };
            if !merged.add_source(source, &reference, body, redactor).await? {
                return Err(missing(format!(
                    "waiting for the key {} in {reference}, which {PREFIX}values-from names",
                    source.key
                )));
            }
        }
        Ok(merged)
    }

    async fn read_source(&mut self, source: &ObjectRef) -> Result<Option<Bytes>, RequestError> {
        self.sources.read(&self.manager.local.cluster, self.subscriber, source, self.memory).await
    }

    /// A cluster-scoped resource has no namespace, and its author may not choose one to read Secrets from.
    fn source_namespace(&self) -> &str {
        if self.controller.resource.namespaced {
            &self.key.namespace
        } else {
            self.controller.watch().target_namespace.as_ref().unwrap_or(&self.manager.options.own_namespace)
        }
    }
}

fn missing(message: String) -> ResolveError {
    ResolveError::Missing(Wait::until_event(WaitReason::SourceMissing, message))
}
