//! Offering queued messages to the consumers that have credit.

use std::cmp::Reverse;
use std::io;
use std::sync::Arc;

use arrayvec::ArrayVec;
use topicmesh_resource as resource;
use topicmesh_topic::Topic;

use super::flows::{Dispatch, FlowId, Reader};
use super::selection::selects;
use super::{Leader, after};
use crate::{DeadReason, Entry, Lane, MessageId, Millis, QueueId, Storage, Stored, decode_content};

/// How many messages are taken from a lane's set at a time.
const LOOKAHEAD: usize = 64;
/// What looking at a message costs from the budget, besides its size.
const LOOK_BYTES: usize = 128;

/// The protocol's side of every flow.
pub trait Consumers {
    /// Whether the flow can take another message now, besides those that are `unsettled`. When
    /// that changes to yes, the protocol calls [`Leader::wake`], unless it has just settled one of
    /// the flow's messages.
    fn has_credit(&mut self, flow: FlowId, unsettled: u32) -> bool;
    /// Whether a [screened](Leader::screen) flow may have a message. If not, it stays for others.
    fn may_have(&mut self, flow: FlowId, topic: Topic<'_>) -> bool;
    /// Takes a message, which must not leave the broker before the pending entry is committed.
    fn deliver(&mut self, flow: FlowId, delivery: Delivery<'_>) -> io::Result<()>;
}

/// A message on its way to a consumer.
#[derive(Clone, Copy, Debug)]
pub struct Delivery<'a> {
    /// What to settle it by.
    pub id: MessageId,
    /// How many earlier deliveries have failed.
    pub failures: u32,
    /// For [`Stored::decode`].
    pub body: &'a [u8],
}

enum Verdict {
    Delivered,
    Skip,
    Expired,
    /// Not yet, and later messages may pass it.
    Hold(Millis),
    /// Not yet, and later messages must wait too.
    Pause(Millis),
}

/// One reader's pass over one lane.
struct Pass<'a> {
    queue: QueueId,
    settings: &'a resource::Queue,
    dispatch: &'a mut Dispatch,
    reader: usize,
    lane: Lane,
    /// The highest number that it has delivered.
    last_delivered: Option<MessageId>,
}

