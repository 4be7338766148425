//! Crashes, error replies and broken connections. After each, the cluster must be what an undisturbed run leaves.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::proxy::{Fault, Proxy};
use crate::support::templates::*;
use crate::support::{ApiClient, Cluster, Process, TestEnv, eventually, free_port, http_get, wait_for};

const PASSWORD: &str = r#"apiVersion: v1
kind: Secret
metadata: {name: x}
data: {password: {{ dig "data" "password" (randAlpha 12 | b64enc) (lookup "v1" "Secret" .Release.Namespace "x") }}}
"#;
const HOOK: &str = r#"apiVersion: v1
kind: ConfigMap
metadata:
  name: hook
  annotations: {helm.sh/hook: "pre-install,post-upgrade,pre-delete", helm.sh/hook-delete-policy: hook-succeeded}
"#;
const OLD: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: old}\n";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    Install,
    Upgrade,
    Rollback,
    Uninstall,
}

/// A chart with a claim, a password, a cluster-scoped object and a hook. Its operator connects through a proxy.
struct Scenario {
    env: TestEnv<'static>,
    proxy: Proxy,
}

impl Scenario {
    fn new() -> Self {
        let env =
            TestEnv::new("fault", &[PASSWORD, MESSAGE, EXTRA, &when("old", OLD), CLAIM, CLUSTER_ROLE, SERVICE, HOOK]);
        Self { proxy: Proxy::start(&env), env }
    }

    fn start(&self) -> Process {
        self.env.operator_command("").env("KUBECONFIG", &self.proxy.kubeconfig).spawn()
    }

    fn begin(&self, action: Action) {
        match action {
            Action::Install => self.env.apply_resource("x", json!({"message": "one", "old": true}), &[]),
            Action::Upgrade => self.env.apply_resource("x", json!({"message": "two", "extra": true}), &[]),
            Action::Rollback => {
                self.env.apply_resource("x", json!({"message": "two", "extra": true, "type": "NodeIP"}), &[])
            }
            Action::Uninstall => {
                self.env.kubectl("delete --wait=false --ignore-not-found").arg(self.env.resource("x")).run();
            }
        }
    }

    fn has_ended(&self, action: Action) -> bool {
        let Some(resource) = self.env.get(&self.env.resource("x")) else { return action == Action::Uninstall };
        let revision = &resource["status"]["deployedRelease"]["revision"];
        [(Action::Install, 1), (Action::Upgrade, 2), (Action::Rollback, 3)]
            .iter()
            .any(|(of, last)| *of == action && revision == last)
    }

    fn perform(&self, action: Action) {
        self.begin(action);
        eventually(&format!("the {action:?} has ended"), || self.has_ended(action));
    }

