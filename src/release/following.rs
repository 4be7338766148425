//! What is held of a release between passes: its subscriptions, and the little that its record doesn't say.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::sync::Semaphore;

use super::actions::Strikes;
use super::lookup::Looker;
use super::record::{Baseline, Index, Note, Subscription};
use crate::cluster::health::{Health, HealthStatus};
use crate::cluster::object_cache::{CachedObject, Role, Subscriber, TrackedObjects};
use crate::cluster::summary::Fingerprint;
use crate::cluster::{Api, ApiError, Cluster, ObjectId, WatchScope};
use crate::digest::Digest;
use crate::owner::Location;
use crate::sync::Task;
use crate::watches::Watch;

/// A cluster that releases go to.
pub struct Site {
    pub cluster: Cluster,
    records: Arc<Index>,
    /// Bounds the memory that renders take together. Each cluster has its own, since a `lookup` holds one.
    pub(super) renders: Semaphore,
    is_remote: bool,
    _announcer: Task,
}

impl Site {
    /// Released objects are those that match the label selector `managed_selector`.
    pub async fn connect(
        api: Api,
        scope: WatchScope,
        managed_selector: String,
        is_remote: bool,
    ) -> Result<Arc<Self>, ApiError> {
        let cluster = Cluster::connect(api.clone(), scope, managed_selector).await?;
        let records = Index::new(api, scope, is_remote);
        let (mut changes, index) = (cluster.discovery.changes(), records.clone());
        let announcer = Task::spawn(async move {
            while changes.changed().await.is_ok() {
                index.wake_all();
            }
        });
        let renders = Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from).min(2));
        Ok(Arc::new(Self { cluster, records, renders, is_remote, _announcer: announcer }))
    }
}

pub struct Following {
    pub site: Arc<Site>,
    pub location: Location,
    pub records: Subscription,
    pub objects: TrackedObjects,
    pub(super) waker: Subscriber,
    /// The baseline of the record with this salt, after harmless changes that were not worth a write.
    pub(super) baseline: Option<Box<(Digest, Baseline)>>,
    pub(super) strikes: Strikes,
    /// Looks in a row at CRDs that are not served yet.
    pub(super) polls: u32,
}

impl Following {
    pub fn new(site: Arc<Site>, location: Location, waker: Subscriber) -> Self {
        let records = site.records.subscribe(&location.namespace, &location.name, waker.clone());
        let objects = TrackedObjects::new(site.cluster.object_cache.clone(), waker.clone(), Role::Released);
        Self { site, location, records, objects, waker, baseline: None, strikes: Strikes::default(), polls: 0 }
    }

    /// `home` is the resource's namespace. In another cluster the credentials themselves set the bounds.
    pub fn looker(&self, watch: &Arc<Watch>, home: &str) -> Looker {
        let home = if home.is_empty() { &self.location.namespace } else { home };
        let Cluster { api, discovery, .. } = &self.site.cluster;
        let api = match &watch.service_account {
            Some(account) if !self.site.is_remote => api.impersonating(home, account),
            _ => api.clone(),
        };
        Looker { api, discovery: discovery.clone(), watch: watch.clone(), home: home.into() }
    }

    pub fn baseline<'a>(&'a self, note: &'a Note) -> &'a Baseline {
        self.baseline.as_deref().filter(|(salt, _)| *salt == note.salt).map_or(&note.baseline, |(_, baseline)| baseline)
    }

    /// Follows the objects that `note` lists.
    pub fn follow(&mut self, note: &Note, watch: bool) {
        let catalog = self.site.cluster.discovery.catalog();
        for ([api_version, kind, namespace], ids) in note.baseline.kinds() {
            if let Some(resource) = catalog.find(api_version, kind) {
                ids.for_each(|id| self.objects.follow(&resource, namespace, id, watch));
            }
        }
    }

    /// The objects that no watch shows to be as they were.
    pub fn suspects(&self, note: &Note) -> HashSet<ObjectId> {
        let differs = |(id, fingerprint): &(ObjectId, Fingerprint)| {
            self.objects.current(*id).0.fingerprint() != Some(*fingerprint)
        };
        self.baseline(note).objects().filter(differs).map(|(id, _)| id).collect()
    }

    /// The worst verdict on the objects that exist.
    pub fn health(&self, ids: impl Iterator<Item = ObjectId>) -> HealthStatus {
        let (mut worst, mut unhealthy) = (HealthStatus::default(), 0);
        for id in ids {
            if let (CachedObject::Present(summary), _) = self.objects.last(id)
                && summary.health.health != Health::Healthy
            {
                unhealthy += 1;
                if summary.health.health > worst.health {
                    worst = summary.health;
                }
            }
        }
        if unhealthy > 1 {
            worst = HealthStatus::new(worst.health, format!("{} (and {} more)", worst.message(), unhealthy - 1));
        }
        worst
    }

    /// Whether the cluster still gives the answers that the revision was rendered with. Lookups need `looker`.
    pub async fn answers_hold(&self, note: &Note, looker: Option<&Looker>) -> bool {
        let Some(consulted) = &note.consulted else { return true };
        consulted.agrees_with(&self.site.cluster.discovery.catalog())
            && match looker {
                Some(looker) => {
                    consulted.lookups_hold(looker, &note.baseline.objects().map(|(id, _)| id).collect()).await
                }
                None => true,
            }
    }

    /// Whether some change would go unnoticed without the timer.
    pub fn needs_timer(&self) -> bool {
        let latest = self.records.heads().pop().and_then(|head| head.note);
        let has_lookups =
            latest.is_some_and(|note| note.consulted.as_ref().is_some_and(|consulted| !consulted.lookups.is_empty()));
        has_lookups || !self.records.is_watching() || !self.objects.is_watching()
    }
}
