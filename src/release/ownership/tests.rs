use serde::Deserialize;
use serde_json::json;

use super::DeletePolicy::*;
use super::*;
use crate::testing::{location, named_object, object, object_ref, ownership};

/// The metadata of an object in `shop`, merged from these parts.
fn metadata(parts: &[Value]) -> Metadata {
    let mut merged = json!({"namespace": "shop"});
    for part in parts {
        json::overlay(merged.as_object_mut().unwrap(), part.as_object().unwrap());
    }
    Metadata::deserialize(merged).unwrap()
}

fn helm_annotations(release: &str) -> Value {
    json!({"annotations": {RELEASE_NAME: release, RELEASE_NAMESPACE: "shop"}})
}

fn helm_label() -> Value {
    json!({"labels": {MANAGED_BY: "Helm"}})
}

fn chart_label() -> Value {
    json!({"labels": {CHART_LABEL: "app"}})
}

fn owner_annotations(name: &str) -> Value {
    json!({"annotations": {OWNER: format!("shop/{name}"), OWNER_TYPE: "App.example.com"}})
}

fn reference(name: &str, uid: &str, controller: bool) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "App", "name": name, "uid": uid, "controller": controller, "blockOwnerDeletion": true})
}

fn referencing(name: &str) -> Value {
    json!({"ownerReferences": [reference(name, "an-earlier-uid", true)]})
}

fn hook_of(release: &str) -> Value {
    json!({"annotations": {HOOK_RELEASE: release}})
}

fn config_map() -> ObjectRef {
    object_ref("v1", "ConfigMap", "shop", "a")
}

#[test]
fn the_metadata_says_who_owns_an_object() {
    let other_release = || OwnedBy::Other("the release shop/other".into());
    let cases = [
        ("no metadata", vec![], OwnedBy::Nobody),
        ("Helm's label and annotations", vec![helm_annotations("db"), helm_label()], OwnedBy::Release),
        ("Helm's annotations alone", vec![helm_annotations("db"), chart_label()], OwnedBy::Nobody),
        ("another release", vec![helm_annotations("other"), helm_label()], other_release()),
        ("another release, referencing us", vec![helm_annotations("other"), referencing("db")], other_release()),
        ("our ownerReference", vec![referencing("db")], OwnedBy::Resource),
        ("our name, in another namespace", vec![referencing("db"), json!({"namespace": "other"})], OwnedBy::Nobody),
        ("our owner annotations", vec![owner_annotations("db")], OwnedBy::Resource),
        (
            "another's owner annotations",
            vec![owner_annotations("other")],
            OwnedBy::Other("App.example.com shop/other".into()),
        ),
        ("the chart label alone", vec![chart_label()], OwnedBy::ChartLabel),
        ("the chart label and another's ownerReference", vec![chart_label(), referencing("other")], OwnedBy::Nobody),
    ];
    for (name, parts, expected) in cases {
        assert_eq!(ownership().owned_by(&metadata(&parts)), expected, "{name}");
    }
}

#[test]
fn adoption_takes_unowned_objects_but_never_anothers() {
    // Each row says whether the write is allowed without adoption, and with it.
    let cases = [
        ("ours", vec![helm_annotations("db"), helm_label()], [true, true]),
        ("our resource's", vec![referencing("db")], [true, true]),
        ("nobody's", vec![], [false, true]),
        ("the chart's", vec![chart_label()], [false, true]),
        ("another release's", vec![helm_annotations("other")], [false, false]),
    ];
    for (name, parts, expected) in cases {
        let may_write = |unowned| ownership().check_may_write(&config_map(), &metadata(&parts), unowned).is_ok();
        assert_eq!([Unowned::Refuse, Unowned::Adopt].map(may_write), expected, "{name}");
    }
}

#[test]
fn an_object_is_deleted_only_with_proof_that_it_is_ours() {
    let crd = object_ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "a");
    let keep = json!({"annotations": {RESOURCE_POLICY: " Keep"}});
    let ours = |more: Value| vec![helm_annotations("db"), helm_label(), more];
    // Each row lists the policies under which the object is deleted.
    let cases = [
        ("ours", config_map(), ours(json!({})), vec![Delete, DeleteUnlessOtherOwner]),
        ("ours, but kept", config_map(), ours(keep), vec![]),
        ("our release's, but another resource's", config_map(), ours(referencing("other")), vec![Delete]),
        ("our resource's", config_map(), vec![referencing("db")], vec![Delete, DeleteUnlessOtherOwner]),
        ("the chart's", config_map(), vec![chart_label()], vec![Delete]),
        ("nobody's", config_map(), vec![], vec![]),
        ("another release's", config_map(), vec![helm_annotations("other"), helm_label()], vec![]),
        ("a CRD from the templates", crd.clone(), ours(json!({})), vec![Delete, DeleteUnlessOtherOwner]),
        ("a CRD from crds/", crd.clone(), vec![chart_label(), owner_annotations("db")], vec![]),
        ("a CRD with the chart label", crd, vec![chart_label()], vec![]),
    ];
    for (name, object, parts, expected) in cases {
        let mut deleting = vec![Delete, DeleteUnlessOtherOwner, Leave];
        deleting.retain(|policy| ownership().may_delete(&object, &metadata(&parts), *policy, || true).is_some());
        assert_eq!(deleting, expected, "{name}");
    }
}

