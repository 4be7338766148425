//! What a chart may know about the cluster without looking into it.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use go_template::{Element, Function, List, Param, Type, Value};

use crate::version::GoPackage;
use crate::{Error, HelmVersion};

/// The Go types of `.Capabilities.APIVersions`.
static CHARTUTIL_VERSION_SET: Type = Type { name: "chartutil.VersionSet", element: Element::String, methods: HAS };
static COMMON_VERSION_SET: Type = Type { name: "common.VersionSet", element: Element::String, methods: HAS };
static HAS: &[Function] = &[Function::hosted("Has", &[Param::String])];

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
    /// Reads the argument of `--kube-version`. Like Helm 3, this keeps the numbers and drops a suffix.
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
    /// The version without a vendor's suffix. Only `helm template` works it out, and only in Helm 4.
    normalized_version: Option<String>,
    api_versions: Vec<String>,
    index: HashSet<String>,
    chartutil_set: OnceLock<List>,
    common_set: OnceLock<List>,
}

impl Capabilities {
    /// Helm lists both `apps/v1` and `apps/v1/Deployment` for a real cluster.
    pub fn new(kube_version: KubeVersion, api_versions: Vec<String>) -> Self {
        Self::with_normalized(kube_version, None, api_versions)
    }

    /// What that version's `helm template` assumes with the flags `--kube-version` and `--api-versions`.
    pub fn offline(helm: HelmVersion, kube_version: Option<&str>, more_apis: &[String]) -> Result<Self, Error> {
        let behaviour = helm.behaviour();
        let written = kube_version.map_or_else(|| format!("v1.{}.0", behaviour.kube_minor), str::to_owned);
        let mut kube_version = KubeVersion::parse(&written)?;
        let mut normalized_version = None;
        if behaviour.keeps_vendor_suffix {
            let full = if written.starts_with('v') { written } else { format!("v{written}") };
            normalized_version = Some(std::mem::replace(&mut kube_version.version, full));
        }
        let known = BUILT_IN_APIS.iter().filter(|api| is_known(api, behaviour.kube_minor));
        let api_versions = known.map(|&api| api.to_owned()).chain(more_apis.iter().cloned()).collect();
        Ok(Self::with_normalized(kube_version, normalized_version, api_versions))
    }

    fn with_normalized(
        kube_version: KubeVersion,
        normalized_version: Option<String>,
        api_versions: Vec<String>,
    ) -> Self {
        Self(Arc::new(Inner {
            index: api_versions.iter().cloned().collect(),
            kube_version,
            normalized_version,
            api_versions,
            chartutil_set: OnceLock::new(),
            common_set: OnceLock::new(),
        }))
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

    pub(crate) fn normalized_version(&self) -> Option<&str> {
        self.0.normalized_version.as_deref()
    }

    /// The version that a chart's `kubeVersion` is held against, and that `KubeVersion.String` returns.
    pub(crate) fn comparable_version(&self) -> &str {
        self.normalized_version().unwrap_or(&self.0.kube_version.version)
    }

    pub(crate) fn version_set(&self, package: GoPackage) -> Value {
        let (list, ty) = match package {
            GoPackage::Chartutil => (&self.0.chartutil_set, &CHARTUTIL_VERSION_SET),
            GoPackage::Common => (&self.0.common_set, &COMMON_VERSION_SET),
        };
        let items = || self.0.api_versions.iter().map(|api| Value::from(&**api)).collect();
        list.get_or_init(|| List::typed(ty, items())).clone().into()
    }
}

/// What Helm 3's `helm template` assumes.
impl Default for Capabilities {
    fn default() -> Self {
        Self::offline(HelmVersion::V3, None, &[]).expect("the default version is well formed")
    }
}

/// Whether the client of Kubernetes 1.`minor` knows one of `BUILT_IN_APIS`.
fn is_known(api: &str, minor: u32) -> bool {
    match api {
        "autoscaling/v2beta1"
        | "autoscaling/v2beta2"
        | "scheduling.k8s.io/v1alpha1"
        | "storagemigration.k8s.io/v1alpha1" => minor < 36,
        "scheduling.k8s.io/v1alpha2" | "storagemigration.k8s.io/v1beta1" => minor >= 36,
        _ => true,
    }
}

/// Every group and version that Helm's clients know, served or not, in their order.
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
    "scheduling.k8s.io/v1alpha2",
    "scheduling.k8s.io/v1beta1",
    "scheduling.k8s.io/v1",
    "storage.k8s.io/v1beta1",
    "storage.k8s.io/v1",
    "storage.k8s.io/v1alpha1",
    "storagemigration.k8s.io/v1alpha1",
    "storagemigration.k8s.io/v1beta1",
    "apiextensions.k8s.io/v1beta1",
    "apiextensions.k8s.io/v1",
];
