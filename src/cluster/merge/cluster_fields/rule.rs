//! The ways in which a field can be the cluster's, and what each leaves of a manifest's value.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::edit;
use crate::cluster::merge::{at, is_unset, quantity};
use crate::json;

/// The annotations that ask cert-manager or OpenShift to keep a `caBundle` up to date.
const CA_INJECTORS: [&str; 5] = [
    "cert-manager.io/inject-apiserver-ca",
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "service.alpha.openshift.io/inject-cabundle",
    "service.beta.openshift.io/inject-cabundle",
];

/// The field managers that write a release's manifest. The Go operator has the same name as this one.
const RELEASE_MANAGERS: [&str; 2] = ["helm", "helm-operator"];

pub enum Rule {
    /// The live value always stays.
    Owned,
    /// The field cannot change once it is set, so it stays if the manifest leaves it out or empty. Another value is sent,
    /// so that the server can tell the user why it is refused.
    SetOnce,
    /// As `SetOnce`, but an empty string is a value.
    Defaulted,
    /// The cluster fills in or extends what the manifest sets. A value that an earlier manifest set can still be removed.
    FilledIn,
    /// The quantity is lowered only to correct an expansion that has not happened.
    Grows,
    /// The list never gains an item.
    Shrinks,
    /// The flag is never switched off.
    StaysTrue,
    /// The cluster fills in these keys of a map. A final `*` matches any text.
    Keys(&'static [&'static str]),
    /// The cluster adds the items that pass this test to a list.
    Items(fn(&Value) -> bool),
    /// A controller writes the `caBundle` in this struct, over a placeholder or because an annotation asks it to.
    InjectedCaBundle,
    /// A CRD must go on listing each version that objects may be stored in.
    StoredVersions,
    /// The server copies `serviceAccountName` to `serviceAccount`, and restores either of them from the other.
    ServiceAccountAlias,
    /// The rule holds if the manifest's object passes this test.
    If(fn(&Value) -> bool, &'static Rule),
}

/// One field in each version of an object. It is null where a version lacks it.
pub struct Field<'a> {
    pub old: Vec<&'a Value>,
    pub new: &'a Value,
    pub live: &'a Value,
    pub new_object: &'a Value,
    pub live_object: &'a Value,
}

impl<'a> Field<'a> {
    pub fn child(&self, key: &str) -> Self {
        Self { old: at(&self.old, key), new: &self.new[key], live: &self.live[key], ..*self }
    }

    pub fn item(&self, name: &str) -> Self {
        let find = |list: &'a Value| {
            json::items(list).iter().find(|item| json::text(&item["name"]) == name).unwrap_or(&Value::Null)
        };
        let old = self.old.iter().copied().map(find).collect();
        Self { old, new: find(self.new), live: find(self.live), ..*self }
    }

    fn is_from_earlier_manifest(&self) -> bool {
        self.old.contains(&self.live)
    }
}

impl Rule {
    /// Corrects `result`, the value that would otherwise be written to the field.
    pub fn apply(&self, field: &Field, result: &mut Value) {
        let Field { new, live, .. } = *field;
        let mut keep_live_if = |stays: bool| {
            if stays && !live.is_null() {
                *result = live.clone();
            }
        };
        match self {
            Self::Owned => *result = live.clone(),
            Self::SetOnce => keep_live_if(is_unset(new)),
            Self::Defaulted => keep_live_if(new.is_null()),
            Self::FilledIn => keep_live_if(is_part_of(new, live) && !field.is_from_earlier_manifest()),
            Self::Grows => keep_live_if(quantity::is_less(new, live) && !corrects_expansion(field)),
            Self::Shrinks => keep_only_live_items(live, result),
            Self::StaysTrue => keep_live_if(*live == true),
            Self::Keys(patterns) => keep_keys(patterns, field, result),
            Self::Items(is_added) => keep_items(*is_added, field, result),
            Self::InjectedCaBundle => keep_ca_bundle(field, result),
            Self::StoredVersions => keep_stored_versions(field, result),
            Self::ServiceAccountAlias => set_both_account_names(field, result),
            Self::If(holds, rule) if holds(field.new_object) => rule.apply(field, result),
            Self::If(..) => {}
        }
    }
}

/// Whether `live` is `new` with more filled in, as a claimRef gains a UID, or `ipFamilies` a second family.
fn is_part_of(new: &Value, live: &Value) -> bool {
    match (new, live) {
        (Value::Array(new), Value::Array(live)) => live.starts_with(new),
        (Value::Object(new), _) => new.iter().all(|(key, value)| is_part_of(value, &live[key])),
        _ => is_unset(new) || new == live,
    }
}

