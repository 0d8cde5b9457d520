//! A cluster and its members.

use axum::extract::Path;
use axum::extract::rejection::{JsonRejection, PathRejection};
use axum::{Extension, Json};
use topicmesh_broker::Admin;
use topicmesh_resource::{ClusterStatus, NewMember};

use super::Failure;

/// Get each member's role, lag and problem, as the leader sees them.
#[utoipa::path(
    get, path = "/cluster", tag = "cluster", operation_id = "cluster_status",
    responses((status = OK, description = "The cluster", body = ClusterStatus), Failure),
)]
pub async fn status(Extension(admin): Extension<Admin>) -> Result<Json<ClusterStatus>, Failure> {
    Ok(Json(admin.cluster_status()?))
}

/// Add a member that is running with an empty data directory. It votes once it has caught up.
#[utoipa::path(
    post, path = "/cluster/members", tag = "cluster", operation_id = "add_member", request_body = NewMember,
    responses((status = OK, description = "The cluster now", body = ClusterStatus), Failure),
)]
pub async fn add(
    Extension(admin): Extension<Admin>,
    new: Result<Json<NewMember>, JsonRejection>,
) -> Result<Json<ClusterStatus>, Failure> {
    Ok(Json(admin.add_member(new?.0).await?))
}

/// Remove a member, unless the rest would be without a majority.
#[utoipa::path(
    delete, path = "/cluster/members/{name}", tag = "cluster", operation_id = "remove_member",
    params(("name" = String, Path, description = "The member's name")),
    responses((status = OK, description = "The cluster now", body = ClusterStatus), Failure),
)]
pub async fn remove(
    Extension(admin): Extension<Admin>,
    name: Result<Path<String>, PathRejection>,
) -> Result<Json<ClusterStatus>, Failure> {
    Ok(Json(admin.remove_member(&name?.0).await?))
}
