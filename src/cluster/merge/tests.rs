use std::sync::{Arc, LazyLock};

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::cluster::schema::Document;

/// A kind with one field of each shape that the merge tells apart.
static SCHEMA: LazyLock<Arc<Schema>> = LazyLock::new(|| {
    let named = json!({"properties": {"name": {}, "value": {}, "other": {}}});
    let port = json!({"properties": {"name": {}, "nodePort": {}, "port": {}, "protocol": {"default": "TCP"}}});
    let document = json!({"components": {"schemas": {"io.k8s.api.core.v1.Thing": {
        "x-kubernetes-group-version-kind": [{"group": "", "version": "v1", "kind": "Thing"}],
        "properties": {
            "env": {"items": named, "x-kubernetes-patch-merge-key": "name"},
            "ports": {"items": port, "x-kubernetes-list-map-keys": ["port", "protocol"]},
            "rules": {"items": named},
            "finalizers": {"items": {}, "x-kubernetes-patch-strategy": "merge"},
            "data": {"additionalProperties": {}},
            "limits": {"additionalProperties": {"$ref": "#/components/schemas/io.k8s.api.resource.Quantity"}},
            "probe": named,
            "strategy": {"properties": {"type": {}, "rolling": {}}, "x-kubernetes-patch-strategy": "retainKeys"},
            "clusterIP": {},
            "values": {"x-kubernetes-preserve-unknown-fields": true},
            "optional": {"properties": {"nullable": {"nullable": true}, "plain": {}}},
        },
    }}}});
    serde_json::from_value::<Document>(document).unwrap().compile("v1").0["Thing"].clone()
});

fn without_nulls(value: &Value) -> Value {
    as_stored(value, &Schema::default())
}

/// Each argument is the value of `field`; null stands for a missing one.
#[track_caller]
fn check(field: &str, old: Value, new: Value, live: Value, expected: Value) {
    let [old, new, live, expected] = [old, new, live, expected].map(|value| without_nulls(&json!({field: value})));
    assert_eq!(merge(&[&old], &new, &live, &SCHEMA), expected);
}

#[test]
fn removed_fields_go_and_others_fields_stay() {
    check("data", json!({"a": 1, "b": 1}), json!({"a": 2}), json!({"a": 1, "b": 1, "c": 1}), json!({"a": 2, "c": 1}));
    check("data", json!({"a": 1}), json!(null), json!({"a": 1, "c": 1}), json!({"c": 1}));
    check("finalizers", json!(["a"]), json!(["b"]), json!(["a", "c"]), json!(["c", "b"]));
}

#[test]
fn a_removed_struct_takes_its_defaults_with_it() {
    check("probe", json!({"name": "a"}), json!(null), json!({"name": "a", "value": "default"}), json!(null));
}

#[test]
fn a_null_asks_for_nothing() {
    let live = json!({"data": {"theirs": 1}});
    assert_eq!(merge(&[&json!({"data": null})], &json!({"data": null, "probe": null}), &live, &SCHEMA), live);
}

#[test]
fn a_null_is_a_value_where_the_server_stores_it() {
    let null = json!({"a": null});
    let none = json!({});
    let one = json!({"a": 1});
    let listed = |name: &str| json!([{"name": name, "limit": null}]);
    let cases = [
        ("added", "values", &none, &null, &none, &null),
        ("replaces a value", "values", &one, &null, &one, &null),
        ("unchanged", "values", &null, &null, &null, &null),
        ("removed", "values", &null, &none, &null, &none),
        ("dropped by a controller", "values", &null, &null, &none, &none),
        ("filled in by a controller", "values", &null, &null, &one, &one),
        ("in a changed list", "values", &listed("a"), &listed("b"), &listed("a"), &listed("b")),
        (
            "by the schema",
            "optional",
            &none,
            &json!({"nullable": null, "plain": null}),
            &none,
            &json!({"nullable": null}),
        ),
        ("in a map of strings", "data", &none, &null, &none, &none),
    ];
    for (name, field, old, new, live, expected) in cases {
        let [old, new, live, expected] = [old, new, live, expected].map(|value| json!({field: value}));
        assert_eq!(merge(&[&old], &new, &live, &SCHEMA), expected, "{name}");
    }
}

