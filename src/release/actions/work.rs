//! An action in hand: its record, how far it has come, and what earlier revisions left.

use std::collections::HashSet;

use jiff::Timestamp;

use crate::cluster::ObjectId;
use crate::release::manifest::Object;
use crate::release::record::{Baseline, LastRun, Note, Progress, Record, RunState, Step};
use crate::release::shape::Target;
use crate::release::{Error, Release, plan};

pub(super) struct Work {
    pub record: Record,
    /// The record's note as it will be stored, less `progress`.
    pub note: Note,
    pub progress: Progress,
    pub objects: Vec<Object>,
    pub earlier: Earlier,
    /// Objects that were found missing during this pass.
    pub absent: HashSet<ObjectId>,
    /// Whether pre-upgrade hooks or CRDs come before the objects, which a dry run cannot take into account.
    pub has_groundwork: bool,
}

/// The revisions whose objects may exist.
#[derive(Default)]
pub(super) struct Earlier {
    pub revisions: Vec<(u32, Vec<Object>)>,
    pub deployed: Option<Deployed>,
}

pub(super) struct Deployed {
    pub revision: u32,
    /// `None` unless the record is trusted.
    pub baseline: Option<Baseline>,
}

impl Earlier {
    pub fn deployed_objects(&self) -> &[Object] {
        let is_deployed = |revision: u32| self.deployed.as_ref().is_some_and(|deployed| deployed.revision == revision);
        self.revisions.iter().find(|(revision, _)| is_deployed(*revision)).map_or(&[], |(_, objects)| objects)
    }

    pub fn baseline(&self) -> Option<&Baseline> {
        self.deployed.as_ref()?.baseline.as_ref()
    }
}

impl Work {
    pub fn new(record: Record, objects: Vec<Object>, earlier: Earlier) -> Self {
        let mut note = record.note.clone().unwrap_or_default();
        let progress = note.progress.take().map(|progress| *progress).unwrap_or_default();
        Self { record, note, progress, objects, earlier, absent: HashSet::new(), has_groundwork: false }
    }

    pub fn target<'a>(&'a self, object: &'a Object) -> Target<'a> {
        let earlier: Vec<&[Object]> = self.earlier.revisions.iter().map(|(_, objects)| objects.as_slice()).collect();
        Target::new(object, &self.objects, &earlier)
    }

    pub fn enter(&mut self, step: Step) {
        (self.progress.step, self.progress.since) = (step, Timestamp::now());
    }

    /// Puts the note and progress on the record. Returns whether that changed it.
    pub fn jot(&mut self) -> bool {
        let note = Some(Note { progress: Some(Box::new(self.progress.clone())), ..self.note.clone() });
        std::mem::replace(&mut self.record.note, note) != self.record.note
    }

    /// Tells the record's hooks how they ran, as Helm does.
    pub fn log_hooks(&mut self) {
        for run in &self.progress.hooks {
            let (phase, ended) = match &run.state {
                RunState::Succeeded(at) => ("Succeeded", at.to_string()),
                RunState::Failed(at, _) => ("Failed", at.to_string()),
                RunState::Clearing | RunState::Running => ("Unknown", String::new()),
            };
            if let Some(hook) = self.record.content_mut().hooks.get_mut(run.index) {
                hook.last_run =
                    LastRun { started_at: run.started.to_string(), completed_at: ended, phase: phase.into() };
            }
        }
    }
}

pub(super) fn starting(reason: impl Into<String>) -> Box<Progress> {
    let now = Timestamp::now();
    Box::new(Progress { started: now, since: now, reason: reason.into(), ..Progress::default() })
}

impl Release<'_> {
    /// Loads the live revisions other than `current`.
    pub(super) async fn earlier(&mut self, current: u32) -> Result<Earlier, Error> {
        let (history, mut earlier) = (self.following.records.heads(), Earlier::default());
        let deployed = plan::deployed(&history).map(|head| head.revision);
        for revision in plan::live_revisions(&history).into_iter().filter(|revision| *revision != current) {
            let Some(record) = self.load_if_readable(revision).await? else { continue };
            if deployed == Some(revision) {
                let note = record.note.as_ref().filter(|_| self.trusts(&record));
                earlier.deployed =
                    Some(Deployed { revision, baseline: note.map(|note| self.following.baseline(note).clone()) });
            }
            earlier.revisions.push((revision, self.objects_of(&record).await?));
        }
        Ok(earlier)
    }

    pub(super) async fn save_progress(&mut self, work: &mut Work) -> Result<(), Error> {
        if work.jot() { self.store_note(&mut work.record).await } else { Ok(()) }
    }
}
