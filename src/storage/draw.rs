//! What a render drew by chance or read from the clock. A later render can be given the same results.

use serde::{Deserialize, Serialize};

use crate::digest::Digest;

/// The result of one call of a function such as `randAlphaNum`, `genCA` or `now`. It is as secret as the manifest.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Draw {
    pub function: String,
    pub arguments: Digest,
    /// A digest of where in the templates the call was made.
    pub site: Digest,
    pub value: String,
}
