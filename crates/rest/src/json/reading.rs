use std::borrow::Cow;
use std::time::Duration;

use bumpalo::Bump;
use bumpalo::collections::Vec as BumpVec;
use data_encoding::BASE64;
use serde::Deserialize;
use serde::de::IgnoredAny;
use topicmesh_message::{Message, Mode, Property};
use topicmesh_topic::Topic;

use super::properties::Properties;
use crate::error::Error;
use crate::field;

/// A string that stays where it is, unless it has escapes.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Unknown fields are refused, or a misspelled `payload` would publish an empty message.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a message as an object")]
struct Line<'a> {
    #[serde(borrow)]
    topic: Option<Text<'a>>,
    queue: Option<Text<'a>>,
    payload: Option<Text<'a>>,
    payload_base64: Option<Text<'a>>,
    delivery_mode: Option<Text<'a>>,
    retain: Option<bool>,
    content_type: Option<Text<'a>>,
    content_encoding: Option<Text<'a>>,
    ttl_ms: Option<u64>,
    reply_to: Option<Text<'a>>,
    correlation_id: Option<Text<'a>>,
    correlation_id_base64: Option<Text<'a>>,
    message_id: Option<Text<'a>>,
    timestamp_ms: Option<u64>,
    subject: Option<Text<'a>>,
    priority: Option<u64>,
    partition_key: Option<Text<'a>>,
    delay_ms: Option<u64>,
    idempotency_key: Option<Text<'a>>,
    properties: Option<Properties<'a>>,
    // What the broker says of a message that it gives out.
    id: IgnoredAny,
    stored_at: IgnoredAny,
    expires_at: IgnoredAny,
    delivery_count: IgnoredAny,
    dead: IgnoredAny,
    receipt: IgnoredAny,
}

/// The message that one line of JSON describes. It is persistent unless it says otherwise.
pub fn read_json<'a>(line: &'a [u8], arena: &'a Bump) -> Result<Message<'a>, Error> {
    // Serde would take an array for the fields in their order.
    if !line.trim_ascii_start().starts_with(b"{") {
        return Err(Error::Json("it must be a JSON object".into()));
    }
    let line: Line<'a> = serde_json::from_slice(line).map_err(|error| {
        let text = error.to_string();
        let cause = text.rsplit_once(" at line ").map_or(&*text, |it| it.0);
        Error::Json(format!("{cause}, at column {}", error.column()))
    })?;
    let keep = |text: Option<Text<'a>>| text.map(|text| text.keep(arena));
    let topic = match (keep(line.topic), keep(line.queue)) {
        (Some(topic), None) => topic_in(topic, "topic")?,
        (None, Some(queue)) => field::queue_topic(queue, "queue", arena)?,
        _ => return Err(Error::Either("topic", "queue")),
    };
    let is_bare_text = line.payload.is_some() && line.content_type.is_none();
    let payload = bytes(
        ("payload", line.payload),
        ("payload_base64", line.payload_base64),
        arena,
    )?;
    let correlation_id = bytes(
        ("correlation_id", line.correlation_id),
        ("correlation_id_base64", line.correlation_id_base64),
        arena,
    )?;
    let (mode, mark) = match line.delivery_mode {
        Some(name) => field::mode(name.0.as_bytes(), "delivery_mode")?,
        None => (Mode::Persistent, None),
    };
    let reply_to = keep(line.reply_to).map(|topic| topic_in(topic, "reply_to"));
    let priority = line
        .priority
        .map(|it| field::priority(Some(it), "priority"));
    let key = keep(line.idempotency_key).map(|it| field::idempotency_key(it, "idempotency_key"));
    let standard = [
        mark,
        keep(line.content_type).map(Property::ContentType),
        keep(line.content_encoding).map(Property::ContentEncoding),
        line.ttl_ms.and_then(field::time_to_live),
        reply_to.transpose()?.map(Property::ReplyTo),
        correlation_id.map(Property::CorrelationId),
        keep(line.message_id).map(Property::Label),
        line.timestamp_ms.map(Property::Timestamp),
        keep(line.subject).map(Property::Subject),
        priority.transpose()?,
        keep(line.partition_key).map(Property::PartitionKey),
        line.delay_ms
            .map(Duration::from_millis)
            .map(Property::Delay),
        key.transpose()?,
    ];
    let mut properties = BumpVec::from_iter_in(standard.into_iter().flatten(), arena);
    let payload = payload.unwrap_or_default();
    if is_bare_text || topicmesh_message::is_text(&properties, payload) {
        properties.push(Property::Text(true));
    }
    for property in line.properties.into_iter().flat_map(|it| it.read(arena)) {
        properties.push(property?);
    }
    let (properties, retain) = (properties.into_bump_slice(), line.retain == Some(true));
    Ok(field::message(topic, payload, properties, mode, retain))
}

impl<'a> Text<'a> {
    pub fn keep(self, arena: &'a Bump) -> &'a str {
        match self.0 {
            Cow::Borrowed(text) => text,
            Cow::Owned(text) => arena.alloc_str(&text),
        }
    }
}

fn topic_in<'a>(text: &'a str, place: &'static str) -> Result<Topic<'a>, Error> {
    Topic::new(text).map_err(|why| Error::Topic(place, why))
}

/// From whichever of two named fields is there.
fn bytes<'a>(
    plain: (&'static str, Option<Text<'a>>),
    base64: (&'static str, Option<Text<'a>>),
    arena: &'a Bump,
) -> Result<Option<&'a [u8]>, Error> {
    match (plain.1, base64.1) {
        (text, None) => Ok(text.map(|text| text.keep(arena).as_bytes())),
        (None, Some(text)) => match BASE64.decode(text.0.as_bytes()) {
            Ok(bytes) => Ok(Some(arena.alloc_slice_copy(&bytes))),
            Err(_) => Err(Error::value(base64.0, "Base64, with padding")),
        },
        (Some(_), Some(_)) => Err(Error::Either(plain.0, base64.0)),
    }
}
