//! What leaves the broker. Every message passes a [`Handover`], whichever route it took.

use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use bumpalo::Bump;
use topicmesh_catalog::Catalog;
use topicmesh_lineage::sample_of;
use topicmesh_message::{Message, Mode, Retention};
use topicmesh_mqtt::{QoS, Receipt, Scratch};
use topicmesh_spool::{Millis, Outcome};
use topicmesh_topic::Topic;

use crate::broadcast::{self, Broadcasts};
use crate::clearance::Screen;
use crate::client::{Client, Egress};
use crate::conflation::Pace;
use crate::encoder::Encoder;
use crate::events::Subject;
use crate::guaranteed::Submission;
use crate::node::Node;
use crate::outlet::{Copies, Output};
use crate::routing::{Item, Parcels};

const TOO_LARGE: &str = "DROPPED_TOO_LARGE";
const TOO_SLOW: &str = "DROPPED_TOO_SLOW";

/// One thread's working space for delivery. Every client's bytes are put together in the same
/// buffer, which therefore stays in cache.
#[derive(Default)]
pub struct Courier {
    buffer: Vec<u8>,
    scratch: Scratch,
    subscription_ids: Vec<u32>,
    copies: Copies,
    broadcasts: Bump,
    labels: Bump,
}

/// The delivery of one parcel. `TRACED` is a constant, so that tracing costs nothing while it is off.
pub struct Handover<'a, 'b, const TRACED: bool> {
    pub node: &'a Node,
    pub client: &'a Arc<Client>,
    pub egress: &'a mut Egress,
    pub output: Output<'a>,
    pub scratch: &'a mut Scratch,
    pub submission: &'a mut Submission,
    broadcasts: &'a mut Broadcasts<'b>,
    pub screen: Option<Screen>,
    /// For a client that gets the fields of events.
    labels: Option<(&'a Catalog, &'a Bump)>,
    /// How many messages did not pass it, and the topic of the last.
    withheld: Option<(u64, Topic<'a>)>,
    too_large: u64,
    too_slow: u64,
    /// How many held messages newer ones have replaced.
    pub replaced: u64,
    /// Read from the clock only for a client that conflates.
    pub began: Option<Instant>,
    /// Read from the clock only for an AMQP client.
    pub time_of_day: Option<Millis>,
}

/// What the subscriptions that attracted a run come to.
struct Terms<'a> {
    granted: Mode,
    as_published: bool,
    /// Whether it is a copy of its own, as from a share, a snapshot or a replay.
    shared: bool,
    ids: &'a [u32],
    pace: Option<Pace>,
}

