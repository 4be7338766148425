//! One revision of a release, and its Secret.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::chart::RecordedChart;
use super::codec::{self, DecodeError};
use super::draw::Draw;
use super::hook::{LastRun, StoredHook};
use super::location::secret_name;
use super::meta::{OWNER_LABEL, ReleaseStatus};
use super::state::RenderedAs;
use super::state::{Operation, RevisionState};
use crate::clock;
use crate::cluster::summary::Metadata;
use crate::digest::Digest;
use crate::json::{self, Raw};
use crate::memory::{Reservation, Share, Shortage};
use crate::sync::offload_if;

/// The API server's limit on the data of a Secret.
const MAX_SIZE: usize = 1 << 20;
/// A record that is smaller than this is packed or unpacked in less time than a change of threads is worth.
pub(super) const MAX_INLINE: usize = 64 << 10;
/// What a hook or a generated value takes beside its longest text.
const PER_ITEM: usize = 512;
/// The description that Helm gives a revision that `helm install` made.
const HELM_INSTALL_COMPLETE: &str = "Install complete";

#[derive(Clone)]
pub struct Record {
    pub info: Info,
    /// `None` if another program wrote the record last.
    pub state: Option<RevisionState>,
    content: Arc<Content>,
    /// `content`, compressed. A change of `info` alone reuses it.
    packed: Option<codec::Packed>,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    /// The resource version of the Secret, which is empty until the record is stored.
    resource_version: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Info {
    /// This field must stay first, because the codec searches for it to find where `Info` starts.
    pub first_deployed: String,
    pub last_deployed: String,
    pub(super) deleted: String,
    pub description: String,
    pub status: ReleaseStatus,
}

/// The part of a record that stays the same when its status changes.
#[derive(Clone)]
pub struct Content {
    pub name: String,
    pub namespace: String,
    pub revision: u32,
    pub chart: RecordedChart,
    /// The values, without the chart's defaults.
    pub config: Box<RawValue>,
    /// It can take megabytes, so the copies of a `Content` share it.
    pub manifest: Arc<String>,
    pub hooks: Vec<StoredHook>,
    pub notes: String,
    /// Empty if the render drew nothing, or if whoever wrote the record did not keep its draws.
    pub draws: Vec<Draw>,
    /// Fields of other Helm versions.
    pub rest: BTreeMap<String, Box<RawValue>>,
    /// The memory that all of this takes.
    pub memory: Arc<Reservation>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the release record would take {} KiB, but a Secret holds at most 1024 KiB. Leave files out of the chart with \
     .helmignore, or install its CRDs separately", .0 / 1024
)]
pub struct TooLarge(usize);

impl Content {
    pub fn values(&self) -> json::Object {
        serde_json::from_str(self.config.get()).unwrap_or_default()
    }

    /// The memory that the content and one copy of it take, without the chart.
    pub fn size(&self) -> usize {
        let hooks = self.hooks.iter().map(|hook| hook.manifest.len() + PER_ITEM);
        let draws = self.draws.iter().map(|draw| draw.value.len() + PER_ITEM);
        let rest = self.rest.values().map(|value| value.get().len() + PER_ITEM);
        let unshared = self.config.get().len() + self.notes.len() + hooks.chain(draws).chain(rest).sum::<usize>();
        self.manifest.len() + 2 * unshared
    }

    /// A copy for a new revision, whose hooks have not run.
    pub fn for_revision(&self, revision: u32) -> Self {
        let mut content = Self { revision, ..self.clone() };
        for hook in &mut content.hooks {
            hook.last_run = LastRun::default();
        }
        content
    }

