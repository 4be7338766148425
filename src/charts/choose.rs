//! Decides which version of its chart a release gets. These functions are pure.

#[cfg(test)]
mod tests;

use std::collections::HashMap;

use sprig::semver::Version;

use super::Installed;
use crate::repository::{Listing, Wanted};
use crate::sha256::Sha256;
use crate::storage::ChartId;
use crate::watches::{AnnotationError, RepositoryChart, Update};

/// A version whose digest may show only once it is fetched.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Candidate {
    pub version: String,
    pub digest: Option<Sha256>,
}

impl From<&ChartId> for Candidate {
    fn from(id: &ChartId) -> Self {
        Self { version: id.version.clone(), digest: Some(id.digest) }
    }
}

impl Candidate {
    pub fn id(&self) -> Option<ChartId> {
        Some(ChartId { version: self.version.clone(), digest: self.digest? })
    }
}

/// What is known of the repository.
#[derive(Clone, Copy)]
pub struct Offered<'a> {
    /// `None` until it has been listed.
    pub listing: Option<&'a Listing>,
    /// The digest that each version had when this process first loaded it.
    pub first_loaded: &'a HashMap<String, Sha256>,
}

/// What is known of the release.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub pin: Option<&'a Wanted>,
    pub installed: &'a Installed,
    /// Such a release needs a chart only for its delete hooks, and those must be of the version that runs.
    pub is_deleted: bool,
}

#[derive(Debug, PartialEq)]
pub struct Choice {
    pub wanted: Candidate,
    /// Whether the records have this very chart, so that it is needed only for a new render.
    pub is_installed: bool,
    /// What the release stays on while `wanted` cannot be loaded. Only a move that nobody asked for has one.
    pub fallback: Option<ChartId>,
    /// The newest version that `version` admits. `None` until the repository has been listed.
    pub latest: Option<String>,
    pub mismatch: Option<Mismatch>,
}

/// How the repository's list differs from the wanted chart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mismatch {
    /// The version has this digest there now.
    RewrittenTo(Sha256),
    /// The release has a version that is no longer listed.
    Withdrawn,
}

#[derive(Debug, PartialEq)]
pub enum Refusal {
    Pin(AnnotationError),
    /// No listed version meets `version`, or there is no list.
    NoVersion,
}

pub fn choose(chart: &RepositoryChart, offered: Offered, release: Situation) -> Result<Choice, Refusal> {
    let required_digest = match release.pin {
        Some(pin) => check_pin(chart, pin)?,
        None => chart.version.digest,
    };
    let admitted = Admitted::of(chart, release);
    let version = admitted.pick_version(offered.listing)?;

    let entry = offered.listing.and_then(|listing| listing.entry(version));
    let listed = entry.and_then(|entry| entry.digest);
    let recorded = admitted.digests_of(version);
    let is_editable = chart.address.is_editable();
    let digest = required_digest.or(match (is_editable, recorded.last().copied()) {
        (true, Some(recorded)) if release.installed.is_in_progress => Some(recorded),
        (true, recorded) => listed.or(recorded),
        (false, _) => recorded.first().or(offered.first_loaded.get(version)).copied().or(listed),
    });

    let is_installed = digest.is_some_and(|digest| recorded.contains(&digest));
    let is_followed_later = is_editable && required_digest.is_none();
    let mismatch = match listed.filter(|listed| Some(*listed) != digest) {
        Some(listed) if !is_followed_later => Some(Mismatch::RewrittenTo(listed)),
        _ => (is_installed && offered.listing.is_some() && entry.is_none()).then_some(Mismatch::Withdrawn),
    };
    let wanted = Candidate { version: version.to_owned(), digest };
    let may_stay = |held: &&Candidate| **held != wanted && required_digest.is_none();
    Ok(Choice {
        is_installed,
        fallback: admitted.held().filter(may_stay).and_then(Candidate::id),
        latest: offered.listing.and_then(|listing| latest(chart, listing, release.installed)),
        mismatch,
        wanted,
    })
}

