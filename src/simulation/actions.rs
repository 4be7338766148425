//! Carries out the action of a step.

use serde_json::{Value, json};

use super::app::{self, Release};
use super::record;
use super::server::{Actor, Key, Stall, Store, Write};
use super::step::{Action, Marks};
use super::world::World;

pub fn perform(world: &mut World, action: Action) {
    world.note(format!("== {action:?}"));
    let server = &mut world.server;
    let now = server.store.now;
    let mut user = User(&mut server.store);
    match action {
        Action::Set(release, setting) => {
            user.create(&app::resource_key(release), app::new_resource());
            user.patch(&app::resource_key(release), setting.patch());
        }
        Action::ReconcileAt(release) => {
            let annotations = json!({"helm-operator.rs/reconcile-at": format!("{now:?}")});
            user.patch(&app::resource_key(release), json!({"metadata": {"annotations": annotations}}));
        }
        Action::Delete(release) => user.delete(&app::resource_key(release)),
        Action::ForceDelete(release) => {
            user.delete(&app::resource_key(release));
            user.patch(&app::resource_key(release), json!({"metadata": {"finalizers": null}}));
        }
        Action::LoseStatus(release) => user.remove_status(&app::resource_key(release)),
        Action::LoseRecords(release) => user.delete_records(release),
        Action::DeleteObject(release, part) => user.delete(&part.key(release)),
        Action::EditConfigMap(release) => {
            user.patch(&app::Part::ConfigMap.key(release), json!({"data": {"message": "edited"}}));
        }
        Action::TakeName(release, part, marks) => user.create(&part.key(release), foreign_object(marks)),
        Action::SetRegion(region) => user.patch(&app::site_key(), json!({"data": {"region": region}})),
        Action::Restart { downtime } => world.stop_operator(downtime),
        Action::RunShortOfMemory(after) => world.memory_budget.refuse_once_after(after),
        Action::FailRequests(fault) => world.network.faults.push(fault),
        Action::StallWatches(kind, length, end) => server.watches.stall(Stall { kind, until: now + length, end }),
        Action::FailJobs(fault, count) => server.controllers.job_faults.extend(vec![fault; count]),
        Action::AggregatedApiDown(is_down) => server.apis.is_down = is_down,
        Action::BetaVersionWithdrawn(is_withdrawn) => server.apis.is_beta_withdrawn = is_withdrawn,
    }
}

fn foreign_object(marks: Marks) -> Value {
    match marks {
        Marks::None => json!({}),
        Marks::OtherRelease => json!({"metadata": {
            "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {"meta.helm.sh/release-name": "other", "meta.helm.sh/release-namespace": app::NAMESPACE},
        }}),
    }
}

/// Writes as somebody other than the operator. A write that the server refuses, as for a missing object, is dropped.
pub struct User<'a>(pub &'a mut Store);

impl User<'_> {
    pub fn create(&mut self, key: &Key, object: Value) {
        Write::new(self.0, Actor::User, key).create(object).ok();
    }

    fn patch(&mut self, key: &Key, patch: Value) {
        Write::new(self.0, Actor::User, key).patch(&patch).ok();
    }

    fn delete(&mut self, key: &Key) {
        Write::new(self.0, Actor::User, key).delete(&Value::Null).ok();
    }

    fn remove_status(&mut self, key: &Key) {
        Write::new(self.0, Actor::User, key).on_status().patch(&json!({"status": null})).ok();
    }

    fn delete_records(&mut self, release: Release) {
        let keys: Vec<Key> = record::history(self.0, release).into_iter().map(|(key, _)| key.clone()).collect();
        for key in keys {
            self.delete(&key);
        }
    }
}
