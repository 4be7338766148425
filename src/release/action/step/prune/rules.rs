//! Decides which objects a prune removes, and which a rollback spares. These functions are pure.

use std::collections::{BTreeSet, HashSet};

use helm_chart::HelmVersion;

use crate::cluster::{Catalog, ObjectId, ObjectRef};
use crate::manifest::{self, Document, Object};
use crate::release::desired::Desired;
use crate::release::operation::{LiveRevisions, PendingOperation};
use crate::release::ownership::DeletePolicy;
use crate::resource::Status;
use crate::storage::{FailureCause, Operation};
use crate::watches::Watch;

/// Kinds that hold data, or whose deletion deletes data. A rollback is only a pause before the next try, so it spares them.
const STATEFUL_KINDS: [&str; 5] =
    ["CustomResourceDefinition", "Namespace", "PersistentVolume", "PersistentVolumeClaim", "Secret"];

#[derive(Debug, PartialEq)]
pub enum Disposition {
    /// The object stays part of the release until a later prune.
    Spare,
    Remove(DeletePolicy),
}

/// The objects of earlier revisions and of the status that the operation's revision lacks, in the order of deletion.
/// `hooks` are the documents of that revision's hooks.
pub fn unwanted_objects(
    operation: &PendingOperation,
    hooks: &[Document],
    status: &Status,
    catalog: &Catalog,
    release_namespace: &str,
    helm: HelmVersion,
) -> Vec<ObjectRef> {
    // An object that the chart has turned into a hook is still wanted.
    let hooks = manifest::resolve_stored(hooks, catalog, release_namespace);
    let mut seen: HashSet<ObjectId> = operation.objects.iter().chain(&hooks).map(Object::id).collect();

    let earlier = operation.earlier.objects().map(|object| object.reference.clone());
    let mut unwanted: Vec<ObjectRef> =
        earlier.chain(status.external_objects(catalog)).filter(|object| seen.insert(object.id)).collect();
    sort_for_deletion(&mut unwanted, helm, |object| object);
    unwanted
}

pub fn disposition(operation: &PendingOperation, watch: &Watch, object: &ObjectRef) -> Disposition {
    let is_preexisting = operation.progress.preexisting.contains(&object.id);
    if let (Operation::Rollback, Some(failure)) = (operation.state.operation, &operation.state.failure) {
        // A rejection that the dry run did not predict comes from the sum of the new objects, as with a quota. If they
        // stay, the next dry run does predict it.
        let passed_dry_run = failure.cause == FailureCause::Rejected && failure.tries > 1;
        if passed_dry_run || is_preexisting || STATEFUL_KINDS.contains(&object.resource.kind.as_str()) {
            return Disposition::Spare;
        }
    }
    // A chart may have moved a CRD from its templates to `crds/`.
    let is_moved = operation.state.moved_crds.contains(&object.id)
        || watch.chart.bundled().is_some_and(|chart| chart.crds.includes(object));
    let stays = !watch.prune || is_preexisting || is_moved;
    Disposition::Remove(if stays { DeletePolicy::Leave } else { DeletePolicy::Delete })
}

/// Stores in the new revision which CRDs its chart has moved to `crds/`, if that chart may be gone by the prune.
pub fn note_moved_crds(operation: &mut PendingOperation, desired: &Desired, status: &Status, catalog: &Catalog) {
    let (Some(_), Ok(chart)) = (desired.chart.id(), desired.chart.loaded()) else { return };
    let external = status.external_objects(catalog);
    let known = operation.earlier.objects().map(|object| &object.reference).chain(&external);
    let moved: BTreeSet<ObjectId> =
        known.filter(|object| chart.crds.includes(object)).map(|object| object.id).collect();
    operation.state.moved_crds = moved.into_iter().collect();
}

