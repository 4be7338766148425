//! The key `helmVersion`. The `helm-chart` crate compares the rendering itself with Helm 4.

use serde_json::json;

use crate::support::TestEnv;
use crate::support::templates::MESSAGE;

#[test]
fn a_switch_to_helm_4_is_foretold_and_upgrades_only_the_releases_that_it_changes() {
    let template = MESSAGE.replace(".Values.message", ".Values.message | default .Capabilities.HelmVersion.Version");
    let env = TestEnv::new("helm4", &[&template]);
    let operator = env.start_operator();
    env.deploy(json!({}));
    env.apply_resource("same", json!({"message": "own"}), &[]);
    env.wait_for_synced("same");
    drop(operator);

    let diff = env.cluster.helm_operator("diff --all --helm-version 4").dir(env.dir()).output();
    assert!(diff.stdout.contains("-  message: v3.19.0\n+  message: v4.2.0\n"), "{diff:?}");
    assert!(diff.stdout.contains("1 unchanged, 1 changed"), "{diff:?}");

    env.write_watch(json!({"helmVersion": 4}));
    let _operator = env.start_operator();
    env.wait_for_message("x", "v4.2.0");
    env.force_reconcile("same");
    assert_eq!(env.history("same"), "1 deployed");
}
