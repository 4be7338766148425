//! The page of one release, and its diff.

use serde_json::json;

use super::{Ui, break_pod, release_path, user, warn};
use crate::support::browser::{ARROW_DOWN, Browser};
use crate::support::templates::*;
use crate::support::{AuditedRequest, Cluster, TestEnv};

const CRON_JOB: &str = "apiVersion: batch/v1
kind: CronJob
metadata: {name: backup}
spec:
  schedule: '@yearly'
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: one}]}}}}
";

const STATEFUL_SET: &str = "apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 22
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: c, image: one}]}}
";

#[test]
fn a_release_shows_its_cause_way_out_tree_history_and_events_and_follows_them() {
    let Some(browser) = Browser::start() else { return };
    let env = TestEnv::new("ui-release", &[MESSAGE, SERVICE, DEPLOYMENT]);
    env.grant("list", "pods");
    let outputs = json!({"port": {"kind": "Service", "expression": "spec.ports[0].port"}});
    env.write_watch(json!({"selfHeal": false, "timeout": "1s", "outputs": outputs}));
    let _operator = env.start_operator();
    for message in ["one", "two", "<b>three</b>"] {
        env.deploy(json!({"message": message}));
    }
    let ui = Ui::start(&env);
    browser.open(&ui.url(&release_path(&env, "x")));
    browser.wait_for_text("#way-out", "Wait, or look at the object");

    let pod = break_pod(&env, "app=x", "ImagePullBackOff", "<i>not found</i>");
    let cause = "container c is in ImagePullBackOff: <i>not found</i>";
    browser.wait_for_text("#cause", &format!("Pod {pod}: {cause}"));
    browser.wait_for_text("#way-out", "Correct the image's name or tag");
    browser.wait_for_text(".tree .depth-2", &format!("Pod {pod} Degraded {cause} 3 restarts"));
    assert_eq!(browser.texts(".tree .kind"), ["ConfigMap", "Service", "Deployment", "ReplicaSet", "Pod"]);
    assert_eq!(browser.texts(".outputs div"), ["port 80"]);
    assert_eq!(browser.texts(".history .tag"), ["deployed", "superseded", "superseded"]);

    warn(&env, "Pod", "another-release", "Failed", "not ours");
    warn(&env, "Pod", &pod, "Failed", "<u>pull</u> failed");
    env.patch("configmap/x", json!({"data": {"message": "edited"}}));
    browser.wait_for_text("#events", &format!("Failed Pod {pod} <u>pull</u> failed"));
    browser.wait_for_text("#objects", "ConfigMap x Healthy Drifted differs at /data/message");
    let events = browser.texts("#events").concat();
    assert!(events.contains("Upgraded App x") && !events.contains("not ours"), "{events}");
    env.set_pod_phase("app=x", "Running");
    browser.wait_for_text("#cause", "Ready revision 3 is deployed and healthy");

    browser.click("#history h2 a");
    browser.wait_for_texts(".diff :is(.Removed, .Added)", &["3 − message: two", "3 + message: <b>three</b>"]);
    browser.eval("document.querySelector('[name=from]').focus()");
    browser.press(ARROW_DOWN);
    browser.wait_for_text(".diff .Removed", "message: one");
    assert_eq!(browser.eval("location.search"), "?from=1&to=3");
    ui.wait_for_page(&(release_path(&env, "x") + "/diff?from=9"), &["the release has no revision 9"]);

    env.delete_resource("x");
    browser.wait_for_text(".blank", "App x has been deleted");
    ui.wait_for_page(&release_path(&env, "y"), &["There is no App named y"]);
    assert_eq!(browser.errors(), [""; 0]);
}

#[test]
fn every_page_fits_a_narrow_window_and_has_a_light_and_a_dark_look() {
    let Some(browser) = Browser::start() else { return };
    let env = TestEnv::new("ui-look", &[MESSAGE, DEPLOYMENT]);
    let _operator = env.start_operator();
    let name = "a-name-that-is-as-long-as-helm-allows-for-one-release";
    for letter in ["a", "b"] {
        env.apply_resource(name, json!({"message": letter.repeat(300)}), &[]);
        env.wait_for_synced(name);
    }
    break_pod(&env, "app", "ErrImagePull", &"x".repeat(300));
    let ui = Ui::start(&env);
    browser.set_width(360);
    let release = release_path(&env, name);
    for (path, text) in [("/", name), (&release, "ErrImagePull"), (&format!("{release}/diff"), "bbbb")] {
        browser.open(&ui.url(path));
        browser.wait_for_text("tbody", text);
        let root = "document.documentElement";
        assert_eq!(browser.eval(&format!("{root}.scrollWidth - {root}.clientWidth")), 0, "{path}");
        let red_of = |property| browser.eval(&format!(r"+getComputedStyle(document.body).{property}.match(/\d+/)"));
        for (scheme, is_dark) in [("light", false), ("dark", true)] {
            browser.prefer_color_scheme(scheme);
            assert_eq!(red_of("backgroundColor").as_u64() < red_of("color").as_u64(), is_dark, "{path} {scheme}");
        }
    }
}

