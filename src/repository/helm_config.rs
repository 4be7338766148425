//! Helm's own files on this machine, and the repositories that `helm repo add` has put there.

use std::path::PathBuf;
use std::{env, fs};

use helm_chart::yaml;
use serde::Deserialize;
use serde_json::Value;

use super::{Address, Error, Flags};

/// An entry of repositories.yaml.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Added {
    name: String,
    pub url: String,
    #[serde(flatten)]
    pub flags: Flags,
}

pub(super) fn added_as(name: &str) -> Result<Option<Added>, Error> {
    Ok(all_added()?.into_iter().find(|added| added.name == name))
}

pub(super) fn added_at(address: &Address) -> Result<Option<Added>, Error> {
    let Address::Indexed(url) = address else { return Ok(None) };
    let is_same = |added: &Added| added.url.trim_end_matches('/') == url.as_str().trim_end_matches('/');
    Ok(all_added()?.into_iter().find(is_same))
}

/// A file of Helm's configuration: where `variable` says, or else at `default` in Helm's folder.
pub(super) fn path(variable: &str, default: &str) -> Option<PathBuf> {
    let path = |variable| env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    let usual = if cfg!(target_os = "macos") { "Library/Preferences" } else { ".config" };
    let user_config = || path("XDG_CONFIG_HOME").or_else(|| Some(env::home_dir()?.join(usual)));
    path(variable)
        .or_else(|| Some(path("HELM_CONFIG_HOME").or_else(|| Some(user_config()?.join("helm")))?.join(default)))
}

fn all_added() -> Result<Vec<Added>, Error> {
    let Some(path) = path("HELM_REPOSITORY_CONFIG", "repositories.yaml").filter(|path| path.exists()) else {
        return Ok(Vec::new());
    };
    let bytes = fs::read(&path).map_err(Error::io(&path))?;
    // Serde's message could quote a password.
    let read = |mut file: Value| serde_json::from_value::<Option<_>>(file.get_mut("repositories")?.take()).ok();
    match yaml::decode(&bytes).and_then(|text| yaml::parse(&text)) {
        Ok(Value::Null) => Ok(Vec::new()),
        parsed => parsed.ok().and_then(read).map(Option::unwrap_or_default).ok_or(Error::Malformed {
            what: path.display().to_string(),
            expected: "a list of repositories as `helm repo add` writes it",
        }),
    }
}
