//! Messages to the client, and its decisions on them.

use std::sync::atomic::Ordering::Relaxed;

use topicmesh_message::Message;

use super::links::Role;
use super::session::Session;
use super::{Connection, Event, LinkId, session_of};
use crate::composite::{
    Accepted, Attach, Disposition, Flow, Modified, Rejected, Released, TransactionalState, Transfer,
};
use crate::fault::{Fault, MESSAGE_SIZE_EXCEEDED, Result};
use crate::frame::{self, Layer};
use crate::message::write_head;
use crate::value::Value;

/// The most that a frame's header and a transfer take.
const TRANSFER_BYTES: usize = 40;
/// More working space than this is given back after use.
const HEAD_BYTES: usize = 4096;

/// What a client has decided about a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// It is dealt with.
    Accepted,
    /// It was not looked at.
    Released,
    /// It should come again, as a redelivery. This is also what settling without an outcome means.
    Failed,
    /// It is invalid, or must not come to this link again.
    Rejected,
}

/// A client's decision on one delivery.
#[derive(Debug)]
pub struct Settlement<'a, T> {
    /// What the broker gave with the message.
    pub ticket: T,
    /// What is to become of it.
    pub decision: Decision,
    /// The transaction that this is part of.
    pub transaction: Option<&'a [u8]>,
    /// The link and the delivery id, if the client waits for the broker to [`settle`](Connection::settle).
    pub awaited: Option<(LinkId, u32)>,
}

/// A message is larger than its link takes, and the link has been detached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Oversize;

pub(super) struct Outgoing {
    /// How many messages it has been given, or has given up credit for.
    spent: u64,
    pub limit: u64,
    pub drains: bool,
    pub is_presettled: bool,
    max_message_size: u64,
}

/// A message or a link's state, which must not overtake the messages before it.
pub(super) struct Waiting<T> {
    pub link: LinkId,
    what: Held<T>,
}

enum Held<T> {
    Message {
        handle: u32,
        sections: Vec<u8>,
        sent: usize,
        ticket: Option<T>,
    },
    Flow(Box<Flow<'static>>),
}

impl<T> Waiting<T> {
    pub fn bytes(&self) -> usize {
        match &self.what {
            Held::Message { sections, .. } => sections.len(),
            Held::Flow(_) => 0,
        }
    }
}

impl Outgoing {
    pub fn new(attach: &Attach<'_>, is_presettled: bool) -> Self {
        let max_message_size = attach
            .max_message_size
            .filter(|&size| size > 0)
            .unwrap_or(u64::MAX);
        Self {
            spent: 0,
            limit: 0,
            drains: false,
            is_presettled,
            max_message_size,
        }
    }

