//! The world as one render sees it: its lookups, its memory, its clock and its randomness. The render runs on a
//! blocking thread.

use std::sync::Mutex;

use helm_chart::{Host, RandomCall, Values};
use jiff::{SignedDuration, Timestamp};

use super::error::Error;
use super::generated::{Drawn, Replay};
use super::lookup::{Answer, LookupClient, LookupResult, Wanted};
use crate::cluster::{ApiContext, ObjectId};
use crate::memory::{Reservation, Shortage};
use crate::storage::{Draw, LookupKey};
use crate::sync::{block_on, lock};
use crate::{clock, digest};

/// A user's value can reach `tpl` and call `lookup`, so the number of calls in a render is bounded.
const MAX_CALLS: usize = 1000;

/// How the world that a render sees differs from the real one.
#[derive(Clone, Debug, Default)]
pub struct Variation {
    pub clock_skew: SignedDuration,
    /// Objects that `lookup` does not find, as if they had not been created yet.
    pub hidden: Vec<ObjectId>,
    /// The results that random calls return again.
    pub replay: Vec<Draw>,
}

pub struct ClusterHost {
    client: LookupClient,
    clock_skew: SignedDuration,
    hidden: Vec<ObjectId>,
    replay: Mutex<Replay>,
    log: Mutex<LookupLog>,
    memory: Mutex<Reservation>,
}

#[derive(Default)]
pub struct LookupLog {
    /// The first result for each key.
    pub results: Vec<(LookupKey, LookupResult)>,
    /// The JSON of the Secrets that were looked up by name. The template may quote them in an error.
    pub secrets: Vec<String>,
    /// The error of the last failed lookup or reservation. The render's own error has only its text.
    pub error: Option<Error>,
    pub calls: usize,
    memory: Vec<Reservation>,
}

impl LookupLog {
    /// Returns the answer's JSON.
    fn add(&mut self, key: LookupKey, Answer { json, result, mut memory }: Answer) -> Result<String, Shortage> {
        if !self.results.iter().any(|(known, _)| *known == key) {
            if key.kind == "Secret" && !key.name.is_empty() {
                memory.grow_by(json.len())?;
                self.secrets.push(json.clone());
            }
            self.results.push((key, result));
            self.memory.push(memory);
        }
        Ok(json)
    }
}

impl ClusterHost {
    pub fn new(client: LookupClient, variation: &Variation) -> Self {
        Self {
            memory: Mutex::new(client.memory().reserve_nothing()),
            client,
            clock_skew: variation.clock_skew,
            hidden: variation.hidden.clone(),
            replay: Mutex::new(Replay::new(&variation.replay)),
            log: Mutex::default(),
        }
    }

    /// The reservation covers the render's result.
    pub fn finish(self) -> (LookupLog, Drawn, Reservation) {
        let replay = std::mem::replace(&mut *lock(&self.replay), Replay::new(&[]));
        (std::mem::take(&mut lock(&self.log)), replay.finish(), std::mem::take(&mut lock(&self.memory)))
    }
}

impl Host for ClusterHost {
    fn lookup(&self, api_version: &str, kind: &str, namespace: &str, name: &str) -> Result<Values, String> {
        serde_json::from_str(&self.lookup_json(api_version, kind, namespace, name)?).map_err(|error| error.to_string())
    }

    fn lookup_json(&self, api_version: &str, kind: &str, namespace: &str, name: &str) -> Result<String, String> {
        let key = LookupKey {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
        };
        if key.object_id(&self.client.catalog()).is_some_and(|id| self.hidden.contains(&id)) {
            return Ok("{}".into());
        }
        let mut log = lock(&self.log);
        log.calls += 1;
        if log.calls > MAX_CALLS {
            return Err(format!("a render may call lookup at most {MAX_CALLS} times"));
        }
        let answer = block_on(self.client.lookup(&key, Wanted::Everything));
        let json = answer.and_then(|answer| Ok(log.add(key, answer).context("keep", "what the chart looked up")?));
        json.map_err(|error| log.error.insert(error).to_string())
    }

    fn reserve_memory(&self, total_bytes: usize) -> Result<(), String> {
        let reserved = lock(&self.memory).resize(total_bytes).context("render", "the chart");
        reserved.map_err(|error| lock(&self.log).error.insert(error.into()).to_string())
    }

    fn now(&self) -> Timestamp {
        clock::now() + self.clock_skew
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        digest::fill_random(bytes);
    }

    fn recall(&self, call: &RandomCall) -> Option<String> {
        lock(&self.replay).recall(call)
    }

    fn remember(&self, call: &RandomCall, result: &str) {
        lock(&self.replay).remember(call, result);
    }
}
