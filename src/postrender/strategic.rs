//! Strategic merge patches, with the results that kustomize gives. No cluster is asked, so `render` gives them too.

use serde_json::Value;

use crate::cluster::ApiResource;
use crate::json;

const DIRECTIVE: &str = "$patch";
/// Only `kubectl apply` writes these. kustomize would copy them into the object.
const UNSUPPORTED: [&str; 3] = ["$retainKeys", "$setElementOrder/", "$deleteFromPrimitiveList/"];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{DIRECTIVE} is {0}, but must be delete, replace or merge")]
    UnknownDirective(Value),
    #[error("{0} is not supported; use `{DIRECTIVE}: replace` or `{DIRECTIVE}: delete`")]
    UnsupportedDirective(String),
    #[error("each item of {field} needs a {key}, which says which item it changes")]
    NoMergeKey { field: String, key: &'static str },
    #[error("{field} is {in_object} in the object, and {in_patch} in the patch")]
    OtherShape { field: String, in_object: &'static str, in_patch: &'static str },
}

pub fn check_directives(patch: &Value) -> Result<(), Error> {
    for (key, value) in patch.as_object().into_iter().flatten() {
        if key == DIRECTIVE && !matches!(value.as_str(), Some("delete" | "replace" | "merge")) {
            return Err(Error::UnknownDirective(value.clone()));
        }
        if UNSUPPORTED.iter().any(|prefix| key.starts_with(prefix)) {
            return Err(Error::UnsupportedDirective(key.clone()));
        }
        check_directives(value)?;
    }
    json::items(patch).iter().try_for_each(check_directives)
}

/// `None` if the patch deletes the object.
pub fn apply(object: Value, patch: &Value) -> Result<Option<Value>, Error> {
    let group = ApiResource::group_of(json::text(&object["apiVersion"]));
    let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
    let kind = is_built_in.then(|| json::text(&object["kind"]).to_owned());
    merge(object, patch, Place { kind: kind.as_deref(), parent: "", field: "" })
}

/// Where in an object a value is.
#[derive(Clone, Copy)]
struct Place<'a> {
    /// `None` for a custom resource, all of whose lists are replaced whole.
    kind: Option<&'a str>,
    parent: &'a str,
    field: &'a str,
}

/// What tells the items of a list apart, where Kubernetes merges them one by one.
#[derive(Clone, Copy)]
enum MergeKey {
    WholeItem,
    Field(&'static str),
    /// A number in this field, and the protocol.
    Port(&'static str),
    Fields(&'static str, &'static str),
}

impl Place<'_> {
    fn merge_key(self) -> Option<MergeKey> {
        let is_container = matches!(self.parent, "containers" | "initContainers" | "ephemeralContainers");
        Some(match (self.kind?, self.parent, self.field) {
            (_, "metadata", "finalizers") => MergeKey::WholeItem,
            (_, "metadata", "ownerReferences") => MergeKey::Field("uid"),
            (_, "spec", "containers" | "initContainers" | "ephemeralContainers" | "volumes" | "imagePullSecrets")
            | ("ServiceAccount", "", "secrets")
            | (_, "", "webhooks") => MergeKey::Field("name"),
            (_, "spec", "hostAliases") => MergeKey::Field("ip"),
            (_, "spec", "topologySpreadConstraints") => MergeKey::Fields("topologyKey", "whenUnsatisfiable"),
            ("Service", "spec", "ports") => MergeKey::Port("port"),
            (.., "env") if is_container => MergeKey::Field("name"),
            (.., "ports") if is_container => MergeKey::Port("containerPort"),
            (.., "volumeMounts") if is_container => MergeKey::Field("mountPath"),
            (.., "volumeDevices") if is_container => MergeKey::Field("devicePath"),
            _ => return None,
        })
    }
}

impl MergeKey {
    fn required_field(self) -> Option<&'static str> {
        match self {
            Self::WholeItem => None,
            Self::Field(field) | Self::Port(field) | Self::Fields(field, _) => Some(field),
        }
    }

    fn is_same_item(self, one: &Value, other: &Value) -> bool {
        fn protocol(port: &Value) -> &str {
            port["protocol"].as_str().unwrap_or("TCP")
        }
        match self {
            Self::WholeItem => one == other,
            Self::Field(field) => one[field] == other[field],
            Self::Port(field) => one[field] == other[field] && protocol(one) == protocol(other),
            Self::Fields(first, second) => one[first] == other[first] && one[second] == other[second],
        }
    }
}

/// `value` is null where the object has nothing. `None` removes it.
fn merge(value: Value, patch: &Value, place: Place) -> Result<Option<Value>, Error> {
    let directive = patch[DIRECTIVE].as_str();
    if patch.is_null() || directive == Some("delete") {
        return Ok(None);
    }
    let value = if directive == Some("replace") { Value::Null } else { value };
    if !value.is_null() && shape(&value) != shape(patch) {
        return Err(Error::OtherShape { field: place.field.into(), in_object: shape(&value), in_patch: shape(patch) });
    }
    match (value, patch) {
        (mut value, Value::Object(patch)) => {
            let fields = json::map_at(&mut value, &[]);
            for (field, patch) in patch.iter().filter(|(field, _)| *field != DIRECTIVE) {
                let old = fields.remove(field).unwrap_or_default();
                let new = merge(old, patch, Place { parent: place.field, field, ..place })?;
                fields.extend(new.map(|new| (field.clone(), new)));
            }
            Ok(Some(value))
        }
        (Value::Array(items), Value::Array(patch)) => merge_list(items, patch, place),
        (_, Value::Array(patch)) => merge_list(Vec::new(), patch, place),
        _ => Ok(Some(patch.clone())),
    }
}

fn merge_list(mut items: Vec<Value>, patch: &[Value], place: Place) -> Result<Option<Value>, Error> {
    let is_directive = |item: &&Value| item.as_object().is_some_and(|it| it.len() == 1 && it.contains_key(DIRECTIVE));
    match patch.iter().find(is_directive).and_then(|item| item[DIRECTIVE].as_str()) {
        Some("delete") => return Ok(None),
        Some("replace") => items.clear(),
        _ => {}
    }
    let patch = patch.iter().filter(|item| !is_directive(item));
    let Some(key) = place.merge_key() else { return Ok(Some(patch.cloned().collect())) };
    // kustomize puts the items that the patch names first, in the patch's order. One with two keys stays in its place.
    let mut merged = Vec::new();
    for change in patch {
        if let Some(key) = key.required_field().filter(|key| change[key].is_null()) {
            return Err(Error::NoMergeKey { field: place.field.into(), key });
        }
        let position = items.iter().position(|item| key.is_same_item(item, change));
        if let (MergeKey::Port(_) | MergeKey::Fields(..), Some(at)) = (key, position) {
            let new = merge(items.remove(at), change, place)?;
            items.splice(at..at, new);
            continue;
        }
        // Of two variables with one name, Kubernetes uses the last.
        let old = items.extract_if(.., |item| key.is_same_item(item, change)).last();
        merged.extend(merge(old.unwrap_or_default(), change, place)?);
    }
    merged.append(&mut items);
    Ok(Some(merged.into()))
}

fn shape(value: &Value) -> &'static str {
    match value {
        Value::Object(_) => "a map",
        Value::Array(_) => "a list",
        _ => "a scalar",
    }
}
