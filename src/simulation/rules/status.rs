//! Compares a resource's status with its spec and its objects. These checks hold only once the operator has had time.

use serde_json::Value;

use super::{Rule, Verdict};
use crate::json;
use crate::simulation::app::{self, MAX_HISTORY, Part, Release};
use crate::simulation::record;
use crate::simulation::server::{Store, condition, is_terminating, is_true};

/// What a release has lost at some time in the scenario. A forced deletion loses the status.
#[derive(Clone, Copy, Default)]
pub struct Losses {
    pub records: bool,
    pub status: bool,
}

/// The resource is rightly Ready, or it says why not and only a user can change that.
pub fn is_settled(store: &Store, release: Release, losses: Losses) -> Verdict {
    let Some(resource) = store.get(&app::resource_key(release)) else { return Ok(()) };
    let ready = condition(resource, "Ready");
    let is_current = resource["status"]["observedGeneration"] == resource["metadata"]["generation"];
    Rule::StatusIsTrue.require(is_current, || format!("the status of {release} is not of its generation: {ready}"))?;
    if is_true(resource, "Ready") {
        let complain = |why| Rule::StatusIsTrue.broken(format!("{release} is Ready, but {why}"));
        return difference(store, release, resource, losses).map_or(Ok(()), complain);
    }
    let names_cause = !json::text(&ready["reason"]).is_empty() && !json::text(&ready["message"]).is_empty();
    Rule::StatusIsTrue.require(names_cause, || format!("{release} is not Ready, and names no cause: {ready}"))?;
    let needs_user = is_true(resource, "Stalled")
        || ready["reason"] == "GeneratedValuesLost"
        || is_blocked(store, release, resource);
    Rule::Converges.require(needs_user, || format!("nothing blocks {release}, but it is not Ready: {ready}"))
}

/// The resource is rightly Ready, or gone.
pub fn has_converged(store: &Store, release: Release, losses: Losses) -> Verdict {
    let Some(resource) = store.get(&app::resource_key(release)) else { return Ok(()) };
    let ready = condition(resource, "Ready");
    Rule::Converges
        .require(is_true(resource, "Ready"), || format!("{release} has had help, but is not Ready: {ready}"))?;
    is_settled(store, release, losses)?;
    let records = record::history(store, release).len();
    Rule::HistoryIsBounded.require(records <= MAX_HISTORY, || format!("{release} is Ready, and has {records} records"))
}

/// Whether the server would reject the spec, or somebody else has a name that the release may need.
fn is_blocked(store: &Store, release: Release, resource: &Value) -> bool {
    let spec = &resource["spec"];
    let has_other_image = |job| Part::SetupJob.is_wanted(spec) && *app::image_of(job) != spec["setupImage"];
    spec["port"] == 0
        || store.get(&Part::SetupJob.key(release)).is_some_and(has_other_image)
        || !app::foreign_objects(store, release).is_empty()
}

/// The first way in which the cluster is not what the resource asks for.
fn difference(store: &Store, release: Release, resource: &Value, losses: Losses) -> Option<String> {
    if is_terminating(resource) {
        return Some("it has been deleted".into());
    }
    let Some(latest) = record::latest(store, release).filter(|latest| record::status(latest) == "deployed") else {
        return Some("its latest record is missing or not deployed".into());
    };
    if resource["status"]["deployedRelease"]["revision"] != record::revision(latest) {
        return Some(format!("its status does not name revision {}", record::revision(latest)));
    }
    Part::ORDINARY.into_iter().find_map(|part| {
        let key = part.key(release);
        let object = store.get(&key).filter(|object| app::release_of(object) == Some(release));
        match (object, part.is_wanted(&resource["spec"])) {
            (None, true) => Some(format!("{key} is missing")),
            (Some(object), true) if !is_as_wanted(store, part, object, &resource["spec"]) => {
                Some(format!("{key} is {} {}", object["data"], object["spec"]))
            }
            // Only the records say which objects an earlier revision had.
            (Some(_), false) if !losses.records => Some(format!("{key} has not been pruned")),
            _ => None,
        }
    })
}

fn is_as_wanted(store: &Store, part: Part, object: &Value, spec: &Value) -> bool {
    match part {
        Part::ConfigMap => {
            let region = store.get(&app::site_key()).map(|site| &site["data"]["region"]);
            object["data"]["message"] == spec["message"] && Some(&object["data"]["region"]) == region
        }
        Part::Service => object["spec"]["ports"][0]["port"] == spec["port"],
        Part::SetupJob => *app::image_of(object) == spec["setupImage"] && is_true(object, "Complete"),
        _ => !is_terminating(object),
    }
}
