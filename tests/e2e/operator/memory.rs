//! The memory budget: work waits for its share, and what could never fit is refused in its own status.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::support::templates::*;
use crate::support::{TestEnv, eventually, free_port, http_get};

const REFUSED: &str = "MemoryBudgetExceeded";

/// Holds `mib` MiB while it renders, and twice that for a moment.
const HUNGRY: &str = r#"{{ $held := repeat (int (mul .Values.mib 1048576)) "a" }}
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}"}
data: {message: "{{ len $held }}"}
"#;

const COUNTS_CONFIG_MAPS: &str = r#"apiVersion: v1
kind: Secret
metadata: {name: count}
stringData: {count: "{{ len (lookup "v1" "ConfigMap" .Release.Namespace "").items }}"}
"#;

/// Unlike `apply`, this adds no annotation, so the object may be large.
fn create(env: &TestEnv, object: &Value) {
    env.kubectl("create -f -").stdin(object.to_string()).run();
}

/// 150 KB of JSON, which takes about 15 MiB as a tree.
fn small_maps() -> Value {
    vec![json!({"a": 0}); 19_000].into()
}

fn gauge(port: u16, name: &str) -> u64 {
    let (_, metrics) = http_get(port, "/metrics").unwrap();
    let line = metrics.lines().find_map(|line| line.strip_prefix(&format!("helm_operator_memory_budget_{name} ")));
    line.unwrap().parse().unwrap()
}

#[test]
fn values_that_could_never_fit_stop_only_their_own_release_until_the_budget_is_raised() {
    let env = TestEnv::new("hugevalues", &[MESSAGE]);
    env.write_watch(json!({"allow": ["values-from"]}));
    let operator = env.start_operator_with("--memory-budget=12Mi");
    env.deploy(json!({"message": "one"}));
    env.apply_resource("x", json!({"message": "two", "unused": small_maps()}), &[]);
    let values = json!({"values.yaml": json!({"unused": small_maps()}).to_string()});
    create(&env, &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "values"}, "data": values}));
    env.apply_resource("from", json!({"message": "from"}), &[("values-from", "configmap/values")]);
    env.apply_resource("small", json!({"message": "small"}), &[]);

    env.wait_for_not_ready("x", REFUSED, "cannot read the spec: that needs at least");
    env.wait_for_not_ready(
        "from",
        REFUSED,
        "budget of 12 MiB. Raise the operator's memory limit, or set --memory-budget",
    );
    env.wait_for_ready("small");
    env.kubectl("delete configmap x").run();
    env.wait_for_message("x", "one");

    drop(operator);
    let _operator = env.start_operator_with("--memory-budget=48Mi");
    env.wait_for_message("x", "two");
    env.wait_for_ready("from");
}

#[test]
fn releases_that_fit_only_one_at_a_time_take_turns_without_an_error() {
    let env = TestEnv::new("turns", &[HUNGRY]);
    let names = ["a", "b", "c", "d"];
    for name in names {
        env.apply_resource(name, json!({"mib": 4}), &[]);
    }
    env.apply_resource("glutton", json!({"mib": 8}), &[]);
    let port = free_port();
    let _operator = env.start_operator_with(&format!("--memory-budget=12Mi --metrics-bind-address=127.0.0.1:{port}"));
    for name in names {
        env.wait_for_ready(name);
        assert_eq!(env.history(name), "1 deployed");
    }
    env.wait_for_not_ready("glutton", REFUSED, "cannot render the chart");

    let warned = env.kubectl("get events --field-selector=type=Warning -o jsonpath={..involvedObject.name}").run();
    assert!(warned.split_whitespace().all(|name| name == "glutton"), "{warned}");
    assert_eq!(gauge(port, "bytes"), 12 << 20);
    eventually("the whole budget is free again", || (gauge(port, "used_bytes"), gauge(port, "waiting")) == (0, 0));
}

#[test]
fn a_record_that_is_too_large_to_unpack_is_not_passed_over_as_a_corrupt_one() {
    let env = TestEnv::new("bloated", &[MESSAGE]);
    let _operator = env.start_operator_with("--memory-budget=12Mi");
    env.deploy(json!({"message": "one"}));

    let release = json!({"name": "x", "version": 2, "info": {"status": "failed"}, "manifest": "#".repeat(11 << 20)});
    let mut file = GzEncoder::new(Vec::new(), Compression::fast());
    file.write_all(release.to_string().as_bytes()).unwrap();
    let metadata = json!({
        "name": "sh.helm.release.v1.x.v2",
        "labels": {"owner": "helm", "name": "x", "status": "failed", "version": "2"},
    });
    let data = json!({"release": BASE64_STANDARD.encode(file.finish().unwrap())});
    let kind = "helm.sh/release.v1";
    create(
        &env,
        &json!({"apiVersion": "v1", "kind": "Secret", "type": kind, "metadata": metadata, "stringData": data}),
    );
    env.apply_resource("x", json!({"message": "two"}), &[]);
    env.wait_for_not_ready("x", REFUSED, "sh.helm.release.v1.x.v2");
    assert_eq!(env.config_map_data("x")["message"], "one");

    env.kubectl("delete secret sh.helm.release.v1.x.v2").run();
    env.force_reconcile("x");
    env.wait_for_message("x", "two");
}

#[test]
fn a_list_is_limited_by_the_budget_and_never_cut_short() {
    let env = TestEnv::new("longlist", &[COUNTS_CONFIG_MAPS]);
    env.grant("list", "configmaps");
    env.wait_until_exists("configmap/kube-root-ca.crt");
    for n in 0..9 {
        let data = json!({"text": "a".repeat(1_000_000)});
        create(
            &env,
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("c{n}")}, "data": data}),
        );
    }
    let operator = env.start_operator_with("--memory-budget=8Mi");
    env.apply_resource("x", json!({}), &[]);
    env.wait_for_not_ready("x", REFUSED, "cannot look up ConfigMap");

    drop(operator);
    let _operator = env.start_operator_with("--memory-budget=48Mi");
    assert_eq!(env.wait_until_exists("secret/count")["data"]["count"], BASE64_STANDARD.encode("10"));
}

#[test]
fn the_delete_hook_of_a_release_from_helm_is_not_skipped_for_want_of_memory() {
    let env = TestEnv::new("hugedelete", &[MESSAGE, &hook_pod("backup", "pre-delete", "")]);
    env.helm("install x --set message=one").arg(env.dir().join("chart")).run();
    let metadata = json!({"name": "x", "finalizers": ["helm.sdk.operatorframework.io/uninstall-release"]});
    let spec = json!({"message": "one", "unused": small_maps()});
    create(
        &env,
        &json!({"apiVersion": format!("{}/v1", env.group), "kind": "App", "metadata": metadata, "spec": spec}),
    );
    env.patch_status(&env.resource("x"), json!({"deployedRelease": {"name": "x"}}));
    env.kubectl("delete --wait=false").arg(env.resource("x")).run();
    let _operator = env.start_operator_with("--memory-budget=12Mi");
    env.wait_for_not_ready("x", REFUSED, "cannot read the spec");
    assert_eq!(env.config_map_data("x")["message"], "one");

    env.patch(&env.resource("x"), json!({"spec": {"unused": null}}));
    env.wait_for_not_ready("x", "WaitingForHook", "backup");
}
