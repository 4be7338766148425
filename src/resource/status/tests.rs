use serde_json::{Value, json};

use super::*;
use crate::cluster::fake::FakeServer;
use crate::testing;

const PATH: &str = "/apis/example.com/v1/namespaces/shop/apps/db";

fn resource(finalizers: &[&str], status: &Value) -> Value {
    json!({"metadata": {"uid": "uid", "generation": 2, "resourceVersion": "5", "finalizers": finalizers}, "status": status})
}

async fn read(body: Value, fallback: Option<&StatusFallback>) -> (StatusWriter, FakeServer) {
    let (api, mut server) = FakeServer::start();
    let (resource, ()) = tokio::join!(CustomResource::read(&api, testing::ownership().owner, api.memory()), async {
        server.expect(&format!("GET {PATH}")).await.reply(body);
    });
    let mut writer = StatusWriter::new(resource.unwrap().unwrap(), fallback);
    writer.set_target(testing::location(), None);
    (writer, server)
}

#[test]
fn a_status_of_format_1_opens_whole() {
    let digest = "00000000000000000000000000000001";
    let stored = json!({
        "conditions": [
            {"type": "Ready", "status": "True", "reason": "Healthy", "message": "m", "observedGeneration": 2,
             "lastTransitionTime": "2026-01-02T03:04:05Z"},
            {"type": "Theirs", "status": "Unknown", "severity": "Info"},
        ],
        "deployedRelease": {"name": "db", "manifest": "m", "revision": 2, "namespace": "shop", "chartVersion": "1", "appVersion": "2"},
        "observedGeneration": 2, "health": "Healthy", "lastHandledReconcileAt": "now",
        "release": {
            "cluster": "edge", "namespace": "shop", "name": "db", "server": "https://edge.test", "revisions": {"2": digest},
            "objects": [{"apiVersion": "v1", "kind": "ConfigMap", "namespace": "other", "name": "a"}],
            "rollout": digest, "described": digest,
        },
    });
    assert_eq!(json::tree(&Status::deserialize(&stored).unwrap()), stored);
}

