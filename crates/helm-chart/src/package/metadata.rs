//! `Chart.yaml`, and the `requirements.yaml` of older charts.

use std::collections::HashSet;

use go_template::strconv::is_print;
use sprig::semver::{Constraints, Version};

use crate::Error;
use crate::values::Import;
use crate::yaml::{self, Misfit, Node};

/// A list that is `None` was left out, which templates can tell from an empty one.
#[derive(Debug, Clone, Default)]
pub(crate) struct Metadata {
    pub(crate) name: String,
    pub(crate) home: String,
    pub(crate) sources: Option<Vec<String>>,
    pub(crate) version: String,
    pub(crate) description: String,
    pub(crate) keywords: Option<Vec<String>>,
    pub(crate) maintainers: Option<Vec<Maintainer>>,
    pub(crate) icon: String,
    pub(crate) api_version: String,
    pub(crate) condition: String,
    pub(crate) tags: String,
    pub(crate) app_version: String,
    pub(crate) deprecated: bool,
    pub(crate) annotations: Option<Vec<(String, String)>>,
    pub(crate) kube_version: String,
    pub(crate) dependencies: Option<Vec<Dependency>>,
    pub(crate) chart_type: String,
}

#[derive(Debug, Clone)]
pub(crate) struct Maintainer {
    pub(crate) name: String,
    pub(crate) email: String,
    pub(crate) url: String,
}

/// A subchart as its parent declares it. Whatever was left out is empty.
#[derive(Debug, Clone)]
pub struct Dependency {
    /// The name of the chart.
    pub name: String,
    /// A constraint on its version.
    pub version: String,
    /// Where it can be fetched.
    pub repository: String,
    /// Paths of values, with commas between them. The first that holds a boolean turns the subchart on or off.
    pub condition: String,
    /// Keys of the value `tags` that turn it on or off.
    pub tags: Vec<String>,
    /// The name that it goes by in this parent.
    pub alias: String,
    pub(crate) enabled: bool,
    pub(crate) imports: Vec<Import>,
}

/// A file's path, for messages, and its content.
type Source<'a> = (String, &'a [u8]);

impl Metadata {
    pub(super) fn read(chart_file: Source, requirements: Option<Source>) -> Result<Self, Error> {
        let mut metadata = yaml::read_mapping(&chart_file.0, chart_file.1, Self::from_node)?;
        if let Some((path, bytes)) = &requirements
            && let Some(dependencies) =
                yaml::read_mapping(path, bytes, |root| root.list_field("dependencies", Dependency::from_node))?
        {
            metadata.dependencies = Some(dependencies);
        }
        if let Some((key, problem)) = metadata.fault() {
            let (path, bytes) = requirements.filter(|_| key == "dependencies").unwrap_or(chart_file);
            let line = yaml::text(bytes).ok().and_then(|text| yaml::line_of(&text, &[key]));
            return Err(Error::at_line(path, bytes, line.unwrap_or(1), problem));
        }
        Ok(metadata)
    }

    pub(crate) fn is_library(&self) -> bool {
        self.chart_type == "library"
    }

    fn from_node(root: Node) -> Result<Self, Misfit> {
        let annotations = root.text_map_field("annotations")?;
        Ok(Self {
            name: clean_field(root, "name")?,
            home: clean_field(root, "home")?,
            sources: clean_list(root, "sources")?,
            version: root.text_field("version")?.into(),
            description: clean_field(root, "description")?,
            keywords: clean_list(root, "keywords")?,
            maintainers: root.list_field("maintainers", Maintainer::from_node)?,
            icon: clean_field(root, "icon")?,
            api_version: Some(root.text_field("apiVersion")?)
                .filter(|it| !it.is_empty())
                .map_or("v1".into(), Into::into),
            condition: clean_field(root, "condition")?,
            tags: clean_field(root, "tags")?,
            app_version: clean_field(root, "appVersion")?,
            deprecated: root.bool_field("deprecated")?,
            annotations: annotations.map(|it| it.into_iter().map(|(key, value)| (key.into(), value.into())).collect()),
            kube_version: clean_field(root, "kubeVersion")?,
            dependencies: root.list_field("dependencies", Dependency::from_node)?,
            chart_type: root.text_field("type")?.into(),
        })
    }