#[test]
fn the_chart_label_alone_does_not_reach_past_the_watchs_policy() {
    assert!(ownership().may_delete(&config_map(), &metadata(&[chart_label()]), Delete, || false).is_none());
}

#[test]
fn only_an_object_that_may_be_collected_gets_an_owner_reference() {
    let remote = Ownership { release: Location { cluster: Some("edge".into()), ..location() }, ..ownership() };
    let orphan = Ownership { orphan: true, ..ownership() };
    let elsewhere = object_ref("v1", "ConfigMap", "other", "a");
    let helm = || vec![chart_label(), helm_label(), helm_annotations("db")];
    let referenced = || vec![json!({"ownerReferences": [reference("db", "uid", true)]})];
    let annotated = || vec![owner_annotations("db")];
    let cases = [
        ("ordinary", ownership(), config_map(), ObjectRole::Ordinary, [helm(), referenced()]),
        ("kept", ownership(), config_map(), ObjectRole::Kept, [helm(), annotated()]),
        ("in another namespace", ownership(), elsewhere, ObjectRole::Ordinary, [helm(), annotated()]),
        ("in another cluster", remote, config_map(), ObjectRole::Ordinary, [helm(), annotated()]),
        ("to be orphaned", orphan, config_map(), ObjectRole::Ordinary, [helm(), vec![]]),
        (
            "a hook",
            ownership(),
            config_map(),
            ObjectRole::Hook,
            [vec![chart_label(), hook_of("shop/db")], referenced()],
        ),
        ("from crds/", ownership(), config_map(), ObjectRole::Crd, [vec![chart_label()], annotated()]),
    ];
    for (name, ownership, object, role, expected) in cases {
        let mut tree = json!({});
        ownership.apply(&mut tree, &object, role);
        let actual = metadata(&[tree["metadata"].take()]);
        let expected = metadata(&expected.concat());
        assert_eq!(actual.labels, expected.labels, "{name}");
        assert_eq!(actual.annotations, expected.annotations, "{name}");
        assert_eq!(actual.owner_references, expected.owner_references, "{name}");
    }
}

#[test]
fn the_owner_references_of_others_stay() {
    let ours = |controller| reference("db", "uid", controller);
    let theirs = || reference("other", "2", true);
    let cases = [
        ("ours is there", json!({"ownerReferences": [ours(true), theirs()]}), json!([ours(true), theirs()])),
        ("ours is from before a restore", referencing("db"), json!([ours(true)])),
        ("another controller", json!({"ownerReferences": [theirs()]}), json!([theirs(), ours(false)])),
        (
            "somebody added keep",
            json!({"annotations": {RESOURCE_POLICY: "keep"}, "ownerReferences": [ours(true), theirs()]}),
            json!([theirs()]),
        ),
    ];
    for (name, metadata, expected) in cases {
        let mut tree = json!({"metadata": metadata});
        ownership().apply(&mut tree, &config_map(), ObjectRole::Ordinary);
        assert_eq!(tree["metadata"]["ownerReferences"], expected, "{name}");
    }
}

#[test]
fn the_status_lists_what_deleting_the_resources_namespace_would_leave() {
    let in_other = |name: &str, annotations: Value| {
        let metadata = json!({"name": name, "namespace": "other", "annotations": annotations});
        object(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}))
    };
    let objects = [
        named_object("ConfigMap", "near"),
        in_other("elsewhere", json!({})),
        in_other("kept", json!({RESOURCE_POLICY: "keep"})),
    ];
    let cases = [
        ("a namespaced resource", ownership(), 1..2),
        (
            "a cluster-scoped one",
            Ownership { owner: object_ref("example.com/v1", "App", "", "db"), ..ownership() },
            0..2,
        ),
        (
            "a remote release",
            Ownership { release: Location { cluster: Some("edge".into()), ..location() }, ..ownership() },
            0..2,
        ),
    ];
    for (name, ownership, expected) in cases {
        let expected: Vec<ExternalObject> = objects[expected].iter().map(|object| (&object.reference).into()).collect();
        assert_eq!(ownership.external_objects(&objects), expected, "{name}");
    }
}

