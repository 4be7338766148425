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

fn autoscaled(replicas: Option<u32>) -> Vec<Object> {
    let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "a"}});
    let autoscaler = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "a"}, "spec": spec});
    [plain(replicas), vec![object(autoscaler)]].concat()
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
    ];
    let builder = ObjectBuilder { ignore_differences: &[], ownership: &ownership() };
    for (name, old, new, manager, expected) in cases {
        let managed = json!([{"manager": manager, "fieldsV1": {"f:spec": {"f:replicas": {}}}}]);
        let live = json!({"metadata": {"name": "a", "managedFields": managed}, "spec": {"replicas": 7}});
        let merged = builder.merged(&MergeInput::new(&new[0], &new, old.iter()), &live, &Schema::default());
        assert_eq!(merged["spec"]["replicas"], expected, "{name}");
    }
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
        let input = MergeInput::new(&manifest[0], &manifest, [].iter());
        assert_eq!(builder.merged(&input, &live, &Schema::default())["spec"], expected, "{kind} {pointer}");
        assert_eq!(builder.replacement(&input, &live)["spec"], expected, "{kind} {pointer}");
    }
}

#[test]
fn a_replacement_drops_others_fields_but_not_the_volume_or_the_finalizers() {
    let manifest =
        [object(json!({"apiVersion": "v1", "kind": "Claim", "metadata": {"name": "a"}, "spec": {"size": 2}}))];
    let live = json!({
        "metadata": {"resourceVersion": "7", "finalizers": ["protection"]},
        "spec": {"size": 1, "volumeName": "pv-1", "theirs": true},
    });
    let builder = ObjectBuilder { ignore_differences: &[], ownership: &ownership() };
    let replacement = builder.replacement(&MergeInput::unchanged(&manifest[0], &manifest), &live);
    assert_eq!(replacement["spec"], json!({"size": 2, "volumeName": "pv-1"}));
    assert_eq!(replacement["metadata"]["finalizers"], json!(["protection"]));
    assert_eq!(replacement["metadata"]["resourceVersion"], "7");
}
