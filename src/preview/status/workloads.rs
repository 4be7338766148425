//! Follows a workload down to its Pods.

use std::cmp::Reverse;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;

use super::ObjectRow;
use crate::cluster::expressions::{ObjectExpressions, judged};
use crate::cluster::pods::{self, Cause, Problem};
use crate::cluster::summary::{Metadata, RawObject, Summary};
use crate::cluster::{Api, ApiContext, ApiResource, Namespaces, ObjectRef, Query, RequestError};
use crate::json;

/// A DaemonSet can have thousands of Pods.
const MAX_CHILDREN: usize = 20;

/// An object as the cluster has it.
pub struct Live {
    reference: ObjectRef,
    metadata: Metadata,
    pub summary: Summary,
    pub tree: Value,
}

impl Live {
    pub fn parse(
        resource: &Arc<ApiResource>,
        body: &[u8],
        expressions: Option<&ObjectExpressions>,
    ) -> serde_json::Result<Self> {
        let raw = RawObject::parse(body)?;
        let summary = judged(raw.summary(resource), expressions, resource, &raw);
        let reference = ObjectRef::new(resource.clone(), &raw.metadata.namespace, &raw.metadata.name);
        Ok(Self { reference, metadata: raw.metadata, summary, tree: serde_json::from_slice(body)? })
    }

    fn row(&self) -> ObjectRow {
        let mut row = ObjectRow {
            health: Some(self.summary.health.health),
            message: self.summary.health.cause().unwrap_or_default().into(),
            ..ObjectRow::naming(&self.reference)
        };
        if self.reference.resource.is("", "Pod") {
            row.advice = Problem::of(&json::bytes(&self.tree)).map(|problem| problem.cause).map(Cause::advice);
            let lists =
                ["initContainerStatuses", "containerStatuses"].map(|list| json::items(&self.tree["status"][list]));
            let counts = lists.into_iter().flatten().filter_map(|container| container["restartCount"].as_u64());
            row.restarts = Some(counts.fold(0, u64::saturating_add)).filter(|restarts| *restarts > 0);
        }
        row
    }

    /// A Deployment keeps the ReplicaSets of its last ten templates, which only bury the one that has Pods.
    fn is_retired(&self) -> bool {
        let has_no_replicas = |part: &str| self.tree[part]["replicas"].as_i64().unwrap_or(0) == 0;
        self.reference.resource.is("apps", "ReplicaSet") && has_no_replicas("spec") && has_no_replicas("status")
    }
}

/// The object's row, with those of all its descendants.
pub fn tree(api: &Api, live: Live) -> BoxFuture<'_, ObjectRow> {
    async move {
        let mut row = live.row();
        let Some(query) = query_for_children(&live) else { return row };
        match children(api, &live, &query).await {
            Ok((children, total)) => {
                row.more_children = Some(total - children.len()).filter(|more| *more > 0);
                for child in children {
                    row.children.push(tree(api, child).await);
                }
            }
            Err(error) => row.unreadable = Some(error.to_string()),
        }
        row
    }
    .boxed()
}

fn query_for_children(parent: &Live) -> Option<Query> {
    let ObjectRef { resource, namespace, .. } = &parent.reference;
    let selector = || pods::selector(&json::bytes(&parent.tree));
    let (api_version, kind, selector) = match (resource.group(), resource.kind.as_str()) {
        ("apps", "Deployment") => ("apps/v1", "ReplicaSet", selector()?),
        ("apps", "ReplicaSet" | "StatefulSet" | "DaemonSet") | ("batch", "Job") | ("", "ReplicationController") => {
            ("v1", "Pod", selector()?)
        }
        // A CronJob has no selector, and knows its Jobs only by their ownerReferences.
        ("batch", "CronJob") => ("batch/v1", "Job", String::new()),
        _ => return None,
    };
    let all = Query::all(ApiResource::well_known(api_version, kind), Namespaces::One(namespace.clone()));
    Some(Query { selector, ..all })
}

/// The least healthy children, and the number of all.
async fn children(api: &Api, parent: &Live, query: &Query) -> Result<(Vec<Live>, usize), RequestError> {
    let mut kept: Vec<Live> = Vec::new();
    let mut total = 0;
    let mut add = |body: &[u8]| {
        let is_owned = |child: Metadata| child.owner_references.iter().any(|owner| owner.uid == parent.metadata.uid);
        if Metadata::of(body).is_ok_and(is_owned)
            && let Ok(child) = Live::parse(&query.resource, body, None)
            && !child.is_retired()
        {
            total += 1;
            kept.push(child);
            kept.sort_by_key(|child| Reverse(child.summary.health.health));
            kept.truncate(MAX_CHILDREN);
        }
    };
    api.list(query, &mut add).await.context(&format!("list the {}s of", query.resource.kind), &parent.reference)?;
    Ok((kept, total))
}
