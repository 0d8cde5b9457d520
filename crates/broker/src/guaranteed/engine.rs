//! The spool's thread: decide, commit, then tell.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{io, mem};

use bumpalo::Bump;
use hashbrown::{HashMap, HashSet};
use topicmesh_access::Rights;
use topicmesh_amqp::LinkId;
use topicmesh_message::SessionId;
use topicmesh_replica::{Reign, Store, StoreError};
use topicmesh_spool::{Leader, Millis, Mishap, QueueId, SessionLimits, decode_content};

use super::catch_up::CatchUps;
use super::endpoints::Endpoint;
use super::intake::Input;
use super::presence::{Presences, Resend};
use super::publish::{Audience, LateRouting};
use super::refill::Refill;
use super::submission::{Request, Submission};
use crate::broker::StartError;
use crate::client::Client;
use crate::events::Subject;
use crate::node::Node;
use crate::settings::FullSession;
use crate::turn::{self, Tools, Turn};

/// How much stored data one round reads for each of its purposes.
pub(super) const ROUND_BUDGET: usize = 2 << 20;
/// Consumers' acknowledgements wait this long for a sync that is needed anyway.
const RIDE_ALONG: Duration = Duration::from_millis(10);

/// Work from outside the shards, done within a round.
pub(super) type Task = Box<dyn FnOnce(&mut Engine, &mut Round<'_>) -> io::Result<()> + Send>;
type Sequel = Box<dyn FnOnce(&mut Engine)>;

pub(crate) struct Engine {
    pub(super) node: Arc<Node>,
    pub(super) leader: Leader,
    pub(super) store: Store,
    pub(super) presences: Presences,
    /// The sessions that belong to each queue of a share or an endpoint.
    pub(super) members: HashMap<QueueId, HashSet<QueueId>>,
    /// What each disconnected session is to be sent again under the same identifiers.
    pub(super) resends: HashMap<QueueId, Resend>,
    /// When a disconnected session expires, or its will is due.
    pub(super) session_timers: BTreeSet<(Millis, QueueId)>,
    /// The rights of each session whose user may not receive every topic.
    pub(super) screens: HashMap<QueueId, Rights>,
    /// The queues that users have added subscriptions to.
    pub(super) extended: HashSet<QueueId>,
    /// The queues that exist for links' subscriptions.
    pub(super) endpoints: HashMap<QueueId, Endpoint>,
    /// The links that have something to do after the offers: browsing, or draining.
    pub(super) busy_links: HashSet<(SessionId, LinkId)>,
    /// The links that browse each queue.
    pub(super) browsers: HashMap<QueueId, HashSet<(SessionId, LinkId)>>,
    pub(super) catch_ups: CatchUps,
    pub(super) refills: VecDeque<Refill>,
    pub(super) late_routing: Option<Box<LateRouting>>,
    /// When what is pending must be committed, even if nobody is waiting for that.
    commit_by: Option<Instant>,
    maintain_at: Option<Instant>,
}

/// One round's outputs, all held back until its entry is committed.
pub(crate) struct Round<'t> {
    pub(super) turn: Turn<'t>,
    /// Whether some output depends on the pending entry.
    pub(super) must_commit: bool,
    /// How many of the messages stored in this round are only for clients that are behind.
    pub(super) overflows: u64,
    before_writing: Vec<Sequel>,
    after_writing: Vec<Sequel>,
}

/// Opens the store on a new thread, and returns once the queues' subscriptions are in the routes.
pub fn start(node: Arc<Node>, reign: Option<Reign>) -> Result<JoinHandle<()>, StartError> {
    let (report, outcome) = mpsc::channel();
    let thread = thread::Builder::new().name("spool".into()).spawn(move || {
        let engine = match Engine::recover(node.clone(), reign) {
            Ok(engine) => engine,
            Err(error) => return drop(report.send(Err(error))),
        };
        _ = report.send(Ok(()));
        if let Err(error) = engine.run() {
            node.failure.send_replace(Some(error.to_string()));
            node.spool.abandon();
        }
    })?;
    outcome
        .recv()
        .expect("the spool's thread reports how it started")
        .map(|()| thread)
}

impl Round<'_> {
    /// Runs `sequel` after the commit, before anything is written to clients.
    pub fn on_commit(&mut self, sequel: impl FnOnce(&mut Engine) + 'static) {
        self.must_commit = true;
        self.before_writing.push(Box::new(sequel));
    }

    /// Runs `sequel` after this round's writes to clients.
    pub fn afterwards(&mut self, sequel: impl FnOnce(&mut Engine) + 'static) {
        self.after_writing.push(Box::new(sequel));
    }
}

