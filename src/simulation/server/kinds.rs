//! The kinds that the server has, and the names of objects.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    App,
    ClusterRole,
    ConfigMap,
    Event,
    Job,
    /// The kind of the aggregated API.
    Monitor,
    Namespace,
    PersistentVolumeClaim,
    Secret,
    Service,
}

impl Kind {
    pub const ALL: [Self; 10] = [
        Self::App,
        Self::ClusterRole,
        Self::ConfigMap,
        Self::Event,
        Self::Job,
        Self::Monitor,
        Self::Namespace,
        Self::PersistentVolumeClaim,
        Self::Secret,
        Self::Service,
    ];

    pub fn name(self) -> String {
        format!("{self:?}")
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::App => "apps",
            Self::ClusterRole => "clusterroles",
            Self::ConfigMap => "configmaps",
            Self::Event => "events",
            Self::Job => "jobs",
            Self::Monitor => "monitors",
            Self::Namespace => "namespaces",
            Self::PersistentVolumeClaim => "persistentvolumeclaims",
            Self::Secret => "secrets",
            Self::Service => "services",
        }
    }

    pub fn group(self) -> &'static str {
        match self {
            Self::App => "example.com",
            Self::ClusterRole => "rbac.authorization.k8s.io",
            Self::Job => "batch",
            Self::Monitor => "metrics.example.com",
            _ => "",
        }
    }

    pub fn api_version(self, version: &str) -> String {
        if self.group().is_empty() { version.into() } else { format!("{}/{version}", self.group()) }
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::ClusterRole | Self::Monitor | Self::Namespace)
    }

    pub fn has_status(self) -> bool {
        matches!(self, Self::App | Self::Job | Self::Namespace | Self::PersistentVolumeClaim | Self::Service)
    }

    pub fn has_generation(self) -> bool {
        matches!(self, Self::App | Self::Job)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub kind: Kind,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        let namespace = if kind.is_namespaced() { namespace } else { "" };
        Self { kind, namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.kind, self.name)
    }
}
