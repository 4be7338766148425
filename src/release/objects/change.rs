//! One write to an object, as JSON text. It is built from trees, which take far more memory and are dropped before the
//! request is sent. These functions are pure.

use bytes::Bytes;
use serde_json::Value;

use crate::cluster::ApiResource;
use crate::json;
use crate::manifest::Document;

pub enum Change {
    Create {
        object: Bytes,
    },
    Replace {
        object: Bytes,
    },
    /// `object` is what the patch should result in. It is kept only where the server may prune it.
    Patch {
        patch: Bytes,
        object: Option<Bytes>,
    },
    /// A patch cannot deliver a null. `object` is the whole live object with its resource version, so an update changes
    /// no more than a patch. Helm needs only the right to patch, so a role with no more than that gets `patch`, and
    /// loses the null as it does with Helm.
    ReplaceOrPatch {
        object: Bytes,
        patch: Bytes,
    },
}

impl Change {
    pub fn memory_to_create(document: &Document) -> usize {
        document.tree_size() + 2 * document.raw().0.len()
    }

    pub fn create(object: &Value) -> Self {
        Self::Create { object: text(object) }
    }

    pub fn replace(object: &Value) -> Self {
        Self::Replace { object: text(object) }
    }

    /// Turns `live` into `wanted`, and is `None` if they are equal. The server refuses it with a conflict if the object
    /// has changed since it was read.
    pub fn patch(resource: &ApiResource, live: &Value, wanted: &Value) -> Option<Self> {
        if live == wanted {
            return None;
        }
        let mut patch = json::merge_patch(live, wanted);
        let resource_version = live["metadata"]["resourceVersion"].clone();
        json::map_at(&mut patch, &["metadata"]).insert("resourceVersion".into(), resource_version);
        Some(if json::merge_patch_loses_null(live, wanted) {
            Self::ReplaceOrPatch { object: text(wanted), patch: text(&patch) }
        } else {
            Self::Patch { patch: text(&patch), object: (!resource.is_built_in()).then(|| text(wanted)) }
        })
    }

    /// The whole object that the server should store.
    pub fn object(&self) -> Option<&Bytes> {
        match self {
            Self::Create { object } | Self::Replace { object } | Self::ReplaceOrPatch { object, .. } => Some(object),
            Self::Patch { object, .. } => object.as_ref(),
        }
    }

    pub fn size(&self) -> usize {
        let patch = match self {
            Self::Patch { patch, .. } | Self::ReplaceOrPatch { patch, .. } => patch.len(),
            Self::Create { .. } | Self::Replace { .. } => 0,
        };
        patch + self.object().map_or(0, Bytes::len)
    }
}

fn text(tree: &Value) -> Bytes {
    json::bytes(tree).into_boxed_slice().into()
}