#[test]
fn an_empty_list_that_the_server_shows_as_null_is_no_difference() {
    let live = json!({"rules": null});
    let empty = json!({"rules": []});
    assert_eq!(merge(&[&empty], &empty, &live, &SCHEMA), live);
    assert_eq!(merge(&[&empty], &json!({}), &live, &SCHEMA), live);
}

#[test]
fn without_openapi_the_managed_fields_say_what_is_others() {
    let ours = json!({"f:spec": {
        "f:ports": {"k:{\"port\":80,\"protocol\":\"TCP\"}": {"f:name": {}}},
        "f:slots": {"k:{\"id\":1,\"zone\":\"default\"}": {}},
        "f:data": {"f:a": {}}, "f:probe": {"f:path": {}, "f:timeout": {}}, "f:args": {},
        "f:strategy": {"f:rollingUpdate": {}},
    }});
    let theirs = json!({"f:spec": {"f:set": {"v:\"theirs\"": {}}, "f:data": {"f:theirs": {}}}});
    let managed = json!([{"manager": "helm-operator", "fieldsV1": ours}, {"manager": "other", "fieldsV1": theirs}]);
    let port = |name: &str, port: u32| json!({"name": name, "port": port, "protocol": "TCP"});
    let cases = [
        (
            "ports",
            json!([{"name": "a", "port": 80}]),
            json!([{"name": "b", "port": 80}]),
            json!([port("a", 80), port("theirs", 81)]),
            json!([port("b", 80), port("theirs", 81)]),
        ),
        // The default of the key `zone` is not known, so the items cannot be matched.
        ("slots", json!([{"id": 1}]), json!([{"id": 2}]), json!([{"id": 1, "zone": "default"}]), json!([{"id": 2}])),
        ("set", json!(["a"]), json!(["b"]), json!(["a", "theirs"]), json!(["theirs", "b"])),
        ("args", json!(["a"]), json!(["b"]), json!(["a", "edited"]), json!(["b"])),
        ("data", json!({"a": 1}), json!(null), json!({"a": 1, "theirs": 1}), json!({"theirs": 1})),
        ("probe", json!({"path": "/"}), json!(null), json!({"path": "/", "timeout": 1}), json!(null)),
        ("strategy", json!({}), json!({"type": "Recreate"}), json!({"rollingUpdate": {}}), json!({"type": "Recreate"})),
    ];
    for (field, old, new, live, expected) in cases {
        let [old, new, mut live] =
            [old, new, live].map(|value| json!({"apiVersion": "apps/v1", "spec": {field: value}}));
        live["metadata"] = json!({"managedFields": managed});
        assert_eq!(merge(&[&old], &new, &live, &Schema::default())["spec"][field], expected, "{field}");
    }
}

#[test]
fn one_port_may_serve_two_protocols() {
    let (tcp, udp) = (json!({"port": 53}), json!({"port": 53, "protocol": "UDP"}));
    let live = json!({"port": 53, "protocol": "TCP", "nodePort": 30053});
    check("ports", json!([tcp]), json!([tcp, udp]), json!([live]), json!([live, udp]));
}

#[test]
fn a_renumbered_port_is_put_back() {
    let ours = json!([{"name": "http", "port": 80}]);
    check("ports", ours.clone(), ours.clone(), json!([{"name": "http", "port": 81, "protocol": "TCP"}]), ours);
}

#[test]
fn a_list_with_duplicate_keys_is_replaced_whole() {
    let twice = json!([{"name": "a", "value": "1"}, {"name": "a", "value": "2"}]);
    let once = json!([{"name": "a", "value": "1"}]);
    check("env", twice.clone(), once.clone(), twice.clone(), once.clone());
    check("env", once.clone(), twice.clone(), once, twice);
}

