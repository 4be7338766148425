//! The map under `chart`: a chart whose versions come from a repository.

use std::time::Duration;

use serde_json::Value;

use super::{nearest, overrides, parse_duration};
use crate::cluster::is_dns_subdomain;
use crate::json::Object;
use crate::repository::{Address, Wanted};

pub(super) const KEYS: [&str; 7] =
    ["name", "repository", "version", "allowedVersions", "update", "interval", "pullSecret"];
const DEFAULT_INTERVAL: Duration = Duration::from_secs(600);
/// A shorter interval counts as this.
const MIN_INTERVAL: Duration = Duration::from_secs(1);

pub struct RepositoryChart {
    pub name: String,
    pub address: Address,
    pub version: Wanted,
    /// What a resource may pin.
    pub allowed: Wanted,
    pub update: Update,
    pub interval: Duration,
    /// A Secret in the operator's namespace.
    pub pull_secret: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    Automatic,
    /// An installed release stays on its version for as long as `version` admits that.
    Manual,
}

#[derive(Debug, thiserror::Error)]
#[error("{key}: {cause}")]
pub struct InvalidKey {
    pub key: String,
    cause: String,
}

fn invalid(key: &str, cause: impl ToString) -> InvalidKey {
    InvalidKey { key: key.to_owned(), cause: cause.to_string() }
}

impl RepositoryChart {
    /// An unknown key is an error, because a mistyped `update` or `allowedVersions` would move releases.
    pub fn parse(fields: &Object) -> Result<Self, InvalidKey> {
        if let Some(key) = fields.keys().find(|key| !KEYS.contains(&key.as_str())) {
            if super::entry::KEYS.contains(&key.as_str()) {
                return Err(invalid(key, "it belongs beside `chart`, not under it"));
            }
            return Err(invalid(key, format!("unknown key; did you mean {}?", nearest(key, KEYS))));
        }
        let text = |key: &str| match fields.get(key) {
            None | Some(Value::Null) => Ok(None),
            // YAML reads 1.10 as the number 1.1, which is another constraint.
            Some(Value::Number(number)) if number.is_f64() => {
                Err(invalid(key, "put it in quotes, or YAML takes it for a number"))
            }
            Some(value) => overrides::scalar(value)
                .map(|text| Some(text).filter(|text| !text.is_empty()))
                .ok_or_else(|| invalid(key, "it must be text")),
        };
        let required = |key: &str| text(key)?.ok_or_else(|| invalid(key, "it is required"));
        let wanted = |key: &str, text: String| Wanted::parse(&text).map_err(|error| invalid(key, error));

        let name = required("name")?;
        if name.starts_with('.') || !name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
            return Err(invalid(
                "name",
                format!("{name:?} is not the name of a chart; a path to it belongs in `repository`"),
            ));
        }
        let repository = required("repository")?;
        let first_part = repository.split('/').next().unwrap_or_default();
        if !repository.contains("://") && (first_part.starts_with('@') || first_part.contains(':')) {
            return Err(invalid("repository", "it must be a folder, or a URL that starts with oci:// or https://"));
        }
        let address = Address::parse(&repository).and_then(|address| address.check_tls().map(|()| address));
        let version = wanted("version", required("version")?)?;
        let update = match text("update")?.as_deref() {
            None | Some("automatic") => Update::Automatic,
            Some("manual") => Update::Manual,
            Some(other) => return Err(invalid("update", format!("{other:?} is neither automatic nor manual"))),
        };
        let duration = |text: String| {
            parse_duration(&text).ok_or_else(|| invalid("interval", format!("{text} is not a duration such as 10m")))
        };
        let pull_secret = text("pullSecret")?;
        if let Some(secret) = pull_secret.as_ref().filter(|secret| !is_dns_subdomain(secret)) {
            return Err(invalid("pullSecret", format!("{secret:?} is not the name of a Secret")));
        }
        Ok(Self {
            name,
            address: address.map_err(|error| invalid("repository", error))?,
            allowed: text("allowedVersions")?
                .map_or_else(|| Ok(version.clone()), |text| wanted("allowedVersions", text))?,
            version,
            update,
            interval: text("interval")?.map(duration).transpose()?.unwrap_or(DEFAULT_INTERVAL).max(MIN_INTERVAL),
            pull_secret,
        })
    }
}