    /// What is in the cluster, and the identities of the claim and the password.
    fn state(&self) -> (BTreeMap<String, Value>, [Option<Value>; 2]) {
        let server = ApiClient::admin(self.env.cluster);
        let mut objects = Vec::new();
        for kind in ["ConfigMap", "Secret", "PersistentVolumeClaim", "Service"] {
            let mut list =
                server.get(&format!("/api/v1/namespaces/{}/{}s", self.env.name, kind.to_lowercase())).unwrap();
            for mut item in list["items"].as_array_mut().unwrap().drain(..) {
                item["kind"] = kind.into();
                objects.push(item);
            }
        }
        objects.extend(self.env.get(&format!("clusterrole/{}", self.env.name)));
        let find = |kind: &str, name: &str| {
            objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name)
        };
        let identities = [
            find("PersistentVolumeClaim", "data").map(|claim| claim["metadata"]["uid"].clone()),
            find("Secret", "x").map(|secret| secret["data"].clone()),
        ];
        let entry = |object: &Value| {
            let metadata = &object["metadata"];
            let fields = [
                &object["data"]["message"],
                &object["spec"]["type"],
                &metadata["labels"]["status"],
                &metadata["ownerReferences"][0]["kind"],
            ];
            (format!("{} {}", object["kind"], metadata["name"]), json!(fields))
        };
        (
            objects.iter().filter(|object| object["metadata"]["name"] != "kube-root-ca.crt").map(entry).collect(),
            identities,
        )
    }

    /// Brings the cluster to where `action` starts.
    fn prepare(&self, action: Action) {
        if !self.has_ended(Action::Uninstall) {
            self.perform(Action::Uninstall);
        }
        self.env.wait_until_gone("pvc/data");
        if action != Action::Install {
            self.perform(Action::Install);
        }
    }

    /// Performs `action` with no fault, and returns what is then in the cluster.
    fn undisturbed(&self, action: Action) -> BTreeMap<String, Value> {
        self.prepare(action);
        self.perform(action);
        if action == Action::Uninstall {
            self.env.wait_until_gone("pvc/data");
        }
        let state = self.state().0;
        assert_eq!(state.is_empty(), action == Action::Uninstall);
        state
    }

    #[track_caller]
    fn assert_converges(
        &self,
        action: Action,
        expected: &BTreeMap<String, Value>,
        before: [Option<Value>; 2],
        context: &str,
    ) {
        eventually(&format!("the {action:?} has ended, {context}"), || self.has_ended(action));
        let after = wait_for(&format!("the cluster is {expected:?}, {context}"), || match self.state() {
            (state, identities) if state == *expected => Ok(identities),
            (state, _) => Err(format!("{state:?}")),
        });
        let is_kept = before.iter().zip(&after).all(|(before, after)| before.is_none() || before == after);
        assert!(is_kept || action == Action::Uninstall, "the claim or the password was lost, {context}");
    }
}

fn survives_a_crash_at_every_write(action: Action) {
    let scenario = Scenario::new();
    let mut operator = scenario.start();
    let expected = scenario.undisturbed(action);
    for point in 0.. {
        let write = point / 2;
        let reaches_server = point % 2 == 1;
        scenario.prepare(action);
        let mut writes = 0;
        scenario.proxy.set_rule(move |request| {
            writes += usize::from(request.is_write());
            match writes.checked_sub(write + 1) {
                Some(0) if request.is_write() && reaches_server => Fault::DropReply,
                Some(_) if request.is_write() => Fault::DropRequest,
                _ => Fault::None,
            }
        });
        scenario.begin(action);
        eventually("the write is reached, or there is none", || {
            scenario.proxy.has_unanswered() || scenario.has_ended(action)
        });
        if !scenario.proxy.has_unanswered() && !reaches_server {
            return assert!(write >= 10, "the {action:?} had only {write} writes");
        }
        drop(operator);
        scenario.proxy.set_rule(|_| Fault::None);
        let before = scenario.state().1;
        operator = scenario.start();
        scenario.assert_converges(
            action,
            &expected,
            before,
            &format!("after a crash at write {write}, which arrived: {reaches_server}"),
        );
    }
}

#[test]
fn an_install_survives_a_crash_at_every_write() {
    survives_a_crash_at_every_write(Action::Install);
}

#[test]
fn an_upgrade_survives_a_crash_at_every_write() {
    survives_a_crash_at_every_write(Action::Upgrade);
}

#[test]
fn a_rollback_survives_a_crash_at_every_write() {
    survives_a_crash_at_every_write(Action::Rollback);
}

#[test]
fn an_uninstall_survives_a_crash_at_every_write() {
    survives_a_crash_at_every_write(Action::Uninstall);
}

#[test]
fn error_replies_are_retried_in_place_and_retry_after_is_honoured() {
    let scenario = Scenario::new();
    let _operator = scenario.start();
    let actions = [Action::Install, Action::Upgrade, Action::Uninstall];
    let expected = actions.map(|action| scenario.undisturbed(action));
    for code in [409, 500, 429] {
        let gaps = Arc::new(Mutex::new(Vec::new()));
        for (action, expected) in actions.into_iter().zip(&expected) {
            let mut failed_at = HashMap::new();
            let gaps = gaps.clone();
            // Each kind of write to each object fails once. Events are not tried again.
            scenario.proxy.set_rule(move |request| {
                if !request.is_write() || request.path.contains("/events") {
                    return Fault::None;
                }
                let key = (request.method.clone(), request.path.clone());
                let Some(when) = failed_at.get_mut(&key) else {
                    failed_at.insert(key, Some(Instant::now()));
                    return Fault::Reply(code);
                };
                // Two objects are created at one path, so only other methods show a retry for certain.
                if let Some(when) = when.take()
                    && request.method != "POST"
                {
                    gaps.lock().unwrap().push(when.elapsed());
                }
                Fault::None
            });
            let before = scenario.state().1;
            scenario.begin(action);
            scenario.assert_converges(action, expected, before, &format!("with replies of {code}"));
        }
        let gaps = gaps.lock().unwrap();
        assert!(gaps.len() > 5, "too few retries after {code}: {gaps:?}");
        if code == 429 {
            assert!(gaps.iter().all(|gap| *gap >= Duration::from_secs(1)), "Retry-After was ignored: {gaps:?}");
        }
    }
}

