//! `api` and `defaultValues`. The CRD here keeps every field, so the operator alone stands between a tenant and the chart.

use serde_json::{Value, json};

use crate::support::TestEnv;

const VALUES: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}"}
data: {message: {{ toJson .Values | quote }}}
"#;

fn env(prefix: &str) -> TestEnv<'static> {
    let env = TestEnv::new(prefix, &[VALUES]);
    env.write("chart/values.yaml", "{image: {name: db, tag: a}, replicas: 1}");
    env.write("api.yaml", "properties:\n  size: {type: string, enum: [small, large], default: small}\n");
    let mappings = json!({"disk": "{'small': 8, 'large': 100}[spec.size]", "team": "metadata.labels.?team"});
    env.write_watch(json!({
        "api": {"expose": ["image.tag", "replicas"], "schema": "api.yaml", "mappings": mappings},
        "defaultValues": {"image": {"tag": "b"}},
        "allow": ["values-from"],
    }));
    env
}

fn values(tag: &str, disk: u32) -> Value {
    json!({"disk": disk, "image": {"name": "db", "tag": tag}, "replicas": 1})
}

#[test]
fn a_tenant_reaches_no_other_value_by_the_spec_or_by_values_from() {
    let env = env("api");
    let _operator = env.start_operator();
    env.deploy(json!({}));
    env.wait_for_message("x", &values("b", 8).to_string());
    env.deploy(json!({"size": "large", "image": {"tag": "c"}}));
    let deployed = values("c", 100).to_string();
    env.wait_for_message("x", &deployed);

    for (spec, refusal) in [
        (json!({"image": {"name": "other"}}), "spec cannot set image.name"),
        (json!({"image": "other"}), "spec cannot set image:"),
        (json!({"disk": 1}), "spec cannot set disk"),
        (json!({"replicas": "1\nother: 1"}), "spec.replicas must be of the type integer"),
        (json!({"size": "huge"}), "spec.size must be one of"),
    ] {
        env.apply_resource("x", spec, &[]);
        env.wait_for_not_ready("x", "InvalidInput", refusal);
    }
    let source = |values: &str| {
        env.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"values.yaml": values}}));
    };
    source("image: null");
    env.apply_resource("x", json!({}), &[("values-from", "secret/s")]);
    env.wait_for_not_ready("x", "InvalidInput", "values-from cannot set image:");
    source("image: {name: other}");
    env.wait_for_not_ready("x", "InvalidInput", "values-from cannot set image.name");
    assert_eq!(env.config_map_data("x")["message"], deployed);
    assert_eq!(env.history("x"), "1 superseded, 2 deployed");

    source("image: {tag: d}");
    env.wait_for_message("x", &values("d", 8).to_string());
    env.apply_resource("x", json!({"other": 1}), &[]);
    env.wait_for_not_ready("x", "InvalidInput", "spec cannot set other");
    env.delete_resource("x");
    assert_eq!(env.history("x"), "");
}

#[test]
fn a_mapping_follows_the_labels_that_it_reads() {
    let env = env("labels");
    let _operator = env.start_operator();
    env.deploy(json!({}));
    env.patch(&env.resource("x"), json!({"metadata": {"labels": {"team": "shop"}}}));
    let mut expected = values("b", 8);
    expected["team"] = "shop".into();
    env.wait_for_message("x", &expected.to_string());
}
