//! Consumers bound to queues, and what they do with their messages.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use hashbrown::HashMap;
use hashbrown::hash_map::Entry::Occupied;
use topicmesh_resource as resource;
use topicmesh_selector::Selector;

use super::{Leader, after};
use crate::{Command, DeadReason, Entry, Lane, MessageId, Millis, Queue, QueueId, Storage, Stored};

/// One consumer's binding to a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FlowId {
    /// The queue.
    pub queue: QueueId,
    /// Rises in the order of binding, and is never reused.
    serial: u64,
}

/// What a consumer says of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It is dealt with.
    Accepted,
    /// It should be delivered again, as often as the queue allows.
    Failed,
    /// It will never succeed.
    Rejected,
    /// It was not looked at, so this delivery does not count.
    Released,
}

/// Who is reading one queue, and how far they are.
#[derive(Default)]
pub(super) struct Dispatch {
    /// In the order of binding.
    pub flows: Vec<Flow>,
    pub readers: Vec<Reader>,
    /// The messages that are not to be offered: with a flow, or held back by a timer.
    pub taken: HashMap<MessageId, (Lane, Option<FlowId>)>,
    /// Those that are held back, and until when.
    held: BTreeSet<(Millis, Entry)>,
    /// The flow that has unsettled messages of a partition, and how many.
    pub holders: HashMap<Lane, (FlowId, u32)>,
    pub is_ready: bool,
    /// When an offer last read one of its messages, on a count of all such offers.
    pub last_turn: u64,
    /// How often the queue has been offered, so that partitions and readers take turns.
    pub offers: usize,
}

pub(super) struct Flow {
    pub id: FlowId,
    /// Its position in `readers`.
    pub reader: usize,
    pub unsettled: u32,
    /// How many more messages it may be given.
    pub credit: u64,
}

/// The flows with one selector go through the queue together, and look at each message once.
pub(super) struct Reader {
    pub selector: Option<Selector>,
    /// Its only flow, if that may not have every topic.
    pub screened: Option<FlowId>,
    /// The first message of each lane that has not been looked at.
    pub cursors: BTreeMap<Lane, MessageId>,
    /// Messages behind the cursors that have come back.
    pub again: BTreeSet<Entry>,
    /// Where in `flows` to look first for the next taker.
    pub next_flow: usize,
}

impl Leader {
    /// Adds a consumer. On an exclusive queue it waits until those bound before it have left.
    pub fn bind(&mut self, queue: QueueId, selector: Option<Selector>) -> FlowId {
        self.flows_bound += 1;
        let (id, dispatch) = (
            FlowId {
                queue,
                serial: self.flows_bound,
            },
            self.dispatches.entry(queue).or_default(),
        );
        let reader = dispatch.reader_for(selector, None);
        dispatch.flows.push(Flow {
            id,
            reader,
            unsettled: 0,
            credit: u64::MAX,
        });
        self.wake(queue);
        id
    }

    /// Has a flow offered only what [`Consumers::may_have`](crate::Consumers::may_have) from now on,
    /// and asks that again of what it has passed over.
    pub fn screen(&mut self, flow: FlowId) {
        if let Some(dispatch) = self.dispatches.get_mut(&flow.queue)
            && let Some(at) = dispatch.position(flow)
        {
            let old = dispatch.flows[at].reader;
            let selector = dispatch.readers[old].selector.clone();
            dispatch.readers[old].screened.take_if(|it| *it == flow);
            dispatch.flows[at].reader = dispatch.reader_for(selector, Some(flow));
            dispatch.drop_if_unused(old);
            self.wake(flow.queue);
        }
    }

    /// Whether [`screen`](Self::screen) has been called for a flow.
    pub fn is_screened(&self, flow: FlowId) -> bool {
        let dispatch = self.dispatches.get(&flow.queue);
        dispatch.is_some_and(|it| it.readers.iter().any(|it| it.screened == Some(flow)))
    }

    /// Lets a flow have only so many more messages, however many of them it settles.
    pub fn set_credit(&mut self, flow: FlowId, credit: u64) {
        if let Some(dispatch) = self.dispatches.get_mut(&flow.queue)
            && let Some(at) = dispatch.position(flow)
        {
            dispatch.flows[at].credit = credit;
            self.wake(flow.queue);
        }
    }

    /// What is left of a flow's [credit](Self::set_credit).
    pub fn credit(&self, flow: FlowId) -> u64 {
        self.flow(flow).map_or(0, |flow| flow.credit)
    }

