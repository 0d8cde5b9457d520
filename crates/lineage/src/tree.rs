//! Which events belong to a trace, and which of them caused which.
//!
//! A `traceparent` names the span that made a message but not that span's parent, so the links
//! come from what else an event says of an earlier one.

use std::collections::HashMap;
use std::str::FromStr;

use data_encoding::HEXLOWER;
use topicmesh_message::{Message, Property};

use crate::context::{TraceContext, hex, sample_of, user_properties};

/// Longer values are not ids, and are not kept.
const MAX_ID_BYTES: usize = 256;

/// What the events of one trace share.
#[derive(Clone, Debug)]
pub struct TraceId {
    level: String,
    /// If it can be a W3C trace id as well.
    w3c: Option<[u8; 16]>,
}

/// What one event says of its place in a trace.
#[derive(Clone, Debug)]
pub struct Clues {
    /// The span id in its `traceparent`.
    pub span: Option<String>,
    /// What later events may call it.
    names: Vec<Vec<u8>>,
    /// What it may be calling its cause, the likeliest first.
    references: Vec<Vec<u8>>,
}

/// One line of a tree. Events are known by their positions in the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The event.
    pub event: usize,
    /// The earlier event that it names as its cause.
    pub cause: Option<usize>,
    /// 0 for the earliest event, under which hang all those that name no cause.
    pub depth: usize,
}

/// Why some text cannot be a [`TraceId`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a trace id is one topic level, a W3C trace id or a `traceparent`")]
pub struct InvalidTraceId;

impl FromStr for TraceId {
    type Err = InvalidTraceId;

    fn from_str(text: &str) -> Result<Self, InvalidTraceId> {
        // A URL's path cannot carry the dots.
        if matches!(text, "" | "." | "..") || text.contains('/') {
            return Err(InvalidTraceId);
        }
        let whole = TraceContext::parse(text).map(|context| HEXLOWER.encode(&context.trace));
        let level = whole.unwrap_or_else(|| text.into());
        Ok(Self {
            w3c: hex(&level.to_ascii_lowercase()),
            level,
        })
    }
}

impl TraceId {
    /// The clues in `message`, if it belongs to this trace.
    pub fn find_in(&self, message: &Message<'_>) -> Option<Clues> {
        let mut levels = message.topic.as_str().split('/');
        let is_in_topic = levels.any(|level| level == self.level);
        let (context, sample) = (TraceContext::of(message), sample_of(message));
        let traces = [context.map(|it| it.trace), sample.map(|it| it.trace)];
        if !(is_in_topic || self.w3c.is_some() && traces.contains(&self.w3c)) {
            return None;
        }
        let span = context.map(|context| HEXLOWER.encode(&context.span));
        // What follows the trace id is `.../PARENT/SPAN`, or `.../SPAN`.
        let mut names: Vec<_> = levels.next_back().map(str::as_bytes).into_iter().collect();
        names.extend(span.as_deref().map(str::as_bytes));
        let stated = user_properties(message, "causation-id").take(1);
        let mut references: Vec<_> = stated
            .chain(levels.rev().take(1))
            .map(str::as_bytes)
            .collect();
        for property in message.properties {
            match *property {
                Property::MessageId(id) => names.push(id.as_bytes()),
                Property::CorrelationId(id) => references.push(id),
                _ => {}
            }
        }
        let keep = |ids: Vec<&[u8]>| {
            let is_id = |id: &&[u8]| (1..=MAX_ID_BYTES).contains(&id.len());
            ids.into_iter().filter(is_id).map(Vec::from).collect()
        };
        Some(Clues {
            names: keep(names),
            references: keep(references),
            span,
        })
    }
}

/// Orders events, given from the earliest, so that each is followed by those beneath it.
pub fn arrange(events: &[&Clues]) -> Vec<Place> {
    let (mut named, mut children) = (HashMap::new(), vec![Vec::new(); events.len()]);
    for (event, clues) in events.iter().enumerate() {
        let cause = clues
            .references
            .iter()
            .find_map(|it| named.get(it).copied());
        if event > 0 {
            children[cause.unwrap_or(0)].push((event, cause));
        }
        for name in &clues.names {
            named.entry(name).or_insert(event);
        }
    }
    let mut places = Vec::new();
    let mut pending = Vec::from_iter(events.first().map(|_| ((0, None), 0)));
    while let Some(((event, cause), depth)) = pending.pop() {
        places.push(Place {
            event,
            cause,
            depth,
        });
        pending.extend(
            children[event]
                .iter()
                .rev()
                .map(|&child| (child, depth + 1)),
        );
    }
    places
}
