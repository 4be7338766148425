//! `depends-on`: whether the resources that one waits for are Ready, and waking it when that may have changed.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use super::queue::Name;
use super::{Kind, Operator};
use crate::cluster::ObjectRef;
use crate::cluster::object_cache::{Change, OnChange, Subscriber};
use crate::digest::Digest;
use crate::owner::{Owner, condition};
use crate::release::{Error, Wait};
use crate::sync::lock;
use crate::watches::{Dependency, PREFIX, Settings};

/// The reason of a wait that only an edit can end.
pub const INVALID: &str = "DependencyInvalid";
const NOT_READY: &str = "DependencyNotReady";
/// How many resources are read in search of a cycle.
const MAX_VISITS: usize = 64;
/// How often to look at a dependency that a selector may hide from our watch.
const POLL: Duration = Duration::from_secs(5);

/// Who waits for news of which resource.
#[derive(Default)]
pub struct Dependents(Mutex<HashMap<Digest, Vec<Weak<dyn OnChange>>>>);

impl Dependents {
    pub fn wake(&self, changed: Digest) {
        let waiting = lock(&self.0).remove(&changed).unwrap_or_default();
        waiting.iter().filter_map(Weak::upgrade).for_each(|waker| waker.wake(Change::Progress));
    }

    fn add(&self, awaited: Digest, waker: &Subscriber) {
        let (mut table, waker) = (lock(&self.0), Arc::downgrade(waker));
        if table.len() == table.capacity() {
            table.retain(|_, waiting| waiting.iter().any(|waker| waker.strong_count() > 0));
        }
        let waiting = table.entry(awaited).or_default();
        waiting.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&waker));
        waiting.push(waker);
    }
}

/// What the resource must wait for before an install or upgrade, if anything.
pub async fn blocker(
    operator: &Operator,
    this: &ObjectRef,
    settings: &Settings,
    waker: &Subscriber,
) -> Result<Option<Wait>, Error> {
    let start = format!("{}/{}", this.resource.kind, this.name);
    let mut pending: VecDeque<(Dependency, Vec<String>)> =
        settings.depends_on.iter().map(|direct| (direct.clone(), vec![start.clone()])).collect();
    let (mut visited, mut first, mut limit) = (HashSet::new(), None, None);
    while visited.len() < MAX_VISITS.max(settings.depends_on.len())
        && let Some((dependency, mut path)) = pending.pop_front()
    {
        let is_direct = path.len() == 1;
        path.push(dependency.to_string());
        let Some(kind) = find(operator, this, &dependency) else {
            if is_direct {
                let message = format!(
                    "{PREFIX}depends-on names {dependency}, but this operator watches no kind {}",
                    dependency.kind
                );
                return Ok(Some(Wait { reason: INVALID, message, limit: None }));
            }
            continue;
        };
        let handle = ObjectRef::new(kind.resource.clone(), &this.namespace, &dependency.name);
        if handle.id == this.id {
            return Ok(Some(Wait {
                reason: INVALID,
                message: format!("{PREFIX}depends-on forms a cycle: {}", path.join(" -> ")),
                limit,
            }));
        }
        if !visited.insert(handle.id) {
            continue;
        }
        operator.dependents.add(
            kind.owner_id(&Name { namespace: handle.namespace.as_str().into(), name: handle.name.as_str().into() }),
            waker,
        );
        let found = Owner::read(&operator.home.cluster.api, handle.clone())
            .await
            .map_err(|error| Error::api(format!("read {handle}"), error))?;
        let why = match found.map(|owner| owner.seen) {
            Some(resource) if resource.is_ready() => continue,
            Some(resource) => {
                let further =
                    Settings::new(&kind.fleet.watch, &handle.namespace, &handle.name, &resource.metadata.annotations)
                        .depends_on;
                pending.extend(further.into_iter().map(|next| (next, path.clone())));
                let reason = resource
                    .status
                    .condition(condition::READY)
                    .filter(|ready| ready.status != "True")
                    .map(|ready| format!(" ({})", ready.reason));
                format!("is not Ready{}", reason.unwrap_or_default())
            }
            None => "does not exist".into(),
        };
        if !(operator.options.shard.is_empty() && kind.fleet.watch.selector.selects_all()) {
            limit = Some(POLL);
        }
        first = first.or(Some(format!("waiting for {dependency}, which {why}")));
    }
    Ok(first.map(|message| Wait { reason: NOT_READY, message, limit }))
}

/// Where two groups have a kind of that name, the resource's own group is meant.
fn find<'a>(operator: &'a Operator, this: &ObjectRef, dependency: &Dependency) -> Option<&'a Arc<Kind>> {
    let is_reachable = |kind: &Kind| !(kind.resource.namespaced && this.namespace.is_empty());
    let named = operator
        .kinds
        .iter()
        .filter(|kind| kind.resource.kind.eq_ignore_ascii_case(&dependency.kind) && is_reachable(kind));
    named.min_by_key(|kind| kind.resource.group() != this.resource.group())
}
