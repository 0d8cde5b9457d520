//! Last values and replay.

use axum::body::Body;
use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::http::header;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use futures_util::stream;
use serde::Deserialize;
use topicmesh_broker::{Admin, AdminError, CacheReader};
use topicmesh_resource::{Replayed, Since, StoredMessage, Uncached};
use topicmesh_topic::Filter;
use utoipa::IntoParams;

use super::Failure;
use super::queues::Named;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Topics {
    /// In native syntax.
    filter: String,
    /// The VPN, if not the caller's own.
    vpn: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Replaying {
    /// In native syntax.
    filter: String,
    /// `start`, which is the default, an RFC 3339 time, an age such as `15m`, or a position.
    #[serde(default)]
    #[param(value_type = Option<String>)]
    since: Since,
    /// The VPN, if not the caller's own.
    vpn: Option<String>,
}

/// Get last values as lines of JSON, in order of topic. Also served at `/cache`.
#[utoipa::path(
    get, path = "/cache", tag = "history", params(Topics),
    responses(
        (status = OK, description = "A line for each", body = StoredMessage, content_type = "application/x-ndjson"),
        Failure,
    ),
)]
pub async fn last_values(
    Extension(admin): Extension<Admin>,
    topics: Result<Query<Topics>, QueryRejection>,
) -> Result<impl IntoResponse, Failure> {
    let Topics { filter, vpn } = topics?.0;
    let reader = admin
        .within(vpn)
        .last_values(Filter::native(&filter)?.into_owned())?;
    // An error breaks the connection, so that part of a snapshot cannot pass for all of it.
    let lines = Body::from_stream(stream::try_unfold(reader, next_lines));
    let headers = [
        (header::CONTENT_TYPE, "application/x-ndjson"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, lines))
}

async fn next_lines(mut reader: CacheReader) -> Result<Option<(Vec<u8>, CacheReader)>, AdminError> {
    let Some(page) = reader.next_page().await? else {
        return Ok(None);
    };
    let mut lines = Vec::new();
    for value in page {
        serde_json::to_writer(&mut lines, &value).expect("strings and numbers serialise");
        lines.push(b'\n');
    }
    Ok(Some((lines, reader)))
}

/// Delete last values. Subscribers get an empty message for each topic.
#[utoipa::path(
    delete, path = "/cache", tag = "history", params(Topics),
    responses((status = OK, description = "How many topics", body = Uncached), Failure),
)]
pub async fn delete_values(
    Extension(admin): Extension<Admin>,
    topics: Result<Query<Topics>, QueryRejection>,
) -> Result<Json<Uncached>, Failure> {
    let Topics { filter, vpn } = topics?.0;
    let filter = Filter::native(&filter)?.into_owned();
    Ok(Json(admin.within(vpn).delete_values(filter).await?))
}

/// Add to a queue what the replay logs have for a filter.
#[utoipa::path(
    post, path = "/queues/{name}/replay", tag = "history", params(Named, Replaying),
    responses((status = OK, description = "How many messages", body = Replayed), Failure),
)]
pub async fn replay(
    Extension(admin): Extension<Admin>,
    Named { name }: Named,
    replaying: Result<Query<Replaying>, QueryRejection>,
) -> Result<Json<Replayed>, Failure> {
    let Replaying { filter, since, vpn } = replaying?.0;
    let filter = Filter::native(&filter)?.into_owned();
    Ok(Json(
        admin.within(vpn).replay_into(name, filter, since).await?,
    ))
}
