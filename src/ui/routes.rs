//! The addresses of the pages and the assets.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum::{Router, middleware};
use http::{HeaderMap, StatusCode, header};
use tera::Context;

use super::access::{self, Access};
use super::fleet::{Filter, FleetPage, kind_id};
use super::release::{DiffPage, ReleasePage, RevisionPair};
use super::{App, live};
use crate::cluster::{ApiResource, ObjectRef, is_dns_label, is_dns_subdomain};

/// Stands in an address for the namespace of a cluster-scoped resource. No namespace can have this name.
const NO_NAMESPACE: &str = "-";

pub fn router(app: App, access: Access) -> Router {
    Router::new()
        .route("/", get(fleet))
        .route("/releases/{kind}/{namespace}/{name}", get(release))
        .route("/releases/{kind}/{namespace}/{name}/diff", get(diff))
        .route("/assets/app.css", asset("text/css; charset=utf-8", include_str!("assets/app.css")))
        .route("/assets/app.js", asset("text/javascript; charset=utf-8", include_str!("assets/app.js")))
        .route("/assets/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .fallback(async |State(app): State<Arc<App>>| not_found(&app))
        .layer(middleware::from_fn_with_state(Arc::new(access), access::guard))
        .with_state(Arc::new(app))
}

/// Each part is a DNS name, which needs no escaping.
pub fn release_path(resource: &ApiResource, namespace: &str, name: &str) -> String {
    let namespace = if namespace.is_empty() { NO_NAMESPACE } else { namespace };
    format!("/releases/{}/{namespace}/{name}", kind_id(resource))
}

type ReleasePath = Path<(String, String, String)>;

/// `None` if the path cannot name a resource of the kinds that are shown.
fn resolve(app: &App, Path((kind, namespace, name)): ReleasePath) -> Option<ObjectRef> {
    let resource = app.scope.kinds.iter().find(|resource| kind_id(resource) == kind)?;
    let is_namespace = if resource.namespaced { is_dns_label(&namespace) } else { namespace == NO_NAMESPACE };
    (is_namespace && is_dns_subdomain(&name)).then(|| ObjectRef::new(resource.clone(), &namespace, &name))
}

async fn fleet(State(app): State<Arc<App>>, Query(filter): Query<Filter>, headers: HeaderMap) -> Response {
    let page = FleetPage::new(&app, filter);
    live::respond(app, page, &headers).await
}

async fn release(State(app): State<Arc<App>>, path: ReleasePath, headers: HeaderMap) -> Response {
    let Some(resource) = resolve(&app, path) else { return not_found(&app) };
    let page = ReleasePage::new(&app, resource);
    live::respond(app, page, &headers).await
}

async fn diff(
    State(app): State<Arc<App>>,
    path: ReleasePath,
    Query(pair): Query<RevisionPair>,
    headers: HeaderMap,
) -> Response {
    let Some(resource) = resolve(&app, path) else { return not_found(&app) };
    let page = DiffPage::new(&app, resource, pair);
    live::respond(app, page, &headers).await
}

fn asset(content_type: &'static str, text: &'static str) -> MethodRouter<Arc<App>> {
    get(move || std::future::ready(([(header::CONTENT_TYPE, content_type)], text)))
}

fn not_found(app: &App) -> Response {
    (StatusCode::NOT_FOUND, app.templates.render("not_found.html", &Context::new())).into_response()
}
