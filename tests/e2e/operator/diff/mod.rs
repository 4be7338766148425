//! `diff` must foretell what the operator does. Each test runs `diff`, lets the operator act, and compares the two.

mod effects;
mod fleet;
mod output;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use self::effects::{Effects, Snapshot};
use crate::support::templates::*;
use crate::support::{TestEnv, free_port, wait_for_reconciles};

/// Every chart here has a hook for each of these events, named after it. So a new revision always runs hooks.
const HOOK_EVENTS: [&str; 4] = ["pre-install", "post-install", "pre-upgrade", "post-upgrade"];
const UPGRADE_HOOKS: [&str; 2] = ["post-upgrade", "pre-upgrade"];

/// Helm applies a Role after a Secret. The API server adds no defaults to it, which `diff` could not foretell.
const ROLE: &str = r#"apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "{{ .Release.Name }}"}
rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
"#;

#[test]
fn a_changed_chart() {
    let env = deployed(&[MESSAGE, DEPLOYMENT, EXTRA], json!({"message": "one", "extra": true}));
    env.write("chart/templates/0.yaml", &MESSAGE.replace("{message:", "{added: key, message:"));
    env.write("chart/templates/1.yaml", &DEPLOYMENT.replace("name: c\n", "name: c\n        workingDir: /srv\n"));
    env.write("chart/templates/2.yaml", &EXTRA.replace("name: extra", "name: renamed"));
    let trial = Trial::run(&env, json!({"message": "one", "extra": true}));
    trial.assert_upgraded(&[
        "changed ConfigMap/x",
        "changed Deployment/x",
        "created ConfigMap/renamed",
        "deleted ConfigMap/extra",
    ]);
    trial.assert_foretold();
}

#[test]
fn changed_values() {
    let env = deployed(&[MESSAGE, DEPLOYMENT, EXTRA, SECRET], json!({"message": "one", "password": "old-password"}));
    let trial = Trial::run(&env, json!({"message": "two", "password": "new-password", "image": "two", "extra": true}));
    trial.assert_upgraded(&[
        "changed ConfigMap/x",
        "changed Deployment/x",
        "changed Secret/x",
        "created ConfigMap/extra",
    ]);
    trial.assert_foretold();
}

#[test]
fn a_value_that_no_template_uses() {
    let env = deployed(&[MESSAGE], json!({"unused": 1}));
    let trial = Trial::run(&env, json!({"unused": 2}));
    trial.assert_kept_revision(&[]);
    trial.assert_foretold();
}

#[test]
fn a_value_that_no_template_uses_in_a_chart_that_prints_its_revision() {
    let env = deployed(&[&MESSAGE.replace(".Values.message", ".Release.Revision")], json!({"unused": 1}));
    let trial = Trial::run(&env, json!({"unused": 2}));
    trial.assert_upgraded(&["changed ConfigMap/x"]);
    trial.assert_foretold();
}

#[test]
fn a_changed_hook_alone() {
    let env = deployed(&[MESSAGE], json!({}));
    write_hooks(&env, "second");
    let trial = Trial::run(&env, json!({}));
    trial.assert_upgraded(&[]);
    trial.assert_foretold();
}

#[test]
fn a_random_chart_with_no_change() {
    let env = deployed(&[MESSAGE, SECRET], json!({}));
    let trial = Trial::run(&env, json!({}));
    trial.assert_kept_revision(&[]);
    trial.assert_foretold();
    assert_eq!(trial.printed, "");
}

#[test]
fn a_random_chart_with_a_value_that_no_template_uses() {
    let env = deployed(&[MESSAGE, SECRET], json!({"unused": 1}));
    let trial = Trial::run(&env, json!({"unused": 2}));
    trial.assert_kept_revision(&[]);
    trial.assert_foretold();
}

#[test]
fn a_random_chart_with_a_file_that_no_template_uses() {
    let env = deployed(&[MESSAGE, SECRET], json!({}));
    env.write("chart/README.md", "A new file.");
    let trial = Trial::run(&env, json!({}));
    trial.assert_kept_revision(&[]);
    trial.assert_foretold();
}

#[test]
fn a_random_chart_with_a_changed_hook_alone() {
    let env = deployed(&[MESSAGE, SECRET], json!({}));
    write_hooks(&env, "second");
    let trial = Trial::run(&env, json!({}));
    trial.assert_upgraded(&["changed Secret/x"]);
    trial.assert_foretold();
}

