//! Generated values change only in a real upgrade: one whose output differs from the deployed revision in something
//! else.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Observation, Rule, Verdict};
use crate::json;
use crate::simulation::app::{self, Part};
use crate::simulation::record::{self, Record};
use crate::simulation::server::{Actor, Kind};

/// Each generated value, by its object and its key in `data`.
const FIELDS: [(Part, &str); 3] =
    [(Part::AuthSecret, "password"), (Part::ConfigMap, "shard"), (Part::TokenHook, "token")];

#[derive(Default)]
pub struct GeneratedValues {
    /// In the order of `FIELDS`.
    fields: [Field; 3],
    /// The `fixed_output` of the revision that was deployed last.
    deployed_output: Option<String>,
}

#[derive(Default)]
struct Field {
    /// What the object holds, or held before it was deleted. While there is none, the operator may write any value.
    current: Option<String>,
    /// What it may change to: the value of a real upgrade, or that of the deployed revision in a rollback.
    allowed: BTreeSet<String>,
}

impl GeneratedValues {
    pub(super) fn check(&mut self, seen: &Observation) -> Verdict {
        if seen.change.key.kind == Kind::App && seen.change.after.is_none() {
            self.fields.iter_mut().for_each(|field| field.current = None);
        }
        if let Some(secret) = seen.written_record() {
            self.on_record(secret);
        }
        for (field, (part, name)) in self.fields.iter_mut().zip(FIELDS) {
            if is_unrecoverable(seen, part) {
                field.current = None;
            } else if seen.change.key == part.key(seen.release) && !seen.is_resource_deleted() {
                field.check(seen, name)?;
            }
        }
        Ok(())
    }

    fn on_record(&mut self, secret: &Value) {
        let status = record::status(secret);
        if status != "pending-upgrade" && status != "deployed" {
            return;
        }
        let record = Record::decode(secret);
        let output = record.fixed_output();
        let is_real_upgrade = self.deployed_output.as_ref().is_some_and(|deployed| *deployed != output);
        for (field, (_, name)) in self.fields.iter_mut().zip(FIELDS) {
            let value = record.generated(name).expect("the chart renders every generated value");
            if status == "deployed" {
                field.allowed.retain(|allowed| allowed == value);
            } else if is_real_upgrade {
                field.allowed.insert(value.into());
            }
        }
        if status == "deployed" {
            self.deployed_output = Some(output);
        }
    }
}

impl Field {
    fn check(&mut self, seen: &Observation, name: &str) -> Verdict {
        let (Actor::Operator, Some(object)) = (seen.change.actor, &seen.change.after) else { return Ok(()) };
        let value = json::text(&object["data"][name]);
        if let Some(current) = self.current.replace(value.into()) {
            Rule::GeneratedValuesStay.require(current == value || self.allowed.contains(value), || {
                format!("the {name} in {} changed from {current} to {value}", seen.change.key)
            })?;
        }
        self.allowed.insert(value.into());
        Ok(())
    }
}

/// Once records have been lost, the operator can find a value only in a Secret that still exists.
fn is_unrecoverable(seen: &Observation, part: Part) -> bool {
    if !seen.losses.records {
        return false;
    }
    let key = part.key(seen.release);
    let has_no_record = record::latest(seen.store, seen.release).is_none();
    let was_deleted_by_user = seen.change.key == key && seen.change.actor == Actor::User;
    let is_gone = seen.store.get(&key).is_none_or(|object| app::release_of(object) != Some(seen.release));
    key.kind != Kind::Secret || (is_gone && (has_no_record || was_deleted_by_user))
}