    /// Whether a message is a flow's to settle.
    pub fn holds(&self, flow: FlowId, id: MessageId) -> bool {
        let taken = self
            .dispatches
            .get(&flow.queue)
            .and_then(|it| it.taken.get(&id));
        taken.is_some_and(|taken| taken.1 == Some(flow))
    }

    /// Gives one verdict on all that a flow has not settled.
    pub fn settle_all(
        &mut self,
        flow: FlowId,
        outcome: Outcome,
        storage: &mut impl Storage,
    ) -> io::Result<()> {
        let taken = self
            .dispatches
            .get(&flow.queue)
            .into_iter()
            .flat_map(|it| &it.taken);
        let held = taken.filter(|(_, taken)| taken.1 == Some(flow));
        let mut held: Vec<_> = held.map(|(&id, &(lane, _))| Entry { lane, id }).collect();
        held.sort_unstable();
        held.into_iter()
            .try_for_each(|entry| self.settle(flow, entry.id, outcome, storage))
    }

    /// Removes a consumer. Each message that it had not settled counts as a failed delivery.
    pub fn unbind(&mut self, flow: FlowId, storage: &mut impl Storage) -> io::Result<()> {
        self.settle_all(flow, Outcome::Failed, storage)?;
        if let Occupied(mut dispatch) = self.dispatches.entry(flow.queue) {
            dispatch.get_mut().remove_flow(flow);
            if dispatch.get().flows.is_empty() {
                dispatch.remove();
                self.forget_offers(flow.queue);
            }
        }
        self.wake(flow.queue);
        Ok(())
    }

    /// Acts on a consumer's verdict, unless the message is no longer that flow's.
    #[inline]
    pub fn settle(
        &mut self,
        flow: FlowId,
        id: MessageId,
        outcome: Outcome,
        storage: &mut impl Storage,
    ) -> io::Result<()> {
        let queue = flow.queue;
        let Some(entry) = self
            .dispatches
            .get_mut(&queue)
            .and_then(|dispatch| dispatch.take_back(flow, id))
        else {
            return Ok(());
        };
        self.wake(queue);
        if outcome == Outcome::Accepted {
            self.state.execute(Command::Remove { queue, entry });
            return Ok(());
        }
        let Some(holder) = self
            .state
            .queue(queue)
            .filter(|holder| holder.contains(entry))
        else {
            return Ok(());
        };
        let (settings, failures) = (&holder.settings, holder.failures(id).0.saturating_add(1));
        if outcome == Outcome::Rejected {
            // JMS clients reject what has expired while it waited in their buffers.
            let header = Stored::decode(self.state.body(id, storage)?)?.header;
            let reason = match holder.expiry(&header) {
                Some(expiry) if expiry <= self.now => DeadReason::Expired,
                _ => DeadReason::Rejected,
            };
            return self.condemn(queue, entry, reason, storage);
        }
        if outcome == Outcome::Failed {
            if settings
                .max_redeliveries
                .is_some_and(|limit| failures > limit)
            {
                return self.condemn(queue, entry, DeadReason::RedeliveryLimit, storage);
            }
            let retry_at = retry_time(settings, failures, self.now);
            self.state.execute(Command::Fail {
                queue,
                entry,
                failures,
                retry_at,
            });
        }
        self.dispatches
            .get_mut(&queue)
            .expect("the flow is bound")
            .offer_again(entry);
        Ok(())
    }

    /// How many messages a flow has been given and has not settled.
    pub fn unsettled(&self, flow: FlowId) -> u32 {
        self.flow(flow).map_or(0, |flow| flow.unsettled)
    }

    /// Whether a queue has a consumer.
    pub fn is_bound(&self, queue: QueueId) -> bool {
        self.dispatches.contains_key(&queue)
    }

    fn flow(&self, flow: FlowId) -> Option<&Flow> {
        let dispatch = self.dispatches.get(&flow.queue)?;
        Some(&dispatch.flows[dispatch.position(flow)?])
    }

    /// How many messages of a queue with only this flow are waiting for nothing but its credit.
    pub fn waiting(&self, flow: FlowId) -> u64 {
        let len = self
            .state
            .queue(flow.queue)
            .map_or(0, |queue| queue.len() - queue.set_aside_len());
        let held = self
            .dispatches
            .get(&flow.queue)
            .map_or(0, |it| it.held.len());
        len.saturating_sub(u64::from(self.unsettled(flow)) + held as u64)
    }

    pub(super) fn is_unsettled(&self, queue: QueueId, id: MessageId) -> bool {
        let taken = self
            .dispatches
            .get(&queue)
            .and_then(|dispatch| dispatch.taken.get(&id));
        taken.is_some_and(|(_, flow)| flow.is_some())
    }

