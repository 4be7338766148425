//! A watch's `outputs` and `healthCheckExprs`, evaluated on one object. Only the results are kept.

use std::collections::BTreeMap;

use serde_json::Value;

use super::ApiResource;
use super::health::{Health, HealthStatus};
use super::summary::{RawObject, Summary};
use crate::expression::{EvaluationError, Expression, Variables};
use crate::json::{self, Raw};
use crate::memory::{KIB, MIB};
use crate::pattern::Pattern;

/// The limit on an output as JSON, because each is held in memory and stored in the status.
pub const MAX_OUTPUT: usize = KIB;
/// The memory that one field of an object may take as a variable. This is outside the memory budget.
const MAX_FIELD: usize = 2 * MIB;

pub struct ObjectExpressions {
    pub outputs: Vec<Output>,
    pub health_checks: Vec<HealthCheck>,
}

pub struct Output {
    pub name: String,
    /// `None` for any group.
    pub group: Option<String>,
    pub kind: String,
    /// `None` for any name.
    pub object: Option<Pattern>,
    pub expression: Expression,
    /// Whether `kubectl get` shows it.
    pub is_column: bool,
}

pub struct HealthCheck {
    pub group: String,
    pub kind: String,
    pub in_progress: Option<Expression>,
    pub failed: Option<Expression>,
    pub current: Expression,
}

/// What the expressions say about one object.
#[derive(Clone, Default, PartialEq)]
pub struct Evaluation {
    /// `None` if the built-in rules decide.
    pub health: Option<HealthStatus>,
    pub outputs: Box<[OutputResult]>,
}

#[derive(Clone, PartialEq)]
pub struct OutputResult {
    /// The position of the output among those of the watch.
    pub index: usize,
    /// The name of the object.
    pub object: Box<str>,
    /// The value as JSON, or why there is none.
    pub value: Result<Box<str>, Box<str>>,
}

impl ObjectExpressions {
    pub fn covers(&self, resource: &ApiResource) -> bool {
        self.health_check(resource).is_some() || self.outputs.iter().any(|output| output.is_for_kind(resource))
    }

    fn health_check(&self, resource: &ApiResource) -> Option<&HealthCheck> {
        self.health_checks.iter().find(|check| resource.is(&check.group, &check.kind))
    }

    /// `None` if the kind has no health check.
    fn health(&self, resource: &ApiResource, object: &RawObject) -> Option<HealthStatus> {
        let status = match self.health_check(resource)?.assess(resource, object) {
            Ok(()) => HealthStatus::default(),
            Err((health, why)) => HealthStatus::of_object(health, &resource.kind, &object.metadata.name, &why),
        };
        Some(status)
    }

    pub fn evaluate(&self, resource: &ApiResource, object: &RawObject) -> Evaluation {
        let name = object.metadata.name.as_str();
        let outputs = self.outputs.iter().enumerate().filter(|(_, output)| output.is_for(resource, name));
        let result = |(index, output): (usize, &Output)| {
            let value = output.evaluate(resource, object).transpose()?;
            let value = value.map(Into::into).map_err(|error| error.to_string().into());
            Some(OutputResult { index, object: name.into(), value })
        };
        Evaluation { health: self.health(resource, object), outputs: outputs.filter_map(result).collect() }
    }

    /// One result for each output's name. If several objects give one, the first by name counts.
    pub fn choose(&self, mut results: Vec<OutputResult>) -> BTreeMap<&str, Result<Box<str>, Box<str>>> {
        results.sort_by(|a, b| (&a.object, &a.value).cmp(&(&b.object, &b.value)));
        let mut chosen = BTreeMap::new();
        for OutputResult { index, value, .. } in results {
            chosen.entry(self.outputs[index].name.as_str()).or_insert(value);
        }
        chosen
    }
}

/// An object's summary, with the health that the watch's `expressions` give it, if they are for its kind.
pub fn judged(
    summary: Summary,
    expressions: Option<&ObjectExpressions>,
    resource: &ApiResource,
    object: &RawObject,
) -> Summary {
    match expressions.and_then(|expressions| expressions.health(resource, object)) {
        Some(health) => Summary { health, ..summary },
        None => summary,
    }
}

impl Output {
    fn is_for_kind(&self, resource: &ApiResource) -> bool {
        resource.kind == self.kind && self.group.as_ref().is_none_or(|group| group == resource.group())
    }

    pub fn is_for(&self, resource: &ApiResource, name: &str) -> bool {
        self.is_for_kind(resource) && self.object.as_ref().is_none_or(|pattern| pattern.matches(name))
    }

    /// The value as JSON. `None` if the object has nothing there yet.
    fn evaluate(&self, resource: &ApiResource, object: &RawObject) -> Result<Option<String>, EvaluationError> {
        let mut value = match self.expression.evaluate(&variables(&self.expression, resource, object)?) {
            Ok(None | Some(Value::Null)) => return Ok(None),
            Ok(Some(value)) => value,
            Err(error) if error.is_missing() => return Ok(None),
            Err(error) => return Err(error),
        };
        // The status must read back as it was written, or it would be written again and again.
        json::whole_floats_to_integers(&mut value);
        json::remove_nulls(&mut value);
        let text = json::string(&value);
        if text.len() > MAX_OUTPUT {
            return Err(EvaluationError::Failed(format!("it is larger than {MAX_OUTPUT} bytes")));
        }
        Ok(Some(text))
    }
}

