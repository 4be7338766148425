//! Generated values change only when a deployed release is really upgraded.

use serde_json::{Value, json};

use crate::support::templates::*;
use crate::support::{TestEnv, eventually};

/// Its `message` has three possible values, so two renders often agree by chance.
const ZONE: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: zone, annotations: {rollme: "{{ randAlphaNum 5 }}"}}
data: {message: "{{ randInt 0 3 }}"}
"#;
const HASHED: &str = r#"apiVersion: v1
kind: Secret
metadata: {name: x}
stringData: {password: "{{ randAlphaNum 20 | sha256sum }}"}
"#;

fn secret(env: &TestEnv, name: &str) -> Value {
    env.get(&format!("secret/{name}")).unwrap()["data"].take()
}

fn rollme(env: &TestEnv) -> Value {
    env.get("configmap/zone").unwrap()["metadata"]["annotations"]["rollme"].take()
}

#[test]
fn only_a_real_upgrade_draws_new_values() {
    let env = TestEnv::new("draws", &[MESSAGE, SECRET, ZONE]);
    let operator = env.start_operator();
    env.deploy(json!({"message": "one"}));
    let generated = || (secret(&env, "x"), rollme(&env));
    let first = generated();
    env.force_reconcile("x");
    env.deploy(json!({"message": "one", "unused": 1}));
    env.patch_status(&env.resource("x"), json!(null));
    env.wait_for_synced("x");
    drop(operator);
    env.write(
        "chart/templates/1.yaml",
        &format!("# A comment.\n{}", SECRET.replace("randAlphaNum 20", "20 | randAlphaNum")),
    );
    let _operator = env.start_operator();
    env.force_reconcile("x");
    assert_eq!((generated(), env.history("x").as_str()), (first.clone(), "1 deployed"));

    env.deploy(json!({"message": "two"}));
    assert!(generated().0 != first.0 && generated().1 != first.1);
}

#[test]
fn a_release_of_helm_keeps_its_values_beside_a_draw_with_few_results() {
    let env = TestEnv::new("nodraws", &[MESSAGE, SECRET, ZONE]);
    env.helm("install x chart --set message=one").dir(env.dir()).run();
    let password = secret(&env, "x");
    let _operator = env.start_operator();
    env.deploy(json!({"message": "one"}));
    // With two renders to compare, each of these had 2 chances in 9 to cause an upgrade.
    for unused in 0..12 {
        env.deploy(json!({"message": "one", "unused": unused}));
    }
    assert_eq!((secret(&env, "x"), env.history("x").as_str()), (password, "1 deployed"));
}

#[test]
fn mending_a_first_install_keeps_every_generated_value_and_the_history_short() {
    let hook = r#"apiVersion: v1
kind: Secret
metadata: {name: hook, annotations: {helm.sh/hook: pre-install}}
stringData: {password: "{{ randAlphaNum 20 | sha256sum }}", crt: {{ (genCAWithKey "ca" 9 (genPrivateKey "ecdsa")).Cert | quote }}}
"#;
    let once = format!("{{{{ if not (lookup \"v1\" \"Secret\" .Release.Namespace \"x\") }}}}\n{HASHED}{{{{ end }}}}");
    let env = TestEnv::new("mend", &[hook, &once, MESSAGE, SERVICE]);
    env.write_watch(json!({"maxHistory": 2}));
    let _operator = env.start_operator();
    let mut seen = Vec::new();
    for message in 0..5 {
        env.apply_resource("x", json!({"type": "NodeIP", "message": message}), &[]);
        env.wait_for_not_ready("x", "InstallError", "NodeIP");
        seen.push([secret(&env, "hook"), secret(&env, "x")]);
    }
    assert_eq!(env.history("x"), "4 failed, 5 failed");
    env.deploy(json!({}));
    assert!(seen.iter().all(|earlier| *earlier == [secret(&env, "hook"), secret(&env, "x")]));
}

#[test]
fn lost_records_are_replaced_with_the_live_values() {
    let env = TestEnv::new("lost", &[SECRET, ZONE, CLAIM]);
    let _operator = env.start_operator();
    env.deploy(json!({}));
    let before = (secret(&env, "x"), rollme(&env));
    env.kubectl("delete secret -l owner=helm").run();
    env.wait_for_history("x", "1 deployed");
    env.force_reconcile("x");
    assert_eq!((secret(&env, "x"), rollme(&env)), before);
}

#[test]
fn a_value_that_cannot_be_recovered_stops_the_release_until_its_secret_is_deleted() {
    let env = TestEnv::new("stop", &[HASHED]);
    let _operator = env.start_operator();
    env.deploy(json!({}));
    let password = secret(&env, "x");
    env.kubectl("delete secret -l owner=helm").run();
    env.wait_for_not_ready("x", "GeneratedValuesLost", "the key password of Secret");
    assert_eq!((secret(&env, "x"), env.history("x").as_str()), (password.clone(), ""));

    env.kubectl("delete secret x").run();
    env.wait_for_ready("x");
    assert_ne!(secret(&env, "x"), password);
}

#[test]
fn somebody_elses_secret_is_no_source_of_values() {
    let copy = r#"{{ $password := randAlphaNum 20 }}
apiVersion: v1
kind: Secret
metadata: {name: theirs}
stringData: {password: "{{ $password }}"}
"#;
    let env = TestEnv::new("theirs", &[copy]);
    env.kubectl("create secret generic theirs --from-literal=password=theonlycopy123456789").run();
    let _operator = env.start_operator();
    env.apply_resource("x", json!({}), &[]);
    env.wait_for_not_ready("x", "OwnershipConflict", "theirs");
    assert_eq!(env.history("x"), "");
}

#[test]
fn a_change_beside_a_password_is_noticed_in_a_release_of_helm() {
    let url = |host: &str| SECRET.replace("\"{{ .Values.password", &format!("\"{host}/{{{{ .Values.password"));
    let env = TestEnv::new("beside", &[&url("old-host")]);
    env.helm("install x chart").dir(env.dir()).run();
    env.write("chart/templates/0.yaml", &url("new-host"));
    let _operator = env.start_operator();
    env.deploy(json!({}));
    assert_eq!(env.history("x"), "1 superseded, 2 deployed");
    assert!(env.helm("get manifest x").run().contains("new-host/"));
}

#[test]
fn a_rollback_is_compared_as_the_revision_that_it_restored() {
    let revision = MESSAGE.replace(".Values.message", "print .Release.Revision .Release.IsInstall");
    let env = TestEnv::new("restored", &[&revision, SECRET, &when("hook", &hook_pod("check", "post-upgrade", ""))]);
    let _operator = env.start_operator();
    env.deploy(json!({}));
    let password = secret(&env, "x");
    env.apply_resource("x", json!({"hook": true}), &[]);
    env.set_pod_phase("hook=check", "Failed");
    eventually("it has been rolled back", || env.history("x").contains("3 deployed"));
    env.deploy(json!({}));
    let history = env.history("x");
    env.force_reconcile("x");
    assert_eq!((secret(&env, "x"), env.history("x")), (password, history));
}