    /// Ends the hold on the messages whose delay is over.
    pub(super) fn release_held(&mut self, queue: QueueId) {
        let Some(dispatch) = self.dispatches.get_mut(&queue) else {
            return;
        };
        while let Some(&(until, entry)) = dispatch.held.first() {
            if until > self.now {
                return self.arm(queue, until);
            }
            dispatch.held.pop_first();
            dispatch.taken.remove(&entry.id);
            dispatch.offer_again(entry);
        }
    }

    /// Has a queue's consumers look at it again from the start.
    pub(super) fn rewind(&mut self, queue: QueueId) {
        for reader in self
            .dispatches
            .get_mut(&queue)
            .into_iter()
            .flat_map(|dispatch| &mut dispatch.readers)
        {
            reader.cursors.clear();
            reader.again.clear();
        }
    }
}

fn retry_time(settings: &resource::Queue, failures: u32, now: Millis) -> Millis {
    settings.redelivery_delay.map_or(0, |first| {
        let doubled = first.0.saturating_mul(2_u32.saturating_pow(failures - 1));
        after(
            now,
            doubled.min(settings.max_redelivery_delay.0.max(first.0)),
        )
    })
}

impl Dispatch {
    pub fn flow_ids(&self) -> Vec<FlowId> {
        self.flows.iter().map(|flow| flow.id).collect()
    }

    #[inline]
    pub fn hand_out(&mut self, flow: usize, entry: Entry, is_partitioned: bool) {
        let flow = &mut self.flows[flow];
        (flow.unsettled, flow.credit) = (flow.unsettled + 1, flow.credit - 1);
        self.taken.insert(entry.id, (entry.lane, Some(flow.id)));
        if is_partitioned {
            self.holders.entry(entry.lane).or_insert((flow.id, 0)).1 += 1;
        }
    }

    /// Keeps one of `queue`'s messages from being offered until a time.
    pub fn hold(&mut self, entry: Entry, until: Millis, queue: &Queue) {
        // Messages expire, or are purged or replaced, without their holds being told.
        if self.held.len() as u64 > 2 * queue.len() {
            for (_, gone) in self.held.extract_if(.., |&(_, held)| !queue.contains(held)) {
                self.taken.remove(&gone.id);
            }
        }
        self.taken.insert(entry.id, (entry.lane, None));
        self.held.insert((until, entry));
    }

    #[inline]
    fn take_back(&mut self, flow: FlowId, id: MessageId) -> Option<Entry> {
        let Occupied(taken) = self.taken.entry(id) else {
            return None;
        };
        let (lane, _) = (taken.get().1 == Some(flow)).then(|| taken.remove())?;
        let at = self.position(flow)?;
        self.flows[at].unsettled -= 1;
        if let Some((_, unsettled)) = self.holders.get_mut(&lane) {
            *unsettled -= 1;
            if *unsettled == 0 {
                self.holders.remove(&lane);
            }
        }
        Some(Entry { lane, id })
    }

    fn offer_again(&mut self, entry: Entry) {
        for reader in &mut self.readers {
            if reader
                .cursors
                .get(&entry.lane)
                .is_some_and(|&next| entry.id < next)
            {
                reader.again.insert(entry);
            }
        }
    }

    fn remove_flow(&mut self, flow: FlowId) {
        if let Some(Flow { reader, .. }) = self.position(flow).map(|at| self.flows.remove(at)) {
            self.drop_if_unused(reader);
        }
    }

    fn reader_for(&mut self, selector: Option<Selector>, screened: Option<FlowId>) -> usize {
        let is_alike = |reader: &Reader| reader.selector == selector && reader.screened == screened;
        self.readers.iter().position(is_alike).unwrap_or_else(|| {
            self.readers.push(Reader {
                selector,
                screened,
                cursors: BTreeMap::new(),
                again: BTreeSet::new(),
                next_flow: 0,
            });
            self.readers.len() - 1
        })
    }

    fn drop_if_unused(&mut self, reader: usize) {
        if self.flows.iter().all(|flow| flow.reader != reader) {
            self.readers.remove(reader);
            self.flows
                .iter_mut()
                .filter(|flow| flow.reader > reader)
                .for_each(|flow| flow.reader -= 1);
        }
    }

    #[inline]
    fn position(&self, flow: FlowId) -> Option<usize> {
        self.flows
            .binary_search_by_key(&flow.serial, |flow| flow.id.serial)
            .ok()
    }
}
