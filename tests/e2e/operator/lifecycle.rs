//! Install, upgrade, prune and uninstall, and when there is no revision at all.

use serde_json::json;

use crate::support::templates::*;
use crate::support::{TestEnv, eventually};

#[test]
fn a_resource_is_installed_upgraded_pruned_and_uninstalled() {
    let env = TestEnv::new("life", &[MESSAGE, EXTRA, CLUSTER_ROLE]);
    env.write("chart/templates/NOTES.txt", "Hello {{ .Values.message }}");
    let _operator = env.start_operator();
    env.deploy(json!({"message": "one", "extra": true}));
    let role = format!("clusterrole/{}", env.name);
    let namespaced = env.get("configmap/x").unwrap()["metadata"].take();
    let cluster_scoped = env.get(&role).unwrap()["metadata"].take();
    assert_eq!(
        namespaced["labels"],
        json!({"app.kubernetes.io/managed-by": "Helm", "helm.sdk.operatorframework.io/chart": "app"})
    );
    assert_eq!(
        namespaced["annotations"],
        json!({"meta.helm.sh/release-name": "x", "meta.helm.sh/release-namespace": env.name})
    );
    assert_eq!(namespaced["ownerReferences"][0]["uid"], env.uid(&env.resource("x")));
    assert_eq!(cluster_scoped["annotations"]["operator-sdk/primary-resource"], format!("{}/x", env.name));
    assert!(cluster_scoped["ownerReferences"].is_null());
    env.wait_for_current_condition("x", "Deployed=True", "InstallSuccessful", "Hello one");
    // Only the finalizer and the status of a resource are ours to change.
    let annotations = env.get(&env.resource("x")).unwrap()["metadata"]["annotations"].take();
    assert_eq!(
        Vec::from_iter(annotations.as_object().unwrap().keys()),
        ["kubectl.kubernetes.io/last-applied-configuration"]
    );

    env.deploy(json!({"message": "two"}));
    assert_eq!((env.config_map_data("x"), env.config_map_data("extra")), (json!({"message": "two"}), json!(null)));
    assert_eq!(env.history("x"), "1 superseded, 2 deployed");
    let release = env.status("x")["deployedRelease"].take();
    assert_eq!(release["manifest"].as_str().unwrap().trim(), env.helm("get manifest x").run().trim());
    assert_eq!(
        [&release["revision"], &release["chartVersion"], &release["appVersion"]],
        [&json!(2), &json!("0.1.0"), &json!("1.0")]
    );
    assert!(env.wait_for_events("Upgraded")[0].ends_with("the values changed"));

    env.patch(&env.resource("x"), json!({"metadata": {"finalizers": ["uninstall-helm-release", "example.com/hold"]}}));
    env.kubectl("delete --wait=false").arg(env.resource("x")).run();
    let held = env.wait_until(&env.resource("x"), "has lost our finalizer", |found| {
        found["metadata"]["finalizers"] == json!(["example.com/hold"])
    });
    assert!(held["status"]["deployedRelease"].is_null());
    assert_eq!(env.condition("x", "Deployed").unwrap()["reason"], "UninstallSuccessful");
    assert_eq!((env.get("configmap/x"), env.get(&role), env.history("x")), (None, None, String::new()));
}

