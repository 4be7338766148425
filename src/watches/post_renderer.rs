//! Reads the keys `patches`, `images`, `imageMirrors` and `commonMetadata`.

use std::collections::BTreeMap;

use helm_chart::yaml;
use serde_json::Value;

use super::invalid::{Fields, Invalid, entries, items, text, text_as};
use super::selector;
use crate::cluster::is_dns_subdomain;
use crate::pattern::Pattern;
use crate::postrender::{CommonMetadata, ImageRule, Mirror, Patch, Target};

/// The operator and Helm write these, and tell by them what an object is and whose it is.
const RESERVED: [&str; 5] = [
    "app.kubernetes.io/managed-by",
    "helm.sh/hook",
    "meta.helm.sh/",
    "helm-operator.rs/",
    "helm.sdk.operatorframework.io/",
];
const UNSET: &str = "it is empty, as when its environment variable is not set, so it has no effect";

pub fn patches(value: &Value) -> Result<Vec<Patch>, Invalid> {
    items(value, |item| {
        if item.get("path").is_some() {
            return Err(Invalid::new("a patch cannot be a file; put its text under `patch`").at("path"));
        }
        let fields = Fields::new(item, &["target", "patch"])?;
        let target = fields.optional("target", target)?;
        fields.required("patch", |patch| Patch::new(target, patch_document(patch)?).map_err(Invalid::new))
    })
}

fn patch_document(patch: &Value) -> Result<Value, Invalid> {
    let Value::String(text) = patch else { return Ok(patch.clone()) };
    let mut documents = yaml::documents(text).map_err(|error| Invalid::new(format!("it is not YAML: {error}")))?;
    documents.retain(|document| !document.is_null());
    if documents.len() > 1 {
        return Err(Invalid::new("it has several documents; give each an entry of its own"));
    }
    Ok(documents.pop().unwrap_or_default())
}

fn target(value: &Value) -> Result<Target, Invalid> {
    if value.get("apiVersion").is_some() {
        return Err(Invalid::new("a target has `group` and `version` instead").at("apiVersion"));
    }
    let known = ["group", "version", "kind", "name", "namespace", "labelSelector", "annotationSelector"];
    let fields = Fields::new(value, &known)?;
    // As in kustomize, an empty field is one that is left out.
    let pattern = |key| if value[key] == "" { Ok(None) } else { fields.optional(key, text_as(Pattern::new)) };
    Ok(Target {
        group: pattern("group")?,
        version: pattern("version")?,
        kind: pattern("kind")?,
        name: pattern("name")?,
        namespace: pattern("namespace")?,
        labels: fields.optional("labelSelector", text_as(selector::parse_text))?,
        annotations: fields.optional("annotationSelector", text_as(selector::parse_text))?,
    })
}

/// `value` has its variables expanded. They are often set only in the operator's Pod, so an empty image is no error.
pub fn images(value: &Value, warn: &mut impl FnMut(Invalid)) -> Result<Vec<ImageRule>, Invalid> {
    if value.is_null() {
        return Ok(Vec::new());
    }
    let mut rules = items(value, image)?;
    for (index, ImageRule { image, new_name, new_tag, digest, .. }) in rules.iter_mut().enumerate() {
        for (key, part) in [("image", image), ("newName", new_name), ("newTag", new_tag), ("digest", digest)] {
            if part.take_if(|text| text.is_empty()).is_some() {
                warn(Invalid::new(UNSET).at(key).at_index(index));
            }
        }
    }
    Ok(rules)
}

fn image(value: &Value) -> Result<ImageRule, Invalid> {
    let fields = Fields::new(value, &["name", "image", "newName", "newTag", "digest"])?;
    let word = |value: &Value| match text(value)?.trim() {
        word if word.contains(char::is_whitespace) => Err(Invalid::new("an image's name has no spaces")),
        word => Ok(word.to_owned()),
    };
    let rule = ImageRule {
        name: fields.required("name", word)?,
        image: fields.optional("image", word)?,
        new_name: fields.optional("newName", word)?,
        new_tag: fields.optional("newTag", word)?,
        digest: fields.optional("digest", word)?,
    };
    if rule.new_name.as_ref().and_then(|name| name.rsplit('/').next()).is_some_and(|last| last.contains([':', '@'])) {
        return Err(Invalid::new("it has a tag or a digest; use `image` for a whole reference").at("newName"));
    }
    if rule.digest.as_ref().is_some_and(|digest| !digest.is_empty() && !digest.contains(':')) {
        return Err(Invalid::new("it must look like sha256:HEX").at("digest"));
    }
    let has_parts = rule.new_name.is_some() || rule.new_tag.is_some() || rule.digest.is_some();
    if rule.image.is_some() == has_parts {
        return Err(Invalid::new("it needs either image, or any of newName, newTag and digest"));
    }
    Ok(rule)
}

/// `value` has its variables expanded.
pub fn mirrors(value: &Value, warn: &mut impl FnMut(Invalid)) -> Result<Vec<Mirror>, Invalid> {
    if value.is_null() {
        return Ok(Vec::new());
    }
    let mirrors = entries(value, |registry, mirror| {
        let mirror = text(mirror)?.trim();
        if mirror.is_empty() {
            warn(Invalid::new(UNSET).at(registry));
            return Ok(None);
        }
        let advice = "both sides start with a registry's host and have no scheme, as in `docker.io: example.com/hub`";
        Mirror::new(registry, mirror).map(Some).ok_or_else(|| Invalid::new(advice))
    })?;
    Ok(mirrors.into_iter().flatten().collect())
}

pub fn metadata(value: &Value) -> Result<CommonMetadata, Invalid> {
    let fields = Fields::new(value, &["labels", "annotations"])?;
    let section = |name, is_valid_value: fn(&str) -> bool| {
        let entry = |key: &str, value: &Value| match text(value)? {
            _ if !is_key(key) => Err(Invalid::new("it is not a valid key for a label or an annotation")),
            _ if RESERVED.iter().any(|start| key.starts_with(start)) => {
                Err(Invalid::new("Helm or the operator sets it"))
            }
            text if !is_valid_value(text) => Err(Invalid::new(format!("{text:?} is not a valid value for a label"))),
            text => Ok((key.to_owned(), text.to_owned())),
        };
        fields.optional(name, |map| entries(map, entry)).map(|all| BTreeMap::from_iter(all.unwrap_or_default()))
    };
    Ok(CommonMetadata {
        labels: section("labels", |text| text.is_empty() || is_word(text))?,
        annotations: section("annotations", |_| true)?,
    })
}

fn is_key(key: &str) -> bool {
    key.split_once('/').map_or_else(|| is_word(key), |(prefix, name)| is_dns_subdomain(prefix) && is_word(name))
}

fn is_word(text: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.chars().all(|c| is_alphanumeric(c) || "-_.".contains(c))
}
