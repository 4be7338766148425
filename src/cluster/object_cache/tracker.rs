//! One release that tracks an object, with what the expressions of its watch say about that object.

use std::sync::Arc;

use super::{CacheEntry, CachedObject, Subscriber};
use crate::cluster::ApiResource;
use crate::cluster::expressions::{Evaluation, ObjectExpressions, OutputResult};
use crate::cluster::summary::RawObject;

pub struct Tracker {
    pub subscriber: Subscriber,
    /// `None` if no expression is for the object's kind.
    evaluated: Option<Box<Evaluated>>,
}

struct Evaluated {
    expressions: Arc<ObjectExpressions>,
    /// With the resource version that it is about. `None` until the release has seen the object.
    result: Option<(u64, Evaluation)>,
}

impl Tracker {
    pub fn new(subscriber: Subscriber, expressions: Option<Arc<ObjectExpressions>>) -> Self {
        Self { subscriber, evaluated: expressions.map(|expressions| Box::new(Evaluated { expressions, result: None })) }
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

    /// The entry as this release sees it. One that was cached for another release must be read again to be evaluated.
    pub fn view(&self, entry: &CacheEntry) -> CacheEntry {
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
