//! The fingerprints of a revision's objects when they last matched its manifest. Drift detection starts from these.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::cluster::object_cache::CachedObject;
use crate::cluster::summary::{Completion, Fingerprint};
use crate::cluster::{ObjectId, ObjectRef};
use crate::digest::Digest;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    /// The digest of the settings that objects were compared under. If it differs from the current digest, every
    /// object must be checked for drift.
    #[serde(rename = "terms")]
    pub drift_config_digest: Digest,
    #[serde(rename = "kinds")]
    groups: Vec<Group>,
    /// The objects from which a CRD's schema has pruned a field.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub pruned: BTreeSet<ObjectId>,
    /// The Jobs with `ttlSecondsAfterFinished` that have not been seen to complete.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unfinished: BTreeSet<ObjectId>,
}

/// What the baseline expects of one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expected {
    Present(Fingerprint),
    /// The object is meant to be gone, like a Job after its `ttlSecondsAfterFinished`.
    Absent,
    /// The object has not been seen to match its manifest, so it must be checked.
    Unknown,
}

impl Expected {
    pub fn matches(self, cached: &CachedObject) -> bool {
        match (self, cached) {
            (Self::Present(fingerprint), CachedObject::Present(summary)) => fingerprint == summary.fingerprint,
            (Self::Absent, cached) => cached.is_gone(),
            _ => false,
        }
    }
}

/// An `Expected` as it is stored. It stays a number in memory too, since there is one for every object of every release.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
struct Encoded(u64);

impl From<Expected> for Encoded {
    fn from(expected: Expected) -> Self {
        Self(match expected {
            Expected::Absent => 0,
            Expected::Unknown => 1,
            Expected::Present(Fingerprint(hash)) => hash,
        })
    }
}

impl From<Encoded> for Expected {
    fn from(Encoded(number): Encoded) -> Self {
        match number {
            0 => Self::Absent,
            1 => Self::Unknown,
            hash => Self::Present(Fingerprint(hash)),
        }
    }
}

/// The objects of one kind in one namespace. The text is `apiVersion kind namespace`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group(Box<str>, Vec<(ObjectId, Encoded)>);

impl Group {
    pub fn api_version(&self) -> &str {
        self.word(0)
    }

    pub fn kind(&self) -> &str {
        self.word(1)
    }

    pub fn namespace(&self) -> &str {
        self.word(2)
    }

    pub fn ids(&self) -> impl Iterator<Item = ObjectId> {
        self.1.iter().map(|(id, _)| *id)
    }

    fn word(&self, index: usize) -> &str {
        self.0.split(' ').nth(index).unwrap_or_default()
    }
}

impl Baseline {
    pub fn new(drift_config_digest: Digest) -> Self {
        Self { drift_config_digest, ..Self::default() }
    }

    pub fn set(&mut self, object: &ObjectRef, expected: Expected) {
        let key = format!("{} {} {}", object.resource.api_version, object.resource.kind, object.namespace);
        let Group(_, entries) = match self.groups.iter().position(|group| *group.0 == key) {
            Some(at) => &mut self.groups[at],
            None => self.groups.push_mut(Group(key.into(), Vec::with_capacity(1))),
        };
        match entries.iter_mut().find(|(id, _)| *id == object.id) {
            Some((_, entry)) => *entry = expected.into(),
            None => entries.push((object.id, expected.into())),
        }
    }

    pub fn get(&self, id: ObjectId) -> Option<Expected> {
        self.entries().find(|(known, _)| *known == id).map(|(_, expected)| expected)
    }

    pub fn entries(&self) -> impl Iterator<Item = (ObjectId, Expected)> {
        self.groups.iter().flat_map(|group| &group.1).map(|(id, encoded)| (*id, Expected::from(*encoded)))
    }

    pub fn ids(&self) -> impl Iterator<Item = ObjectId> {
        self.groups.iter().flat_map(Group::ids)
    }

    pub fn ids_of_kind(&self, kind: &str) -> impl Iterator<Item = ObjectId> {
        self.groups.iter().filter(move |group| group.kind() == kind).flat_map(Group::ids)
    }

    pub fn set_pruned(&mut self, id: ObjectId, has_pruned_fields: bool) {
        set_member(&mut self.pruned, id, has_pruned_fields);
    }

    /// Notes whether a Job that deletes itself has been seen to complete.
    pub fn set_completion(&mut self, id: ObjectId, completion: Completion) {
        set_member(&mut self.unfinished, id, completion != Completion::Succeeded);
    }

    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    /// Copies in a group of an earlier baseline.
    pub fn keep(&mut self, group: &Group) {
        self.groups.push(group.clone());
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.groups.shrink_to_fit();
        for Group(_, entries) in &mut self.groups {
            entries.shrink_to_fit();
        }
    }
}

fn set_member(set: &mut BTreeSet<ObjectId>, id: ObjectId, is_member: bool) {
    if is_member {
        set.insert(id);
    } else {
        set.remove(&id);
    }
}
