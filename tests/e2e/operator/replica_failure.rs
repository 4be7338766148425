//! The health of a Deployment whose controller cannot create Pods.

use serde_json::json;

use crate::support::TestEnv;
use crate::support::templates::DEPLOYMENT;

#[test]
fn a_deployment_that_waits_for_a_quota_is_progressing() {
    let env = TestEnv::new("quota", &[DEPLOYMENT]);
    env.kubectl("create quota none --hard=pods=0").run();
    env.wait_until("quota/none", "is counted", |quota| quota["status"]["used"].is_object());
    let _operator = env.start_operator();
    env.deploy(json!({}));
    env.wait_for_not_ready("x", "Progressing", "exceeded quota");
    assert_eq!(env.condition("x", "Stalled"), None);
}
