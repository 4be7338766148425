//! Reads release records as Helm does, with none of the operator's code.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::Value;

use super::app::{Release, release_of};
use super::server::{Key, Kind, Store};
use crate::json;

/// The keys under which the chart renders generated values.
const GENERATED: [&str; 3] = ["password", "shard", "token"];

#[derive(Deserialize)]
pub struct Record {
    manifest: String,
    hooks: Vec<Hook>,
}

#[derive(Deserialize)]
struct Hook {
    manifest: String,
}

impl Record {
    pub fn decode(secret: &Value) -> Self {
        let stored = BASE64_STANDARD.decode(json::text(&secret["data"]["release"])).unwrap();
        let gzip = BASE64_STANDARD.decode(stored).unwrap();
        serde_json::from_str(&std::io::read_to_string(GzDecoder::new(&gzip[..])).unwrap()).unwrap()
    }

    /// Whether the manifest has the object. No two objects of the chart have the same name.
    pub fn has_object(&self, key: &Key) -> bool {
        self.manifest.lines().any(|line| value_of(line, "name") == Some(&key.name))
    }

    /// The names in the manifest, which tell its objects.
    pub fn names(&self) -> Vec<String> {
        self.manifest.lines().filter_map(|line| value_of(line, "name")).map(str::to_owned).collect()
    }

    pub fn has_hook(&self, key: &Key) -> bool {
        self.hook_lines().any(|line| value_of(line, "name") == Some(&key.name))
    }

    pub fn generated(&self, field: &str) -> Option<&str> {
        self.lines().find_map(|line| value_of(line, field))
    }

    /// The manifest and the hooks, without the lines that hold generated values.
    pub fn fixed_output(&self) -> String {
        let is_fixed = |line: &&str| GENERATED.iter().all(|field| value_of(line, field).is_none());
        Vec::from_iter(self.lines().filter(is_fixed)).join("\n")
    }

    fn lines(&self) -> impl Iterator<Item = &str> {
        self.manifest.lines().chain(self.hook_lines())
    }

    fn hook_lines(&self) -> impl Iterator<Item = &str> {
        self.hooks.iter().flat_map(|hook| hook.manifest.lines())
    }
}

fn value_of<'a>(line: &'a str, field: &str) -> Option<&'a str> {
    Some(line.trim_start().strip_prefix(field)?.strip_prefix(": ")?.trim_matches('"'))
}

pub fn is_record(object: &Value) -> bool {
    object["type"] == "helm.sh/release.v1"
}

/// Helm's status of a record, such as `deployed`.
pub fn status(secret: &Value) -> &str {
    json::text(&secret["metadata"]["labels"]["status"])
}

pub fn revision(secret: &Value) -> u32 {
    json::text(&secret["metadata"]["labels"]["version"]).parse().unwrap()
}

/// The Secrets that hold the release's records, oldest first.
pub fn history(store: &Store, release: Release) -> Vec<(&Key, &Value)> {
    let secrets = store.of_kind(Kind::Secret);
    let mut records: Vec<_> =
        secrets.filter(|(_, secret)| is_record(secret) && release_of(secret) == Some(release)).collect();
    records.sort_by_key(|(_, secret)| revision(secret));
    records
}

pub fn latest(store: &Store, release: Release) -> Option<&Value> {
    history(store, release).pop().map(|(_, secret)| secret)
}
