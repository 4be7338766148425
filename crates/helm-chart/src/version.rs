//! Every way in which Helm 4.2 renders differently from Helm 3.19. No other file asks which version is meant: each asks
//! for one of the choices in [`Behaviour`].

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// The major version of Helm whose bytes a chart is rendered to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HelmVersion {
    /// Helm 3.19.0.
    #[default]
    V3,
    /// Helm 4.2.0.
    V4,
}

pub(crate) struct Behaviour {
    pub(crate) null_defaults: NullDefaults,
    /// Whether a null also replaces the weaker value in the map that it came from, which shows where maps are shared.
    pub(crate) spreads_nulls: bool,
    pub(crate) values_files: ValuesFiles,
    /// Whether `--set-json` takes a whole object, with no key before it.
    pub(crate) sets_json_objects: bool,
    pub(crate) aliases: Aliases,
    pub(crate) trim: Trim,
    pub(crate) webhook_order: WebhookOrder,
    pub(crate) chart_object: ChartObject,
    pub(crate) functions: FunctionSet,
    pub(crate) toml_floats: TomlFloats,
    pub(crate) go_package: GoPackage,
    /// Whether `--kube-version 1.33.4-gke.1` keeps its suffix in `.Capabilities.KubeVersion.Version`.
    pub(crate) keeps_vendor_suffix: bool,
    /// Whether a schema's reference to a `urn:` allows anything, rather than failing.
    pub(crate) allows_unresolved_urns: bool,
    /// `.Capabilities.HelmVersion.Version`.
    pub(crate) release: &'static str,
    /// The minor version of Helm's Kubernetes client, which `helm template` takes for the cluster's.
    pub(crate) kube_minor: u32,
    /// Whether `.Capabilities.HelmVersion` has the field `KubeClientVersion`.
    pub(crate) shows_kube_client: bool,
}

const HELM_3: Behaviour = Behaviour {
    null_defaults: NullDefaults::Kept,
    spreads_nulls: false,
    values_files: ValuesFiles::FirstDocument,
    sets_json_objects: false,
    aliases: Aliases::ShareTheChart,
    trim: Trim::BothEnds,
    webhook_order: WebhookOrder::AmongUnknownKinds,
    chart_object: ChartObject::Struct,
    functions: FunctionSet::Basic,
    toml_floats: TomlFloats::Decimal,
    go_package: GoPackage::Chartutil,
    keeps_vendor_suffix: false,
    allows_unresolved_urns: false,
    release: "v3.19.0",
    kube_minor: 34,
    shows_kube_client: false,
};

const HELM_4: Behaviour = Behaviour {
    null_defaults: NullDefaults::Dropped,
    spreads_nulls: true,
    values_files: ValuesFiles::MergedDocuments,
    sets_json_objects: true,
    aliases: Aliases::CopyTheChart,
    trim: Trim::Start,
    webhook_order: WebhookOrder::AfterApiService,
    chart_object: ChartObject::Map,
    functions: FunctionSet::WithMustConverters,
    toml_floats: TomlFloats::Shortest,
    go_package: GoPackage::Common,
    keeps_vendor_suffix: true,
    allows_unresolved_urns: true,
    release: "v4.2.0",
    kube_minor: 36,
    shows_kube_client: true,
};

/// What becomes of `key: null` in a chart's own values.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NullDefaults {
    Kept,
    /// At every depth of maps. A user's nested null over such a default then has nothing to remove, and stays.
    Dropped,
}

/// What is read of a values file with several YAML documents.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ValuesFiles {
    FirstDocument,
    MergedDocuments,
}

/// How much the uses of one subchart under several aliases have in common.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Aliases {
    /// The first use takes the subchart's `import-values`, and its own subcharts keep the paths that have no alias.
    ShareTheChart,
    CopyTheChart,
}

/// Where a rendered document loses its white space.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trim {
    BothEnds,
    /// A separator still takes the white space before it, so only a template's last document keeps its end.
    Start,
}

/// Where the two kinds of webhook configuration come when installing.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WebhookOrder {
    AmongUnknownKinds,
    /// They are then uninstalled first.
    AfterApiService,
}

/// The Go type of `.Chart`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ChartObject {
    Struct,
    /// Its keys are the names of the struct's fields.
    Map,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FunctionSet {
    Basic,
    /// With `mustToYaml` and `mustToToml`.
    WithMustConverters,
}

/// How `toToml` writes a million.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TomlFloats {
    /// `1000000.0`.
    Decimal,
    /// `1e+06`.
    Shortest,
}

/// The package that `typeOf` names for `.Values` and `.Capabilities`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum GoPackage {
    Chartutil,
    Common,
}

impl HelmVersion {
    pub(crate) fn behaviour(self) -> &'static Behaviour {
        match self {
            Self::V3 => &HELM_3,
            Self::V4 => &HELM_4,
        }
    }
}

/// Reads `3` or `4`.
impl FromStr for HelmVersion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "3" => Ok(Self::V3),
            "4" => Ok(Self::V4),
            _ => Err(Error::invalid(format!("{text:?} is not a major version of Helm: expected 3 or 4"))),
        }
    }
}

/// Writes `3` or `4`.
impl fmt::Display for HelmVersion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::V3 => "3",
            Self::V4 => "4",
        })
    }
}