#[test]
fn the_tree_has_hooks_jobs_of_cron_jobs_and_the_least_healthy_of_many_pods() {
    let hook = job("migrate", ", annotations: {helm.sh/hook: post-install}", "");
    let env = TestEnv::new("ui-tree", &[CRON_JOB, STATEFUL_SET, &hook]);
    let _operator = env.start_operator();
    env.apply_resource("x", json!({}), &[]);
    env.wait_for_not_ready("x", "WaitingForHook", "migrate");
    env.kubectl("create job manual --from=cronjob/backup").run();
    env.kubectl("create job unrelated --image=one").run();
    env.kubectl("run look-alike --image=one --labels=app=db,controller-revision-hash=none").run();
    let hook_pod = break_pod(&env, "job-name=migrate", "CreateContainerConfigError", "secret \"login\" not found");
    break_pod(&env, "statefulset.kubernetes.io/pod-name=db-9", "ErrImagePull", "");

    let texts = [
        "Wait until it ends or timeout runs out",
        "Create the Secret, ConfigMap or key",
        "replicas are ready Pod db-9 Degraded",
        "and 2 more",
        "CronJob backup Healthy Synced Job manual Progressing it has not completed Pod manual-",
        &format!("Job migrate Progressing Hook post-install: it has not completed Pod {hook_pod} Degraded"),
    ];
    let page = Ui::start(&env).wait_for_page(&release_path(&env, "x"), &texts);
    assert!(!page.contains("unrelated") && !page.contains("look-alike"), "{page}");

    let status = |words: &str| env.cluster.helm_operator("status app/x").words(words).dir(env.dir());
    let detail = status("-o json").json();
    assert_eq!(detail["hooks"][0]["children"][0]["name"], hook_pod, "{detail:#}");
    assert_eq!(detail["objects"][0]["moreChildren"], 2, "{detail:#}");
    let text = status("").run();
    for part in ["Way out:", "│  ├─ Pod/db-9 ", "│  └─ and 2 more", "│     └─ Pod/manual-", "└─ Job/migrate "]
    {
        assert!(text.contains(part), "{part} is not in:\n{text}");
    }
}

#[test]
fn objects_that_an_unfinished_upgrade_has_changed_or_added_have_not_drifted() {
    let env = TestEnv::new("ui-pending", &[MESSAGE, &when("workload", DEPLOYMENT)]);
    env.write_watch(json!({"wait": true}));
    let _operator = env.start_operator();
    env.deploy(json!({"message": "one"}));
    env.apply_resource("x", json!({"message": "two", "workload": true}), &[]);
    env.wait_for_not_ready("x", "WaitingForHealth", "Deployment x");
    let texts = ["ConfigMap x Healthy Synced", "Deployment x Progressing Synced", "pending-upgrade"];
    Ui::start(&env).wait_for_page(&release_path(&env, "x"), &texts);
}

#[test]
fn the_pages_send_only_reads_even_for_a_user_who_may_write_and_an_object_that_has_drifted() {
    let env = TestEnv::new("ui-reads", &[MESSAGE, SECRET, DEPLOYMENT]);
    env.write_watch(json!({"selfHeal": false}));
    let _operator = env.start_operator();
    env.deploy(json!({"message": "one"}));
    env.deploy(json!({"message": "two"}));
    env.patch("configmap/x", json!({"data": {"message": "edited"}}));
    let ui = Ui::start_as(&env, &user(&env, "owner", "*", "*"));
    ui.wait_for_page("/", &["1 release"]);
    let texts =
        ["ConfigMap x Healthy Drifted", "Secret x Healthy Synced", "Deployment x Progressing Synced", "Upgraded"];
    ui.wait_for_page(&release_path(&env, "x"), &texts);
    ui.wait_for_page(&(release_path(&env, "x") + "/diff"), &["message: two"]);
    drop(ui);

    let log = env.cluster.audit_log(&format!("system:serviceaccount:{}:owner", env.name));
    let requests: Vec<AuditedRequest> = log.iter().map(AuditedRequest::from_event).collect();
    assert!(requests.iter().any(|request| request.to_string() == "get configmaps/x"), "{requests:?}");
    assert_eq!(requests.iter().find(|request| request.is_write()).map(ToString::to_string), None);
}

#[test]
fn a_remote_release_shows_that_clusters_objects_and_events_and_says_when_it_is_down() {
    let remote = Cluster::start_without_controllers();
    let env = TestEnv::new("ui-remote", &[MESSAGE]);
    let there = remote.namespace_named(&env.name);
    env.write_watch(json!({"allow": ["cluster"]}));
    let kubeconfig = remote.kubectl("config view --flatten -o json").run();
    let data = json!({"value": kubeconfig});
    env.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "edge"}, "stringData": data}));
    let _operator = env.start_operator();
    for message in ["one", "two"] {
        env.apply_resource("x", json!({"message": message}), &[("cluster", "edge")]);
        env.wait_for_ready("x");
    }
    there.apply(json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": "e"}, "reason": "Seen", "message": "over there",
        "involvedObject": {"kind": "ConfigMap", "namespace": env.name, "name": "x"},
    }));

    let ui = Ui::start(&env);
    let path = release_path(&env, "x");
    let texts = ["in cluster edge", "ConfigMap x Healthy Synced", "Seen ConfigMap x over there", "Installed App x"];
    ui.wait_for_page(&path, &texts);
    ui.wait_for_page(&format!("{path}/diff"), &["message: one", "message: two"]);
    let tenant = Ui::start_as(&env, &user(&env, "tenant", "get list watch", "apps events"));
    tenant.wait_for_page(&path, &["The objects cannot be shown", "cannot read Secret", "Installed App x"]);
    remote.stop_api_server();
    ui.wait_for_page(
        &path,
        &["The objects cannot be shown", &format!("cannot reach https://127.0.0.1:{}", remote.port())],
    );
}
