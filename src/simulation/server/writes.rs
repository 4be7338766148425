//! What the server does with a write: preconditions, validation, its own fields, and finalizers.

use serde_json::{Value, json};

use super::error::Refusal;
use super::kinds::{Key, Kind};
use super::store::{Actor, Store, is_terminating};
use super::time_of_day;
use crate::json;

/// One write to one object. Each method returns the object for the reply.
pub struct Write<'a> {
    pub store: &'a mut Store,
    pub actor: Actor,
    pub key: &'a Key,
    pub is_dry_run: bool,
    /// The write is to the status subresource.
    pub is_status: bool,
}

impl<'a> Write<'a> {
    pub fn new(store: &'a mut Store, actor: Actor, key: &'a Key) -> Self {
        Self { store, actor, key, is_dry_run: false, is_status: false }
    }

    pub fn on_status(self) -> Self {
        Self { is_status: true, ..self }
    }

    pub fn create(self, mut object: Value) -> Result<Value, Refusal> {
        let Key { kind, namespace, name } = self.key;
        let namespace_key = Key::new(Kind::Namespace, "", namespace);
        if kind.is_namespaced() && self.store.get(&namespace_key).is_none() {
            return Err(Refusal::NotFound(namespace_key));
        }
        validate(self.key, None, &object)?;
        if self.store.get(self.key).is_some() {
            return Err(Refusal::AlreadyExists(self.key.clone()));
        }
        let own_fields = json!({"kind": kind.name(), "status": null, "metadata": {
            "name": name,
            "namespace": kind.is_namespaced().then_some(namespace),
            "uid": format!("uid-{}", self.store.resource_version() + 1),
            "creationTimestamp": time_of_day(self.store.now).strftime(TIME_FORMAT).to_string(),
            "generation": kind.has_generation().then_some(1),
        }});
        merge(&mut object, &own_fields);
        if *kind == Kind::PersistentVolumeClaim {
            object["metadata"]["finalizers"] = json!(["kubernetes.io/pvc-protection"]);
        }
        Ok(self.finish(object))
    }

    /// Applies a JSON merge patch.
    pub fn patch(self, patch: &Value) -> Result<Value, Refusal> {
        let mut object = self.stored()?.clone();
        merge(&mut object, patch);
        self.replace(object)
    }

    pub fn replace(self, sent: Value) -> Result<Value, Refusal> {
        let old = self.stored()?;
        self.check_preconditions(&sent["metadata"])?;
        let new = if self.is_status { with_status_of(old.clone(), &sent) } else { updated(old, sent) };
        validate(self.key, Some(old), &new)?;
        Ok(if new == *old { new } else { self.finish(new) })
    }

    pub fn delete(self, preconditions: &Value) -> Result<Value, Refusal> {
        let mut object = self.stored()?.clone();
        self.check_preconditions(preconditions)?;
        if is_terminating(&object) {
            return Ok(object);
        }
        object["metadata"]["deletionTimestamp"] = time_of_day(self.store.now).strftime(TIME_FORMAT).to_string().into();
        raise_generation(&mut object);
        Ok(self.finish(object))
    }

    fn stored(&self) -> Result<&Value, Refusal> {
        self.store.get(self.key).ok_or_else(|| Refusal::NotFound(self.key.clone()))
    }

    fn check_preconditions(&self, wanted: &Value) -> Result<(), Refusal> {
        let metadata = &self.stored()?["metadata"];
        let holds = |field: &&str| wanted[field].is_null() || wanted[field] == metadata[field];
        if ["uid", "resourceVersion"].iter().all(holds) { Ok(()) } else { Err(Refusal::Conflict(self.key.clone())) }
    }

    fn finish(self, object: Value) -> Value {
        // Nothing reads Events, so they are not kept.
        if self.is_dry_run || self.key.kind == Kind::Event {
            return object;
        }
        if is_terminating(&object) && finalizers(&object).is_empty() {
            self.store.commit(self.actor, self.key, None);
            return object;
        }
        self.store.commit(self.actor, self.key, Some(object));
        self.stored().expect("it has just been stored").clone()
    }
}

const TIME_FORMAT: &str = "%Y-%m-%dT%H:%M:%SZ";

/// `sent`, with the fields that only the server may change taken from `old`.
fn updated(old: &Value, sent: Value) -> Value {
    let mut new = with_status_of(sent, old);
    new["apiVersion"] = old["apiVersion"].clone();
    let metadata = json::map_at(&mut new, &["metadata"]);
    for field in ["namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp"] {
        metadata.insert(field.into(), old["metadata"][field].clone());
    }
    metadata.retain(|_, value| !value.is_null() && *value != json!([]) && *value != json!({}));
    if new["spec"] != old["spec"] {
        raise_generation(&mut new);
    }
    new
}

fn with_status_of(mut object: Value, source: &Value) -> Value {
    match source.get("status") {
        Some(status) => json::map_at(&mut object, &[]).insert("status".into(), status.clone()),
        None => json::map_at(&mut object, &[]).remove("status"),
    };
    object
}

fn raise_generation(object: &mut Value) {
    if let Some(generation) = object["metadata"]["generation"].as_u64() {
        object["metadata"]["generation"] = (generation + 1).into();
    }
}

fn finalizers(object: &Value) -> &[Value] {
    json::items(&object["metadata"]["finalizers"])
}

fn validate(key: &Key, old: Option<&Value>, new: &Value) -> Result<(), Refusal> {
    let has_new_finalizer = |old| finalizers(new).iter().any(|finalizer| !finalizers(old).contains(finalizer));
    let why = match (key.kind, old) {
        (Kind::Service, _) if new["spec"]["ports"][0]["port"] == 0 => {
            "spec.ports[0].port: Invalid value: 0: must be between 1 and 65535, inclusive"
        }
        (Kind::Job, Some(old)) if old["spec"]["template"] != new["spec"]["template"] => {
            "spec.template: Invalid value: core.PodTemplateSpec{}: field is immutable"
        }
        (_, Some(old)) if is_terminating(old) && has_new_finalizer(old) => {
            "metadata.finalizers: Forbidden: no new finalizers can be added if the object is being deleted"
        }
        _ => return Ok(()),
    };
    Err(Refusal::Invalid(key.clone(), why))
}

/// RFC 7386.
fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else { return target.clone_from(patch) };
    let fields = json::map_at(target, &[]);
    for (name, change) in changes {
        if change.is_null() {
            fields.remove(name);
        } else {
            merge(fields.entry(name).or_insert(Value::Null), change);
        }
    }
}
