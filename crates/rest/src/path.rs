//! Destinations as the paths that are posted to.

use bumpalo::Bump;
use percent_encoding::{AsciiSet, utf8_percent_encode};
use topicmesh_topic::{EVENT_PREFIX, Topic};

use crate::error::Error;
use crate::escape::{self, RESERVED};
use crate::field::queue_topic;

const TOPIC: &str = "/TOPIC/";
const QUEUE: &str = "/QUEUE/";
const IN_PATHS: &AsciiSet = &RESERVED.remove(b'/');

/// Whether a path names a topic or a queue.
#[inline]
pub fn is_destination(path: &str) -> bool {
    path.starts_with(TOPIC) || path.starts_with(QUEUE)
}

/// The topic that a post to `path` is published on. A `%2F` separates levels as `/` does.
pub fn topic_at<'a>(path: &'a str, arena: &'a Bump) -> Result<Topic<'a>, Error> {
    read(path.as_bytes(), "the path", arena)
}

/// Whether a path is an event's name, which takes fields as parameters.
pub fn names_event(path: &str) -> bool {
    topic_at(path, &Bump::new()).is_ok_and(|topic| topic.as_str().starts_with(EVENT_PREFIX))
}

/// An event's name, with values for its fields.
#[inline]
pub fn with_fields<'a>(
    name: Topic<'a>,
    fields: &[(String, String)],
    arena: &'a Bump,
) -> Result<Topic<'a>, Error> {
    if fields.is_empty() {
        return Ok(name);
    }
    let escaped = |text| utf8_percent_encode(text, RESERVED);
    let pairs = fields
        .iter()
        .map(|(field, value)| format!("{}={}", escaped(field), escaped(value)));
    let text = format!("{name}?{}", Vec::from_iter(pairs).join("&"));
    Topic::new(arena.alloc_str(&text)).map_err(|why| Error::Topic("the parameters", why))
}

/// The path that publishes on `topic`.
pub fn path_of(topic: Topic<'_>) -> String {
    let (prefix, name) = match topic.queue_name() {
        Some(name) => (QUEUE, name),
        None => (TOPIC, topic.as_str()),
    };
    // Clients resolve `..`, by which a reply address could lead its replier to any other path.
    let has_dots = topic.levels().any(|level| matches!(level, "." | ".."));
    let escaped = if has_dots { RESERVED } else { IN_PATHS };
    format!("{prefix}{}", utf8_percent_encode(name, escaped))
}

pub(crate) fn read<'a>(
    path: &'a [u8],
    place: &'static str,
    arena: &'a Bump,
) -> Result<Topic<'a>, Error> {
    let path = escape::text_of(path, place, arena)?;
    match (path.strip_prefix(TOPIC), path.strip_prefix(QUEUE)) {
        (Some(topic), _) => Topic::new(topic).map_err(|why| Error::Topic(place, why)),
        (_, Some(queue)) => queue_topic(queue, place, arena),
        _ => Err(Error::value(
            place,
            "/TOPIC/ and a topic, or /QUEUE/ and a queue",
        )),
    }
}
