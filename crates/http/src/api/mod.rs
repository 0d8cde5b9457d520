//! `/api/v1`: administration as JSON. The handlers' annotations are its OpenAPI document.

mod access;
mod backup;
mod cluster;
mod explain;
mod history;
mod queues;
mod resources;
mod trace;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::routing::get;
use axum::{Json, Router, middleware};
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Port;
use crate::failure::Failure;
pub use backup::MAX_BACKUPS;

pub const PREFIX: &str = "/api/v1";

/// Room for tens of thousands of queues in one `apply`.
pub const MAX_BODY_BYTES: usize = 16 << 20;

#[derive(OpenApi)]
#[openapi(
    info(title = "topicmesh", description = "Administration of a topicmesh broker."),
    servers((url = "/api/v1")),
    security(("token" = []), ("password" = []), ()),
    components(schemas(topicmesh_resource::Problem)),
)]
struct Document;

pub fn router(port: &Arc<Port>) -> Router<Arc<Port>> {
    let (router, mut document) = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(resources::export))
        .routes(routes!(resources::apply))
        .routes(routes!(queues::list, queues::create))
        .routes(routes!(queues::show, queues::delete))
        .routes(routes!(queues::browse, queues::purge))
        .routes(routes!(queues::redrive))
        .routes(routes!(queues::subscribe, queues::unsubscribe))
        .routes(routes!(trace::trace))
        .routes(routes!(explain::explain))
        .routes(routes!(history::last_values, history::delete_values))
        .routes(routes!(history::replay))
        .routes(routes!(backup::download))
        .routes(routes!(cluster::status))
        .routes(routes!(cluster::add))
        .routes(routes!(cluster::remove))
        .split_for_parts();

    let components = document.components.get_or_insert_default();
    for (name, scheme) in [
        ("token", HttpAuthScheme::Bearer),
        ("password", HttpAuthScheme::Basic),
    ] {
        components.add_security_scheme(name, SecurityScheme::Http(Http::new(scheme)));
    }
    router
        .route_layer(middleware::from_fn_with_state(port.clone(), access::guard))
        .route("/openapi.json", get(async || Json(document)))
        .method_not_allowed_fallback(async || Failure::Method)
        .fallback(async || Failure::Path)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

/// What clients may use outside the API, anonymous ones too.
pub fn messaging(port: &Arc<Port>) -> Router<Arc<Port>> {
    let guard = middleware::from_fn_with_state(port.clone(), access::guard);
    Router::new()
        .route("/cache", get(history::last_values))
        .route_layer(guard)
}
