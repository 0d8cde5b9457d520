//! What the program's calls and the background task share.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::mem::take;
use std::num::NonZeroU16;
use std::pin::Pin;
use std::task::{Context, Poll};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use topicmesh_mqtt::{Packet, Reason, Version};

use crate::backlog::Backlog;
use crate::error::{Error, Result, Verdict};
use crate::handshake::Terms;
use crate::message::Message;
use crate::options::Options;
use crate::outbox::{Errand, Outbox};
use crate::request::Requests;
use crate::roster::Roster;
use crate::settlement::Unsettled;
use crate::spelling::mqtt_topic;
use crate::subscription::encode_unsubscribe;

/// Sending waits while this much is unwritten.
pub(crate) const OUTPUT_BYTES: usize = 128 * 1024;
const READ_AHEAD_BYTES: usize = 1024 * 1024;
/// Flags in the first byte of a PUBLISH (section 3.3.1).
const DUP: u8 = 0x08;
const RETAIN: u8 = 0x01;

pub(crate) struct Link {
    pub client_id: String,
    pub reconnects: bool,
    /// Reading stops this far ahead of the program, unless a call waits for the broker.
    pub read_ahead: usize,
    pub state: Mutex<State>,
    /// Wakes the writer: there is output, or the connection is closing.
    pub output_ready: Notify,
    /// Wakes a paused reader: the backlog has shrunk, or a call has begun to wait.
    pub input_wanted: Notify,
    /// Wakes calls: there is room, an answer or a message, or the connection has ended.
    pub progress: Notify,
}

pub(crate) struct State {
    /// Those of the latest connection.
    pub terms: Terms,
    is_connected: bool,
    pub output: Vec<u8>,
    pub backlog: Backlog,
    pub unsettled: Unsettled,
    pub requests: Requests,
    pub outbox: Outbox,
    pub roster: Roster,
    pings: VecDeque<Ping>,
    /// Whether a direct message has been sent since the last ping.
    pub has_sent_direct: bool,
    /// How many lost connections may have taken direct messages with them.
    pub gaps: u64,
    /// How many of those a flush has told of.
    pub gaps_reported: u64,
    /// The program is disconnecting.
    pub is_leaving: bool,
    /// No more may be sent. The writer hangs up once it has written the rest.
    pub is_closing: bool,
    pub ended: Option<Error>,
}

/// A ping that the broker has yet to answer.
struct Ping {
    flush: Option<oneshot::Sender<()>>,
    confirms_direct: bool,
}

pub(crate) type Answer = oneshot::Sender<Result<Reason>>;

/// The broker's answer to a persistent message, still to come.
///
/// It resolves to [`Reason::SUCCESS`] or [`Reason::NO_MATCHING_SUBSCRIBERS`], or fails with
/// [`Error::Refused`]. Any other error leaves it unknown whether the broker kept the message.
/// If the client reconnects first, it sends the message again, and this is the answer to that.
#[derive(Debug)]
#[must_use = "a message is safe only once its receipt has resolved"]
pub struct Receipt(oneshot::Receiver<Result<Reason>>);

impl Link {
    pub fn new(options: &Options, terms: Terms) -> Self {
        // Tickets and requests count from here, so those of another client match nothing.
        let nonce = RandomState::new().hash_one(());
        let client_id = terms.client_id.clone();
        let state = State {
            terms,
            is_connected: true,
            output: Vec::new(),
            backlog: Backlog::default(),
            unsettled: Unsettled::starting_at(nonce),
            requests: Requests::starting_at(nonce),
            outbox: Outbox::default(),
            roster: Roster::default(),
            pings: VecDeque::new(),
            has_sent_direct: false,
            gaps: 0,
            gaps_reported: 0,
            is_leaving: false,
            is_closing: false,
            ended: None,
        };
        Self {
            client_id,
            reconnects: options.reconnects(),
            read_ahead: options.backlog_limit.clamp(1, READ_AHEAD_BYTES),
            state: Mutex::new(state),
            output_ready: Notify::new(),
            input_wanted: Notify::new(),
            progress: Notify::new(),
        }
    }

