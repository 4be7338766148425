//! The versions that a repository lists, and which of them Helm would pick. These functions are pure.

use std::cmp::Reverse;
use std::fmt;

use sprig::semver::{Constraints, Version};

use super::Error;
use crate::sha256::Sha256;

/// A message names this many of the versions that there are.
const MAX_NAMED: usize = 5;
/// This is the limit for the tag of a registry.
const MAX_VERSION_LEN: usize = 128;

/// One version of the chart.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub version: String,
    pub parsed: Version,
    /// An index may leave it out, and a registry gives it only when asked.
    pub digest: Option<Sha256>,
    /// The URL as the index has it, or the path in a folder.
    pub(super) location: String,
    /// Helm takes a tag such as `v1.2.3` or `20240131` only when it is asked for by that very name.
    pub(super) is_only_by_name: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    /// Newest first.
    pub entries: Vec<Entry>,
    /// Why each of the other entries of a folder is not a usable version.
    pub skipped: Vec<String>,
    pub(super) etag: Option<String>,
}

impl Entry {
    /// `None` if `version` is not one.
    pub fn new(version: &str, digest: Option<Sha256>, location: &str) -> Option<Self> {
        if version.len() > MAX_VERSION_LEN {
            return None;
        }
        let parsed = Version::parse(version).ok()?;
        Some(Self {
            version: version.to_owned(),
            parsed,
            digest,
            location: location.to_owned(),
            is_only_by_name: false,
        })
    }
}

impl Listing {
    pub fn new(mut entries: Vec<Entry>) -> Self {
        entries.sort_by_cached_key(|entry| Reverse(entry.parsed.clone()));
        entries.shrink_to_fit();
        Self { entries, ..Self::default() }
    }

    pub fn entry(&self, version: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.version == version)
    }

    /// The newest version that is wanted.
    pub fn pick(&self, wanted: &Wanted) -> Option<&Entry> {
        // Constraints ignore what follows a plus sign, so the very same text goes first.
        self.entry(&wanted.text).or_else(|| self.matching(wanted).next())
    }

    /// The versions that meet a constraint, newest first.
    pub fn matching<'a>(&'a self, wanted: &Wanted) -> impl Iterator<Item = &'a Entry> {
        let is_wanted = |entry: &&Entry| !entry.is_only_by_name || entry.version == wanted.text;
        self.entries.iter().filter(is_wanted).filter(|entry| wanted.constraints.matches(&entry.parsed))
    }

    /// Says that the chart `name` at `place` has no version that is `wanted`.
    pub fn lacks(&self, place: impl fmt::Display, name: &str, wanted: &str) -> Error {
        let (place, name) = (place.to_string(), name.to_owned());
        if let Some(problem) = self.skipped.first() {
            return Error::Incomplete {
                what: place,
                lack: format!("has no usable version {wanted} of {name}: {problem}"),
            };
        }
        let newest: Vec<_> = self.entries.iter().take(MAX_NAMED).map(|entry| entry.version.as_str()).collect();
        if newest.is_empty() {
            return Error::NoChart { place, name };
        }
        Error::NoVersion { place, name, wanted: wanted.to_owned(), newest: newest.join(", ") }
    }
}

/// A constraint such as `~1.4`, a version, or a version and its digest.
#[derive(Clone, Debug)]
pub struct Wanted {
    /// Without the digest.
    text: String,
    constraints: Constraints,
    pub digest: Option<Sha256>,
}

impl Wanted {
    pub fn parse(written: &str) -> Result<Self, Error> {
        let invalid = || Error::BadVersion(crate::json::shorten(written.to_owned(), 200));
        let (text, digest) = match written.trim().split_once('@') {
            Some((version, digest)) if is_full_version(version) => {
                (version, Some(digest.parse().map_err(|_| invalid())?))
            }
            _ => (written.trim(), None),
        };
        Ok(Self { text: text.to_owned(), constraints: Constraints::parse(text).map_err(|_| invalid())?, digest })
    }

    /// The newest version that is not a pre-release.
    pub fn newest() -> Self {
        Self::parse("*").expect("this is a constraint")
    }

    /// Like `parse`, where no text means `newest`.
    pub fn or_newest(written: Option<&str>) -> Result<Self, Error> {
        written.filter(|text| !text.is_empty()).map_or_else(|| Ok(Self::newest()), Self::parse)
    }

    /// The constraint or version, without the digest.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// `Some` if this names one version, with all three numbers.
    pub fn exact(&self) -> Option<&str> {
        is_full_version(&self.text).then_some(&self.text)
    }

    pub fn admits(&self, version: &str) -> bool {
        Version::parse(version).is_ok_and(|version| self.constraints.matches(&version))
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)?;
        self.digest.map_or(Ok(()), |digest| write!(f, "@{digest}"))
    }
}

fn is_full_version(text: &str) -> bool {
    let numbers = text.split(['-', '+']).next().unwrap_or_default();
    numbers.matches('.').count() == 2 && Version::parse(text).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_version_that_is_wanted_is_picked() {
        let versions = ["1.9.0", "1.10.0", "2.0.0+a", "2.0.0+b", "3.0.0-rc.1", "v0.5.0", "not a version"];
        let listing = Listing::new(versions.iter().filter_map(|version| Entry::new(version, None, "")).collect());
        for (wanted, expected) in [
            ("*", Some("2.0.0+a")),
            ("^1", Some("1.10.0")),
            ("1.9", Some("1.9.0")),
            ("2.0.0+b", Some("2.0.0+b")),
            (">=2.1.0-0", Some("3.0.0-rc.1")),
            ("0.5.0", Some("v0.5.0")),
            (">2", None),
        ] {
            let picked = listing.pick(&Wanted::parse(wanted).unwrap());
            assert_eq!(picked.map(|entry| entry.version.as_str()), expected, "{wanted}");
        }
    }

    #[test]
    fn only_a_full_version_may_have_a_digest() {
        let digest = Sha256::of(b"");
        assert_eq!(Wanted::parse(&format!("1.4.2@{digest}")).unwrap().digest, Some(digest));
        for text in [format!("1.4@{digest}"), format!("@{digest}"), "1.4.2@sha256:12".into(), "latest".into()] {
            assert!(Wanted::parse(&text).is_err(), "{text}");
        }
    }
}