/// The versions in a release's records that its pin, or else `version`, still admits.
struct Admitted<'a> {
    wanted: &'a Wanted,
    current: Option<&'a Candidate>,
    /// A release holds on to a version that has failed, whatever the repository does. Giving it up would prune what the
    /// rollback has spared for the next try, and would let the rollout go on with further releases.
    failed: Option<&'a Candidate>,
    /// Whether the release moves when a newer version is listed.
    may_advance: bool,
}

impl<'a> Admitted<'a> {
    fn of(chart: &'a RepositoryChart, release: Situation<'a>) -> Self {
        let wanted = release.pin.unwrap_or(&chart.version);
        let is_admitted = |candidate: &&Candidate| wanted.admits(&candidate.version);
        let current = release.installed.current.as_ref().filter(is_admitted);
        let follows = chart.update == Update::Automatic && !release.is_deleted;
        let is_ahead =
            |failed: &&Candidate| current.is_none_or(|current| follows && !is_newer(&current.version, failed));
        Self {
            wanted,
            current,
            failed: release.installed.failed.as_ref().filter(is_admitted).filter(is_ahead),
            // A new version must not cut short an operation, which may be migrating data.
            may_advance: !release.installed.is_in_progress && (follows || current.is_none()),
        }
    }

    /// What the release keeps unless something newer replaces it.
    fn held(&self) -> Option<&'a Candidate> {
        self.failed.or(self.current)
    }

    fn pick_version(&self, listing: Option<&'a Listing>) -> Result<&'a str, Refusal> {
        Ok(match (listing.and_then(|listing| listing.pick(self.wanted)), self.held()) {
            (Some(best), None) => &best.version,
            (Some(best), Some(_)) if self.wanted.exact() == Some(&best.version) => &best.version,
            (Some(best), Some(held)) if self.may_advance && is_newer(&best.version, held) => &best.version,
            (_, Some(held)) => &held.version,
            (None, None) => self.wanted.exact().ok_or(Refusal::NoVersion)?,
        })
    }

    /// That of the current revision comes first.
    fn digests_of(&self, version: &str) -> Vec<Sha256> {
        let of_version = [self.current, self.failed].into_iter().flatten().filter(|known| known.version == version);
        of_version.filter_map(|known| known.digest).collect()
    }
}

/// Returns the digest that the pinned version must have, if the pin or the watch names one.
fn check_pin(chart: &RepositoryChart, pin: &Wanted) -> Result<Option<Sha256>, Refusal> {
    let of_watch = [&chart.version, &chart.allowed].into_iter().filter(|wanted| wanted.admits(pin.as_str()));
    let of_watch = of_watch.filter_map(|wanted| wanted.digest).next();
    let contradicts_watch = pin.digest.zip(of_watch).is_some_and(|(pinned, of_watch)| pinned != of_watch);
    if !chart.allowed.admits(pin.as_str()) || contradicts_watch {
        let (pin, allowed) = (pin.to_string(), chart.allowed.to_string());
        return Err(Refusal::Pin(AnnotationError::VersionNotAllowed { pin, allowed }));
    }
    Ok(pin.digest.or(of_watch))
}

fn is_newer(version: &str, other: &Candidate) -> bool {
    matches!((Version::parse(version), Version::parse(&other.version)), (Ok(version), Ok(other)) if version > other)
}

/// A release that runs a version which is no longer listed would not move down.
fn latest(chart: &RepositoryChart, listing: &Listing, installed: &Installed) -> Option<String> {
    let current = installed.current.as_ref().filter(|current| chart.version.admits(&current.version));
    match (listing.pick(&chart.version), current) {
        (Some(best), Some(current)) if !is_newer(&best.version, current) => Some(current.version.clone()),
        (Some(best), _) => Some(best.version.clone()),
        (None, current) => current.map(|current| current.version.clone()),
    }
}
