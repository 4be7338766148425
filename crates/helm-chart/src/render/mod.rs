//! One render, from a request to manifests.
//!
//! The values decide which subcharts take part ([`tree`]). All that follows from that choice alone is prepared once
//! and kept ([`plan`]). What is left for each render is to merge the values and run the templates ([`engine`]).

mod capabilities;
mod crd;
mod engine;
mod files;
mod footprint;
mod lookup;
mod objects;
mod plan;
mod print;
mod record;
mod tree;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};

use go_template::Map;

pub use crd::{Crd, CrdFile};
use engine::Output;
use footprint::Footprint;
use plan::Plan;
pub use print::{Parts, TemplateOptions};
pub use record::StoredChart;
use tree::{Instance, Selection};

use crate::manifest::{self, Memo, Sorter};
use crate::package::Package;
use crate::{Capabilities, Error, Hook, Host, Values, values, version_matches};

/// Plans are kept for this many combinations of subcharts. Each holds a copy of the chart for the release record.
const MAX_PLANS: usize = 4;

/// Any template whose name ends like this is kept out of the manifest.
const NOTES: &str = "NOTES.txt";

/// What to render a chart with.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// `.Release`.
    pub release: &'a Release,
    /// The values that are laid over the chart's defaults.
    pub values: &'a Values,
    /// `.Capabilities`.
    pub capabilities: &'a Capabilities,
    /// The source of lookups, time and randomness.
    pub host: &'a dyn Host,
}

/// What templates see as `.Release`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Release {
    /// The release's name.
    pub name: String,
    /// The release's namespace.
    pub namespace: String,
    /// The revision that is being made, from 1.
    pub revision: u32,
    /// Whether this is an install rather than an upgrade.
    pub is_install: bool,
}

/// The result of a render.
#[derive(Debug, Clone)]
pub struct Rendered {
    /// Every document but hooks, in the order of installation, as Helm's release record holds them.
    pub manifest: String,
    /// The hooks, ordered by kind.
    pub hooks: Vec<Hook>,
    /// The top chart's `NOTES.txt`.
    pub notes: String,
    /// The files under `crds/` of every chart that took part.
    pub crds: Vec<Crd>,
    /// What the templates asked of the world.
    pub consulted: Consulted,
    /// The JSON for the `chart` field of Helm's release record. Renders that use the same subcharts share it.
    pub stored_chart: Arc<str>,
}

/// As [`Rendered`], with the CRDs and the chart's JSON left as the chart holds them.
#[derive(Debug, Clone)]
pub struct RenderedRelease {
    /// Every document but hooks, in the order of installation, as Helm's release record holds them.
    pub manifest: String,
    /// The hooks, ordered by kind.
    pub hooks: Vec<Hook>,
    /// The top chart's `NOTES.txt`.
    pub notes: String,
    /// The files under `crds/` of every chart that took part, with paths as in [`Crd::path`].
    pub crds: Vec<CrdFile>,
    /// What the templates asked of the world.
    pub consulted: Consulted,
    /// The `chart` field of Helm's release record. Renders that use the same subcharts share it.
    pub stored_chart: StoredChart,
}

/// What the templates make of one release.
struct Documents {
    manifest: String,
    hooks: Vec<Hook>,
    notes: String,
    consulted: Consulted,
}

/// Whether the values are held against the charts' schemas.
#[derive(Clone, Copy, PartialEq)]
enum Validation {
    Schemas,
    Skip,
}

/// The inputs of a render beyond the chart, the values and lookups: what could make the next one differ.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Consulted {
    /// A template read the cluster's version.
    pub kube_version: bool,
    /// The questions put to `.Capabilities.APIVersions.Has`, with their answers.
    pub api_versions: BTreeMap<String, bool>,
    /// A template took the list of APIs for something other than `Has`.
    pub all_api_versions: bool,
    /// A template drew random bytes or made a key.
    pub randomness: bool,
    /// A template read the clock.
    pub clock: bool,
}

/// What the renders of one chart share.
pub(crate) struct Renderer {
    root: Instance,
    /// The most recently used comes first.
    plans: Mutex<VecDeque<(Selection, Arc<Plan>)>>,
    memo: Memo,
}

