//! Flags, probes, metrics, signals, the Lease and shards.

use serde_json::{Value, json};

use crate::support::proxy::{Fault, Proxy};
use crate::support::templates::*;
use crate::support::{Cmd, TestEnv, eventually, free_port, http_get};

/// Lets the operator use Leases, and returns the flags that turn leader election on.
fn enable_leader_election(env: &TestEnv) -> String {
    env.grant_in_namespace("operator", "get create update", "leases");
    format!("--leader-elect --leader-election-id=lock --leader-election-namespace={}", env.name)
}

#[test]
fn bad_flags_and_files_stop_start_up_with_the_cause() {
    let env = TestEnv::new("startup", &[MESSAGE]);
    for (flags, cause) in [
        ("--master=x", "unexpected argument"),
        ("--kubeconfig=absent.conf", "absent.conf"),
        ("--metrics-addr=0", "cannot be used with"),
        ("--leader-elect --enable-leader-election", "cannot be used with"),
        ("--leader-elect", "needs --leader-election-id"),
        ("--leader-elect --leader-election-id=a", "needs --leader-election-namespace"),
        ("--metrics-require-rbac", "needs --metrics-secure"),
        ("--reconcile-period=5", "must be a duration"),
        ("--watch-label-selector=(", "cannot watch App"),
        ("--watches-file=watches.yaml --watches-file=absent.yaml", "absent.yaml: cannot read it"),
    ] {
        let finished = env.operator_command(flags).output();
        assert_eq!(finished.code, Some(1), "{flags}: {finished:?}");
        assert!(finished.stderr.contains(cause), "{flags}: {finished:?}");
    }
    env.write_watch(json!({"kind": "Absent"}));
    assert!(env.operator_command("").fails().contains("does not serve the kind Absent"));
    env.write("chart/templates/bad.yaml", "\n{{ nonsense }}");
    assert!(env.operator_command("").fails().contains("templates/bad.yaml:2"));
}

#[test]
fn logs_and_metrics_have_the_go_operators_names() {
    let env = TestEnv::new("metrics", &[MESSAGE]);
    env.write_watch(json!({"overrideValues": {"message": "hidden"}}));
    let port = free_port();
    let flags = format!(
        "--metrics-bind-address=127.0.0.1:{port} --max-concurrent-reconciles 3 --suppress-override-values --metrics-secure=false"
    );
    let mut operator =
        env.start_operator_with(&format!("{flags} --zap-time-encoding=millis {}", enable_leader_election(&env)));
    env.deploy(json!({}));
    assert!(env.wait_for_events("OverrideValuesInUse")[0].contains("\"****\""));
    let names = "reconcile_errors_total reconcile_time_seconds_bucket active_workers".split(' ');
    let mut expected: Vec<String> = names.map(|name| format!("controller_runtime_{name}{{")).collect();
    let names = "adds_total depth retries_total queue_duration_seconds_count work_duration_seconds_count unfinished_work_seconds longest_running_processor_seconds";
    expected.extend(names.split(' ').map(|name| format!("workqueue_{name}{{name=\"app-controller\"}}")));
    expected.extend([
        r#"controller_runtime_reconcile_total{controller="app-controller",result="error"} 0"#.into(),
        r#"controller_runtime_max_concurrent_reconciles{controller="app-controller"} 3"#.into(),
        format!(
            r#"resource_created_at_seconds{{group="{}",kind="App",name="x",namespace="{}",version="v1"}} 1"#,
            env.group, env.name
        ),
        format!(r#"helm_operator_releases{{group="{}",kind="App",state="ready"}} 1"#, env.group),
        r#"helm_operator_actions_total{kind="App",action="install",result="success"} 1"#.into(),
        r#"helm_operator_render_duration_seconds_count{kind="App"} 1"#.into(),
        r#"leader_election_master_status{name="lock"} 1"#.into(),
        r#"rest_client_requests_total{code="201","#.into(),
        "helm_operator_build_info{commit=".into(),
        "process_cpu_seconds_total ".into(),
        "process_resident_memory_bytes ".into(),
    ]);
    for start in expected {
        eventually(&format!("a metric starts with {start}"), || {
            http_get(port, "/metrics").unwrap().1.lines().any(|line| line.starts_with(&start))
        });
    }

    operator.signal("TERM");
    assert_eq!(operator.wait_for_exit().code(), Some(0));
    let lines: Vec<Value> = operator.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let line = lines.iter().find(|line| line["msg"] == "Installed release").unwrap();
    let fields = ["level", "logger", "namespace", "name", "kind", "release"].map(|field| line[field].as_str().unwrap());
    assert_eq!(fields, ["info", "helm.controller", &env.name, "x", "App", "x"]);
    assert!(line["ts"].is_f64());
}

#[test]
fn secure_metrics_need_a_token_with_the_right() {
    let env = TestEnv::new("https", &[]);
    env.grant("create", "tokenreviews subjectaccessreviews");
    let port = free_port();
    let _operator = env.start_operator_with(&format!(
        "--metrics-bind-address=127.0.0.1:{port} --metrics-secure --metrics-require-rbac"
    ));
    env.kubectl("create serviceaccount reader").run();
    let token = env.kubectl("create token reader").run();
    let code = |header: &str| {
        let request = format!("GET /metrics HTTP/1.0\r\n{header}\r\n");
        let reply = Cmd::new("openssl")
            .words("s_client -quiet -connect")
            .arg(format!("127.0.0.1:{port}"))
            .stdin(request)
            .output();
        reply.stdout.split(' ').nth(1).unwrap_or_default().to_owned()
    };
    let bearer = format!("Authorization: Bearer {}\r\n", token.trim());
    assert_eq!([code(""), code("Authorization: Bearer wrong\r\n"), code(&bearer)], ["401", "401", "403"]);
    env.kubectl("create clusterrole --verb=get --non-resource-url=/metrics").arg(&env.name).run();
    env.kubectl(&format!("create clusterrolebinding {0} --clusterrole={0} --serviceaccount={0}:reader", env.name))
        .run();
    eventually("the reader is let in", || code(&bearer) == "200");
}

#[test]
fn readiness_waits_for_the_first_lists() {
    let env = TestEnv::new("readyz", &[]);
    env.kubectl("create serviceaccount late").run();
    let port = free_port();
    let kubeconfig = env.cluster.service_account_kubeconfig(&env.name, "late");
    let run = env.operator_command(&format!("--health-probe-bind-address=127.0.0.1:{port}"));
    let operator = run.env("KUBECONFIG", kubeconfig).env("WATCH_NAMESPACE", &env.name).spawn();
    operator.wait_for_log("forbidden");
    assert_eq!((http_get(port, "/healthz"), http_get(port, "/readyz").unwrap().0), (Some((200, "ok".into())), 503));
    env.grant_in_namespace("late", "list watch", "apps");
    eventually("it is ready", || http_get(port, "/readyz") == Some((200, "ok".into())));
}

#[test]
fn a_standby_is_ready_respects_any_holder_and_a_clean_stop_hands_over() {
    let env = TestEnv::new("lease", &[MESSAGE]);
    let held = json!({"holderIdentity": "go-operator_1", "leaseDurationSeconds": 3600, "leaseTransitions": 4});
    env.apply(
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "lock"}, "spec": held}),
    );
    let port = free_port();
    let flags = enable_leader_election(&env);
    env.apply_resource("x", json!({}), &[]);
    let mut operator = env.operator_command(&format!("{flags} --health-probe-bind-address=127.0.0.1:{port}")).spawn();
    eventually("the standby is ready", || http_get(port, "/readyz").is_some_and(|(code, _)| code == 200));
    assert_eq!((env.status("x"), env.get("lease/lock").unwrap()["spec"].take()), (json!(null), held));

    env.patch("lease/lock", json!({"spec": {"leaseDurationSeconds": 1}}));
    env.wait_for_synced("x");
    let spec = env.get("lease/lock").unwrap()["spec"].take();
    assert_eq!((&spec["leaseDurationSeconds"], &spec["leaseTransitions"]), (&json!(15), &json!(5)));
    assert_eq!(
        env.wait_for_events("LeaderElection"),
        [format!("{} became leader", spec["holderIdentity"].as_str().unwrap())]
    );
    operator.signal("INT");
    assert_eq!(operator.wait_for_exit().code(), Some(0));
    assert_eq!(env.get("lease/lock").unwrap()["spec"]["holderIdentity"], "");
}

