//! Each value of a release, with the layer that it came from.

use helm_chart::Values;
use serde_json::Value;

use super::{Error, Proposal};
use crate::charts::WantedChart;
use crate::release::Desired;
use crate::watches::all_defaults;
use crate::{json, scaffold};

/// One line of YAML: a key, with its value and that value's layer unless more keys follow beneath it.
pub struct Line {
    pub text: String,
    pub layer: Option<&'static str>,
}

/// The merged values as YAML. A list is one value, since layers replace it whole.
pub fn origins(proposal: &Proposal, chart: &WantedChart, values_from: &Values) -> Result<Vec<Line>, Error> {
    let of_resource = proposal.values(chart, values_from).map_err(|error| proposal.error(error))?;
    let layers = Desired::layers(&proposal.watch, &of_resource);
    let layers: Vec<_> = layers.into_iter().map(|(name, values)| (name, Value::Object(values.clone()))).collect();
    let mut merged = chart.loaded().map(|chart| all_defaults(&chart.helm)).unwrap_or_default();
    let defaults = Value::Object(merged.clone());
    json::overlay(&mut merged, &proposal.desired(chart, of_resource).values);

    let mut lines = Vec::new();
    let layers: Vec<_> = layers.iter().map(|(name, values)| (*name, values)).collect();
    describe(&merged, &defaults, &layers, 0, &mut lines);
    Ok(lines)
}

fn describe(merged: &Values, defaults: &Value, layers: &[(&'static str, &Value)], depth: usize, lines: &mut Vec<Line>) {
    for (key, value) in merged {
        let setting: Vec<_> = layers.iter().filter_map(|(name, values)| Some((*name, values.get(key)?))).collect();
        let layer = setting.last().map_or("chart", |(name, _)| name);
        let indent = "  ".repeat(depth);
        let name = scaffold::scalar(key);
        let head = format!("{indent}{name}:");
        let mut push = |text, layer| lines.push(Line { text, layer });
        match value {
            Value::Object(inner) if !inner.is_empty() => {
                push(head, None);
                describe(inner, &defaults[key], &setting, depth + 1, lines);
            }
            Value::Null if !setting.is_empty() && defaults.get(key).is_some() => {
                push(format!("{indent}# {name} is removed"), Some(layer));
            }
            Value::String(text) => push(format!("{head} {}", scaffold::scalar(text)), Some(layer)),
            other => push(format!("{head} {other}"), Some(layer)),
        }
    }
}
