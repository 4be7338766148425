//! One release that tracks an object, with what the expressions of its watch and the object's Pods say about it.

use std::sync::Arc;

use super::{CacheEntry, CachedObject, Subscriber};
use crate::cluster::ApiResource;
use crate::cluster::expressions::{Evaluation, ObjectExpressions, OutputResult};
use crate::cluster::pods::PodChecks;
use crate::cluster::summary::RawObject;

pub struct Tracker {
    pub subscriber: Subscriber,
    /// `None` if no expression is for the object's kind.
    evaluated: Option<Box<Evaluated>>,
    /// `None` if the object has no Pods, or the release does not ask about them.
    pub pods: Option<Box<PodChecks>>,
}

struct Evaluated {
    expressions: Arc<ObjectExpressions>,
    /// With the resource version that it is about. `None` until the release has seen the object.
    result: Option<(u64, Evaluation)>,
}

impl Tracker {
    pub fn new(subscriber: Subscriber, expressions: Option<Arc<ObjectExpressions>>, pods: Option<PodChecks>) -> Self {
        let evaluated = expressions.map(|expressions| Box::new(Evaluated { expressions, result: None }));
        Self { subscriber, evaluated, pods: pods.map(Box::new) }
    }

    /// Starts or stops the check on the object's Pods. `entry` is what the cache holds, which may be newer than `object`.
    pub fn check_pods(&mut self, resource: &ApiResource, object: &RawObject, entry: &CacheEntry) {
        if self.pods.is_none() || object.metadata.version() != entry.resource_version {
            return;
        }
        if let (CachedObject::Present(summary), Some(pods)) = (self.judged(entry).object, &mut self.pods) {
            pods.observe(resource, object, &summary.health, &self.subscriber);
        }
    }

    /// Evaluates the expressions, and returns whether their results have changed. `newest` is the cached resource version.
    pub fn evaluate(&mut self, resource: &ApiResource, object: &RawObject, newest: u64) -> bool {
        let Some(Evaluated { expressions, result }) = self.evaluated.as_deref_mut() else { return false };
        let version = object.metadata.version();
        // Each of our writes arrives twice, as a reply and as an event.
        if result.as_ref().is_some_and(|(seen, _)| version != newest || (*seen == version && version != 0)) {
            return false;
        }
        let evaluation = expressions.evaluate(resource, object);
        let has_changed = result.as_ref().is_none_or(|(_, before)| *before != evaluation);
        *result = Some((version, evaluation));
        has_changed
    }

    /// The entry as this release sees it.
    pub fn view(&self, entry: &CacheEntry) -> CacheEntry {
        let mut entry = self.judged(entry);
        if let (Some(pods), CachedObject::Present(summary)) = (&self.pods, &mut entry.object) {
            summary.health = pods.explain(std::mem::take(&mut summary.health));
        }
        entry
    }

    /// The entry with the expression's health. One that was cached for another release must be read again to be evaluated.
    fn judged(&self, entry: &CacheEntry) -> CacheEntry {
        let mut entry = entry.clone();
        if let (Some(evaluated), CachedObject::Present(summary)) = (&self.evaluated, &mut entry.object) {
            match &evaluated.result {
                None => entry.object = CachedObject::Unknown,
                Some((_, Evaluation { health: Some(health), .. })) => summary.health = health.clone(),
                Some(_) => {}
            }
        }
        entry
    }

    pub fn outputs(&self) -> &[OutputResult] {
        let result = self.evaluated.as_ref().and_then(|evaluated| evaluated.result.as_ref());
        result.map_or(&[], |(_, evaluation)| &evaluation.outputs)
    }
}
