//! A watch's chart, with the facts about it that are worked out once for all of its releases.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use helm_chart::{Chart, CrdFile, HelmVersion, Values};

use super::{CrdPolicy, RepositoryChart};
use crate::cluster::{ApiResource, Catalog, ObjectRef};
use crate::json;
use crate::manifest::{self, Document};

/// The working directory in an operator's image, to which a project's files are copied.
pub const IMAGE_HOME: &str = "/opt/helm/";

/// The key `chart`.
pub enum WatchedChart {
    /// One chart, beside watches.yaml in the operator's image.
    Bundled {
        path: PathBuf,
        chart: Arc<LoadedChart>,
    },
    Repository(Arc<RepositoryChart>),
}

impl WatchedChart {
    pub fn name(&self) -> &str {
        match self {
            Self::Bundled { chart, .. } => chart.helm.name(),
            Self::Repository(chart) => &chart.name,
        }
    }

    /// The chart's name as a label value. Every object of its releases has that label.
    pub fn label(&self) -> String {
        LoadedChart::label_for(self.name())
    }

    pub fn bundled(&self) -> Option<&Arc<LoadedChart>> {
        match self {
            Self::Bundled { chart, .. } => Some(chart),
            Self::Repository(_) => None,
        }
    }

    pub fn repository(&self) -> Option<&Arc<RepositoryChart>> {
        match self {
            Self::Bundled { .. } => None,
            Self::Repository(chart) => Some(chart),
        }
    }
}

impl fmt::Display for WatchedChart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bundled { path, .. } => path.display().fmt(f),
            Self::Repository(chart) => write!(f, "{} from {}", chart.name, chart.address),
        }
    }
}

/// The report of an error from `Chart::check`, which says so if the chart only needs Helm 4.
pub(super) fn explain_load_error(chart: &Chart, error: &helm_chart::Error) -> String {
    if chart.for_helm(HelmVersion::V4).is_ok_and(|chart| chart.check().is_ok()) {
        format!("it needs Helm 4, so add `helmVersion: 4` to the watch. In Helm 3: {}", error.report())
    } else {
        error.report()
    }
}

/// The keys of a chart's values under which those of `subchart` stand: its aliases, or else its name.
pub fn keys_of_subchart<'a>(chart: &'a Chart, subchart: &'a Chart) -> Vec<&'a str> {
    let declared = chart.dependencies().iter().filter(|dependency| dependency.name == subchart.name());
    let keys: Vec<_> = declared.map(|it| if it.alias.is_empty() { it.name.as_str() } else { &it.alias }).collect();
    if keys.is_empty() { vec![subchart.name()] } else { keys }
}

/// The chart's values, over those of its subcharts.
pub fn all_defaults(chart: &Chart) -> Values {
    let mut values = Values::new();
    for subchart in chart.subcharts() {
        let keys = keys_of_subchart(chart, subchart).into_iter();
        values.extend(keys.map(|key| (key.to_owned(), all_defaults(subchart).into())));
    }
    json::overlay(&mut values, chart.values());
    values
}

pub struct LoadedChart {
    pub helm: Chart,
    pub crds: ChartCrds,
}

impl LoadedChart {
    pub fn new(helm: Chart) -> Self {
        Self { crds: ChartCrds::of(&helm), helm }
    }

    pub fn label_for(chart_name: &str) -> String {
        let allowed = chart_name.chars().map(|c| if c.is_ascii_alphanumeric() || "-_.".contains(c) { c } else { '-' });
        allowed.take(63).collect::<String>().trim_matches(|c: char| !c.is_ascii_alphanumeric()).to_owned()
    }
}

/// The kinds that the `crds/` folders of a chart and its subcharts define. These files can hold megabytes, so they are
/// not parsed again for a release whose kinds exist already.
#[derive(Default)]
pub struct ChartCrds {
    /// By the digest of the file. A file that is invalid, or holds anything but CRDs, has no entry.
    kinds: HashMap<[u8; 32], Vec<Arc<ApiResource>>>,
}

impl ChartCrds {
    fn of(chart: &Chart) -> Self {
        let mut crds = Self::default();
        for file in chart.crds() {
            let Ok(documents) = manifest::parse(&file.read().text, "") else { continue };
            if documents.iter().all(|document| !document.defines.is_empty()) {
                let kinds = documents.into_iter().flat_map(|document| document.defines).collect();
                crds.kinds.insert(file.digest(), kinds);
            }
        }
        for subchart in chart.subcharts() {
            crds.kinds.extend(Self::of(subchart).kinds);
        }
        crds
    }

    /// Every kind that the chart can define, whichever subcharts are enabled.
    pub fn kinds(&self) -> impl Iterator<Item = &Arc<ApiResource>> {
        self.kinds.values().flatten()
    }

    /// Whether `object` is one of these CRDs.
    pub fn includes(&self, object: &ObjectRef) -> bool {
        let is_named = |kind: &Arc<ApiResource>| object.name == format!("{}.{}", kind.plural, kind.group());
        object.resource.kind == "CustomResourceDefinition" && self.kinds().any(is_named)
    }

    /// The files that may hold a document which must be applied under `policy`.
    pub fn files_to_read<'f>(&self, files: &'f [CrdFile], policy: CrdPolicy, catalog: &Catalog) -> Vec<&'f CrdFile> {
        let can_skip = |file: &CrdFile| {
            policy == CrdPolicy::Skip
                || self.kinds.get(&file.digest()).is_some_and(|kinds| stay(kinds, policy, catalog))
        };
        files.iter().filter(|file| !can_skip(file)).collect()
    }

    /// Whether a document from one of those files must be applied.
    pub fn must_apply(document: &Document, policy: CrdPolicy, catalog: &Catalog) -> bool {
        document.defines.is_empty() || !stay(&document.defines, policy, catalog)
    }
}

/// Whether the CRDs of these kinds stay as they are. Discovery says which exist, because the role that operator-sdk
/// scaffolds cannot read CRDs.
fn stay(kinds: &[Arc<ApiResource>], policy: CrdPolicy, catalog: &Catalog) -> bool {
    policy == CrdPolicy::Create && kinds.iter().all(|kind| catalog.find_any(&kind.api_version, &kind.kind).is_some())
}
