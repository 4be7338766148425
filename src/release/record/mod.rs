//! Helm's release records: one Secret for each revision, with our own notes in its annotations.

mod codec;
mod head;
mod index;
mod note;

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use helm_chart::Hook;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub use codec::Unreadable;
pub use head::{Claim, Head, Phase};
pub use index::{Index, Subscription, query};
pub use note::{Baseline, Cause, Failure, HookRun, Inputs, Note, Progress, RunState, Step, Verb};

use crate::cluster::summary::Metadata;
use crate::cluster::{ApiResource, ObjectRef};
use crate::digest::Digest;
use crate::json;
use crate::owner::Location;

pub const OWNER_LABEL: &str = "helm-operator.rs/owner";
/// What the API server allows for the data of a Secret.
const MAX_SIZE: usize = 1 << 20;

/// One revision in full.
#[derive(Clone)]
pub struct Record {
    pub info: Info,
    pub note: Option<Note>,
    content: Arc<Content>,
    /// `content`, compressed. A change of `info` alone reuses it.
    packed: Option<codec::Packed>,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    /// Of the stored Secret. Empty until it has been written.
    resource_version: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Info {
    /// Must stay first: the codec finds the start of this part by it.
    pub first_deployed: String,
    pub last_deployed: String,
    deleted: String,
    pub description: String,
    pub status: Phase,
}

#[derive(Clone)]
pub struct Content {
    pub name: String,
    pub namespace: String,
    pub revision: u32,
    /// JSON.
    pub chart: Arc<str>,
    pub config: Box<RawValue>,
    pub manifest: String,
    pub hooks: Vec<StoredHook>,
    pub notes: String,
    /// Fields of other Helm versions.
    pub rest: BTreeMap<String, Box<RawValue>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredHook {
    pub name: String,
    pub kind: String,
    pub path: String,
    pub manifest: String,
    pub events: Vec<String>,
    pub weight: i64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub delete_policies: Vec<String>,
    pub last_run: LastRun,
    #[serde(flatten)]
    rest: json::Object,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LastRun {
    pub started_at: String,
    pub completed_at: String,
    pub phase: String,
}

impl From<Hook> for StoredHook {
    fn from(Hook { name, kind, path, manifest, events, weight, delete_policies, .. }: Hook) -> Self {
        Self { name, kind, path, manifest, events, weight, delete_policies, ..Self::default() }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChartInfo {
    pub name: String,
    pub version: String,
    pub app_version: String,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the release record would take {} KiB, but a Secret holds at most 1024 KiB. Leave files out of the chart with \
     .helmignore, or install its CRDs separately", .0 / 1024
)]
pub struct TooLarge(usize);

/// The Secret of one revision.
pub fn handle(release: &Location, revision: u32) -> ObjectRef {
    ObjectRef::new(ApiResource::well_known("v1", "Secret"), &release.namespace, &secret_name(&release.name, revision))
}

fn secret_name(release: &str, revision: u32) -> String {
    format!("sh.helm.release.v1.{release}.v{revision}")
}

impl Content {
    pub fn chart_info(&self) -> ChartInfo {
        #[derive(Deserialize)]
        struct Chart {
            metadata: ChartInfo,
        }
        serde_json::from_str::<Chart>(&self.chart).map(|chart| chart.metadata).unwrap_or_default()
    }

    /// Covers all that is ever applied. The salt keeps a reader of the status from testing guesses at a password.
    pub fn seal(&self, salt: Digest) -> Digest {
        let hooks: Vec<_> = self
            .hooks
            .iter()
            .map(|hook| (&hook.name, &hook.manifest, &hook.events, hook.weight, &hook.delete_policies))
            .collect();
        Digest::of([salt.as_ref(), self.manifest.as_bytes(), &json::bytes(&hooks)])
    }
}

impl Record {
    /// A revision that is not stored yet. It takes the first deployment time and the user's labels from `previous`.
    pub fn new(content: Content, note: Note, previous: Option<&Record>) -> Self {
        let now = Timestamp::now().to_string();
        let first = previous.map(|record| record.info.first_deployed.clone()).filter(|time| !time.is_empty());
        let mut labels = previous.map(|record| record.labels.clone()).unwrap_or_default();
        labels.retain(|name, _| name != "createdAt" && name != "modifiedAt");
        Self {
            info: Info { first_deployed: first.unwrap_or_else(|| now.clone()), last_deployed: now, ..Info::default() },
            note: Some(note),
            content: Arc::new(content),
            packed: None,
            labels,
            annotations: BTreeMap::new(),
            resource_version: String::new(),
        }
    }

    pub fn from_secret(secret: &[u8]) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Secret<'a> {
            metadata: Metadata,
            #[serde(borrow)]
            data: BTreeMap<&'a str, &'a str>,
        }
        let Secret { metadata, data } = serde_json::from_slice(secret).map_err(|_| Unreadable)?;
        let payload = BASE64_STANDARD.decode(data.get("release").ok_or(Unreadable)?).map_err(|_| Unreadable)?;
        let (content, info, packed) = codec::decode(&BASE64_STANDARD.decode(payload).map_err(|_| Unreadable)?)?;
        let note = Note::read(&metadata);
        let Metadata { labels, annotations, resource_version, .. } = metadata;
        Ok(Self { info, note, content: Arc::new(content), packed, labels, annotations, resource_version })
    }

    pub fn content(&self) -> &Arc<Content> {
        &self.content
    }

    pub fn content_mut(&mut self) -> &mut Content {
        self.packed = None;
        Arc::make_mut(&mut self.content)
    }

    pub fn revision(&self) -> u32 {
        self.content.revision
    }

    /// Whether it was rendered with `.Release.IsInstall`.
    pub fn is_install(&self) -> bool {
        self.revision() == 1 || self.info.description == "Install complete"
    }

    pub fn has_values(&self, values: &json::Object) -> bool {
        match serde_json::from_str(self.content.config.get()) {
            Ok(Value::Object(stored)) => stored == *values,
            _ => values.is_empty(),
        }
    }

    pub fn seal(&self) -> Option<Digest> {
        self.note.as_ref().map(|note| self.content.seal(note.salt))
    }

    pub fn resource_version(&self) -> &str {
        &self.resource_version
    }

    pub fn stored_as(&mut self, metadata: &Metadata) {
        self.resource_version.clone_from(&metadata.resource_version);
    }

    pub fn is_packed(&self) -> bool {
        self.packed.is_some()
    }

    /// Compresses the content, which is the costly part of a write.
    pub fn pack(&mut self) -> Result<(), TooLarge> {
        // Leaves room for the description of a failure.
        let size = |packed: &codec::Packed| (packed.len() + 2048) / 3 * 4;
        let quick = self.packed.take().unwrap_or_else(|| codec::pack(&self.content));
        let packed = if size(&quick) > MAX_SIZE { codec::pack_tightly(&self.content) } else { quick };
        let size = size(self.packed.insert(packed));
        if size > MAX_SIZE { Err(TooLarge(size)) } else { Ok(()) }
    }

    /// The Secret. It has no ownerReference, so that a foreground delete cannot collect it before the uninstall.
    pub fn to_secret(&self, owner: Digest) -> Vec<u8> {
        let packed = self.packed.clone().unwrap_or_else(|| codec::pack(&self.content));
        let mut labels = self.labels.clone();
        labels.remove("createdAt");
        let stamp = if self.resource_version.is_empty() { "createdAt" } else { "modifiedAt" };
        let ours = [
            ("owner", "helm".to_owned()),
            ("name", self.content.name.clone()),
            ("status", self.info.status.as_str().to_owned()),
            ("version", self.revision().to_string()),
            (stamp, Timestamp::now().as_second().to_string()),
            (OWNER_LABEL, owner.to_string()),
        ];
        labels.extend(ours.map(|(name, value)| (name.to_owned(), value)));
        let mut annotations = self.annotations.clone();
        annotations.extend(self.note.iter().flat_map(Note::annotations));
        let name = secret_name(&self.content.name, self.revision());
        let metadata = json!({"name": name, "resourceVersion": self.resource_version, "labels": labels, "annotations": annotations});
        // Base64 needs no escaping, so the largest part skips the serialiser.
        let mut secret = format!(
            r#"{{"apiVersion":"v1","kind":"Secret","type":"helm.sh/release.v1","metadata":{metadata},"data":{{"release":""#
        );
        BASE64_STANDARD.encode_string(BASE64_STANDARD.encode(packed.finish(&self.info)), &mut secret);
        secret.push_str("\"}}");
        secret.into_bytes()
    }

    /// The patch that stores the note alone.
    pub fn note_patch(&self) -> Value {
        let annotations: BTreeMap<_, _> = self.note.iter().flat_map(Note::annotations).collect();
        json!({"metadata": {"resourceVersion": self.resource_version, "annotations": annotations}})
    }
}
