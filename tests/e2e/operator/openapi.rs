//! Upgrades on a server whose OpenAPI documents fail or hang.

use serde_json::json;

use crate::support::proxy::{Fault, Proxy};
use crate::support::templates::*;
use crate::support::{TestEnv, eventually};

#[test]
fn an_upgrade_without_openapi_keeps_what_others_added() {
    let env = TestEnv::new("openapi", &[DEPLOYMENT]);
    let proxy = Proxy::start(&env);
    proxy.set_rule(|request| if request.path.starts_with("/openapi") { Fault::Reply(503) } else { Fault::None });
    let _operator = env.operator_command("").env("KUBECONFIG", &proxy.kubeconfig).spawn();
    env.deploy(json!({}));
    let sidecar = json!({"spec": {"template": {"spec": {"containers": [{"name": "sidecar", "image": "theirs"}]}}}});
    env.kubectl("patch deployment/x -p").arg(sidecar.to_string()).run();
    env.deploy(json!({"image": "two"}));
    let images = env.kubectl("get deployment/x -o jsonpath={.spec.template.spec.containers[*].image}").run();
    assert_eq!(images, "theirs two");
}

#[test]
fn a_hung_openapi_request_holds_up_no_upgrade() {
    let env = TestEnv::new("openapi", &[&when("image", DEPLOYMENT), &when("message", MESSAGE)]);
    let proxy = Proxy::start(&env);
    proxy.set_rule(|request| if request.path == "/openapi/v3/apis/apps/v1" { Fault::DropRequest } else { Fault::None });
    let _operator = env.operator_command("").env("KUBECONFIG", &proxy.kubeconfig).spawn();
    env.deploy(json!({"image": "one"}));
    env.apply_resource("other", json!({"message": "one"}), &[]);
    env.wait_for_synced("other");

    env.apply_resource("x", json!({"image": "two"}), &[]);
    eventually("the request for the Deployment's schema hangs", || proxy.has_unanswered());
    env.apply_resource("other", json!({"message": "two"}), &[]);
    env.wait_for_message("other", "two");
    env.wait_for_synced("x");
}