impl Engine {
    fn recover(node: Arc<Node>, reign: Option<Reign>) -> Result<Self, StartError> {
        let (store, state) = match reign {
            Some(Reign { store, state, .. }) => (store, state),
            None => Store::open(&node.settings.data_dir)?,
        };
        let limits = &node.settings.limits;
        let limits = SessionLimits {
            max_size: limits.max_session_size as u64,
            reject_when_full: limits.full_session == FullSession::Reject,
        };
        let mut engine = Self {
            node,
            leader: Leader::new(state, limits, wall_clock()),
            store,
            presences: Presences::default(),
            members: HashMap::new(),
            resends: HashMap::new(),
            session_timers: BTreeSet::new(),
            screens: HashMap::new(),
            extended: HashSet::new(),
            endpoints: HashMap::new(),
            busy_links: HashSet::new(),
            browsers: HashMap::new(),
            catch_ups: CatchUps::default(),
            refills: VecDeque::new(),
            late_routing: None,
            commit_by: None,
            maintain_at: Some(Instant::now()),
        };
        if engine.node.office.is_some() {
            engine.leader.succeed();
        }
        engine.restore_access();
        engine.restore_routes();
        engine.share_definitions();
        Ok(engine)
    }

    fn run(mut self) -> io::Result<()> {
        let (node, mut inputs) = (self.node.clone(), Vec::new());
        let (mut arena, mut tools) = (Bump::new(), Tools::default());
        while node.spool.next_round(&mut inputs, self.patience()) {
            let turn = Turn::for_spool(&node, &arena, &mut tools);
            let mut round = Round {
                turn,
                must_commit: false,
                overflows: 0,
                before_writing: Vec::new(),
                after_writing: Vec::new(),
            };
            self.decide(&mut inputs, &mut round)?;
            self.conclude(round)?;
            for input in &inputs {
                let Input::Submission(submission) = input else {
                    continue;
                };
                let answered = submission
                    .clients
                    .iter()
                    .filter(|(client, waits)| *waits && client.spool.end_waiting());
                answered.for_each(|(client, _)| client.outlet.nudge(&node));
            }
            self.maintain()?;
            turn::recycle(&mut arena);
        }
        self.commit()?;
        self.store
            .close(self.leader.state)
            .map_err(io::Error::other)
    }

