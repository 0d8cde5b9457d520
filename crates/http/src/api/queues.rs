//! One queue at a time.

use std::num::NonZeroUsize;
use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::Deserialize;
use topicmesh_resource::{Page, Purged, Queue, QueueStatus, QueuedMessage, Redriven};
use topicmesh_selector::Selector;
use utoipa::IntoParams;

use super::Failure;
use crate::Port;

const DEFAULT_PAGE: usize = 100;
const LONGEST_PAGE: usize = 1000;

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Named {
    /// The queue's name as one segment, so with `/` as `%2F` and `#` as `%23`.
    name: String,
}

impl<S: Send + Sync> FromRequestParts<S> for Named {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        let Path(name) = Path::from_request_parts(parts, state).await?;
        Ok(Self { name })
    }
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// The `next` of the page before.
    after: Option<String>,
    /// The most queues on the page: 100 by default, and never over 1,000.
    #[param(value_type = Option<usize>, minimum = 1)]
    limit: Option<NonZeroUsize>,
    /// Include the queues that the broker keeps for clients.
    all: bool,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Browsing {
    /// The `next` of the page before, or the id of any message.
    after: Option<u64>,
    /// The most messages on the page: 100 by default, and never over 1,000.
    #[param(value_type = Option<usize>, minimum = 1)]
    limit: Option<NonZeroUsize>,
    /// A JMS selector that the messages must meet.
    selector: Option<String>,
}

fn page_length(limit: Option<NonZeroUsize>) -> usize {
    limit.map_or(DEFAULT_PAGE, |limit| limit.get().min(LONGEST_PAGE))
}

/// List queues by name.
#[utoipa::path(
    get, path = "/queues", tag = "queues", params(Listing),
    responses((status = OK, description = "A page of queues", body = Page<QueueStatus>), Failure),
)]
pub async fn list(
    State(port): State<Arc<Port>>,
    listing: Result<Query<Listing>, QueryRejection>,
) -> Result<Json<Page<QueueStatus>>, Failure> {
    let (Listing { after, limit, all }, admin) = (listing?.0, port.broker.admin());
    Ok(Json(admin.queues(after, page_length(limit), all).await?))
}

/// Create a queue that does not exist yet.
#[utoipa::path(
    post, path = "/queues", tag = "queues", request_body = Queue,
    responses((status = CREATED, description = "All of its settings", body = Queue), Failure),
)]
pub async fn create(
    State(port): State<Arc<Port>>,
    queue: Result<Json<Queue>, JsonRejection>,
) -> Result<(StatusCode, Json<Queue>), Failure> {
    let Json(queue) = queue?;
    port.broker.admin().create_queue(queue.clone()).await?;
    Ok((StatusCode::CREATED, Json(queue)))
}

/// Get a queue's settings and counts.
#[utoipa::path(
    get, path = "/queues/{name}", tag = "queues", params(Named),
    responses((status = OK, description = "The queue", body = QueueStatus), Failure),
)]
pub async fn show(
    State(port): State<Arc<Port>>,
    Named { name }: Named,
) -> Result<Json<QueueStatus>, Failure> {
    Ok(Json(port.broker.admin().queue(name).await?))
}

/// Delete a queue, with its messages.
#[utoipa::path(
    delete, path = "/queues/{name}", tag = "queues", params(Named),
    responses((status = NO_CONTENT, description = "It is gone"), Failure),
)]
pub async fn delete(
    State(port): State<Arc<Port>>,
    Named { name }: Named,
) -> Result<StatusCode, Failure> {
    port.broker.admin().delete_queue(name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Read a queue's messages, oldest first, and leave them there.
#[utoipa::path(
    get, path = "/queues/{name}/messages", tag = "queues", params(Named, Browsing),
    responses(
        (status = OK, description = "A page of messages", body = Page<QueuedMessage>),
        Failure,
    ),
)]
pub async fn browse(
    State(port): State<Arc<Port>>,
    Named { name }: Named,
    browsing: Result<Query<Browsing>, QueryRejection>,
) -> Result<Json<Page<QueuedMessage>>, Failure> {
    let (Query(browsing), admin) = (browsing?, port.broker.admin());
    let selector = browsing.selector.as_deref().map(Selector::parse);
    let limit = page_length(browsing.limit);
    let page = admin.browse(name, browsing.after, limit, selector.transpose()?);
    Ok(Json(page.await?))
}

/// Delete a queue's messages.
#[utoipa::path(
    delete, path = "/queues/{name}/messages", tag = "queues", params(Named),
    responses((status = OK, description = "How many there were", body = Purged), Failure),
)]
pub async fn purge(
    State(port): State<Arc<Port>>,
    Named { name }: Named,
) -> Result<Json<Purged>, Failure> {
    let messages = port.broker.admin().purge(name).await?;
    Ok(Json(Purged { messages }))
}

/// Send dead messages back to the queues that they came from.
#[utoipa::path(
    post, path = "/queues/{name}/redrive", tag = "queues", params(Named),
    responses((status = OK, description = "How many went", body = Redriven), Failure),
)]
pub async fn redrive(
    State(port): State<Arc<Port>>,
    Named { name }: Named,
) -> Result<Json<Redriven>, Failure> {
    Ok(Json(port.broker.admin().redrive(name).await?))
}
