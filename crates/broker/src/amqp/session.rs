//! An open connection's messages and decisions, and what happens when it goes.
//!
//! The connection's state is under the client's lock, where the spool's deliveries find it. Frames
//! are decoded many at a time under that lock, and acted on outside it.

use std::mem;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use topicmesh_access::{Proof, Rights};
use topicmesh_amqp::fault::{DECODE_ERROR, UNAUTHORIZED_ACCESS};
use topicmesh_amqp::{
    Arrival, Connection, Decision, Envelope, Event, Fault, Hello, LinkId, Sections, Settlement,
    Verdict, Welcome, read_message,
};
use topicmesh_message::Origin;
use topicmesh_spool::{Millis, Outcome};
use topicmesh_topic::Topic;

use super::faults;
use super::links::Sender;
use super::transactions::Transactions;
use crate::client::{Client, Dialect};
use crate::encoder::Encoder;
use crate::ending::Ending;
use crate::events::Subject;
use crate::guaranteed::{Request, wall_clock};
use crate::link::{LinkRequest, Notice};
use crate::login::expiry_of;
use crate::outlet::Outlet;
use crate::protocol::Progress;
use crate::transfer::Held;
use crate::turn::Turn;

/// How often a client is asked to be heard from, unless `max_keep_alive` says more often.
const IDLE_TIME: Duration = Duration::from_secs(60);

pub struct Session {
    pub(super) client: Arc<Client>,
    /// The shard's copy of the client's rights, brought up to date at each read.
    pub(super) rights: Arc<Rights>,
    /// When its token expires.
    pub(super) expires_at: Option<Instant>,
    pub(super) patience: Duration,
    /// How often it wants to hear from the broker, and when it next does.
    pub(super) heartbeat: Option<(Duration, Instant)>,
    /// The links on which it may send.
    pub(super) senders: HashMap<LinkId, Sender>,
    pub(super) transactions: Transactions,
    /// Nothing more is read until the spool has answered.
    awaits_spool: bool,
    /// It has sent `close`, which is answered once all before it is.
    is_closing: bool,
}

/// What one batch of frames has come to so far.
struct Batch<'t> {
    now: Millis,
    last_receipt: Option<NonZeroU16>,
    /// The link that the last message came by, and its target.
    target: Option<(LinkId, Option<Topic<'t>>)>,
    /// The deliveries whose client waits to hear that its decisions are stored.
    awaited: Vec<(LinkId, u32)>,
}

impl Session {
    pub fn open(
        hello: &Hello<'_>,
        proof: Proof,
        outlet: &Arc<Outlet>,
        turn: &mut Turn<'_>,
    ) -> Result<Self, Ending> {
        let (node, settings, expires_at) = (turn.node, &turn.node.settings, expiry_of(&proof));
        let encoder =
            || Encoder::Amqp(Connection::new(hello, settings.limits.max_packet_size()).into());
        let client = node.add_client(
            hello.container_id,
            proof,
            Dialect::Amqp {
                is_sole: hello.is_sole,
            },
            outlet.clone(),
            encoder,
        )?;
        node.announce(
            "CLIENT_CONNECTED",
            Subject::Client(&client),
            &"the client connected",
        );
        let longest = settings
            .limits
            .max_keep_alive
            .map(|it| Duration::from_secs(it.get().into()));
        let idle_time = longest.unwrap_or(IDLE_TIME).min(IDLE_TIME);
        let session = Self {
            rights: client.clearance.rights(),
            client,
            expires_at,
            patience: 2 * idle_time,
            heartbeat: hello.idle_time.map(|time| (time / 2, turn.now + time / 2)),
            senders: HashMap::new(),
            transactions: Transactions::default(),
            awaits_spool: false,
            is_closing: false,
        };
        let inbox = &session.client.inbox.native_topic(&settings.node_name);
        session.say(turn, |it| {
            it.open(&Welcome {
                container_id: &settings.node_name,
                idle_time,
                inbox,
            })
        });
        Ok(session)
    }

