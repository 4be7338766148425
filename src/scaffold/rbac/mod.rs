//! The rights that the operator needs to release a chart, worked out with no cluster.

mod kinds;
mod rules;
mod scan;

use std::collections::{BTreeMap, BTreeSet};

use helm_chart::{Chart, Rendered, yaml};
use serde_json::Value;

use crate::watches::TestPolicy;
pub use rules::{Rules, Verb};
use scan::{Helpers, Mention, Purpose, Template};

const RBAC: &str = "rbac.authorization.k8s.io";

/// What a chart can ask of the API server, whatever its values.
#[derive(Default)]
pub struct Needs {
    pub rules: Rules,
    /// Templates with a kind or a group that could not be worked out, each with the first such line.
    pub unknown: BTreeMap<String, usize>,
    /// The plural of each group and kind that the chart defines itself.
    defined: BTreeMap<(String, String), String>,
}

/// What the operator applies of a chart, beside its objects and its other hooks.
#[derive(Clone, Copy)]
pub struct Applied {
    pub crds: bool,
    pub tests: TestPolicy,
}

impl Needs {
    /// What it takes to apply `renders`, and nothing else.
    pub fn of_renders(chart: &Chart, renders: &[Rendered], applied: Applied) -> Self {
        let mut charts = Vec::new();
        collect(chart, String::new(), &mut charts);
        let texts = renders.iter().flat_map(|rendered| {
            let hooks = rendered.hooks.iter().filter(|hook| applied.tests.runs(&hook.events));
            hooks.map(|hook| hook.manifest.as_str()).chain([rendered.manifest.as_str()])
        });
        let objects: Vec<_> = texts.flat_map(objects).collect();

        let mut needs = Self::default();
        let crd_files =
            charts.iter().flat_map(|(_, chart)| chart.files()).filter(|(name, _)| name.starts_with("crds/"));
        for crd in crd_files.flat_map(|(_, bytes)| self::objects(&String::from_utf8_lossy(bytes))) {
            needs.learn(&crd);
            if let Some((group, kind)) = type_of(&crd).filter(|_| applied.crds) {
                needs.grant(group, kind, Verb::KEEP);
            }
        }
        objects.iter().for_each(|object| needs.learn(object));
        for object in &objects {
            if let Some((group, kind)) = type_of(object) {
                let names_cluster_role = object["roleRef"]["kind"] == "ClusterRole";
                needs.add(group, kind, Purpose::Object { names_cluster_role });
            }
        }

        needs
    }

    /// Reads every template, and adds what `renders` made, which covers objects that only a render can show.
    pub fn of(chart: &Chart, renders: &[Rendered], applied: Applied) -> Self {
        let mut needs = Self::of_renders(chart, renders, applied);
        let mut charts = Vec::new();
        collect(chart, String::new(), &mut charts);
        let sources =
            charts.iter().flat_map(|(prefix, chart)| chart.templates().map(move |file| (prefix, chart, file)));
        let templates: Vec<_> = sources
            .map(|(prefix, chart, (name, text))| {
                (format!("{prefix}{name}"), chart, Template::new(&String::from_utf8_lossy(text)))
            })
            .collect();
        let mut helpers = Helpers::default();
        // A parent's definition wins over its subchart's.
        templates.iter().rev().for_each(|(_, _, template)| helpers.add(template));
        for (path, chart, template) in &templates {
            for mention in template.mentions(path, &helpers, chart.values(), applied.tests) {
                needs.add_mention(path, &mention);
            }
        }
        needs
    }

    fn learn(&mut self, object: &Value) {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
        if object["kind"] == "CustomResourceDefinition"
            && let [Some(group), Some(kind), Some(plural)] =
                ["/spec/group", "/spec/names/kind", "/spec/names/plural"].map(text)
        {
            self.defined.insert((group, kind), plural);
        }
    }

    fn add_mention(&mut self, path: &str, mention: &Mention) {
        let mut kinds: Vec<_> = mention.kinds.iter().map(String::as_str).collect();
        if kinds.is_empty() {
            kinds = mention.groups.iter().flat_map(|group| kinds::interchangeable_in(group)).collect();
        }
        if kinds.is_empty() {
            self.unknown.entry(path.to_owned()).or_insert(mention.line);
        }
        for kind in kinds {
            let groups = self.groups_of(kind, &mention.groups);
            if groups.is_empty() {
                self.unknown.entry(path.to_owned()).or_insert(mention.line);
            }
            groups.iter().for_each(|group| self.add(group, kind, mention.purpose));
        }
    }

    fn groups_of(&self, kind: &str, written: &BTreeSet<String>) -> Vec<String> {
        let defined = self.defined.keys().filter(|(_, defined)| defined == kind).map(|(group, _)| group.as_str());
        let known: Vec<_> = kinds::built_in_group(kind).into_iter().chain(defined).map(str::to_owned).collect();
        // Where a template offers several groups, the others are for clusters of long ago, or for another kind.
        match known.iter().find(|group| written.contains(*group)) {
            Some(group) => vec![group.clone()],
            None if written.is_empty() => known,
            None => written.iter().cloned().collect(),
        }
    }

    fn add(&mut self, group: &str, kind: &str, purpose: Purpose) {
        let Purpose::Object { names_cluster_role } = purpose else { return self.grant(group, kind, Verb::LOOK_UP) };
        self.grant(group, kind, Verb::MANAGE);
        // Kubernetes lets nobody hand out rights that they lack, short of these two verbs. Holding the rights
        // themselves is no way out: what a chart's roles contain depends on the values.
        match (group, kind) {
            (RBAC, "Role" | "ClusterRole") => self.grant(RBAC, kind, &[Verb::Escalate]),
            (RBAC, "ClusterRoleBinding") => self.grant(RBAC, "ClusterRole", &[Verb::Bind]),
            (RBAC, "RoleBinding") => {
                self.grant(RBAC, "Role", &[Verb::Bind]);
                if names_cluster_role {
                    self.grant(RBAC, "ClusterRole", &[Verb::Bind]);
                }
            }
            _ => {}
        }
    }

    fn grant(&mut self, group: &str, kind: &str, verbs: &[Verb]) {
        let defined = self.defined.get(&(group.to_owned(), kind.to_owned())).cloned();
        let resource = defined.unwrap_or_else(|| kinds::regular_plural(kind));
        // A chart must not get a wildcard into the role by calling a kind `*`.
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
        if is_name(group) && is_name(&resource) {
            self.rules.add(group, &resource, verbs);
        }
    }
}

/// The chart and all below it, each with its path from the top one.
fn collect<'a>(chart: &'a Chart, prefix: String, charts: &mut Vec<(String, &'a Chart)>) {
    charts.push((prefix.clone(), chart));
    for subchart in chart.subcharts() {
        collect(subchart, format!("{prefix}charts/{}/", subchart.name()), charts);
    }
}

/// A text that is not YAML has no objects to grant rights for; installing it will report the fault.
fn objects(text: &str) -> Vec<Value> {
    let unlist = |mut document: Value| match document.get_mut("items").map(Value::take) {
        Some(Value::Array(items)) => items,
        _ => vec![document],
    };
    yaml::documents(text).unwrap_or_default().into_iter().flat_map(unlist).collect()
}

fn type_of(object: &Value) -> Option<(&str, &str)> {
    let group = object["apiVersion"].as_str()?.rsplit_once('/').map_or("", |(group, _)| group);
    Some((group, object["kind"].as_str().filter(|kind| !kind.ends_with("List"))?))
}
