//! What the status and the Events say is what is.

use std::sync::mpsc;

use serde_json::json;

use crate::support::proxy::{Fault, Proxy};
use crate::support::templates::*;
use crate::support::{TestEnv, eventually};

#[test]
fn the_status_follows_a_helm_rollback_while_suspended() {
    let env = TestEnv::new("held", &[MESSAGE]);
    let _operator = env.start_operator();
    for message in ["one", "two"] {
        env.deploy(json!({"message": message}));
    }
    env.apply_resource("x", json!({"message": "two"}), &[("suspend", "true")]);
    env.wait_until(&env.resource("x"), "is suspended", |found| found["status"]["health"] == "Suspended");
    env.helm("rollback x 1").run();
    env.wait_until(&env.resource("x"), "names revision 3", |found| found["status"]["deployedRelease"]["revision"] == 3);
    env.wait_for_not_ready("x", "Suspended", "not deployed");
}

#[test]
fn a_warning_of_the_server_becomes_an_event() {
    let env = TestEnv::new("warned", &[DEPLOYMENT]);
    env.kubectl("label namespace").args([&env.name, "pod-security.kubernetes.io/warn=restricted"]).run();
    let _operator = env.start_operator();
    env.deploy(json!({}));
    let warning = &env.wait_for_events("ServerWarning")[0];
    assert!(warning.starts_with(&format!("Deployment {}/x: would violate PodSecurity", env.name)), "{warning}");
}

#[test]
fn a_condition_that_another_controller_sets_during_a_reconcile_stays() {
    let env = TestEnv::new("theirs", &[MESSAGE]);
    let proxy = Proxy::start(&env);
    let _operator = env.operator_command("").env("KUBECONFIG", &proxy.kubeconfig).spawn();
    env.deploy(json!({"message": "one"}));

    // The other controller writes while the operator is between its first status and its last.
    let (reached, has_reached) = mpsc::channel();
    let (written, was_written) = mpsc::channel();
    proxy.set_rule(move |request| {
        if request.is_write() && request.path.contains("/configmaps/x") && reached.send(()).is_ok() {
            was_written.recv().ok();
        }
        Fault::None
    });
    env.apply_resource("x", json!({"message": "two"}), &[]);
    eventually("the upgrade is under way", || has_reached.try_recv().is_ok());
    let theirs = json!({"type": "Backed", "status": "True"});
    let patch = json!([{"op": "add", "path": "/status/conditions/-", "value": theirs}]).to_string();
    env.kubectl("patch --type=json --subresource=status").args([&env.resource("x"), "-p", &patch]).run();
    written.send(()).unwrap();
    env.wait_for_synced("x");
    assert_eq!(env.condition("x", "Backed"), Some(theirs));
}

#[test]
fn a_repair_that_fails_behind_a_template_error_is_logged_and_tried_again() {
    let env = TestEnv::new("hidden", &[MESSAGE, "{{ if .Values.broken }}{{ fail `broken` }}{{ end }}"]);
    let proxy = Proxy::start(&env);
    let operator = env.operator_command("").env("KUBECONFIG", &proxy.kubeconfig).spawn();
    env.deploy(json!({"message": "good"}));
    env.apply_resource("x", json!({"broken": true}), &[]);
    env.wait_for_not_ready("x", "RenderFailed", "broken");

    proxy.set_rule(|request| if request.path.contains("/secrets/sh.helm") { Fault::Reply(500) } else { Fault::None });
    env.kubectl("delete configmap x").run();
    operator.wait_for_log("Cannot correct drift");
    proxy.set_rule(|_| Fault::None);
    env.wait_for_message("x", "good");
}
