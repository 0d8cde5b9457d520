//! The message as the broker sees it, whichever protocol brought it and whichever takes it away.
//!
//! A [`Message`] borrows its bytes from the buffer that they were read into, so routing one
//! copies and allocates nothing.

mod scalar;
mod text;

use std::time::Duration;

use topicmesh_topic::{Topic, forbidden_character};

pub use scalar::Scalar;
pub use text::is_text;

/// One published event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message<'a> {
    /// What it is about. Subscriptions match this and nothing else.
    pub topic: Topic<'a>,
    /// The body, which the broker does not read.
    pub payload: &'a [u8],
    /// Metadata, in the publisher's order.
    pub properties: &'a [Property<'a>],
    /// What the publisher asked to be promised.
    pub mode: Mode,
    /// Whether it is flagged as its topic's last value.
    pub retention: Retention,
    /// The topic space that it stays within.
    pub vpn: VpnId,
    /// Who published it.
    pub origin: Origin,
}

/// How hard the broker tries to deliver a message, in rising order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    /// At most once, and never acknowledged to the publisher.
    #[default]
    Direct = 0,
    /// At least once. Acknowledged when every queue that it is bound for has it on disk.
    Persistent = 1,
    /// Like `Persistent`, with a handshake that rules out repeats.
    ExactlyOnce = 2,
}

impl Mode {
    /// The mode whose discriminant is `number`.
    #[inline]
    pub fn from_number(number: u8) -> Option<Self> {
        [Self::Direct, Self::Persistent, Self::ExactlyOnce]
            .get(usize::from(number))
            .copied()
    }
}

/// MQTT's retain flag, which means one thing on the way in and another on the way out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Retention {
    /// Not flagged.
    #[default]
    None = 0,
    /// Its publisher wants it kept, or if it is empty, wants what is kept deleted.
    Asked = 1,
    /// This copy is for a subscriber that is to see the flag.
    Shown = 2,
}

impl Retention {
    /// The retention whose discriminant is `number`.
    #[inline]
    pub fn from_number(number: u8) -> Option<Self> {
        [Self::None, Self::Asked, Self::Shown]
            .get(usize::from(number))
            .copied()
    }

    /// For a subscriber that may have asked to see the flag as it was published.
    #[inline]
    pub fn shown_if(self, as_published: bool) -> Self {
        if as_published && self == Self::Asked {
            Self::Shown
        } else {
            self
        }
    }
}

/// The [`Property::Field`] that holds an event's name.
pub const EVENT_PROPERTY: &str = "topicmesh-event";
/// The highest [`Property::Priority`]. The lowest is 0.
pub const MAX_PRIORITY: u8 = 9;
/// The most properties of one message. Decoded, one can take ten times its size on the wire.
pub const MAX_PROPERTIES: usize = 1024;
/// The longest name or value of a property, which is what MQTT can carry.
pub const MAX_PROPERTY_BYTES: usize = 65_535;

/// Metadata that travels with a message from one protocol to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Property<'a> {
    /// Whether the publisher declared the payload to be UTF-8 text.
    Text(bool),
    /// The payload's media type.
    ContentType(&'a str),
    /// How long the message is worth delivering.
    TimeToLive(Duration),
    /// Where answers go.
    ReplyTo(Topic<'a>),
    /// What ties an answer to its request.
    CorrelationId(&'a [u8]),
    /// Queues deliver higher priorities first.
    Priority(u8),
    /// Messages with the same key stay in order on a partitioned queue.
    PartitionKey(&'a str),
    /// How long queues hold the message back.
    Delay(Duration),
    /// The publisher's name for the message, by which a retry is recognised.
    MessageId(&'a str),
    /// Set by a queue from the second delivery on: which delivery this is.
    DeliveryCount(u32),
    /// Set by a dead message queue: why the message is there.
    DeadReason(&'a str),
    /// Set by a dead message queue: which queue the message came from.
    DeadQueue(&'a str),
    /// Set by a replay: the message's number, after which another replay can go on.
    Position(u64),
    /// Set by the broker on a message whose spans it exports. No client is ever sent this.
    Sampled(Sample),
    /// An application's own name and value. Names may repeat.
    User(&'a str, &'a str),
    /// The same, with a value that is not text.
    Typed(&'a str, Scalar),
    /// The application's name for the message. Unlike a [`MessageId`](Self::MessageId), it may repeat.
    Label(&'a str),
    /// When the publisher made the message, in milliseconds since the Unix epoch.
    Timestamp(u64),
    /// What kind of message it is, as `JMSType` says.
    Subject(&'a str),
    /// How the payload is compressed.
    ContentEncoding(&'a str),
    /// The publisher awaited an answer, so the message is guaranteed, but did not call it durable.
    NonPersistent,
    /// What an AMQP publisher sent before and after the payload, for AMQP consumers to get unchanged.
    Wrapping(&'a [u8], &'a [u8]),
    /// The same when the payload is only a rendering of the body: all that the publisher sent.
    Original(&'a [u8]),
    /// Set by the broker on an event of the catalog: the number of its template. No client is sent this.
    Event(u32),
    /// Set for a subscriber by name: a field of the event, which it sees as a user property.
    Field(&'a str, &'a str),
}

impl Property<'_> {
    /// Whether every protocol can carry it.
    pub fn is_portable(&self) -> bool {
        let longest = match *self {
            Self::User(name, value) => portable_length(name).max(portable_length(value)),
            Self::CorrelationId(id) => id.len(),
            Self::Typed(text, _)
            | Self::ContentType(text)
            | Self::PartitionKey(text)
            | Self::MessageId(text)
            | Self::Label(text)
            | Self::Subject(text)
            | Self::ContentEncoding(text) => portable_length(text),
            _ => 0,
        };
        longest <= MAX_PROPERTY_BYTES
    }
}

/// MQTT clients get each byte of a control character as three.
fn portable_length(text: &str) -> usize {
    if text.len() <= MAX_PROPERTY_BYTES / 3 {
        return text.len();
    }
    let characters = text.split_inclusive(|_| true);
    characters
        .map(|it| it.len() * forbidden_character(it).map_or(1, |_| 3))
        .sum()
}

/// Where a sampled message's spans belong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    /// The trace's id.
    pub trace: [u8; 16],
    /// The id of their parent span.
    pub parent: [u8; 8],
}

/// A message VPN: a topic space of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VpnId(pub u32);

impl VpnId {
    /// The VPN named `default`, which always exists.
    pub const DEFAULT: Self = Self(0);
}

/// Where a message entered the broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The broker raised it, as with `#LOG` events.
    Broker,
    /// It comes from storage, where its publisher is no longer known.
    Spool,
    /// An MQTT client published it, or left it as a will.
    Mqtt(SessionId),
    /// An MQTT client published it by name, so its topic may hold what MQTT does not allow.
    Renamed(SessionId),
    /// An AMQP client sent it.
    Amqp(SessionId),
    /// It came in an HTTP request, or in the response to a webhook.
    Http,
}

impl Origin {
    /// The connection that it came by, if one that lasts.
    #[inline]
    pub fn session(self) -> Option<SessionId> {
        match self {
            Self::Mqtt(session) | Self::Renamed(session) | Self::Amqp(session) => Some(session),
            _ => None,
        }
    }
}

/// Tells one client's session from every other that this node has served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SessionId(pub u64);
