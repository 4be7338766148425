//! What a chart may know about the cluster without looking into it.

use std::collections::HashSet;
use std::sync::Arc;

use go_template::{Element, Function, List, Param, Type, Value};

use crate::Error;

/// The Go type of `.Capabilities.APIVersions`.
static VERSION_SET: Type = Type {
    name: "chartutil.VersionSet",
    element: Element::String,
    methods: &[Function::hosted("Has", &[Param::String])],
};

/// The version of a cluster.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KubeVersion {
    /// As in `v1.34.3-gke.1`.
    pub version: String,
    /// As in `1`.
    pub major: String,
    /// As in `34`, or `34+` from some vendors.
    pub minor: String,
}

impl KubeVersion {
    /// Reads the argument of `--kube-version`. Like Helm, this keeps the numbers and drops a suffix.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let bare = text.trim_start();
        let bare = bare.strip_prefix('v').unwrap_or(bare);
        let dotted = &bare[..bare.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(bare.len())];
        let numbers: Vec<u64> = dotted.split('.').map_while(|number| number.parse().ok()).collect();
        let numbers: Vec<String> = numbers.iter().map(u64::to_string).collect();
        match &numbers[..] {
            [major, minor, ..] if bare.starts_with(major) => {
                Ok(Self { version: format!("v{}", numbers.join(".")), major: major.clone(), minor: minor.clone() })
            }
            _ => Err(Error::invalid(format!("invalid kube version {text:?}: expected a version such as 1.34.3"))),
        }
    }
}

/// A cluster's version and APIs. Clones share their data.
#[derive(Debug, Clone)]
pub struct Capabilities(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    kube_version: KubeVersion,
    api_versions: Vec<String>,
    index: HashSet<String>,
    for_templates: List,
}

impl Capabilities {
    /// Helm lists both `apps/v1` and `apps/v1/Deployment` for a real cluster.
    pub fn new(kube_version: KubeVersion, api_versions: Vec<String>) -> Self {
        let index = api_versions.iter().cloned().collect();
        let for_templates = List::typed(&VERSION_SET, api_versions.iter().map(|api| Value::from(&**api)).collect());
        Self(Arc::new(Inner { kube_version, api_versions, index, for_templates }))
    }

    /// The answer of `.Capabilities.APIVersions.Has`.
    pub fn has(&self, api_version: &str) -> bool {
        self.0.index.contains(api_version)
    }

    /// The cluster's version.
    pub fn kube_version(&self) -> &KubeVersion {
        &self.0.kube_version
    }

    /// The APIs, in the order given.
    pub fn api_versions(&self) -> &[String] {
        &self.0.api_versions
    }

    pub(crate) fn version_set(&self) -> Value {
        self.0.for_templates.clone().into()
    }
}

/// What `helm template` assumes.
impl Default for Capabilities {
    fn default() -> Self {
        let kube_version = KubeVersion { version: "v1.34.0".into(), major: "1".into(), minor: "34".into() };
        Self::new(kube_version, BUILT_IN_APIS.iter().map(|&api| api.to_owned()).collect())
    }
}

/// Every group and version that Helm 3.19's client knows, served or not, in its order.
const BUILT_IN_APIS: &[&str] = &[
    "v1",
    "admissionregistration.k8s.io/v1",
    "admissionregistration.k8s.io/v1alpha1",
    "admissionregistration.k8s.io/v1beta1",
    "internal.apiserver.k8s.io/v1alpha1",
    "apps/v1",
    "apps/v1beta1",
    "apps/v1beta2",
    "authentication.k8s.io/v1",
    "authentication.k8s.io/v1alpha1",
    "authentication.k8s.io/v1beta1",
    "authorization.k8s.io/v1",
    "authorization.k8s.io/v1beta1",
    "autoscaling/v1",
    "autoscaling/v2",
    "autoscaling/v2beta1",
    "autoscaling/v2beta2",
    "batch/v1",
    "batch/v1beta1",
    "certificates.k8s.io/v1",
    "certificates.k8s.io/v1beta1",
    "certificates.k8s.io/v1alpha1",
    "coordination.k8s.io/v1alpha2",
    "coordination.k8s.io/v1beta1",
    "coordination.k8s.io/v1",
    "discovery.k8s.io/v1",
    "discovery.k8s.io/v1beta1",
    "events.k8s.io/v1",
    "events.k8s.io/v1beta1",
    "extensions/v1beta1",
    "flowcontrol.apiserver.k8s.io/v1",
    "flowcontrol.apiserver.k8s.io/v1beta1",
    "flowcontrol.apiserver.k8s.io/v1beta2",
    "flowcontrol.apiserver.k8s.io/v1beta3",
    "networking.k8s.io/v1",
    "networking.k8s.io/v1beta1",
    "node.k8s.io/v1",
    "node.k8s.io/v1alpha1",
    "node.k8s.io/v1beta1",
    "policy/v1",
    "policy/v1beta1",
    "rbac.authorization.k8s.io/v1",
    "rbac.authorization.k8s.io/v1beta1",
    "rbac.authorization.k8s.io/v1alpha1",
    "resource.k8s.io/v1",
    "resource.k8s.io/v1beta2",
    "resource.k8s.io/v1beta1",
    "resource.k8s.io/v1alpha3",
    "scheduling.k8s.io/v1alpha1",
    "scheduling.k8s.io/v1beta1",
    "scheduling.k8s.io/v1",
    "storage.k8s.io/v1beta1",
    "storage.k8s.io/v1",
    "storage.k8s.io/v1alpha1",
    "storagemigration.k8s.io/v1alpha1",
    "apiextensions.k8s.io/v1beta1",
    "apiextensions.k8s.io/v1",
];
