//! Names for kinds and objects, and their paths on the server.

use std::fmt;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};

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

    pub(super) fn root(api_version: &str) -> String {
        format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
    }

    /// The path of the objects in `namespace`, or in all if that is empty.
    pub(super) fn collection(&self, namespace: &str) -> String {
        let root = Self::root(&self.api_version);
        if self.namespaced && !namespace.is_empty() {
            format!("{root}/namespaces/{}/{}", escape(namespace), self.plural)
        } else {
            format!("{root}/{}", self.plural)
        }
    }

    fn path(&self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection(namespace), escape(name))
    }
}

pub(super) fn escape(text: &str) -> PercentEncode<'_> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED)
}

/// Stands for an object at any version of its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectId(pub u64);

impl ObjectId {
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self(Digest::of([group, kind, namespace, name]).short())
    }
}

/// One object on a server.
#[derive(Clone, Debug)]
pub struct ObjectRef {
    pub resource: Arc<ApiResource>,
    /// Empty for a cluster-scoped kind.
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

    /// Whether `name` is one step of a path. The server reads `a/b` as a subresource, escaped or not.
    pub fn is_segment(name: &str) -> bool {
        !matches!(name, "." | "..") && !name.contains(['/', '%'])
    }

    pub(super) fn path(&self) -> String {
        self.resource.path(&self.namespace, &self.name)
    }

    pub(super) fn collection(&self) -> String {
        self.resource.collection(&self.namespace)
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
