//! One pass of a shard: admit a batch of messages, route them together, then write to each
//! subscriber once and hand the spool what is bound for queues.

use std::cell::Cell;
use std::mem;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Instant;

use bumpalo::Bump;
use bumpalo::collections::Vec as BumpVec;
use topicmesh_access::Rights;
use topicmesh_message::{Message, Mode, Origin, Property, Retention, VpnId};
use topicmesh_topic::Topic;

use crate::admission::admit;
use crate::client::Client;
use crate::delivery::Courier;
use crate::events::{Event, Subject};
use crate::guaranteed::Submission;
use crate::link::{LinkRequest, Notice};
use crate::node::Node;
use crate::refusal::Refusal;
use crate::routing::{Batch, Grant, Item, Parcels, Router, Run};

/// The most messages that wait for one flush.
const BATCH: usize = 16_384;
/// A turn whose arena has grown this large ends, and the arena is given back.
const MAX_ARENA_BYTES: usize = 8 << 20;

pub struct Turn<'t> {
    pub node: &'t Arc<Node>,
    /// Holds whatever must last until the turn ends and is not in the read buffer.
    pub arena: &'t Bump,
    pub now: Instant,
    messages: BumpVec<'t, Message<'t>>,
    /// For each message, the packet identifier that its publisher awaits an answer for.
    receipts: BumpVec<'t, Option<NonZeroU16>>,
    /// How many of `messages` have been routed.
    routed: usize,
    /// The spool's own turn: nothing may leave it before the flush that follows the commit.
    is_spools: bool,
    tools: &'t mut Tools,
}

/// Working space that outlives a turn, so that turns do not allocate.
#[derive(Default)]
pub struct Tools {
    router: Router,
    parcels: Parcels,
    courier: Courier,
    submission: Submission,
}

/// Empties an arena for the next turn.
pub fn recycle(arena: &mut Bump) {
    arena.reset();
    if arena.allocated_bytes() >= MAX_ARENA_BYTES {
        *arena = Bump::new();
    }
}

/// What a task needs to take turns of its own. Each thread keeps one.
pub struct Desk(Option<Box<(Bump, Tools)>>);

thread_local! {
    static DESK: Cell<Option<Box<(Bump, Tools)>>> = const { Cell::new(None) };
}

impl Desk {
    pub fn borrow() -> Self {
        Self(DESK.take())
    }

    pub fn turn<'t>(&'t mut self, node: &'t Arc<Node>) -> Turn<'t> {
        let (arena, tools) = &mut **self.0.get_or_insert_default();
        recycle(arena);
        Turn::new(node, arena, tools)
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        DESK.set(self.0.take());
    }
}

impl<'t> Turn<'t> {
    pub fn new(node: &'t Arc<Node>, arena: &'t Bump, tools: &'t mut Tools) -> Self {
        Self {
            node,
            arena,
            now: Instant::now(),
            messages: BumpVec::with_capacity_in(BATCH, arena),
            receipts: BumpVec::with_capacity_in(BATCH, arena),
            routed: 0,
            is_spools: false,
            tools,
        }
    }

    pub fn for_spool(node: &'t Arc<Node>, arena: &'t Bump, tools: &'t mut Tools) -> Self {
        Self {
            is_spools: true,
            ..Self::new(node, arena, tools)
        }
    }

    /// Whether the turn should read no more.
    #[inline]
    pub fn is_spent(&self) -> bool {
        self.arena.allocated_bytes() >= MAX_ARENA_BYTES
    }

    /// Admits a message, to be routed and acknowledged by the next flush at the earliest.
    #[inline]
    pub fn publish(
        &mut self,
        mut message: Message<'t>,
        receipt: Option<NonZeroU16>,
        publisher: &Rights,
    ) -> Result<(), Refusal> {
        self.admit(&mut message, publisher)?;
        self.push(message, receipt);
        Ok(())
    }

    /// Decides on a message, and counts it toward its VPN's rate.
    #[inline]
    pub fn admit(&self, message: &mut Message<'t>, publisher: &Rights) -> Result<(), Refusal> {
        self.admit_unmetered(message, publisher)?;
        publisher.vpn().spend(self.now).map_err(Refusal::TooFast)
    }

    /// Routes an admitted message, unless the spool would have a part in it, and says whether it did.
    pub fn route_directly(&mut self, mut message: Message<'t>) -> bool {
        if message.retention != Retention::None || message.topic.queue_name().is_some() {
            return false;
        }
        let Tools {
            router, parcels, ..
        } = &mut *self.tools;
        let (routes, run) = (self.node.routes.read(), Run::single(self.messages.len()));
        let Some(recipients) = router.direct_audience_of(&routes, &message) else {
            return false;
        };
        for (client, grant, shared) in recipients {
            parcels.add(client, Item::Messages { run, grant, shared });
        }
        drop(routes);
        self.node.sample(&mut message, self.arena);
        self.add_routed(message);
        true
    }

    /// Admits a will or a deletion, which no client could send again, so no rate holds it back.
    pub fn publish_unmetered(
        &mut self,
        mut message: Message<'t>,
        publisher: &Rights,
    ) -> Result<(), Refusal> {
        self.admit_unmetered(&mut message, publisher)
            .map(|()| self.push(message, None))
    }

    /// Publishes what the broker itself has to say.
    pub fn publish_own(&mut self, message: Message<'t>) {
        self.push(message, None);
    }

    pub fn publish_event(&mut self, event: &Event) {
        let json = &[Property::ContentType("application/json")];
        self.publish_own(self.broker_message(event.vpn, &event.topic, &event.payload, json));
    }