impl HealthCheck {
    pub fn expressions(&self) -> impl Iterator<Item = (&'static str, &Expression, Health)> {
        let all = [
            ("inProgress", self.in_progress.as_ref(), Health::Progressing),
            ("failed", self.failed.as_ref(), Health::Degraded),
            ("current", Some(&self.current), Health::Healthy),
        ];
        all.into_iter().filter_map(|(name, expression, health)| Some((name, expression?, health)))
    }

    /// `Err` says how the object is unhealthy, and why.
    fn assess(&self, resource: &ApiResource, object: &RawObject) -> Result<(), (Health, String)> {
        let progressing = |why: &str| Err((Health::Progressing, why.to_owned()));
        if object.metadata.deletion_timestamp.is_some() {
            return progressing("it is being deleted");
        }
        // As in Flux, a status about an earlier generation is not judged.
        let observed = Raw(object.field("status")).at(&["observedGeneration"]).parse::<i64>();
        if observed.is_some_and(|observed| observed < object.metadata.generation) {
            return progressing("its controller has not seen the latest change");
        }
        for (name, expression, health) in self.expressions() {
            match variables(expression, resource, object).and_then(|variables| expression.holds(&variables)) {
                Ok(true) if health == Health::Healthy => return Ok(()),
                Ok(true) => return Err((health, format!("its health expression `{name}` is true"))),
                Ok(false) => {}
                Err(error) if error.is_missing() => {
                    return progressing(&format!("its health expression `{name}` cannot be evaluated yet: {error}"));
                }
                Err(error) => {
                    return progressing(&format!("its health expression `{name}` cannot be evaluated: {error}"));
                }
            }
        }
        progressing("its health expression `current` is not true yet")
    }
}

/// The top-level fields of the object that the expression reads. One that is missing is an empty map, so that
/// `has(status.phase)` works before there is a status.
fn variables(
    expression: &Expression,
    resource: &ApiResource,
    object: &RawObject,
) -> Result<Variables, EvaluationError> {
    let mut fields = Vec::new();
    for name in expression.variables() {
        let value = match (name, Raw(object.field(name))) {
            // Items of a list come without these two.
            ("apiVersion", _) => resource.api_version.as_str().into(),
            ("kind", _) => resource.kind.as_str().into(),
            (_, field) if field.is_null() => json::Object::new().into(),
            ("metadata", field) => parse_field(name, Raw(&field.with(&[("managedFields", Raw::NULL)])))?,
            (_, field) => parse_field(name, field)?,
        };
        fields.push((name, value));
    }
    Ok(Variables::new(fields.iter().map(|(name, value)| (*name, value))))
}

fn parse_field(name: &str, field: Raw) -> Result<Value, EvaluationError> {
    let parsed = (json::tree_size(field.0) <= MAX_FIELD).then(|| field.parse()).flatten();
    parsed.ok_or_else(|| EvaluationError::Failed(format!("the object's {name} is too large to be read")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing;

    fn evaluate(keys: Value, mut object: Value) -> Evaluation {
        json::map_at(&mut object, &["metadata"])
            .extend([("name".into(), json!("db")), ("generation".into(), json!(2))]);
        let expressions = testing::watch(keys).expressions.clone().unwrap();
        let resource = ApiResource::well_known("example.com/v2", "Db");
        expressions.evaluate(&resource, &RawObject::parse(&json::bytes(&object)).unwrap())
    }

    #[test]
    fn health_expressions_are_tried_in_the_order_of_flux() {
        let check = json!({
            "apiVersion": "example.com/v1", "kind": "Db",
            "inProgress": "has(status.busy)", "failed": "status.phase.startsWith('Lost')", "current": "status.phase != ''",
        });
        let cases = [
            (json!({"phase": "Up"}), Health::Healthy, ""),
            (json!({"phase": "Lost"}), Health::Degraded, "Db db: its health expression `failed` is true"),
            (json!({"phase": "Lost", "busy": 1}), Health::Progressing, "`inProgress` is true"),
            (json!({"phase": ""}), Health::Progressing, "`current` is not true yet"),
            (json!({"phase": "Lost", "observedGeneration": 1}), Health::Progressing, "has not seen the latest change"),
            (json!({"phase": 1}), Health::Progressing, "`failed` cannot be evaluated"),
            (Value::Null, Health::Progressing, "`failed` cannot be evaluated yet: no such key: phase"),
        ];
        for (status, expected, message) in cases {
            let health = evaluate(json!({"healthCheckExprs": [check]}), json!({"status": status})).health.unwrap();
            assert_eq!(health.health, expected, "{status}");
            assert!(health.message().contains(message), "{status}: {}", health.message());
        }
    }

    #[test]
    fn an_output_is_a_value_an_error_or_left_out() {
        let object = json!({"spec": {"ports": [5432], "text": "a".repeat(1000)}});
        let cases = [
            ("kind + '/' + metadata.name + ':' + string(spec.ports[0])", Some(Ok(r#""Db/db:5432""#))),
            ("{'port': 2.0, 'host': null}", Some(Ok(r#"{"port":2}"#))),
            ("spec.ports[1]", None),
            ("status.host", None),
            ("null", None),
            ("spec.text + spec.text", Some(Err("it is larger than 1024 bytes"))),
            ("spec.ports[0] / 0", Some(Err("division by zero"))),
        ];
        for (expression, expected) in cases {
            let keys = json!({"outputs": {"a": {"kind": "Db", "name": "d*", "expression": expression}}});
            let outputs = evaluate(keys, object.clone()).outputs;
            let value = outputs.first().map(|output| output.value.as_deref().map_err(|why| &**why));
            assert_eq!(value, expected, "{expression}");
        }
    }
}
