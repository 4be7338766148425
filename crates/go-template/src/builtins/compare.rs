//! `eq` and `lt`, from which Go derives its other comparisons.

use std::cmp::Ordering;
use std::sync::Arc;

use crate::{Budget, Error, Value, fmt};

/// Whether the first value equals any of the others.
pub(super) fn equals_any(values: &[Value], budget: &Budget) -> Result<bool, Error> {
    let [first, others @ ..] = values else { return Ok(false) };
    if others.is_empty() {
        return Err(Error::new("missing argument for comparison"));
    }
    for other in others {
        if equals(first, other, budget)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn equals(a: &Value, b: &Value, budget: &Budget) -> Result<bool, Error> {
    match (a, b) {
        (Value::String(a), Value::String(b)) => Ok(a == b),
        (Value::Bool(a), Value::Bool(b)) => Ok(a == b),
        (Value::Float(a), Value::Float(b)) => Ok(a == b),
        (Value::Nil, other) | (other, Value::Nil) => Ok(is_nil(other)),
        _ if let (Some(a), Some(b)) = (a.as_integer(), b.as_integer()) => Ok(a == b),
        _ if is_basic(a) || is_basic(b) => Err(incompatible(a, b)),
        _ if a.kind() != b.kind() => {
            let values = [a.clone(), a.type_name().into(), b.type_name().into(), b.clone()];
            Err(formatted("non-comparable types %s: %v, %s: %v", &values, budget))
        }
        _ if is_nil(a) || is_nil(b) => Ok(is_nil(a) == is_nil(b)),
        (Value::Object(x), Value::Object(y)) if a.kind() == "ptr" => Ok(Arc::ptr_eq(x, y)),
        (Value::Object(_), _) => budget.admit(a).map(|()| a == b),
        _ => Err(formatted("non-comparable type %s: %v", &[b.clone(), b.type_name().into()], budget)),
    }
}

/// The order of two values, or `None` if one is NaN.
pub(super) fn order(a: &Value, b: &Value) -> Result<Option<Ordering>, Error> {
    match (a, b) {
        (Value::String(a), Value::String(b)) => Ok(Some(a.cmp(b))),
        (Value::Float(a), Value::Float(b)) => Ok(a.partial_cmp(b)),
        _ if let (Some(a), Some(b)) = (a.as_integer(), b.as_integer()) => Ok(Some(a.cmp(&b))),
        _ if is_basic(a) && is_basic(b) && a.kind() != b.kind() => Err(incompatible(a, b)),
        _ => Err(Error::new("invalid type for comparison")),
    }
}

fn is_basic(value: &Value) -> bool {
    matches!(value, Value::Bool(_) | Value::Float(_) | Value::String(_)) || value.as_integer().is_some()
}

fn is_nil(value: &Value) -> bool {
    match value {
        Value::List(list) => list.is_nil(),
        Value::Map(map) => map.is_nil(),
        _ => value.is_nil(),
    }
}

fn incompatible(a: &Value, b: &Value) -> Error {
    Error::new(format!("incompatible types for comparison: {} and {}", a.type_name(), b.type_name()))
}

fn formatted(format: &str, values: &[Value], budget: &Budget) -> Error {
    fmt::sprintf(format.as_bytes(), values, budget)
        .map_or_else(|limit| limit, |text| Error::new(String::from_utf8_lossy(&text)))
}
