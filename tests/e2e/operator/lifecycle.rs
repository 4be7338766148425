//! Install, upgrade, prune and uninstall, and when there is no revision at all.

use serde_json::json;

use crate::support::templates::*;
use crate::support::{World, eventually};

#[test]
fn a_resource_is_installed_upgraded_pruned_and_uninstalled() {
    let w = World::new("life", &[MESSAGE, EXTRA, CLUSTER_ROLE]);
    w.write("chart/templates/NOTES.txt", "Hello {{ .Values.message }}");
    let _operator = w.start();
    w.deploy(json!({"message": "one", "extra": true}));
    let role = format!("clusterrole/{}", w.name);
    let near = w.get("configmap/x").unwrap()["metadata"].take();
    let far = w.get(&role).unwrap()["metadata"].take();
    assert_eq!(
        near["labels"],
        json!({"app.kubernetes.io/managed-by": "Helm", "helm.sdk.operatorframework.io/chart": "app"})
    );
    assert_eq!(
        near["annotations"],
        json!({"meta.helm.sh/release-name": "x", "meta.helm.sh/release-namespace": w.name})
    );
    assert_eq!(near["ownerReferences"][0]["uid"], w.uid(&w.app("x")));
    assert_eq!(far["annotations"]["operator-sdk/primary-resource"], format!("{}/x", w.name));
    assert!(far["ownerReferences"].is_null());
    assert_eq!(w.reaches("x", "Deployed", "True", "Hello one")["reason"], "InstallSuccessful");
    // Only the finalizer and the status of a resource are ours to change.
    let annotations = w.get(&w.app("x")).unwrap()["metadata"]["annotations"].take();
    assert_eq!(
        Vec::from_iter(annotations.as_object().unwrap().keys()),
        ["kubectl.kubernetes.io/last-applied-configuration"]
    );

    w.deploy(json!({"message": "two"}));
    assert_eq!((w.data("x"), w.data("extra")), (json!({"message": "two"}), json!(null)));
    assert_eq!(w.history("x"), "1 superseded, 2 deployed");
    let release = w.status("x")["deployedRelease"].take();
    assert_eq!(release["manifest"].as_str().unwrap().trim(), w.helm("get manifest x").run().trim());
    assert_eq!(
        [&release["revision"], &release["chartVersion"], &release["appVersion"]],
        [&json!(2), &json!("0.1.0"), &json!("1.0")]
    );
    assert!(w.events("Upgraded")[0].ends_with("the values changed"));

    w.patch(&w.app("x"), json!({"metadata": {"finalizers": ["uninstall-helm-release", "example.com/hold"]}}));
    w.kubectl("delete --wait=false").arg(w.app("x")).run();
    let held =
        w.wait_until(&w.app("x"), "is let go", |found| found["metadata"]["finalizers"] == json!(["example.com/hold"]));
    assert!(held["status"]["deployedRelease"].is_null());
    assert_eq!(w.condition("x", "Deployed").unwrap()["reason"], "UninstallSuccessful");
    assert_eq!((w.get("configmap/x"), w.get(&role), w.history("x")), (None, None, String::new()));
}