    /// The key under which something is wrong, and what.
    fn fault(&self) -> Option<(&'static str, String)> {
        let Self { name, version, .. } = self;
        let mut seen = HashSet::new();
        let dependencies = || self.dependencies.iter().flatten();
        let is_alias = |alias: &str| alias.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        Some(if name.is_empty() {
            ("name", "name is required".into())
        } else if name.contains('/') {
            ("name", format!("name {name:?} is invalid: it has a slash"))
        } else if version.is_empty() {
            ("version", "version is required".into())
        } else if Version::parse(version).is_err() {
            ("version", format!("version {version:?} is invalid: expected a version such as 1.2.3"))
        } else if !matches!(self.chart_type.as_str(), "" | "application" | "library") {
            ("type", "type must be application or library".into())
        } else if let Some(dependency) = dependencies().find(|dependency| !is_alias(&dependency.alias)) {
            ("dependencies", format!("dependency {:?} has disallowed characters in the alias", dependency.name))
        } else {
            let twice = dependencies().map(Dependency::local_name).find(|name| !seen.insert(*name))?;
            ("dependencies", format!("more than one dependency with name or alias {twice:?}"))
        })
    }
}

impl Maintainer {
    fn from_node(node: Node) -> Result<Self, Misfit> {
        if !node.is_mapping() {
            return Err(node.misfit("a maintainer", "a map"));
        }
        Ok(Self {
            name: clean_field(node, "name")?,
            email: clean_field(node, "email")?,
            url: clean_field(node, "url")?,
        })
    }
}

impl Dependency {
    /// The alias if there is one, else the name.
    pub(crate) fn local_name(&self) -> &str {
        if self.alias.is_empty() { &self.name } else { &self.alias }
    }

    fn from_node(node: Node) -> Result<Self, Misfit> {
        if !node.is_mapping() {
            return Err(node.misfit("a dependency", "a map"));
        }
        let imports = node.list_field("import-values", |item| Ok(read_import(item)))?;
        Ok(Self {
            name: clean_field(node, "name")?,
            version: clean_field(node, "version")?,
            repository: clean_field(node, "repository")?,
            condition: clean_field(node, "condition")?,
            tags: clean_list(node, "tags")?.unwrap_or_default(),
            alias: node.text_field("alias")?.into(),
            enabled: node.bool_field("enabled")?,
            imports: imports.into_iter().flatten().flatten().collect(),
        })
    }
}

/// Whether `version` meets a constraint such as `^1.2` or `>=1.20-0`. If either is malformed, it does not.
pub fn version_matches(constraint: &str, version: &str) -> bool {
    matches!((Constraints::parse(constraint), Version::parse(version)), (Ok(wanted), Ok(version)) if wanted.matches(&version))
}

fn read_import(node: Node) -> Option<Import> {
    let path = |key| node.field(key).and_then(Node::as_text).map_or("<nil>".into(), Into::into);
    match node.kind() {
        "object" => Some(Import { child: path("child"), parent: path("parent") }),
        "string" => Some(Import { child: format!("exports.{}", node.as_text()?), parent: ".".into() }),
        _ => None,
    }
}

fn clean_field(node: Node, name: &str) -> Result<String, Misfit> {
    node.text_field(name).map(|text| clean(&text))
}

fn clean_list(node: Node, name: &str) -> Result<Option<Vec<String>>, Misfit> {
    node.list_field(name, |item| item.expect_text(name).map(|text| clean(&text)))
}

/// Helm turns any white space into a space, and drops what cannot be printed.
fn clean(text: &str) -> String {
    text.chars()
        .map(|character| if character.is_whitespace() { ' ' } else { character })
        .filter(|&it| is_print(it))
        .collect()
}