    /// A digest of everything that is ever applied from a record: its manifest and its hooks. The status stores it, and
    /// the salt keeps a reader of the status from testing guesses at a password.
    pub fn manifest_digest(&self, salt: Digest) -> Digest {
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
    pub fn new(content: Content, state: RevisionState, previous: Option<&Record>) -> Self {
        let now = clock::now().to_string();
        let first = previous.map(|record| record.info.first_deployed.clone()).filter(|time| !time.is_empty());
        let mut labels = previous.map(|record| record.labels.clone()).unwrap_or_default();
        labels.retain(|name, _| name != "createdAt" && name != "modifiedAt");
        Self {
            info: Info { first_deployed: first.unwrap_or_else(|| now.clone()), last_deployed: now, ..Info::default() },
            state: Some(state),
            content: Arc::new(content),
            packed: None,
            labels,
            annotations: BTreeMap::new(),
            resource_version: String::new(),
        }
    }

    /// `None` if the Secret is corrupt.
    pub(super) async fn from_secret(secret: Bytes, memory: &Share) -> Result<Option<Self>, Shortage> {
        let mut file_memory = memory.reserve(2 * secret.len())?;
        let Some((metadata, file)) = open(&secret) else { return Ok(None) };
        drop(secret);
        file_memory.shrink_to(file.len());
        let memory = memory.clone();
        let is_slow = codec::unpacked_size(&file) > MAX_INLINE;
        let (content, info, packed) = match offload_if(is_slow, move || codec::decode(&file, &memory)).await {
            Ok(decoded) => decoded,
            Err(DecodeError::Unreadable) => return Ok(None),
            Err(DecodeError::Memory(shortage)) => return Err(shortage),
        };
        let state = RevisionState::read(&metadata);
        let Metadata { labels, annotations, resource_version, .. } = metadata;
        Ok(Some(Self { info, state, content: Arc::new(content), packed, labels, annotations, resource_version }))
    }

    pub fn content(&self) -> &Arc<Content> {
        &self.content
    }

    /// The hooks that may have left objects. Tests count only once the operator has run them.
    pub fn hooks_that_ran(&self) -> impl Iterator<Item = &StoredHook> {
        let was_tested = self.state.as_ref().is_some_and(|state| state.tests.is_some());
        self.content().hooks.iter().filter(move |hook| was_tested || !hook.is_only_a_test())
    }

    pub fn content_mut(&mut self) -> &mut Content {
        self.packed = None;
        Arc::make_mut(&mut self.content)
    }

    pub fn revision(&self) -> u32 {
        self.content.revision
    }

    pub fn rendered_as(&self) -> RenderedAs {
        let of_rollback = self.state.as_ref().and_then(|state| state.rendered_as);
        of_rollback.unwrap_or(RenderedAs { revision: self.revision(), is_install: self.is_install() })
    }

    /// Whether an install made the revision.
    pub fn is_install(&self) -> bool {
        let was_installed = match &self.state {
            Some(state) => state.operation == Operation::Install,
            // Helm's own records say this only in their description.
            None => self.info.description == HELM_INSTALL_COMPLETE,
        };
        was_installed || self.revision() == 1
    }

    pub fn manifest_digest(&self) -> Option<Digest> {
        self.state.as_ref().map(|state| self.content.manifest_digest(state.salt))
    }

    pub(super) fn is_stored(&self) -> bool {
        !self.resource_version.is_empty()
    }

    pub(super) fn set_resource_version(&mut self, resource_version: String) {
        self.resource_version = resource_version;
    }

    pub(super) fn is_compressed(&self) -> bool {
        self.packed.is_some()
    }

    /// The size of the compressed content, once there is one.
    pub(super) fn packed_size(&self) -> usize {
        self.packed.as_ref().map_or(0, codec::Packed::len)
    }

    /// What reading the record takes beyond what it takes now. It must be compressed.
    pub(super) fn memory_to_read_again(&self) -> usize {
        let needed = self.packed.as_ref().map_or(0, |packed| codec::memory_to_decode(&self.content, packed));
        needed.saturating_sub(self.content.memory.bytes())
    }

    /// Compresses the content, which is the costly part of a write.
    pub(super) fn compress(&mut self) -> Result<(), TooLarge> {
        // The size is that of the base64, with room for the description of a failure.
        let size = |packed: &codec::Packed| (packed.len() + 2048) / 3 * 4;
        let quick = self.packed.take().unwrap_or_else(|| codec::pack(&self.content));
        let packed = if size(&quick) > MAX_SIZE { codec::pack_tightly(&self.content) } else { quick };
        let size = size(self.packed.insert(packed));
        if size <= MAX_SIZE {
            return Ok(());
        }
        if self.content.draws.is_empty() {
            return Err(TooLarge(size));
        }
        // A record without draws is handled as one of Helm's is, which is better than no release.
        self.content_mut().draws.clear();
        self.compress()
    }

    /// The JSON of the Secret. It has no ownerReference, so that a foreground delete cannot collect it before the uninstall.
    pub(super) fn to_secret(&self, owner: Digest) -> Vec<u8> {
        let packed = self.packed.clone().unwrap_or_else(|| codec::pack(&self.content));
        let time_label = if self.is_stored() { "modifiedAt" } else { "createdAt" };
        let [version, now, owner] =
            [self.revision().to_string(), clock::now().as_second().to_string(), owner.to_string()];
        let mut labels: BTreeMap<_, _> = borrowed(&self.labels).filter(|(name, _)| *name != "createdAt").collect();
        labels.extend([
            ("owner", "helm"),
            ("name", &self.content.name),
            ("status", self.info.status.as_str()),
            ("version", &version),
            (time_label, &now),
            (OWNER_LABEL, &owner),
        ]);
        let state: BTreeMap<_, _> = self.state.iter().flat_map(RevisionState::annotations).collect();
        let metadata = SecretMetadata {
            name: &secret_name(&self.content.name, self.revision()),
            resource_version: &self.resource_version,
            labels,
            annotations: borrowed(&self.annotations).chain(borrowed(&state)).collect(),
        };
        // Base64 needs no escaping, so the payload is appended without going through the serialiser.
        let base64 = base64_engine();
        let payload = base64.encode(base64.encode(packed.finish(&self.info)));
        let start = br#"{"apiVersion":"v1","kind":"Secret","type":"helm.sh/release.v1","metadata":"#;
        [start, &json::bytes(&metadata)[..], br#","data":{"release":""#, payload.as_bytes(), br#""}}"#].concat()
    }

    /// The patch that writes only the state annotation.
    pub(super) fn state_patch(&self) -> Value {
        let annotations: BTreeMap<_, _> = self.state.iter().flat_map(RevisionState::annotations).collect();
        json!({"metadata": {"resourceVersion": self.resource_version, "annotations": annotations}})
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SecretMetadata<'a> {
    name: &'a str,
    resource_version: &'a str,
    labels: BTreeMap<&'a str, &'a str>,
    annotations: BTreeMap<&'a str, &'a str>,
}

fn borrowed(map: &BTreeMap<String, String>) -> impl Iterator<Item = (&str, &str)> {
    map.iter().map(|(name, value)| (name.as_str(), value.as_str()))
}

/// A record is encoded twice at each write, so it is worth the vector instructions that the crate has for some processors.
fn base64_engine() -> impl Engine {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    return base64::engine::Simd::standard(base64::engine::general_purpose::PAD);
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    return base64::prelude::BASE64_STANDARD;
}

/// The metadata of a record's Secret, and the gzip file in it.
fn open(secret: &[u8]) -> Option<(Metadata, Vec<u8>)> {
    let base64 = base64_engine();
    let payload = base64.decode(&*Raw::of(secret).at(&["data", "release"]).text()).ok()?;
    Some((Metadata::of(secret).ok()?, base64.decode(payload).ok()?))
}
