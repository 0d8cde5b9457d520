//! The events that share a trace id.

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::Deserialize;
use topicmesh_broker::{Admin, TraceId};
use topicmesh_resource::Trace;
use topicmesh_topic::Filter;
use utoipa::IntoParams;

use super::Failure;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Scope {
    /// Which topics to search, in native syntax. The default is `>`.
    filter: Option<String>,
    /// The VPN, if not the caller's own.
    vpn: Option<String>,
}

/// Get the tree of the logged and cached events that share a trace id.
#[utoipa::path(
    get, path = "/trace/{id}", tag = "history",
    params(("id" = String, Path, description = "A W3C trace id, or a topic level"), Scope),
    responses((status = OK, description = "The events", body = Trace), Failure),
)]
pub async fn trace(
    Extension(admin): Extension<Admin>,
    id: Result<Path<String>, PathRejection>,
    scope: Result<Query<Scope>, QueryRejection>,
) -> Result<Json<Trace>, Failure> {
    let (Path(id), Scope { filter, vpn }) = (id?, scope?.0);
    let id = id.parse::<TraceId>();
    let id = id.map_err(|why| Failure::Unreadable(StatusCode::BAD_REQUEST, why.to_string()))?;
    let filter = Filter::native(filter.as_deref().unwrap_or(">"))?.into_owned();
    Ok(Json(admin.within(vpn).trace(id, filter).await?))
}
