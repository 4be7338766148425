//! The chart's values.yaml and values.schema.json. Both come from one table, so they cannot disagree.

use helm_chart::yaml;
use serde_json::{Value, json};

use crate::json::{self, Object, items, text};

/// Each value in the order of values.yaml, with its schema.
const TABLE: &str = include_str!("../templates/chart/values-table.yaml");

#[derive(Default)]
pub struct ChartValues {
    defaults: Object,
    max_replicas: Option<u64>,
}

impl ChartValues {
    /// Gives the chart this value of the table.
    pub fn set(&mut self, key: &str, default: Value) {
        self.defaults.insert(key.to_owned(), default);
    }

    /// Two managers that elect no leader would work on the same releases.
    pub fn limit_replicas(&mut self, limit: u64) {
        self.max_replicas = Some(limit);
    }

    pub fn defaults(&self) -> String {
        let mut paragraphs = Vec::new();
        for (key, schema) in self.schemas() {
            if let Some(default) = self.defaults.get(&key) {
                let comment: String = text(&schema["description"]).lines().map(|line| format!("# {line}\n")).collect();
                paragraphs.push(comment + &yaml::to_string(&json!({key: default})));
            }
        }
        paragraphs.join("\n")
    }

    pub fn schema(&self) -> String {
        let schema = json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "type": "object",
            "additionalProperties": false,
            "required": ["image", "replicaCount"],
            "properties": self.schemas().into_iter().collect::<Object>(),
        });
        format!("{schema:#}\n")
    }

    fn schemas(&self) -> Vec<(String, Value)> {
        let table = yaml::parse(TABLE).expect("the table is a constant, which the tests read");
        let mut schemas = Vec::new();
        for row in items(&table) {
            let (key, mut schema) = (text(&row["key"]), row["schema"].clone());
            if let Some(limit) = self.max_replicas.filter(|_| key == "replicaCount") {
                let fields = json::map_at(&mut schema, &[]);
                fields.insert("maximum".into(), limit.into());
                fields.insert(
                    "description".into(),
                    "This operator elects no leader, so it cannot have more Pods.".into(),
                );
            }
            if self.defaults.contains_key(key) || row["fromParent"] == true {
                schemas.push((key.to_owned(), schema));
            }
        }
        schemas
    }
}
