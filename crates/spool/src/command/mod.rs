//! Every durable change. A log entry is a series of these.

mod encoding;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use topicmesh_message::VpnId;
use topicmesh_resource::{self as resource, Definitions, Login, QueueKind, Source};

use crate::{Entry, Floor, Header, MessageId, Millis, QueueId};

/// A change to the [`State`](crate::State). One that names a missing queue or message does nothing.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Command<'a> {
    /// Stores a message once, for the `targets`, which are in rising order. `key` picks partitions.
    Enqueue {
        id: MessageId,
        targets: Cow<'a, [QueueId]>,
        key: u32,
        body: &'a [u8],
    },
    /// Puts a message that is stored already on another queue.
    Link {
        queue: QueueId,
        id: MessageId,
        key: u32,
        header: Header<'static>,
    },
    /// Makes a message that a cache holds the newest of its topic, which keeps `depth` of them.
    Cache {
        vpn: VpnId,
        topic: &'a str,
        id: MessageId,
        depth: u16,
    },
    /// Takes a topic's messages out of the caches, up to and including one.
    Uncache {
        vpn: VpnId,
        topic: &'a str,
        through: MessageId,
    },
    /// Takes off a replay log what lies below its new floor.
    Trim { queue: QueueId, floor: Floor },
    /// Takes a message off one queue.
    Remove { queue: QueueId, entry: Entry },
    /// Notes that consumers may have had a lane's messages up to this one.
    Offer { queue: QueueId, entry: Entry },
    /// Notes that every delivery from a queue has had its outcome.
    ForgetOffers { queue: QueueId },
    /// Notes how many deliveries of a message have failed, and when the next may be.
    Fail {
        queue: QueueId,
        entry: Entry,
        failures: u32,
        retry_at: Millis,
    },
    /// Stops delivering a message that has nowhere to go.
    SetAside { queue: QueueId, entry: Entry },
    /// Makes what was set aside deliverable again.
    RestoreAside { queue: QueueId },
    /// Takes every message off a queue.
    Purge { queue: QueueId },
    /// Creates a queue, or changes its settings.
    PutQueue {
        queue: QueueId,
        vpn: VpnId,
        kind: QueueKind,
        source: Source,
        settings: Arc<resource::Queue>,
    },
    /// Deletes a queue, with its messages and its session.
    DeleteQueue { queue: QueueId },
    /// Replaces all resources but the queues.
    Define(Arc<Definitions>),
    /// Remembers the digest of a publisher's message id.
    Remember([u8; 16]),
    /// Creates a session and its queue.
    CreateSession {
        queue: QueueId,
        vpn: VpnId,
        name: &'a str,
        inbox: [u8; 16],
    },
    /// Notes who last logged in to a session.
    SetLogin { queue: QueueId, login: Login },
    /// Notes for how many seconds a session outlasts its connection, and when that one ended.
    SetExpiry {
        queue: QueueId,
        seconds: u32,
        left_at: Option<Millis>,
    },
    /// Sets or clears a session's will: how long after the connection ends it is due, and its content.
    SetWill {
        queue: QueueId,
        will: Option<(Millis, &'a [u8])>,
    },
    /// Sets or clears the subscription that a session has under `key`.
    Subscribe {
        queue: QueueId,
        key: &'a str,
        subscription: Option<StoredSubscription>,
    },
    /// Notes that a session is owed the last values of a filter, or has had them all.
    AwaitSnapshot {
        queue: QueueId,
        filter: &'a str,
        is_owed: bool,
    },
    /// One step of a session's exactly-once handshake for a packet identifier.
    Exchange {
        queue: QueueId,
        packet: u16,
        step: Exchange,
    },
}

/// A session's subscription, as its client gave it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredSubscription {
    /// In MQTT spelling.
    pub text: Box<str>,
    /// MQTT's subscription options.
    pub options: u8,
    /// The subscription identifier, or 0.
    pub id: u32,
    /// A selector, or nothing.
    pub selector: Box<str>,
    /// The least time between two deliveries of a topic, if it conflates.
    pub conflation: Option<Duration>,
}

impl StoredSubscription {
    /// The `text` of a subscription that was written in native syntax.
    pub fn spell_native(subscription: &str) -> String {
        format!("$native/{subscription}")
    }
}

/// A step of MQTT's QoS 2 handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exchange {
    /// The client's PUBLISH is stored, so a repeat must not be.
    Received,
    /// The client's PUBREL came, so the identifier may bring a new message.
    Forgotten,
    /// This message goes out under the identifier, and under no other.
    Assigned(MessageId),
    /// The client has the message, so only PUBREL may be sent again.
    Released,
    /// The client's PUBCOMP came.
    Completed,
}