#[test]
fn an_adoption_of_an_equal_release() {
    let env = installed_by_helm(&[MESSAGE, DEPLOYMENT, SECRET], json!({"message": "one"}));
    let password = env.get("secret/x").unwrap()["data"].take();
    let trial = Trial::run(&env, json!({"message": "one"}));
    // Each object gains a label and an ownerReference.
    trial.assert_kept_revision(&["changed ConfigMap/x", "changed Deployment/x", "changed Secret/x"]);
    assert_eq!(env.get("secret/x").unwrap()["data"], password);
    trial.assert_foretold();
}

#[test]
fn an_adoption_of_a_different_release() {
    let env = installed_by_helm(&[MESSAGE, EXTRA, SECRET], json!({"message": "one", "extra": true}));
    let trial = Trial::run(&env, json!({"message": "two"}));
    trial.assert_upgraded(&["changed ConfigMap/x", "changed Secret/x", "deleted ConfigMap/extra"]);
    trial.assert_foretold();
}

#[test]
fn an_adoption_with_a_changed_hook_alone() {
    let env = installed_by_helm(&[MESSAGE], json!({}));
    write_hooks(&env, "second");
    let trial = Trial::run(&env, json!({}));
    trial.assert_kept_revision(&["changed ConfigMap/x"]);
    trial.assert_foretold();
}

#[test]
fn an_adoption_of_a_secret_that_is_rendered_only_while_it_is_missing() {
    let once = format!("{{{{ if not (lookup \"v1\" \"Secret\" .Release.Namespace \"x\") }}}}\n{SECRET}{{{{ end }}}}");
    let env = installed_by_helm(&[MESSAGE, &once], json!({}));
    let trial = Trial::run(&env, json!({}));
    trial.assert_kept_revision(&["changed ConfigMap/x", "changed Secret/x"]);
    trial.assert_foretold();
}

#[test]
fn a_changed_lookup() {
    let lookup = r#"dig "data" "message" "none" (lookup "v1" "ConfigMap" .Release.Namespace "input")"#;
    let env = deployed(&[&MESSAGE.replace(".Values.message", lookup)], json!({}));
    env.kubectl("create configmap input --from-literal=message=found").run();
    let trial = Trial::run(&env, json!({}));
    trial.assert_upgraded(&["changed ConfigMap/x"]);
    trial.assert_foretold();
}

#[test]
fn a_retry_of_a_failed_upgrade() {
    let env = rolled_back(json!({"message": "two", "extra": true}));
    let trial = Trial::run(&env, json!({"message": "two", "extra": true}));
    // The Secret outlived the rollback, and the retry keeps its password.
    trial.assert_upgraded(&["changed ConfigMap/x", "created Role/x"]);
    trial.assert_foretold();
}

#[test]
fn a_revert_of_a_failed_upgrade() {
    let env = rolled_back(json!({"message": "two", "extra": true}));
    let trial = Trial::run(&env, json!({"message": "one"}));
    trial.assert_kept_revision(&["deleted Secret/x"]);
    trial.assert_foretold();
}

#[test]
fn an_interrupted_upgrade() {
    let env = deployed(&[MESSAGE, DEPLOYMENT], json!({"message": "one"}));
    // With no kubelet the Deployment never becomes healthy, so `wait` holds the upgrade before its last hook.
    env.write_watch(json!({"wait": true}));
    let operator = env.start_operator();
    env.apply_resource("x", json!({"message": "two"}), &[]);
    env.wait_for_not_ready("x", "WaitingForHealth", "Deployment x");
    env.wait_for_message("x", "two");
    drop(operator);

    env.write_watch(json!({}));
    let trial = Trial::run(&env, json!({"message": "two"}));
    assert_eq!(trial.new_revisions, 0);
    assert_eq!(Vec::from_iter(&trial.actual.hooks), ["post-upgrade"]);
    trial.assert_foretold();
}

