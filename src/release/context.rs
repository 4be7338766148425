//! The parts that an action works with.

use std::sync::Arc;

use tokio::time::Instant;

use super::cache::{DriftState, ReleaseCache};
use super::error::Error;
use super::lookup::Lookups;
use super::objects::Objects;
use super::options::ReleaseOptions;
use super::outcome::Wait;
use super::plan::Trigger;
use super::render::Renderer;
use super::rollout::Rollout;
use crate::cluster::Warnings;
use crate::cluster::object_cache::Subscriber;
use crate::memory::Share;
use crate::resource::{Recorder, StatusWriter};
use crate::storage::Storage;
use crate::watches::Watch;

/// What all releases of one watch share.
pub struct WatchContext {
    pub watch: Arc<Watch>,
    pub rollout: Rollout,
    /// The flag `--suppress-override-values`: Events show `****` for the values of `overrideValues`.
    pub hide_overrides: bool,
}

impl WatchContext {
    pub fn new(watch: Watch, hide_overrides: bool) -> Self {
        Self { rollout: Rollout::new(watch.max_concurrent_upgrades), watch: Arc::new(watch), hide_overrides }
    }
}

/// What the controller knows about why this reconcile runs, and the memory that it gives it.
pub struct Request {
    pub trigger: Trigger,
    pub enqueued_at: Instant,
    pub lookups: Lookups,
    /// The `depends-on` entry that holds back an install or an upgrade.
    pub unready_dependency: Option<Wait>,
    /// Why the values could not be read, if that says nothing about whether they are valid.
    pub unread_values: Option<Error>,
    pub memory: Share,
}

/// One release during one reconcile. It has no behaviour of its own: an action is a function that takes a `Context`,
/// and a helper takes only the parts that it uses.
pub struct Context<'a> {
    pub options: &'a ReleaseOptions<'a>,
    pub request: Request,
    pub storage: Storage<'a>,
    pub objects: Objects<'a>,
    pub renderer: Renderer<'a>,
    pub status: &'a mut StatusWriter,
    pub events: &'a mut Recorder,
    pub(super) shared: &'a WatchContext,
    pub(super) subscriber: &'a Subscriber,
    pub(super) drift: &'a mut DriftState,
    pub(super) crd_polls: &'a mut u32,
}

impl<'a> Context<'a> {
    pub fn new(
        shared: &'a WatchContext,
        options: &'a ReleaseOptions<'a>,
        request: Request,
        cache: &'a mut ReleaseCache,
        status: &'a mut StatusWriter,
        events: &'a mut Recorder,
    ) -> Self {
        let ReleaseCache { target, location, records, objects, subscriber, drift, crd_polls, .. } = cache;
        let cluster = &target.cluster;
        let mut api = target.api_for(options.watch, options.tenant_namespace()).charging(&request.memory);
        api.warnings = Some(Warnings::default());
        status.set_target(location.clone(), location.cluster.is_some().then(|| target.server().to_owned()));
        Self {
            options,
            storage: Storage::new(
                cluster.api.charging(&request.memory),
                location,
                options.ownership.owner_id(),
                records,
            ),
            objects: Objects::new(options, cluster, api.clone(), objects),
            renderer: Renderer::new(options, target, api, request.enqueued_at),
            request,
            status,
            events,
            shared,
            subscriber,
            drift,
            crd_polls,
        }
    }
}
