//! Which objects a request is about, and the form in which it gets them.

use serde_json::{Value, json};

use super::kinds::{Key, Kind};
use super::request::{Request, Target};

pub struct View {
    pub kind: Kind,
    pub version: String,
    /// Empty for all namespaces.
    namespace: String,
    labels: Vec<Requirement>,
    only_metadata: bool,
}

/// One term of a label selector: the label must have one of the values.
struct Requirement {
    label: String,
    values: Vec<String>,
}

impl View {
    pub fn new(request: &Request, target: &Target) -> Self {
        assert_eq!(request.query("fieldSelector"), "", "the simulated server has no field selectors");
        Self {
            kind: target.key.kind,
            version: target.version.clone(),
            namespace: target.key.namespace.clone(),
            labels: parse_selector(request.query("labelSelector")),
            only_metadata: request.wants_only_metadata,
        }
    }

    pub fn includes(&self, key: &Key, object: &Value) -> bool {
        let is_met =
            |term: &Requirement| term.values.iter().any(|value| object["metadata"]["labels"][&term.label] == *value);
        key.kind == self.kind
            && (self.namespace.is_empty() || self.namespace == key.namespace)
            && self.labels.iter().all(is_met)
    }

    pub fn show(&self, object: &Value) -> Value {
        if self.only_metadata {
            let metadata = &object["metadata"];
            return json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": metadata});
        }
        let mut object = object.clone();
        object["apiVersion"] = self.kind.api_version(&self.version).into();
        object
    }

    /// Only the items of a custom resource's list say what kind they are.
    pub fn show_in_list(&self, object: &Value) -> Value {
        let mut item = self.show(object);
        if self.kind != Kind::App && !self.only_metadata {
            crate::json::map_at(&mut item, &[]).retain(|field, _| field != "apiVersion" && field != "kind");
        }
        item
    }
}

/// Reads `a=b` and `a in (b,c)`, which are the forms that the operator sends.
fn parse_selector(mut text: &str) -> Vec<Requirement> {
    let mut terms = Vec::new();
    while !text.is_empty() {
        let (label, rest) = text.split_at(text.find(['=', ' ']).expect("a term has an operator"));
        let (values, rest) = match rest.strip_prefix(" in (") {
            Some(set) => set.split_once(')').expect("a set is closed"),
            None => rest[1..].split_once(',').unwrap_or((&rest[1..], "")),
        };
        terms.push(Requirement { label: label.into(), values: values.split(',').map(Into::into).collect() });
        text = rest.trim_start_matches(',');
    }
    terms
}
