//! Tells whether the server has stored all that it was sent. This is pure.

use serde_json::Value;

/// Whether a CRD's schema has pruned a field. No watch says when a newer CRD knows that field, so such an object is
/// written again in each reconcile period.
pub fn were_pruned(sent: &Value, stored: &Value) -> bool {
    let mut fields = sent.as_object().into_iter().flatten();
    fields.any(|(key, value)| key != "metadata" && key != "status" && is_lacking(value, &stored[key]))
}

fn is_lacking(sent: &Value, stored: &Value) -> bool {
    match sent {
        Value::Object(fields) => fields.iter().any(|(key, value)| is_lacking(value, &stored[key])),
        Value::Array(items) => items.iter().enumerate().any(|(at, item)| is_lacking(item, &stored[at])),
        // A mutating webhook that is written in Go drops empty values.
        _ => stored.is_null() && !(sent.is_null() || sent == "" || sent == false || sent == 0),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::ApiResource;

    #[test]
    fn only_a_missing_value_of_a_custom_kind_counts_as_pruned() {
        let stored = json!({"spec": {"a": 1, "list": [{"b": 1}]}});
        let cases = [
            ("example.com/v1", json!({"spec": {"a": 1}}), false),
            ("example.com/v1", json!({"spec": {"a": 2}}), false),
            ("example.com/v1", json!({"spec": {"limit": 5}}), true),
            ("example.com/v1", json!({"spec": {"list": [{"b": 1, "c": 1}]}}), true),
            ("example.com/v1", json!({"spec": {"a": 1, "b": null, "c": "", "d": {}}, "status": {"e": 1}}), false),
            ("gateway.networking.k8s.io/v1", json!({"spec": {"limit": 5}}), true),
            ("networking.k8s.io/v1", json!({"spec": {"limit": 5}}), false),
            ("apps/v1", json!({"spec": {"limit": 5}}), false),
        ];
        for (api_version, sent, expected) in cases {
            assert_eq!(
                !ApiResource::well_known(api_version, "A").is_built_in() && were_pruned(&sent, &stored),
                expected,
                "{sent}"
            );
        }
    }
}