#[test]
fn each_layer_of_values_overrides_the_one_before() {
    let template =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: x}\ndata: {message: {{ toJson .Values | quote }}}";
    let env = TestEnv::new("layers", &[template]);
    env.write("chart/values.yaml", "{a: chart, b: chart, c: chart, d: chart, e: chart, gone: chart}");
    env.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"k": "{b: from, c: from}"}}));
    env.write_watch(
        json!({"allow": ["values-from"], "values": {"d": [1, "$WORD"], "e": 1}, "overrideValues": {"e": 2}}),
    );
    let _operator = env.operator_command("").env("WORD", "word").spawn();
    env.apply_resource("x", json!({"c": "spec", "d": "spec"}), &[("values-from", "secret/s:k")]);
    env.wait_for_message("x", r#"{"a":"chart","b":"from","c":"spec","d":[1,"word"],"e":"2","gone":"chart"}"#);
    assert_eq!(
        env.wait_for_events("OverrideValuesInUse"),
        [r#"Chart value "e" overridden to "2" by operator's watches.yaml"#]
    );
    env.patch(&env.resource("x"), json!({"spec": null}));
    env.wait_for_message("x", r#"{"a":"chart","b":"from","c":"from","d":[1,"word"],"e":"2","gone":"chart"}"#);
}

#[test]
fn an_emptied_spec_returns_to_the_defaults_and_a_comma_in_an_override_is_text() {
    let env = TestEnv::new("empty", &[&MESSAGE.replace("message }}", "message }} {{ .Values.list }}")]);
    env.write("chart/values.yaml", "message: default");
    env.write_watch(json!({"overrideValues": {"list": "x,y"}}));
    let _operator = env.start_operator();
    env.deploy(json!({"message": "mine"}));
    env.deploy(json!({}));
    assert_eq!(env.config_map_data("x")["message"], "default x,y");
}

#[test]
fn a_chart_whose_output_varies_gets_no_revision_without_a_change() {
    let varying = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: x}
data:
  revision: "{{ .Release.Revision }} {{ .Release.IsInstall }}"
  kept: {{ dig "data" "kept" (randAlpha 9) (lookup "v1" "ConfigMap" .Release.Namespace "x") }}
  time: "{{ now }}"
  ca: {{ (genCA "ca" 1).Cert | b64enc }}
"#;
    let env = TestEnv::new("vary", &[SECRET, varying]);
    let operator = env.start_operator();
    env.deploy(json!({}));
    let state = || (env.get("secret/x").unwrap()["data"].take(), env.config_map_data("x"), env.history("x"));
    let first = state();
    env.force_reconcile("x");
    drop(operator);
    let _operator = env.start_operator();
    env.force_reconcile("x");
    assert_eq!(state(), first);
    assert_eq!(first.2, "1 deployed");
}

#[test]
fn a_value_that_changes_no_output_is_recorded_without_a_new_revision() {
    let env = TestEnv::new("inplace", &[MESSAGE]);
    let _operator = env.start_operator();
    env.deploy(json!({"unused": 1}));
    env.deploy(json!({"unused": 2}));
    assert_eq!(
        (env.history("x").as_str(), env.helm("get values x -o json").json()),
        ("1 deployed", json!({"unused": 2}))
    );
}

#[test]
fn history_is_bounded() {
    let env = TestEnv::new("history", &[MESSAGE]);
    env.write_watch(json!({"maxHistory": 2}));
    let _operator = env.start_operator();
    for message in 1..=4 {
        env.deploy(json!({"message": message}));
    }
    assert_eq!(env.history("x"), "3 superseded, 4 deployed");
}

#[test]
fn a_changed_lookup_result_or_a_new_api_causes_an_upgrade() {
    let template = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: x}
data:
  message: {{ dig "data" "word" "none" (lookup "v1" "ConfigMap" .Release.Namespace "outside") }}
    {{- .Capabilities.APIVersions.Has (print .Release.Namespace ".example.com/v1/Late") }}
"#;
    let env = TestEnv::new("lookup", &[template]);
    let operator = env.start_operator_with("--reconcile-period=200ms");
    env.deploy(json!({}));
    env.kubectl("create configmap outside --from-literal=word=found").run();
    env.wait_for_message("x", "foundfalse");
    drop(operator);
    env.install_crd("Late", "Namespaced");
    eventually("discovery has the kind", || {
        env.kubectl("api-resources --api-group").arg(&env.group).run().contains("Late")
    });
    let _operator = env.start_operator();
    env.wait_for_message("x", "foundtrue");
}

