//! The CustomResourceDefinition of a kind, and a sample resource.

mod closed;
mod comments;
mod fit;
mod limits;
mod merge;
mod schema;
mod update;
mod values;

use helm_chart::{Chart, yaml};
use serde_json::{Value, json};

pub use closed::narrowings;
pub use fit::{Misfit, misfits};
pub use update::{Edit, Part, edits};

use super::names::Api;
use super::{templates, text};
use crate::watches::KindDesign;
use values::Values;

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
pub fn version(api: &Api, design: &KindDesign, charts: &[Chart], existing: Option<&Value>) -> Version {
    let block = |value: &Value, width| text::indent(&yaml::to_string(value), width).trim_end().to_owned();
    let entry = |spec: &Value| {
        let mut context = templates::api_context(api);
        context.insert("storage", &existing.is_none());
        context.insert(
            "columns",
            &design.columns.iter().map(|name| block(&json!([update::column(name)]), 2)).collect::<Vec<_>>(),
        );
        context.insert("is_open", &design.api.is_none());
        context.insert("spec", &block(spec, 10));
        context.insert("status_fields", &block(&update::later_status_fields(), 12));
        templates::render(include_str!("../templates/crd-version.yaml.tera"), &context)
    };
    if let Some(kind_api) = &design.api {
        return Version { yaml: entry(&closed::spec(kind_api, design, charts)), abridged: false };
    }
    let taken = existing.map_or(0, |crd| crd.to_string().len()) + entry(&Value::Null).len();
    let (spec, abridged) = open_spec(design, charts, LARGEST_CRD.saturating_sub(taken).min(LARGEST_SPEC));
    Version { yaml: entry(&spec), abridged }
}

/// A schema with every value that the charts are known to take.
pub fn all_keys(design: &KindDesign, charts: &[Chart]) -> Value {
    open_spec(design, charts, usize::MAX).0
}

fn open_spec(design: &KindDesign, charts: &[Chart], budget: usize) -> (Value, bool) {
    schema::spec(&charts.iter().map(|chart| Values::of(chart, design)).collect::<Vec<_>>(), budget)
}

pub fn definition(api: &Api, version: &Version) -> String {
    let head = templates::render(include_str!("../templates/crd.yaml.tera"), &templates::api_context(api));
    head + &text::indent(&version.yaml, 2)
}

/// A resource that sets only what it must. A copy of values.yaml would not render as the defaults do: Helm reads a
/// number there as a float, and a null there removes nothing.
pub fn sample(api: &Api, design: &KindDesign) -> String {
    let spec = design.api.as_ref().map_or_else(|| json!({}), |api| closed::example(&api.own_schema));
    let mut context = templates::api_context(api);
    context.insert("explained", &api.plural);
    templates::render(include_str!("../templates/sample.yaml.tera"), &context)
        + &yaml::to_string(&json!({"spec": spec}))
}
