//! All that renders with the same subcharts have in common.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use go_template::{File, Map, Str, Templates, Value};

use super::footprint::Footprint;
use super::record::{RecordedChart, StoredChart};
use super::tree::{Instance, Selection, is_partial};
use super::{CrdFile, files, objects};
use crate::package::{Metadata, Package};
use crate::values::{self, Layer};
use crate::version::Aliases;
use crate::{Dependency, Error, HelmVersion, functions};

/// Limits grow with the chart, which the operator's author chose, and not with the values, which anyone may write.
const BASE_OUTPUT: usize = 8 << 20;
const BASE_OBJECTS: usize = 24 << 20;

pub(super) struct Plan {
    pub(super) helm: HelmVersion,
    /// The charts that take part, each before its subcharts.
    pub(super) members: Vec<Member>,
    pub(super) layer: Layer,
    pub(super) templates: Templates,
    /// The templates to run, in Helm's order, which shows when one of them changes the values.
    pub(super) jobs: Vec<Job>,
    pub(super) crds: Vec<CrdFile>,
    pub(super) limits: Limits,
    /// The top chart's.
    metadata: Metadata,
    chart_json: OnceLock<Arc<str>>,
    stored_chart: OnceLock<StoredChart>,
}

pub(super) struct Member {
    package: Arc<Package>,
    pub(super) name: String,
    /// An index into the plan's members.
    pub(super) parent: Option<usize>,
    /// `.Chart` and `.Files`. A render takes a copy of what templates could change.
    pub(super) chart: Value,
    pub(super) files: Value,
    base_path: Str,
}

pub(super) struct Job {
    pub(super) path: String,
    pub(super) member: usize,
    /// `.Template`, of which each render takes a copy.
    pub(super) template: Map,
}

pub(super) struct Limits {
    pub(super) evaluation: go_template::Limits,
    /// The bytes that all templates together may print.
    pub(super) output: usize,
    /// The bytes that the printed documents may take once loaded.
    pub(super) objects: usize,
}

impl Limits {
    fn for_chart_size(size: usize) -> Self {
        let base = go_template::Limits::default();
        Self {
            evaluation: go_template::Limits { memory: base.memory + 2 * size, steps: base.steps + size as u64 },
            output: BASE_OUTPUT + 2 * size,
            objects: BASE_OBJECTS + 4 * size,
        }
    }
}

impl Plan {
    pub(super) fn new(root: &Instance, selection: &Selection) -> Result<Self, Error> {
        let helm = root.package.helm;
        let mut planner = Planner::default();
        let (layer, metadata) = planner.add(root, selection, None)?;

        // Of two definitions with one name the later counts, so a parent's beats a subchart's.
        planner.files.sort_by_cached_key(|&(path, _, member)| Reverse((path.matches('/').count(), path, member)));
        let mut templates = Templates::new(functions::of(helm));
        planner.files.iter().for_each(|(_, file, _)| templates.add(file));
        let jobs = planner.files.iter().filter(|(path, ..)| !is_partial(path));
        let jobs = jobs.map(|&(path, _, member)| {
            let template = objects::template(path, &planner.members[member].base_path, helm);
            Job { path: path.to_owned(), member, template }
        });
        let mut jobs: Vec<_> = jobs.collect();
        jobs.dedup_by(|a, b| a.path == b.path);

        let files = planner.members.iter().flat_map(|member| &member.package.files);
        Ok(Self {
            helm,
            limits: Limits::for_chart_size(files.map(|(_, content)| content.len()).sum()),
            members: planner.members,
            crds: planner.crds,
            layer,
            templates,
            jobs,
            metadata,
            chart_json: OnceLock::new(),
            stored_chart: OnceLock::new(),
        })
    }

    pub(super) fn chart_json(&self) -> Arc<str> {
        Arc::clone(self.chart_json.get_or_init(|| self.recorded_chart().to_json()))
    }

    pub(super) fn stored_chart(&self) -> StoredChart {
        self.stored_chart.get_or_init(|| self.recorded_chart().compress()).clone()
    }

