//! `depends-on`: checks whether the resources that one depends on are Ready.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::manager::{Controller, Manager};
use super::queue::ResourceKey;
use crate::cluster::object_cache::Subscriber;
use crate::cluster::{ApiContext, ObjectRef, RequestError};
use crate::memory::Share;
use crate::release::{Wait, WaitReason};
use crate::resource::{ConditionType, CustomResource};
use crate::watches::{Dependency, PREFIX, Settings};

/// At most this many resources are read in search of a cycle.
const MAX_VISITS: usize = 64;
/// The dependencies of dependencies are queued only up to this many, because each annotation can name thousands.
const MAX_PENDING: usize = MAX_VISITS * MAX_VISITS;
/// How often to read a dependency that a selector may hide from our watch.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// A dependency that is not Ready.
struct Unready {
    /// Completes the sentence "waiting for Kind/name, which".
    why: String,
    /// What it depends on in turn.
    depends_on: Vec<Dependency>,
}

/// What the resource `this` must wait for before an install or an upgrade. The dependencies of unready dependencies are
/// followed too, in order to report a cycle.
pub async fn first_unready(
    manager: &Manager,
    this: &ObjectRef,
    settings: &Settings,
    subscriber: &Subscriber,
    memory: &Share,
) -> Result<Option<Wait>, RequestError> {
    // Whatever `this` still waits for is subscribed to again below, before it is read.
    manager.dependents.unsubscribe_from_all(this.id);
    // Each dependency comes with the path of those that led to it.
    let mut pending: VecDeque<(Dependency, Vec<Dependency>)> =
        settings.depends_on.iter().map(|direct| (direct.clone(), Vec::new())).collect();
    let mut visited = HashSet::new();
    let mut first_message = None;
    let mut requeue_after = None;
    while visited.len() < MAX_VISITS.max(settings.depends_on.len())
        && let Some((dependency, mut path)) = pending.pop_front()
    {
        let controller = match find_controller(manager, this, &dependency) {
            Some(controller) => controller,
            None if path.is_empty() => return Ok(Some(unknown_kind(&dependency))),
            None => continue,
        };
        path.push(dependency.clone());
        let reference = ObjectRef::new(controller.resource.clone(), &this.namespace, &dependency.name);
        if reference.id == this.id {
            return Ok(Some(Wait { requeue_after, ..cycle(this, &path) }));
        }
        if !visited.insert(reference.id) {
            continue;
        }
        let Some(unready) = check(manager, controller, &reference, this, subscriber, memory).await? else { continue };
        let room = MAX_PENDING.saturating_sub(pending.len());
        pending.extend(unready.depends_on.into_iter().take(room).map(|next| (next, path.clone())));
        first_message.get_or_insert(format!("waiting for {dependency}, which {}", unready.why));
        if !manager.options.shard.is_empty() || !controller.watch().selector.selects_all() {
            requeue_after = Some(POLL_INTERVAL);
        }
    }
    Ok(first_message.map(|message| Wait { reason: WaitReason::DependencyNotReady, message, requeue_after }))
}

/// Reads the dependency. `None` if it is Ready, and otherwise `subscriber` is told of its next change.
async fn check(
    manager: &Manager,
    controller: &Controller,
    dependency: &ObjectRef,
    dependent: &ObjectRef,
    subscriber: &Subscriber,
    memory: &Share,
) -> Result<Option<Unready>, RequestError> {
    let ObjectRef { namespace, name, .. } = dependency;
    let owner_id = controller.owner_id(&ResourceKey::new(namespace, name));
    // The subscription comes before the read, so that no change after the read is missed.
    manager.dependents.subscribe(owner_id, dependent.id, subscriber);
    let found = CustomResource::read(&manager.local.cluster.api, dependency.clone(), memory)
        .await
        .object_context("read", dependency)?;
    let Some(resource) = found.as_ref().map(CustomResource::observed) else {
        return Ok(Some(Unready { why: "does not exist".into(), depends_on: Vec::new() }));
    };
    if resource.is_ready() {
        manager.dependents.unsubscribe(owner_id, dependent.id);
        return Ok(None);
    }
    let why = match resource.status.condition(ConditionType::Ready) {
        Some(ready) if !ready.is_true() => format!("is not Ready ({})", ready.reason),
        _ => "is not Ready".into(),
    };
    let settings = Settings::new(controller.watch(), namespace, name, &resource.metadata.annotations);
    Ok(Some(Unready { why, depends_on: settings.depends_on }))
}

/// If two groups have a kind of that name, the group of `this` is meant.
fn find_controller<'a>(manager: &'a Manager, this: &ObjectRef, dependency: &Dependency) -> Option<&'a Arc<Controller>> {
    let candidates = manager.controllers.iter().filter(|controller| {
        // A cluster-scoped resource has no namespace in which to look for a namespaced one.
        let is_reachable = this.resource.namespaced || !controller.resource.namespaced;
        is_reachable && controller.resource.kind.eq_ignore_ascii_case(&dependency.kind)
    });
    candidates.min_by_key(|controller| controller.resource.group() != this.resource.group())
}

fn unknown_kind(dependency: &Dependency) -> Wait {
    let message =
        format!("{PREFIX}depends-on names {dependency}, but this operator watches no kind {}", dependency.kind);
    Wait::until_event(WaitReason::DependencyInvalid, message)
}

fn cycle(this: &ObjectRef, path: &[Dependency]) -> Wait {
    let steps: Vec<String> = path.iter().map(ToString::to_string).collect();
    let message =
        format!("{PREFIX}depends-on forms a cycle: {}/{} -> {}", this.resource.kind, this.name, steps.join(" -> "));
    Wait::until_event(WaitReason::DependencyInvalid, message)
}
