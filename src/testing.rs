//! Small values for unit tests. They all belong to the `App` called `db` in the namespace `shop`.

use std::fs;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::cluster::{ApiResource, ObjectRef};
use crate::digest::Digest;
use crate::json;
use crate::manifest::{self, Object};
use crate::release::Ownership;
use crate::storage::RecordedChart;
use crate::storage::{Content, Failure, FailureCause, Inputs, Location, Operation, Record, RevisionState, StoredHook};
use crate::watches::{self, Watch};

/// A watch of a small chart, with `keys` added to its entry in watches.yaml. Pinned digests depend on this chart.
pub fn watch(keys: Value) -> Arc<Watch> {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir_all(dir.path().join("chart/templates")).unwrap();
    let mut entry = json!({"group": "example.com", "version": "v1", "kind": "App", "chart": dir.path().join("chart")});
    json::overlay(entry.as_object_mut().unwrap(), keys.as_object().unwrap());
    let files = [
        ("chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 0.1.0\n"),
        ("chart/values.yaml", "replicas: 1\n"),
        ("chart/templates/map.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: map}}\n"),
        ("watches.yaml", &json!([entry]).to_string()),
    ];
    for (path, text) in files {
        fs::write(dir.path().join(path), text).unwrap();
    }
    Arc::new(watches::load(&dir.path().join("watches.yaml")).unwrap().watches.remove(0))
}

pub fn location() -> Location {
    Location { cluster: None, namespace: "shop".into(), name: "db".into() }
}

pub fn ownership() -> Ownership {
    Ownership {
        chart_label: "app".into(),
        release: location(),
        owner: object_ref("example.com/v1", "App", "shop", "db"),
        uid: "uid".into(),
        orphan: false,
        blocks_owner_deletion: true,
    }
}

/// An empty `namespace` makes the kind cluster-scoped.
pub fn object_ref(api_version: &str, kind: &str, namespace: &str, name: &str) -> ObjectRef {
    let resource = match namespace {
        "" => ApiResource::well_known_cluster_scoped(api_version, kind),
        _ => ApiResource::well_known(api_version, kind),
    };
    ObjectRef::new(resource, namespace, name)
}

/// An object of a manifest, of a namespaced kind.
pub fn object(json: Value) -> Object {
    let document = manifest::parse(&json.to_string(), "a test").unwrap().remove(0);
    document.resolve(ApiResource::well_known(&document.api_version, &document.kind), "shop")
}

/// An object of the core group that has only a name.
pub fn named_object(kind: &str, name: &str) -> Object {
    object(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}}))
}

/// A hook with these fields of Helm's record.
pub fn hook(fields: Value) -> StoredHook {
    serde_json::from_value(fields).unwrap()
}

/// Revision 1, with no values.
pub fn content(manifest: &str, hooks: &[StoredHook]) -> Content {
    Content {
        name: "db".into(),
        namespace: "shop".into(),
        revision: 1,
        chart: RecordedChart::from_json(r#"{"metadata": {"name": "app", "version": "0.1.0"}}"#),
        config: serde_json::value::to_raw_value(&json!({})).unwrap(),
        manifest: manifest.to_owned().into(),
        hooks: hooks.to_vec(),
        notes: String::new(),
        draws: Vec::new(),
        rest: Default::default(),
        memory: Default::default(),
    }
}

pub fn record(manifest: &str, hooks: &[StoredHook]) -> Record {
    Record::new(content(manifest, hooks), RevisionState::default(), None)
}

/// Inputs that differ for each `name`.
pub fn inputs(name: &str) -> Inputs {
    Inputs { content: Digest::of([name]), ..Inputs::default() }
}

/// The failure of an upgrade to the inputs `b` in revision 2.
pub fn failure(cause: FailureCause, tries: u32) -> Failure {
    Failure {
        inputs: inputs("b"),
        operation: Operation::Upgrade,
        revision: 2,
        cause,
        message: "it broke".into(),
        tries,
        preexisting: Default::default(),
        objects: Some(Vec::new()),
    }
}

/// Builds the history of a release.
pub mod history {
    use std::sync::Arc;

    use super::*;
    use crate::storage::{RecordOwner, ReleaseStatus, RenderDependencies, RevisionMeta};

    /// A revision that the operator made from the inputs called `name`.
    pub fn ours(status: ReleaseStatus, operation: Operation, name: &str) -> RevisionMeta {
        let state = RevisionState { inputs: inputs(name), operation, ..RevisionState::default() };
        RevisionMeta {
            owner: RecordOwner::Label(ownership().owner_id()),
            state: Some(Arc::new(state)),
            ..theirs(status)
        }
    }

    /// A revision that the Helm CLI made long ago.
    pub fn theirs(status: ReleaseStatus) -> RevisionMeta {
        RevisionMeta { status, ..RevisionMeta::default() }
    }

    pub fn edit(mut meta: RevisionMeta, change: impl FnOnce(&mut RevisionState)) -> RevisionMeta {
        change(Arc::make_mut(meta.state.as_mut().unwrap()));
        meta
    }

    /// The revision, with a generated password.
    pub fn random(meta: RevisionMeta) -> RevisionMeta {
        let dependencies = RenderDependencies { random: true, ..RenderDependencies::default() };
        edit(meta, |state| state.dependencies = Some(Box::new(dependencies)))
    }

    pub fn failing(meta: RevisionMeta, failure: Failure) -> RevisionMeta {
        edit(meta, |state| state.failure = Some(Box::new(failure)))
    }

    /// Numbers the revisions from 1.
    pub fn numbered(history: Vec<RevisionMeta>) -> Vec<RevisionMeta> {
        history.into_iter().zip(1..).map(|(meta, revision)| RevisionMeta { revision, ..meta }).collect()
    }
}
