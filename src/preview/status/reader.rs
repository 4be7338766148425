//! Reads all that is shown of one release. It changes nothing, and has the user's own rights.

use std::sync::Arc;

use super::masks::Masks;
use super::objects::Inspector;
use super::revisions::Revisions;
use super::{Detail, Row};
use crate::cluster::{ApiResource, ObjectRef};
use crate::preview::{DryRuns, cluster};
use crate::release::{Error, Ownership, TargetCluster};
use crate::resource::{ConditionType, Snapshot};
use crate::storage::{Location, ReleaseStatus};
use crate::watches::{LoadedChart, PREFIX, Watch};

/// It keeps the connection and the records from one read to the next, so it serves only one resource.
pub struct Reader {
    local: Arc<TargetCluster>,
    resource: Arc<ApiResource>,
    dry_runs: DryRuns,
    target: Option<(Location, Arc<TargetCluster>)>,
    revisions: Revisions,
    masks: Masks,
}

pub struct Release {
    pub detail: Detail,
    /// The cluster that has the objects, if it could be reached.
    pub target: Option<Arc<TargetCluster>>,
    /// It is for any other text about the release. `detail` is masked already, apart from what is from the status.
    pub masks: Masks,
    pub(super) revisions: Revisions,
}

impl Reader {
    pub fn new(local: &Arc<TargetCluster>, resource: &Arc<ApiResource>, dry_runs: DryRuns) -> Self {
        let (local, resource) = (local.clone(), resource.clone());
        Self { local, resource, dry_runs, target: None, revisions: Revisions::default(), masks: Masks::default() }
    }

    pub async fn read(&mut self, snapshot: &Snapshot, watch: Option<&Watch>) -> Release {
        let status = &snapshot.status;
        let message = |condition_type| status.condition(condition_type).map(|condition| condition.message.clone());
        let detail = Detail {
            row: Row::of(&self.resource, snapshot),
            release: snapshot.installed_location().map(|location| location.to_string()),
            last_error: message(ConditionType::ReleaseFailed).or_else(|| message(ConditionType::Irreconcilable)),
            tests: message(ConditionType::Tested),
            chart_warning: message(ConditionType::ChartWarning),
            outputs: status.outputs().clone(),
            objects: Vec::new(),
            hooks: Vec::new(),
            history: Vec::new(),
            unreadable: None,
        };
        let mut release = Release { detail, target: None, masks: Masks::default(), revisions: Revisions::default() };
        if let Some(location) = snapshot.installed_location()
            && let Err(error) = self.add_release(&mut release, snapshot, location, watch).await
        {
            // The credentials of a remote cluster may have been replaced.
            self.target = None;
            self.masks.set_incomplete(&error);
            release.detail.unreadable = Some(error.to_string());
        }
        self.masks.mask_messages(&mut release.detail);
        if let Some(failed) = release.detail.history.iter().rfind(|entry| entry.status == ReleaseStatus::Failed) {
            release.detail.last_error.get_or_insert(format!("revision {}: {}", failed.revision, failed.description));
        }
        Release { masks: self.masks.clone(), ..release }
    }

    async fn add_release(
        &mut self,
        release: &mut Release,
        snapshot: &Snapshot,
        location: Location,
        watch: Option<&Watch>,
    ) -> Result<(), Error> {
        let target = self.connect(snapshot, &location).await?;
        release.target = Some(target.clone());
        let inspector = Inspector { cluster: &target.cluster, watch, dry_runs: self.dry_runs, release: &location };
        let revisions = match self.revisions.refreshed(&target.cluster.api, &location).await {
            Ok(revisions) => revisions,
            Err(error) => {
                // Kubernetes' role `view` may not read Secrets, and so no records. The status may name the objects too.
                if error.source.is(403) {
                    release.detail.objects = inspector.objects_in_status(&snapshot.status).await;
                }
                return Err(error.into());
            }
        };
        self.revisions = revisions.clone();
        release.detail.history = revisions.iter().map(|stored| stored.summary()).collect();
        if let Some(ownership) = self.ownership(snapshot, &location) {
            release.detail.objects = inspector.objects(&revisions, &ownership).await;
        }
        if let Some(latest) = revisions.latest() {
            release.detail.hooks = inspector.hooks(latest).await;
        }
        // The Secrets are read last, so that they are no older than any message that may quote them.
        self.masks.learn(&self.local.cluster.api, &target.cluster.api, snapshot, &location, &revisions).await;
        release.revisions = revisions;
        Ok(())
    }

    async fn connect(&mut self, snapshot: &Snapshot, location: &Location) -> Result<Arc<TargetCluster>, Error> {
        if let Some((_, target)) = self.target.as_ref().filter(|(connected_for, _)| connected_for == location) {
            return Ok(target.clone());
        }
        let target = cluster::target(&self.local, &snapshot.metadata.namespace, location).await?;
        self.revisions = Revisions::default();
        self.target = Some((location.clone(), target.clone()));
        Ok(target)
    }

    /// `None` if there is no record whose objects could be shown.
    fn ownership(&self, Snapshot { metadata, .. }: &Snapshot, location: &Location) -> Option<Ownership> {
        let record = self.revisions.shown()?.record.as_ref()?;
        Some(Ownership {
            chart_label: LoadedChart::label_for(&record.content().chart.info.name),
            release: location.clone(),
            owner: ObjectRef::new(self.resource.clone(), &metadata.namespace, &metadata.name),
            uid: metadata.uid.clone(),
            blocks_owner_deletion: true,
            orphan: metadata.annotation(&format!("{PREFIX}orphan")).eq_ignore_ascii_case("true"),
        })
    }
}