#[test]
fn repeats_that_helm_has_moved_up_stay_there_until_the_list_changes() {
    let var = |name: &str, value: &str| json!({"name": name, "value": value});
    let (first, other, last) = (var("a", "1"), var("b", "1"), var("a", "2"));
    let (ours, moved) = (json!([first, other, last]), json!([first, last, other]));
    check("env", ours.clone(), ours.clone(), moved.clone(), moved.clone());
    // The last of two env vars wins, so any other order is drift.
    check("env", ours.clone(), ours.clone(), json!([last, first, other]), ours.clone());
    check("env", ours.clone(), ours.clone(), json!([first, var("a", "edited"), other]), ours.clone());
    check("env", moved.clone(), ours.clone(), moved, ours);

    let port = |number: u16, protocol: &str| json!({"port": number, "protocol": protocol});
    let ours = json!([port(53, "UDP"), port(80, "TCP"), port(53, "TCP")]);
    let moved = json!([port(53, "UDP"), port(53, "TCP"), port(80, "TCP")]);
    check("ports", ours.clone(), ours, moved.clone(), moved);
}

#[test]
fn the_servers_spelling_is_no_difference() {
    let (ours, stored) = (
        json!({"a": "1000m", "b": "1024Mi", "c": 0.5, "d": "1e3"}),
        json!({"a": "1", "b": "1Gi", "c": "500m", "d": "1k"}),
    );
    check("limits", ours.clone(), ours, stored.clone(), stored);
    check("limits", json!({"a": "1G"}), json!({"a": "1G"}), json!({"a": "1Gi"}), json!({"a": "1G"}));
    let (ours, stored) = (json!([{"name": "a", "value": "", "typo": 1}]), json!([{"name": "a", "other": "default"}]));
    check("rules", ours.clone(), ours, stored.clone(), stored);
    check("clusterIP", json!(""), json!(""), json!("10.0.0.1"), json!("10.0.0.1"));
}

#[test]
fn switching_a_union_clears_its_other_members() {
    let live = json!({"type": "Rolling", "rolling": {"surge": 1}});
    check("strategy", json!(null), json!({"type": "Recreate"}), live.clone(), json!({"type": "Recreate"}));
    check("strategy", json!(null), json!({"type": "Rolling"}), live.clone(), live);
}

#[test]
fn string_data_becomes_data() {
    let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "eA=="}, "stringData": {"a": "y"}});
    normalize(&mut secret);
    assert_eq!(secret, json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "eQ=="}}));
}

/// Objects whose keys start with `prefix`, so that two authors can be kept apart.
fn thing(prefix: &'static str) -> impl Strategy<Value = Value> {
    let entries =
        move || prop::collection::btree_map("[a-d]".prop_map(move |key| format!("{prefix}{key}")), "[xy]", 1..4);
    let env = entries()
        .prop_map(|env| env.into_iter().map(|(name, value)| json!({"name": name, "value": value})).collect::<Vec<_>>());
    (prop::option::of(entries()), prop::option::of(env.prop_shuffle()))
        .prop_map(|(data, env)| without_nulls(&json!({"data": data, "env": env})))
}

proptest! {
    #[test]
    fn an_untouched_object_becomes_the_new_manifest(old in thing(""), new in thing("")) {
        prop_assert_eq!(merge(&[&old], &new, &old, &SCHEMA), new);
    }

    #[test]
    fn merging_twice_changes_nothing(old in thing(""), new in thing(""), live in thing("")) {
        let once = merge(&[&old], &new, &live, &SCHEMA);
        prop_assert_eq!(merge(&[&new], &new, &once, &SCHEMA), once);
    }

    #[test]
    fn what_others_added_outlives_upgrade_and_removal(old in thing(""), new in thing(""), theirs in thing("their-")) {
        let upgraded = merge(&[&old], &new, &merge(&[], &theirs, &old, &SCHEMA), &SCHEMA);
        prop_assert_eq!(merge(&[&new], &json!({}), &upgraded, &SCHEMA), theirs);
    }
}
