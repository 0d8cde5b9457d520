//! What a frame holds, and how Raft's values are spelled on disk. Numbers are little-endian.

use std::collections::{BTreeMap, BTreeSet};

use bytes::{Buf, BufMut};
use openraft::BasicNode;

use crate::raft::{LeaderId, LogId, Membership, Vote};

const BLANK: u8 = 1;
const COMMANDS: u8 = 2;
const MEMBERSHIP: u8 = 3;
const VOTE: u8 = 4;
const TRUNCATE: u8 = 5;

/// The bytes of a frame before an entry's commands: the header, the kind and the log id.
pub const COMMANDS_OFFSET: usize = topicmesh_log::HEADER_BYTES + 1 + 24;

pub enum Record<'a> {
    Entry(LogId, Content<'a>),
    Vote(Vote),
    /// Earlier entries from this index on are void.
    Truncate(u64),
}

pub enum Content<'a> {
    Blank,
    Commands(&'a [u8]),
    Membership(Membership),
}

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
            _ => return None,
        })
    }
}

/// A value with a spelling on disk.
pub trait Field: Sized {
    fn put(&self, output: &mut Vec<u8>);
    fn take(input: &mut &[u8]) -> Option<Self>;
}

impl Field for u8 {
    fn put(&self, output: &mut Vec<u8>) {
        output.put_u8(*self);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        input.try_get_u8().ok()
    }
}

impl Field for u64 {
    fn put(&self, output: &mut Vec<u8>) {
        output.put_u64_le(*self);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        input.try_get_u64_le().ok()
    }
}

impl<A: Field, B: Field> Field for (A, B) {
    fn put(&self, output: &mut Vec<u8>) {
        self.0.put(output);
        self.1.put(output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some((A::take(input)?, B::take(input)?))
    }
}

impl<T: Field> Field for Option<T> {
    fn put(&self, output: &mut Vec<u8>) {
        u8::from(self.is_some()).put(output);
        self.iter().for_each(|value| value.put(output));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        if u8::take(input)? == 0 {
            Some(None)
        } else {
            T::take(input).map(Some)
        }
    }
}

impl<T: Field> Field for Vec<T> {
    fn put(&self, output: &mut Vec<u8>) {
        (self.len() as u64).put(output);
        self.iter().for_each(|item| item.put(output));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        (0..u64::take(input)?).map(|_| T::take(input)).collect()
    }
}

impl Field for LeaderId {
    fn put(&self, output: &mut Vec<u8>) {
        (self.term, self.node_id).put(output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Field::take(input).map(|(term, node_id)| Self { term, node_id })
    }
}

impl Field for LogId {
    fn put(&self, output: &mut Vec<u8>) {
        (self.leader_id, self.index).put(output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Field::take(input).map(|(leader, index)| Self::new(leader, index))
    }
}

impl Field for Vote {
    fn put(&self, output: &mut Vec<u8>) {
        (self.leader_id, u8::from(self.committed)).put(output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(Self {
            leader_id: Field::take(input)?,
            committed: u8::take(input)? != 0,
        })
    }
}

impl Field for Membership {
    fn put(&self, output: &mut Vec<u8>) {
        let voters = self
            .get_joint_config()
            .iter()
            .map(|set| set.iter().copied().collect());
        let nodes = self
            .nodes()
            .map(|(id, node)| (*id, node.addr.clone().into_bytes()));
        (voters.collect::<Vec<Vec<u64>>>(), nodes.collect::<Vec<_>>()).put(output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let voters = Vec::<Vec<u64>>::take(input)?
            .into_iter()
            .map(BTreeSet::from_iter)
            .collect();
        let nodes = Vec::<(u64, Vec<u8>)>::take(input)?
            .into_iter()
            .map(|(id, address)| Some((id, BasicNode::new(String::from_utf8(address).ok()?))))
            .collect::<Option<BTreeMap<_, _>>>()?;
        Self::new(voters, nodes).ok()
    }
}
