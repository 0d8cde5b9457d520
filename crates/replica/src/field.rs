//! How values are spelled, on disk and between members. Numbers are little-endian.

use std::collections::{BTreeMap, BTreeSet};

use bytes::{Buf, BufMut, Bytes};

use crate::raft::{Applied, LeaderId, LogId, Membership, Seat, StoredMembership, Vote};

/// A value with a spelling.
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

impl Field for () {
    fn put(&self, _: &mut Vec<u8>) {}

    fn take(_: &mut &[u8]) -> Option<Self> {
        Some(())
    }
}

impl Field for bool {
    fn put(&self, output: &mut Vec<u8>) {
        u8::from(*self).put(output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(u8::take(input)? != 0)
    }
}

impl Field for Bytes {
    fn put(&self, output: &mut Vec<u8>) {
        put_bytes(self, output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        take_bytes(input).map(Self::copy_from_slice)
    }
}

impl Field for String {
    fn put(&self, output: &mut Vec<u8>) {
        put_bytes(self.as_bytes(), output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        str::from_utf8(take_bytes(input)?).ok().map(Into::into)
    }
}

pub fn put_bytes(bytes: &[u8], output: &mut Vec<u8>) {
    (bytes.len() as u64).put(output);
    output.extend_from_slice(bytes);
}

pub fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u64::take(input)?.try_into().ok()?;
    input.split_off(..length)
}

impl<T: Field, E: Field> Field for Result<T, E> {
    fn put(&self, output: &mut Vec<u8>) {
        self.is_ok().put(output);
        match self {
            Ok(value) => value.put(output),
            Err(error) => error.put(output),
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        match bool::take(input)? {
            true => T::take(input).map(Ok),
            false => E::take(input).map(Err),
        }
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
        (self.leader_id, self.committed).put(output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(Self {
            leader_id: Field::take(input)?,
            committed: Field::take(input)?,
        })
    }
}

impl Field for Membership {
    fn put(&self, output: &mut Vec<u8>) {
        let voters = self
            .get_joint_config()
            .iter()
            .map(|set| set.iter().copied().collect());
        let nodes = self.nodes().map(|(id, seat)| (*id, seat.clone()));
        (voters.collect::<Vec<Vec<u64>>>(), nodes.collect::<Vec<_>>()).put(output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let voters = Vec::<Vec<u64>>::take(input)?
            .into_iter()
            .map(BTreeSet::from_iter)
            .collect();
        let nodes = BTreeMap::from_iter(Vec::<(u64, Seat)>::take(input)?);
        Self::new(voters, nodes).ok()
    }
}

impl Field for Seat {
    fn put(&self, output: &mut Vec<u8>) {
        let mut parts = Vec::new();
        if self.is_named() {
            ((self.name.clone(), self.address.clone()), self.was_added).put(&mut parts);
        }
        put_bytes(&parts, output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let ((name, address), was_added) = match take_bytes(input)? {
            [] => Default::default(),
            mut parts => Field::take(&mut parts)?,
        };
        Some(Self {
            name,
            address,
            was_added,
        })
    }
}

impl Field for Applied {
    fn put(&self, output: &mut Vec<u8>) {
        (self.last_log_id, *self.last_membership.log_id()).put(output);
        self.last_membership.membership().put(output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let (last_log_id, members_since) = Field::take(input)?;
        let last_membership = StoredMembership::new(members_since, Field::take(input)?);
        Some(Self {
            last_log_id,
            last_membership,
        })
    }
}
