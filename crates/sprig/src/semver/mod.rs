//! Versions and constraints as Masterminds/semver 3.4 reads them.
//!
//! ```
//! use sprig::semver::{Constraints, Version};
//!
//! let version = Version::parse("v1.25.3-gke.1")?;
//! assert!(!Constraints::parse(">=1.20")?.matches(&version));
//! assert!(Constraints::parse(">=1.20-0")?.matches(&version));
//! # Ok::<(), sprig::semver::Error>(())
//! ```

mod constraints;
mod methods;
mod version;

pub use constraints::Constraints;
pub(crate) use methods::FUNCTIONS;
pub use version::Version;

/// Why text is not a version or a constraint.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text doesn't have the shape of a version.
    #[error("invalid semantic version")]
    Version,
    /// A number doesn't fit in 64 bits.
    #[error("error parsing version segment: strconv.ParseUint: parsing \"{0}\": value out of range")]
    TooLarge(String),
    /// A number in the pre-release begins with a zero.
    #[error("version segment starts with 0")]
    LeadingZero,
    /// The pre-release has an empty part or a forbidden character.
    #[error("invalid prerelease string")]
    Prerelease,
    /// The build metadata has an empty part or a forbidden character.
    #[error("invalid metadata string")]
    Metadata,
    /// This alternative doesn't have the shape of a constraint.
    #[error("improper constraint: {0}")]
    Constraint(String),
    /// A constraint has the right shape but a bad version.
    #[error("constraint parser error")]
    ConstraintVersion,
}
