//! The stored objects, and the log of every change to them. Watches, controllers and rules all follow that log.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use super::kinds::{Key, Kind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Actor {
    Operator,
    /// A step of the scenario.
    User,
    /// One of Kubernetes' own controllers.
    Kubernetes,
}

#[derive(Debug, PartialEq)]
pub struct Change {
    pub actor: Actor,
    pub key: Key,
    pub before: Option<Rc<Value>>,
    pub after: Option<Rc<Value>>,
}

#[derive(Default)]
pub struct Store {
    /// The time since the simulation began.
    pub now: Duration,
    objects: BTreeMap<Key, Rc<Value>>,
    /// The change at index `n` has the resource version `n + 1`.
    log: Vec<Change>,
}

impl Store {
    pub fn get(&self, key: &Key) -> Option<&Value> {
        self.objects.get(key).map(Rc::as_ref)
    }

    pub fn all(&self) -> impl Iterator<Item = (&Key, &Value)> {
        self.objects.iter().map(|(key, object)| (key, object.as_ref()))
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (&Key, &Value)> {
        self.all().filter(move |(key, _)| key.kind == kind)
    }

    pub fn resource_version(&self) -> usize {
        self.log.len()
    }

    pub fn changes_since(&self, resource_version: usize) -> &[Change] {
        &self.log[resource_version..]
    }

    /// Stores the object under the next resource version, or removes it. Nothing is checked here.
    pub(super) fn commit(&mut self, actor: Actor, key: &Key, object: Option<Value>) {
        let after = object.map(|mut object| {
            object["metadata"]["resourceVersion"] = (self.log.len() + 1).to_string().into();
            Rc::new(object)
        });
        let before = match &after {
            Some(object) => self.objects.insert(key.clone(), object.clone()),
            None => self.objects.remove(key),
        };
        self.log.push(Change { actor, key: key.clone(), before, after });
    }
}

impl Change {
    /// The object after the change, or before it if it was removed.
    pub fn object(&self) -> &Value {
        self.after.as_ref().or(self.before.as_ref()).expect("a change has an object")
    }

    /// Whether the object was removed, or marked for deletion, and was not marked before.
    pub fn is_deletion(&self) -> bool {
        self.before.as_deref().is_some_and(|before| !is_terminating(before))
            && self.after.as_deref().is_none_or(is_terminating)
    }
}

pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// The condition of this type in the object's status, or null.
pub fn condition<'a>(object: &'a Value, condition_type: &str) -> &'a Value {
    let conditions = crate::json::items(&object["status"]["conditions"]);
    conditions.iter().find(|condition| condition["type"] == condition_type).unwrap_or(&Value::Null)
}

pub fn is_true(object: &Value, condition_type: &str) -> bool {
    condition(object, condition_type)["status"] == "True"
}
