//! What members ask each other. Each answer is a value or the reason for a refusal.

use bytes::Bytes;
use openraft::raft::{
    AppendEntriesRequest, AppendError, ConflictHint, TransferLeaderRequest, VoteRequest,
    VoteResponse,
};

use super::card::Card;
use crate::field::{Field, take_bytes};
use crate::journal::{content_of, entry_of};
use crate::raft::{Applied, Entry, Types, Vote};
use crate::record::Record;
use crate::space::Room;

/// Rises when members of two releases cannot work together.
pub const VERSION: u64 = 1;

/// A greeting, or the other version in which it was written.
pub struct Versioned(pub Result<Greeting, u64>);

/// The first request on a connection. The answer is the other's [`Card`].
pub struct Greeting {
    pub card: Card,
    /// Whom the caller means, and for Raft's requests by which number.
    pub callee: (String, Option<u64>),
}

pub enum Request {
    /// The answer comes with the [`Room`] on the follower's disk.
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    HandOver(TransferLeaderRequest<Types>),
    /// Begins a snapshot. The answer is the number from which bodies are needed.
    Offer,
    Bodies(Bytes),
    /// The next part of the state.
    State(Bytes),
    /// Ends a snapshot. The answer is the follower's vote.
    Install(Vote, Applied),
}

impl Field for Versioned {
    fn put(&self, output: &mut Vec<u8>) {
        match &self.0 {
            Ok(Greeting { card, callee }) => (VERSION, (card.clone(), callee.clone())).put(output),
            Err(version) => version.put(output),
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(Self(match u64::take(input)? {
            VERSION => Ok(Field::take(input).map(|(card, callee)| Greeting { card, callee })?),
            other => Err(other),
        }))
    }
}

impl Field for Request {
    fn put(&self, output: &mut Vec<u8>) {
        match self {
            Self::Append(it) => {
                (1_u8, (it.vote, (it.prev_log_id, it.leader_commit))).put(output);
                it.entries.put(output);
            }
            Self::Vote(it) => (2_u8, it.clone()).put(output),
            Self::PreVote(it) => (3_u8, it.clone()).put(output),
            Self::HandOver(it) => {
                let last = it.last_log_id().copied();
                (4_u8, (*it.from_leader(), (*it.to_node_id(), last))).put(output);
            }
            Self::Offer => 5_u8.put(output),
            Self::Bodies(bytes) => (6_u8, bytes.clone()).put(output),
            Self::State(bytes) => (7_u8, bytes.clone()).put(output),
            Self::Install(vote, applied) => (8_u8, (*vote, applied.clone())).put(output),
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(match u8::take(input)? {
            1 => {
                let ((vote, (prev_log_id, leader_commit)), entries) = Field::take(input)?;
                Self::Append(AppendEntriesRequest {
                    vote,
                    prev_log_id,
                    entries,
                    leader_commit,
                })
            }
            2 => Self::Vote(Field::take(input)?),
            3 => Self::PreVote(Field::take(input)?),
            4 => {
                let (from, (to, last)) = Field::take(input)?;
                Self::HandOver(TransferLeaderRequest::new(from, to, last))
            }
            5 => Self::Offer,
            6 => Self::Bodies(Field::take(input)?),
            7 => Self::State(Field::take(input)?),
            8 => Self::Install(Field::take(input)?, Field::take(input)?),
            _ => return None,
        })
    }
}

impl Field for Entry {
    fn put(&self, output: &mut Vec<u8>) {
        let (head, commands) = Record::Entry(self.log_id, content_of(self)).encode();
        ((head.len() + commands.len()) as u64).put(output);
        output.extend_from_slice(&head);
        output.extend_from_slice(commands);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        match Record::decode(take_bytes(input)?)? {
            Record::Entry(id, content) => Some(entry_of(id, content)),
            _ => None,
        }
    }
}

impl Field for AppendError<Types> {
    fn put(&self, output: &mut Vec<u8>) {
        match self {
            Self::Conflict { log_id, hint } => Ok((*log_id, hint.clone().map(|it| it.log_ids))),
            Self::HigherVote(vote) => Err(*vote),
        }
        .put(output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(match Field::take(input)? {
            Ok((log_id, hint)) => Self::Conflict {
                log_id,
                hint: Option::map(hint, ConflictHint::new),
            },
            Err(vote) => Self::HigherVote(vote),
        })
    }
}

impl Field for VoteRequest<Types> {
    fn put(&self, output: &mut Vec<u8>) {
        (self.vote, (self.last_log_id, self.leadership_transfer_from)).put(output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let (vote, (last_log_id, leadership_transfer_from)) = Field::take(input)?;
        Some(Self {
            vote,
            last_log_id,
            leadership_transfer_from,
        })
    }
}

impl Field for VoteResponse<Types> {
    fn put(&self, output: &mut Vec<u8>) {
        (self.vote, (self.last_log_id, self.vote_granted)).put(output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let (vote, (last_log_id, vote_granted)) = Field::take(input)?;
        Some(Self {
            vote,
            last_log_id,
            vote_granted,
        })
    }
}

impl Field for Room {
    fn put(&self, output: &mut Vec<u8>) {
        (*self as u8).put(output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        [Self::Enough, Self::Scarce, Self::None]
            .get(usize::from(u8::take(input)?))
            .copied()
    }
}