    fn decide<'t>(&mut self, inputs: &'t mut [Input], round: &mut Round<'t>) -> io::Result<()> {
        self.leader.now = wall_clock();
        let first_new = self.leader.state.next_message_id();
        self.ring_sessions(round);
        self.store_wills(round)?;
        for input in inputs {
            match input {
                Input::Submission(submission) => self.take(submission, &submission.bytes, round)?,
                Input::Task(task, _) => mem::replace(task, Box::new(|_, _| Ok(())))(self, round)?,
            }
            self.store_wills(round)?;
        }
        self.late_routing.iter_mut().for_each(|it| it.reset());
        self.leader.ring(&mut self.store, ROUND_BUDGET)?;
        self.refill(round)?;
        self.offer(round)?;
        self.serve_links(round)?;
        self.catch_up(round)?;
        let fleeting = round.overflows + self.leader.take_fleeting();
        round.must_commit |= self.leader.state.next_message_id().0 - first_new.0 > fleeting;
        round.must_commit |= self.leader.take_offer_news();
        Ok(())
    }

    /// Puts the wills that have just fired on their queues, in the entry that clears them.
    fn store_wills(&mut self, round: &mut Round<'_>) -> io::Result<()> {
        // A will can overflow a session, which fires that one's.
        while !round.turn.submission().is_empty() {
            let wills = mem::take(round.turn.submission());
            self.take(
                &wills,
                round.turn.arena.alloc_slice_copy(&wills.bytes),
                round,
            )?;
        }
        Ok(())
    }

    /// `bytes` is the submission's, where it lasts for the whole round.
    fn take<'t>(
        &mut self,
        submission: &Submission,
        bytes: &'t [u8],
        round: &mut Round<'t>,
    ) -> io::Result<()> {
        let (mut from, mut audience): (Option<&Arc<Client>>, _) = (None, None);
        for request in &submission.requests {
            match (request, from) {
                (Request::From(at), _) => from = at.map(|at| &submission.clients[at].0),
                (Request::Audience { queues, recipients }, _) => {
                    audience = Some(Audience {
                        queues: &submission.queues[queues.clone()],
                        recipients: &submission.recipients[recipients.clone()],
                    });
                }
                (Request::Unrouted, _) => {
                    audience = None;
                    self.late_routing.iter_mut().for_each(|it| it.reset());
                }
                (Request::Publish { content, receipt }, _) => {
                    let content = &bytes[content.clone()];
                    let message = (decode_content(content, round.turn.arena)?, content);
                    match audience {
                        Some(audience) => self.publish(from, message, *receipt, audience, round)?,
                        None => self.route_and_publish(from, message, *receipt, round)?,
                    }
                }
                (_, None) => unreachable!("only publishes come from the broker itself"),
                (Request::Overflow { content, ids }, Some(client)) => {
                    self.overflow(
                        client,
                        &bytes[content.clone()],
                        &submission.subscription_ids[ids.clone()],
                        round,
                    )?;
                }
                (Request::Settle(source, outcome), _) => self.settle(*source, *outcome)?,
                (Request::Exchange(packet, step), Some(client)) => {
                    self.exchange(client, *packet, *step)
                }
                (Request::Credit, Some(client)) => self.offer_more(client),
                (Request::Answer(_), Some(client)) if self.presences.is_halted(client) => {}
                (Request::Answer(answer), Some(client)) => {
                    round.must_commit = true;
                    round
                        .turn
                        .answer(client, |out| out.extend_from_slice(&bytes[answer.clone()]));
                }
                (Request::Link(request), Some(client)) => {
                    self.take_link_request(client, request, round)?
                }
                (Request::Open(opening), Some(client)) => self.open(client, opening, round),
                (Request::Change(change), Some(client)) => {
                    self.change_subscriptions(client, change, round)?
                }
                (Request::Close { expiry, will }, Some(client)) => {
                    self.close(client, *expiry, will.as_deref(), round)?
                }
            }
        }
        Ok(())
    }

    fn conclude(&mut self, mut round: Round<'_>) -> io::Result<()> {
        let pending = self.leader.state.pending().len();
        if pending > 0 {
            let commit_by = *self.commit_by.get_or_insert(round.turn.now + RIDE_ALONG);
            if round.must_commit || round.turn.now >= commit_by || pending >= ROUND_BUDGET {
                self.commit()?;
            }
        }
        if !self.node.may_speak() {
            return Err(StoreError::Deposed.into());
        }
        round
            .before_writing
            .into_iter()
            .for_each(|sequel| sequel(self));
        round.turn.flush();
        round
            .after_writing
            .into_iter()
            .for_each(|sequel| sequel(self));
        for (vpn, queue, mishap, count) in self.leader.take_mishaps() {
            let (cause, what) = match mishap {
                Mishap::Expired => ("MESSAGE_EXPIRED", "expired"),
                Mishap::DeadLettered => ("MESSAGE_DEAD", "moved to a dead message queue"),
                Mishap::SetAside => (
                    "MESSAGE_SET_ASIDE",
                    "were set aside, for want of room in a dead message queue",
                ),
                Mishap::Discarded => (
                    "MESSAGE_DISCARDED",
                    "were not stored, because the queue is full or shut, or the VPN or the disk is full",
                ),
            };
            self.node.report(
                cause,
                count,
                Subject::Vpn(vpn),
                &format_args!("queue {queue}: {count} messages {what}"),
            );
        }
        Ok(())
    }

    pub(super) fn commit(&mut self) -> io::Result<()> {
        if !self.leader.state.pending().is_empty() {
            self.store
                .commit(&mut self.leader.state)
                .map_err(io::Error::other)?;
            (self.commit_by, self.maintain_at) = (None, Some(Instant::now()));
            self.share_definitions();
        }
        Ok(())
    }

    fn share_definitions(&self) {
        let current = self.leader.state.definitions();
        if !Arc::ptr_eq(current, &self.node.definitions.borrow()) {
            self.node.definitions.send_replace(current.clone());
        }
    }

    fn maintain(&mut self) -> io::Result<()> {
        // Only upkeep frees a full disk, or finds out that the disk has failed.
        if self.store.is_refusing() {
            self.maintain_at.get_or_insert_with(Instant::now);
        }
        // What follows a commit may have begun the next entry.
        if !self.leader.state.pending().is_empty() {
            self.commit_by
                .get_or_insert_with(|| Instant::now() + RIDE_ALONG);
        }
        if self.commit_by.is_none() && self.maintain_at.is_some_and(|due| due <= Instant::now()) {
            let pause = self
                .store
                .maintain(&mut self.leader.state)
                .map_err(io::Error::other)?;
            self.maintain_at = pause.map(|pause| Instant::now() + pause);
        }
        Ok(())
    }

    /// How long nothing needs doing.
    fn patience(&self) -> Option<Duration> {
        if self.leader.has_offers()
            || self.catch_ups.is_ready()
            || !self.refills.is_empty()
            || !self.busy_links.is_empty()
        {
            return Some(Duration::ZERO);
        }
        let timers = self
            .leader
            .next_timer()
            .into_iter()
            .chain(self.session_timers.first().map(|timer| timer.0));
        let timer = timers
            .min()
            .map(|due| Duration::from_millis(due.saturating_sub(wall_clock())));
        let chore = self
            .commit_by
            .or(self.maintain_at)
            .map(|due| due.saturating_duration_since(Instant::now()));
        timer.into_iter().chain(chore).min()
    }
}

pub fn wall_clock() -> Millis {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_millis() as Millis)
}
