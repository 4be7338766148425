//! Goes back to the deployed revision after a failed upgrade, as a new revision, the way `helm rollback` does.

use super::work::{Work, starting};
use crate::digest::Digest;
use crate::release::record::{Baseline, Content, Note, Record, Verb};
use crate::release::{Error, Flow, Release};

impl Release<'_> {
    pub(in crate::release) async fn roll_back(&mut self, to: u32) -> Result<Flow, Error> {
        let latest = self.following.records.heads().last().map_or(to, |head| head.revision);
        let (target, failed) = (self.load_trusted(to).await?, self.load(latest).await?);
        let (old, failed_note) = (target.note.clone().unwrap_or_default(), failed.note.clone().unwrap_or_default());
        let mut progress = starting(format!("Rollback to {to}"));
        progress.found = failed_note.progress.map(|progress| progress.found).unwrap_or_default();
        let note = Note {
            verb: Verb::Rollback,
            salt: Digest::random(),
            baseline: Baseline::new(self.terms()),
            progress: Some(progress),
            failure: failed_note.failure,
            ..old
        };
        let mut content = Content { revision: latest + 1, ..Content::clone(target.content()) };
        content.hooks.iter_mut().for_each(|hook| hook.last_run = Default::default());
        let objects = self.objects_of(&target).await?;
        self.follow(&objects, self.watch.watch_dependents).await;
        let mut work = Work::new(Record::new(content, note, Some(&failed)), objects, self.earlier(latest + 1).await?);
        self.open(&mut work).await?;
        self.run(work).await
    }

    /// Clears a failure whose inputs are no longer wanted, and prunes what its rollback spared.
    pub(in crate::release) async fn forget(&mut self, revision: u32) -> Result<(), Error> {
        let record = self.load_trusted(revision).await?;
        let objects = self.objects_of(&record).await?;
        let mut work = Work::new(record, objects, self.earlier(revision).await?);
        work.progress.found = work.note.failure.take().map(|failure| failure.found).unwrap_or_default();
        work.note.unpruned = self.prune(&work).await?;
        work.record.note = Some(work.note);
        self.store_note(&mut work.record).await?;
        self.tidy().await
    }
}
