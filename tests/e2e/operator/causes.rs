//! The cause in `Ready`, with Pods whose status the test writes. `node/causes.rs` has real ones.

use serde_json::{Value, json};

use crate::support::templates::{DEPLOYMENT, job};
use crate::support::{TestEnv, wait_for};

const PASSWORD: &str =
    "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: hunter2hunter2}\n";

/// Stands in for a kubelet whose container `c` is in this state, and returns the Pod's name.
fn break_pod(env: &TestEnv, selector: &str, phase: &str, state: Value) -> String {
    let pod = wait_for("there is a Pod", || {
        let names = env.kubectl("get pods -o name -l").arg(selector).run();
        names.lines().next().map(str::to_owned).ok_or("none")
    });
    let container =
        json!({"name": "c", "image": "one", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    env.patch_status(&pod, json!({"phase": phase, "containerStatuses": [container]}));
    pod.replace("pod/", "Pod ")
}

fn pod_lists(env: &TestEnv) -> usize {
    env.requests().iter().filter(|request| request.resource == "pods").count()
}

#[test]
fn a_cause_is_named_with_secrets_masked_outlasts_a_restart_and_clears() {
    let env = TestEnv::new("cause", &[DEPLOYMENT, PASSWORD]);
    env.grant("list", "pods");
    env.write_watch(json!({"timeout": "1s"}));
    let operator = env.start_operator();
    env.deploy(json!({}));
    let waiting = json!({"waiting": {"reason": "ImagePullBackOff", "message": "hunter2hunter2 was refused"}});
    let pod = break_pod(&env, "app=x", "Pending", waiting);
    let message = format!("Deployment x: {pod}: container c is in ImagePullBackOff: REDACTED was refused; 0 of 1");
    env.wait_for_not_ready("x", "Degraded", &message);
    assert!(env.wait_for_events("Degraded")[0].contains(&message));

    drop(operator);
    let (writes, lists) = (env.writes(), pod_lists(&env));
    let _operator = env.start_operator();
    wait_for("the Pods have been read twice", || if pod_lists(&env) >= lists + 2 { Ok(()) } else { Err("not yet") });
    assert_eq!(env.writes(), writes, "the status must keep its cause throughout");

    env.set_pod_phase("app=x", "Running");
    env.wait_for_ready("x");
    assert_eq!(env.wait_for_events("Ready"), ["revision 1 is deployed and healthy"]);
    env.kubectl("delete pods --all").run();
    assert!(env.wait_for_events("NotReady")[0].starts_with("Deployment x: 0 of 1"));
}

#[test]
fn without_the_right_to_list_pods_the_message_only_counts_replicas() {
    let env = TestEnv::new("no-pods", &[DEPLOYMENT]);
    env.write_watch(json!({"timeout": "1s"}));
    let operator = env.start_operator();
    env.deploy(json!({}));
    break_pod(&env, "app=x", "Pending", json!({"waiting": {"reason": "ImagePullBackOff"}}));
    operator.wait_for_log("without the right to list Pods");
    env.force_reconcile("x");
    let ready = env.condition("x", "Ready").unwrap();
    assert_eq!(ready["reason"], "Progressing");
    assert_eq!(ready["message"], "Deployment x: 0 of 1 replicas are available");
    assert_eq!(pod_lists(&env), 1);
}

#[test]
fn a_hook_names_its_cause_while_it_waits_and_its_exit_code_when_it_fails() {
    let env = TestEnv::new("hook-cause", &[&job("migrate", ", annotations: {helm.sh/hook: pre-install}", "")]);
    env.grant("list", "pods");
    let _operator = env.start_operator();
    env.apply_resource("x", json!({}), &[]);
    let pod = break_pod(&env, "job-name=migrate", "Pending", json!({"waiting": {"reason": "ErrImagePull"}}));
    env.wait_for_not_ready("x", "WaitingForHook", &format!("{pod}: container c is in ErrImagePull"));

    let ended = json!({"waiting": null, "terminated": {"exitCode": 42, "reason": "Error", "message": "the log's end"}});
    break_pod(&env, "job-name=migrate", "Failed", ended);
    let failure = &env.wait_for_events("InstallFailed")[0];
    assert!(
        failure.contains(&format!("{pod}: container c ended with exit code 42; BackoffLimitExceeded")),
        "{failure}"
    );
}