#[test]
fn a_transition_time_moves_only_when_the_status_of_its_condition_changes() {
    let stored = |name: &str| json!({"type": name, "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    let before = Status::deserialize(json!({"conditions": [stored("Ready"), stored("Synced")]})).unwrap();
    let mut status = before.clone();
    status.set(Condition::false_because(ConditionType::Synced, &Explanation::new("", "")));
    status.set(Condition::true_because(ConditionType::Ready, &Explanation::new("NewReason", "")));
    status.fill_transition_times(&before, Timestamp::UNIX_EPOCH);
    let expected = json!([
        {"type": "Ready", "status": "True", "reason": "NewReason", "lastTransitionTime": "2020-01-01T00:00:00Z"},
        {"type": "Synced", "status": "False", "lastTransitionTime": "1970-01-01T00:00:00Z"},
    ]);
    assert_eq!(json::tree(&status.conditions), expected);
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_adds_the_finalizer_and_then_records_the_digest() {
    let (mut writer, mut server) = read(resource(&["theirs"], &json!(null)), None).await;
    let record = testing::record("", &[]);
    assert!(!writer.current().is_verified(&record));
    let (result, ()) = tokio::join!(writer.checkpoint(&record, Vec::new()), async {
        let finalizers = ["theirs", "helm.sdk.operatorframework.io/uninstall-release"];
        let request = server.expect(&format!("PATCH {PATH}")).await;
        assert_eq!(request.body, json!({"metadata": {"finalizers": finalizers, "resourceVersion": "5"}}));
        request.reply(resource(&finalizers, &json!(null)));

        let request = server.expect(&format!("PATCH {PATH}/status")).await;
        let release = json!({"namespace": "shop", "name": "db", "revisions": {"1": record.manifest_digest()}});
        assert_eq!(
            request.body,
            json!({"metadata": {"uid": "uid", "resourceVersion": "5"}, "status": {"release": release}})
        );
        request.reply(resource(&finalizers, &json!({"release": release})));
    });
    result.unwrap();
    assert!(writer.current().is_verified(&record));
    assert!(!writer.current().is_verified(&testing::record("forged", &[])));

    let (result, ()) = tokio::join!(writer.save(), server.expect_no_request());
    result.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_stops_if_the_finalizer_cannot_be_added() {
    let (mut writer, mut server) = read(resource(&[], &json!(null)), None).await;
    let record = testing::record("", &[]);
    let (result, ()) = tokio::join!(writer.checkpoint(&record, Vec::new()), async {
        server.expect(&format!("PATCH {PATH}")).await.fail(409);
        server.expect_no_request().await;
    });
    assert_eq!(result.unwrap_err().what, "add the finalizer to App shop/db");
}

#[tokio::test(start_paused = true)]
async fn fields_that_the_crd_prunes_reach_the_next_reconcile() {
    let pruned = resource(&[], &json!({}));
    let (mut writer, mut server) = read(pruned.clone(), None).await;
    writer.hold_rollout_slot(Digest::default());
    writer.set_last_handled_reconcile_at(Some("token"));
    let (result, ()) = tokio::join!(writer.save(), async { server.next().await.reply(pruned.clone()) });
    result.unwrap();

    let (next, _) = read(pruned, writer.pruned_fields().as_ref()).await;
    assert_eq!(next.current(), writer.current());
}

#[test]
fn a_field_that_cannot_be_read_costs_no_other() {
    let digest = "00000000000000000000000000000001";
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "other", "name": "a"});
    let theirs = json!({"type": "Theirs", "status": true});
    let stored = json!({
        "conditions": [theirs, {"type": "Ready", "status": 1}, "text"],
        "deployedRelease": {"name": "db", "revision": "two"},
        "observedGeneration": "2", "health": "Fine", "lastHandledReconcileAt": 7,
        "release": {"namespace": "shop", "name": "db", "revisions": {"1": 1, "2": digest}, "objects": [object, {}], "rollout": "?"},
    });
    let expected = json!({
        "conditions": [theirs],
        "deployedRelease": {"name": "db"},
        "release": {"namespace": "shop", "name": "db", "revisions": {"2": digest}, "objects": [object]},
    });
    assert_eq!(json::tree(&Status::deserialize(&stored).unwrap()), expected);
}

#[tokio::test(start_paused = true)]
async fn a_condition_that_another_controller_sets_meanwhile_stays() {
    let (mut writer, mut server) = read(resource(&[], &json!({})), None).await;
    let theirs = json!({"type": "Theirs", "status": "True"});
    writer.set_waiting_for_deletion();
    let (result, ()) = tokio::join!(writer.save(), async {
        server.expect(&format!("PATCH {PATH}/status")).await.fail(409);
        server.expect(&format!("GET {PATH}")).await.reply(resource(&[], &json!({"conditions": [theirs]})));
        let request = server.expect(&format!("PATCH {PATH}/status")).await;
        let conditions = &request.body["status"]["conditions"];
        assert_eq!((&conditions[0]["type"], &conditions[1]), (&json!("Deployed"), &theirs));
        request.echo("7");
    });
    result.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_that_does_not_fit_is_undone_so_that_the_refusal_can_be_saved() {
    let finalizers = ["helm.sdk.operatorframework.io/uninstall-release"];
    let (mut writer, mut server) = read(resource(&finalizers, &json!({})), None).await;
    let record = testing::record("", &[]);
    let external = (0..100).map(|n| (&testing::object_ref("v1", "Namespace", "", &format!("n{n}"))).into()).collect();
    let (result, ()) = tokio::join!(writer.checkpoint(&record, external), async {
        for field in ["objects", "moreObjects"] {
            let request = server.expect(&format!("PATCH {PATH}/status")).await;
            assert!(request.body["status"]["release"].get(field).is_some(), "{field}");
            request.fail(413);
        }
    });
    assert!(result.unwrap_err().to_string().contains("1.5 MiB"));
    assert_eq!(writer.current(), &Status::default());
}
