//! What `update api` changes in a CRD. `check` reports the same changes. These functions are pure.

use helm_chart::{Chart, yaml};
use serde_json::{Value, json};

use super::merge::{self, Remarks};
use super::values::Values;
use super::{LARGEST_CRD, LARGEST_SPEC, closed, schema};
use crate::json::{items, text};
use crate::openapi::KEEPS_UNKNOWN;
use crate::watches::KindDesign;

const SPEC: [&str; 4] = ["schema", "openAPIV3Schema", "properties", "spec"];
const STATUS_FIELDS: [&str; 5] = ["schema", "openAPIV3Schema", "properties", "status", "properties"];
const STATUS_DEFAULT: [&str; 5] = ["schema", "openAPIV3Schema", "properties", "status", "default"];
const COLUMNS: &str = "additionalPrinterColumns";
const OUTPUTS: &str = ".status.outputs.";

/// A new value for one key of a CRD.
pub struct Edit {
    /// The keys that lead to it.
    pub path: Vec<String>,
    pub old: Value,
    pub new: Value,
    /// The key beside it that it follows, if it is new.
    pub after: String,
    pub part: Part,
}

pub enum Part {
    Spec(Remarks),
    Columns,
    StatusField,
}

/// The edits that make `crd` cover `charts`. `earlier` are charts that it may have been generated from.
pub fn edits(crd: &Value, design: &KindDesign, charts: &[Chart], earlier: &[Chart]) -> Vec<Edit> {
    let source = Source::new(design, charts, earlier);
    let mut size = crd.to_string().len();
    let mut edits = Vec::new();
    for (index, version) in items(&crd["spec"]["versions"]).iter().enumerate() {
        let at = |keys: &[&str]| keys.iter().fold(version, |node, key| &node[key]);
        let mut edit = |keys: &[&str], new: Value, after: &str, part| {
            let path = [&["spec", "versions", &index.to_string()], keys].concat().into_iter().map(Into::into).collect();
            edits.push(Edit { path, old: at(keys).clone(), new, after: after.into(), part });
        };
        let old = at(&SPEC);
        if old.is_object() || design.api.is_some() {
            size -= old.to_string().len().min(size);
            let (new, remarks) = source.spec(old, LARGEST_CRD.saturating_sub(size).min(LARGEST_SPEC));
            size += new.to_string().len();
            if new != *old || !remarks.kept.is_empty() {
                edit(&SPEC, new, "metadata", Part::Spec(remarks));
            }
        }
        let new = columns(items(&version[COLUMNS]), &design.columns);
        if new != items(&version[COLUMNS]) {
            edit(&[COLUMNS], new.into(), "name", Part::Columns);
        }
        // Older projects have this default, which the Go operator's status gets too, so that no wait for it ends.
        let keys = [&STATUS_FIELDS[..], &["observedGeneration"]].concat();
        if at(&keys)["default"] == -1 && at(&STATUS_DEFAULT)["observedGeneration"] == -1 {
            let mut field = at(&keys).as_object().cloned().unwrap_or_default();
            field.remove("default");
            edit(&keys, field.into(), "", Part::StatusField);
        }
        // Terraform sees only the fields that are listed, unless none is.
        if let Some(last) = at(&STATUS_FIELDS).as_object().and_then(|fields| fields.keys().next_back()) {
            for (name, field) in later_status_fields().as_object().into_iter().flatten() {
                let keys = [&STATUS_FIELDS[..], &[name]].concat();
                if at(&keys).is_null() {
                    edit(&keys, field.clone(), last, Part::StatusField);
                }
            }
        }
    }
    edits
}

/// What the `spec` of every version of a CRD is made from.
enum Source {
    /// The schema of the kind's `api`, which replaces the old one.
    Api(Value),
    /// `bases` are what the old schema may have been generated from.
    Charts { current: Vec<Values>, bases: Vec<Values> },
}

impl Source {
    fn new(design: &KindDesign, charts: &[Chart], earlier: &[Chart]) -> Self {
        if let Some(api) = &design.api {
            return Self::Api(closed::spec(api, design, charts));
        }
        // The CRD may have been generated before the watch got its keys.
        let plain = KindDesign::default();
        Self::Charts {
            current: charts.iter().map(|chart| Values::of(chart, design)).collect(),
            bases: earlier.iter().chain(charts).map(|chart| Values::of(chart, &plain)).collect(),
        }
    }

    fn spec(&self, old: &Value, budget: usize) -> (Value, Remarks) {
        let mut remarks = Remarks::default();
        let new = match self {
            Self::Api(new) => {
                let anything = json!({"type": "object", KEEPS_UNKNOWN: true});
                closed::narrowings(if old.is_null() { &anything } else { old }, new, "spec", &mut remarks.risks);
                closed::dropped_limits(old, new, "spec", &mut remarks.dropped);
                new.clone()
            }
            Self::Charts { current, bases } => {
                let generate = |values: &[Values]| schema::spec(values, budget).0;
                let bases: Vec<Value> = bases.chunks(1).map(generate).collect();
                merge::merge(old, &generate(current), &bases.iter().collect::<Vec<_>>(), "spec", &mut remarks)
            }
        };
        (new, remarks)
    }
}

pub fn later_status_fields() -> Value {
    yaml::parse(include_str!("../templates/status-fields.yaml")).expect("the tests parse this constant")
}

pub fn column(output: &str) -> Value {
    let (first, rest) = output.split_at_checked(1).unwrap_or_default();
    json!({"name": first.to_uppercase() + rest, "type": "string", "jsonPath": format!("{OUTPUTS}{output}")})
}

/// Puts a column for each of `outputs` before the age. One that the author has changed stays.
fn columns(old: &[Value], outputs: &[String]) -> Vec<Value> {
    let output_of = |old: &Value| text(&old["jsonPath"]).strip_prefix(OUTPUTS).map(str::to_owned);
    let is_dropped = |old: &Value| output_of(old).is_some_and(|name| *old == column(&name) && !outputs.contains(&name));
    let mut columns: Vec<Value> = old.iter().filter(|old| !is_dropped(old)).cloned().collect();
    let added: Vec<Value> = outputs
        .iter()
        .filter(|name| !old.iter().any(|old| output_of(old).as_ref() == Some(name)))
        .map(|it| column(it))
        .collect();
    // kubectl shows the age by itself only for a kind with no columns.
    if old.is_empty() && !added.is_empty() {
        columns.push(json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}));
    }
    let age = columns.iter().position(|column| column["name"] == "Age").unwrap_or(columns.len());
    columns.splice(age..age, added);
    columns
}