#[test]
fn a_reconcile_that_hangs_does_not_keep_the_lease_past_a_stop() {
    let env = TestEnv::new("grace", &[MESSAGE]);
    let proxy = Proxy::start(&env);
    proxy.set_rule(|request| {
        if request.is_write() && request.path.contains("/configmaps") { Fault::DropRequest } else { Fault::None }
    });
    let mut operator = env.operator_command(&enable_leader_election(&env)).env("KUBECONFIG", &proxy.kubeconfig).spawn();
    env.apply_resource("x", json!({"message": "one"}), &[]);
    eventually("the install hangs", || proxy.has_unanswered());
    operator.signal("TERM");
    assert_eq!(operator.wait_for_exit().code(), Some(0));
    assert_eq!(env.get("lease/lock").unwrap()["spec"]["holderIdentity"], "");

    let _successor = env.start_operator();
    env.wait_for_synced("x");
    assert_eq!(env.history("x"), "1 deployed");
}

#[test]
fn shards_serve_their_own_share_and_a_relabelled_resource_moves_untouched() {
    let env = TestEnv::new("shards", &[MESSAGE, SECRET]);
    let flags = enable_leader_election(&env);
    let shards = ["a", "b", "c"];
    let ports = shards.map(|_| free_port());
    let start = |at: usize| {
        env.start_operator_with(&format!(
            "{flags} --watch-label-selector=shard={} --metrics-bind-address=127.0.0.1:{}",
            shards[at], ports[at]
        ))
    };
    let [_a, _b, c] = [0, 1, 2].map(start);
    let assign = |name: &str, shard: &str| {
        env.kubectl("label --overwrite").arg(env.resource(name)).arg(format!("shard={shard}")).run();
    };
    let resource_count =
        |at: usize| http_get(ports[at], "/metrics").unwrap().1.matches("\nresource_created_at_seconds{").count();
    for name in shards {
        env.apply_resource(name, json!({"message": "one"}), &[]);
        assign(name, name);
        env.wait_for_synced(name);
    }
    assert_eq!(
        ([0, 1, 2].map(resource_count), env.kubectl("get leases -o name").run().lines().count()),
        ([1, 1, 1], 3)
    );

    drop(c);
    let password = env.get("secret/c").unwrap()["data"].take();
    env.kubectl("delete --wait=false configmap b c").run();
    env.wait_for_message("b", "one");
    assert_eq!(env.config_map_data("c"), json!(null));
    for name in ["b", "c"] {
        assign(name, "a");
    }
    env.wait_for_message("c", "one");
    eventually("the resources have moved", || [0, 1].map(resource_count) == [3, 0]);
    assert_eq!(
        (env.get("secret/c").unwrap()["data"].take(), env.history("b"), env.history("c")),
        (password, "1 deployed".into(), "1 deployed".into())
    );
}