#[test]
fn kept_objects_outlive_prune_and_uninstall() {
    let env = TestEnv::new("keep", &[CLAIM, EXTRA, MESSAGE]);
    let _operator = env.start_operator();
    env.deploy(json!({"extra": true, "claimAnnotations": {"helm.sh/resource-policy": " Keep "}}));
    env.kubectl("annotate configmap/extra configmap/x helm.sh/resource-policy=keep").run();
    env.deploy(json!({"claimAnnotations": {"helm.sh/resource-policy": " Keep "}}));
    env.delete_resource("x");
    for object in ["pvc/data", "configmap/extra", "configmap/x"] {
        let metadata = env.get(object).unwrap()["metadata"].take();
        assert!(metadata["ownerReferences"].is_null(), "{metadata}");
        assert!(metadata["deletionTimestamp"].is_null(), "{metadata}");
    }
}

#[test]
fn an_object_that_went_to_another_release_is_not_deleted() {
    let env = TestEnv::new("handed", &[EXTRA, MESSAGE]);
    let operator = env.start_operator();
    env.deploy(json!({"extra": true}));
    drop(operator);
    env.kubectl("annotate --overwrite configmap/extra meta.helm.sh/release-name=other").run();
    let _operator = env.start_operator();
    env.wait_for_current_condition("x", "Irreconcilable=True", "ReconcileError", "belongs to the release");
    env.delete_resource("x");
    assert!(env.get("configmap/extra").unwrap()["metadata"]["ownerReferences"].is_null());
}

#[test]
fn an_orphaned_release_outlives_its_resource() {
    let env = TestEnv::new("orphan", &[MESSAGE]);
    let _operator = env.start_operator();
    env.deploy(json!({}));
    env.apply_resource("x", json!({}), &[("orphan", "true"), ("suspend", "true")]);
    env.wait_until("configmap/x", "has no owner", |found| found["metadata"]["ownerReferences"].is_null());
    env.delete_resource("x");
    let uid = env.uid("configmap/x");
    env.deploy(json!({}));
    let found = env.get("configmap/x").unwrap()["metadata"].take();
    assert_eq!(
        (&found["uid"], &found["ownerReferences"][0]["uid"], env.history("x").as_str()),
        (&uid, &env.uid(&env.resource("x")), "1 deployed")
    );
}

