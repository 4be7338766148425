//! What a resource's annotations ask for, within what its watch grants.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::Deserialize;

use super::{Watch, nearest, parse_duration};
use crate::cluster::{is_dns_label, is_dns_subdomain};
use crate::repository::Wanted;
use crate::storage::Location;

pub const PREFIX: &str = "helm-operator.rs/";
/// Each entry of `values-from` costs a request in every reconcile.
const MAX_SOURCES: usize = 100;
/// An OCI tag has at most 128 characters, and a digest may follow it.
const MAX_PIN: usize = 200;
const SDK_PREFIX: &str = "helm.sdk.operatorframework.io/";
/// Every annotation under `PREFIX` that is read. Any other gets a warning.
const NAMES: &[&str] = &[
    "suspend",
    "reconcile-at",
    "depends-on",
    "orphan",
    "values-from",
    "target-namespace",
    "release-name",
    "cluster",
    "adopt",
    "chart-version",
];
/// Helm's limit, which leaves charts room for suffixes.
const MAX_RELEASE_NAME: usize = 53;

/// An annotation that can affect more than the resource's own release, so watches.yaml must `allow` it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Grant {
    ValuesFrom,
    TargetNamespace,
    ReleaseName,
    Cluster,
    Adopt,
    ChartVersion,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum AnnotationError {
    #[error("the annotation {PREFIX}{0} is not allowed for this kind: it needs `allow: [{0}]` in watches.yaml")]
    NotGranted(&'static str),
    #[error("the annotation {PREFIX}{name} is {value:?}, but must be {expected}")]
    Malformed { name: &'static str, value: String, expected: &'static str },
    #[error(
        "the annotation {PREFIX}chart-version is {pin}, which is not among the allowedVersions of this kind: {allowed}"
    )]
    VersionNotAllowed { pin: String, allowed: String },
}

