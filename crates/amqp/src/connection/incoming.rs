//! Messages from the client, the answers to them, and the credit that follows those.

use std::num::NonZeroU16;

use bumpalo::Bump;

use super::links::Role;
use super::{Connection, Event, LinkId, receipt, session_of};
use crate::composite::{
    Accepted, Attach, Declared, Disposition, Flow, Rejected, TransactionalState, Transfer,
};
use crate::fault::{
    Fault, ILLEGAL_STATE, MESSAGE_SIZE_EXCEEDED, NOT_ALLOWED, NOT_IMPLEMENTED,
    RESOURCE_LIMIT_EXCEEDED, Result, TRANSACTION_ROLLBACK, TRANSFER_LIMIT_EXCEEDED,
    UNKNOWN_TRANSACTION,
};
use crate::field::Built;
use crate::frame;

/// How many of a link's messages may be on their way or waiting for the disk.
const CREDIT: u32 = 8192;
/// Past this many unanswered messages, a connection must not be read, or receipts would repeat.
const MAX_UNANSWERED: usize = 60_000;
/// How many of the largest messages a connection may have sent in part.
const MAX_PARTIAL_MESSAGES: usize = 2;

/// A whole message from the client.
#[derive(Clone, Copy, Debug)]
pub struct Arrival<'a> {
    /// The link that it came by.
    pub link: LinkId,
    /// What to answer it by.
    pub receipt: NonZeroU16,
    /// Its encoded sections.
    pub sections: &'a [u8],
    /// Whether the client wants no answer. A refusal then costs it the link.
    pub is_settled: bool,
    /// The transaction that it is part of.
    pub transaction: Option<&'a [u8]>,
}

/// What a message is answered with.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    /// It has been taken, or will be if its transaction commits.
    #[default]
    Accepted,
    /// It has not.
    Rejected(Box<Fault>),
    /// It has begun the transaction with this id.
    Declared([u8; 8]),
}

#[derive(Default)]
pub(super) struct Incoming {
    delivery_count: u32,
    credit: u32,
    unanswered: u32,
    is_coordinator: bool,
    partial: Option<Box<(Unanswered, Vec<u8>)>>,
}

#[derive(Clone)]
pub(super) struct Unanswered {
    link: LinkId,
    delivery_id: u32,
    is_settled: bool,
    transaction: Option<Box<[u8]>>,
    verdict: Verdict,
}

impl Incoming {
    pub fn new(attach: &Attach<'_>, is_coordinator: bool) -> Self {
        Self {
            delivery_count: attach.initial_delivery_count.unwrap_or(0),
            is_coordinator,
            ..Self::default()
        }
    }

    pub fn partial_bytes(&self) -> usize {
        self.partial.as_ref().map_or(0, |partial| partial.1.len())
    }

    pub fn flow(&self, handle: u32) -> Flow<'static> {
        Flow {
            handle: Some(handle),
            delivery_count: Some(self.delivery_count),
            link_credit: Some(self.credit),
            ..Flow::default()
        }
    }

    #[inline]
    fn begin(&mut self, link: LinkId, transfer: &Transfer<'_>) -> Result<Unanswered> {
        let Some(delivery_id) = transfer.delivery_id else {
            return Err(Fault::new(
                ILLEGAL_STATE,
                "the first transfer of a message has no delivery-id",
            ));
        };
        if transfer.message_format.is_some_and(|format| format != 0) {
            return Err(Fault::new(
                NOT_IMPLEMENTED,
                "only the standard message-format, 0, is understood",
            ));
        }
        let no_credit = || Fault::new(TRANSFER_LIMIT_EXCEEDED, "a message was sent without credit");
        self.credit = self.credit.checked_sub(1).ok_or_else(no_credit)?;
        self.delivery_count = self.delivery_count.wrapping_add(1);
        Ok(Unanswered {
            link,
            delivery_id,
            is_settled: false,
            transaction: None,
            verdict: Verdict::Accepted,
        })
    }
}

impl Unanswered {
    /// Whether one disposition can answer both, if this comes `distance` after `first`.
    #[inline]
    fn goes_with(&self, first: &Self, distance: u32) -> bool {
        self.delivery_id == first.delivery_id.wrapping_add(distance)
            && (self.link, self.is_settled, &self.verdict, &self.transaction)
                == (
                    first.link,
                    first.is_settled,
                    &first.verdict,
                    &first.transaction,
                )
    }

    fn state(&self) -> Built {
        let outcome = match &self.verdict {
            Verdict::Accepted => Built::of(&Accepted {}),
            Verdict::Rejected(fault) => Built::of(&Rejected {
                error: Some((&**fault).into()),
            }),
            Verdict::Declared(id) => Built::of(&Declared { txn_id: id }),
        };
        match &self.transaction {
            Some(txn_id) => Built::of(&TransactionalState {
                txn_id,
                outcome: outcome.value(),
            }),
            None => outcome,
        }
    }
}

impl<T> Connection<T> {
    /// Whether so many messages are unanswered that no more frames may be received for now.
    pub fn is_saturated(&self) -> bool {
        self.unanswered.len() > MAX_UNANSWERED
    }

