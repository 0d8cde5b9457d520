//! What a frame holds.

use topicmesh_log::{HEADER_BYTES, Position};
use topicmesh_spool::{self as spool, MessageId};

use crate::field::{Field, put_bytes, take_bytes};
use crate::raft::{LogId, Membership, Vote};

const BLANK: u8 = 1;
const COMMANDS: u8 = 2;
const MEMBERSHIP: u8 = 3;
const VOTE: u8 = 4;
const TRUNCATE: u8 = 5;
const COPIES: u8 = 6;
const COMMITTED: u8 = 7;

/// The bytes of a frame before an entry's commands: the header, the kind and the log id.
pub const COMMANDS_OFFSET: usize = HEADER_BYTES + 1 + 24;

pub enum Record<'a> {
    Entry(LogId, Content<'a>),
    Vote(Vote),
    /// Earlier entries from this index on are void.
    Truncate(u64),
    /// Bodies that this member has copied: survivors from a sparse segment, or part of a snapshot.
    Copies(Copies<'a>),
    /// The entries up to this index are committed.
    Committed(u64),
}

pub enum Content<'a> {
    Blank,
    Commands(&'a [u8]),
    Membership(Membership),
}

/// Message bodies, each after its number.
#[derive(Clone, Copy)]
pub struct Copies<'a>(pub &'a [u8]);

impl<'a> Record<'a> {
    /// The payload of a frame, in two parts so that commands are not copied.
    pub fn encode(&self) -> (Vec<u8>, &'a [u8]) {
        let mut head = Vec::with_capacity(32);
        match self {
            Self::Entry(id, Content::Blank) => (BLANK, *id).put(&mut head),
            Self::Entry(id, Content::Commands(commands)) => {
                (COMMANDS, *id).put(&mut head);
                return (head, commands);
            }
            Self::Entry(id, Content::Membership(members)) => {
                (MEMBERSHIP, *id).put(&mut head);
                members.put(&mut head);
            }
            Self::Vote(vote) => (VOTE, *vote).put(&mut head),
            Self::Truncate(index) => (TRUNCATE, *index).put(&mut head),
            Self::Copies(Copies(bodies)) => return (vec![COPIES], bodies),
            Self::Committed(index) => (COMMITTED, *index).put(&mut head),
        }
        (head, &[])
    }

    pub fn decode(mut payload: &'a [u8]) -> Option<Self> {
        let input = &mut payload;
        Some(match u8::take(input)? {
            BLANK => Self::Entry(Field::take(input)?, Content::Blank),
            COMMANDS => Self::Entry(Field::take(input)?, Content::Commands(input)),
            MEMBERSHIP => Self::Entry(
                Field::take(input)?,
                Content::Membership(Field::take(input)?),
            ),
            VOTE => Self::Vote(Field::take(input)?),
            TRUNCATE => Self::Truncate(Field::take(input)?),
            COPIES => Self::Copies(Copies(input)),
            COMMITTED => Self::Committed(Field::take(input)?),
            _ => return None,
        })
    }
}

impl Copies<'_> {
    pub fn add(id: MessageId, body: &[u8], output: &mut Vec<u8>) {
        id.0.put(output);
        put_bytes(body, output);
    }

    /// Where each body lies, if the record's frame is at `frame`.
    pub fn placed(self, frame: Position) -> impl Iterator<Item = (MessageId, spool::Position)> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let (id, body) = (u64::take(&mut rest)?, take_bytes(&mut rest)?);
            let skipped = self.0.len() - rest.len() - body.len();
            Some((
                MessageId(id),
                for_spool(frame.plus(HEADER_BYTES + 1 + skipped)),
            ))
        })
    }
}

pub fn for_spool(Position { segment, offset }: Position) -> spool::Position {
    spool::Position { segment, offset }
}
