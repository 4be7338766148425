//! The CustomResourceDefinition of a kind, and a sample resource.

mod comments;
mod fit;
mod merge;
mod schema;

use helm_chart::yaml;
use serde_json::Value;

pub use fit::misfits;
pub use schema::Values;

use super::names::Api;
use super::{templates, text};

/// A client-side `kubectl apply`, as Argo CD does by default, copies an object into an annotation of at most 256 KiB.
const LARGEST_CRD: usize = 250_000;

/// What the first version may take, which leaves the top levels of a second one some room.
const LARGEST_SPEC: usize = 200_000;

/// One entry of a CRD's `spec.versions`.
pub struct Version {
    pub yaml: String,
    /// Whether the deepest keys had to be left undescribed.
    pub abridged: bool,
}

/// `existing` is the CRD that this version joins, if it is not the first. The stored version stays the same.
pub fn version(api: &Api, values: &[Values], existing: Option<&Value>) -> Version {
    let entry = |spec: &Value| {
        let mut context = templates::api_context(api);
        context.insert("storage", &existing.is_none());
        context.insert("spec", text::indent(&yaml::to_string(spec), 10).trim_end());
        templates::render(include_str!("../templates/crd-version.yaml.tera"), &context)
    };
    let taken = existing.map_or(0, |crd| crd.to_string().len()) + entry(&Value::Null).len();
    let (spec, abridged) = schema::spec(values, LARGEST_CRD.saturating_sub(taken).min(LARGEST_SPEC));
    Version { yaml: entry(&spec), abridged }
}

/// What `update api` makes of the `spec` in one of a CRD's versions.
pub struct UpdatedSpec {
    /// The keys that lead to it in the CRD.
    pub path: Vec<String>,
    pub schema: Value,
    /// The changes that could refuse existing resources.
    pub risks: Vec<String>,
}

/// The specs of `crd` that change if it is to cover `charts`. `earlier` are charts that it may have been generated from.
pub fn updated_specs(crd: &Value, charts: &[Values], earlier: &[Values]) -> Vec<UpdatedSpec> {
    let mut size = crd.to_string().len();
    let mut updated = Vec::new();
    for (index, version) in crd["spec"]["versions"].as_array().into_iter().flatten().enumerate() {
        let Some(old) = version.pointer("/schema/openAPIV3Schema/properties/spec") else { continue };
        size -= old.to_string().len();
        let budget = LARGEST_CRD.saturating_sub(size).min(LARGEST_SPEC);
        let generate = |values: &[Values]| schema::spec(values, budget).0;
        let bases: Vec<Value> = earlier.chunks(1).chain(charts.chunks(1)).map(generate).collect();
        let mut risks = Vec::new();
        let schema = merge::merge(old, &generate(charts), &bases.iter().collect::<Vec<_>>(), "spec", &mut risks);
        size += schema.to_string().len();
        if schema != *old {
            let path = ["spec", "versions", &index.to_string(), "schema", "openAPIV3Schema", "properties", "spec"];
            updated.push(UpdatedSpec { path: path.map(str::to_owned).into(), schema, risks });
        }
    }
    updated
}

pub fn definition(api: &Api, version: &Version) -> String {
    let head = templates::render(include_str!("../templates/crd.yaml.tera"), &templates::api_context(api));
    head + &text::indent(&version.yaml, 2)
}

/// A resource whose `spec` is the chart's values.yaml, comments and all.
pub fn sample(api: &Api, values: &Values) -> String {
    let head = templates::render(include_str!("../templates/sample.yaml.tera"), &templates::api_context(api));
    if values.defaults.as_object().is_none_or(|defaults| defaults.is_empty()) {
        return head + "spec: {}\n";
    }
    let is_marker = |line: &str| matches!(line.split('#').next().unwrap_or_default().trim_end(), "---" | "...");
    let body: String = values.text.split_inclusive('\n').filter(|line| !is_marker(line)).collect();
    let with = |spec: &str| format!("{head}spec:\n{}", text::indent(spec, 2));
    let commented = with(&body);
    // Indenting can change a text's meaning: one with directives or a second document, for example.
    if yaml::parse(&commented).is_ok_and(|sample| sample["spec"] == values.defaults) {
        commented
    } else {
        with(&yaml::to_string(&values.defaults))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample_of(text: &str) -> String {
        let api = Api::new("demo", "example.com", "v1", "No").unwrap();
        sample(&api, &Values { defaults: yaml::parse(text).unwrap(), text: text.into(), schema: Value::Null })
    }

    #[test]
    fn the_sample_keeps_comments() {
        assert!(sample_of("---\n# Why.\na: 1\n").ends_with("spec:\n  # Why.\n  a: 1\n"));
    }

    #[test]
    fn the_sample_has_the_defaults_even_where_the_text_cannot_be_indented() {
        for text in ["a: 1\n---\nb: 2\n", "%YAML 1.1\n---\na: 1\n", "a: |\n  no final newline"] {
            let sample = yaml::parse(&sample_of(text)).unwrap();
            assert_eq!((&sample["kind"], &sample["spec"]), (&"No".into(), &yaml::parse(text).unwrap()));
        }
    }
}
