//! Asks the API server who holds a token, and whether they may read `/metrics`.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use futures::future::BoxFuture;
use http::StatusCode;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Api, ApiError, ApiResource, ObjectRef, Write};
use crate::digest::Digest;
use crate::json;
use crate::sync::lock;
use crate::telemetry::server::Guard;

/// How long a yes is remembered, so that scrapes don't each cost two requests.
const REMEMBERED: Duration = Duration::from_secs(60);

pub struct Reviewer {
    api: Api,
    admitted: Mutex<HashMap<Digest, Instant>>,
}

impl Reviewer {
    pub fn new(api: Api) -> Self {
        Self { api, admitted: Mutex::default() }
    }

    async fn review(&self, token: &str) -> Result<StatusCode, ApiError> {
        let identity = self.ask("authentication.k8s.io/v1", "TokenReview", json!({"token": token})).await?;
        if identity["authenticated"] != true {
            return Ok(StatusCode::UNAUTHORIZED);
        }
        let user = &identity["user"];
        let question = json!({
            "user": user["username"], "uid": user["uid"], "groups": user["groups"], "extra": user["extra"],
            "nonResourceAttributes": {"path": "/metrics", "verb": "get"},
        });
        let access = self.ask("authorization.k8s.io/v1", "SubjectAccessReview", question).await?;
        Ok(if access["allowed"] == true { StatusCode::OK } else { StatusCode::FORBIDDEN })
    }

    async fn ask(&self, api_version: &str, kind: &str, spec: Value) -> Result<Value, ApiError> {
        let reply = self
            .api
            .create(
                &ObjectRef::new(ApiResource::well_known_cluster_scoped(api_version, kind), "", ""),
                json::bytes(&json!({"spec": spec})),
                Write::Real,
            )
            .await?;
        Ok(serde_json::from_slice::<Value>(&reply)?["status"].clone())
    }
}

impl Guard for Reviewer {
    fn admit(&self, token: String) -> BoxFuture<'_, StatusCode> {
        Box::pin(async move {
            let key = Digest::of([&token]);
            if lock(&self.admitted).get(&key).is_some_and(|at| at.elapsed() < REMEMBERED) {
                return StatusCode::OK;
            }
            let answer = self.review(&token).await.unwrap_or_else(|error| {
                tracing::error!(%error, "Cannot review a request for metrics");
                StatusCode::INTERNAL_SERVER_ERROR
            });
            if answer == StatusCode::OK {
                let mut admitted = lock(&self.admitted);
                admitted.retain(|_, at| at.elapsed() < REMEMBERED);
                admitted.insert(key, Instant::now());
            }
            answer
        })
    }
}
