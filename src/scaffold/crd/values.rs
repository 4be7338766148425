//! What a chart says about its values.

use std::sync::LazyLock;

use helm_chart::Chart;
use regex::Regex;
use serde_json::Value;

use crate::json;
use crate::scaffold::text::pattern;
use crate::watches::{KindDesign, all_defaults, keys_of_subchart};

pub struct Values {
    /// The defaults of the chart and the watch, with null for a key that only a template names.
    pub defaults: Value,
    /// Like `defaults`, with the keys of the subcharts too.
    pub with_subcharts: Value,
    /// values.yaml, for its comments.
    pub text: String,
    /// values.schema.json, or null.
    pub schema: Value,
    /// The values that are there whatever a resource's spec says. `None` if any value may come from elsewhere.
    pub supplied: Option<Value>,
}

impl Values {
    pub fn of(chart: &Chart, design: &KindDesign) -> Self {
        let text =
            chart.files().find(|(name, _)| *name == "values.yaml").map(|(_, bytes)| String::from_utf8_lossy(bytes));
        let [mut own, mut all] = [chart.values().clone(), all_defaults(chart)];
        json::overlay(&mut own, &design.default_values);
        json::overlay(&mut all, &design.default_values);
        let mut supplied = all.clone();
        json::overlay(&mut supplied, &design.fixed_values);
        let has_imports = chart.files().any(|(name, bytes)| {
            matches!(name, "Chart.yaml" | "requirements.yaml")
                && memchr::memmem::find(bytes, b"import-values").is_some()
        });

        let [mut defaults, mut with_subcharts] = [own, all].map(Value::Object);
        add_template_keys(chart, &mut defaults);
        add_template_keys(chart, &mut with_subcharts);
        for subchart in chart.subcharts() {
            for key in keys_of_subchart(chart, subchart) {
                if let Some(values) = with_subcharts.get_mut(key).filter(|values| has_keys(values)) {
                    add_template_keys(subchart, values);
                }
            }
        }
        Self {
            defaults,
            with_subcharts,
            text: text.unwrap_or_default().into_owned(),
            schema: chart.schema().and_then(|bytes| serde_json::from_slice(bytes).ok()).unwrap_or_default(),
            supplied: (!design.allows_values_from && !has_imports).then(|| supplied.into()),
        }
    }
}

fn has_keys(value: &Value) -> bool {
    value.as_object().is_some_and(|map| !map.is_empty())
}

/// Adds the keys that templates read and values.yaml leaves out, as it often does a password. Terraform refuses a key that
/// a CRD does not list beside others, so a map with no keys gets none.
fn add_template_keys(chart: &Chart, defaults: &mut Value) {
    static PATH: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\.Values((?:\.\w+)*)(?: +"([\w./-]+)")?"#));
    static KEY_FOLLOWS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(index|hasKey|get) +\$?$"));
    for (_, template) in chart.templates() {
        let template = String::from_utf8_lossy(template);
        for found in PATH.captures_iter(&template) {
            let before = &template[..found.get_match().start()];
            let before = &before[before.floor_char_boundary(before.len().saturating_sub(16))..];
            let quoted = found.get(2).filter(|_| KEY_FOLLOWS.is_match(before)).map(|key| key.as_str());
            let mut map = &mut *defaults;
            for (depth, key) in found[1].split('.').skip(1).chain(quoted).enumerate() {
                if depth > 0 && !has_keys(map) {
                    break;
                }
                map = json::map_at(map, &[]).entry(key).or_insert(Value::Null);
            }
        }
    }
}
