//! watches.yaml and a resource's annotations, validated into the settings of one release.

mod api;
mod chart;
mod design;
mod entry;
mod file;
mod invalid;
mod object_expressions;
mod overrides;
mod policy;
mod post_renderer;
mod repository;
mod selector;
mod settings;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use helm_chart::{HelmVersion, Values};
use kube::core::Selector;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use api::{ApiViolation, KindApi, ResourceValues, ValuePath};
pub use chart::{ChartCrds, IMAGE_HOME, LoadedChart, WatchedChart, all_defaults, keys_of_subchart};
pub use design::KindDesign;
pub use file::{Problem, WhatIf, load, load_each, load_with};
pub use policy::{Policy, Violation};
pub use repository::{RepositoryChart, Update};
pub use settings::{AnnotationError, Dependency, Grant, PREFIX, Settings, SourceKind, ValuesSource};

use crate::cluster::expressions::ObjectExpressions;
use crate::cluster::summary::Metadata;
use crate::digest::Digest;
use crate::pattern;
use crate::postrender::PostRenderer;

/// One entry of watches.yaml. A bundled chart is loaded with it.
pub struct Watch {
    pub group: String,
    pub version: String,
    pub kind: String,
    /// Where the entry starts in the file.
    pub line: usize,
    /// The entry's position in the file's list.
    index: usize,
    pub chart: WatchedChart,
    pub helm_version: HelmVersion,
    pub watch_dependents: bool,
    pub reconcile_period: Option<Duration>,
    pub selector: Selector,
    pub default_values: Values,
    /// `None` if a resource's spec is the chart's values, all of them.
    pub api: Option<KindApi>,
    pub values: Values,
    pub overrides: Overrides,
    pub post_renderer: Option<Arc<PostRenderer>>,
    /// `outputs` and `healthCheckExprs`.
    pub expressions: Option<Arc<ObjectExpressions>>,
    pub tests: TestPolicy,
    pub max_history: usize,
    pub timeout: Duration,
    pub wait: bool,
    pub crds: CrdPolicy,
    pub self_heal: bool,
    pub prune: bool,
    pub max_concurrent_upgrades: Option<usize>,
    pub ignore_differences: Vec<IgnoreRule>,
    pub sync_waves: bool,
    pub status_manifest: StatusManifest,
    pub target_namespace: Option<String>,
    pub create_namespace: bool,
    pub service_account: Option<String>,
    pub policy: Option<Policy>,
    pub allow: Vec<Grant>,
    /// A digest of the keys that affect rendering, and of a bundled chart. When it changes, every release is rendered
    /// again.
    pub digest: Digest,
}

impl Watch {
    /// What a mapping sees as `metadata`, or null if none reads that. The other fields change by themselves, and so
    /// would cause upgrades.
    pub fn metadata_for_mappings(&self, metadata: &Metadata) -> Value {
        if !self.api.as_ref().is_some_and(KindApi::reads_metadata) {
            return Value::Null;
        }
        let Metadata { name, namespace, labels, annotations, .. } = metadata;
        let mut annotations = annotations.clone();
        // This one is a copy of the resource, which only a client-side apply makes.
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        json!({"name": name, "namespace": namespace, "labels": labels, "annotations": annotations})
    }

    /// `path` is the file that the watch was loaded from.
    pub fn line_of_key(&self, path: &Path, key: &str) -> usize {
        file::read(path)
            .ok()
            .and_then(|text| file::line_near(&text, &[&self.index.to_string(), key]))
            .unwrap_or(self.line)
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }
}

/// A digest of what a render depends on. Helm 3 adds no part, so the digests from before `helmVersion` stay the same.
pub fn digest_for(helm: HelmVersion, parts: &[&[u8]]) -> Digest {
    let version = (helm != HelmVersion::V3).then(|| format!("helm {helm}"));
    Digest::of(parts.iter().copied().chain(version.as_ref().map(String::as_bytes)))
}

/// `overrideValues`, expanded.
#[derive(Default)]
pub struct Overrides {
    /// Each key with its text, as Events show them.
    pub flat: Vec<(String, String)>,
    pub values: Values,
}

/// The key `crds`. Its serialised form goes into a stored digest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CrdPolicy {
    #[default]
    Create,
    Upgrade,
    Skip,
}

/// The key `statusManifest`. Its serialised form goes into a stored digest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StatusManifest {
    #[default]
    Redacted,
    Full,
    None,
}

/// The key `tests`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TestPolicy {
    #[default]
    Skip,
    /// The chart's test hooks run, and the condition `Tested` has their result.
    Report,
    /// As `Report`, and `Ready` waits for them to pass.
    Require,
}

impl TestPolicy {
    /// Whether the operator ever runs a hook with these events.
    pub fn runs(self, events: &[String]) -> bool {
        self != Self::Skip || events.iter().any(|event| event != "test")
    }
}

/// An entry of `ignoreDifferences`. Its serialised form goes into a stored digest.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct IgnoreRule {
    #[serde(default)]
    group: String,
    kind: String,
    #[serde(default)]
    name: String,
    #[serde(default)]
    namespace: String,
    pub json_pointers: Vec<String>,
}

impl IgnoreRule {
    pub fn covers(&self, group: &str, kind: &str, namespace: &str, name: &str) -> bool {
        let named = |wanted: &str, actual: &str| wanted.is_empty() || wanted == actual;
        pattern::matches(&self.group, group)
            && pattern::matches(&self.kind, kind)
            && named(&self.namespace, namespace)
            && named(&self.name, name)
    }
}

/// The known word that `word` is most likely a typo of.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> &'a str {
    let similarity = |known: &str| strsim::jaro_winkler(&word.to_lowercase(), &known.to_lowercase());
    known.into_iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b))).unwrap_or_default()
}

pub fn parse_duration(text: &str) -> Option<Duration> {
    // The duration is capped at a year, because a longer one could overflow a deadline.
    let duration = Duration::try_from(helm_chart::parse_duration(text).ok()?).ok()?;
    Some(duration.min(Duration::from_secs(365 * 24 * 3600)))
}