/// The revisions whose records must stay, so that `left` can be pruned later. A retry has the same objects as the try
/// before it, so only the latest revision with each object is needed.
pub fn revisions_holding(earlier: &LiveRevisions, mut left: HashSet<ObjectId>) -> Vec<u32> {
    let mut needed = Vec::new();
    for (revision, objects) in earlier.revisions.iter().rev() {
        let before = left.len();
        for object in objects.iter() {
            left.remove(&object.id());
        }
        if left.len() < before {
            needed.push(*revision);
        }
    }
    needed
}

/// Sorts into Helm's uninstall order.
pub fn sort_for_deletion<T>(items: &mut [T], helm: HelmVersion, reference: impl Fn(&T) -> &ObjectRef) {
    items.sort_by_cached_key(|item| {
        let kind = &reference(item).resource.kind;
        (helm.uninstall_order(kind), kind.clone())
    });
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::DeletePolicy::{Delete, Leave};
    use super::Disposition::*;
    use super::FailureCause::{Hook, Rejected};
    use super::Operation::{Rollback, Upgrade};
    use super::*;
    use crate::storage::Failure;
    use crate::testing::{self, failure, named_object};

    fn pending(operation: Operation, failure: Option<Failure>) -> PendingOperation {
        let mut pending = PendingOperation::new(testing::record("", &[]), Vec::new(), LiveRevisions::default());
        pending.state.operation = operation;
        pending.state.failure = failure.map(Box::new);
        pending.progress.preexisting = [named_object("ConfigMap", "preexisting").id()].into();
        pending
    }

    #[test]
    fn a_rollback_spares_data_and_whatever_the_upgrade_adopted() {
        let upgrade = || pending(Upgrade, None);
        let rollback = |cause, tries| pending(Rollback, Some(failure(cause, tries)));
        let cases = [
            ("an upgrade", upgrade(), "ConfigMap", "a", Remove(Delete)),
            ("an upgrade that drops a claim", upgrade(), "PersistentVolumeClaim", "a", Remove(Delete)),
            ("an upgrade after a failed adoption", upgrade(), "ConfigMap", "preexisting", Remove(Leave)),
            ("a rollback", rollback(Hook, 2), "ConfigMap", "a", Remove(Delete)),
            ("a rollback of a claim", rollback(Hook, 1), "PersistentVolumeClaim", "a", Spare),
            ("a rollback of a Secret", rollback(Hook, 1), "Secret", "a", Spare),
            ("a rollback of a namespace", rollback(Hook, 1), "Namespace", "a", Spare),
            ("a rollback of an adoption", rollback(Hook, 1), "ConfigMap", "preexisting", Spare),
            ("a first rejection", rollback(Rejected, 1), "ConfigMap", "a", Remove(Delete)),
            ("a rejection after a dry run", rollback(Rejected, 2), "ConfigMap", "a", Spare),
            ("the failure was reverted", pending(Rollback, None), "Secret", "a", Remove(Delete)),
        ];
        let watch = testing::watch(json!({}));
        for (name, operation, kind, object_name, expected) in cases {
            assert_eq!(disposition(&operation, &watch, &named_object(kind, object_name).reference), expected, "{name}");
        }
    }

    #[test]
    fn nothing_is_deleted_without_prune() {
        let watch = testing::watch(json!({"prune": false}));
        assert_eq!(
            disposition(&pending(Upgrade, None), &watch, &named_object("ConfigMap", "a").reference),
            Remove(Leave)
        );
    }

    #[test]
    fn only_the_latest_revision_with_each_remaining_object_is_needed() {
        let secret = |name| named_object("Secret", name);
        let mut earlier = LiveRevisions::default();
        let revisions = [(1, vec![secret("a"), secret("b")]), (2, vec![secret("b")]), (3, vec![secret("b")])];
        earlier.revisions = revisions.map(|(revision, objects)| (revision, objects.into())).into();
        let cases = [(vec![], vec![]), (vec!["a"], vec![1]), (vec!["b"], vec![3]), (vec!["a", "b"], vec![3, 1])];
        for (left, expected) in cases {
            assert_eq!(
                revisions_holding(&earlier, left.iter().map(|name| secret(name).id()).collect()),
                expected,
                "{left:?}"
            );
        }
    }
}