/// The annotations of one custom resource, parsed.
#[derive(Debug, Default)]
pub struct Settings {
    pub release_name: String,
    /// `None` for a cluster-scoped resource that names none.
    pub release_namespace: Option<String>,
    /// The Secret that names another cluster.
    pub cluster: Option<String>,
    /// The one version of the chart that the resource is pinned to.
    pub chart_version: Option<Wanted>,
    pub values_from: Vec<ValuesSource>,
    pub depends_on: Vec<Dependency>,
    pub reconcile_at: Option<String>,
    /// Zero turns the timer off.
    pub reconcile_period: Option<Duration>,
    pub suspend: bool,
    pub orphan: bool,
    pub adopt: bool,
    pub upgrade_force: bool,
    pub rollback_force: bool,
    pub uninstall_wait: bool,
    pub warnings: Vec<String>,
    /// The first annotation that cannot be honoured. The others are still read, since deletion must go ahead.
    pub error: Option<AnnotationError>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ValuesSource {
    pub kind: SourceKind,
    pub name: String,
    pub key: String,
}

impl ValuesSource {
    /// The entries of the annotation `values-from`, or `None` if it is malformed.
    pub fn parse_list(text: &str) -> Option<Vec<Self>> {
        list(text, source).filter(|sources| sources.len() <= MAX_SOURCES)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SourceKind {
    Secret,
    ConfigMap,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Dependency {
    pub kind: String,
    pub name: String,
}

impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

impl Settings {
    /// `namespace` is empty for a cluster-scoped resource.
    pub fn new(watch: &Watch, namespace: &str, name: &str, annotations: &BTreeMap<String, String>) -> Self {
        let mut reader = Reader { annotations, allow: &watch.allow, error: None };
        let sdk = |name: &str| annotations.get(&format!("{SDK_PREFIX}{name}"));
        let sdk_flag =
            |name| sdk(name).is_some_and(|text| ["1", "t", "T", "true", "True", "TRUE"].contains(&text.as_str()));
        let valid = |is_valid: fn(&str) -> bool| move |text: &str| is_valid(text).then(|| text.to_owned());
        let mut warnings = unknown_annotations(annotations);
        let period = sdk("reconcile-period").and_then(|text| {
            let period = parse_duration(text);
            if period.is_none() {
                warnings.push(format!(
                    "{SDK_PREFIX}reconcile-period is {text:?}, not a duration such as 30s; using the default"
                ));
            }
            period
        });
        let sources = "a list such as secret/NAME[:KEY],configmap/NAME[:KEY], of at most 100";
        Self {
            release_name: reader
                .read(
                    "release-name",
                    Some(Grant::ReleaseName),
                    "a DNS name of at most 53 characters",
                    valid(is_release_name),
                )
                .unwrap_or_else(|| release_name(name)),
            release_namespace: reader
                .read("target-namespace", Some(Grant::TargetNamespace), "the name of a namespace", valid(is_dns_label))
                .or_else(|| watch.target_namespace.clone())
                .or_else(|| (!namespace.is_empty()).then(|| namespace.to_owned())),
            cluster: reader.read("cluster", Some(Grant::Cluster), "the name of a Secret", valid(is_dns_subdomain)),
            chart_version: reader.read("chart-version", Some(Grant::ChartVersion), "one version, such as 1.3.7", pin),
            values_from: reader
                .read("values-from", Some(Grant::ValuesFrom), sources, ValuesSource::parse_list)
                .unwrap_or_default(),
            depends_on: reader
                .read("depends-on", None, "a list such as Kind/name,Kind/name", |text| list(text, dependency))
                .unwrap_or_default(),
            reconcile_at: reader.text("reconcile-at").map(str::to_owned),
            reconcile_period: period,
            suspend: reader.flag("suspend", None),
            orphan: reader.flag("orphan", None),
            adopt: reader.flag("adopt", Some(Grant::Adopt)),
            upgrade_force: sdk_flag("upgrade-force"),
            rollback_force: sdk_flag("rollback-force"),
            uninstall_wait: sdk_flag("uninstall-wait"),
            warnings,
            error: reader.error,
        }
    }

    /// Where the release is to be. `default_namespace` is for a cluster-scoped resource that names none.
    pub fn location(&self, default_namespace: &str) -> Location {
        let namespace = self.release_namespace.as_deref().unwrap_or(default_namespace).to_owned();
        Location { cluster: self.cluster.clone(), namespace, name: self.release_name.clone() }
    }

    /// Whether `reconcile-at` holds a token other than the last one that was handled.
    pub fn requests_reconcile(&self, last_handled: Option<&str>) -> bool {
        self.reconcile_at.is_some() && self.reconcile_at.as_deref() != last_handled
    }

    /// Whether an annotation affects the settings. A change to any other, such as kubectl's, needs no reconcile.
    pub fn reads(annotation: &str) -> bool {
        annotation.starts_with(PREFIX) || annotation.starts_with(SDK_PREFIX)
    }
}

struct Reader<'a> {
    annotations: &'a BTreeMap<String, String>,
    allow: &'a [Grant],
    error: Option<AnnotationError>,
}

impl<'a> Reader<'a> {
    fn text(&self, name: &str) -> Option<&'a str> {
        debug_assert!(NAMES.contains(&name), "{name} is missing from NAMES");
        self.annotations.get(&format!("{PREFIX}{name}")).map(|text| text.trim()).filter(|text| !text.is_empty())
    }

    fn read<T>(
        &mut self,
        name: &'static str,
        grant: Option<Grant>,
        expected: &'static str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let text = self.text(name)?;
        if grant.is_some_and(|grant| !self.allow.contains(&grant)) {
            self.error.get_or_insert(AnnotationError::NotGranted(name));
            return None;
        }
        let parsed = parse(text);
        if parsed.is_none() {
            let value = crate::json::shorten(text.into(), 200);
            self.error.get_or_insert(AnnotationError::Malformed { name, value, expected });
        }
        parsed
    }

    /// An invalid `orphan` or `suspend` is an error, and counts as true until it is corrected, so that nothing is lost.
    fn flag(&mut self, name: &'static str, grant: Option<Grant>) -> bool {
        if self.text(name).is_none_or(|text| text.eq_ignore_ascii_case("false")) {
            return false;
        }
        let parse_true = |text: &str| text.eq_ignore_ascii_case("true").then_some(true);
        let if_invalid = grant.is_none();
        self.read(name, grant, "\"true\" or \"false\"", parse_true).unwrap_or(if_invalid)
    }
}

fn unknown_annotations(annotations: &BTreeMap<String, String>) -> Vec<String> {
    let unknown = annotations.keys().filter_map(|key| key.strip_prefix(PREFIX)).filter(|name| !NAMES.contains(name));
    unknown
        .take(3)
        .map(|name| {
            format!("{PREFIX}{name} is not a known annotation; did you mean {}?", nearest(name, NAMES.iter().copied()))
        })
        .collect()
}

fn list<T>(text: &str, item: fn(&str, &str) -> Option<T>) -> Option<Vec<T>> {
    let entries = text.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    entries.map(|entry| entry.split_once('/').and_then(|(kind, rest)| item(kind, rest))).collect()
}

fn source(kind: &str, rest: &str) -> Option<ValuesSource> {
    let kind = match kind.to_lowercase().as_str() {
        "secret" => SourceKind::Secret,
        "configmap" => SourceKind::ConfigMap,
        _ => return None,
    };
    let (name, key) = rest.split_once(':').unwrap_or((rest, "values.yaml"));
    (is_dns_subdomain(name) && !key.is_empty()).then(|| ValuesSource { kind, name: name.into(), key: key.into() })
}

fn dependency(kind: &str, name: &str) -> Option<Dependency> {
    (!kind.is_empty() && is_dns_subdomain(name)).then(|| Dependency { kind: kind.into(), name: name.into() })
}

fn pin(text: &str) -> Option<Wanted> {
    Wanted::parse(text).ok().filter(|pin| text.len() <= MAX_PIN && pin.exact().is_some())
}

fn is_release_name(name: &str) -> bool {
    name.len() <= MAX_RELEASE_NAME && is_dns_subdomain(name)
}

/// The resource's name, cut and made unique where it is too long for Helm.
fn release_name(name: &str) -> String {
    if name.len() <= MAX_RELEASE_NAME {
        return name.to_owned();
    }
    let hash = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, name.as_bytes());
    let digits: String = hash.as_ref()[..6].iter().map(|byte| format!("{byte:02x}")).collect();
    // A dash may not follow a dot.
    format!("{}-{digits}", name[..name.floor_char_boundary(40)].trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_is_cut_to_a_valid_one() {
        assert_eq!(release_name(&"a".repeat(53)), "a".repeat(53));
        assert_eq!(release_name(&"a".repeat(54)), format!("{}-a3f01b693925", "a".repeat(40)));
        assert!(is_release_name(&release_name(&format!("{0}.{0}", "a".repeat(39)))));
    }

    #[test]
    fn sources_have_a_default_key() {
        let expected = [(SourceKind::Secret, "a", "values.yaml"), (SourceKind::ConfigMap, "b", "k")];
        let expected = expected.map(|(kind, name, key)| ValuesSource { kind, name: name.into(), key: key.into() });
        assert_eq!(list("secret/a, ConfigMap/b:k,", source).unwrap(), expected);
        assert!(["a", "pod/a", "secret/other/a", "secret/a:"].iter().all(|text| list(text, source).is_none()));
    }

    #[test]
    fn a_mistyped_flag_is_refused_and_read_the_safe_way() {
        let annotations = ["orphan", "adopt"].map(|name| (format!("{PREFIX}{name}"), "ture".to_owned())).into();
        let mut reader = Reader { annotations: &annotations, allow: &[Grant::Adopt], error: None };
        assert!(reader.flag("orphan", None));
        assert!(!reader.flag("adopt", Some(Grant::Adopt)));
        assert!(matches!(reader.error, Some(AnnotationError::Malformed { name: "orphan", .. })));
    }
}
