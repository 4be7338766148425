use serde_json::json;

use super::*;
use crate::testing::{object, ownership, watch};

fn deployment(spec: Value) -> Object {
    object(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": spec}))
}

/// A manifest with a Deployment of this many replicas, or with the field left out.
fn plain(replicas: Option<u32>) -> Vec<Object> {
    vec![deployment(replicas.map_or(json!({}), |replicas| json!({"replicas": replicas})))]
}

fn scaled_by(kind: &str, replicas: Option<u32>) -> Vec<Object> {
    let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "a"}});
    let autoscaler = json!({"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": "a"}, "spec": spec});
    [plain(replicas), vec![object(autoscaler)]].concat()
}

fn autoscaled(replicas: Option<u32>) -> Vec<Object> {
    scaled_by("HorizontalPodAutoscaler", replicas)
}

/// The count that a merge and a replacement both write, if the live object has `replicas` and `manager` set them.
#[track_caller]
fn written_replicas(old: &[Object], new: &[Object], replicas: u32, manager: Option<&str>) -> Value {
    let managed = manager.map(|manager| json!([{"manager": manager, "fieldsV1": {"f:spec": {"f:replicas": {}}}}]));
    let live = json!({"metadata": {"name": "a", "managedFields": managed}, "spec": {"replicas": replicas}});
    let builder = ObjectBuilder { ignore_differences: &[], ownership: &ownership() };
    let [old, new] = [old, new].map(|objects| IndexedObjects::from(objects.to_vec()));
    let input = MergeInput::new(&new[0], &new, [&old].into_iter());
    let merged = builder.merged(&input, &live, &Schema::default())["spec"]["replicas"].take();
    assert_eq!(builder.replacement(&input, &live)["spec"]["replicas"], merged);
    merged
}

#[test]
fn replicas_are_left_to_an_autoscaler() {
    const AUTOSCALER: &str = "kube-controller-manager";
    const PERSON: &str = "kubectl";
    // The live object has 7 replicas, which the named manager set.
    let cases = [
        ("scaled by hand", plain(Some(2)), plain(Some(2)), PERSON, 2),
        ("scaled by the chart's autoscaler", autoscaled(Some(2)), autoscaled(Some(3)), AUTOSCALER, 7),
        ("scaled by hand beside it", autoscaled(Some(2)), autoscaled(Some(2)), PERSON, 2),
        ("an autoscaler replaces the count", plain(Some(7)), autoscaled(None), PERSON, 7),
        ("a count replaces the autoscaler", autoscaled(Some(2)), plain(Some(2)), AUTOSCALER, 2),
        ("scaled by an outside autoscaler", plain(Some(2)), plain(Some(2)), AUTOSCALER, 7),
        ("and the user changes the count", plain(Some(2)), plain(Some(3)), AUTOSCALER, 3),
        ("and the user removes the count", plain(Some(2)), plain(None), AUTOSCALER, 7),
        ("the user stops an autoscaled workload", autoscaled(Some(2)), autoscaled(Some(0)), AUTOSCALER, 0),
        ("or one that had no count", autoscaled(None), autoscaled(Some(0)), AUTOSCALER, 0),
        ("scaled up from the chart's zero", autoscaled(Some(0)), autoscaled(Some(0)), "keda", 7),
    ];
    for (name, old, new, manager, expected) in cases {
        assert_eq!(written_replicas(&old, &new, 7, Some(manager)), expected, "{name}");
    }
}

