//! What a user with few rights gets, and how kinds are found outside a project.

use serde_json::json;

use super::{Ui, break_pod, create_app, release_path, user, warn};
use crate::support::templates::{DEPLOYMENT, SECRET};
use crate::support::{TestEnv, helm_operator};

#[test]
fn each_part_that_a_user_may_not_read_says_so_and_the_rest_is_shown() {
    let env = TestEnv::new("ui-rights", &[SECRET, DEPLOYMENT]);
    let _operator = env.start_operator();
    env.deploy(json!({"password": "hunter2222"}));
    let pod = break_pod(&env, "app=x", "RunContainerError", "it has hunter2222");
    warn(&env, "Pod", &pod, "Failed", "it has hunter2222");
    let path = release_path(&env, "x");
    let start = |name, resources| Ui::start_as(&env, &user(&env, name, "get list watch", resources));

    let without_secrets = start("viewer", "apps deployments replicasets pods events");
    without_secrets.wait_for_page("/", &[&format!("1 in the namespace {}", env.name)]);
    let texts = [
        "Drift and hooks are not shown",
        &format!("Pod {pod} Degraded container c is in RunContainerError 3 restarts"),
        &format!("Failed Pod {pod} (hidden, because it may quote a Secret)"),
        "Installed App x Installed",
        "records, which cannot be read",
    ];
    assert!(!without_secrets.wait_for_page(&path, &texts).contains("hunter2222"));
    without_secrets.wait_for_page(&format!("{path}/diff"), &["cannot be compared", "secrets is forbidden"]);

    let texts = [
        "Some Pods are not shown",
        "pods is forbidden",
        "Deployment x Progressing Synced",
        "Install complete",
        "Events cannot be followed",
    ];
    start("no-pods", "apps deployments replicasets secrets").wait_for_page(&path, &texts);

    let stranger = start("stranger", "configmaps");
    stranger.wait_for_page("/", &["You may not list App", "Nothing can be shown yet"]);
    stranger.wait_for_page(&path, &["The resource cannot be read", "is forbidden"]);
    let without_watch = Ui::start_as(&env, &user(&env, "lister", "list", "apps"));
    without_watch.wait_for_page("/", &["You may not watch App", "1 release"]);
}

#[test]
fn outside_a_project_it_finds_the_kinds_that_have_releases() {
    let env = TestEnv::new("ui-kinds", &[]);
    env.install_crd("Widget", "Namespaced");
    env.apply_resource("Widget/w", json!({}), &[]);
    let kubeconfig = user(&env, "tenant", "get list watch", "apps widgets");
    let ui = || helm_operator().words("ui --no-open").env("KUBECONFIG", &kubeconfig).dir(env.dir().join("chart"));
    assert!(ui().fails().contains("Name a kind, as in"));

    let _operator = env.start_operator();
    env.deploy(json!({}));
    let found = Ui::spawn(ui());
    found.process.wait_for_log("Showing App in");
    found.wait_for_page("/", &["x App in", "1 release "]);

    let named = Ui::spawn(ui().args([format!("widgets.{}", env.group), format!("app.{}", env.group)]));
    named.wait_for_page("/", &["Unknown w Widget in", "x App in"]);
    named.wait_for_page(&format!("/?kind=widgets.{}", env.group), &["1 release "]);
}

#[test]
fn a_namespace_limits_namespaced_kinds_and_a_cluster_scoped_resource_has_a_page() {
    let env = TestEnv::new("ui-scope", &[]);
    env.install_crd("Site", "Cluster");
    env.write_watches(&[json!({}), json!({"kind": "Site"})]);
    create_app(&env, "elsewhere", "Healthy", "");
    env.apply_resource("Site/main", json!({}), &[]);
    let ui = Ui::spawn(env.cluster.helm_operator("ui --no-open -n default").dir(env.dir()));
    let path = format!("/releases/sites.{}/-/main", env.group);
    let page = ui.wait_for_page("/", &["main Site", "1 release "]);
    assert!(page.contains(&path) && !page.contains("elsewhere"), "{page}");
    ui.wait_for_page(&path, &["check that the operator is running", "Nothing has been installed yet"]);
}
