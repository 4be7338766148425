//! Reads the keys `outputs` and `healthCheckExprs`.

use serde_json::Value;

use super::invalid::{Fields, Invalid, entries, flag, items, text, text_as};
use crate::cluster::ApiResource;
use crate::cluster::expressions::{HealthCheck, Output};
use crate::expression::Expression;
use crate::pattern::Pattern;

/// Each output may take 1 KiB of memory for each release.
const MAX_OUTPUTS: usize = 64;

pub fn outputs(value: &Value) -> Result<Vec<Output>, Invalid> {
    let outputs = entries(value, output)?;
    if outputs.len() > MAX_OUTPUTS {
        return Err(Invalid::new(format!("a watch can have {MAX_OUTPUTS} at most")));
    }
    Ok(outputs)
}

fn output(name: &str, value: &Value) -> Result<Output, Invalid> {
    // The name becomes part of a JSONPath in the CRD.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) || !name.chars().all(is_plain) || name.len() > 63 {
        return Err(Invalid::new("a name starts with a letter, and has at most 63 letters, digits, - and _"));
    }
    let fields = Fields::new(value, &["apiVersion", "group", "kind", "name", "expression", "column"])?;
    let kind = fields.required("kind", text)?;
    if kind.eq_ignore_ascii_case("Secret") {
        let advice = "an output cannot read a Secret, because all who may read the resource would see the value";
        return Err(Invalid::new(advice).at("kind"));
    }
    let group = fields.optional("group", text)?.or(fields.optional("apiVersion", text)?.map(ApiResource::group_of));
    Ok(Output {
        name: name.to_owned(),
        group: group.map(str::to_owned),
        kind: kind.to_owned(),
        object: fields.optional("name", text_as(Pattern::new))?,
        expression: fields.required("expression", expression)?,
        is_column: fields.optional("column", flag)?.unwrap_or(false),
    })
}

pub fn health_checks(value: &Value) -> Result<Vec<HealthCheck>, Invalid> {
    let mut kinds = Vec::new();
    items(value, |item| {
        let fields = Fields::new(item, &["apiVersion", "kind", "inProgress", "failed", "current"])?;
        let group = ApiResource::group_of(fields.required("apiVersion", text)?);
        let kind = fields.required("kind", text)?;
        if kinds.contains(&(group, kind)) {
            return Err(Invalid::new(format!("an earlier entry is for {kind} too")));
        }
        kinds.push((group, kind));
        Ok(HealthCheck {
            group: group.to_owned(),
            kind: kind.to_owned(),
            in_progress: fields.optional("inProgress", expression)?,
            failed: fields.optional("failed", expression)?,
            current: fields.required("current", expression)?,
        })
    })
}

fn expression(value: &Value) -> Result<Expression, Invalid> {
    Expression::compile(&source_of(value)?).map_err(Invalid::new)
}

/// YAML reads `true` and `3` as values, and they mean the same in CEL.
pub fn source_of(value: &Value) -> Result<String, Invalid> {
    match value {
        Value::String(source) => Ok(source.clone()),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        _ => Err(Invalid::new("it must be a CEL expression; put it in quotes")),
    }
}
