//! Pins every hash that the operator stores in a record, a status or an object.
//!
//! The expected values are those of the version that first stored each hash, and must never be updated. If one of these
//! tests fails, the change would make the operator misread what earlier versions stored: it would upgrade releases whose
//! inputs are the same, and so rotate their generated passwords. Restore the old input instead, with `#[serde(rename)]` if
//! need be.

use std::collections::HashSet;
use std::sync::Arc;

use helm_chart::Values;
use serde_json::json;

use crate::charts::WantedChart;
use crate::cluster::summary::RawObject;
use crate::cluster::{ApiResource, ObjectId};
use crate::digest::Digest;
use crate::manifest;
use crate::release::action::step::hooks::RunId;
use crate::release::deployed::status_digest;
use crate::release::patch::drift_config_digest;
use crate::release::{Desired, LookupResult};
use crate::sha256::Sha256;
use crate::storage::{ChartId, Content, HookEvent, Inputs, RevisionState, StoredHook, owner_id};
use crate::testing::{location, watch};
use crate::watches::{ResourceValues, Settings, Watch};

fn watch_with_values() -> Arc<Watch> {
    watch(json!({"values": {"z": 1, "a": {"b": true}}, "overrideValues": {"image.tag": "v2"}}))
}

#[test]
fn the_digest_of_a_watch() {
    let digests =
        [watch(json!({})), watch_with_values(), watch(json!({"crds": "upgrade"})), watch(json!({"crds": "skip"}))]
            .map(|watch| watch.digest.to_string());
    assert_eq!(
        digests,
        [
            "dfee6f2b7108ea5f403c1bdf81d74a74",
            "25bd9ed8d40447aceac3a2156b50bcea",
            "1dc7ed55fb7a643ac8a9a6dca881abb5",
            "af74c245e4af12aaad0ede4e420d1378"
        ]
    );
}