    /// Retries `attempt` whenever something has changed, until it succeeds or the client ends.
    pub async fn until<T>(&self, mut attempt: impl FnMut(&mut State) -> Option<T>) -> Result<T> {
        loop {
            let progress = {
                let mut state = self.state.lock();
                match (attempt(&mut state), &state.ended) {
                    (Some(outcome), _) => return Ok(outcome),
                    (None, Some(cause)) => return Err(cause.clone()),
                    // Made under the lock, so it sees every later change.
                    (None, None) => self.progress.notified(),
                }
            };
            progress.await;
        }
    }

    /// Waits for a connection, room in the output and `is_allowed`, and then lets `write` add to it.
    #[inline]
    pub async fn send<T>(
        &self,
        is_allowed: impl Fn(&State) -> bool,
        mut write: impl FnMut(&mut State) -> T,
    ) -> Result<T> {
        self.until(|state| {
            let is_ready = state.is_ready() && !state.is_output_full() && is_allowed(state);
            is_ready.then(|| self.append(state, &mut write))
        })
        .await
    }

    /// Lets `write` add to the output at once, and wakes whichever task that concerns.
    #[inline]
    pub fn append<T>(&self, state: &mut State, write: impl FnOnce(&mut State) -> T) -> T {
        let was_empty = state.output.is_empty();
        let outcome = write(state);
        if was_empty && !state.output.is_empty() {
            self.output_ready.notify_one();
        }
        if state.backlog.bytes() >= self.read_ahead && state.awaits_broker() {
            self.input_wanted.notify_one();
        }
        outcome
    }

    pub async fn next_batch(&self) -> Result<Vec<Message>> {
        let batch = self.until(|state| state.backlog.pop()).await?;
        self.input_wanted.notify_one();
        Ok(batch)
    }

    pub fn try_next_batch(&self) -> Option<Vec<Message>> {
        let batch = self.state.lock().backlog.pop()?;
        self.input_wanted.notify_one();
        Some(batch)
    }

    /// Stops adding to the backlog.
    pub fn discard_messages(&self) {
        self.state.lock().backlog.is_unwanted = true;
        self.input_wanted.notify_one();
    }

    /// Has the writer hang up after what is already in the output.
    pub fn close(&self, state: &mut State) {
        state.is_closing = true;
        self.output_ready.notify_one();
        self.progress.notify_waiters();
    }

    /// Drops what belonged to a lost connection, and holds back calls until the next.
    pub fn suspend(&self, cause: &Error) -> Result<()> {
        let state = &mut *self.state.lock();
        state.roster.check_replays(cause)?;
        state.is_connected = false;
        state.output.clear();
        state.unsettled.forget();
        state.requests.interrupt();
        let was_unconfirmed = state.pings.drain(..).any(|ping| ping.confirms_direct);
        state.gaps += u64::from(was_unconfirmed | take(&mut state.has_sent_direct));
        Ok(())
    }

    /// Begins a new connection with the subscriptions, and then what was never answered.
    pub fn resume(&self, terms: Terms) {
        let state = &mut *self.state.lock();
        let inboxes = [&state.terms, &terms].map(|it| it.inbox.as_deref().map(mqtt_topic));
        if let [Some(Ok(old)), Some(Ok(new))] = inboxes {
            state.roster.move_inbox(&old, &new);
            state.requests.move_inbox(&new);
        }
        let renewals = state.roster.renewals(terms.session_present);
        state.outbox.rewind(renewals);
        (state.terms, state.is_connected) = (terms, true);
        self.append(state, State::send_again);
        self.progress.notify_waiters();
    }

