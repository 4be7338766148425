//! Names for kinds and objects, and their paths on the server.

use std::fmt;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::digest::Digest;

/// A kind, as a server serves it at one version.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ApiResource {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    pub has_status: bool,
}

impl ApiResource {
    /// A namespaced kind that every cluster serves.
    pub fn well_known(api_version: &str, kind: &str) -> Arc<Self> {
        let plural = format!("{}s", kind.to_lowercase());
        Arc::new(Self {
            api_version: api_version.into(),
            kind: kind.into(),
            plural,
            namespaced: true,
            has_status: false,
        })
    }

    /// A cluster-scoped kind that every cluster serves.
    pub fn well_known_cluster_scoped(api_version: &str, kind: &str) -> Arc<Self> {
        Arc::new(Self { namespaced: false, ..Arc::unwrap_or_clone(Self::well_known(api_version, kind)) })
    }

    pub fn group_of(api_version: &str) -> &str {
        api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn group(&self) -> &str {
        Self::group_of(&self.api_version)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group() == group
    }

    /// Whether the API server itself defines this kind, going by the name of its group. CRDs may use `k8s.io` too, but
    /// those of Gateway API and of volume snapshots have longer names.
    pub fn is_built_in(&self) -> bool {
        let name = self.group().strip_suffix(".k8s.io").unwrap_or(self.group());
        !name.contains('.') || name == "rbac.authorization" || name == "flowcontrol.apiserver"
    }

    /// Whether objects of this kind can end, in success or in failure.
    pub fn runs_to_completion(&self) -> bool {
        self.is("batch", "Job") || self.is("", "Pod")
    }

    pub(super) fn root(api_version: &str) -> String {
        format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
    }

    /// The path of the objects in `namespace`, or in all namespaces for `None`.
    pub(super) fn collection(&self, namespace: Option<&str>) -> String {
        let root = Self::root(&self.api_version);
        match namespace {
            Some(namespace) if self.namespaced && !namespace.is_empty() => {
                format!("{root}/namespaces/{}/{}", escape(namespace), self.plural)
            }
            _ => format!("{root}/{}", self.plural),
        }
    }
}

/// The namespaces that a list or a watch covers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Namespaces {
    All,
    One(String),
}

impl Namespaces {
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::All => None,
            Self::One(name) => Some(name),
        }
    }

    pub fn contains(&self, namespace: &str) -> bool {
        self.name().is_none_or(|name| name == namespace)
    }
}

pub(super) fn escape(text: &str) -> PercentEncode<'_> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED)
}

/// A hash that identifies an object, whichever API version it is read at. Records store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ObjectId(pub u64);

impl ObjectId {
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self(Digest::of([group, kind, namespace, name]).short())
    }
}

/// Names one object on a server.
#[derive(Clone, Debug)]
pub struct ObjectRef {
    pub resource: Arc<ApiResource>,
    /// Empty for a cluster-scoped object, as in its metadata.
    pub namespace: String,
    pub name: String,
    pub id: ObjectId,
}

impl ObjectRef {
    pub fn new(resource: Arc<ApiResource>, namespace: &str, name: &str) -> Self {
        let namespace = if resource.namespaced { namespace } else { "" };
        let id = ObjectId::new(resource.group(), &resource.kind, namespace, name);
        Self { resource, namespace: namespace.into(), name: name.into(), id }
    }

    pub fn of_namespace(name: &str) -> Self {
        Self::new(ApiResource::well_known_cluster_scoped("v1", "Namespace"), "", name)
    }

    /// Whether `name` is a single segment of a URL path. The server reads `a/b` as a subresource, escaped or not.
    pub fn is_segment(name: &str) -> bool {
        !matches!(name, "." | "..") && !name.contains(['/', '%'])
    }

    pub(super) fn path(&self) -> String {
        format!("{}/{}", self.collection(), escape(&self.name))
    }

    pub(super) fn collection(&self) -> String {
        self.resource.collection(Some(&self.namespace))
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.resource.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.resource.kind, self.name),
        }
    }
}

/// Whether `name` is a DNS-1123 label, which the name of a namespace must be.
pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && is_dns_part(name)
}

/// Whether `name` is a DNS-1123 subdomain, which the names of most objects must be.
pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_dns_part)
}

fn is_dns_part(part: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    !part.is_empty() && part.bytes().all(is_allowed) && !part.starts_with('-') && !part.ends_with('-')
}
