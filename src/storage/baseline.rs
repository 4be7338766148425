//! The fingerprints of a revision's objects when they last matched its manifest. Drift detection starts from these.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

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
    #[serde(skip)]
    index: LazyIndex,
}

/// Where each group and each object is in `Baseline::groups`.
#[derive(Debug, Default)]
struct Index {
    groups: BTreeMap<Box<str>, usize>,
    /// By the object's id and its group. An object that was applied at two API versions is in two.
    entries: BTreeMap<(ObjectId, usize), usize>,
}

/// The index is built on first use, and is no part of the baseline's value. The copies that caches hold have none.
#[derive(Debug, Default)]
struct LazyIndex(OnceLock<Box<Index>>);

impl Clone for LazyIndex {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for LazyIndex {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Index {
    fn of(groups: &[Group]) -> Box<Self> {
        let mut index = Box::<Self>::default();
        for (group_at, group) in groups.iter().enumerate() {
            index.groups.entry(group.0.clone()).or_insert(group_at);
            index.entries.extend(group.ids().enumerate().map(|(at, id)| ((id, group_at), at)));
        }
        index
    }
}

/// A baseline's objects, with like data together, as the compact form of the state annotation stores them.
#[derive(Default)]
pub(super) struct Columns {
    /// The `apiVersion kind`, the namespace and the number of objects of each group.
    pub kinds: Vec<String>,
    pub namespaces: Vec<String>,
    pub sizes: Vec<usize>,
    /// The objects of all groups, in order.
    pub ids: Vec<ObjectId>,
    pub fingerprints: Vec<u64>,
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
        let mut index = self.index.0.take().unwrap_or_else(|| Index::of(&self.groups));
        let group_at = *index.groups.entry(key.into()).or_insert_with_key(|key| {
            self.groups.push(Group(key.clone(), Vec::with_capacity(1)));
            self.groups.len() - 1
        });
        let Group(_, entries) = &mut self.groups[group_at];
        let at = *index.entries.entry((object.id, group_at)).or_insert(entries.len());
        match entries.get_mut(at) {
            Some((_, entry)) => *entry = expected.into(),
            None => entries.push((object.id, expected.into())),
        }
        self.index = LazyIndex(index.into());
    }

    pub fn get(&self, id: ObjectId) -> Option<Expected> {
        let index = self.index.0.get_or_init(|| Index::of(&self.groups));
        let (&(_, group_at), &at) = index.entries.range((id, 0)..=(id, usize::MAX)).next()?;
        let (_, encoded) = self.groups[group_at].1[at];
        Some(encoded.into())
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
        self.index = LazyIndex::default();
    }

    /// Takes the objects out of the baseline.
    pub(super) fn take_columns(&mut self) -> Columns {
        self.index = LazyIndex::default();
        let mut columns = Columns::default();
        for group in std::mem::take(&mut self.groups) {
            columns.kinds.push(format!("{} {}", group.api_version(), group.kind()));
            columns.namespaces.push(group.namespace().into());
            columns.sizes.push(group.1.len());
            columns.ids.extend(group.ids());
            columns.fingerprints.extend(group.1.iter().map(|(_, Encoded(number))| *number));
        }
        columns
    }

    /// Puts back what `take_columns` took. `None` if the sizes and the fingerprints do not add up. Further ids are ignored.
    pub(super) fn restore_columns(&mut self, columns: Columns) -> Option<()> {
        self.index = LazyIndex::default();
        let mut entries = columns.ids.into_iter().zip(columns.fingerprints.into_iter().map(Encoded));
        for ((kind, namespace), size) in columns.kinds.iter().zip(&columns.namespaces).zip(columns.sizes) {
            // No real group is empty, and a forged annotation of 1 KiB could unpack to a hundred thousand such groups.
            if size == 0 || size > entries.len() {
                return None;
            }
            self.groups.push(Group(format!("{kind} {namespace}").into(), entries.by_ref().take(size).collect()));
        }
        (entries.len() == 0).then_some(())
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

#[cfg(test)]
mod tests {
    use super::Expected::{Absent, Unknown};
    use super::*;
    use crate::testing::object_ref;

    #[test]
    fn objects_keep_their_order_and_are_found_in_a_copy_and_in_a_kept_group() {
        let [a, b, c] = [("Secret", "a"), ("Service", "b"), ("Secret", "c")]
            .map(|(kind, name)| object_ref("v1", kind, "shop", name));
        let mut baseline = Baseline::default();
        for object in [&a, &b, &c] {
            baseline.set(object, Unknown);
        }
        let mut copy = baseline.clone();
        copy.set(&c, Absent);
        assert_eq!(copy.entries().collect::<Vec<_>>(), [(a.id, Unknown), (c.id, Absent), (b.id, Unknown)]);
        assert_eq!([baseline.get(c.id), copy.get(c.id)], [Some(Unknown), Some(Absent)]);

        let mut other = Baseline::default();
        assert_eq!(other.get(c.id), None);
        other.keep(&copy.groups()[0]);
        assert_eq!([other.get(c.id), other.get(b.id)], [Some(Absent), None]);
    }
}