#[test]
fn zero_replicas_stay_if_an_autoscaler_can_have_set_them() {
    const OPERATOR: Option<&str> = Some("helm-operator");
    let keda = |replicas| scaled_by("ScaledObject", replicas);
    let cases = [
        ("scaled to zero by the chart's autoscaler", keda(Some(2)), keda(Some(2)), None, Some(0)),
        ("and the user changes the count", keda(Some(2)), keda(Some(3)), None, Some(0)),
        ("and the user removes the autoscaler", keda(Some(2)), plain(Some(2)), None, Some(2)),
        ("scaled to zero by hand", plain(Some(2)), plain(Some(2)), None, Some(2)),
        ("where no manifest has a count", plain(None), plain(None), None, Some(0)),
        ("beside an autoscaler that cannot", autoscaled(Some(2)), autoscaled(Some(2)), None, Some(2)),
        ("the user starts a stopped workload", keda(Some(0)), keda(Some(2)), OPERATOR, Some(2)),
        ("or hands it to an autoscaler that zero switches off", plain(Some(0)), autoscaled(None), OPERATOR, None),
    ];
    for (name, old, new, manager, expected) in cases {
        assert_eq!(written_replicas(&old, &new, 0, manager), json!(expected), "{name}");
    }
}

#[test]
fn an_upgraded_crd_keeps_its_injected_bundle_and_its_stored_versions() {
    let crd = |bundle: &str, versions: Value| {
        let conversion = json!({"strategy": "Webhook", "webhook": {"clientConfig": {"caBundle": bundle}}});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "a"},
            "spec": {"conversion": conversion, "versions": versions},
        })
    };
    let mut live = crd("aW5qZWN0ZWQ=", json!([{"name": "v0"}, {"name": "v1", "storage": true}]));
    live["status"] = json!({"storedVersions": ["v1"]});
    let wanted = object(crd("Cg==", json!([{"name": "v2", "storage": true}])));
    let expected = crd("aW5qZWN0ZWQ=", json!([{"name": "v2", "storage": true}, {"name": "v1", "storage": false}]));
    assert_eq!(upgraded_crd(&wanted.document, &live, &Schema::default())["spec"], expected["spec"]);
}

#[test]
fn ignored_fields_keep_their_live_value() {
    let manifest = [deployment(json!({"a/b": 1, "list": [1, 1], "new": 1}))];
    let live = json!({"spec": {"a/b": 2, "list": [2, 2]}});
    let cases = [
        ("Deployment", "/spec/a~1b", json!({"a/b": 2, "list": [1, 1], "new": 1})),
        ("Deployment", "/spec/list/1", json!({"a/b": 1, "list": [1, 2], "new": 1})),
        ("Deployment", "/spec/new", json!({"a/b": 1, "list": [1, 1]})),
        ("StatefulSet", "/spec/a~1b", json!({"a/b": 1, "list": [1, 1], "new": 1})),
    ];
    for (kind, pointer, expected) in cases {
        let watch = watch(json!({"ignoreDifferences": [{"group": "apps", "kind": kind, "jsonPointers": [pointer]}]}));
        let builder = ObjectBuilder { ignore_differences: &watch.ignore_differences, ownership: &ownership() };
        let manifest = IndexedObjects::from(manifest.to_vec());
        let input = MergeInput::new(&manifest[0], &manifest, [].iter());
        assert_eq!(builder.merged(&input, &live, &Schema::default())["spec"], expected, "{kind} {pointer}");
        assert_eq!(builder.replacement(&input, &live)["spec"], expected, "{kind} {pointer}");
    }
}

#[test]
fn a_replacement_drops_others_fields_but_not_the_volume_or_the_finalizers() {
    let manifest = [object(
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "a"}, "spec": {"size": 2}}),
    )];
    let live = json!({
        "metadata": {"resourceVersion": "7", "finalizers": ["protection"]},
        "spec": {"size": 1, "volumeName": "pv-1", "theirs": true},
    });
    let builder = ObjectBuilder { ignore_differences: &[], ownership: &ownership() };
    let replacement = builder.replacement(&MergeInput::unchanged(&manifest[0], &manifest.to_vec().into()), &live);
    assert_eq!(replacement["spec"], json!({"size": 2, "volumeName": "pv-1"}));
    assert_eq!(replacement["metadata"]["finalizers"], json!(["protection"]));
    assert_eq!(replacement["metadata"]["resourceVersion"], "7");
}
