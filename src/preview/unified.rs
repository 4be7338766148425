//! A change to an object as a unified diff, with the values of Secrets masked.

use helm_chart::yaml;
use serde_json::Value;
use similar::TextDiff;

use super::forecast::Change;
use crate::redact::Redactor;

/// Empty if the change is only to fields that the server keeps.
pub fn unified(change: &Change, redactor: &Redactor) -> String {
    let mut sides = [&change.before, &change.after].map(|side| side.clone().map(without_bookkeeping));
    if sides[0] == sides[1] {
        return String::new();
    }
    let Change { object, .. } = change;
    if object.resource.is("", "Secret") {
        mask_secret(&mut sides);
    }
    let [before, after] = sides;
    let parts = [object.resource.kind.as_str(), &object.namespace, &object.name];
    let name = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/");
    let label =
        |side: &Option<Value>, folder| if side.is_some() { format!("{folder}/{name}") } else { "/dev/null".to_owned() };
    let header = format!("--- {}\n+++ {}\n", label(&before, "live"), label(&after, "wanted"));

    let [before, after] = [before, after].map(|side| {
        side.map(|mut tree| {
            redact(&mut tree, redactor);
            yaml::to_string(&tree)
        })
        .unwrap_or_default()
    });
    if before == after {
        return header + "@@ only values from Secrets change @@\n";
    }
    header + &TextDiff::from_lines(&before, &after).unified_diff().to_string()
}

fn without_bookkeeping(mut tree: Value) -> Value {
    if let Some(fields) = tree.as_object_mut() {
        fields.remove("status");
    }
    if let Some(metadata) = tree.get_mut("metadata").and_then(Value::as_object_mut) {
        for field in ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"] {
            metadata.remove(field);
        }
    }
    // kubectl keeps a copy of the whole object here, a Secret's data included.
    if let Some(annotations) = tree.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
    tree
}

/// Masks a Secret's values as `kubectl diff` does, so that the diff still shows which keys change.
pub(super) fn mask_secret([before, after]: &mut [Option<Value>; 2]) {
    let unmasked_before = before.clone().unwrap_or_default();
    if let Some(secret) = before {
        mask(secret, after.as_ref().unwrap_or(&Value::Null), "before");
    }
    if let Some(secret) = after {
        mask(secret, &unmasked_before, "after");
    }
}

fn mask(secret: &mut Value, other: &Value, side: &str) {
    for field in ["data", "stringData"] {
        match secret.get_mut(field) {
            Some(Value::Object(data)) => {
                for (key, value) in data {
                    let changes = other[field].get(key).is_some_and(|theirs| theirs != value);
                    *value = if changes { format!("*** ({side})") } else { "***".to_owned() }.into();
                }
            }
            Some(malformed) => *malformed = "***".into(),
            None => {}
        }
    }
}

/// Redacts each string of the tree. In the printed YAML, a long one could be folded over several lines and be missed.
fn redact(tree: &mut Value, redactor: &Redactor) {
    match tree {
        Value::String(text) => *text = redactor.text(text),
        Value::Array(items) => items.iter_mut().for_each(|item| redact(item, redactor)),
        Value::Object(fields) => fields.values_mut().for_each(|value| redact(value, redactor)),
        _ => {}
    }
}
