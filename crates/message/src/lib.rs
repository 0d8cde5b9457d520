//! The message as the broker sees it, whichever protocol brought it and whichever takes it away.
//!
//! A [`Message`] borrows its bytes from the buffer that they were read into, so routing one
//! copies and allocates nothing.

use std::time::Duration;

use topicmesh_topic::Topic;

/// One published event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message<'a> {
    /// What it is about. Subscriptions match this and nothing else.
    pub topic: Topic<'a>,
    /// The body, which the broker does not read.
    pub payload: &'a [u8],
    /// Metadata, in the publisher's order.
    pub properties: &'a [Property<'a>],
    /// The topic space that it stays within.
    pub vpn: VpnId,
    /// Who published it.
    pub origin: Origin,
}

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
    /// An application's own name and value. Names may repeat.
    User(&'a str, &'a str),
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
    /// An MQTT client published it, or left it as a will.
    Mqtt(SessionId),
}

/// Tells one client's session from every other that this node has served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SessionId(pub u64);