    /// Fails every call that waits, and all later ones.
    pub fn end(&self, cause: Error) {
        let state = &mut *self.state.lock();
        let cause = state.ended.get_or_insert(cause);
        for answer in state.outbox.drain().filter_map(|call| call.answer) {
            let _ = answer.send(Err(cause.clone()));
        }
        state.pings.clear();
        self.progress.notify_waiters();
    }
}

impl State {
    #[inline]
    pub fn is_open(&self) -> bool {
        !self.is_closing && self.ended.is_none()
    }

    /// Whether something new may be sent.
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.is_open() && self.is_connected && self.outbox.has_caught_up()
    }

    /// Whether the program has no use for another connection.
    pub fn is_done(&self) -> bool {
        self.is_closing || self.is_leaving && self.outbox.is_empty()
    }

    #[inline]
    fn is_output_full(&self) -> bool {
        self.output.len() >= OUTPUT_BYTES
    }

    /// Whether a call could be stuck until the broker is heard. A full output counts, since a
    /// broker may stop reading from a client that has stopped reading from it.
    pub fn awaits_broker(&self) -> bool {
        !self.outbox.is_empty()
            || self.requests.are_waiting()
            || self.is_output_full()
            || self.pings.iter().any(|ping| ping.flush.is_some())
    }

    pub fn answer(&mut self, id: NonZeroU16, verdict: Verdict) -> Result<()> {
        let call = self.outbox.remove(id);
        let call = call.ok_or(Error::protocol("an acknowledgement answers nothing"))?;
        match (call.errand, verdict.reason.is_error()) {
            (Errand::Subscribe(number), false) => self.roster.grant(number),
            (Errand::Subscribe(number), true) => {
                let filter = self.roster.refuse(number);
                if call.answer.is_none() {
                    return Err(Error::NotRenewed { filter, verdict });
                }
            }
            (Errand::Unsubscribe(filter), false) => self.roster.remove(&filter),
            _ => {}
        }
        if let Some(answer) = call.answer {
            let _ = answer.send(match verdict.reason.is_error() {
                true => Err(Error::Refused(verdict)),
                false => Ok(verdict.reason),
            });
        }
        self.send_again();
        Ok(())
    }

    /// Sends as much of what is due as the broker has room for.
    fn send_again(&mut self) {
        while let Some(mut call) = self.outbox.next_due(self.terms.send_window) {
            match &mut call.errand {
                Errand::Publish(packet) => {
                    let retain = packet[0] & RETAIN != 0;
                    if let Err(unfit) = self.terms.check_publish(packet.len(), true, retain) {
                        let _ = call.answer.map(|answer| answer.send(Err(unfit)));
                        continue;
                    }
                    packet[0] |= DUP;
                    self.output.extend_from_slice(packet);
                }
                Errand::Subscribe(number) => self.roster.encode(*number, &mut self.output),
                Errand::Unsubscribe(filter) => {
                    encode_unsubscribe(call.id, filter, &mut self.output)
                }
            }
            self.outbox.put(call);
        }
    }

    /// `flush` is told of the answer, or dropped if the connection ends first.
    pub fn ping(&mut self, flush: Option<oneshot::Sender<()>>) {
        let confirms_direct = take(&mut self.has_sent_direct);
        self.pings.push_back(Ping {
            flush,
            confirms_direct,
        });
        Packet::PingReq.encode(Version::V5, &mut self.output);
    }

    pub fn pong(&mut self) {
        if let Some(flush) = self.pings.pop_front().and_then(|ping| ping.flush) {
            let _ = flush.send(());
        }
    }
}

impl Receipt {
    pub(crate) fn new() -> (Answer, Self) {
        let (answer, receiver) = oneshot::channel();
        (answer, Self(receiver))
    }
}

impl Future for Receipt {
    type Output = Result<Reason>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let answer = Pin::new(&mut self.0).poll(context);
        answer.map(|answer| answer.unwrap_or(Err(Error::Closed)))
    }
}
