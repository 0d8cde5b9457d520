//! Acknowledging persistent messages.
//!
//! MQTT wants PUBACKs in the order of their messages (section 4.6), while a program may finish
//! with them in any order. So a PUBACK waits here for those before it.

use std::collections::VecDeque;
use std::num::NonZeroU16;

use topicmesh_mqtt::{Ack, AckKind, Packet, Reason, Version};

use crate::error::{Error, Result};

/// The error in a PUBACK that makes a queue try again.
pub(crate) const FAILURE: Reason = Reason::UNSPECIFIED_ERROR;

/// Whether a PUBACK can carry `reason`, and a queue takes it as final.
pub(crate) fn is_rejection(reason: Reason) -> bool {
    reason.is_error() && reason != FAILURE && AckKind::PubAck.can_carry(reason)
}

/// Names one delivery. Unlike a packet identifier it is never reused, so settling twice, or on
/// another connection, cannot settle some other message.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket(u64);

pub(crate) struct Unsettled {
    deliveries: VecDeque<(NonZeroU16, Option<Reason>)>,
    /// The ticket of the oldest delivery.
    first: u64,
}

impl Unsettled {
    pub fn starting_at(first: u64) -> Self {
        let deliveries = VecDeque::new();
        Self { deliveries, first }
    }

    pub fn add(&mut self, id: NonZeroU16) -> Result<Ticket> {
        let place = self.deliveries.len();
        if place == usize::from(u16::MAX) {
            return Err(Error::protocol("Receive Maximum is exceeded"));
        }
        self.deliveries.push_back((id, None));
        Ok(Ticket(self.first.wrapping_add(place as u64)))
    }

    /// Forgets the deliveries of a connection that has ended. Their tickets then match nothing.
    pub fn forget(&mut self) {
        self.first = self.first.wrapping_add(self.deliveries.len() as u64);
        self.deliveries.clear();
    }

    /// Records the outcome, and appends the PUBACKs that may now go.
    pub fn settle(&mut self, ticket: Ticket, reason: Reason, out: &mut Vec<u8>) {
        if let Ok(place) = usize::try_from(ticket.0.wrapping_sub(self.first))
            && let Some((_, outcome)) = self.deliveries.get_mut(place)
        {
            outcome.get_or_insert(reason);
        }
        while let Some(&(id, Some(reason))) = self.deliveries.front() {
            Packet::Ack(Ack::new(AckKind::PubAck, id, reason)).encode(Version::V5, out);
            self.deliveries.pop_front();
            self.first = self.first.wrapping_add(1);
        }
    }
}
