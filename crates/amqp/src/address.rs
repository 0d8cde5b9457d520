//! What AMQP addresses name.

use bumpalo::Bump;
use topicmesh_topic::{EVENT_PREFIX, QUEUE_PREFIX, Topic};

use crate::fault::{Fault, INVALID_FIELD, Result};

const INBOXES: &str = "#P2P/v:";
const DEAD_MESSAGE_QUEUE: &str = "#DEAD_MSG_QUEUE";

/// Where messages are sent to or come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address<'a> {
    /// A topic, or in a source a subscription, in native spelling.
    Topic(&'a str),
    /// A queue's name.
    Queue(&'a str),
}

/// A node that a client has the broker make. Its address is a topic of the client's inbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Temporary {
    /// It keeps messages for as long as the link that made it lasts.
    Queue,
    /// It is only a name.
    Topic,
}

impl<'a> Address<'a> {
    /// A bare address is a queue, unless JMS `says_topic` or it starts as only a topic can.
    #[inline]
    pub fn parse(text: &'a str, says_topic: bool) -> Self {
        let (text, is_topic) = match text.split_at_checked(8) {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("topic://") => (rest, true),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("queue://") => (rest, false),
            _ => (text, says_topic),
        };
        match text.strip_prefix(QUEUE_PREFIX) {
            Some(name) => Self::Queue(name),
            None if is_topic
                || text.starts_with(EVENT_PREFIX)
                || text.starts_with('#') && text != DEAD_MESSAGE_QUEUE =>
            {
                Self::Topic(text)
            }
            None => Self::Queue(text),
        }
    }

    /// The topic that messages sent here have.
    #[inline]
    pub fn topic(self, arena: &'a Bump) -> Result<Topic<'a>> {
        let text = match self {
            Self::Topic(text) => text,
            Self::Queue(name) => {
                let mut text = bumpalo::collections::String::with_capacity_in(
                    QUEUE_PREFIX.len() + name.len(),
                    arena,
                );
                text.extend([QUEUE_PREFIX, name]);
                text.into_bump_str()
            }
        };
        Topic::new(text).map_err(|why| {
            Fault::new(
                INVALID_FIELD,
                format_args!("an address is not valid: {why}"),
            )
        })
    }
}

impl Temporary {
    /// The address of the `number`th one in an inbox.
    pub fn address(self, inbox: &str, number: u64) -> String {
        match self {
            Self::Queue => format!("{inbox}/queue/{number}"),
            Self::Topic => format!("{inbox}/topic/{number}"),
        }
    }

    /// What an address was made for, if it was made by [`address`](Self::address).
    pub fn of(address: &str) -> Option<Self> {
        let mut levels = address.strip_prefix(INBOXES)?.split('/').skip(2);
        let (kind, number) = (levels.next()?, levels.next()?);
        match kind {
            _ if levels.next().is_some() || number.parse::<u64>().is_err() => None,
            "queue" => Some(Self::Queue),
            "topic" => Some(Self::Topic),
            _ => None,
        }
    }
}

/// The address of a topic, as a prefix and the rest.
pub(crate) fn spell(topic: Topic<'_>) -> [&str; 2] {
    match topic.queue_name() {
        Some(name) => ["queue://", name],
        None if topic.as_str().starts_with(INBOXES) => ["", topic.as_str()],
        None => ["topic://", topic.as_str()],
    }
}

/// What `x-opt-jms-dest` and `x-opt-jms-reply-to` say of a topic.
#[inline]
pub(crate) fn jms_kind(topic: Topic<'_>) -> i8 {
    match Temporary::of(topic.as_str()) {
        Some(Temporary::Queue) => 2,
        Some(Temporary::Topic) => 3,
        None => topic.queue_name().is_none().into(),
    }
}