    fn recorded_chart(&self) -> RecordedChart<'_> {
        RecordedChart { package: &self.members[0].package, metadata: &self.metadata, defaults: self.layer.defaults() }
    }

    pub(super) fn check_schemas(&self) -> Result<(), Error> {
        self.members.iter().try_for_each(|member| member.package.schema(&self.members[0].package).map(drop))
    }

    /// Holds the coalesced values against every member's schema.
    pub(super) fn validate(&self, values: &Map, footprint: &Footprint) -> Result<(), Error> {
        let (mut scopes, mut violations) = (Vec::<Map>::new(), Vec::new());
        for member in &self.members {
            let own = match member.parent {
                Some(parent) => {
                    scopes[parent].get(&member.name).and_then(|own| own.as_map().cloned()).unwrap_or_default()
                }
                None => values.clone(),
            };
            if let Some(schema) = member.package.schema(&self.members[0].package)? {
                violations.extend(schema.violations(&member.name, &own, |bytes| footprint.reserve(bytes))?);
            }
            scopes.push(own);
        }
        if violations.is_empty() { Ok(()) } else { Err(Error::schema(violations)) }
    }
}

#[derive(Default)]
struct Planner<'a> {
    members: Vec<Member>,
    files: Vec<(&'a str, &'a File, usize)>,
    crds: Vec<CrdFile>,
    imported: HashSet<(*const Package, String)>,
}

impl<'a> Planner<'a> {
    fn add(
        &mut self,
        instance: &'a Instance,
        selection: &Selection,
        parent: Option<usize>,
    ) -> Result<(Layer, Metadata), Error> {
        let (index, package) = (self.members.len(), &instance.package);
        let mut metadata = resolved_metadata(instance, selection);
        // Helm 3 uses up a dependency's `import-values`, so under a second alias of its parent it imports nothing.
        let is_shared = package.helm.behaviour().aliases == Aliases::ShareTheChart;
        for dependency in metadata.dependencies.iter_mut().flatten() {
            if is_shared && !self.imported.insert((Arc::as_ptr(package), dependency.name.clone())) {
                dependency.imports.clear();
            }
        }
        self.members.push(Member {
            package: Arc::clone(package),
            name: instance.name.clone(),
            parent,
            chart: objects::chart(&metadata, parent.is_none(), package.helm),
            files: files::new(Arc::clone(package)),
            base_path: format!("{}/templates", instance.path).into(),
        });
        self.files.extend(instance.templates()?.iter().map(|(path, file)| (path.as_str(), file, index)));
        let crds = package.crds().map(|(name, text)| CrdFile::new(format!("{}/{name}", instance.path).into(), text));
        self.crds.extend(crds);

        let children = instance.enabled_children(&selection.disabled).zip(&selection.children);
        let children = children.map(|(child, selection)| Ok(self.add(child, selection, Some(index))?.0));
        let children = children.collect::<Result<_, Error>>()?;
        let mut layer = Layer::new(&instance.name, package.defaults.clone(), children, package.helm);
        if let Some(dependencies) = &metadata.dependencies {
            let imports = dependencies.iter().flat_map(|it| it.imports.iter().map(|import| (it.name.as_str(), import)));
            let defaults = values::import(&layer, imports)?;
            layer = layer.with_defaults(defaults);
        }
        Ok((layer, metadata))
    }
}

/// The metadata as templates and the record show it: with aliases for names, and only the dependencies in use.
fn resolved_metadata(instance: &Instance, selection: &Selection) -> Metadata {
    let mut metadata = Metadata { name: instance.name.clone(), ..instance.package.metadata.clone() };
    if instance.resolves {
        let declared = metadata.dependencies.into_iter().flatten();
        let renamed = declared.map(|it| Dependency { name: it.local_name().to_owned(), enabled: true, ..it });
        let used: Vec<_> = renamed.filter(|it| !selection.disabled.contains(&it.name)).collect();
        metadata.dependencies = Some(used).filter(|used| !used.is_empty());
    }
    metadata
}
