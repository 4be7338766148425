//! The key `api`: the fields that a resource's spec may have, and how they become values of the chart.

mod keywords;
mod path;
mod schema;
mod structure;
#[cfg(test)]
mod tests;
mod types;
mod validator;

use std::path::{Path, PathBuf};

use helm_chart::{Chart, Values, yaml};
use serde_json::{Value, json};

pub use path::ValuePath;

use super::file::{self, Problem};
use super::invalid::{Fields, Invalid, entries, items, text_as};
use super::object_expressions::source_of;
use crate::digest::Digest;
use crate::expression::{EvaluationError, Expression, Variables};
use crate::json;
use crate::memory::MIB;
use crate::openapi;
use schema::Closed;
use validator::Validator;

/// A loop may copy its whole input for each item, and CEL has no limit on memory. This limits items times bytes.
const MAX_LOOP_BYTES: usize = 4 * MIB;

pub struct KindApi {
    /// No path is below another.
    pub exposed: Vec<ValuePath>,
    /// The schema that the author wrote, without the exposed values that it does not mention.
    pub own_schema: Value,
    /// `None` if the schema is written in watches.yaml, or there is none.
    pub schema_file: Option<PathBuf>,
    pub mappings: Vec<Mapping>,
    validator: Validator,
    digest: Digest,
}

pub struct Mapping {
    pub path: ValuePath,
    pub expression: Expression,
}

/// Why a resource does not fit its kind's API. No message holds one of its values.
#[derive(Debug, thiserror::Error)]
pub enum ApiViolation {
    #[error("{source_name} cannot set {}: this kind's API has only {known}", fields.join(", "))]
    Unknown { source_name: &'static str, fields: Vec<String>, known: String },
    #[error("{}", .0.join("; "))]
    Invalid(Vec<String>),
    #[error("values-from cannot set {0}, because only the API server can validate it; set it in the spec")]
    NeedsServer(String),
    #[error("the spec is too large for the loop in the mapping to {0}; make its lists shorter")]
    TooLarge(String),
    #[error("the mapping to {path} fails for this resource: {cause}")]
    Mapping { path: String, cause: EvaluationError },
}

/// The layers of values that come from one resource.
#[derive(Default)]
pub struct ResourceValues {
    pub values_from: Values,
    pub spec: Values,
    pub mapped: Values,
}

impl KindApi {
    /// The path of a schema is relative to `root`.
    pub fn parse(written: &Value, root: &Path) -> Result<Self, Invalid> {
        let fields = Fields::new(written, &["expose", "schema", "mappings"])?;
        let all = fields.optional("expose", |list| items(list, text_as(ValuePath::parse)))?.unwrap_or_default();
        let mut exposed: Vec<_> = all.iter().filter(|path| !all.iter().any(|it| path.is_below(it))).cloned().collect();
        exposed.sort();
        exposed.dedup();
        let own_schema = fields.optional("schema", |schema| read_schema(schema, root))?;
        let own_schema = own_schema.unwrap_or_else(|| json!({"type": "object"}));
        let schema = schema::with_exposed(&own_schema, &exposed, |_| openapi::anything())
            .map_err(|invalid| invalid.at("expose"))?;
        structure::check_fields_of_rules(&schema).map_err(|invalid| invalid.at("schema"))?;
        Ok(Self {
            schema_file: written["schema"].as_str().map(PathBuf::from),
            mappings: fields.optional("mappings", mappings)?.unwrap_or_default(),
            digest: Digest::of_json(&(&schema, &written["expose"], &written["mappings"])),
            exposed,
            own_schema,
            validator: Validator::new(schema),
        })
    }