impl Renderer {
    pub(crate) fn new(package: &Arc<Package>) -> Result<Self, Error> {
        if package.metadata.is_library() {
            return Err(Error::invalid(format!(
                "{} is a library chart, which is not installable",
                package.metadata.name
            )));
        }
        Ok(Self { root: Instance::root(package)?, plans: Mutex::default(), memo: Memo::default() })
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.plan(&Map::new())?.check_schemas()
    }

    pub(crate) fn render(&self, request: &Request) -> Result<Rendered, Error> {
        let (plan, Documents { manifest, hooks, notes, consulted }) = self.documents(request)?;
        let crds = plan.crds.iter().map(CrdFile::read).collect();
        Ok(Rendered { manifest, hooks, notes, crds, consulted, stored_chart: plan.chart_json() })
    }

    pub(crate) fn render_release(&self, request: &Request) -> Result<RenderedRelease, Error> {
        let (plan, Documents { manifest, hooks, notes, consulted }) = self.documents(request)?;
        let crds = plan.crds.clone();
        Ok(RenderedRelease { manifest, hooks, notes, crds, consulted, stored_chart: plan.stored_chart() })
    }

    fn documents(&self, request: &Request) -> Result<(Arc<Plan>, Documents), Error> {
        let footprint = Footprint::new(request.host);
        let (plan, values) = self.prepare(request, Validation::Schemas, &footprint)?;
        let output = engine::run(&plan, values, request, &footprint)?;
        let (resources, hooks) = sort(&plan, &output, &footprint, Some(&self.memo))?.finish();
        let mut manifest = String::new();
        manifest::append(&mut manifest, resources.into_iter());
        let notes_path = format!("{}/templates/{NOTES}", self.root.path);
        let notes = output.texts.iter().find(|(path, _)| *path == notes_path).map(|(_, text)| text.to_string());
        let documents = Documents { manifest, hooks, notes: notes.unwrap_or_default(), consulted: output.consulted };
        Ok((Arc::clone(&plan), documents))
    }

    /// The plan for a request, and its complete and valid values.
    fn prepare(
        &self,
        request: &Request,
        validation: Validation,
        footprint: &Footprint,
    ) -> Result<(Arc<Plan>, Map), Error> {
        footprint.reserve(values::size_as_map(request.values))?;
        let values = values::map_from_json(request.values)?;
        let plan = self.plan(&values)?;
        plan.layer.coalesce(&values)?;
        if validation == Validation::Schemas {
            plan.validate(&values, footprint)?;
        }
        let (wanted, found) = (&self.root.package.metadata.kube_version, request.capabilities.comparable_version());
        if !wanted.is_empty() && !version_matches(wanted, found) {
            let message = format!("chart requires kubeVersion: {wanted} which is incompatible with Kubernetes {found}");
            return Err(Error::invalid(message));
        }
        Ok((plan, values))
    }

    fn plan(&self, values: &Map) -> Result<Arc<Plan>, Error> {
        let selection = self.root.select(values)?;
        // Planning under the lock keeps a burst of equal requests from each making a plan of their own.
        let mut plans = self.plans.lock().unwrap_or_else(PoisonError::into_inner);
        let plan = match plans.iter().position(|(known, _)| *known == selection).and_then(|index| plans.remove(index)) {
            Some((_, plan)) => plan,
            None => Arc::new(Plan::new(&self.root, &selection)?),
        };
        plans.truncate(MAX_PLANS - 1);
        plans.push_front((selection, Arc::clone(&plan)));
        Ok(plan)
    }
}

fn sort<'a>(
    plan: &Plan,
    output: &'a Output,
    footprint: &Footprint,
    memo: Option<&'a Memo>,
) -> Result<Sorter<'a>, Error> {
    let mut sorter = Sorter::new(plan.limits.objects, memo, plan.helm);
    for (path, text) in output.texts.iter().filter(|(path, _)| !path.ends_with(NOTES)) {
        sorter.add(path, text, &|bytes| footprint.reserve(bytes))?;
    }
    footprint.reserve(sorter.size() + sorter.manifest_len())?;
    Ok(sorter)
}