#[test]
fn each_layer_of_values_beats_the_one_before() {
    let template =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: x}\ndata: {message: {{ toJson .Values | quote }}}";
    let w = World::new("layers", &[template]);
    w.write("chart/values.yaml", "{a: chart, b: chart, c: chart, d: chart, e: chart, gone: chart}");
    w.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"k": "{b: from, c: from}"}}));
    w.watch(json!({"allow": ["values-from"], "values": {"d": [1, "$WORD"], "e": 1}, "overrideValues": {"e": 2}}));
    let _operator = w.run("").env("WORD", "word").spawn();
    w.put("x", json!({"c": "spec", "d": "spec"}), &[("values-from", "secret/s:k")]);
    w.shows("x", r#"{"a":"chart","b":"from","c":"spec","d":[1,"word"],"e":"2","gone":"chart"}"#);
    assert_eq!(w.events("OverrideValuesInUse"), [r#"Chart value "e" overridden to "2" by operator's watches.yaml"#]);
    w.patch(&w.app("x"), json!({"spec": null}));
    w.shows("x", r#"{"a":"chart","b":"from","c":"from","d":[1,"word"],"e":"2","gone":"chart"}"#);
}

#[test]
fn an_emptied_spec_returns_to_the_defaults_and_a_comma_in_an_override_is_text() {
    let w = World::new("empty", &[&MESSAGE.replace("message }}", "message }} {{ .Values.list }}")]);
    w.write("chart/values.yaml", "message: default");
    w.watch(json!({"overrideValues": {"list": "x,y"}}));
    let _operator = w.start();
    w.deploy(json!({"message": "mine"}));
    w.deploy(json!({}));
    assert_eq!(w.data("x")["message"], "default x,y");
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
    let w = World::new("vary", &[SECRET, varying]);
    let operator = w.start();
    w.deploy(json!({}));
    let state = || (w.get("secret/x").unwrap()["data"].take(), w.data("x"), w.history("x"));
    let first = state();
    w.prod("x");
    drop(operator);
    let _operator = w.start();
    w.prod("x");
    assert_eq!(state(), first);
    assert_eq!(first.2, "1 deployed");
}

#[test]
fn a_value_that_changes_no_output_is_recorded_in_place() {
    let w = World::new("inplace", &[MESSAGE]);
    let _operator = w.start();
    w.deploy(json!({"unused": 1}));
    w.deploy(json!({"unused": 2}));
    assert_eq!((w.history("x").as_str(), w.helm("get values x -o json").json()), ("1 deployed", json!({"unused": 2})));
}

#[test]
fn history_is_bounded() {
    let w = World::new("history", &[MESSAGE]);
    w.watch(json!({"maxHistory": 2}));
    let _operator = w.start();
    for message in 1..=4 {
        w.deploy(json!({"message": message}));
    }
    assert_eq!(w.history("x"), "3 superseded, 4 deployed");
}

#[test]
fn an_outside_lookup_or_a_new_api_brings_an_upgrade() {
    let template = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: x}
data:
  message: {{ dig "data" "word" "none" (lookup "v1" "ConfigMap" .Release.Namespace "outside") }}
    {{- .Capabilities.APIVersions.Has (print .Release.Namespace ".example.com/v1/Late") }}
"#;
    let w = World::new("lookup", &[template]);
    let operator = w.start_with("--reconcile-period=200ms");
    w.deploy(json!({}));
    w.kubectl("create configmap outside --from-literal=word=found").run();
    w.shows("x", "foundfalse");
    drop(operator);
    w.define("Late", "Namespaced");
    eventually("discovery has the kind", || {
        w.kubectl("api-resources --api-group").arg(&w.group).run().contains("Late")
    });
    let _operator = w.start();
    w.shows("x", "foundtrue");
}

#[test]
fn kept_objects_outlive_prune_and_uninstall() {
    let w = World::new("keep", &[CLAIM, EXTRA, MESSAGE]);
    let _operator = w.start();
    w.deploy(json!({"extra": true, "claimAnnotations": {"helm.sh/resource-policy": " Keep "}}));
    w.kubectl("annotate configmap/extra configmap/x helm.sh/resource-policy=keep").run();
    w.deploy(json!({"claimAnnotations": {"helm.sh/resource-policy": " Keep "}}));
    w.delete("x");
    for object in ["pvc/data", "configmap/extra", "configmap/x"] {
        let metadata = w.get(object).unwrap()["metadata"].take();
        assert!(metadata["ownerReferences"].is_null(), "{metadata}");
        assert!(metadata["deletionTimestamp"].is_null(), "{metadata}");
    }
}

#[test]
fn an_object_that_went_to_another_release_is_not_deleted() {
    let w = World::new("handed", &[EXTRA, MESSAGE]);
    let operator = w.start();
    w.deploy(json!({"extra": true}));
    drop(operator);
    w.kubectl("annotate --overwrite configmap/extra meta.helm.sh/release-name=other").run();
    let _operator = w.start();
    w.reaches("x", "Irreconcilable", "True", "belongs to the release");
    w.delete("x");
    assert!(w.get("configmap/extra").unwrap()["metadata"]["ownerReferences"].is_null());
}

#[test]
fn an_orphan_leaves_its_release_behind() {
    let w = World::new("orphan", &[MESSAGE]);
    let _operator = w.start();
    w.deploy(json!({}));
    w.put("x", json!({}), &[("orphan", "true"), ("suspend", "true")]);
    w.wait_until("configmap/x", "has no owner", |found| found["metadata"]["ownerReferences"].is_null());
    w.delete("x");
    let uid = w.uid("configmap/x");
    w.deploy(json!({}));
    let found = w.get("configmap/x").unwrap()["metadata"].take();
    assert_eq!(
        (&found["uid"], &found["ownerReferences"][0]["uid"], w.history("x").as_str()),
        (&uid, &w.uid(&w.app("x")), "1 deployed")
    );
}

#[test]
fn uninstall_wait_holds_the_finalizer_until_objects_are_gone() {
    let w = World::new("unwait", &[MESSAGE]);
    let _operator = w.start();
    w.put("x", json!({}), &[("helm.sdk.operatorframework.io/uninstall-wait", "t")]);
    w.synced("x");
    w.patch("configmap/x", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    w.kubectl("delete --wait=false").arg(w.app("x")).run();
    w.reaches("x", "Deployed", "False", "Waiting until all resources are deleted.");
    w.patch("configmap/x", json!({"metadata": {"finalizers": null}}));
    w.wait_until_gone(&w.app("x"));
}

#[test]
fn deleting_the_namespace_skips_hooks_and_leaks_nothing() {
    let home = World::new("nsgone", &[MESSAGE, CLUSTER_ROLE]);
    let hook = hook_pod("bye", "pre-delete", "");
    home.write("chart/templates/hook.yaml", &hook);
    let doomed = home.cluster.namespace("doomed");
    let operator = home.start();
    doomed.apply(json!({"apiVersion": format!("{}/v1", home.group), "kind": "App", "metadata": {"name": "x"}}));
    doomed.wait_for_condition(&home.app("x"), "Ready", "True");
    drop(operator);
    home.kubectl("delete namespace --wait=false").arg(&doomed.name).run();
    doomed.wait_until_gone("secret/sh.helm.release.v1.x.v1");
    let _operator = home.start();
    doomed.wait_until_gone(&home.app("x"));
    assert_eq!(home.get(&format!("clusterrole/{}", doomed.name)), None);
}

#[test]
fn crds_are_created_once_upgraded_on_request_and_never_deleted() {
    let widget = r#"{{ if not (.Capabilities.APIVersions.Has (print .Release.Namespace ".example.com/v1/Widget")) }}{{ fail "no Widget" }}{{ end }}
{apiVersion: "{{ .Release.Namespace }}.example.com/v1", kind: Widget, metadata: {name: w}}"#;
    let w = World::new("crds", &[widget]);
    let mut definition = w.definition("Widget", "Namespaced");
    let name = format!("crd/widgets.{}", w.group);
    w.write("chart/crds/widget.yaml", &definition.to_string());
    w.grant("create", "customresourcedefinitions");
    let operator = w.start();
    w.deploy(json!({}));
    assert!(w.get(&w.app("Widget/w")).is_some());
    drop(operator);

    definition["spec"]["names"]["shortNames"] = json!(["wdg"]);
    w.write("chart/crds/widget.yaml", &definition.to_string());
    let operator = w.start();
    w.prod("x");
    assert!(w.get(&name).unwrap()["spec"]["names"]["shortNames"].is_null());
    drop(operator);

    w.grant("get patch", "customresourcedefinitions");
    w.watch(json!({"crds": "upgrade"}));
    let _operator = w.start();
    w.wait_until(&name, "is upgraded", |found| found["spec"]["names"]["shortNames"][0] == "wdg");
    assert_eq!(w.history("x"), "1 deployed");
    w.delete("x");
    assert!(w.get(&name).is_some());
}

#[test]
fn a_release_may_use_a_kind_that_its_templates_define() {
    let w = World::new(
        "selfmade",
        &["{apiVersion: \"{{ .Release.Namespace }}.example.com/v1\", kind: Widget, metadata: {name: w}}"],
    );
    w.write("chart/templates/crd.yaml", &w.definition("Widget", "Namespaced").to_string());
    w.grant("*", "customresourcedefinitions");
    let _operator = w.start();
    w.deploy(json!({}));
    let widget = w.app("Widget/w");
    let uid = w.uid(&w.app("Widget/w"));
    w.kubectl("delete --wait=false").arg(&widget).run();
    w.wait_until(&widget, "is back", |found| found["metadata"]["uid"] != uid);
    assert_eq!(w.history("x"), "1 deployed");
}

#[test]
fn a_kind_that_is_no_longer_served_blocks_nothing() {
    let widget = "{apiVersion: \"{{ .Release.Namespace }}.example.com/v1\", kind: Widget, metadata: {name: w}}\n";
    let w = World::new("unserved", &[MESSAGE, &when("widget", widget)]);
    let operator = w.start();
    w.put("x", json!({"widget": true}), &[]);
    w.refused("x", "does not serve the kind Widget");
    assert_eq!(w.data("x"), json!(null));
    w.define("Widget", "Namespaced");
    w.synced("x");
    drop(operator);
    w.kubectl("delete crd").arg(format!("widgets.{}", w.group)).run();
    let _operator = w.start();
    w.reaches("x", "Irreconcilable", "True", "Widget");
    w.deploy(json!({"message": "on"}));
    w.delete("x");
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
    let w = World::new("large", &[&definition]);
    let _operator = w.start();
    w.deploy(json!({}));
    w.prod("x");
    assert!(w.status("x").to_string().len() < 2000);
    let writes = w.writes();
    assert!(!writes.iter().any(|write| write.starts_with("patch customresourcedefinitions")), "{writes:?}");
    w.delete("x");
}