#[test]
fn uninstall_wait_holds_the_finalizer_until_objects_are_gone() {
    let env = TestEnv::new("unwait", &[MESSAGE]);
    let _operator = env.start_operator();
    env.apply_resource("x", json!({}), &[("helm.sdk.operatorframework.io/uninstall-wait", "t")]);
    env.wait_for_synced("x");
    env.patch("configmap/x", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    env.kubectl("delete --wait=false").arg(env.resource("x")).run();
    env.wait_for_current_condition(
        "x",
        "Deployed=False",
        "UninstallSuccessful",
        "Waiting until all resources are deleted.",
    );
    env.patch("configmap/x", json!({"metadata": {"finalizers": null}}));
    env.wait_until_gone(&env.resource("x"));
}

#[test]
fn deleting_the_namespace_skips_hooks_and_leaks_nothing() {
    let env = TestEnv::new("nsgone", &[MESSAGE, CLUSTER_ROLE]);
    let hook = hook_pod("bye", "pre-delete", "");
    env.write("chart/templates/hook.yaml", &hook);
    let doomed = env.cluster.namespace("doomed");
    let operator = env.start_operator();
    doomed.apply(json!({"apiVersion": format!("{}/v1", env.group), "kind": "App", "metadata": {"name": "x"}}));
    doomed.wait_for_condition(&env.resource("x"), "Ready", "True");
    drop(operator);
    env.kubectl("delete namespace --wait=false").arg(&doomed.name).run();
    doomed.wait_until_gone("secret/sh.helm.release.v1.x.v1");
    let _operator = env.start_operator();
    doomed.wait_until_gone(&env.resource("x"));
    assert_eq!(env.get(&format!("clusterrole/{}", doomed.name)), None);
}

#[test]
fn crds_are_created_once_upgraded_on_request_and_never_deleted() {
    let widget = r#"{{ if not (.Capabilities.APIVersions.Has (print .Release.Namespace ".example.com/v1/Widget")) }}{{ fail "no Widget" }}{{ end }}
{apiVersion: "{{ .Release.Namespace }}.example.com/v1", kind: Widget, metadata: {name: w}}"#;
    let env = TestEnv::new("crds", &[widget]);
    let mut definition = env.crd("Widget", "Namespaced");
    let name = format!("crd/widgets.{}", env.group);
    env.write("chart/crds/widget.yaml", &definition.to_string());
    env.grant("create", "customresourcedefinitions");
    let operator = env.start_operator();
    env.deploy(json!({}));
    assert!(env.get(&env.resource("Widget/w")).is_some());
    drop(operator);

    definition["spec"]["names"]["shortNames"] = json!(["wdg"]);
    env.write("chart/crds/widget.yaml", &definition.to_string());
    let operator = env.start_operator();
    env.force_reconcile("x");
    assert!(env.get(&name).unwrap()["spec"]["names"]["shortNames"].is_null());
    drop(operator);

    env.grant("get patch", "customresourcedefinitions");
    env.write_watch(json!({"crds": "upgrade"}));
    let _operator = env.start_operator();
    env.wait_until(&name, "is upgraded", |found| found["spec"]["names"]["shortNames"][0] == "wdg");
    assert_eq!(env.history("x"), "1 deployed");
    env.delete_resource("x");
    assert!(env.get(&name).is_some());
}

#[test]
fn a_release_may_use_a_kind_that_its_templates_define() {
    let env = TestEnv::new(
        "selfmade",
        &["{apiVersion: \"{{ .Release.Namespace }}.example.com/v1\", kind: Widget, metadata: {name: w}}"],
    );
    env.write("chart/templates/crd.yaml", &env.crd("Widget", "Namespaced").to_string());
    env.grant("*", "customresourcedefinitions");
    let _operator = env.start_operator();
    env.deploy(json!({}));
    let widget = env.resource("Widget/w");
    let uid = env.uid(&env.resource("Widget/w"));
    env.kubectl("delete --wait=false").arg(&widget).run();
    env.wait_until(&widget, "is back", |found| found["metadata"]["uid"] != uid);
    assert_eq!(env.history("x"), "1 deployed");
}

#[test]
fn a_kind_that_is_no_longer_served_blocks_nothing() {
    let widget = "{apiVersion: \"{{ .Release.Namespace }}.example.com/v1\", kind: Widget, metadata: {name: w}}\n";
    let env = TestEnv::new("unserved", &[MESSAGE, &when("widget", widget)]);
    let operator = env.start_operator();
    env.apply_resource("x", json!({"widget": true}), &[]);
    env.wait_for_not_ready("x", "InstallError", "does not serve the kind Widget");
    assert_eq!(env.config_map_data("x"), json!(null));
    env.install_crd("Widget", "Namespaced");
    env.wait_for_synced("x");
    drop(operator);
    env.kubectl("delete crd").arg(format!("widgets.{}", env.group)).run();
    let _operator = env.start_operator();
    env.wait_for_current_condition("x", "Irreconcilable=True", "ReconcileError", "Widget");
    env.deploy(json!({"message": "on"}));
    env.delete_resource("x");
}

#[test]
fn a_large_manifest_stays_out_of_the_status() {
    let properties = "{{ range until 6000 }}p{{ . }}: {type: string, description: a field with a description of some length}, {{ end }}";
    let definition = format!(
        r#"apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: "bigs.{{{{ .Release.Namespace }}}}.example.com"}}
spec:
  group: "{{{{ .Release.Namespace }}}}.example.com"
  scope: Namespaced
  names: {{kind: Big, plural: bigs}}
  versions: [{{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object, properties: {{ {properties} }} }} }} }}]
"#
    );
    let env = TestEnv::new("large", &[&definition]);
    let _operator = env.start_operator();
    env.deploy(json!({}));
    env.force_reconcile("x");
    assert!(env.status("x").to_string().len() < 2000);
    let writes = env.writes();
    assert!(!writes.iter().any(|write| write.starts_with("patch customresourcedefinitions")), "{writes:?}");
    env.delete_resource("x");
}
