//! What the API answers with.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Change, Queue};

/// A queue and what is in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QueueStatus {
    /// Its settings.
    pub queue: Queue,
    /// Who made it.
    pub kind: QueueKind,
    /// How many messages it holds.
    pub messages: u64,
    /// Their size.
    pub bytes: u64,
    /// How many of them consumers hold and have not settled.
    pub unacknowledged: u64,
    /// How many of them are dead, and wait for room in the dead message queue.
    pub set_aside: u64,
    /// How many consumers it has.
    pub consumers: u64,
    /// Messages that expired since the broker started.
    pub expired: u64,
    /// Messages moved to a dead message queue since the broker started.
    pub dead_lettered: u64,
    /// Messages that it missed since the broker started.
    pub discarded: u64,
}

/// Who made a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum QueueKind {
    /// An administrator.
    Administered,
    /// A client, for as long as it is connected.
    Temporary,
    /// The broker, for an MQTT session.
    Session,
    /// The broker, for a durable shared subscription.
    Share,
    /// A client, which supplies its one subscription.
    Endpoint,
    /// An AMQP client, for a subscription that lasts until it is unsubscribed.
    Durable,
    /// The broker, for a cache or for retained messages.
    Cache,
    /// The broker, for a replay log.
    Replay,
}

impl QueueKind {
    /// Whether it is a cache or a replay log, which nobody consumes.
    #[inline]
    pub fn is_store(self) -> bool {
        matches!(self, Self::Cache | Self::Replay)
    }
}

/// A message in a queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QueuedMessage {
    /// What was published.
    #[serde(flatten)]
    pub message: StoredMessage,
    /// From 0 to 9, which goes first.
    pub priority: u8,
    /// How many of its deliveries have failed.
    pub failed_deliveries: u32,
    /// Whether it is dead, and waits for room in the dead message queue.
    pub set_aside: bool,
    /// How it came to be in a dead message queue.
    pub dead: Option<DeadLetter>,
}

/// A message in the spool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StoredMessage {
    /// Its place in the spool. Later messages have higher ids.
    pub id: u64,
    /// The topic that it was published to.
    pub topic: String,
    /// `payload` if it is UTF-8, else `payload_base64`.
    #[serde(flatten, with = "payload")]
    #[schema(value_type = payload::Payload, inline)]
    pub payload: Vec<u8>,
    /// When it was stored.
    #[serde(with = "timestamp")]
    #[schema(value_type = String, format = DateTime)]
    pub stored_at: SystemTime,
    /// When it expires.
    #[serde(default, with = "timestamp::optional")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<SystemTime>,
    /// The media type of the payload.
    pub content_type: Option<String>,
    /// The publisher's properties, as pairs of name and value.
    #[schema(value_type = Vec<Vec<String>>)]
    pub properties: Vec<(String, String)>,
}

/// Why a message is dead, and where it died.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct DeadLetter {
    /// Why.
    pub reason: String,
    /// The queue that it came from.
    pub queue: String,
}

/// Part of a listing. It may be short or empty and still not be the last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    /// What is on this page.
    pub items: Vec<T>,
    /// What to pass as `after` for the next page, if there is one.
    pub next: Option<String>,
}

/// The result of sending dead messages back to their queues.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Redriven {
    /// How many went back.
    pub moved: u64,
    /// How many could not.
    pub left: u64,
}

/// The result of a replay into a queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Replayed {
    /// How many messages the queue gained.
    pub added: u64,
    /// How many it held already.
    pub present: u64,
    /// How many have expired, are not selected by the queue, or are barred to the caller.
    pub skipped: u64,
}

/// The result of deleting last values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Uncached {
    /// How many topics lost their values.
    pub deleted: u64,
    /// How many keep them, because the caller may not publish there.
    pub refused: u64,
}

/// The result of emptying a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Purged {
    /// How many messages were deleted.
    pub messages: u64,
}

/// The result of applying resources.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    /// What was done, or in a dry run what would be.
    pub changes: Vec<Change>,
    /// What is valid, but probably not what was meant.
    pub warnings: Vec<String>,
}

/// Why a request failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// The cause, for a person to read.
    pub error: String,
}

mod payload {
    use data_encoding::BASE64;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize, utoipa::ToSchema)]
    pub enum Payload {
        #[serde(rename = "payload")]
        Text(String),
        #[serde(rename = "payload_base64")]
        Base64(String),
    }

    pub fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(bytes) {
            Ok(text) => Payload::Text(text.into()).serialize(to),
            Err(_) => Payload::Base64(BASE64.encode(bytes)).serialize(to),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        match Payload::deserialize(from)? {
            Payload::Text(text) => Ok(text.into_bytes()),
            Payload::Base64(text) => BASE64.decode(text.as_bytes()).map_err(Error::custom),
        }
    }
}

/// RFC 3339, to the millisecond.
mod timestamp {
    use std::time::{Duration, SystemTime, UNIX_EPOCH};

    use serde::{Deserializer, Serializer};

    const END_OF_YEAR_9999: Duration = Duration::from_secs(253_402_300_799);

    pub fn serialize<S: Serializer>(time: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
        let writable = (*time).clamp(UNIX_EPOCH, UNIX_EPOCH + END_OF_YEAR_9999);
        to.collect_str(&humantime::format_rfc3339_millis(writable))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<SystemTime, D::Error> {
        crate::spelling::read(from, "an RFC 3339 time", humantime::parse_rfc3339)
    }

    pub mod optional {
        use serde::{Deserialize, Serialize};

        use super::{Deserializer, Serializer, SystemTime};

        #[derive(Serialize, Deserialize)]
        struct Time(#[serde(with = "super")] SystemTime);

        pub fn serialize<S: Serializer>(
            time: &Option<SystemTime>,
            to: S,
        ) -> Result<S::Ok, S::Error> {
            time.map(Time).serialize(to)
        }

        pub fn deserialize<'de, D: Deserializer<'de>>(
            from: D,
        ) -> Result<Option<SystemTime>, D::Error> {
            Ok(Option::<Time>::deserialize(from)?.map(|time| time.0))
        }
    }
}