#[test]
fn the_digest_of_a_releases_inputs() {
    // The keys are out of order, so this also fails if serde_json stops sorting them.
    let spec = serde_json::from_str(r#"{"zeta": 1.5, "alpha": [1, null, "é<"], "big": 10000000000}"#).unwrap();
    let values_from = serde_json::from_str(r#"{"password": "p", "zeta": 0}"#).unwrap();
    let watch = watch_with_values();
    let chart = WantedChart::Bundled(watch.chart.bundled().unwrap().clone());
    let desired = Desired::new(&watch, chart, location(), ResourceValues { values_from, spec, mapped: Values::new() });
    assert_eq!(desired.inputs.content.to_string(), "dc46d6e31f9a359240b2a0d4e4430fb1");
}

#[test]
fn the_digests_for_helm_4_and_for_a_chart_from_a_repository() {
    let chart = json!({"name": "app", "repository": "oci://example.com", "version": "^1"});
    let inputs = [3, 4].map(|helm| {
        let id = ChartId { version: "1.0.0".into(), digest: Sha256::of(b"chart") };
        let wanted = WantedChart::FromRepository { id, loaded: Err(String::new()) };
        let watch = watch(json!({"chart": chart, "helmVersion": helm}));
        let Inputs { content, watch, .. } = Desired::new(&watch, wanted, location(), ResourceValues::default()).inputs;
        format!("{content} {watch}")
    });
    assert_eq!(
        inputs,
        [
            "091425bfe20d832a5c17e7c870cae2e1 63d4aee116dbfbfe2901db93225a8af4",
            "0a8cd630f3fbc33c0a016011c9b9ac6d 613e507e8a0dd00aa66abe9d5de22f78"
        ]
    );
}

#[test]
fn the_digest_of_a_manifest_and_its_hooks() {
    let hook: StoredHook = serde_json::from_value(json!({
        "name": "migrate", "kind": "Job", "path": "app/templates/job.yaml", "manifest": "kind: Job\n",
        "events": ["pre-install", "pre-upgrade"], "weight": -5, "delete_policies": ["hook-succeeded"],
    }))
    .unwrap();
    let content = Content {
        name: "db".into(),
        namespace: "shop".into(),
        revision: 2,
        chart: Default::default(),
        config: serde_json::value::to_raw_value(&json!({})).unwrap(),
        manifest: "---\nkind: ConfigMap\n".to_owned().into(),
        hooks: vec![hook],
        notes: String::new(),
        draws: Vec::new(),
        rest: Default::default(),
        memory: Default::default(),
    };
    assert_eq!(content.manifest_digest(Digest::of(["salt"])).to_string(), "e2ca3beaf72e6eb9fe0bf8b3e150d35b");
}

#[test]
fn the_digest_of_the_drift_configuration() {
    let rule = json!({"group": "apps", "kind": "Deployment", "name": "a", "namespace": "b", "jsonPointers": ["/spec"]});
    let digests = [
        drift_config_digest(&watch(json!({})), "uid", &Settings { orphan: false, ..Settings::default() }),
        drift_config_digest(&watch(json!({})), "uid", &Settings { orphan: true, ..Settings::default() }),
        drift_config_digest(
            &watch(json!({"ignoreDifferences": [rule, {"kind": "*", "jsonPointers": []}]})),
            "uid",
            &Settings { orphan: false, ..Settings::default() },
        ),
    ];
    assert_eq!(
        digests.map(|digest| digest.to_string()),
        ["24de989b44b0c6ec7da66cf1a4220a33", "e20f3123689b78388d3f67cd25a24897", "e30a703d585af8cbc71a82fb76b03a44"]
    );
}

#[test]
fn the_digest_of_what_the_status_shows() {
    let inputs = Inputs { content: Digest::of(["content"]), watch: Digest::of(["watch"]), patches: None };
    let digest = |status_manifest: &str, used_values_from: bool| {
        let state = RevisionState { inputs, salt: Digest::of(["salt"]), used_values_from, ..RevisionState::default() };
        let watch = watch(json!({"statusManifest": status_manifest}));
        status_digest(&watch, &[], Digest::of(["manifest"]), &state).to_string()
    };
    let digests = [digest("redacted", false), digest("full", false), digest("none", false), digest("redacted", true)];
    assert_eq!(
        digests,
        [
            "299ec33ef23fa14b46b06eafb23e59f0",
            "d81981acd399729315f5d2a717e1ae81",
            "0784fd7e296c2b56421c56d2252c97da",
            "79790a8478de824e400eead8a3e7e439"
        ]
    );
}

#[test]
fn the_owner_label_of_a_record() {
    assert_eq!(owner_id("example.com", "App", "shop", "db").to_string(), "028792211603d20733c187cc3546398f");
}

#[test]
fn the_id_of_an_object() {
    assert_eq!(ObjectId::new("apps", "Deployment", "shop", "db").0, 6044272759655432153);
}

#[test]
fn the_fingerprint_of_an_object() {
    let object = r#"{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"db","namespace":"shop",
        "labels":{"z":"1","a":"2"},"annotations":{"note":"x","deployment.kubernetes.io/revision":"3"},
        "ownerReferences":[
            {"apiVersion":"example.com/v1","kind":"App","name":"db","uid":"1","controller":true,"blockOwnerDeletion":true},
            {"apiVersion":"v1","kind":"ConfigMap","name":"b","uid":"2","controller":false},
            {"apiVersion":"v1","kind":"ConfigMap","name":"c","uid":"3"}]},
        "spec":{"replicas":2,"paused":false},"status":{"replicas":1}}"#;
    let summary =
        RawObject::parse(object.as_bytes()).unwrap().summary(&ApiResource::well_known("apps/v1", "Deployment"));
    assert_eq!(summary.fingerprint.0, 7378100558592804771);
}

#[test]
fn the_name_made_from_generate_name() {
    let documents = manifest::parse("{apiVersion: batch/v1, kind: Job, metadata: {generateName: job-}}", "").unwrap();
    assert_eq!(documents[0].name, "job-b024f");
}

#[test]
fn the_id_of_a_hooks_run() {
    let inputs = Inputs { content: Digest::of(["content"]), ..Inputs::default() };
    let state = RevisionState { inputs, salt: Digest::of(["salt"]), ..RevisionState::default() };
    let id = RunId::new(&state, "2026-01-02T03:04:05.5Z".parse().unwrap(), HookEvent::PreInstall, 3);
    assert_eq!(id.to_string(), "aa90a67f2cd83fe7a38164ea5edba156/pre-install/91810038b78c750f881459a92af10d01");
}

#[test]
fn the_digest_of_what_a_lookup_returned() {
    let metadata =
        json!({"name": "map", "namespace": "shop", "uid": "1", "resourceVersion": "7", "labels": {"b": "2"}});
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "1"}});
    let mut result = LookupResult::default();
    result.add(&watch(json!({})), &ApiResource::well_known("v1", "ConfigMap"), &object);
    assert_eq!(result.digest(&HashSet::new()).to_string(), "679f7876becf65e128b99902f8c45c6d");
}