    /// The schema of the whole spec.
    pub fn schema(&self) -> &Value {
        self.validator.schema()
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The schema of `spec` for a CRD. `of_value` gives that of an exposed value which the author's schema lacks.
    pub fn crd_schema(&self, of_value: impl Fn(&ValuePath) -> Value) -> Value {
        schema::with_exposed(&self.own_schema, &self.exposed, of_value).unwrap_or_else(|_| self.schema().clone())
    }

    /// Whether `{}` is a valid spec before any default is applied.
    pub fn takes_empty_spec(&self) -> bool {
        self.schema().get(openapi::RULES).is_none() && self.validator.check("spec", &json!({})).is_ok()
    }

    pub fn reads_metadata(&self) -> bool {
        self.mappings.iter().any(|mapping| mapping.expression.variables().any(|name| name == "metadata"))
    }

    /// Checks a resource as the API server does with the generated CRD, and returns what it gives the chart.
    pub fn values(&self, values_from: Values, spec: Values, metadata: &Value) -> Result<ResourceValues, ApiViolation> {
        let (values_from, mut spec) = (Value::Object(values_from), Value::Object(spec));
        self.check_values_from(&values_from)?;
        Closed { schema: self.schema(), exposed: &self.exposed }.refuse(&spec, "spec")?;
        schema::apply_defaults(self.schema(), &mut spec);

        let mut whole = values_from.clone();
        json::overlay(json::map_at(&mut whole, &[]), json::map_at(&mut spec, &[]));
        schema::match_numbers(self.schema(), &mut whole);
        self.validator.check("spec", &whole).map_err(ApiViolation::Invalid)?;
        Ok(ResourceValues {
            mapped: self.mapped(&whole, metadata)?,
            values_from: self.exposed_part(&values_from),
            spec: self.exposed_part(&spec),
        })
    }

    /// Refuses an exposed value whose type is not that of its default, unless a schema gives it a type. A template that
    /// prints a number without quotes would print any YAML that it got as text instead.
    pub fn check_types(&self, values: &ResourceValues, defaults: &Values, chart: &Chart) -> Result<(), ApiViolation> {
        let untyped = self.exposed.iter().filter(|path| path.schema_in(&self.own_schema).is_none());
        let problem = |path: &ValuePath| {
            [&values.spec, &values.values_from].into_iter().filter_map(|layer| path.get(layer)).find_map(|value| {
                if let Some(inner) = types::replaced_scalar(path, value, defaults, chart) {
                    return Some(format!("spec.{inner} must be a number, a boolean or one word, like its default"));
                }
                let wanted = types::of_default(path, defaults, chart)?;
                let is_refused = !openapi::fits(value, wanted) && !types::is_declared(path, chart);
                is_refused.then(|| format!("spec.{path} must be of the type {wanted}"))
            })
        };
        let problems: Vec<_> = untyped.filter_map(problem).collect();
        if problems.is_empty() { Ok(()) } else { Err(ApiViolation::Invalid(problems)) }
    }

    /// The type that `check_types` demands of an exposed value.
    pub fn type_of_default(path: &ValuePath, defaults: &Values, chart: &Chart) -> Option<&'static str> {
        types::of_default(path, defaults, chart).filter(|_| !types::is_declared(path, chart))
    }

    fn check_values_from(&self, values: &Value) -> Result<(), ApiViolation> {
        for schema in [&Value::Null, self.schema()] {
            Closed { schema, exposed: &self.exposed }.refuse(values, "values-from")?;
        }
        let is_set = |path: &&ValuePath| values.as_object().is_some_and(|values| path.get(values).is_some());
        match self.exposed.iter().filter(is_set).find(|path| self.validator.needs_server(path.keys())) {
            Some(path) => Err(ApiViolation::NeedsServer(path.to_string())),
            None => Ok(()),
        }
    }

    fn exposed_part(&self, fields: &Value) -> Values {
        let mut values = Values::new();
        for path in &self.exposed {
            if let Some(value) = fields.as_object().and_then(|fields| path.get(fields)) {
                path.set(&mut values, value.clone());
            }
        }
        values
    }

    fn mapped(&self, spec: &Value, metadata: &Value) -> Result<Values, ApiViolation> {
        let mut values = Values::new();
        if self.mappings.is_empty() {
            return Ok(values);
        }
        if let Some(looping) = self.mappings.iter().find(|mapping| mapping.expression.has_loop)
            && most_items(spec).max(most_items(metadata)) * json::bytes(&(spec, metadata)).len() > MAX_LOOP_BYTES
        {
            return Err(ApiViolation::TooLarge(looping.path.to_string()));
        }
        let variables = Variables::new([("spec", spec), ("metadata", metadata)]);
        for Mapping { path, expression } in &self.mappings {
            let failed = |cause| ApiViolation::Mapping { path: path.to_string(), cause };
            if let Some(value) = expression.evaluate(&variables).map_err(failed)? {
                path.set(&mut values, value);
            }
        }
        Ok(values)
    }
}

/// The length of the longest list or map.
fn most_items(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(most_items).fold(items.len(), usize::max),
        Value::Object(fields) => fields.values().map(most_items).fold(fields.len(), usize::max),
        _ => 0,
    }
}

/// Sorted, so that a mapping to a value comes after one to the map that holds it.
fn mappings(written: &Value) -> Result<Vec<Mapping>, Invalid> {
    let mut mappings = entries(written, |path, source| {
        if source.is_object() {
            return Err(Invalid::new("it must be a CEL expression in quotes; write the path of a value with dots"));
        }
        Ok(Mapping {
            path: ValuePath::parse(path).map_err(Invalid::new)?,
            expression: Expression::compile_with(&source_of(source)?, &["spec", "metadata"]).map_err(Invalid::new)?,
        })
    })?;
    mappings.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(mappings)
}

fn read_schema(written: &Value, root: &Path) -> Result<Value, Invalid> {
    let Value::String(name) = written else { return structure::checked(written) };
    let path = root.join(name);
    let text = file::read(&path).map_err(Invalid::new)?;
    let in_file = |line, cause| Invalid::new(Problem { path: path.clone(), line, cause });
    let documents = yaml::documents(&text).map_err(|error| in_file(Some(error.line()), error.problem().to_string()))?;
    let documents: Vec<_> = documents.iter().filter(|document| !document.is_null()).collect();
    let [schema] = documents[..] else {
        return Err(in_file(None, "it must hold one YAML document, with the fields under `properties`".into()));
    };
    structure::checked(schema).map_err(|invalid| in_file(file::line_near(&text, &invalid.steps()), invalid.to_string()))
}
