//! `outputs` and `healthCheckExprs`.

use serde_json::{Value, json};

use crate::support::TestEnv;
use crate::support::templates::{SECRET, SERVICE, widget};

#[track_caller]
fn wait_for_outputs(env: &TestEnv, expected: Value) {
    env.wait_until(&env.resource("x"), &format!("has the outputs {expected}"), |found| {
        found["status"]["outputs"] == expected
    });
}

#[test]
fn outputs_follow_their_object_and_cost_no_request_after_a_restart() {
    let env = TestEnv::new("outputs", &[SERVICE]);
    let port = json!({"kind": "Service", "expression": "spec.ports[0].port"});
    let host = json!({"kind": "Service", "expression": "status.loadBalancer.ingress[0].hostname"});
    env.write_watch(json!({"outputs": {"port": port, "host": host}}));
    let operator = env.start_operator();
    env.deploy(json!({"type": "LoadBalancer"}));
    wait_for_outputs(&env, json!({"port": 80}));
    // The second address changes neither the object's health nor its fingerprint.
    for host in ["a.example.com", "b.example.com"] {
        env.patch_status("service/x", json!({"loadBalancer": {"ingress": [{"hostname": host}]}}));
        wait_for_outputs(&env, json!({"port": 80, "host": host}));
    }
    env.patch_status(&env.resource("x"), json!({"outputs": {"host": "forged"}}));
    wait_for_outputs(&env, json!({"port": 80, "host": "b.example.com"}));

    drop(operator);
    let about_x =
        || env.requests().iter().filter(|request| request.name == "x" || request.name.contains(".x.")).count();
    let before = about_x();
    let operator = env.start_operator_with("--max-concurrent-reconciles=1");
    env.apply_resource("later", json!({}), &[]);
    env.wait_for_ready("later");
    assert_eq!(about_x(), before);

    drop(operator);
    env.write_watch(json!({}));
    let _operator = env.start_operator();
    wait_for_outputs(&env, Value::Null);
    assert_eq!(env.history("x"), "1 deployed");
}

#[test]
fn an_output_is_masked_and_one_that_fails_is_reported() {
    let url =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: x}\ndata: {url: 'db://me:{{ .Values.password }}@host'}\n";
    let env = TestEnv::new("masked-outputs", &[SECRET, url]);
    let output = |expression: &str| json!({"kind": "ConfigMap", "expression": expression});
    let keys =
        json!({"outputs": {"url": output("data.url + data.?more.orValue('')"), "broken": output("data.url + 1")}});
    env.write_watch(keys);
    let operator = env.start_operator();
    env.deploy(json!({"password": "hunter22"}));
    wait_for_outputs(&env, json!({"url": "db://me:REDACTED@host"}));
    assert!(env.wait_for_events("OutputFailed")[0].starts_with("the output broken is left out"));

    // A new process has yet to learn the release's Secrets.
    drop(operator);
    let _operator = env.start_operator();
    env.patch("configmap/x", json!({"data": {"more": "/db"}}));
    wait_for_outputs(&env, json!({"url": "db://me:REDACTED@host/db"}));
    let shown = env.cluster.helm_operator("status app x -n").arg(&env.name).dir(env.dir()).run();
    assert!(shown.contains("db://me:REDACTED@host/db") && !shown.contains("hunter22"), "{shown}");
}

#[test]
fn expressions_decide_the_health_of_a_kind_for_ready_wait_and_status() {
    let env = TestEnv::new("health-exprs", &[&widget("v1")]);
    env.install_crd("Widget", "Namespaced");
    let check = json!({
        "apiVersion": format!("{}/v1", env.group), "kind": "Widget",
        "failed": "status.phase == 'Lost'", "current": "status.phase == spec.wanted",
    });
    env.write_watch(json!({"healthCheckExprs": [check], "wait": true}));
    let _operator = env.start_operator();
    env.deploy(json!({"widget": {"wanted": "Up"}}));
    env.wait_for_not_ready("x", "Progressing", "`failed` cannot be evaluated yet: no such key: phase");
    let set_phase = |phase: &str| env.patch_status(&env.resource("Widget/w"), json!({"phase": phase}));
    set_phase("Lost");
    env.wait_for_not_ready("x", "Degraded", "Widget w: its health expression `failed` is true");
    let shown = env.cluster.helm_operator("status app x -o json -n").arg(&env.name).dir(env.dir()).json();
    assert_eq!(shown["objects"][0]["health"], "Degraded");
    set_phase("Up");
    env.wait_for_ready("x");

    env.apply_resource("x", json!({"widget": {"wanted": "Big"}}), &[]);
    env.wait_for_not_ready("x", "WaitingForHealth", "`current` is not true yet");
    set_phase("Big");
    env.wait_for_ready("x");
}

#[test]
fn an_address_that_a_secret_repeats_is_shown_and_follows_while_an_upgrade_is_refused() {
    let binding = "apiVersion: v1\nkind: Secret\nmetadata: {name: binding}\nstringData: {port: '5432', host: 'x.{{ .Release.Namespace }}.svc'}\n";
    let env = TestEnv::new("address", &[SERVICE, binding]);
    let output = |expression: &str| json!({"kind": "Service", "expression": expression});
    let address = output("metadata.name + '.' + metadata.namespace + '.svc:' + string(spec.ports[0].port)");
    env.write_watch(
        json!({"allow": ["values-from"], "outputs": {"address": address, "zone": output("metadata.labels.zone")}}),
    );
    env.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"values.yaml": "ports: [{port: 5432}]"}}));
    let _operator = env.start_operator();
    env.apply_resource("x", json!({}), &[("values-from", "secret/s")]);
    let address = format!("x.{}.svc:5432", env.name);
    wait_for_outputs(&env, json!({"address": address}));

    env.apply_resource("x", json!({"type": "{"}), &[("values-from", "secret/s")]);
    env.wait_for_not_ready("x", "RenderFailed", "");
    env.patch("service/x", json!({"metadata": {"labels": {"zone": "b"}}}));
    wait_for_outputs(&env, json!({"address": address, "zone": "b"}));
}
