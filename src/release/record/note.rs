//! What we note on a record beyond Helm's own fields. This is a stored format: fields may be added, with defaults.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cluster::summary::{Fingerprint, Metadata};
use crate::cluster::{ObjectId, ObjectRef};
use crate::digest::Digest;
use crate::json;
use crate::release::consulted::Consulted;

const DIGEST: &str = "helm-operator.rs/digest";
const STATE: &str = "helm-operator.rs/state";
const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    pub inputs: Inputs,
    pub verb: Verb,
    pub salt: Digest,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consulted: Option<Box<Consulted>>,
    /// Whether `values-from` went into the revision, which its resource may no longer say.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sourced: bool,
    pub baseline: Baseline,
    /// Earlier revisions whose objects may still exist.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unpruned: Vec<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Box<Progress>>,
    /// Carried from a failed revision to its rollback and on to the next try, so the latest record always has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Box<Failure>>,
}

/// All that decides what a revision holds, short of the cluster and chance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inputs {
    /// Of the chart, the merged values, and the release's name and namespace.
    pub content: Digest,
    /// Of the part that all releases of a watch share.
    pub watch: Digest,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    #[default]
    Install,
    Upgrade,
    Rollback,
    Uninstall,
}

impl Verb {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Install => "install",
            Self::Upgrade => "upgrade",
            Self::Rollback => "rollback",
            Self::Uninstall => "uninstall",
        }
    }
}

/// How far an action has come, so that any pass, in any process, can take it up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub step: Step,
    pub started: Timestamp,
    /// When the step began, for its timeout.
    pub since: Timestamp,
    /// Why the action was taken, for its Event.
    pub reason: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<HookRun>,
    /// Objects that were there before this revision took them over. A rollback leaves them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub found: Vec<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    #[default]
    PreHooks,
    /// Writing, or deleting, the objects of this wave, counted from 0.
    Objects(usize),
    /// Waiting for them to be healthy, or gone.
    Settle(usize),
    PostHooks,
    Finish,
    /// Between the tries of a pre-delete hook. Helm has no status for that.
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookRun {
    pub event: String,
    /// Into the record's hooks.
    pub index: usize,
    pub started: Timestamp,
    pub state: RunState,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunState {
    /// An earlier run's object may still be in the way.
    Clearing,
    Running,
    Succeeded(Timestamp),
    Failed(Timestamp, String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// What was wanted. Other inputs start afresh.
    pub inputs: Inputs,
    pub verb: Verb,
    pub revision: u32,
    pub cause: Cause,
    pub message: String,
    pub tries: u32,
    /// As in `Progress`, over all tries.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub found: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    /// The API server said no, which somebody may mend at any time.
    Refused,
    Hook,
    Wait,
}

impl Failure {
    const TRIES: u32 = 3;

    pub fn is_final(&self) -> bool {
        self.cause != Cause::Refused && self.tries >= Self::TRIES
    }
}

/// The fingerprint of each object as the server stored it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    /// Covers how objects are marked and compared. Unless it is today's, every object needs a look.
    pub terms: Digest,
    kinds: Vec<Group>,
}

/// `apiVersion kind namespace`, with pairs of object id and fingerprint.
type Group = (Box<str>, Vec<(u64, u64)>);

impl Baseline {
    pub fn new(terms: Digest) -> Self {
        Self { terms, kinds: Vec::new() }
    }

    pub fn set(&mut self, handle: &ObjectRef, fingerprint: Fingerprint) {
        let key = format!("{} {} {}", handle.resource.api_version, handle.resource.kind, handle.namespace);
        let at = self.kinds.iter().position(|(known, _)| **known == key).unwrap_or_else(|| {
            self.kinds.push((key.into(), Vec::with_capacity(1)));
            self.kinds.len() - 1
        });
        let objects = &mut self.kinds[at].1;
        match objects.iter_mut().find(|(id, _)| *id == handle.id.0) {
            Some(entry) => entry.1 = fingerprint.0,
            None => objects.push((handle.id.0, fingerprint.0)),
        }
    }

    pub fn get(&self, id: ObjectId) -> Option<Fingerprint> {
        self.objects().find(|(known, _)| *known == id).map(|(_, fingerprint)| fingerprint)
    }

    pub fn objects(&self) -> impl Iterator<Item = (ObjectId, Fingerprint)> {
        self.kinds
            .iter()
            .flat_map(|(_, objects)| objects)
            .map(|(id, fingerprint)| (ObjectId(*id), Fingerprint(*fingerprint)))
    }

    /// The objects by apiVersion, kind and namespace.
    pub fn kinds(&self) -> impl Iterator<Item = ([&str; 3], impl Iterator<Item = ObjectId>)> {
        self.kinds.iter().map(|(key, objects)| {
            let mut words = key.split(' ');
            ([(); 3].map(|()| words.next().unwrap_or_default()), objects.iter().map(|(id, _)| ObjectId(*id)))
        })
    }

    /// Takes over what `before` has of kinds that `is_served` denies. Returns the first such kind.
    pub fn keep_unserved<'b>(
        &mut self,
        before: &'b Self,
        is_served: impl Fn(&str, &str) -> bool,
    ) -> Option<[&'b str; 2]> {
        let mut first = None;
        for (group, ([api_version, kind, _], _)) in before.kinds.iter().zip(before.kinds()) {
            if !is_served(api_version, kind) {
                self.kinds.push(group.clone());
                first = first.or(Some([api_version, kind]));
            }
        }
        first
    }

    fn shrink(&mut self) {
        self.kinds.shrink_to_fit();
        self.kinds.iter_mut().for_each(|(_, objects)| objects.shrink_to_fit());
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<N> {
    format: u32,
    #[serde(flatten)]
    note: N,
}

impl Note {
    /// `None` for a record that Helm or the Go operator wrote last, or a later format. Adoption deals with those.
    pub fn read(metadata: &Metadata) -> Option<Self> {
        let Versioned::<Self> { format, mut note } = serde_json::from_str(metadata.annotation(STATE)).ok()?;
        note.baseline.shrink();
        (format == FORMAT && metadata.annotation(DIGEST).parse() == Ok(note.inputs.content)).then_some(note)
    }

    pub fn annotations(&self) -> [(String, String); 2] {
        [
            (DIGEST.into(), self.inputs.content.to_string()),
            (STATE.into(), json::string(&Versioned { format: FORMAT, note: self })),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_of_format_1_opens_whole() {
        let stored = include_str!("note-format-1.json");
        let annotations = [(DIGEST.to_owned(), "1".to_owned()), (STATE.to_owned(), stored.to_owned())].into();
        let note = Note::read(&Metadata { annotations, ..Metadata::default() }).unwrap();
        let [_, (_, written)] = note.annotations();
        let tree = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
        assert_eq!(tree(&written), tree(stored));
    }
}