    /// Section 2.6.7. The client counts from what it has seen, which may be less than was sent.
    pub fn take_credit(&mut self, flow: &Flow<'_>) {
        if let Some(credit) = flow.link_credit {
            let unseen = (self.spent as u32)
                .wrapping_sub(flow.delivery_count.unwrap_or(0))
                .cast_signed();
            self.limit = (self.spent + u64::from(credit)).saturating_sub_signed(unseen.into());
        }
        self.drains = flow.drain == Some(true);
    }
}

impl<T> Session<T> {
    /// Appends a frame up to its payload. `first` is the link and ticket, if it begins a message.
    #[inline]
    fn write_transfer(
        &mut self,
        handle: u32,
        first: Option<(LinkId, Option<T>)>,
        more: bool,
        payload_bytes: usize,
        out: &mut Vec<u8>,
    ) {
        let (id, mut transfer) = (
            self.next_delivery_id,
            Transfer {
                handle,
                more: more.then_some(true),
                ..Transfer::default()
            },
        );
        let tag = id.to_be_bytes();
        if let Some((link, ticket)) = first {
            transfer = Transfer {
                delivery_id: Some(id),
                delivery_tag: Some(&tag),
                message_format: Some(0),
                settled: Some(ticket.is_none()),
                ..transfer
            };
            self.unsettled
                .extend(ticket.map(|ticket| (id, (link, ticket))));
            self.next_delivery_id = id.wrapping_add(1);
        }
        frame::write_head(Layer::Amqp, self.channel, &transfer, payload_bytes, out);
        (self.next_outgoing_id, self.window) =
            (self.next_outgoing_id.wrapping_add(1), self.window - 1);
    }
}

impl<T> Connection<T> {
    /// Sends a message, settled unless it has a ticket. There must be no [output](Self::has_output).
    ///
    /// If it fits one frame that can go now, all but its last bytes are appended to `out`, and those
    /// are returned for the caller to send next. Otherwise it becomes output, now or later.
    #[inline]
    pub fn transfer<'a>(
        &mut self,
        id: LinkId,
        message: &Message<'a>,
        ticket: Option<T>,
        now: u64,
        out: &mut Vec<u8>,
    ) -> std::result::Result<&'a [u8], Oversize> {
        let Some(link) = self.links.get_mut(&id) else {
            return Ok(&[]);
        };
        let (Role::Outgoing(outgoing), Some(session)) =
            (&mut link.role, self.sessions.get_mut(&link.channel))
        else {
            return Ok(&[]);
        };
        let (head, handle, channel) = (&mut self.head, link.handle, link.channel);
        head.clear();
        let [body, footer] = write_head(message, now, head);
        let size = head.len() + body.len() + footer.len();
        if size as u64 > outgoing.max_message_size {
            let why =
                format_args!("a message of {size} bytes is over this link's max-message-size");
            self.detach(id, Some(&Fault::new(MESSAGE_SIZE_EXCEEDED, why)));
            return Err(Oversize);
        }
        outgoing.spent += 1;
        if session.waiting.is_empty()
            && session.window > 0
            && footer.is_empty()
            && size + TRANSFER_BYTES <= self.peers_frame_size
            && head.len() <= HEAD_BYTES
        {
            session.write_transfer(handle, Some((id, ticket)), false, size, out);
            out.extend_from_slice(head);
            return Ok(body);
        }
        let sections = [&std::mem::take(head), body, footer].concat();
        self.waiting_bytes += size;
        session.waiting.push_back(Waiting {
            link: id,
            what: Held::Message {
                handle,
                sections,
                sent: 0,
                ticket,
            },
        });
        self.send_waiting(channel);
        Ok(&[])
    }

    /// Tells the client that a link has been given, or has given up credit for, `total` messages.
    pub fn spend(&mut self, id: LinkId, total: u64) {
        if let Some(link) = self.links.get_mut(&id)
            && let (Role::Outgoing(outgoing), Some(session)) =
                (&mut link.role, self.sessions.get_mut(&link.channel))
        {
            outgoing.spent = total;
            let flow = Flow {
                handle: Some(link.handle),
                delivery_count: Some(total as u32),
                link_credit: Some(
                    outgoing
                        .limit
                        .saturating_sub(total)
                        .try_into()
                        .unwrap_or(u32::MAX),
                ),
                drain: Some(outgoing.drains),
                ..Flow::default()
            };
            // Only the last counts, so a client that keeps asking cannot make them pile up.
            if let Some(at) = session
                .waiting
                .iter()
                .rposition(|it| it.link == id && matches!(it.what, Held::Flow(_)))
            {
                session.waiting.remove(at);
            }
            session.waiting.push_back(Waiting {
                link: id,
                what: Held::Flow(flow.into()),
            });
            let channel = link.channel;
            self.send_waiting(channel);
        }
    }

    /// Tells a client that waits for it that its decision on a delivery has taken effect.
    pub fn settle(&mut self, (link, delivery_id): (LinkId, u32)) {
        if let Some(link) = self.links.get(&link).filter(|it| !it.is_detached) {
            let disposition = Disposition {
                first: delivery_id,
                settled: Some(true),
                ..Disposition::default()
            };
            frame::write(link.channel, &disposition, &mut self.output);
        }
    }

    /// Leaves a delivery with the client, whose decision on it has been rolled back.
    pub fn unsettle(&mut self, (id, delivery_id): (LinkId, u32), ticket: T) {
        let link = self.links.get(&id).filter(|it| !it.is_detached);
        if let Some(session) = link.and_then(|link| self.sessions.get_mut(&link.channel)) {
            session.unsettled.insert(delivery_id, (id, ticket));
        }
    }

    pub(super) fn take_disposition<'a>(
        &mut self,
        channel: u16,
        disposition: &Disposition<'a>,
        events: &mut Vec<Event<'a, T>>,
    ) -> Result<()> {
        let (session, is_settled) = (
            session_of(&mut self.sessions, channel)?,
            disposition.settled == Some(true),
        );
        let (transaction, outcome) = match disposition.state.descriptor {
            Some(TransactionalState::CODE) => TransactionalState::read(disposition.state)
                .map(|it| (Some(it.txn_id), it.outcome))?,
            _ => (None, disposition.state),
        };
        let decision = decision(outcome)?.or(is_settled.then_some(Decision::Failed));
        let Some(decision) = decision.filter(|_| disposition.is_receiver) else {
            return Ok(());
        };
        let (first, last) = (
            disposition.first,
            disposition.last.unwrap_or(disposition.first),
        );
        let ranges = match first <= last {
            true => [Some(first..=last), None],
            false => [Some(first..=u32::MAX), Some(0..=last)],
        };
        for range in ranges.into_iter().flatten() {
            events.extend(session.unsettled.extract_if(range, |_, _| true).map(
                |(id, (link, ticket))| {
                    Event::Settle(Settlement {
                        ticket,
                        decision,
                        transaction,
                        awaited: (!is_settled).then_some((link, id)),
                    })
                },
            ));
        }
        Ok(())
    }

    /// Sends as much as the window allows, and says whether it allows more.
    pub(super) fn send_waiting(&mut self, channel: u16) -> bool {
        let (Some(session), out) = (self.sessions.get_mut(&channel), &mut self.output) else {
            return true;
        };
        while let Some(Waiting { link, mut what }) = session.waiting.pop_front() {
            let is_done = match &mut what {
                Held::Flow(flow) => {
                    session.write_flow(**flow, out);
                    true
                }
                Held::Message {
                    handle,
                    sections,
                    sent,
                    ticket,
                } => {
                    let mut chunks =
                        sections[*sent..].chunks(self.peers_frame_size - TRANSFER_BYTES);
                    while session.window > 0
                        && let Some(chunk) = chunks.next()
                    {
                        let first = (*sent == 0).then(|| (link, ticket.take()));
                        *sent += chunk.len();
                        session.write_transfer(
                            *handle,
                            first,
                            *sent < sections.len(),
                            chunk.len(),
                            out,
                        );
                        out.extend_from_slice(chunk);
                    }
                    *sent == sections.len()
                }
            };
            let waiting = Waiting { link, what };
            if !is_done {
                session.waiting.push_front(waiting);
                break;
            }
            self.waiting_bytes -= waiting.bytes();
        }
        // Only a flow opens the window again, so only then is anything unblocked.
        let is_blocked = session.window == 0
            && (!session.waiting.is_empty() || session.is_blocked.load(Relaxed));
        session.is_blocked.store(is_blocked, Relaxed);
        !is_blocked
    }
}

/// `None` for a state that is no outcome.
fn decision(state: Value<'_>) -> Result<Option<Decision>> {
    Ok(Some(match state.descriptor {
        Some(Accepted::CODE) => Decision::Accepted,
        Some(Released::CODE) => Decision::Released,
        Some(Rejected::CODE) => Decision::Rejected,
        Some(Modified::CODE) => match Modified::read(state)? {
            Modified {
                undeliverable_here: Some(true),
                ..
            } => Decision::Rejected,
            Modified {
                delivery_failed: Some(true),
                ..
            } => Decision::Failed,
            _ => Decision::Released,
        },
        _ => return Ok(None),
    }))
}
