//! All of a broker's resources at once.

use axum::extract::Query;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::{Extension, Json};
use serde::Deserialize;
use topicmesh_broker::Admin;
use topicmesh_resource::{Applied, Resources, Source};
use utoipa::IntoParams;

use super::Failure;

/// Get the resources without their secrets, in the form that `/apply` takes.
#[utoipa::path(
    get, path = "/resources", tag = "resources",
    responses((status = OK, description = "The resources", body = Resources), Failure),
)]
pub async fn export(Extension(admin): Extension<Admin>) -> Result<Json<Resources>, Failure> {
    Ok(Json(admin.export().await?))
}

/// Unknown parameters are refused, or a misspelled `dry_run` would be a real one.
#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Manner {
    /// Say what would change, and change nothing.
    dry_run: bool,
    /// Also delete every resource that is not in the body, with its stored messages.
    prune: bool,
}

/// Create and update resources, all or nothing.
#[utoipa::path(
    post, path = "/apply", tag = "resources", params(Manner), request_body = Resources,
    responses((status = OK, description = "What changed", body = Applied), Failure),
)]
pub async fn apply(
    Extension(admin): Extension<Admin>,
    manner: Result<Query<Manner>, QueryRejection>,
    wanted: Result<Json<Resources>, JsonRejection>,
) -> Result<Json<Applied>, Failure> {
    let Manner { dry_run, prune } = manner?.0;
    Ok(Json(
        admin.apply(wanted?.0, Source::Api, prune, dry_run).await?,
    ))
}