/// Whether the user has asked for a new size that is still above the claim's capacity, after one that was too large.
fn corrects_expansion(size: &Field) -> bool {
    let capacity = &size.live_object["status"]["capacity"]["storage"];
    size.is_from_earlier_manifest() && !size.old.contains(&size.new) && quantity::is_less(capacity, size.new)
}

fn keep_only_live_items(live: &Value, result: &mut Value) {
    let Value::Array(items) = result else { return };
    items.retain(|item| json::items(live).contains(item));
    if items.is_empty() {
        *result = Value::Null;
    }
}

fn keep_keys(patterns: &[&str], field: &Field, result: &mut Value) {
    for key in field.live.as_object().into_iter().flat_map(|entries| entries.keys()) {
        let matches = |pattern: &&str| pattern.strip_suffix('*').map_or(key == pattern, |start| key.starts_with(start));
        if patterns.iter().any(matches) {
            edit(result, key, |value| Rule::FilledIn.apply(&field.child(key), value));
        }
    }
}

fn keep_items(is_added: fn(&Value) -> bool, field: &Field, result: &mut Value) {
    let wanted = json::items(result);
    let was_in_manifest = |item: &Value| field.old.iter().any(|old| json::items(old).contains(item));
    let (dropped, others): (Vec<&Value>, Vec<&Value>) = json::items(field.live)
        .iter()
        .partition(|item| is_added(item) && !wanted.contains(item) && !was_in_manifest(item));
    if dropped.is_empty() {
        return;
    }
    // The live order stays if nothing else changes, so that there is nothing to write.
    let is_unchanged = others.into_iter().eq(wanted);
    *result = if is_unchanged { field.live.clone() } else { wanted.iter().chain(dropped).cloned().collect() };
}

fn keep_ca_bundle(parent: &Field, result: &mut Value) {
    let bundle = parent.child("caBundle");
    // The server refuses an APIService that has a bundle and skips verification.
    if !result.is_object() || result["insecureSkipTLSVerify"] == true || is_unset(bundle.live) {
        return;
    }
    // A chart may copy the injected bundle into its manifest with `lookup`. The injector then still manages the field.
    let is_from_chart = bundle.is_from_earlier_manifest() && !has_other_manager(parent.live_object, "f:caBundle");
    let annotations = &parent.new_object["metadata"]["annotations"];
    let has_injector = CA_INJECTORS.iter().any(|name| !is_unset(&annotations[name]) && annotations[name] != "false");
    if !is_from_chart && (has_injector || !has_certificate(bundle.new)) {
        result["caBundle"] = bundle.live.clone();
    }
}

fn has_certificate(bundle: &Value) -> bool {
    // The server skips line breaks in base64, which a block scalar leaves there.
    let pem = BASE64_STANDARD.decode(json::text(bundle).replace(['\r', '\n'], "")).unwrap_or_default();
    String::from_utf8_lossy(&pem).contains("-----BEGIN CERTIFICATE-----")
}

fn has_other_manager(object: &Value, field: &str) -> bool {
    fn holds(fields: &Value, field: &str) -> bool {
        fields.as_object().is_some_and(|fields| fields.iter().any(|(key, inner)| key == field || holds(inner, field)))
    }
    let mut entries = json::items(&object["metadata"]["managedFields"]).iter();
    entries.any(|entry| !RELEASE_MANAGERS.contains(&json::text(&entry["manager"])) && holds(&entry["fieldsV1"], field))
}

fn keep_stored_versions(spec: &Field, result: &mut Value) {
    // Without the webhook, stored objects would be read as another version and lose fields. The server must refuse that.
    let converts = |spec: &Value| spec["conversion"]["strategy"] == "Webhook";
    if converts(spec.live) && !converts(result) {
        return;
    }
    let Some(Value::Array(versions)) = result.get_mut("versions") else { return };
    let stored = json::items(&spec.live_object["status"]["storedVersions"]);
    for version in json::items(&spec.live["versions"]) {
        if stored.contains(&version["name"]) && !versions.iter().any(|wanted| wanted["name"] == version["name"]) {
            let mut version = version.clone();
            json::map_at(&mut version, &[]).insert("storage".into(), false.into());
            versions.push(version);
        }
    }
}

fn set_both_account_names(pod: &Field, result: &mut Value) {
    const NAMES: [&str; 2] = ["serviceAccountName", "serviceAccount"];
    let mentions_account = |spec: &Value| NAMES.iter().any(|name| !spec[name].is_null());
    if !mentions_account(pod.new) && !pod.old.iter().any(|old| mentions_account(old)) {
        return;
    }
    let account = NAMES.iter().map(|name| &pod.new[name]).find(|account| !is_unset(account));
    for name in NAMES {
        edit(result, name, |value| *value = account.cloned().unwrap_or_default());
    }
}