    /// Sets the answer to a message, which is otherwise that it is accepted.
    pub fn decide(&mut self, of: NonZeroU16, mut verdict: Verdict) {
        let at = self.position(of);
        let Some(message) = self.unanswered.get_mut(at) else {
            return;
        };
        if let (Verdict::Rejected(fault), Some(link)) =
            (&mut verdict, self.links.get(&message.link))
            && matches!(&link.role, Role::Incoming(it) if it.is_coordinator)
            && fault.condition != UNKNOWN_TRANSACTION
        {
            // Qpid JMS takes the standard's condition to mean that the outcome is in doubt, and any
            // other that the transaction was rolled back.
            fault.condition = if self.is_qpid_jms {
                NOT_ALLOWED
            } else {
                TRANSACTION_ROLLBACK
            };
        }
        message.verdict = verdict;
    }

    /// Answers every message up to and including one, and renews the credit that they used.
    pub fn answer_through(&mut self, last: NonZeroU16) {
        let mut left = self.position(last) + 1;
        while left > 0
            && let Some(first) = self.unanswered.pop_front()
        {
            let mut count = 1;
            while (count as usize) < left
                && self
                    .unanswered
                    .pop_front_if(|it| it.goes_with(&first, count))
                    .is_some()
            {
                count += 1;
            }
            (left, self.answered) = (left - count as usize, self.answered + u64::from(count));
            self.answer(&first, count);
        }
        if self.unanswered.is_empty() {
            self.unanswered.shrink_to(1024);
        }
    }

    #[inline]
    pub(super) fn take_transfer<'a>(
        &mut self,
        channel: u16,
        transfer: &Transfer<'a>,
        payload: &'a [u8],
        arena: &'a Bump,
        events: &mut Vec<Event<'a, T>>,
    ) -> Result<()> {
        let session = session_of(&mut self.sessions, channel)?;
        session.next_incoming_id = session.next_incoming_id.wrapping_add(1);
        let id = session.link(transfer.handle)?;
        let link = self.links.get_mut(&id).expect("a handle has a link");
        let incoming = match &mut link.role {
            _ if link.is_detached => return Ok(()),
            Role::Incoming(incoming) => incoming,
            Role::Outgoing(_) => {
                return Err(Fault::new(
                    ILLEGAL_STATE,
                    "a message was sent on a receiving link",
                ));
            }
        };
        let (mut message, mut earlier) = match incoming.partial.take() {
            Some(partial) => *partial,
            None => (incoming.begin(id, transfer)?, Vec::new()),
        };
        self.partial_bytes -= earlier.len();
        if transfer.aborted == Some(true) {
            self.replenish(id);
            return Ok(());
        }
        message.is_settled |= transfer.settled == Some(true);
        if transfer.state.descriptor == Some(TransactionalState::CODE) {
            message.transaction = Some(TransactionalState::read(transfer.state)?.txn_id.into());
        }
        let (size, limit) = (earlier.len() + payload.len(), self.max_message_size);
        if size > limit {
            return Err(Fault::new(
                MESSAGE_SIZE_EXCEEDED,
                format_args!("a message is over the limit of {limit} bytes"),
            ));
        } else if transfer.more == Some(true) {
            earlier.extend_from_slice(payload);
            (incoming.partial, self.partial_bytes) = (
                Some(Box::new((message, earlier))),
                self.partial_bytes + size,
            );
            return match self.partial_bytes > MAX_PARTIAL_MESSAGES * limit {
                true => Err(Fault::new(
                    RESOURCE_LIMIT_EXCEEDED,
                    "too much of too many messages has been sent in part",
                )),
                false => Ok(()),
            };
        }
        let sections = if earlier.is_empty() {
            payload
        } else {
            let mut whole = bumpalo::collections::Vec::with_capacity_in(size, arena);
            whole.extend_from_slices_copy(&[&earlier, payload]);
            whole.into_bump_slice()
        };
        events.push(Event::Message(Arrival {
            link: id,
            receipt: receipt(self.answered + self.unanswered.len() as u64),
            sections,
            is_settled: message.is_settled,
            transaction: message
                .transaction
                .as_deref()
                .map(|id| &*arena.alloc_slice_copy(id)),
        }));
        incoming.unanswered += 1;
        self.unanswered.push_back(message);
        Ok(())
    }

    /// Tops up a link's credit once half of it is free.
    pub(super) fn replenish(&mut self, id: LinkId) {
        if let Some(link) = self.links.get_mut(&id).filter(|it| !it.is_detached)
            && let (Role::Incoming(incoming), Some(session)) =
                (&mut link.role, self.sessions.get(&link.channel))
            && incoming.credit + incoming.unanswered <= CREDIT / 2
        {
            incoming.credit = CREDIT - incoming.unanswered;
            session.write_flow(incoming.flow(link.handle), &mut self.output);
        }
    }

    /// Answers `count` messages that follow one another.
    fn answer(&mut self, first: &Unanswered, count: u32) {
        let Some(link) = self.links.get_mut(&first.link).filter(|it| !it.is_detached) else {
            return;
        };
        if let Role::Incoming(incoming) = &mut link.role {
            incoming.unanswered -= count;
        }
        if !first.is_settled {
            let state = first.state();
            let disposition = Disposition {
                is_receiver: true,
                first: first.delivery_id,
                last: Some(first.delivery_id.wrapping_add(count - 1)),
                settled: Some(true),
                state: state.value(),
            };
            frame::write(link.channel, &disposition, &mut self.output);
        } else if let Verdict::Rejected(fault) = &first.verdict {
            self.detach(first.link, Some(fault));
        }
        self.replenish(first.link);
    }

    fn position(&self, of: NonZeroU16) -> usize {
        let (cycle, oldest) = (usize::from(u16::MAX), receipt(self.answered));
        (usize::from(of.get()) + cycle - usize::from(oldest.get())) % cycle
    }
}
