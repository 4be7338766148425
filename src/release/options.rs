//! The configuration of one release: its watch, its resource's annotations, and its identity.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::error::Error;
use super::ownership::{Ownership, Unowned};
use super::patch::{self, ObjectBuilder};
use super::plan::Wanted;
use crate::clock;
use crate::cluster::ObjectRef;
use crate::cluster::object_cache::Tracking;
use crate::digest::Digest;
use crate::manifest::{self, Object};
use crate::storage::{Inputs, Location};
use crate::watches::{Settings, Watch};

pub struct ReleaseOptions<'a> {
    pub watch: &'a Arc<Watch>,
    pub settings: &'a Settings,
    pub ownership: Ownership,
    /// See `patch::drift_config_digest`.
    pub drift_config_digest: Digest,
}

impl<'a> ReleaseOptions<'a> {
    /// `owner` is the custom resource, and `uid` is its UID.
    pub fn new(
        watch: &'a Arc<Watch>,
        settings: &'a Settings,
        release: Location,
        owner: ObjectRef,
        uid: String,
    ) -> Self {
        let drift_config_digest = patch::drift_config_digest(watch, &uid, settings);
        let ownership = Ownership {
            chart_label: watch.chart.label(),
            release,
            owner,
            uid,
            orphan: settings.orphan,
            blocks_owner_deletion: watch.service_account.is_none(),
        };
        Self { watch, settings, ownership, drift_config_digest }
    }

    pub fn location(&self) -> &Location {
        &self.ownership.release
    }

    /// The namespace that `.` means in the policy, and that the watch's service account is in.
    pub fn tenant_namespace(&self) -> &str {
        tenant_namespace(&self.ownership.owner.namespace, self.location())
    }

    pub fn wanted(&self, inputs: Inputs) -> Wanted {
        Wanted {
            owner: self.ownership.owner_id(),
            inputs,
            max_history: self.watch.max_history,
            suspend: self.settings.suspend,
        }
    }

    pub fn builder(&self) -> ObjectBuilder<'_> {
        ObjectBuilder { ignore_differences: &self.watch.ignore_differences, ownership: &self.ownership }
    }

    pub fn tracking(&self) -> Tracking {
        tracking(self.watch)
    }

    /// What to do with an unowned object that no deployed revision has.
    pub fn unowned(&self) -> Unowned {
        if self.settings.adopt { Unowned::Adopt } else { Unowned::Refuse }
    }

    /// Whether drift is undone, rather than only reported.
    pub fn repairs_drift(&self) -> bool {
        self.watch.self_heal && !self.settings.suspend
    }

    /// The objects in the groups that are applied one after another. There is always at least one group.
    pub fn waves<'o>(&self, objects: &'o [Object]) -> Vec<Vec<&'o Object>> {
        if self.watch.sync_waves { manifest::group_by_wave(objects) } else { vec![objects.iter().collect()] }
    }

    /// What is left of the watch's `timeout` for something that began at `started`. `None` once it has run out.
    pub fn time_left(&self, started: Timestamp) -> Option<Duration> {
        let spent = Duration::try_from(clock::now().duration_since(started)).unwrap_or_default();
        self.watch.timeout.checked_sub(spent).filter(|left| !left.is_zero())
    }

    /// Fails if the watch's `policy` does not allow the object.
    pub fn check_policy(&self, object: &ObjectRef) -> Result<(), Error> {
        let Some(policy) = &self.watch.policy else { return Ok(()) };
        let ObjectRef { resource, namespace, .. } = object;
        policy
            .check(resource.group(), &resource.kind, resource.namespaced.then_some(namespace), self.tenant_namespace())
            .map_err(|violation| Error::Policy { what: object.to_string(), violation })
    }
}

/// The custom resource's namespace. For a cluster-scoped resource, which has none, it is the release's.
pub(super) fn tenant_namespace<'a>(resource_namespace: &'a str, release: &'a Location) -> &'a str {
    if resource_namespace.is_empty() { &release.namespace } else { resource_namespace }
}

pub(super) fn tracking(watch: &Watch) -> Tracking {
    if watch.watch_dependents { Tracking::Watch } else { Tracking::RepliesOnly }
}
