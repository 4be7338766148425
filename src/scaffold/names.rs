//! The names in a project, checked against what the API server will accept.

use std::fmt;

use sprig::semver::Version;

use super::Error;
use super::plural::plural;
use crate::image::Reference;
use crate::sha256::Sha256;

const LABEL_LENGTH: usize = 63;

/// The longest name that `config/default` puts the prefix on, among those that must stay a DNS label.
const METRICS_SERVICE: &str = "-controller-manager-metrics-service";

/// One version of a kind of custom resource.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Api {
    /// Without the project's domain. May be empty.
    pub short_group: String,
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
}

impl Api {
    pub fn new(short_group: &str, domain: &str, version: &str, kind: &str) -> Result<Self, Error> {
        let group = [short_group, domain].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".");
        if !is_subdomain(&group) || !group.contains('.') {
            return Err(invalid("API group", &group, "use --group and --domain to make one like demo.example.com"));
        }
        if ["k8s.io", "kubernetes.io"].iter().any(|own| format!(".{group}").ends_with(&format!(".{own}"))) {
            return Err(invalid("API group", &group, "that domain is reserved for Kubernetes itself"));
        }
        if !is_label(version) || !version.starts_with(|first: char| first.is_ascii_lowercase()) {
            return Err(invalid("--version", version, "use one like v1, v1alpha1 or v2beta1"));
        }
        let fits = kind.len() + "List".len() <= LABEL_LENGTH && kind.chars().all(|c| c.is_ascii_alphanumeric());
        if !fits || !kind.starts_with(|first: char| first.is_ascii_uppercase()) {
            return Err(invalid("--kind", kind, "use at most 59 letters and digits, starting with a capital"));
        }
        let api = Self {
            short_group: short_group.to_owned(),
            group,
            version: version.to_owned(),
            kind: kind.to_owned(),
            plural: plural(kind),
        };
        if !is_subdomain(&api.crd_name()) {
            return Err(invalid("CRD name", &api.crd_name(), "shorten the kind, the group or the domain"));
        }
        Ok(api)
    }

    pub fn singular(&self) -> String {
        self.kind.to_lowercase()
    }

    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version)
    }

    pub fn crd_name(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.kind, self.api_version())
    }
}

pub fn check_project_name(name: &str) -> Result<(), Error> {
    let advice = "pass --project-name with at most 63 lowercase letters, digits and inner dashes";
    if is_label(name) { Ok(()) } else { Err(invalid("project name", name, advice)) }
}

pub fn check_domain(domain: &str) -> Result<(), Error> {
    if is_subdomain(domain) { Ok(()) } else { Err(invalid("--domain", domain, "use a DNS name like example.com")) }
}

/// Helm and OLM both need all three numbers, and no `v` before them.
pub fn check_version(flag: &'static str, version: &str) -> Result<Version, Error> {
    let form = super::text::pattern(r"^(0|[1-9]\d*)(\.(0|[1-9]\d*)){2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$");
    let parsed = Version::parse(version).ok().filter(|_| form.is_match(version));
    parsed.ok_or_else(|| invalid(flag, version, "use a semantic version, such as 1.2.3"))
}

pub fn check_image(what: &'static str, image: &str) -> Result<(), Error> {
    image.parse::<Reference>().map(drop).map_err(|source| Error::Image { what, source })
}

/// What the names of the project's objects start with: its name, unless that would make an invalid Service name.
pub fn name_prefix(project: &str) -> String {
    let lead = if project.starts_with(|first: char| first.is_ascii_digit()) { "op-" } else { "" };
    shorten(&format!("{lead}{project}"), LABEL_LENGTH - METRICS_SERVICE.len())
}

pub fn namespace(project: &str) -> String {
    shorten(project, LABEL_LENGTH - "-system".len()) + "-system"
}

/// `blue-whale-chart` becomes `BlueWhaleChart`, and `k8s-MySQL` becomes `K8SMySql`, as with operator-sdk.
pub fn camel_case(name: &str) -> String {
    let mut kind = String::new();
    let mut previous = '-';
    for current in name.chars() {
        if previous.is_ascii_digit() || "-_. ".contains(previous) {
            kind.push(current.to_ascii_uppercase());
        } else if previous.is_ascii_uppercase() {
            kind.push(current.to_ascii_lowercase());
        } else {
            kind.push(current);
        }
        previous = current;
    }
    kind.retain(|c| c.is_ascii_alphanumeric());
    kind
}

/// The hash keeps two long names with the same beginning apart.
fn shorten(label: &str, length: usize) -> String {
    if label.len() <= length {
        return label.to_owned();
    }
    format!("{}-{}", label[..length - 5].trim_end_matches('-'), &Sha256::of(label.as_bytes()).hex()[..4])
}

fn is_label(text: &str) -> bool {
    (1..=LABEL_LENGTH).contains(&text.len())
        && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
        && text.trim_matches('-') == text
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_label)
}

fn invalid(what: &'static str, value: &str, advice: &'static str) -> Error {
    Error::Invalid { what, value: value.to_owned(), advice }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chart_name_becomes_a_kind() {
        for (chart, kind) in [("blue-whale-chart", "BlueWhaleChart"), ("k8s-MySQL", "K8SMySql"), ("a.b_c", "ABC")] {
            assert_eq!(camel_case(chart), kind);
        }
    }

    #[test]
    fn the_prefix_is_the_project_name_where_a_service_allows_it() {
        assert_eq!(name_prefix(&"a".repeat(28)), "a".repeat(28));
        assert_eq!(name_prefix("1214-blue-whale-operator"), "op-1214-blue-whale-operator");
        let (one, other) = (name_prefix(&"a".repeat(29)), name_prefix(&"a".repeat(30)));
        assert_ne!(one, other);
        assert!(is_label(&format!("{one}{METRICS_SERVICE}")));
        assert!(is_label(&namespace(&"a".repeat(63))));
    }

    #[test]
    fn names_that_the_api_server_would_refuse_are_refused() {
        for (group, domain, version, kind) in [
            ("demo", "example.com", "1", "Nginx"),
            ("demo", "example.com", "v1", "nginx"),
            ("demo", "example.com", "v1", "Web: {}"),
            ("Demo", "example.com", "v1", "Nginx"),
            ("", "local", "v1", "Nginx"),
            ("demo", "k8s.io", "v1", "Nginx"),
        ] {
            assert!(Api::new(group, domain, version, kind).is_err(), "{group} {domain} {version} {kind}");
        }
        assert_eq!(Api::new("", "example.com", "v1", "Nginx").unwrap().crd_name(), "nginxes.example.com");
    }
}
