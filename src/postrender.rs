//! Changes what a chart has rendered, as Helm's post-renderers do: `patches`, `images`, `imageMirrors` and
//! `commonMetadata`, in that order. Unlike those of Helm 3, it changes hooks too.

mod images;
mod patch;
mod strategic;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use helm_chart::{Hook, yaml};
use serde_json::Value;

pub use images::{ImageRule, Mirror, Reference};
pub use patch::{Patch, Target};

use crate::digest::Digest;
use crate::json::{self, Raw};
use crate::manifest;
use crate::memory::{Share, Shortage};

/// An object is held as it was, as it becomes, and as text.
const COPIES: usize = 3;

pub struct PostRenderer {
    pub patches: Vec<Patch>,
    pub images: Vec<ImageRule>,
    pub mirrors: Vec<Mirror>,
    pub metadata: CommonMetadata,
    /// The digest of the keys that the others are made from.
    pub digest: Digest,
}

#[derive(Default)]
pub struct CommonMetadata {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

/// The positions of the `patches` and the `images` that have found something to change.
#[derive(Default)]
pub struct Matches {
    pub patches: BTreeSet<usize>,
    pub images: BTreeSet<usize>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Patch(#[from] PatchFailed),
    #[error(transparent)]
    Memory(#[from] Shortage),
}

#[derive(Debug, thiserror::Error)]
#[error("patches[{index}] of watches.yaml cannot be applied to {object}: {cause}")]
pub struct PatchFailed {
    index: usize,
    object: String,
    cause: patch::Error,
}

impl PostRenderer {
    pub fn is_empty(&self) -> bool {
        let Self { patches, images, mirrors, metadata: CommonMetadata { labels, annotations }, .. } = self;
        patches.is_empty() && images.is_empty() && mirrors.is_empty() && labels.is_empty() && annotations.is_empty()
    }

    /// `namespace` is the release's. The calling thread needs a stack of `helm_chart::STACK_SIZE`.
    pub fn run(
        &self,
        manifest: &mut String,
        hooks: &mut Vec<Hook>,
        namespace: &str,
        memory: &Share,
    ) -> Result<Matches, Error> {
        let mut run = Run { renderer: self, namespace, memory, matches: Matches::default() };
        let mut held = memory.reserve_nothing();
        let mut changed = String::new();
        for document in manifest::split_documents(manifest) {
            let head = format!("---\n# Source: {}\n", manifest::source_of(document).unwrap_or_default());
            match run.document(document)? {
                None => changed += document,
                Some(objects) => changed.extend(objects.iter().map(|object| head.clone() + &to_yaml(object))),
            }
            held.resize(changed.capacity())?;
        }
        changed.shrink_to_fit();
        *manifest = changed;

        for mut hook in std::mem::take(hooks) {
            match run.document(&hook.manifest)? {
                Some(objects) if objects.is_empty() => continue,
                Some(objects) => update_hook(&mut hook, &objects),
                None => {}
            }
            held.grow_by(hook.manifest.len())?;
            hooks.push(hook);
        }
        Ok(run.matches)
    }
}

/// Like Helm's, our YAML leaves the key `<<` unquoted, which makes it a merge. JSON is YAML too, and quotes every key.
fn to_yaml(object: &Value) -> String {
    let text = yaml::to_string(object);
    if text.contains("<<:") && json::string(object).contains(r#""<<":"#) { format!("{object:#}\n") } else { text }
}

fn update_hook(hook: &mut Hook, objects: &[Value]) {
    hook.manifest = objects.iter().map(to_yaml).collect::<Vec<_>>().join("---\n");
    // A hook that is a List has its annotations on the list, and not on the objects.
    let Some(object) = objects.first().filter(|object| object["kind"] == hook.kind) else { return };
    let annotation = |name: &str| object["metadata"]["annotations"][name].as_str();
    hook.weight = annotation("helm.sh/hook-weight").and_then(|weight| weight.parse().ok()).unwrap_or(0);
    let policies = annotation("helm.sh/hook-delete-policy").into_iter().flat_map(|list| list.split(','));
    hook.delete_policies = policies.map(|policy| policy.trim().to_lowercase()).collect();
}

struct Run<'a> {
    renderer: &'a PostRenderer,
    namespace: &'a str,
    memory: &'a Share,
    matches: Matches,
}

impl Run<'_> {
    /// The objects that a YAML document becomes. `None` if it stays as it is.
    fn document(&mut self, text: &str) -> Result<Option<Vec<Value>>, Error> {
        // An invalid document is left to the code that parses the manifest, whose error names the template.
        let Ok(objects) = manifest::objects_within(text, self.memory)? else { return Ok(None) };
        let _trees = self.memory.reserve(COPIES * objects.iter().map(json::tree_size).sum::<usize>())?;
        let parse = |object: &String| Raw(object).parse().filter(Value::is_object);
        let Some(before) = objects.iter().map(parse).collect::<Option<Vec<Value>>>() else { return Ok(None) };
        let mut after = Vec::new();
        for object in &before {
            after.extend(self.object(object.clone())?);
        }
        Ok((after != before).then_some(after))
    }

    /// `None` if a patch deletes the object.
    fn object(&mut self, mut object: Value) -> Result<Option<Value>, PatchFailed> {
        let PostRenderer { patches, images, mirrors, metadata, .. } = self.renderer;
        for (index, patch) in patches.iter().enumerate() {
            if !patch.target.matches(&object, self.namespace) {
                continue;
            }
            self.matches.patches.insert(index);
            let title = format!("{} {}", json::text(&object["kind"]), json::text(&object["metadata"]["name"]));
            match patch.apply(object).map_err(|cause| PatchFailed { index, object: title, cause })? {
                Some(patched) => object = patched,
                None => return Ok(None),
            }
        }
        if !images.is_empty() || !mirrors.is_empty() {
            images::each_image(&mut object, &mut |image| {
                self.matches.images.extend(images::replace(images, image));
                images::mirror(mirrors, image);
            });
        }
        for (section, entries) in [("labels", &metadata.labels), ("annotations", &metadata.annotations)] {
            for (key, value) in entries {
                json::map_at(&mut object, &["metadata", section]).insert(key.clone(), value.as_str().into());
            }
        }
        Ok(Some(object))
    }
}
