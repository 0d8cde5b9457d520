//! The decisions that become commands, and what is known only while the broker runs.

mod caching;
mod cursor;
mod dead_letter;
mod enqueue;
mod expiry;
mod flows;
mod inspect;
mod offer;
mod pledge;
mod policies;
mod replay;
mod selection;
mod succession;

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bumpalo::Bump;
use hashbrown::HashMap;
use topicmesh_message::VpnId;
use topicmesh_resource::{
    self as resource, DEAD_MESSAGE_QUEUE, DEFAULT_VPN, Definitions, QueueKind, Source,
};

pub use cursor::{Cursor, Progress};
pub use enqueue::{Enqueued, Obstacle, Publication, Refused, SessionLimits};
pub use flows::{FlowId, Outcome};
pub use inspect::{Look, Seen, describe};
pub use offer::{Consumers, Delivery};
pub use replay::Unreplayable;

use crate::{
    Command, DeadReason, Entry, Header, MessageId, Millis, QueueId, State, Storage, Undecodable,
};
use flows::Dispatch;
use pledge::Pledge;
use policies::Policies;
use succession::Succession;

/// Decides what happens to queues. Its methods fail only if a stored message cannot be read.
pub struct Leader {
    /// What the decisions change. The caller commits its pending entry.
    pub state: State,
    /// The time of the decisions that follow. The caller keeps it current.
    pub now: Millis,
    limits: SessionLimits,
    policies: Policies,
    /// One for each queue that has consumers.
    dispatches: HashMap<QueueId, Box<Dispatch>>,
    flows_bound: u64,
    /// Queues that may have something to offer, by their last turn. The longest ago goes first,
    /// so that a busy queue cannot keep a client's window, or the budget, to itself.
    ready: BinaryHeap<Reverse<(u64, QueueId)>>,
    turns: u64,
    /// When to look at a queue again.
    timers: BTreeSet<(Millis, QueueId)>,
    /// The one timer that each queue has.
    armed: HashMap<QueueId, Millis>,
    /// What expiry has read of large messages, with their sizes.
    large_headers: HashMap<MessageId, (Header<'static>, usize)>,
    /// Dead messages that are set aside until their turn to move comes.
    condemned: VecDeque<(QueueId, Entry, DeadReason)>,
    /// Since the broker started, and since the last call of [`Leader::take_mishaps`].
    mishaps: HashMap<(QueueId, Mishap), u64>,
    unreported: HashMap<(VpnId, Arc<str>, Mishap), u64>,
    /// How many replays are filling each queue, which delivers nothing meanwhile.
    refilling: HashMap<QueueId, u32>,
    pledge: Pledge,
    succession: Option<Succession>,
    /// How many messages have been stored for temporary queues only.
    fleeting: u64,
    body: Vec<u8>,
    arena: Bump,
    targets: Vec<QueueId>,
}

/// What can befall a message instead of being accepted by a consumer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mishap {
    /// Its time to live ended.
    Expired,
    /// It moved to a dead message queue.
    DeadLettered,
    /// It should have moved, and there was no room.
    SetAside,
    /// The queue did not take it, and the publisher was not refused.
    Discarded,
}

impl Leader {
    /// Takes over a recovered state, and creates the default dead message queue if it is missing.
    pub fn new(state: State, limits: SessionLimits, now: Millis) -> Self {
        let mut leader = Self {
            state,
            now,
            limits,
            policies: Policies::default(),
            dispatches: HashMap::new(),
            flows_bound: 0,
            ready: BinaryHeap::new(),
            turns: 0,
            timers: BTreeSet::new(),
            armed: HashMap::new(),
            large_headers: HashMap::new(),
            condemned: VecDeque::new(),
            mishaps: HashMap::new(),
            unreported: HashMap::new(),
            refilling: HashMap::new(),
            pledge: Pledge::default(),
            succession: None,
            fleeting: 0,
            body: Vec::new(),
            arena: Bump::new(),
            targets: Vec::new(),
        };
        leader.add_dead_message_queue(VpnId::DEFAULT, DEFAULT_VPN);
        let queues: Vec<_> = leader.state.queues().map(|(id, _)| id).collect();
        queues.into_iter().for_each(|queue| leader.touch(queue));
        leader
    }

    /// Replaces all resources but the queues, and makes the queues that they imply.
    pub fn define(&mut self, definitions: Arc<Definitions>) {
        self.state.execute(Command::Define(definitions.clone()));
        for (name, vpn) in definitions.vpn_names().zip((0..).map(VpnId)) {
            if definitions.has_vpn(name) {
                self.add_dead_message_queue(vpn, name);
            }
        }
        self.define_stores(&definitions);
    }

