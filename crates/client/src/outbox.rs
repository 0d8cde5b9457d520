//! What the broker has yet to answer, kept so that it can be sent again.

use std::collections::VecDeque;
use std::num::NonZeroU16;

use foldhash::HashMap;

use crate::link::{Answer, Receipt};

/// Persistent publishing waits while this much is kept.
const KEPT_BYTES: usize = 64 * 1024 * 1024;

#[derive(Default)]
pub(crate) struct Outbox {
    sent: HashMap<NonZeroU16, Call>,
    /// What an earlier connection left unanswered and this one has not had yet, oldest first.
    due: VecDeque<Call>,
    last_id: u16,
    count: u64,
    bytes: usize,
}

pub(crate) struct Call {
    pub id: NonZeroU16,
    pub errand: Errand,
    /// `None` for a subscription that the client is making again by itself.
    pub answer: Option<Answer>,
    order: u64,
}

pub(crate) enum Errand {
    /// The packet, or nothing if the client does not reconnect.
    Publish(Box<[u8]>),
    /// The subscription's number in the roster.
    Subscribe(u32),
    /// The filter, in MQTT spelling.
    Unsubscribe(String),
}

impl Outbox {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.sent.is_empty() && self.due.is_empty()
    }

    /// Whether something new can be sent without overtaking something old.
    #[inline]
    pub fn has_caught_up(&self) -> bool {
        self.due.is_empty()
    }

    /// Subscriptions in progress count against the window too, which errs on the safe side.
    #[inline]
    pub fn has_room(&self, window: usize) -> bool {
        self.sent.len() < window && self.bytes < KEPT_BYTES
    }

    pub fn has_free_id(&self) -> bool {
        self.sent.len() < usize::from(u16::MAX)
    }

    pub fn is_renewing(&self) -> bool {
        (self.due.iter().chain(self.sent.values())).any(|call| call.answer.is_none())
    }

    /// Takes a packet identifier, of which one must be free.
    #[inline]
    pub fn next_id(&mut self) -> NonZeroU16 {
        loop {
            self.last_id = self.last_id.wrapping_add(1);
            if let Some(id) = NonZeroU16::new(self.last_id)
                && !self.sent.contains_key(&id)
            {
                return id;
            }
        }
    }

    #[inline]
    pub fn add(&mut self, id: NonZeroU16, errand: Errand) -> Receipt {
        let (answer, receipt) = Receipt::new();
        self.count += 1;
        self.put(Call {
            id,
            errand,
            answer: Some(answer),
            order: self.count,
        });
        receipt
    }

    /// Records that `call` has been sent.
    #[inline]
    pub fn put(&mut self, call: Call) {
        self.bytes += call.errand.bytes();
        self.sent.insert(call.id, call);
    }

    #[inline]
    pub fn remove(&mut self, id: NonZeroU16) -> Option<Call> {
        let call = self.sent.remove(&id)?;
        self.bytes -= call.errand.bytes();
        Some(call)
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Call> {
        self.bytes = 0;
        (self.sent.drain().map(|(_, call)| call)).chain(self.due.drain(..))
    }

    /// Makes the program's calls due again in their order, behind these subscriptions.
    pub fn rewind(&mut self, renewals: impl Iterator<Item = (NonZeroU16, u32)>) {
        let mut calls = Vec::from_iter(self.drain().filter(|call| call.answer.is_some()));
        calls.sort_unstable_by_key(|call| call.order);
        let renewals = renewals.map(|(id, number)| Call {
            id,
            errand: Errand::Subscribe(number),
            answer: None,
            order: 0,
        });
        self.due = renewals.chain(calls).collect();
    }

    /// The next call to send again, once the window has room and its identifier is free. A PUBLISH
    /// must keep its identifier (section 4.4).
    pub fn next_due(&mut self, window: usize) -> Option<Call> {
        let id = self.due.front()?.id;
        let is_ready = self.sent.len() < window && !self.sent.contains_key(&id);
        is_ready.then(|| self.due.pop_front())?
    }
}

impl Errand {
    #[inline]
    fn bytes(&self) -> usize {
        match self {
            Self::Publish(packet) => packet.len(),
            _ => 0,
        }
    }
}
