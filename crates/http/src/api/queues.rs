//! One queue at a time.

use std::num::NonZeroUsize;

use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::{Extension, Json};
use serde::Deserialize;
use topicmesh_broker::Admin;
use topicmesh_resource::{
    Page, Purged, Queue, QueueStatus, QueueSubscription, QueuedMessage, Redriven,
};
use topicmesh_selector::Selector;
use utoipa::IntoParams;

use super::Failure;

const DEFAULT_PAGE: usize = 100;
const LONGEST_PAGE: usize = 1000;

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Named {
    /// The queue's name as one segment, so with `/` as `%2F` and `#` as `%23`.
    pub name: String,
}

impl<S: Send + Sync> FromRequestParts<S> for Named {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        let Path(name) = Path::from_request_parts(parts, state).await?;
        Ok(Self { name })
    }
}

/// Unknown parameters are refused, or a misspelled `vpn` would hit another VPN's queue.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Place {
    /// The VPN, if not the caller's own.
    vpn: Option<String>,
}

/// The caller, within the VPN that the query names.
pub struct Within(Admin);

impl<S: Send + Sync> FromRequestParts<S> for Within {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        let Query(Place { vpn }) = Query::try_from_uri(&parts.uri)?;
        let admin = parts
            .extensions
            .remove::<Admin>()
            .expect("the guard has run");
        Ok(Self(admin.within(vpn)))
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Subscribing {
    /// The VPN, if not the caller's own.
    vpn: Option<String>,
    /// A filter, or with a leading `!` an exception.
    #[param(value_type = String)]
    filter: QueueSubscription,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// The VPN, if not the caller's own.
    vpn: Option<String>,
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
    /// The VPN, if not the caller's own.
    vpn: Option<String>,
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
    Extension(admin): Extension<Admin>,
    listing: Result<Query<Listing>, QueryRejection>,
) -> Result<Json<Page<QueueStatus>>, Failure> {
    let Listing {
        vpn,
        after,
        limit,
        all,
    } = listing?.0;
    let admin = admin.within(vpn);
    Ok(Json(admin.queues(after, page_length(limit), all).await?))
}

/// Create a queue that does not exist yet.
#[utoipa::path(
    post, path = "/queues", tag = "queues", params(Place), request_body = Queue,
    responses((status = CREATED, description = "All of its settings", body = Queue), Failure),
)]
pub async fn create(
    Within(admin): Within,
    queue: Result<Json<Queue>, JsonRejection>,
) -> Result<(StatusCode, Json<Queue>), Failure> {
    let queue = admin.create_queue(queue?.0).await?;
    Ok((StatusCode::CREATED, Json(queue)))
}

/// Get a queue's settings and counts.
#[utoipa::path(
    get, path = "/queues/{name}", tag = "queues", params(Named, Place),
    responses((status = OK, description = "The queue", body = QueueStatus), Failure),
)]
pub async fn show(
    Within(admin): Within,
    Named { name }: Named,
) -> Result<Json<QueueStatus>, Failure> {
    Ok(Json(admin.queue(name).await?))
}

/// Delete a queue, with its messages.
#[utoipa::path(
    delete, path = "/queues/{name}", tag = "queues", params(Named, Place),
    responses((status = NO_CONTENT, description = "It is gone"), Failure),
)]
pub async fn delete(Within(admin): Within, Named { name }: Named) -> Result<StatusCode, Failure> {
    admin.delete_queue(name).await?;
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
    Extension(admin): Extension<Admin>,
    Named { name }: Named,
    browsing: Result<Query<Browsing>, QueryRejection>,
) -> Result<Json<Page<QueuedMessage>>, Failure> {
    let Query(browsing) = browsing?;
    let admin = admin.within(browsing.vpn);
    let selector = browsing.selector.as_deref().map(Selector::parse);
    let limit = page_length(browsing.limit);
    let page = admin.browse(name, browsing.after, limit, selector.transpose()?);
    Ok(Json(page.await?))
}

/// Delete a queue's messages.
#[utoipa::path(
    delete, path = "/queues/{name}/messages", tag = "queues", params(Named, Place),
    responses((status = OK, description = "How many there were", body = Purged), Failure),
)]
pub async fn purge(Within(admin): Within, Named { name }: Named) -> Result<Json<Purged>, Failure> {
    let messages = admin.purge(name).await?;
    Ok(Json(Purged { messages }))
}

/// Send dead messages back to the queues that they came from.
#[utoipa::path(
    post, path = "/queues/{name}/redrive", tag = "queues", params(Named, Place),
    responses((status = OK, description = "How many went", body = Redriven), Failure),
)]
pub async fn redrive(
    Within(admin): Within,
    Named { name }: Named,
) -> Result<Json<Redriven>, Failure> {
    Ok(Json(admin.redrive(name).await?))
}

/// Add a subscription to a queue.
#[utoipa::path(
    put, path = "/queues/{name}/subscriptions", tag = "queues", params(Named, Subscribing),
    responses((status = OK, description = "All of its settings", body = Queue), Failure),
)]
pub async fn subscribe(
    Extension(admin): Extension<Admin>,
    Named { name }: Named,
    subscribing: Result<Query<Subscribing>, QueryRejection>,
) -> Result<Json<Queue>, Failure> {
    let Subscribing { vpn, filter } = subscribing?.0;
    Ok(Json(admin.within(vpn).subscribe(name, filter).await?))
}

/// Remove a subscription from a queue.
#[utoipa::path(
    delete, path = "/queues/{name}/subscriptions", tag = "queues", params(Named, Subscribing),
    responses((status = OK, description = "All of its settings", body = Queue), Failure),
)]
pub async fn unsubscribe(
    Extension(admin): Extension<Admin>,
    Named { name }: Named,
    subscribing: Result<Query<Subscribing>, QueryRejection>,
) -> Result<Json<Queue>, Failure> {
    let Subscribing { vpn, filter } = subscribing?.0;
    Ok(Json(admin.within(vpn).unsubscribe(name, filter).await?))
}
