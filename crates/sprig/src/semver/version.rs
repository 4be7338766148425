//! Versions and their order.

use std::cmp::Ordering;
use std::fmt;

use super::Error;

/// A semantic version. A leading `v` is allowed, and a missing minor or patch number is zero.
///
/// Comparisons follow precedence, so build metadata plays no part in them.
#[derive(Clone, Debug)]
pub struct Version {
    pub(super) numbers: [u64; 3],
    pub(super) prerelease: String,
    pub(super) metadata: String,
}

/// The pieces of something shaped like a version.
pub(super) struct Pieces<'a> {
    /// Empty where one is missing.
    pub numbers: [&'a str; 3],
    pub prerelease: &'a str,
    pub metadata: &'a str,
}

impl<'a> Pieces<'a> {
    pub fn split(text: &'a str, is_digit: fn(u8) -> bool) -> Option<Pieces<'a>> {
        let cut = |text: &'a str, marker| match text.split_once(marker) {
            Some((before, after)) => is_dotted_identifiers(after).then_some((before, after)),
            None => Some((text, "")),
        };
        let (text, metadata) = cut(text.strip_prefix('v').unwrap_or(text), '+')?;
        let (text, prerelease) = cut(text, '-')?;
        let mut numbers = [""; 3];
        for (index, number) in text.split('.').enumerate() {
            *numbers.get_mut(index).filter(|_| !number.is_empty() && number.bytes().all(is_digit))? = number;
        }
        Some(Pieces { numbers, prerelease, metadata })
    }

    pub fn to_version(&self) -> Result<Version, Error> {
        let mut numbers = [0; 3];
        for (number, text) in numbers.iter_mut().zip(self.numbers).filter(|(_, text)| !text.is_empty()) {
            *number = text.parse().map_err(|_| Error::TooLarge(text.to_owned()))?;
        }
        check_prerelease(self.prerelease)?;
        Ok(Version { numbers, prerelease: self.prerelease.to_owned(), metadata: self.metadata.to_owned() })
    }
}

pub(super) fn is_dotted_identifiers(text: &str) -> bool {
    text.split('.')
        .all(|part| !part.is_empty() && part.bytes().all(|byte| byte == b'-' || byte.is_ascii_alphanumeric()))
}

pub(super) fn check_prerelease(text: &str) -> Result<(), Error> {
    if !text.is_empty() && !is_dotted_identifiers(text) {
        return Err(Error::Prerelease);
    }
    let is_padded =
        |part: &str| part.len() > 1 && part.starts_with('0') && part.bytes().all(|byte| byte.is_ascii_digit());
    if text.split('.').any(is_padded) { Err(Error::LeadingZero) } else { Ok(()) }
}

/// Numbers come before words, and a pre-release comes before any that it is the start of.
pub(super) fn compare_prereleases(a: &str, b: &str) -> Ordering {
    a.split('.')
        .map(|part| part.parse::<u64>().map_err(|_| part))
        .cmp(b.split('.').map(|part| part.parse().map_err(|_| part)))
}

impl Version {
    /// Reads a version.
    pub fn parse(text: &str) -> Result<Version, Error> {
        Pieces::split(text, |byte| byte.is_ascii_digit()).ok_or(Error::Version)?.to_version()
    }

    /// The first number.
    pub fn major(&self) -> u64 {
        self.numbers[0]
    }

    /// The second number.
    pub fn minor(&self) -> u64 {
        self.numbers[1]
    }

    /// The third number.
    pub fn patch(&self) -> u64 {
        self.numbers[2]
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Version) -> Ordering {
        let release = |version: &Version| (version.numbers, version.prerelease.is_empty());
        release(self).cmp(&release(other)).then_with(|| compare_prereleases(&self.prerelease, &other.prerelease))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Version) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Version) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

/// All three numbers, and no `v`.
impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major(), self.minor(), self.patch())?;
        for (marker, text) in [('-', &self.prerelease), ('+', &self.metadata)] {
            if !text.is_empty() {
                write!(f, "{marker}{text}")?;
            }
        }
        Ok(())
    }
}
