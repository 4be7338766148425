//! Reads the `selector` of a watch. Its keys match in any case, as they do in the Go operator's JSON decoder.

use std::collections::BTreeSet;

use kube::core::{Expression, Selector};
use serde::Deserialize;
use serde_json::Value;

use super::overrides;
use crate::json::Object;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Shape(#[from] serde_json::Error),
    #[error("{0:?} or its value is not a valid label")]
    Label(String),
    #[error("{0}: the operator must be In or NotIn with values, or Exists or DoesNotExist without")]
    Operator(String),
}

/// A misspelt key would select every resource, so unknown keys are an error.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Selector")]
struct LabelSelector {
    matchlabels: Option<Object>,
    matchexpressions: Option<Vec<Requirement>>,
}

#[derive(Deserialize)]
struct Requirement {
    key: String,
    operator: String,
    values: Option<Vec<Value>>,
}

pub fn parse(written: &Value) -> Result<Selector, Error> {
    let selector = LabelSelector::deserialize(lowercase_keys(written, 3))?;
    let labels = selector.matchlabels.into_iter().flatten();
    let labels = labels.map(|(key, value)| Requirement { key, operator: "In".into(), values: Some(vec![value]) });
    labels.chain(selector.matchexpressions.into_iter().flatten()).map(expression).collect()
}

/// Reads a selector as `kubectl -l` takes it, such as `app=web,tier notin (db,cache),!legacy`.
pub fn parse_text(text: &str) -> Result<Selector, Error> {
    let mut is_in_parentheses = false;
    let parts = text.split(|c| {
        is_in_parentheses = c == '(' || (is_in_parentheses && c != ')');
        c == ',' && !is_in_parentheses
    });
    parts.map(str::trim).filter(|part| !part.is_empty()).map(|part| expression(requirement(part))).collect()
}

/// What is not valid ends up in the key or a value, which `expression` refuses.
fn requirement(text: &str) -> Requirement {
    let with = |key: &str, operator: &str, values: Vec<&str>| Requirement {
        key: key.trim().into(),
        operator: operator.into(),
        values: Some(values.into_iter().map(|value| value.trim().into()).collect()),
    };
    for (word, operator) in [(" notin", "NotIn"), (" in", "In")] {
        if let Some((head, list)) = text.strip_suffix(')').and_then(|text| text.split_once('('))
            && let Some(key) = head.trim_end().strip_suffix(word)
        {
            return with(key, operator, list.split(',').collect());
        }
    }
    for (sign, operator) in [("!=", "NotIn"), ("==", "In"), ("=", "In")] {
        if let Some((key, value)) = text.split_once(sign) {
            return with(key, operator, vec![value]);
        }
    }
    match text.strip_prefix('!') {
        Some(key) => with(key, "DoesNotExist", Vec::new()),
        None => with(text, "Exists", Vec::new()),
    }
}

fn expression(Requirement { key, operator, values }: Requirement) -> Result<Expression, Error> {
    // Any other character could change the meaning of the selector once it is printed for the server.
    let is_safe = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte));
    if key.is_empty() || !is_safe(&key) {
        return Err(Error::Label(key));
    }
    let values = values.iter().flatten().map(|value| overrides::scalar(value).filter(|text| is_safe(text)));
    let Some(values) = values.collect::<Option<BTreeSet<String>>>() else { return Err(Error::Label(key)) };
    match operator.as_str() {
        "In" if !values.is_empty() => Ok(Expression::In(key, values)),
        "NotIn" if !values.is_empty() => Ok(Expression::NotIn(key, values)),
        "Exists" if values.is_empty() => Ok(Expression::Exists(key)),
        "DoesNotExist" if values.is_empty() => Ok(Expression::DoesNotExist(key)),
        _ => Err(Error::Operator(key)),
    }
}

/// Lowers the case of a selector's own keys, but not of the labels in it.
fn lowercase_keys(value: &Value, depth: usize) -> Value {
    match value {
        Value::Object(fields) if depth > 0 => {
            let inner = |key: &str| if key.eq_ignore_ascii_case("matchExpressions") { depth - 1 } else { 0 };
            fields.iter().map(|(key, value)| (key.to_lowercase(), lowercase_keys(value, inner(key)))).collect()
        }
        Value::Array(items) if depth > 0 => items.iter().map(|item| lowercase_keys(item, depth - 1)).collect(),
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use kube::core::SelectorExt;
    use serde_json::json;

    use super::*;

    fn requiring(key: &str, operator: &str, values: &[&str]) -> Value {
        json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
    }

    #[test]
    fn a_selector_prints_for_the_server_and_matches_labels() {
        let labels = [("tier".to_owned(), "web".to_owned())].into();
        let cases = [
            (json!({}), "", true),
            (json!({"matchLabels": {"tier": "web"}}), "tier in (web)", true),
            (json!({"matchLabels": {"tier": "web", "zone": "a"}}), "tier in (web),zone in (a)", false),
            (requiring("tier", "In", &["db", "web"]), "tier in (db,web)", true),
            (requiring("tier", "NotIn", &["db", "web"]), "tier notin (db,web)", false),
            (requiring("zone", "NotIn", &["a"]), "zone notin (a)", true),
            (requiring("tier", "Exists", &[]), "tier", true),
            (requiring("zone", "Exists", &[]), "zone", false),
            (requiring("tier", "DoesNotExist", &[]), "!tier", false),
            (requiring("zone", "DoesNotExist", &[]), "!zone", true),
        ];
        for (written, printed, matches) in cases {
            let selector = parse(&written).unwrap();
            assert_eq!(selector.to_string(), printed);
            assert_eq!(selector.matches(&labels), matches, "{printed}");
        }
    }

    #[test]
    fn a_selector_can_be_written_as_for_kubectl() {
        let selector = parse_text("a=1, b == 2,c!=3,d in (4, 5),e notin(6),f,!g").unwrap();
        assert_eq!(selector.to_string(), "a in (1),b in (2),c notin (3),d in (4,5),e notin (6),f,!g");
        for invalid in ["a: b", "a in (b", "=b", "a=b=c"] {
            assert!(parse_text(invalid).is_err(), "{invalid}");
        }
    }

    #[test]
    fn an_invalid_selector_names_its_key() {
        let cases = [
            (requiring("a", "In", &["x),b in (y"]), "\"a\" or its value is not a valid label"),
            (requiring("", "Exists", &[]), "\"\" or its value is not a valid label"),
            (requiring("a", "In", &[]), "a: the operator must be In or NotIn with values"),
            (requiring("a", "Exists", &["x"]), "a: the operator must be In or NotIn with values"),
        ];
        for (written, expected) in cases {
            let error = parse(&written).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
