//! `POST /TOPIC/...` and `POST /QUEUE/...`: one message, and perhaps the wait for its reply.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use bumpalo::Bump;
use tokio::time::timeout;
use topicmesh_broker::{AdminError, Arrivals};
use topicmesh_message::{Message, Property};
use topicmesh_rest::header::{REPLY_TO, REPLY_WAIT};
use topicmesh_rest::{self as rest, Error};
use topicmesh_topic::Topic;

use super::download::Download;
use super::upload::Content;
use super::{Call, spelling};
use crate::failure::Failure;

pub async fn publish(mut call: Call<'_>) -> Result<Response, Failure> {
    if !call.query.rest().is_empty() && !rest::names_event(call.head.uri.path()) {
        call.query.finish()?;
    }
    let wait = reply_wait(&call.head.headers)?;
    let limit = call.port.broker.settings().limits.max_message_size;
    let content = read(&mut call, limit).await?;
    if spelling::is_needed(&call.head.headers) {
        Box::pin(spelling::restore(&mut call.head)).await;
    }
    if let Some(wait) = wait {
        return Box::pin(request(call, content, wait)).await;
    }
    send(&call, content, None)?.await?;
    Ok(Response::default())
}

/// Reads a body that holds messages, and counts one that is too large as the broker would.
pub async fn read(call: &mut Call<'_>, limit: usize) -> Result<Content, Failure> {
    let content = call
        .upload
        .read(limit, &call.port.uploads, &call.admin)
        .await;
    if let Err(failure @ Failure::TooLarge(_)) = &content {
        let peer = Some(call.peer.address);
        call.port.broker.report("MESSAGE_TOO_LARGE", peer, failure);
    }
    content
}

fn reply_wait(headers: &HeaderMap) -> Result<Option<Duration>, Error> {
    let Some(value) = headers.get(REPLY_WAIT) else {
        return Ok(None);
    };
    if headers.contains_key(REPLY_TO) {
        return Err(Error::Either(REPLY_WAIT, REPLY_TO));
    }
    match value.to_str().unwrap_or_default() {
        text if text.eq_ignore_ascii_case("forever") => Ok(Some(Duration::MAX)),
        text => match text.parse() {
            Ok(millis) => Ok(Some(Duration::from_millis(millis))),
            Err(_) => Err(Error::value(
                REPLY_WAIT,
                "a whole number of milliseconds, or FOREVER",
            )),
        },
    }
}

/// The body's room is kept until the broker has stored its own copy.
fn send(
    Call {
        admin, head, query, ..
    }: &Call<'_>,
    content: Content,
    reply_to: Option<Topic<'_>>,
) -> Result<impl Future<Output = Result<(), AdminError>> + use<>, Error> {
    let (arena, Content { bytes, room }) = (Bump::new(), content);
    let topic = rest::topic_at(head.uri.path(), &arena)?;
    let topic = rest::with_fields(topic, query.rest(), &arena)?;
    let message = rest::read_message(topic, &head.headers, &bytes, &arena)?;
    let storing = match reply_to {
        None => admin.publish(&[message]),
        Some(inbox) => admin.publish(&[Message {
            properties: &[message.properties, &[Property::ReplyTo(inbox)]].concat(),
            ..message
        }]),
    };
    Ok(async move {
        let _room = room;
        storing.await
    })
}

/// Each request has an inbox of its own, so whatever comes there first is its reply.
async fn request(call: Call<'_>, content: Content, wait: Duration) -> Result<Response, Failure> {
    let guest = call.admin.visit(&call.client_name())?;
    let inbox = guest.open_inbox()?;
    send(&call, content, Some(Topic::new(&inbox)?))?.await?;
    let arrivals = timeout(wait, guest.receive()).await;
    let (mut headers, body) = first(&arrivals.map_err(|_| Failure::NoReply(wait))??);
    drop(guest);
    let download = Download::of(body.len(), &call.port.downloads, &call.admin).await?;
    // The replier chooses the media type, and must not get a page on the broker's origin by it.
    for (name, value) in [
        (
            header::CONTENT_SECURITY_POLICY,
            "sandbox; default-src 'none'",
        ),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
    Ok((headers, download.send(body, || {})).into_response())
}

fn first(arrivals: &Arrivals) -> (HeaderMap, Vec<u8>) {
    let (arena, mut headers) = (Bump::new(), HeaderMap::new());
    let (reply, _) = arrivals.iter(&arena).next().expect("some have arrived");
    rest::write_headers(&reply, &mut headers);
    (headers, reply.payload.into())
}
