use std::num::{NonZeroU16, NonZeroUsize};
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use serde::Deserialize;
use topicmesh_access::Openness;

use crate::tracer::Tracing;

const MIB: usize = 1 << 20;
/// Room in a packet for a topic and properties, beside the largest payload.
const PACKET_HEADROOM: usize = 8 << 10;

/// How one broker process runs.
#[derive(Clone, Debug)]
pub struct Settings {
    /// One literal topic level. It appears in inboxes and `#LOG` topics.
    pub node_name: String,
    /// Where queues and sessions are stored.
    pub data_dir: PathBuf,
    /// How many threads serve connections.
    pub shards: NonZeroUsize,
    /// What a client that has not logged in may do.
    pub openness: Openness,
    /// Whether the process is set up for logins, whatever is stored. This is remembered for good.
    pub is_secured: bool,
    /// The bounds on what clients can make the broker hold.
    pub limits: Limits,
    /// Which spans are exported, if any.
    pub tracing: Option<Tracing>,
}

/// The bounds on what clients can make the broker hold.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The largest payload, in bytes.
    pub max_message_size: usize,
    /// How many subscriptions one client may have.
    pub max_subscriptions: usize,
    /// How many topic aliases a connection may have in each direction.
    pub max_topic_aliases: u16,
    /// How many bytes one subscriber may fall behind.
    pub max_subscriber_backlog: usize,
    /// How many bytes all subscribers together may fall behind.
    pub max_total_backlog: usize,
    /// What happens at either of those two limits.
    pub slow_subscriber: SlowSubscriber,
    /// How many bytes may wait in a queue of a client's own, such as its session's.
    pub max_session_size: usize,
    /// What happens at that limit.
    pub full_session: FullSession,
    /// How long a new connection may take to identify itself.
    pub connect_timeout: Duration,
    /// The longest keep-alive that an MQTT 5 client may have, in seconds.
    pub max_keep_alive: Option<NonZeroU16>,
}

/// What happens to a direct subscriber that has fallen too far behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SlowSubscriber {
    /// It is disconnected with the reason, so it never has a silent gap.
    Disconnect,
    /// It misses messages until it has caught up to the limit.
    Drop,
}

/// What happens when a queue of a client's own is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FullSession {
    /// The session ends, so that one abandoned client does not stop its publishers.
    End,
    /// Guaranteed publishes that it attracts are refused.
    Reject,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            node_name: "local".into(),
            data_dir: "./topicmesh-data".into(),
            shards: thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
            openness: Openness::default(),
            is_secured: false,
            limits: Limits::default(),
            tracing: None,
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_message_size: 32 * MIB,
            max_subscriptions: 1_000_000,
            max_topic_aliases: 256,
            max_subscriber_backlog: 64 * MIB,
            max_total_backlog: 1024 * MIB,
            slow_subscriber: SlowSubscriber::Disconnect,
            max_session_size: 1024 * MIB,
            full_session: FullSession::End,
            connect_timeout: Duration::from_secs(10),
            max_keep_alive: None,
        }
    }
}

impl Limits {
    /// The most that `max_message_size` can be, for MQTT to still frame such a message.
    pub const LARGEST_MESSAGE_SIZE: usize = 255 * MIB;

    pub(crate) fn max_packet_size(&self) -> usize {
        self.max_message_size + PACKET_HEADROOM
    }

    /// The backlog at which a connection ends, given its configured limit.
    ///
    /// Dropping stops messages at the limit itself. Answers are never dropped, so a client that
    /// keeps asking without reading must still be cut off somewhere past it.
    pub(crate) fn cutoff(&self, limit: usize) -> usize {
        match self.slow_subscriber {
            SlowSubscriber::Disconnect => limit,
            SlowSubscriber::Drop => limit.saturating_add(self.max_packet_size() + 4 * MIB),
        }
    }
}
