//! Which subcharts a chart may use, under which names, and which of them a set of values turns on.

use std::sync::{Arc, OnceLock};

use go_template::{File, Map, Value};

use crate::functions;
use crate::package::Package;
use crate::values::{Layer, leaf, table};
use crate::version::Aliases;
use crate::{Dependency, Error, version_matches};

/// Aliases at several levels multiply.
const MAX_INSTANCES: usize = 2_000;

/// One use of a chart. A subchart with two aliases has two.
pub(super) struct Instance {
    pub(super) package: Arc<Package>,
    pub(super) name: String,
    /// As in `parent/charts/child`.
    pub(super) path: String,
    pub(super) children: Vec<Instance>,
    /// Whether aliases, conditions and tags count here. Helm stops looking below a chart that declares no dependencies.
    pub(super) resolves: bool,
    /// The defaults as conditions see them, with no aliases yet below the children.
    layer: Layer,
    templates: OnceLock<Result<Vec<(String, File)>, Error>>,
}

/// The names of the dependencies of a chart that are turned off, and the same for each child that is left.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Selection {
    pub(super) disabled: Vec<String>,
    pub(super) children: Vec<Selection>,
}

/// Where an instance stands in the tree.
struct Place<'a> {
    name: &'a str,
    path: String,
    /// The path with no aliases in it.
    home: String,
    resolves: bool,
    /// Whether its parent lists it as a dependency.
    is_declared: bool,
}

impl Instance {
    pub(super) fn root(package: &Arc<Package>) -> Result<Self, Error> {
        let name = &package.metadata.name;
        Self::new(
            package,
            Place { name, path: name.clone(), home: name.clone(), resolves: true, is_declared: false },
            &mut 0,
        )
    }

    fn new(package: &Arc<Package>, place: Place, count: &mut usize) -> Result<Self, Error> {
        let Place { name, path, home, resolves, is_declared } = place;
        *count += 1;
        if *count > MAX_INSTANCES {
            return Err(Error::invalid(format!("the chart uses more than {MAX_INSTANCES} subcharts")));
        }
        let declared = package.metadata.dependencies.as_deref().filter(|_| resolves);
        let fits = |dependency: &Dependency, subchart: &Package| {
            dependency.name == subchart.metadata.name
                && version_matches(&dependency.version, &subchart.metadata.version)
        };
        let dependencies = || declared.into_iter().flatten();
        let undeclared = package.subcharts.iter().filter(|subchart| !dependencies().any(|it| fits(it, subchart)));
        let members = undeclared.map(|subchart| (subchart.metadata.name.as_str(), subchart, false));
        let members = members.chain(dependencies().filter_map(|dependency| {
            Some((dependency.local_name(), package.subcharts.iter().find(|subchart| fits(dependency, subchart))?, true))
        }));

        let (mut children, mut layers) = (Vec::new(), Vec::new());
        let is_copy = is_declared && package.helm.behaviour().aliases == Aliases::CopyTheChart;
        for (name, subchart, is_declared) in members {
            // A chart that Helm neither looked into nor copied keeps its subcharts under its own name, whatever its alias.
            let path = format!("{}/charts/{name}", if declared.is_some() || is_copy { &path } else { &home });
            let home = format!("{home}/charts/{}", subchart.metadata.name);
            let place = Place { name, path, home, resolves: declared.is_some(), is_declared };
            children.push(Self::new(subchart, place, count)?);
            layers.push(unresolved_layer(subchart, name));
        }
        Ok(Self {
            package: Arc::clone(package),
            name: name.to_owned(),
            path,
            children,
            resolves: declared.is_some(),
            layer: Layer::new(name, package.defaults.clone(), layers, package.helm),
            templates: OnceLock::new(),
        })
    }

    pub(super) fn select(&self, values: &Map) -> Result<Selection, Error> {
        self.select_below(values, "")
    }

    /// `values` are always those of the top chart. Helm merges each subchart's defaults into their *top* level on the
    /// way down, which is how a subchart's own `tags` come to count, and reaches its conditions through `prefix`.
    fn select_below(&self, values: &Map, prefix: &str) -> Result<Selection, Error> {
        let mut values = values.clone();
        let mut disabled = Vec::new();
        if self.has_switches() {
            values = values.lazy_copy();
            self.layer.coalesce(&values)?;
            let off = self.dependencies().filter(|dependency| !is_enabled(dependency, &values, prefix));
            disabled.extend(off.map(|dependency| dependency.local_name().to_owned()));
        }
        let children = self
            .enabled_children(&disabled)
            .map(|child| child.select_below(&values, &format!("{prefix}{}.", child.name)));
        Ok(Selection { children: children.collect::<Result<_, _>>()?, disabled })
    }

    pub(super) fn enabled_children(&self, disabled: &[String]) -> impl Iterator<Item = &Instance> {
        self.children.iter().filter(|child| !disabled.contains(&child.name))
    }

    fn has_switches(&self) -> bool {
        self.dependencies().any(|dependency| !dependency.condition.is_empty() || !dependency.tags.is_empty())
            || self.children.iter().any(Self::has_switches)
    }

    fn dependencies(&self) -> impl Iterator<Item = &Dependency> {
        self.package.metadata.dependencies.iter().filter(|_| self.resolves).flatten()
    }

    /// The templates by their full paths. Those of a subchart that is never turned on are never parsed.
    pub(super) fn templates(&self) -> Result<&[(String, File)], Error> {
        let parse = || {
            let wanted =
                self.package.templates().filter(|(name, _)| !self.package.metadata.is_library() || is_partial(name));
            let parsed = wanted.map(|(name, text)| {
                let path = format!("{}/{name}", self.path);
                File::parse(&path, text.keep(), functions::of(self.package.helm))
                    .map(|file| (path, file))
                    .map_err(Error::template)
            });
            parsed.collect()
        };
        self.templates.get_or_init(parse).as_deref().map_err(Error::clone)
    }
}

/// Whether a template is only there to define others.
pub(super) fn is_partial(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with('_'))
}

fn unresolved_layer(package: &Package, name: &str) -> Layer {
    let children = package.subcharts.iter().map(|subchart| unresolved_layer(subchart, &subchart.metadata.name));
    Layer::new(name, package.defaults.clone(), children.collect(), package.helm)
}

/// A condition beats tags, and one true tag beats any false ones.
fn is_enabled(dependency: &Dependency, values: &Map, prefix: &str) -> bool {
    let boolean = |value| if let Some(Value::Bool(value)) = value { Some(value) } else { None };
    let mut conditions = dependency.condition.trim().split(',').filter(|path| !path.is_empty());
    let by_tags = || {
        let tags = table(values, "tags")?;
        dependency.tags.iter().filter_map(|tag| boolean(tags.get(tag))).max()
    };
    conditions.find_map(|path| boolean(leaf(values, &format!("{prefix}{path}")))).or_else(by_tags).unwrap_or(true)
}
