//! `GET /subscribe`: messages as server-sent events.

use std::io::Write;
use std::mem;
use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, header};
use axum::response::{IntoResponse, Response};
use bumpalo::Bump;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::mpsc::Sender;
use tokio::time::timeout;
use topicmesh_broker::{Arrivals, CAUGHT_UP, Guest, Reading};
use topicmesh_message::{Message, Property};
use topicmesh_resource::{LONGEST_CONFLATION, Since, Span};
use topicmesh_rest::Error;
use topicmesh_topic::{Subscription, Syntax};

use super::budget::STRIDE;
use super::{Call, download};
use crate::failure::Failure;

const MAX_FILTERS: usize = 256;
/// How many times longer than other readers a subscriber may stall, since it loses more by ending.
const STALL: u32 = 6;
const LAST_EVENT_ID: &str = "last-event-id";
/// Within the time after which common proxies drop a silent connection.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const SHORTEST_KEEP_ALIVE: Duration = Duration::from_millis(100);
const LONGEST_KEEP_ALIVE: Duration = Duration::from_secs(300);

pub async fn subscribe(mut call: Call<'_>) -> Result<Response, Failure> {
    let query = &mut call.query;
    let (filters, replay) = (query.take_all("filter"), query.take("replay")?);
    let reading = Reading {
        selector: query.take("selector")?,
        last_values: query.take("last_values")?.unwrap_or(true),
        replay: resume(replay, &call.head.headers)?,
        conflation: query.take_time("conflate", Duration::from_millis(1)..=LONGEST_CONFLATION)?,
    };
    let keep_alive = query.take_time("keep_alive", SHORTEST_KEEP_ALIVE..=LONGEST_KEEP_ALIVE)?;
    query.finish()?;
    check(&filters, &reading)?;

    let guest = call.admin.visit(&call.client_name())?;
    guest.subscribe(CAUGHT_UP, Reading::default()).await?;
    for filter in &filters {
        guest.subscribe(filter, reading.clone()).await?;
    }
    let (sender, events) = download::pipe();
    let keep_alive = keep_alive.unwrap_or(KEEP_ALIVE);
    let patience = call.port.downloads.patience * STALL;
    let reason = tokio::spawn(async move {
        tokio::select! {
            reason = relay(&guest, &sender, keep_alive, patience) => reason,
            () = sender.closed() => String::new(),
        }
    });
    let end = async {
        let mut event = Vec::new();
        write_notice("end", &json!({ "error": reason.await.ok() }), &mut event);
        event
    };
    let start = stream::iter([b": subscribed\n\n".to_vec()]);
    let events = start.chain(events).chain(stream::once(end));
    let headers = [
        (header::CONTENT_TYPE, "text/event-stream"),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // Or nginx would hold events back.
        (HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    Ok((headers, download::body(events)).into_response())
}

/// A client that reconnects by itself asks for the same replay again, and says how far it came.
fn resume(replay: Option<Since>, headers: &HeaderMap) -> Result<Option<Since>, Error> {
    let Some(id) = replay.and(headers.get(LAST_EVENT_ID)) else {
        return Ok(replay);
    };
    match id.to_str().unwrap_or_default().parse() {
        Ok(position) => Ok(Some(Since::After(position))),
        Err(_) => Err(Error::value(LAST_EVENT_ID, "the id of a replayed event")),
    }
}

fn check(filters: &[String], reading: &Reading) -> Result<(), Failure> {
    if !(1..=MAX_FILTERS).contains(&filters.len()) {
        return Err(Failure::bad(format_args!(
            "give from 1 to {MAX_FILTERS} of the parameter `filter`, as in ?filter=orders/%3E"
        )));
    }
    if reading.replay.is_some() && filters.len() > 1 {
        return Err(Failure::bad(
            "a replay takes one `filter`, because a stream resumes from one position",
        ));
    }
    for filter in filters {
        Subscription::parse(filter, Syntax::Native)?;
    }
    Ok(())
}

/// Returns why the stream ends. A slow reader's backlog stays with the broker, which bounds it.
async fn relay(
    guest: &Guest,
    reader: &Sender<Vec<u8>>,
    keep_alive: Duration,
    patience: Duration,
) -> String {
    loop {
        let parts = match timeout(keep_alive, guest.receive()).await {
            Ok(Ok(arrivals)) => events_of(&arrivals),
            Ok(Err(ended)) => return ended.to_string(),
            Err(_) => vec![b": keep-alive\n\n".to_vec()],
        };
        for part in parts {
            if reader.send_timeout(part, patience).await.is_err() {
                return format!("slow subscriber: it read nothing for {}", Span(patience));
            }
        }
    }
}

/// In parts of whole events, so that the stream can end after any of them.
fn events_of(arrivals: &Arrivals) -> Vec<Vec<u8>> {
    let (arena, mut parts, mut part) = (Bump::new(), Vec::new(), Vec::new());
    for (message, _) in arrivals.iter(&arena) {
        if part.len() >= STRIDE {
            parts.push(mem::take(&mut part));
        }
        write_message(&message, &mut part);
    }
    parts.push(part);
    parts
}

/// JSON holds no line break, so no message can end its event or begin another.
fn write_message(message: &Message<'_>, out: &mut Vec<u8>) {
    if message.topic.as_str() == CAUGHT_UP {
        let filter = String::from_utf8_lossy(message.payload);
        return write_notice("caught-up", &json!({ "filter": filter }), out);
    }
    if let Some(position) = position(message) {
        _ = writeln!(out, "id: {position}");
    }
    out.extend_from_slice(b"data: ");
    topicmesh_rest::write_json(message, None, out);
    out.extend_from_slice(b"\n\n");
}

fn position(message: &Message<'_>) -> Option<u64> {
    let mut properties = message.properties.iter();
    properties.find_map(|property| match *property {
        Property::Position(position) => Some(position),
        _ => None,
    })
}

fn write_notice(name: &str, data: &Value, out: &mut Vec<u8>) {
    _ = write!(out, "event: {name}\ndata: {data}\n\n");
}