/// A release whose upgrade to `spec` was rejected by a quota and rolled back. The quota has been deleted since.
fn rolled_back(spec: Value) -> TestEnv<'static> {
    let env = deployed(&[MESSAGE, &when("extra", SECRET), &when("extra", ROLE)], json!({"message": "one"}));
    env.kubectl("create quota none --hard=count/roles.rbac.authorization.k8s.io=0").run();
    env.wait_until("quota/none", "is counted", |quota| quota["status"]["used"].is_object());
    let operator = env.start_operator();
    env.apply_resource("x", spec, &[]);
    env.wait_for_current_condition("x", "ReleaseFailed=True", "UpgradeError", "exceeded quota");
    env.wait_for_history("x", "1 superseded, 2 failed, 3 deployed");
    drop(operator);
    env.kubectl("delete quota none").run();
    env
}

/// A release that the operator installed. The operator has stopped since.
fn deployed(templates: &[&str], spec: Value) -> TestEnv<'static> {
    let env = TestEnv::new("diff", templates);
    write_hooks(&env, "first");
    let _operator = env.start_operator();
    env.deploy(spec);
    env
}

/// A release that has no custom resource yet.
fn installed_by_helm(templates: &[&str], values: Value) -> TestEnv<'static> {
    let env = TestEnv::new("diff", templates);
    write_hooks(&env, "first");
    env.helm("install x -f -").arg(env.dir().join("chart")).stdin(values.to_string()).run();
    env
}

fn write_hooks(env: &TestEnv, version: &str) {
    for event in HOOK_EVENTS {
        let metadata = json!({"name": event, "annotations": {"helm.sh/hook": event}});
        let hook = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"version": version}});
        env.write(&format!("chart/templates/{event}.yaml"), &hook.to_string());
    }
}

/// What `diff` said about a resource, and what the operator then did with it.
struct Trial {
    printed: String,
    exit_code: Option<i32>,
    forecast: Effects,
    actual: Effects,
    new_revisions: u64,
}

impl Trial {
    /// Expects that no operator is running.
    fn run(env: &TestEnv, spec: Value) -> Self {
        let is_new = env.get(&env.resource("x")).is_none();
        let before = Snapshot::take(env);
        let resource =
            json!({"apiVersion": format!("{}/v1", env.group), "kind": "App", "metadata": {"name": "x"}, "spec": spec});
        env.write("resource.json", &resource.to_string());
        let diff = env.cluster.helm_operator("diff -f resource.json -n").arg(&env.name).dir(env.dir()).output();
        assert!(matches!(diff.code, Some(0 | 1)), "{diff:?}");

        env.kubectl("apply -f resource.json").dir(env.dir()).run();
        let port = free_port();
        let _operator = env.start_operator_with(&format!("--metrics-bind-address=127.0.0.1:{port}"));
        // After a change to the chart alone, the status still says Synced until the operator has reconciled.
        wait_for_reconciles(port, 1);
        env.wait_for_synced("x");
        let after = Snapshot::take(env);

        let mut stdout = diff.stdout.clone();
        if is_new {
            stdout = stdout.replace("(not assigned yet)", env.uid(&env.resource("x")).as_str().unwrap());
        }
        Self {
            forecast: Effects::parse(&stdout, &diff.stderr),
            actual: Effects::between(&before, &after),
            new_revisions: after.revision - before.revision,
            printed: diff.stdout + &diff.stderr,
            exit_code: diff.code,
        }
    }

    #[track_caller]
    fn assert_upgraded(&self, objects: &[&str]) {
        assert_eq!(self.new_revisions, 1, "the operator should have upgraded once");
        assert_eq!(Vec::from_iter(&self.actual.hooks), UPGRADE_HOOKS, "the hooks that the operator ran");
        assert_eq!(Vec::from_iter(self.actual.objects.keys()), objects, "what the operator did");
    }

    #[track_caller]
    fn assert_kept_revision(&self, objects: &[&str]) {
        assert_eq!(self.new_revisions, 0, "the operator should have kept the revision");
        assert_eq!(self.actual.hooks, BTreeSet::new(), "the hooks that the operator ran");
        assert_eq!(Vec::from_iter(self.actual.objects.keys()), objects, "what the operator did");
    }

    #[track_caller]
    fn assert_foretold(&self) {
        let printed = &self.printed;
        assert_eq!(
            self.forecast, self.actual,
            "left is the forecast and right is what happened; diff printed:\n{printed}"
        );
        let has_effects = self.actual != Effects::default();
        assert_eq!(self.exit_code, Some(i32::from(has_effects)), "diff printed:\n{printed}");
    }
}