    /// Creates a queue, or changes the settings of the one with that name.
    pub fn put_queue(
        &mut self,
        vpn: VpnId,
        kind: QueueKind,
        source: Source,
        settings: resource::Queue,
    ) -> QueueId {
        let queue = self
            .state
            .queue_named(vpn, &settings.name)
            .unwrap_or(self.state.next_queue_id());
        self.state.execute(Command::PutQueue {
            queue,
            vpn,
            kind,
            source,
            settings: Arc::new(settings),
        });
        self.touch(queue);
        queue
    }

    /// Deletes a queue with its messages, and returns the flows that were bound to it.
    pub fn delete_queue(&mut self, queue: QueueId) -> Vec<FlowId> {
        self.state.execute(Command::DeleteQueue { queue });
        if let Some(time) = self.armed.remove(&queue) {
            self.timers.remove(&(time, queue));
        }
        for mishap in [
            Mishap::Expired,
            Mishap::DeadLettered,
            Mishap::SetAside,
            Mishap::Discarded,
        ] {
            self.mishaps.remove(&(queue, mishap));
        }
        self.dispatches
            .remove(&queue)
            .map_or_else(Vec::new, |dispatch| dispatch.flow_ids())
    }

    /// When [`ring`](Self::ring) next has work.
    pub fn next_timer(&self) -> Option<Millis> {
        if !self.condemned.is_empty() {
            return Some(self.now);
        }
        self.timers.first().map(|timer| timer.0)
    }

    /// Moves dead messages, and ends the lives and delays that are over, reading about `budget`
    /// bytes at most.
    pub fn ring(&mut self, storage: &mut impl Storage, mut budget: usize) -> io::Result<()> {
        self.bury_condemned(storage, &mut budget)?;
        while let Some(&(time, queue)) = self.timers.first()
            && time <= self.now
            && budget > 0
        {
            self.timers.pop_first();
            self.armed.remove(&queue);
            self.release_held(queue);
            self.expire_due(queue, storage, &mut budget)?;
            self.touch(queue);
        }
        Ok(())
    }

    /// What befell how many messages on which queue, since the last call.
    pub fn take_mishaps(&mut self) -> impl Iterator<Item = (VpnId, Arc<str>, Mishap, u64)> {
        self.unreported
            .drain()
            .map(|((vpn, queue, mishap), count)| (vpn, queue, mishap, count))
    }

    /// Has a queue offered to its consumers, because it or their credit has changed.
    #[inline]
    pub fn wake(&mut self, queue: QueueId) {
        if let Some(dispatch) = self.dispatches.get_mut(&queue)
            && !std::mem::replace(&mut dispatch.is_ready, true)
        {
            self.ready.push(Reverse((dispatch.last_turn, queue)));
        }
    }

    /// Whether [`offer`](Self::offer) has yet to look at a queue, or to finish with it.
    pub fn is_awake(&self, queue: QueueId) -> bool {
        self.dispatches.get(&queue).is_some_and(|it| it.is_ready)
    }

    fn add_dead_message_queue(&mut self, vpn: VpnId, vpn_name: &str) {
        if self.state.queue_named(vpn, DEAD_MESSAGE_QUEUE).is_none() {
            let settings = resource::Queue::dead_message_queue(vpn_name);
            self.put_queue(vpn, QueueKind::Administered, Source::Api, settings);
        }
    }

    /// Follows up a change to a queue's messages or settings.
    #[inline]
    fn touch(&mut self, queue: QueueId) {
        self.wake(queue);
        let held = self.state.queue(queue);
        if held.is_some_and(|log| log.floor.is_some()) {
            return self.watch_log(queue);
        }
        if let Some((expiry, _)) = held.and_then(crate::Queue::first_alarm) {
            self.arm(queue, expiry.saturating_add(1));
        }
    }

    fn arm(&mut self, queue: QueueId, time: Millis) {
        if self.armed.get(&queue).is_none_or(|&armed| time < armed) {
            if let Some(later) = self.armed.insert(queue, time) {
                self.timers.remove(&(later, queue));
            }
            self.timers.insert((time, queue));
        }
    }

    fn count(&mut self, queue: QueueId, mishap: Mishap) {
        if let Some((vpn, name)) = self.state.queue(queue).map(|it| (it.vpn, it.name.clone())) {
            *self.mishaps.entry((queue, mishap)).or_default() += 1;
            *self.unreported.entry((vpn, name, mishap)).or_default() += 1;
        }
    }
}

pub(crate) fn after(start: Millis, span: Duration) -> Millis {
    start.saturating_add(span.as_millis().try_into().unwrap_or(Millis::MAX))
}

impl From<Undecodable> for io::Error {
    fn from(undecodable: Undecodable) -> Self {
        Self::new(io::ErrorKind::InvalidData, undecodable)
    }
}
