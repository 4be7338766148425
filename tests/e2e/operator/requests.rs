//! What each action costs the API server, request by request and in order.

use serde_json::json;

use crate::support::templates::*;
use crate::support::{TestEnv, free_port, wait_for, wait_for_reconciles};

/// Separates requests that the operator makes concurrently, and that may therefore arrive in any order.
const CONCURRENT: &str = " | ";

const DISCOVERY: &str = "get /version | get /api | get /apis";
const LIST_RECORDS: &str = "list secrets [owner=helm]";
const LIST_OBJECTS: &str = "list secrets [helm.sdk.operatorframework.io/chart in (app)] \
                          | list configmaps [helm.sdk.operatorframework.io/chart in (app)] \
                          | list services [helm.sdk.operatorframework.io/chart in (app)]";

/// Reads through the operator's requests, so that each one is accounted for exactly once.
struct RequestLog<'a> {
    env: &'a TestEnv<'a>,
    checked: usize,
}

impl<'a> RequestLog<'a> {
    fn new(env: &'a TestEnv<'a>) -> Self {
        Self { env, checked: 0 }
    }

    /// Asserts that these are all the requests since the last call, in the order in which the server received them.
    #[track_caller]
    fn assert_next(&mut self, steps: &[&str]) {
        let mut expected: Vec<Vec<&str>> = steps.iter().map(|step| step.split(CONCURRENT).collect()).collect();
        let count = expected.iter().map(Vec::len).sum();
        let mut requests = wait_for(&format!("the audit log has {steps:#?}"), || {
            let new = self.env.requests().split_off(self.checked);
            if new.len() >= count {
                Ok(new)
            } else {
                Err(format!("{:#?}", Vec::from_iter(new.iter().map(ToString::to_string))))
            }
        });
        self.checked += requests.len();
        requests.sort_by(|a, b| a.received_at.cmp(&b.received_at));

        let mut rest = requests.iter().map(ToString::to_string);
        let mut seen: Vec<Vec<String>> = expected.iter().map(|step| rest.by_ref().take(step.len()).collect()).collect();
        seen.extend(rest.map(|unexpected| vec![unexpected]));
        seen.iter_mut().for_each(|step| step.sort());
        expected.iter_mut().for_each(|step| step.sort());
        assert_eq!(seen, expected);
    }
}

#[test]
fn each_action_makes_only_the_requests_that_it_needs() {
    let secret = SECRET.replace("(randAlphaNum 20)", "\"fixed\"");
    let env = TestEnv::new("requests", &[MESSAGE, &secret, SERVICE]);
    let mut log = RequestLog::new(&env);
    let operator = env.start_operator();
    log.assert_next(&[DISCOVERY, "list apps"]);

    // The first release starts the watches, each with one list.
    env.apply_resource("first", json!({}), &[]);
    env.wait_for_synced("first");
    log.assert_next(&[
        "get apps/first",
        LIST_RECORDS,
        LIST_OBJECTS,
        "get secrets/first | get configmaps/first | get services/first",
        "patch apps/first",
        "patch apps/first/status",
        "create secrets/sh.helm.release.v1.first.v1",
        "create secrets/first",
        "create configmaps/first",
        "create services/first",
        "update secrets/sh.helm.release.v1.first.v1",
        "create events",
        "patch apps/first/status",
    ]);

    // A later one lists only its own records. The writes are in the order that makes a crash safe: the finalizer, the
    // status, the pending record, the objects, the deployed record.
    env.deploy(json!({"message": "one"}));
    log.assert_next(&[
        "get apps/x",
        "list secrets [owner=helm,name=x]",
        "get secrets/x | get configmaps/x | get services/x",
        "patch apps/x",
        "patch apps/x/status",
        "create secrets/sh.helm.release.v1.x.v1",
        "create secrets/x",
        "create configmaps/x",
        "create services/x",
        "update secrets/sh.helm.release.v1.x.v1",
        "create events",
        "patch apps/x/status",
    ]);

    env.deploy(json!({"message": "two"}));
    log.assert_next(&[
        "get apps/x",
        "get secrets/sh.helm.release.v1.x.v1",
        "patch apps/x/status",
        "create secrets/sh.helm.release.v1.x.v2",
        "get configmaps/x",
        "get /openapi/v3/api/v1",
        "patch configmaps/x",
        "update secrets/sh.helm.release.v1.x.v2",
        "create events",
        "update secrets/sh.helm.release.v1.x.v1",
        "patch apps/x/status",
    ]);

    env.kubectl("delete configmap x --wait=false").run();
    log.assert_next(&[
        "get apps/x",
        "get secrets/sh.helm.release.v1.x.v2",
        "get configmaps/x",
        "create configmaps/x",
        "create events",
    ]);

    // The operator reads an object whose change leaves the manifest's fields alone, and writes nothing.
    for change in ["theirs=kept", "theirs-"] {
        env.kubectl("annotate secret/x").arg(change).run();
        log.assert_next(&["get apps/x", "get secrets/sh.helm.release.v1.x.v2", "get secrets/x"]);
    }

    // A restart lists each kind once for both releases, and their reconciles make no request.
    drop(operator);
    let port = free_port();
    let _operator = env.start_operator_with(&format!("--metrics-bind-address=127.0.0.1:{port} --reconcile-period=1ms"));
    wait_for_reconciles(port, 2);
    log.assert_next(&[DISCOVERY, "list apps", &[LIST_RECORDS, LIST_OBJECTS].join(CONCURRENT)]);

    env.delete_resource("x");
    log.assert_next(&[
        "get apps/x",
        "get secrets/sh.helm.release.v1.x.v2",
        "delete services/x",
        "delete configmaps/x",
        "delete secrets/x",
        "delete secrets/sh.helm.release.v1.x.v1",
        "delete secrets/sh.helm.release.v1.x.v2",
        "create events",
        "patch apps/x",
    ]);
}

#[test]
fn an_upgrade_runs_its_hooks_and_prunes_while_its_record_is_pending() {
    let hook = |name: &str, event: &str| {
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, annotations: {{helm.sh/hook: {event}}}}}\n")
    };
    let env = TestEnv::new("order", &[MESSAGE, EXTRA, &hook("before", "pre-upgrade"), &hook("after", "post-upgrade")]);
    let _operator = env.start_operator();
    env.deploy(json!({"message": "one", "extra": true}));
    env.deploy(json!({"message": "two"}));

    let expected = [
        "patch apps/x/status",
        "create secrets/sh.helm.release.v1.x.v2",
        "create configmaps/before",
        // The record notes each hook that has run, so that a crash does not run it again.
        "patch secrets/sh.helm.release.v1.x.v2",
        "patch configmaps/x",
        "create configmaps/after",
        "patch secrets/sh.helm.release.v1.x.v2",
        "delete configmaps/extra",
        "update secrets/sh.helm.release.v1.x.v2",
        "create events",
        "update secrets/sh.helm.release.v1.x.v1",
        "patch apps/x/status",
    ];
    wait_for(&format!("the writes end with {expected:#?}"), || {
        let writes = env.writes();
        if writes.ends_with(&expected.map(String::from)) { Ok(()) } else { Err(format!("{writes:#?}")) }
    });
}