impl Courier {
    /// Encodes and writes every parcel. `messages` is what their runs refer to.
    pub fn deliver(
        &mut self,
        node: &Node,
        parcels: &Parcels,
        messages: &[Message<'_>],
        submission: &mut Submission,
    ) {
        match node.tracer {
            None => self.hand_over::<false>(node, parcels, messages, submission),
            Some(_) => self.hand_over::<true>(node, parcels, messages, submission),
        }
    }

    fn hand_over<const TRACED: bool>(
        &mut self,
        node: &Node,
        parcels: &Parcels,
        messages: &[Message<'_>],
        submission: &mut Submission,
    ) {
        let mut broadcasts = Broadcasts::new(&self.broadcasts);
        for (client, items) in parcels.iter() {
            let mut egress = client.egress.lock();
            let catalog = client
                .clearance
                .is_labelled()
                .then(|| node.catalog(client.vpn))
                .flatten();
            let mut handover = Handover::<TRACED> {
                node,
                client,
                egress: &mut egress,
                output: Output::new(node, &client.outlet, &mut self.buffer, &mut self.copies),
                scratch: &mut self.scratch,
                submission,
                broadcasts: &mut broadcasts,
                screen: client.clearance.screen(),
                labels: catalog.as_deref().map(|it| (it, &self.labels)),
                withheld: None,
                too_large: 0,
                too_slow: 0,
                replaced: 0,
                began: None,
                time_of_day: None,
            };
            handover.run(items, parcels, messages, &mut self.subscription_ids);
            handover.report();
            drop(handover);
            if catalog.is_some() {
                self.labels.reset();
            }
        }
        drop(broadcasts);
        self.copies.clear();
        self.broadcasts.reset();
    }
}

impl<'a, const TRACED: bool> Handover<'a, '_, TRACED> {
    #[inline]
    fn run(
        &mut self,
        items: impl Iterator<Item = Item>,
        parcels: &'a Parcels,
        messages: &[Message<'a>],
        ids: &mut Vec<u32>,
    ) {
        if !self.egress.welcome.is_empty() {
            self.output
                .buffer()
                .extend(mem::take(&mut self.egress.welcome));
        }
        if self.egress.conflation.is_some() {
            self.begin_conflating();
        }
        let users_pace = self.client.clearance.pace();
        // Neighbouring direct messages without identifiers, which are not yet sent.
        let (mut items, mut plain) = (items.peekable(), 0..0);
        while let Some(item) = items.next() {
            match item {
                Item::Answer(bytes) => {
                    self.send_plain(messages, mem::take(&mut plain));
                    self.output.finish_packet(parcels.answer(bytes));
                }
                Item::Transfer(at) => {
                    self.send_plain(messages, mem::take(&mut plain));
                    let transfer = parcels.transfer(at);
                    self.transfer(&messages[transfer.run.range().start], transfer);
                }
                Item::Notice(at) => {
                    self.send_plain(messages, mem::take(&mut plain));
                    self.notify(parcels.notice(at));
                }
                Item::Queued { run, receipt, ids } => {
                    self.send_plain(messages, mem::take(&mut plain));
                    let ids = parcels.subscription_ids(ids);
                    let message = &messages[run.range().start];
                    self.make_way(message.topic);
                    self.send(message, receipt, ids);
                }
                Item::Messages { run, grant, shared } => {
                    let (mut granted, mut as_published) = (grant.mode, grant.as_published);
                    let mut pace = grant.pace.or(users_pace);
                    ids.clear();
                    ids.extend(grant.id.map(u32::from));
                    while let Some(&Item::Messages {
                        run: next,
                        grant,
                        shared: false,
                    }) = items.peek()
                        && next == run
                        && !shared
                    {
                        granted = granted.max(grant.mode);
                        as_published |= grant.as_published;
                        // `None` is the least, so one subscription that does not conflate decides.
                        pace = pace.min(grant.pace.or(users_pace));
                        ids.extend(grant.id.map(u32::from));
                        items.next();
                    }
                    let (run, is_plain) = (
                        run.range(),
                        granted == Mode::Direct
                            && ids.is_empty()
                            && !as_published
                            && pace.is_none()
                            && self.egress.conflation.is_none(),
                    );
                    if is_plain && run.start == plain.end {
                        plain.end = run.end;
                    } else if is_plain {
                        self.send_plain(messages, mem::replace(&mut plain, run));
                    } else {
                        self.send_plain(messages, mem::take(&mut plain));
                        let terms = Terms {
                            granted,
                            as_published,
                            shared,
                            ids,
                            pace: pace.filter(|_| granted == Mode::Direct),
                        };
                        self.send_run(&messages[run], &terms);
                    }
                }
            }
        }
        self.send_plain(messages, plain);
        self.send_frames();
        match self.egress.conflation {
            None => self.output.send(),
            Some(_) => self.finish_conflating(),
        }
    }

    #[inline]
    fn send_run(&mut self, messages: &[Message<'a>], terms: &Terms<'_>) {
        for published in messages {
            let message = Message {
                retention: published.retention.shown_if(terms.as_published),
                ..*published
            };
            if let Some(pace) = terms.pace.filter(|_| !terms.shared) {
                self.conflate(&message, terms.ids, pace);
                continue;
            }
            self.make_way(message.topic);
            self.send_attracted(&message, terms.granted, terms.ids);
            if let Some(pace) = terms
                .pace
                .filter(|_| published.retention == Retention::Shown)
            {
                self.note_snapshot(message.topic, pace);
            }
        }
    }

    #[inline]
    fn send_plain(&mut self, messages: &[Message<'a>], stretch: Range<usize>) {
        let messages = &messages[stretch.clone()];
        if messages.len() < broadcast::SHORTEST || !self.broadcast(messages, stretch) {
            for message in messages {
                self.send_attracted(message, Mode::Direct, &[]);
            }
        }
    }

    /// Sends the bytes that other subscribers get too, and says whether it could.
    fn broadcast(&mut self, messages: &[Message<'a>], stretch: Range<usize>) -> bool {
        let Encoder::Mqtt(encoder) = &mut self.egress.encoder else {
            return false;
        };
        if !encoder.is_plain() || self.output.is_dropping() || self.screen.is_some() {
            return false;
        }
        if TRACED && messages.iter().any(|it| sample_of(it).is_some()) {
            return false;
        }
        let (buffer, scratch) = (self.output.buffer(), &mut *self.scratch);
        let start = buffer.len();
        let bytes = self.broadcasts.get((stretch, encoder.version()), || {
            broadcast::is_worth_keeping(messages).then_some(())?;
            for message in messages {
                let head = encoder.encode_head(message, None, &[], scratch, buffer);
                head.ok()
                    .map(|()| buffer.extend_from_slice(message.payload))?;
            }
            Some(&buffer[start..])
        });
        self.output.buffer().truncate(start);
        bytes
            .map(|bytes| self.output.finish_packet(bytes))
            .is_some()
    }

    /// A subscription above QoS 0 has a queue, which a message skips while the client keeps up.
    #[inline]
    pub fn send_attracted(&mut self, message: &Message<'a>, granted: Mode, ids: &[u32]) {
        if self.withholds(message.topic) {
            return;
        }
        let (mode, mut receipt) = (message.mode.min(granted), None);
        if granted == Mode::Direct {
            if self.output.is_dropping() {
                return self.drop_too_slow(message);
            }
        } else if self.egress.overflowed > 0
            || self.client.is_congested()
            || mode > Mode::Direct && !self.egress.window.has_room()
        {
            self.egress.overflowed += 1;
            return self
                .submission
                .overflow(self.client, &Message { mode, ..*message }, ids);
        } else if mode > Mode::Direct {
            receipt = Some(self.egress.window.open(mode, None));
        }
        self.send(message, receipt, ids);
    }

    /// Says whether the client may not have a message on this topic, and then counts it.
    #[inline]
    pub fn withholds(&mut self, topic: Topic<'a>) -> bool {
        let is_barred = self
            .screen
            .as_ref()
            .is_some_and(|screen| !screen.passes(topic));
        if is_barred {
            let before = self.withheld.map_or(0, |(count, _)| count);
            self.withheld = Some((before + 1, topic));
        }
        is_barred
    }

    #[inline]
    pub fn send(&mut self, message: &Message<'a>, receipt: Option<Receipt>, ids: &[u32]) {
        let labelled = self.label(message);
        match self.egress.encoder.encode_head(
            labelled.as_ref().unwrap_or(message),
            receipt,
            ids,
            self.scratch,
            self.output.buffer(),
        ) {
            Ok(()) => {
                self.trace_sent(message, receipt);
                self.output.finish_packet(message.payload);
            }
            Err(_) => self.give_up(message, receipt),
        }
    }

    /// The message with its event's fields, if the client gets those.
    #[inline]
    pub fn label<'m>(&self, message: &Message<'m>) -> Option<Message<'m>>
    where
        'a: 'm,
    {
        self.labels
            .map(|(catalog, arena)| catalog.label(message, arena))
    }

    #[inline]
    pub fn trace_sent(&mut self, message: &Message<'_>, receipt: Option<Receipt>) {
        if TRACED
            && let Some(tracer) = &self.node.tracer
            && let Some(span) = tracer.deliver(self.node, self.client, message, receipt.is_some())
            && let Some(receipt) = receipt
        {
            self.egress.window.trace(receipt.id, span);
        }
    }

    #[inline]
    fn trace_missed(&self, message: &Message<'_>, cause: &str) {
        if TRACED && let Some(tracer) = &self.node.tracer {
            tracer.miss(self.node, self.client, message, cause);
        }
    }

    #[inline]
    pub fn drop_too_slow(&mut self, message: &Message<'_>) {
        self.too_slow += 1;
        self.trace_missed(message, TOO_SLOW);
    }

    #[cold]
    pub fn give_up(&mut self, message: &Message<'_>, receipt: Option<Receipt>) {
        self.too_large += 1;
        self.trace_missed(message, TOO_LARGE);
        let Some(receipt) = receipt else { return };
        if let Some(source) = self.egress.window.cancel(receipt.id) {
            self.submission
                .settle(self.client, source, Outcome::Rejected);
            if receipt.qos == QoS::ExactlyOnce {
                self.submission.abandon_exchange(self.client, receipt.id);
            }
        }
    }

    #[inline]
    fn report(&self) {
        let node = self.node;
        if let Some((screen, (count, topic))) = self.screen.as_ref().zip(self.withheld) {
            screen.report(node, self.client, count, topic);
        }
        let report = |cause, count, detail: &str| {
            if count > 0 {
                let detail = format_args!("{count} messages were not sent: {detail}");
                node.report(cause, count, Subject::Client(self.client), &detail);
            }
        };
        report(
            TOO_LARGE,
            self.too_large,
            "they exceed the client's Maximum Packet Size or max-message-size",
        );
        report(TOO_SLOW, self.too_slow, "the subscriber is too far behind");
    }
}
