//! Queues and sessions, without I/O.
//!
//! [`State`] is everything durable. It changes only by [`Command`]s, which need no clock and no
//! matching, so replaying the log gives the same state anywhere. [`Leader`] decides on those
//! commands: where a message goes, who is offered it, and when it expires.

mod body;
mod codec;
mod command;
mod leader;
mod state;

use std::io;

pub use body::{DeadLetter, DeadReason, Header, Stored, decode_content, encode_content};
pub use codec::Undecodable;
pub use command::{Command, Exchange, StoredSubscription};
pub use leader::{
    Consumers, Cursor, Delivery, Enqueued, FlowId, Leader, Look, Mishap, Obstacle, Outcome,
    Progress, Publication, Refused, Seen, SessionLimits, Unreplayable, describe,
};
pub use state::{Queue, Session, Snapshot, State, session_name};

/// Milliseconds since the Unix epoch.
pub type Millis = u64;

/// A stored message's number. Numbers rise, and are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId(pub u64);

/// A queue's number. Numbers are never reused, though names may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(pub u64);

/// One ordered part of a queue: a priority, from the highest, or a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane(pub u16);

/// A message's place in a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Entry {
    /// The part of the queue.
    pub lane: Lane,
    /// The message.
    pub id: MessageId,
}

/// From where on a replay log is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Floor {
    /// It has lost no message with this number or a higher one.
    pub id: MessageId,
    /// Nor any that was stored at this time or later.
    pub time: Millis,
}

/// A place in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    /// The segment's number. Segment 0 stands for the entry that is not yet in the log.
    pub segment: u32,
    /// Bytes from the segment's start.
    pub offset: u32,
}

/// Where a message's body is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    /// Its first byte.
    pub position: Position,
    /// Its size in bytes.
    pub length: u32,
}

/// Reads message bodies from the log.
pub trait Bodies {
    /// The body at `location`, checked against its checksum.
    fn read(&mut self, location: Location) -> io::Result<&[u8]>;
}

/// What the leader needs from the log.
pub trait Storage: Bodies {
    /// Whether the pending entry may grow to this size with new messages.
    fn has_room(&mut self, bytes: usize) -> bool;
}

impl Lane {
    const ASIDE: u16 = 1 << 15;

    /// Whether its messages are set aside: kept and counted, but not delivered.
    pub fn is_aside(self) -> bool {
        self.0 & Self::ASIDE != 0
    }

    fn aside(self) -> Self {
        Self(self.0 | Self::ASIDE)
    }

    fn restored(self) -> Self {
        Self(self.0 & !Self::ASIDE)
    }
}