    /// Sends one client a message from the broker, whatever others subscribe to.
    pub fn tell(&mut self, client: &Arc<Client>, grant: Grant, topic: &str, payload: &[u8]) {
        let run = self.add_routed(self.broker_message(client.vpn, topic, payload, &[]));
        self.tools.parcels.add(
            client,
            Item::Messages {
                run,
                grant,
                shared: true,
            },
        );
    }

    /// Adds a message that was routed earlier, for the caller to put in [`parcels`](Self::parcels).
    #[inline]
    pub fn add_routed(&mut self, message: Message<'t>) -> Run {
        self.route();
        self.push(message, None);
        self.routed = self.messages.len();
        Run::single(self.routed - 1)
    }

    /// Like [`add_routed`](Self::add_routed), for any number.
    pub fn add_all_routed(&mut self, messages: &[Message<'t>]) -> Option<Run> {
        self.route();
        let start = self.messages.len();
        self.messages.extend_from_slice(messages);
        self.routed = self.messages.len();
        self.receipts.resize(self.routed, None);
        (start < self.routed).then(|| Run::new(start..self.routed))
    }

    #[inline]
    pub fn parcels(&mut self) -> &mut Parcels {
        &mut self.tools.parcels
    }

    /// For requests to the spool, which go after all that was published before.
    #[inline]
    pub fn submission(&mut self) -> &mut Submission {
        self.route();
        &mut self.tools.submission
    }

    /// Sends a client the bytes that `write` appends, once all that it sent before is dealt with.
    pub fn answer(&mut self, client: &Arc<Client>, write: impl FnOnce(&mut Vec<u8>)) {
        self.route();
        match client.spool.is_waiting() && !self.is_spools {
            true => self.tools.submission.answer(client, write),
            false => self.tools.parcels.add_answer(client, write),
        }
        self.deliver_if_full();
    }

    /// Like [`answer`](Self::answer), for a client that reads by links.
    pub fn notify(&mut self, client: &Arc<Client>, notice: Notice) {
        self.route();
        match client.spool.is_waiting() && !self.is_spools {
            true => self
                .tools
                .submission
                .ask_of_link(client, LinkRequest::Echo(notice)),
            false => self.tools.parcels.add_notice(client, notice),
        }
    }

    /// Reports that a message from a link was not taken, and tells its client.
    #[cold]
    pub fn refuse(&mut self, client: &Arc<Client>, receipt: NonZeroU16, refusal: Refusal) {
        let why = format_args!("publish refused: {refusal}");
        self.node
            .report(refusal.cause(), 1, Subject::Client(client), &why);
        self.notify(client, Notice::Refused(receipt, refusal));
    }

    /// Matches what has been published against the subscriptions as they stand. Call it before
    /// changing them, so that a change does not reach back to earlier messages.
    #[inline]
    pub fn route(&mut self) {
        if self.routed == self.messages.len() {
            return;
        }
        if let Some(tracer) = &self.node.tracer {
            tracer.receive(self.node, &mut self.messages[self.routed..], self.arena);
        }
        while self.routed < self.messages.len() {
            let Tools {
                router,
                parcels,
                submission,
                ..
            } = &mut *self.tools;
            let routes = self.node.routes.read();
            let mut batch = Batch {
                routes: &routes,
                messages: &self.messages,
                receipts: &self.receipts,
                parcels,
                submission,
            };
            self.routed = router.route(&mut batch, self.routed);
            drop(routes);
            self.deliver_if_full();
        }
    }

    /// Delivers and submits everything that is waiting.
    pub fn flush(&mut self) {
        self.route();
        self.deliver();
        self.messages.clear();
        self.receipts.clear();
        self.routed = 0;
    }

    #[inline]
    fn admit_unmetered(
        &self,
        message: &mut Message<'t>,
        publisher: &Rights,
    ) -> Result<(), Refusal> {
        if let Some(breach) = admit(message, publisher, &self.node.settings, self.arena)? {
            self.node.report_breach(&breach, message.topic, publisher);
        }
        Ok(())
    }

    #[inline]
    fn push(&mut self, message: Message<'t>, receipt: Option<NonZeroU16>) {
        if self.messages.len() == BATCH && !self.is_spools {
            self.flush();
        }
        self.messages.push(message);
        self.receipts.push(receipt);
    }

    fn deliver_if_full(&mut self) {
        if (self.tools.parcels.is_full() || self.tools.submission.is_full()) && !self.is_spools {
            self.deliver();
        }
    }

    /// Writes first, since the spool may answer a client as soon as it has the submission.
    fn deliver(&mut self) {
        let Tools {
            parcels,
            courier,
            submission,
            ..
        } = &mut *self.tools;
        if self.node.may_speak() {
            courier.deliver(self.node, parcels, &self.messages, submission);
        }
        parcels.clear();
        if !submission.is_empty() {
            *submission = self
                .node
                .spool
                .submit(mem::take(submission), !self.is_spools);
        }
    }

    pub fn broker_message(
        &self,
        vpn: VpnId,
        topic: &str,
        payload: &[u8],
        properties: &'t [Property<'t>],
    ) -> Message<'t> {
        Message {
            topic: Topic::new(self.arena.alloc_str(topic)).expect("the broker's topics are valid"),
            payload: self.arena.alloc_slice_copy(payload),
            properties,
            mode: Mode::Direct,
            retention: Retention::None,
            vpn,
            origin: Origin::Broker,
        }
    }
}
