//! A bundle's annotations.yaml, and its Dockerfile, which must have the same as labels.

use serde_json::{Value, json};

use super::Release;
use crate::json::{Object, text};
use crate::scaffold::Error;
use crate::scaffold::changes::Changes;

pub const ANNOTATIONS: &str = "bundle/metadata/annotations.yaml";
pub const DOCKERFILE: &str = "bundle.Dockerfile";
/// The keys with this prefix are generated. Others, such as OpenShift's versions, are the author's.
const PREFIX: &str = "operators.operatorframework.io.";

/// What the two files hold before they are written anew.
#[derive(Default)]
pub struct Earlier {
    annotations: Object,
    dockerfile: String,
}

impl Earlier {
    pub fn read(changes: &Changes) -> Result<Self, Error> {
        let documents = changes.documents(ANNOTATIONS)?;
        let annotations = documents.first().and_then(|document| document["annotations"].as_object()).cloned();
        let dockerfile = changes.read(DOCKERFILE)?.unwrap_or_default();
        Ok(Self { annotations: annotations.unwrap_or_default(), dockerfile })
    }

    /// A warning if `release` lacks a channel that the bundle had, as it does when a flag was forgotten.
    pub fn lost_channels(&self, release: &Release) -> Option<String> {
        let had = |key: &str| self.annotations.get(&generated_key(key)).map_or("", text);
        let is_kept = |channel: &str| channel.is_empty() || release.channels.split(',').any(|it| it == channel);
        if !had("bundle.channels").split(',').all(is_kept) {
            return Some(format!(
                "The bundle was in {:?}, and is now in {}.",
                had("bundle.channels"),
                release.channels
            ));
        }
        let default = had("bundle.channel.default");
        (!default.is_empty() && release.default_channel.is_none())
            .then(|| format!("The bundle no longer names {default:?} as the default channel."))
    }

    /// The author's `LABEL` instructions that no annotation stands for.
    fn own_labels(&self, annotations: &Object) -> Vec<String> {
        let is_own = |line: &&str| {
            let key = line.strip_prefix("LABEL ").and_then(|rest| rest.trim_start().split(['=', ' ']).next());
            key.is_some_and(|key| !key.starts_with(PREFIX) && !annotations.contains_key(key))
        };
        let joined = self.dockerfile.replace("\r\n", "\n").replace("\\\n", "");
        joined.lines().filter(is_own).map(str::to_owned).collect()
    }
}

pub fn annotations(package: &str, release: &Release, has_scorecard: bool, earlier: &Earlier) -> Object {
    let mut generated = vec![
        ("bundle.mediatype", "registry+v1"),
        ("bundle.manifests", "manifests/"),
        ("bundle.metadata", "metadata/"),
        ("bundle.package", package),
        ("bundle.channels", release.channels),
    ];
    generated.extend(release.default_channel.map(|channel| ("bundle.channel.default", channel)));
    if has_scorecard {
        generated.extend([("test.mediatype", "scorecard+v1"), ("test.config", "tests/scorecard/")]);
    }
    let own = earlier.annotations.clone().into_iter().filter(|(key, _)| !key.starts_with(PREFIX));
    own.chain(generated.into_iter().map(|(key, value)| (generated_key(key), json!(value)))).collect()
}

pub fn dockerfile(annotations: &Object, has_scorecard: bool, earlier: &Earlier) -> String {
    let is_plain = |key: &str| key.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c));
    let label = |(key, value): (&String, &Value)| {
        let key = if is_plain(key) { key.clone() } else { json!(key).to_string() };
        // Docker would expand a variable, even between quotes.
        format!("LABEL {key}={value}").replace('$', "\\$")
    };
    let folders = ["manifests", "metadata"].into_iter().chain(has_scorecard.then_some("tests/scorecard"));

    let mut lines = vec!["FROM scratch".to_owned()];
    lines.extend(annotations.iter().map(label));
    lines.extend(earlier.own_labels(annotations));
    lines.extend(folders.map(|folder| format!("COPY bundle/{folder} /{folder}/")));
    lines.join("\n") + "\n"
}

fn generated_key(name: &str) -> String {
    format!("{PREFIX}{name}.v1")
}
