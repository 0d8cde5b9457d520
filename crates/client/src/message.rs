use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use topicmesh_mqtt::{Property, PropertyList, Publish, extension};

use crate::settlement::Ticket;
use crate::spelling::native_topic;

/// A message from the broker.
///
/// It shares the 64 KiB buffer that it was read into, so copy out what you keep for long.
#[derive(Clone)]
pub struct Message {
    /// The PUBLISH from the start of its topic to the end of its payload.
    bytes: Bytes,
    topic_end: usize,
    payload_start: usize,
    /// Boxed, as a plain message has none and should be cheap to move.
    extras: Option<Box<Extras>>,
    pub(crate) ticket: Option<Ticket>,
    retained: bool,
    redelivered: bool,
}

/// Why a message is in a dead message queue, and where it came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeadLetter<'a> {
    /// Why the broker moved it.
    pub reason: &'a str,
    /// The queue that it was in.
    pub queue: &'a str,
}

#[derive(Clone)]
struct Extras {
    properties: PropertyList,
    native_topic: Option<String>,
    native_reply_to: Option<String>,
}

/// The length that comes before a string (MQTT 5, section 1.5.4).
const LENGTH_BYTES: usize = 2;

impl Message {
    /// `publish` must have been decoded from `body`.
    #[inline]
    pub(crate) fn new(publish: &Publish<'_>, body: &[u8], input: &Bytes) -> Self {
        let native = native_topic(publish.topic);
        let extras = (native.is_some() || !publish.properties.is_empty()).then(|| {
            Box::new(Extras {
                properties: publish.properties.into(),
                native_topic: native,
                native_reply_to: publish.properties.response_topic().and_then(native_topic),
            })
        });
        let bytes = input.slice_ref(&body[LENGTH_BYTES..]);
        Self {
            topic_end: publish.topic.len(),
            payload_start: bytes.len() - publish.payload.len(),
            bytes,
            extras,
            ticket: None,
            retained: publish.retain,
            redelivered: publish.duplicate,
        }
    }

    /// The topic, in native spelling.
    #[inline]
    pub fn topic(&self) -> &str {
        match self.extras.as_ref().and_then(|it| it.native_topic.as_ref()) {
            Some(topic) => topic,
            None => str::from_utf8(&self.bytes[..self.topic_end]).expect("decoding checked it"),
        }
    }

    /// The body.
    #[inline]
    pub fn payload(&self) -> &[u8] {
        &self.bytes[self.payload_start..]
    }

    /// Whether it came at QoS 1, and so must be settled.
    pub fn is_persistent(&self) -> bool {
        self.ticket.is_some()
    }

    /// Whether it is a topic's last value, sent because a subscription was made.
    pub fn is_retained(&self) -> bool {
        self.retained
    }

    /// Whether the broker may have sent it before.
    pub fn is_redelivered(&self) -> bool {
        self.redelivered || self.delivery_count() > 1
    }

    /// How many times its queue has delivered it, counting this time.
    pub fn delivery_count(&self) -> u32 {
        let count = self.user_property(extension::DELIVERY_COUNT);
        count.and_then(|count| count.parse().ok()).unwrap_or(1)
    }

    /// How it came to be in a dead message queue, if it is from one.
    pub fn dead_letter(&self) -> Option<DeadLetter<'_>> {
        Some(DeadLetter {
            reason: self.user_property(extension::DEAD_REASON)?,
            queue: self.user_property(extension::DEAD_QUEUE)?,
        })
    }

    /// The payload's media type.
    pub fn content_type(&self) -> Option<&str> {
        self.properties().content_type()
    }

    /// What was left of its lifetime when the broker sent it.
    pub fn time_to_live(&self) -> Option<Duration> {
        let seconds = self.properties().message_expiry_interval()?;
        Some(Duration::from_secs(seconds.into()))
    }

    /// Where answers go, in native spelling.
    pub fn reply_to(&self) -> Option<&str> {
        let native = self.extras.as_ref()?.native_reply_to.as_deref();
        native.or_else(|| self.properties().response_topic())
    }

    /// What ties an answer to its request.
    pub fn correlation_id(&self) -> Option<&[u8]> {
        self.properties().correlation_data()
    }

    /// The value of the user property `name`. If the name is repeated, the last one.
    pub fn user_property(&self, name: &str) -> Option<&str> {
        let named = self.user_properties().filter(|pair| pair.0 == name);
        named.last().map(|pair| pair.1)
    }

    /// The application's own names and values in the publisher's order, and topicmesh's.
    pub fn user_properties(&self) -> impl Iterator<Item = (&str, &str)> {
        self.properties().iter().filter_map(|it| match it {
            Property::User(pair) => Some(pair),
            _ => None,
        })
    }

    fn properties(&self) -> topicmesh_mqtt::Properties<'_> {
        let extras = self.extras.as_ref();
        extras.map_or_else(Default::default, |it| it.properties.as_properties())
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("topic", &self.topic())
            .field("payload", &self.bytes.slice(self.payload_start..))
            .finish_non_exhaustive()
    }
}