    pub fn receive<'t>(
        &mut self,
        input: &mut &'t [u8],
        turn: &mut Turn<'t>,
    ) -> Result<Progress, Ending> {
        self.client.clearance.refresh(&mut self.rights);
        let (mut events, arena) = (Vec::new(), turn.arena);
        loop {
            if self.client.spool.holds_up(&mut self.awaits_spool) {
                return Ok(Progress::Parked);
            } else if self.is_closing {
                return Err(Ending::Left);
            }
            let (needs, is_saturated) = self.say(turn, |it| {
                (it.receive(input, arena, &mut events), it.is_saturated())
            });
            self.take_events(events.drain(..), turn)?;
            let needs = needs?;
            if is_saturated {
                turn.flush();
            }
            // A publisher that outruns the disk waits for it, and holds up nobody else.
            self.awaits_spool |= is_saturated || turn.node.spool.is_congested();
            match needs {
                _ if self.client.spool.holds_up(&mut self.awaits_spool) => {
                    return Ok(Progress::Parked);
                }
                Some(bytes) => return Ok(Progress::Needs(bytes)),
                None if turn.is_spent() => return Ok(Progress::Interrupted),
                None => {}
            }
        }
    }

    pub fn beat(&mut self, turn: &mut Turn<'_>) {
        self.heartbeat = self
            .heartbeat
            .map(|(interval, _)| (interval, turn.now + interval));
        self.say(turn, Connection::beat);
    }

    /// Leaves the routes, and returns the frames that tell the client why. Open transactions are
    /// rolled back by being forgotten.
    pub fn end(self, ending: &Ending, turn: &mut Turn<'_>) -> Vec<u8> {
        turn.flush();
        let farewell = self.with_connection(|connection| {
            if ending.is_slow() {
                // What has been cut off leaves a gap, which these frames must not follow.
                connection.take_output();
            }
            connection.close(faults::of_ending(ending).as_ref());
            connection.take_output()
        });
        // Now, because JMS connects again as soon as it has the answer to its close.
        turn.node
            .routes
            .write()
            .release_container(&self.client.owner());
        self.client.leave(ending, 0, None, turn);
        farewell
    }

    pub(super) fn with_connection<T>(&self, act: impl FnOnce(&mut Connection<Held>) -> T) -> T {
        act(self.client.egress.lock().encoder.amqp())
    }

    /// Rejects a message for a fault that is AMQP's own.
    pub(super) fn reject(&self, receipt: NonZeroU16, fault: Fault, turn: &Turn<'_>) {
        let cause = if fault.condition == UNAUTHORIZED_ACCESS {
            "PUBLISH_DENIED"
        } else {
            "MESSAGE_INVALID"
        };
        turn.node.report(
            cause,
            1,
            Subject::Client(&self.client),
            &format_args!("publish refused: {fault}"),
        );
        self.with_connection(|it| it.decide(receipt, Verdict::Rejected(fault.into())));
    }

    /// Acts on the connection, and has whatever frames that makes sent when the turn ends.
    fn say<T>(&self, turn: &mut Turn<'_>, act: impl FnOnce(&mut Connection<Held>) -> T) -> T {
        let (outcome, has_output) = self.with_connection(|it| (act(it), it.has_output()));
        if has_output {
            turn.parcels().add_answer(&self.client, |_| {});
        }
        outcome
    }

    fn take_events<'t>(
        &mut self,
        events: impl Iterator<Item = Event<'t, Held>>,
        turn: &mut Turn<'t>,
    ) -> Result<(), Ending> {
        let mut batch = Batch {
            now: wall_clock(),
            last_receipt: None,
            target: None,
            awaited: Vec::new(),
        };
        for event in events {
            if matches!(event, Event::Detach { .. } | Event::Close) {
                self.answer(&mut batch, turn);
            }
            match event {
                Event::Message(arrival) => {
                    let taken = self.take_message(&arrival, &mut batch, turn);
                    match taken {
                        Err(fault) if fault.condition == DECODE_ERROR => {
                            self.answer(&mut batch, turn);
                            return Err(fault.into());
                        }
                        Err(fault) => self.reject(arrival.receipt, fault, turn),
                        Ok(()) => {}
                    }
                    batch.last_receipt = Some(arrival.receipt);
                }
                Event::Settle(settlement) => self.settle(settlement, &mut batch, turn)?,
                Event::Credit {
                    link,
                    limit,
                    drains,
                    echoes,
                } => {
                    let flow = LinkRequest::Flow {
                        link,
                        limit,
                        drains,
                        echoes,
                    };
                    turn.submission()
                        .tell(&self.client, Request::Link(flow.into()));
                }
                Event::Unblocked => self.client.offer_credit(turn),
                Event::Attach {
                    link,
                    intent,
                    is_blocked,
                } => self.attach(link, *intent, is_blocked, turn),
                Event::Detach {
                    link,
                    closes,
                    releases,
                } => self.detach(link, closes, releases, turn),
                Event::Close => {
                    (self.is_closing, self.awaits_spool) = (true, true);
                    if self.client.spool.is_known.load(SeqCst) {
                        self.confirm(Vec::new(), turn);
                    }
                }
            }
        }
        self.answer(&mut batch, turn);
        Ok(())
    }

    /// Has the client told of what it has sent so far, once that is dealt with.
    fn answer(&self, batch: &mut Batch<'_>, turn: &mut Turn<'_>) {
        if let Some(receipt) = batch.last_receipt.take() {
            turn.notify(&self.client, Notice::Taken(receipt));
        }
        if !batch.awaited.is_empty() {
            self.confirm(mem::take(&mut batch.awaited), turn);
        }
    }

    /// Settles deliveries once all that the client has decided is on disk.
    pub(super) fn confirm(&self, deliveries: Vec<(LinkId, u32)>, turn: &mut Turn<'_>) {
        turn.submission()
            .ask_of_link(&self.client, LinkRequest::Echo(Notice::Settled(deliveries)));
    }

    #[inline]
    fn take_message<'t>(
        &mut self,
        arrival: &Arrival<'t>,
        batch: &mut Batch<'t>,
        turn: &mut Turn<'t>,
    ) -> Result<(), Fault> {
        let sections = Sections::read(arrival.sections)?;
        let target = match batch.target {
            Some((link, target)) if link == arrival.link => target,
            _ => match &self.senders[&arrival.link] {
                Sender::Coordinator => return self.coordinate(sections.control()?, arrival, turn),
                Sender::Relay => None,
                Sender::To(topic) => Topic::new(turn.arena.alloc_str(topic)).ok(),
            },
        };
        batch.target = Some((arrival.link, target));
        let envelope = Envelope {
            target,
            is_settled: arrival.is_settled && arrival.transaction.is_none(),
            user: self.client.user.as_deref(),
            now: batch.now,
            max_size: turn.node.settings.limits.max_message_size,
            vpn: self.client.vpn,
            origin: Origin::Amqp(self.client.session),
        };
        let message = read_message(&sections, &envelope, turn.arena);
        let published = match arrival.transaction {
            None => turn.publish(message?, Some(arrival.receipt), &self.rights),
            Some(id) => self.transactions.enlist(id, message, &self.rights, turn)?,
        };
        published.unwrap_or_else(|refusal| turn.refuse(&self.client, arrival.receipt, refusal));
        Ok(())
    }

    #[inline]
    fn settle(
        &mut self,
        settlement: Settlement<'_, Held>,
        batch: &mut Batch<'_>,
        turn: &mut Turn<'_>,
    ) -> Result<(), Fault> {
        let Settlement {
            ticket: Held { source, span },
            decision,
            transaction,
            awaited,
        } = settlement;
        let outcome = match decision {
            Decision::Accepted => Outcome::Accepted,
            Decision::Released => Outcome::Released,
            Decision::Failed => Outcome::Failed,
            Decision::Rejected => Outcome::Rejected,
        };
        if let Some((tracer, span)) = turn.node.tracer.as_ref().zip(span) {
            tracer.settle(*span, outcome);
        }
        if let Some(id) = transaction {
            return self.transactions.defer(id, source, outcome, awaited);
        }
        turn.submission().settle(&self.client, source, outcome);
        batch.awaited.extend(awaited);
        Ok(())
    }
}
