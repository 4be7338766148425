//! Deletes what earlier revisions made and the wanted one lacks.

use std::collections::HashSet;

use super::work::Work;
use crate::cluster::event::EventType;
use crate::cluster::{ObjectId, ObjectRef};
use crate::owner::Reference;
use crate::release::manifest;
use crate::release::objects::{Disposal, in_groups};
use crate::release::record::{Cause, Verb};
use crate::release::{Error, Mend, Release};

/// Kinds that hold data, or take data along when they go. A rollback is only a pause before the next try, so it spares them.
const PRECIOUS: [&str; 5] =
    ["CustomResourceDefinition", "Namespace", "PersistentVolume", "PersistentVolumeClaim", "Secret"];

impl Release<'_> {
    /// Returns the revisions that still have objects of their own.
    pub(super) async fn prune(&mut self, work: &Work) -> Result<Vec<u32>, Error> {
        let hooks: Vec<_> =
            work.record.content().hooks.iter().flat_map(|hook| manifest::salvage(&hook.manifest)).collect();
        let hooks = manifest::locate(&hooks, &self.site.cluster.discovery.catalog(), &self.marks.release.namespace);
        let mut seen: HashSet<ObjectId> = work.objects.iter().chain(&hooks).map(|object| object.handle.id).collect();
        let earlier =
            work.earlier.revisions.iter().flat_map(|(_, objects)| objects).map(|object| object.handle.clone());
        let mut unwanted: Vec<ObjectRef> =
            earlier.chain(self.listed()).filter(|handle| seen.insert(handle.id)).collect();
        in_uninstall_order(&mut unwanted, |handle| handle);

        let this = &*self;
        let prune = |handle: &'_ ObjectRef| {
            let handle = handle.clone();
            async move {
                if is_spared(work, &handle) {
                    return Ok(Some(handle));
                }
                let stays = !this.watch.prune
                    || work.progress.found.contains(&handle.id.0)
                    || this.fleet.definitions.includes(&handle);
                match this.dispose(&handle, if stays { Disposal::Leave } else { Disposal::Delete }).await {
                    // The new revision works. It is tried again with the next one, and at the uninstall.
                    Err(error) if error.mend() == Mend::Outside => {
                        this.owner
                            .announce(EventType::Warning, "PruneFailed", this.redactor.text(&error.to_string()))
                            .await;
                        Ok(Some(handle))
                    }
                    result => result.map(|_| None),
                }
            }
        };
        let left = in_groups(&unwanted, |a, b| a.resource.kind == b.resource.kind, prune).await?;
        let left: Vec<ObjectRef> = left.into_iter().flatten().collect();

        let far: HashSet<Reference> =
            self.far(&work.objects).into_iter().chain(left.iter().map(Reference::from)).collect();
        self.ledger().objects.retain(|object| far.contains(object));
        let is_left = |id| left.iter().any(|handle| handle.id == id);
        // A retry repeats the objects of the try before it, so the latest revision with each leftover is enough.
        let mut covered = HashSet::new();
        let mut has_own = |objects: &[manifest::Object]| {
            objects.iter().filter(|object| is_left(object.handle.id) && covered.insert(object.handle.id)).count() > 0
        };
        Ok(work
            .earlier
            .revisions
            .iter()
            .rev()
            .filter(|(_, objects)| has_own(objects))
            .map(|(revision, _)| *revision)
            .collect())
    }

    /// The far objects that the status lists.
    pub(super) fn listed(&self) -> Vec<ObjectRef> {
        let catalog = self.site.cluster.discovery.catalog();
        let locate = |object: &Reference| {
            Some(ObjectRef::new(catalog.find_any(&object.api_version, &object.kind)?, &object.namespace, &object.name))
        };
        self.owner.status.release.iter().flat_map(|ledger| &ledger.objects).filter_map(locate).collect()
    }
}

fn is_spared(work: &Work, object: &ObjectRef) -> bool {
    let Some(failure) = work.note.failure.as_ref().filter(|_| work.note.verb == Verb::Rollback) else { return false };
    // A refusal that a dry run did not foresee comes from the sum of the new objects, as with a quota. With those
    // left in place, the next dry run does see it.
    let was_unforeseen = failure.cause == Cause::Refused && failure.tries > 1;
    was_unforeseen || PRECIOUS.contains(&object.resource.kind.as_str()) || work.progress.found.contains(&object.id.0)
}

pub(super) fn in_uninstall_order<T>(items: &mut [T], handle: impl Fn(&T) -> &ObjectRef) {
    items.sort_by_cached_key(|item| {
        (helm_chart::uninstall_order(&handle(item).resource.kind), handle(item).resource.kind.clone())
    });
}
