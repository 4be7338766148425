//! Asks the API server who holds a token, and whether they may read `/metrics`.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use http::StatusCode;
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, UserInfo};
use k8s_openapi::api::authorization::v1::{NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::{Api, ApiError, ApiResource, ObjectRef, Write};
use crate::digest::Digest;
use crate::json;
use crate::sync::lock;

/// How long an allowed token is cached, so that a scrape does not cost two requests each time.
const CACHE_TTL: Duration = Duration::from_secs(60);

pub struct Reviewer {
    api: Api,
    /// When each token was last allowed, by its digest.
    allowed: Mutex<HashMap<Digest, Instant>>,
}

impl Reviewer {
    pub fn new(api: Api) -> Self {
        Self { api, allowed: Mutex::default() }
    }

    /// The HTTP status for a request for `/metrics` with this bearer token.
    pub async fn authorize(&self, token: String) -> StatusCode {
        let key = Digest::of([&token]);
        if lock(&self.allowed).get(&key).is_some_and(|at| at.elapsed() < CACHE_TTL) {
            return StatusCode::OK;
        }
        let status = self.review(token).await.unwrap_or_else(|error| {
            tracing::error!(%error, "Cannot review a request for metrics");
            StatusCode::INTERNAL_SERVER_ERROR
        });
        if status == StatusCode::OK {
            let mut allowed = lock(&self.allowed);
            allowed.retain(|_, at| at.elapsed() < CACHE_TTL);
            allowed.insert(key, Instant::now());
        }
        status
    }

    async fn review(&self, token: String) -> Result<StatusCode, ApiError> {
        let Some(user) = self.authenticate(token).await? else { return Ok(StatusCode::UNAUTHORIZED) };
        let spec = SubjectAccessReviewSpec {
            user: user.username,
            uid: user.uid,
            groups: user.groups,
            extra: user.extra,
            non_resource_attributes: Some(NonResourceAttributes {
                path: Some("/metrics".into()),
                verb: Some("get".into()),
            }),
            resource_attributes: None,
        };
        let review = self.submit(&SubjectAccessReview { spec, ..SubjectAccessReview::default() }).await?;
        Ok(if review.status.is_some_and(|status| status.allowed) { StatusCode::OK } else { StatusCode::FORBIDDEN })
    }

    /// `None` if the token is not valid.
    async fn authenticate(&self, token: String) -> Result<Option<UserInfo>, ApiError> {
        let spec = TokenReviewSpec { token: Some(token), audiences: None };
        let review = self.submit(&TokenReview { spec, ..TokenReview::default() }).await?;
        let status = review.status.unwrap_or_default();
        Ok((status.authenticated == Some(true)).then(|| status.user.unwrap_or_default()))
    }

    /// Creates a review, which the server returns with its answer in the status.
    async fn submit<R: k8s_openapi::Resource + Serialize + DeserializeOwned>(&self, review: &R) -> Result<R, ApiError> {
        let target = ObjectRef::new(ApiResource::well_known_cluster_scoped(R::API_VERSION, R::KIND), "", "");
        let reply = self.api.create(&target, json::bytes(review), Write::Real).await?;
        Ok(serde_json::from_slice(&reply)?)
    }
}