#[test]
fn a_hook_deletes_only_what_is_its_releases_or_has_ended() {
    let hook = || json!({"annotations": {"helm.sh/hook": "pre-install"}});
    let instance = |name: &str| json!({"labels": {"app.kubernetes.io/instance": name}});
    let record = json!({"name": "sh.helm.release.v1.other.v1", "labels": {"owner": "helm", "name": "other"}});
    // The columns say whether it may be deleted while it runs, and once it has ended.
    let cases = [
        ("our earlier hook", vec![hook(), referencing("db")], true, true),
        ("our object", vec![helm_annotations("db"), helm_label()], true, true),
        ("a hook that Helm left", vec![hook()], true, true),
        ("a hook that Helm left, with our name", vec![hook(), instance("db")], true, true),
        ("a hook that Helm left, with our hook's label", vec![hook(), instance("db-primary")], true, true),
        ("a hook that Helm left for a release of a like name", vec![hook(), instance("db-staging")], false, true),
        ("our orphaned hook", vec![hook(), hook_of("shop/db"), instance("other")], true, true),
        ("another release's orphaned hook", vec![hook(), chart_label(), hook_of("shop/other")], false, true),
        ("a hook that Helm left for another release", vec![hook(), instance("other")], false, true),
        ("another resource's hook", vec![hook(), chart_label(), referencing("other")], false, true),
        ("another resource's hook, elsewhere", vec![hook(), owner_annotations("other")], false, true),
        ("an unmarked object", vec![], false, false),
        ("an object with the chart label", vec![chart_label()], false, false),
        ("another release's object", vec![helm_annotations("other"), helm_label()], false, false),
        ("another release's record", vec![record], false, false),
    ];
    let mut ours = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": instance("db-primary")});
    ours["metadata"]["name"] = "a".into();
    let ours = crate::testing::object(ours);
    for (name, parts, while_running, once_ended) in cases {
        let may_delete = |completion| ownership().may_delete_for_hook(&ours, &metadata(&parts), completion).is_some();
        assert_eq!([Completion::Unfinished, Completion::Failed].map(may_delete), [while_running, once_ended], "{name}");
    }
}

#[test]
fn adopt_never_takes_a_record_or_another_resources_hook() {
    let record = json!({"name": "sh.helm.release.v1.other.v1", "labels": {"owner": "helm"}});
    let hook = json!({"annotations": {"helm.sh/hook": "pre-install"}});
    for parts in [vec![record], vec![hook, referencing("other")]] {
        assert!(ownership().check_may_write(&config_map(), &metadata(&parts), Unowned::Adopt).is_err(), "{parts:?}");
    }
}

#[test]
fn only_its_own_release_takes_over_a_namespace_that_the_operator_created() {
    for (release, expected) in [("shop/db", true), ("shop/other", false)] {
        let namespace = metadata(&[json!({"annotations": {CREATED_FOR: release}})]);
        assert_eq!(ownership().check_may_write(&config_map(), &namespace, Unowned::Refuse).is_ok(), expected);
    }
}

#[test]
fn an_object_is_left_behind_only_if_it_was_kept_or_an_operator_made_it() {
    let keep = || json!({"annotations": {RESOURCE_POLICY: "keep"}});
    let cases = [
        ("kept", vec![helm_annotations("old"), keep()], true),
        ("not pruned", vec![helm_annotations("old"), chart_label()], true),
        ("still its resource's", vec![helm_annotations("old"), chart_label(), referencing("old")], false),
        ("perhaps of Flux", vec![helm_annotations("old"), helm_label()], false),
        ("with a name that would change a selector", vec![helm_annotations("old,a=b"), keep()], false),
    ];
    for (name, parts, expected) in cases {
        assert_eq!(left_behind_by(&metadata(&parts)).is_some(), expected, "{name}");
    }
}

#[test]
fn only_the_copy_of_our_own_object_gets_our_annotations() {
    let from = |namespace: &str, name: &str| json!({"annotations": {RELEASE_NAME: name, RELEASE_NAMESPACE: namespace}});
    let kept = json!({"annotations": {OWNER: "old/db", OWNER_TYPE: "App.example.com"}});
    let cases = [
        (vec![from("old", "db")], json!({RELEASE_NAMESPACE: "shop"})),
        (vec![from("old", "db"), kept], json!({RELEASE_NAMESPACE: "shop", OWNER: "shop/db"})),
        (vec![hook_of("old/db")], json!({HOOK_RELEASE: "shop/db"})),
        (vec![from("old", "other")], json!({})),
        (vec![from("third", "db")], json!({})),
    ];
    for (parts, expected) in cases {
        assert_eq!(Value::from(ownership().annotations_for_copy(&metadata(&parts), "old")), expected);
    }
}
