//! What each action costs the API server, request by request.

use serde_json::json;

use crate::support::templates::*;
use crate::support::{World, eventually, free_port, http_get, wait_for};

/// The requests since `from`, once there are as many as `expected` has. Discovery and the lists that start watches come
/// once for the whole fleet, and are left out.
#[track_caller]
fn assert_requests(w: &World, from: &mut usize, expected: &str) {
    let mut expected: Vec<&str> = expected.split(", ").collect();
    let mut seen = wait_for("the requests are in the audit log", || {
        let all = w.requests();
        let own: Vec<String> = all[*from..]
            .iter()
            .filter(|request| !request.starts_with("list ") && !request.starts_with("get /"))
            .cloned()
            .collect();
        if own.len() < expected.len() {
            return Err(format!("{own:?}"));
        }
        *from = all.len();
        Ok(own)
    });
    // The log is in order of completion, which requests side by side don't have.
    seen.sort();
    expected.sort();
    assert_eq!(seen, expected);
}

#[test]
fn each_action_makes_only_the_requests_that_it_needs() {
    let secret = SECRET.replace("(randAlphaNum 20)", "\"fixed\"");
    let w = World::new("requests", &[MESSAGE, &secret, SERVICE]);
    let (operator, mut from) = (w.start(), 0);
    w.deploy(json!({"message": "one"}));
    let install = "get apps, get secrets, get configmaps, get services, patch apps, patch apps/status, create secrets, \
                   create secrets, create configmaps, create services, update secrets, create events, patch apps/status";
    assert_requests(&w, &mut from, install);

    w.deploy(json!({"message": "two"}));
    let upgrade = "get apps, get secrets, patch apps/status, create secrets, get configmaps, patch configmaps, \
                   update secrets, create events, update secrets, patch apps/status";
    assert_requests(&w, &mut from, upgrade);

    w.kubectl("delete configmap x --wait=false").run();
    assert_requests(&w, &mut from, "get apps, get secrets, get configmaps, create configmaps, create events");

    // A change that leaves the manifest's fields alone is looked at, and nothing is written.
    w.kubectl("annotate secret/x theirs=kept").run();
    assert_requests(&w, &mut from, "get apps, get secrets, get secrets");
    w.kubectl("annotate secret/x theirs-").run();
    assert_requests(&w, &mut from, "get apps, get secrets, get secrets");

    drop(operator);
    let port = free_port();
    let _operator = w.start_with(&format!("--metrics-bind-address=127.0.0.1:{port} --reconcile-period=1ms"));
    let passed = r#"controller_runtime_reconcile_total{controller="app-controller",result="requeue_after"} 1"#;
    eventually("the release has had its pass", || {
        http_get(port, "/metrics").is_some_and(|(_, text)| text.contains(passed))
    });
    w.delete("x");
    let uninstall = "get apps, get secrets, delete services, delete configmaps, delete secrets, delete secrets, delete secrets, \
                     create events, patch apps";
    assert_requests(&w, &mut from, uninstall);
}
