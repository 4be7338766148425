//! Looks before writing: whose the objects are, and whether the server would take them.

use super::work::Work;
use crate::cluster::Write;
use crate::release::manifest::{self, Object};
use crate::release::marks::{Purpose, Tie};
use crate::release::objects::{Manner, in_groups};
use crate::release::record::Verb;
use crate::release::{Error, Mend, Release};

impl Release<'_> {
    /// Refuses the action if one of its new objects exists and is somebody else's.
    pub(super) async fn survey(&mut self, work: &mut Work) -> Result<(), Error> {
        self.follow(&work.objects, self.watch.watch_dependents).await;
        let new: Vec<&Object> = work.objects.iter().filter(|object| !self.is_deployed(work, object)).collect();
        let this = &*self;
        let found = in_groups(
            &new,
            |_, _| true,
            |object| async move { Ok(this.read(&object.handle).await?.map(|live| live.metadata)) },
        )
        .await?;
        for (object, metadata) in new.into_iter().zip(found) {
            let Some(metadata) = metadata else {
                work.absent.insert(object.handle.id);
                continue;
            };
            let is_in = |objects: &[Object]| objects.iter().any(|old| old.handle.id == object.handle.id);
            self.check_tie(
                &object.handle,
                &metadata,
                is_in(work.earlier.deployed_objects()) && self.marks.tie(&metadata) == Tie::Chart,
            )?;
            if !work.earlier.revisions.iter().any(|(_, objects)| is_in(objects)) {
                work.progress.found.push(object.handle.id.0);
            }
        }
        Ok(())
    }

    /// Whether the deployed manifest makes the object ours. One that may be forged speaks only for its own namespace.
    pub(super) fn is_deployed(&self, work: &Work, object: &Object) -> bool {
        (work.earlier.baseline().is_some() || object.handle.namespace == self.marks.release.namespace)
            && work.earlier.deployed_objects().iter().any(|old| old.handle.id == object.handle.id)
    }

    pub(super) fn manner(&self, work: &Work, object: &Object, write: Write) -> Manner {
        let force = match work.note.verb {
            Verb::Upgrade => self.settings.upgrade_force,
            Verb::Rollback => self.settings.rollback_force,
            Verb::Install | Verb::Uninstall => false,
        };
        Manner {
            write,
            force,
            is_absent: work.absent.contains(&object.handle.id),
            is_deployed: self.is_deployed(work, object),
        }
    }

    /// Asks the server whether it would take every object and hook, and changes nothing.
    pub(super) async fn rehearse(&self, work: &Work) -> Result<(), Error> {
        for object in work.objects.iter().filter(|object| self.unchanged(work, object).is_none()) {
            let result = self.apply(&work.target(object), self.manner(work, object, Write::DryRun)).await;
            self.excuse(result.map(drop), object, work)?;
        }
        let verb = work.note.verb.as_str();
        for hook in
            work.record.content().hooks.iter().filter(|hook| hook.events.iter().any(|event| event.ends_with(verb)))
        {
            for object in self.locate(&manifest::salvage(&hook.manifest)).await? {
                match self.create(&object.handle, &self.shaper().fresh(&object, Purpose::Hook), Write::DryRun).await {
                    // The object of its last run is there, and may be what fills a quota.
                    Err(error) if error.is(409) || self.read(&object.handle).await?.is_some() => {}
                    result => self.excuse(result.map(drop), &object, work)?,
                }
            }
        }
        Ok(())
    }

    /// Lets a dry run's refusal pass if it is for want of an object that the real run would have made first.
    fn excuse(&self, result: Result<(), Error>, object: &Object, work: &Work) -> Result<(), Error> {
        let Err(error) = result else { return Ok(()) };
        let Some(status) = error.api_error().and_then(|error| error.status()).filter(|_| error.mend() == Mend::Outside)
        else {
            return Err(error);
        };
        let hooks = work.record.content().hooks.iter().map(|hook| (&hook.kind, &hook.name));
        let mut made = work.objects.iter().map(|object| (&object.document.kind, &object.handle.name)).chain(hooks);
        let is_excused = match (status.code, status.details_kind.as_str()) {
            (404, "namespaces") => made.any(|(kind, name)| kind == "Namespace" && *name == status.details_name),
            (404, "") => self
                .site
                .cluster
                .discovery
                .catalog()
                .find(&object.document.api_version, &object.document.kind)
                .is_none(),
            (404, _) => made.any(|(_, name)| *name == status.details_name),
            // A hook may delete an immutable object, or a new CRD allow a value, unless a real try has shown otherwise.
            (422, _) => {
                work.has_groundwork
                    && work
                        .note
                        .failure
                        .as_ref()
                        .is_none_or(|failure| !failure.message.contains(&format!("{}:", object.handle)))
            }
            (403, _) if object.document.kind == "Pod" => {
                let needed = ["ServiceAccount", "PriorityClass", "RuntimeClass"];
                status.message.contains("found")
                    && made.any(|(kind, name)| needed.contains(&kind.as_str()) && status.message.contains(name))
            }
            _ => false,
        };
        if is_excused { Ok(()) } else { Err(error) }
    }
}
