//! Refuses a release that could be applied but not recorded. That must be known before its first object is written.
//! These functions are pure.

use std::collections::BTreeSet;

use super::operation::PendingOperation;
use crate::cluster::ObjectId;
use crate::manifest::Object;
use crate::resource::{ExternalObject, MAX_EXTERNAL_BYTES, Status};
use crate::storage::{
    self, Expected, Operation, Progress, RenderDependencies, RevisionState, StateTooLarge, StoredHook,
};

/// The record's annotations have room for the ids and fingerprints of this many objects, and for little more.
const MAX_OBJECTS: usize = 10_000;

#[derive(Debug, thiserror::Error)]
pub enum OverLimit {
    #[error("the release has {0} objects, but the limit is {MAX_OBJECTS}. Split it into several releases")]
    Objects(usize),
    #[error(transparent)]
    State(#[from] StateTooLarge),
    #[error(
        "the status must name every object outside the resource's namespace, and holds at most {} MiB of such names. \
         Split the release, or shorten the names", MAX_EXTERNAL_BYTES >> 20
    )]
    ExternalObjects,
}

pub fn check_object_count(objects: &[Object]) -> Result<(), OverLimit> {
    if objects.len() > MAX_OBJECTS { Err(OverLimit::Objects(objects.len())) } else { Ok(()) }
}

pub fn check_external_objects(status: &Status, external: Vec<ExternalObject>) -> Result<(), OverLimit> {
    if status.has_room_for(external) { Ok(()) } else { Err(OverLimit::ExternalObjects) }
}

/// For an install or an upgrade, once it knows which objects it adopts.
pub fn check_operation(operation: &PendingOperation) -> Result<(), OverLimit> {
    let hooks = &operation.record.content().hooks;
    let dependencies = operation.state.dependencies.as_deref();
    let adopted = &operation.progress.preexisting;
    check_revision(&operation.objects, hooks, dependencies, adopted)?;
    // The record of a rollback has the deployed objects, and must list those that this operation has adopted too.
    match operation.earlier.deployed_objects() {
        Some(deployed) if !adopted.is_empty() => check_revision(deployed, hooks, dependencies, adopted),
        _ => Ok(()),
    }
}

pub fn check_revision(
    objects: &[Object],
    hooks: &[StoredHook],
    dependencies: Option<&RenderDependencies>,
    adopted: &BTreeSet<ObjectId>,
) -> Result<(), OverLimit> {
    check_object_count(objects)?;
    let mut state = RevisionState {
        dependencies: dependencies.cloned().map(Box::new),
        progress: Some(Box::new(Progress { preexisting: adopted.clone(), ..Progress::default() })),
        ..RevisionState::default()
    };
    for object in objects {
        state.baseline.set(&object.reference, Expected::Unknown);
    }
    Ok(storage::check_state_fits(state, most_hook_runs(hooks))?)
}

/// Any revision may be rolled back to or uninstalled, so the hooks of those operations count too.
fn most_hook_runs(hooks: &[StoredHook]) -> usize {
    let runs_on = |event| hooks.iter().filter(|hook| hook.runs_on(event)).count();
    let operations = [Operation::Install, Operation::Upgrade, Operation::Rollback, Operation::Uninstall];
    operations.into_iter().map(|operation| operation.hook_events().into_iter().map(runs_on).sum()).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use serde_json::json;

    use super::*;
    use crate::cluster::ApiResource;
    use crate::digest::Digest;
    use crate::manifest::Document;
    use crate::release::LiveRevisions;
    use crate::testing::{hook, object_ref, record};

    fn config_maps(numbers: Range<usize>) -> Vec<Object> {
        let resource = ApiResource::well_known("v1", "ConfigMap");
        numbers
            .map(|n| Document::naming("v1", "ConfigMap", "", &format!("c{n}")).resolve(resource.clone(), "shop"))
            .collect()
    }

    fn install(objects: usize, hooks: usize, event: &str) -> PendingOperation {
        let hooks = vec![hook(json!({"events": [event]})); hooks];
        PendingOperation::new(record("", &hooks), config_maps(0..objects), LiveRevisions::default())
    }

    /// An upgrade from the most objects that a release may have, which adopts all of its own.
    fn adopting(objects: Range<usize>) -> PendingOperation {
        let mut earlier = LiveRevisions::default();
        earlier.revisions.push((1, config_maps(0..MAX_OBJECTS).into()));
        earlier.set_deployed(1, None);
        let mut operation = PendingOperation::new(record("", &[]), config_maps(objects), earlier);
        operation.progress.preexisting = operation.objects.iter().map(Object::id).collect();
        operation
    }

    #[test]
    fn only_a_release_that_could_not_be_recorded_is_refused() {
        let mut asks_much = install(1, 0, "");
        let apis = (0..20_000).map(|n| (Digest::of([n.to_string()]).to_string(), false)).collect();
        asks_much.state.dependencies = Some(Box::new(RenderDependencies { apis, ..RenderDependencies::default() }));
        let cases = [
            ("at the limit", install(MAX_OBJECTS, 100, "pre-install"), None),
            ("one object more", install(MAX_OBJECTS + 1, 0, ""), Some("has 10001 objects, but the limit is 10000")),
            ("many hooks", install(1, 5000, "post-install"), None),
            ("too many hooks", install(1, 7000, "post-install"), Some("256 KiB")),
            ("too many hooks to uninstall", install(1, 7000, "pre-delete"), Some("256 KiB")),
            ("tests, which never run", install(1, 7000, "test"), None),
            ("too many capabilities", asks_much, Some("256 KiB")),
            ("every object adopted", adopting(0..MAX_OBJECTS), None),
            ("too many adopted to roll back", adopting(MAX_OBJECTS..2 * MAX_OBJECTS), Some("256 KiB")),
        ];
        for (name, operation, expected) in cases {
            match (check_operation(&operation), expected) {
                (Ok(()), None) => {}
                (Err(error), Some(words)) if error.to_string().contains(words) => {}
                (result, _) => panic!("{name}: {result:?}"),
            }
        }
    }

    #[test]
    fn more_external_objects_than_could_be_read_back_are_refused() {
        for (count, is_refused) in [(10_000, false), (30_000, true)] {
            let long_name = |n| ExternalObject::from(&object_ref("v1", "ConfigMap", "other", &format!("{n:0253}")));
            let result = check_external_objects(&Status::default(), (0..count).map(long_name).collect());
            assert_eq!(result.is_err(), is_refused, "{count}");
        }
    }
}
