//! Messages as they wait for a guest: a length, a ticket, and the spool's encoding.

use std::iter;

use bumpalo::Bump;
use topicmesh_message::Message;
use topicmesh_spool::{MessageId, decode_content, encode_content};

const NO_TICKET: u64 = u64::MAX;

/// Messages that a guest has received.
#[derive(Debug)]
pub struct Arrivals(Vec<u8>);

/// What a queue's message is settled by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(pub u64);

/// Appends a message up to its payload, which the caller must send next.
pub fn write_record(message: &Message<'_>, id: Option<MessageId>, out: &mut Vec<u8>) {
    out.extend(id.map_or(NO_TICKET, |id| id.0).to_le_bytes());
    out.extend([0; 4]);
    let start = out.len();
    encode_content(
        &Message {
            payload: &[],
            ..*message
        },
        out,
    );
    let length = (out.len() - start + message.payload.len()) as u32;
    out[start - 4..start].copy_from_slice(&length.to_le_bytes());
}

impl Arrivals {
    pub(super) fn new(records: Vec<u8>) -> Self {
        Self(records)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each message, with its ticket if it comes from a queue.
    pub fn iter<'a>(
        &'a self,
        arena: &'a Bump,
    ) -> impl Iterator<Item = (Message<'a>, Option<Ticket>)> {
        let mut rest = &self.0[..];
        iter::from_fn(move || {
            let ticket = u64::from_le_bytes(*rest.split_off(..8)?.as_array()?);
            let length = u32::from_le_bytes(*rest.split_off(..4)?.as_array()?);
            let message = decode_content(rest.split_off(..length as usize)?, arena);
            Some((
                message.expect("the broker encoded it"),
                (ticket != NO_TICKET).then_some(Ticket(ticket)),
            ))
        })
    }
}
