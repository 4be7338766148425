//! Answers a chart's `lookup` from the cluster, within the policy and with the rights of the release.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use helm_chart::{Host, Values};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Error;
use crate::cluster::{Api, ApiError, ApiResource, Catalog, Discovery, ObjectId, ObjectRef, Query};
use crate::digest::{self, Digest};
use crate::json;
use crate::sync::lock;
use crate::watches::Watch;

/// A value that reaches `tpl` can look things up too, so one render's questions and answers are bounded.
const MAX_QUESTIONS: usize = 1000;
const MAX_ANSWER: usize = 8 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    api_version: String,
    kind: String,
    namespace: String,
    /// Empty for a list.
    name: String,
}

impl Question {
    pub fn id(&self, catalog: &Catalog) -> Option<ObjectId> {
        Some(ObjectRef::new(catalog.find(&self.api_version, &self.kind)?, &self.namespace, &self.name).id)
    }
}

/// A digest of each object in an answer.
#[derive(Default)]
pub struct Found(Vec<(ObjectId, Digest)>);

impl Found {
    /// Leaves out the release's own objects, or each revision would call for the next.
    pub fn digest(&self, own: &HashSet<ObjectId>) -> Digest {
        Digest::of(self.0.iter().filter(|(id, _)| !own.contains(id)).map(|(_, digest)| digest))
    }

    fn add(&mut self, resource: &ApiResource, object: &Value) {
        let metadata = &object["metadata"];
        if object["type"] != "helm.sh/release.v1" {
            let id = ObjectId::new(
                resource.group(),
                &resource.kind,
                json::text(&metadata["namespace"]),
                json::text(&metadata["name"]),
            );
            let fields = object.as_object().into_iter().flatten().filter(|(name, _)| *name != "metadata");
            let content =
                (fields.collect::<Vec<_>>(), ["name", "uid", "labels", "annotations"].map(|name| &metadata[name]));
            self.0.push((id, Digest::of_json(&content)));
        }
    }
}

#[derive(Clone)]
pub struct Looker {
    pub api: Api,
    pub discovery: Arc<Discovery>,
    pub watch: Arc<Watch>,
    /// The namespace that `.` stands for in the policy.
    pub home: String,
}

impl Looker {
    pub async fn ask(&self, question: &Question) -> Result<(Values, Found), Error> {
        let Question { api_version, kind, namespace, name } = question;
        let failed = |source| Error::api(format!("look up {kind} {namespace}/{name}"), source);
        let mut catalog = self.discovery.catalog();
        if catalog.find(api_version, kind).is_none() {
            catalog = self.discovery.refresh(std::time::Duration::from_secs(5)).await.map_err(failed)?;
        }
        let Some(resource) = catalog.find(api_version, kind) else {
            let unserved = Error::Unserved { api_version: api_version.clone(), kind: kind.clone() };
            return if catalog.capabilities.has(api_version) { Ok(Default::default()) } else { Err(unserved) };
        };
        if let Some(policy) = &self.watch.policy {
            let checked = policy.check(resource.group(), kind, resource.namespaced.then_some(namespace), &self.home);
            checked.map_err(|violation| Error::Policy {
                what: format!("the lookup of {kind} {namespace}/{name}"),
                violation,
            })?;
        }
        let mut found = Found::default();
        let mut answer = if !ObjectRef::is_segment(name) || !ObjectRef::is_segment(namespace) {
            Value::Null
        } else if name.is_empty() {
            let items = self.list(&resource, namespace).await.map_err(failed)?;
            items.iter().for_each(|item| found.add(&resource, item));
            json!({"apiVersion": api_version, "kind": format!("{kind}List"), "metadata": {}, "items": items})
        } else {
            let object: Option<Value> =
                self.api.get_as(&ObjectRef::new(resource.clone(), namespace, name)).await.map_err(failed)?;
            object.inspect(|object| found.add(&resource, object)).unwrap_or_default()
        };
        Ok((std::mem::take(json::map_at(&mut answer, &[])), found))
    }

    async fn list(&self, resource: &Arc<ApiResource>, namespace: &str) -> Result<Vec<Value>, ApiError> {
        let query = Query::all(resource.clone(), crate::cluster::WatchScope::EachNamespace.covering(namespace));
        let (mut items, mut size) = (Vec::new(), 0);
        let mut collect = |item: &[u8]| {
            size += item.len();
            if size <= MAX_ANSWER
                && let Ok(mut item) = serde_json::from_slice::<Value>(item)
            {
                // A list's items come without these, and Go's client fills them in.
                let types = [("apiVersion", &resource.api_version), ("kind", &resource.kind)];
                json::map_at(&mut item, &[])
                    .extend(types.map(|(name, value)| (name.to_owned(), value.as_str().into())));
                json::map_at(&mut item, &["metadata"]).remove("managedFields");
                items.push(item);
            }
        };
        match self.api.list(&query, &mut collect).await {
            Err(error) if !error.is(404) => Err(error),
            _ if size > MAX_ANSWER => Err(ApiError::too_large(MAX_ANSWER)),
            _ => Ok(items),
        }
    }
}

/// The world as one render sees it. It runs on a blocking thread.
pub struct LiveHost {
    looker: Looker,
    runtime: tokio::runtime::Handle,
    /// Moves the clock, to show which parts of a render depend on it.
    skew: SignedDuration,
    /// Objects to answer for as if they did not exist.
    hidden: Vec<ObjectId>,
    log: Mutex<Log>,
}

#[derive(Default)]
pub struct Log {
    pub answers: Vec<(Question, Found)>,
    /// Why the last lookup failed. The render's own error has only its text.
    pub error: Option<Error>,
    asked: usize,
}

impl LiveHost {
    pub fn new(looker: Looker, skew: SignedDuration) -> Self {
        Self { looker, runtime: tokio::runtime::Handle::current(), skew, hidden: Vec::new(), log: Mutex::default() }
    }

    pub(super) fn hiding(self, hidden: Vec<ObjectId>) -> Self {
        Self { hidden, ..self }
    }

    pub fn into_log(self) -> Log {
        std::mem::take(&mut lock(&self.log))
    }
}

impl Host for LiveHost {
    fn lookup(&self, api_version: &str, kind: &str, namespace: &str, name: &str) -> Result<Values, String> {
        let question = Question {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
        };
        if question.id(&self.looker.discovery.catalog()).is_some_and(|id| self.hidden.contains(&id)) {
            return Ok(Values::new());
        }
        let mut log = lock(&self.log);
        log.asked += 1;
        if log.asked > MAX_QUESTIONS {
            return Err(format!("a render may call lookup at most {MAX_QUESTIONS} times"));
        }
        let (values, found) =
            self.runtime.block_on(self.looker.ask(&question)).map_err(|error| log.error.insert(error).to_string())?;
        if !log.answers.iter().any(|(asked, _)| *asked == question) {
            log.answers.push((question, found));
        }
        Ok(values)
    }

    fn now(&self) -> Timestamp {
        Timestamp::now() + self.skew
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        digest::fill_random(bytes);
    }
}