#[test]
fn what_happens_while_watches_are_cut_or_expired_is_caught_up_with() {
    let scenario = Scenario::new();
    let env = &scenario.env;
    let port = free_port();
    let _operator = env
        .operator_command(&format!("--metrics-bind-address=127.0.0.1:{port}"))
        .env("KUBECONFIG", &scenario.proxy.kubeconfig)
        .spawn();
    scenario.perform(Action::Install);
    for (message, expires) in [("cut", false), ("expired", true)] {
        env.apply_resource("y", json!({}), &[("suspend", "true")]);
        env.wait_for_not_ready("y", "Suspended", "suspend");
        scenario.proxy.set_rule(move |_| Fault::Reply(if expires { 410 } else { 503 }));
        scenario.proxy.cut_watches();
        env.kubectl("delete configmap/old").arg(env.resource("y")).run();
        env.apply_resource(message, json!({}), &[("suspend", "true")]);
        let mut expired = HashSet::new();
        scenario.proxy.set_rule(move |request| {
            let kind = request.path.split('?').next().unwrap().to_owned();
            if expires && request.is_watch() && expired.insert(kind) { Fault::Reply(410) } else { Fault::None }
        });
        env.wait_for_not_ready(message, "Suspended", "suspend");
        env.wait_until_exists("configmap/old");
        eventually("the deleted resource is forgotten", || {
            !http_get(port, "/metrics").unwrap().1.contains(r#"name="y""#)
        });
    }
    assert_eq!(env.history("x"), "1 deployed");
}

#[test]
fn work_goes_on_after_the_api_server_restarts() {
    let cluster = Cluster::start();
    let env = TestEnv::on(&cluster, "restart", &[PASSWORD, MESSAGE, &hook_pod("after", "post-upgrade", "")]);
    let _operator = env.start_operator();
    env.deploy(json!({"message": "one"}));
    env.apply_resource("x", json!({"message": "two"}), &[]);
    let state = || (env.uid("pod/after"), env.get("secret/x").unwrap()["data"].take());
    let before = state();
    cluster.stop_api_server();
    cluster.start_api_server();
    env.set_pod_phase("hook=after", "Succeeded");
    env.wait_for_synced("x");
    env.kubectl("delete configmap x --wait=false").run();
    env.wait_for_message("x", "two");
    assert_eq!((state(), env.history("x").as_str()), (before, "1 superseded, 2 deployed"));
}

#[test]
fn a_partitioned_leader_has_stopped_before_its_successor_starts() {
    let env = TestEnv::new("partition", &[MESSAGE]);
    env.grant_in_namespace("operator", "get create update", "leases");
    let proxy = Proxy::start(&env);
    let flags = format!("--leader-elect --leader-election-id=lock --leader-election-namespace={}", env.name);
    let mut leader = env.operator_command(&flags).env("KUBECONFIG", &proxy.kubeconfig).spawn();
    env.deploy(json!({"message": "one"}));
    let standby = env.operator_command(&flags).spawn();
    proxy.set_rule(|request| if request.path.contains("/leases") { Fault::DropRequest } else { Fault::None });
    standby.wait_for_log("Became the leader");
    assert!(!leader.is_running());
    assert_eq!(leader.wait_for_exit().code(), Some(1));
    env.deploy(json!({"message": "two"}));
    assert_eq!(env.history("x"), "1 superseded, 2 deployed");
}