impl Leader {
    /// Whether [`offer`](Self::offer) has work.
    pub fn has_offers(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Delivers what can be delivered, reading about `budget` bytes at most.
    pub fn offer(
        &mut self,
        consumers: &mut impl Consumers,
        storage: &mut impl Storage,
        mut budget: usize,
    ) -> io::Result<()> {
        while budget > 0
            && let Some(Reverse((_, id))) = self.ready.pop()
        {
            let (Some(mut dispatch), Some(queue)) =
                (self.dispatches.remove(&id), self.state.queue(id))
            else {
                continue;
            };
            let (settings, budget_before) = (Arc::clone(&queue.settings), budget);
            let mut lanes: Vec<_> = queue
                .lanes()
                .filter(|lane| {
                    settings.egress && !self.refilling.contains_key(&id) && !lane.is_aside()
                })
                .collect();
            (dispatch.is_ready, dispatch.offers) = (false, dispatch.offers.wrapping_add(1));
            if settings.partitions > 0 && !lanes.is_empty() {
                let first = dispatch.offers % lanes.len();
                lanes.rotate_left(first);
            }
            let (readers, offers) = (dispatch.readers.len(), dispatch.offers);
            for reader in (0..readers).map(|turn| (turn + offers % readers) % readers) {
                for &lane in &lanes {
                    let mut pass = Pass {
                        last_delivered: None,
                        queue: id,
                        settings: &settings,
                        dispatch: &mut dispatch,
                        reader,
                        lane,
                    };
                    // Credit can arrive at any moment, and must not go to a lower priority.
                    let is_done = self.offer_lane(&mut pass, consumers, storage, &mut budget)?;
                    if let Some(last) = pass.last_delivered {
                        self.note_offer(id, Entry { lane, id: last });
                    }
                    if !is_done && settings.partitions == 0 {
                        break;
                    }
                }
            }
            if budget < budget_before {
                self.turns += 1;
                dispatch.last_turn = self.turns;
            }
            self.dispatches.insert(id, dispatch);
            if budget == 0 {
                self.wake(id);
            }
        }
        Ok(())
    }

    /// Says whether the lane has no more for now, rather than credit or budget having run out.
    fn offer_lane(
        &mut self,
        pass: &mut Pass<'_>,
        consumers: &mut impl Consumers,
        storage: &mut impl Storage,
        budget: &mut usize,
    ) -> io::Result<bool> {
        let mut ahead = ArrayVec::<Entry, LOOKAHEAD>::new();
        while *budget > 0
            && let Some(flow) = pass.taker(consumers)
        {
            if ahead.is_empty() {
                self.look_ahead(pass, &mut ahead);
            }
            let Some(entry) = ahead.pop() else {
                return Ok(true);
            };
            match self.consider(pass, flow, entry, consumers, storage, budget)? {
                Verdict::Skip => {}
                Verdict::Expired => self.bury(pass.queue, entry, DeadReason::Expired, storage)?,
                Verdict::Delivered => {
                    pass.last_delivered = pass.last_delivered.max(Some(entry.id));
                    pass.dispatch
                        .hand_out(flow, entry, pass.settings.partitions > 0);
                    pass.dispatch.readers[pass.reader].next_flow = flow + 1;
                }
                Verdict::Hold(until) => {
                    let queue = self.state.queue(pass.queue).expect("it has this entry");
                    pass.dispatch.hold(entry, until, queue);
                    self.arm(pass.queue, until);
                }
                Verdict::Pause(until) => {
                    self.arm(pass.queue, until);
                    return Ok(true);
                }
            }
            let reader = &mut pass.dispatch.readers[pass.reader];
            if !reader.again.remove(&entry) {
                reader.cursors.insert(entry.lane, MessageId(entry.id.0 + 1));
            }
        }
        Ok(false)
    }

    /// The next messages to look at, last first: those that came back, or else new ones.
    fn look_ahead(&self, pass: &mut Pass<'_>, ahead: &mut ArrayVec<Entry, LOOKAHEAD>) {
        let Some(queue) = self.state.queue(pass.queue) else {
            return;
        };
        let (reader, lane) = (&mut pass.dispatch.readers[pass.reader], pass.lane);
        let in_lane = Entry {
            lane,
            id: MessageId(0),
        }..=Entry {
            lane,
            id: MessageId(u64::MAX),
        };
        while let Some(&back) = reader.again.range(in_lane.clone()).next() {
            if queue.contains(back) {
                return ahead.push(back);
            }
            reader.again.remove(&back);
        }
        let cursor = reader.cursors.get(&lane).copied().unwrap_or(MessageId(0));
        ahead.extend(queue.entries(lane, cursor).take(LOOKAHEAD));
        ahead.reverse();
    }

    /// Reads a message, and delivers it to the flow at position `flow` if nothing speaks against it.
    #[inline]
    fn consider(
        &mut self,
        pass: &Pass<'_>,
        flow: usize,
        entry: Entry,
        consumers: &mut impl Consumers,
        storage: &mut impl Storage,
        budget: &mut usize,
    ) -> io::Result<Verdict> {
        if pass.dispatch.taken.contains_key(&entry.id) {
            return Ok(Verdict::Skip);
        }
        let queue = self.state.queue(pass.queue).expect("it has this entry");
        let body = self.state.body(entry.id, storage)?;
        *budget = budget.saturating_sub(body.len() + LOOK_BYTES);
        let Stored { header, content } = Stored::decode(body)?;
        let was_offered =
            (self.succession.as_ref()).is_some_and(|it| it.was_offered(pass.queue, entry));
        let (settings, (failures, retry_at)) = (pass.settings, queue.failures(entry.id));
        let failures = failures.max(was_offered.into());
        if self
            .expiry(pass.queue, queue, entry.id, &header)
            .is_some_and(|expiry| expiry < self.now)
        {
            return Ok(Verdict::Expired);
        }
        let Reader {
            selector, screened, ..
        } = &pass.dispatch.readers[pass.reader];
        if selector.is_some() || screened.is_some() {
            self.arena.reset();
            let message = decode_content(content, &self.arena)?;
            if selector
                .as_ref()
                .is_some_and(|it| !selects(it, &message, &header, failures))
                || screened.is_some_and(|flow| !consumers.may_have(flow, message.topic))
            {
                return Ok(Verdict::Skip);
            }
        }
        let is_ordered = settings.is_exclusive() || settings.partitions > 0;
        let opens_at = settings
            .delivery_delay
            .map_or(0, |delay| after(header.stored_at, delay.0));
        let pause = opens_at.max(if is_ordered { retry_at } else { 0 });
        let hold = header.not_before.unwrap_or(0).max(retry_at);
        Ok(if pause > self.now {
            Verdict::Pause(pause)
        } else if hold > self.now {
            Verdict::Hold(hold)
        } else {
            consumers.deliver(
                pass.dispatch.flows[flow].id,
                Delivery {
                    id: entry.id,
                    failures,
                    body,
                },
            )?;
            Verdict::Delivered
        })
    }
}

impl Pass<'_> {
    /// The position of the flow that is to get the lane's next message, if one can take it.
    #[inline]
    fn taker(&self, consumers: &mut impl Consumers) -> Option<usize> {
        let flows = &self.dispatch.flows;
        let (first, candidates) = if self.settings.partitions > 0 {
            let owner = usize::from(self.lane.0) % flows.len();
            // A partition changes hands only once its last owner has settled all that it has.
            let is_free = self
                .dispatch
                .holders
                .get(&self.lane)
                .is_none_or(|holder| holder.0 == flows[owner].id);
            (owner, usize::from(is_free))
        } else if self.settings.is_exclusive() {
            (0, 1)
        } else {
            (self.dispatch.readers[self.reader].next_flow, flows.len())
        };
        let wrap = |at: usize| {
            if at < flows.len() {
                at
            } else {
                at % flows.len()
            }
        };
        (first..first + candidates).map(wrap).find(|&at| {
            let flow = &flows[at];
            flow.reader == self.reader
                && flow.unsettled < self.settings.max_unacknowledged
                && flow.credit > 0
                && consumers.has_credit(flow.id, flow.unsettled)
        })
    }
}
