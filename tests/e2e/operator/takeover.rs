//! Releases that `helm` made, and `helm` on releases that we made.

use serde_json::json;

use crate::support::World;
use crate::support::templates::*;

#[test]
fn a_release_by_helm_is_adopted_with_no_revision_hook_or_restart() {
    let w = World::new("adopt", &[DEPLOYMENT, SECRET, &hook_pod("migrate", "pre-upgrade", "")]);
    w.helm("install x --set image=two").arg(w.dir().join("chart")).run();
    let state = || (w.get("deployment/x").unwrap()["spec"].take(), w.get("secret/x").unwrap()["data"].take());
    let before = state();
    let _operator = w.start();
    w.deploy(json!({"image": "two"}));
    w.prod("x");
    assert_eq!((state(), w.history("x").as_str(), w.get("pod/migrate")), (before, "1 deployed", None));
    assert_eq!(w.get("secret/x").unwrap()["metadata"]["ownerReferences"][0]["kind"], "App");
    assert_eq!(w.events("Adopted").len(), 1);
    w.delete("x");
    assert_eq!((w.get("deployment/x"), w.history("x")), (None, String::new()));
}

#[test]
fn a_release_that_differs_is_upgraded_and_one_of_another_chart_is_refused() {
    let w = World::new("differs", &[MESSAGE, EXTRA]);
    w.helm("install x --set message=old,extra=true").arg(w.dir().join("chart")).run();
    w.write("other/Chart.yaml", "{apiVersion: v2, name: other, version: 1.0.0}");
    w.helm("install theirs").arg(w.dir().join("other")).run();
    let _operator = w.start();
    w.deploy(json!({"message": "new"}));
    assert_eq!((w.data("extra"), w.history("x").as_str()), (json!(null), "1 superseded, 2 deployed"));
    w.put("theirs", json!({}), &[]);
    w.refused("theirs", "a release of the chart other");
    w.delete("theirs");
    assert_eq!(w.history("theirs"), "1 deployed");
}

#[test]
fn an_existing_object_is_taken_only_with_helms_marks() {
    let w = World::new("marks", &[SECRET, MESSAGE]);
    w.kubectl("create configmap x --from-literal=theirs=kept").run();
    let _operator = w.start();
    w.put("x", json!({"message": "one"}), &[]);
    w.refused("x", "exists and cannot be imported into the current release: invalid ownership metadata");
    assert_eq!((w.get("secret/x"), w.history("x")), (None, String::new()));
    let annotations = json!({"meta.helm.sh/release-name": "x", "meta.helm.sh/release-namespace": w.name});
    w.patch(
        "configmap/x",
        json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": annotations}}),
    );
    w.synced("x");
    assert_eq!(w.data("x"), json!({"message": "one", "theirs": "kept"}));
}

#[test]
fn helm_3_and_4_read_roll_back_and_uninstall_our_releases() {
    for program in ["helm", "helm4"] {
        let w = World::new("cli", &[MESSAGE, &hook_pod("check", "test", "")]);
        w.write("chart/values.yaml", "default: kept");
        let helm = |words: &str| w.cluster.command(program).words(words).args(["-n", &w.name]);
        let _operator = w.start();
        w.deploy(json!({"message": "one"}));
        w.deploy(json!({"message": "two"}));
        assert_eq!(helm("list -o json").json()[0]["chart"], "app-0.1.0");
        assert_eq!(helm("status x -o json").json()["info"]["description"], "Upgrade complete");
        assert_eq!(helm("history x -o json").json()[0]["status"], "superseded");
        assert_eq!(helm("get values x -a -o json").json(), json!({"default": "kept", "message": "two"}));
        assert!(helm("get all x").run().contains("name: check"));

        w.put("x", json!({"message": "two"}), &[("suspend", "true")]);
        w.wait_until(&w.app("x"), "is suspended", |found| found["status"]["health"] == "Suspended");
        helm("rollback x 1").run();
        w.prod("x");
        assert_eq!(w.data("x")["message"], "one");
        w.put("x", json!({"message": "two"}), &[]);
        w.has_history("x", "2 superseded, 3 superseded, 4 deployed");
        assert_eq!(w.data("x")["message"], "two");

        helm("uninstall x").run();
        w.has_history("x", "1 deployed");
        w.shows("x", "two");
    }
}

#[test]
fn an_object_that_is_rendered_only_while_it_is_missing_survives_adoption() {
    let once = format!("{{{{ if not (lookup \"v1\" \"Secret\" .Release.Namespace \"x\") }}}}\n{SECRET}{{{{ end }}}}");
    let w = World::new("once", &[MESSAGE, &once]);
    w.helm("install x").arg(w.dir().join("chart")).run();
    let password = w.get("secret/x").unwrap()["data"].take();
    let _operator = w.start();
    w.deploy(json!({}));
    w.prod("x");
    assert_eq!((w.get("secret/x").unwrap()["data"].take(), w.history("x").as_str()), (password, "1 deployed"));
}

#[test]
fn what_a_failed_upgrade_took_over_outlives_its_rollbacks() {
    let w = World::new("tookover", &[MESSAGE, EXTRA, &hook_pod("after", "post-upgrade", "")]);
    w.watch(json!({"allow": ["adopt"], "timeout": "1ms"}));
    w.kubectl("create configmap extra").run();
    let _operator = w.start();
    let uid = w.uid("configmap/extra");
    w.deploy(json!({}));
    w.put("x", json!({"extra": true}), &[("adopt", "true")]);
    w.reaches("x", "Stalled", "True", "Gave up");
    w.deploy(json!({}));
    let metadata = w.get("configmap/extra").unwrap()["metadata"].take();
    assert_eq!(metadata["uid"], uid);
    assert!(metadata["ownerReferences"].is_null(), "{metadata}");
}
