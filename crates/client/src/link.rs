//! What the program's calls and the background task share.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU16;
use std::pin::Pin;
use std::task::{Context, Poll};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use topicmesh_mqtt::{Packet, Reason, Version};

use crate::backlog::Backlog;
use crate::error::{Error, Result, Verdict};
use crate::handshake::Terms;
use crate::message::Message;
use crate::request::Requests;
use crate::settlement::Unsettled;

/// Sending waits while this much is unwritten.
pub(crate) const OUTPUT_BYTES: usize = 128 * 1024;

pub(crate) struct Link {
    pub terms: Terms,
    pub state: Mutex<State>,
    /// Wakes the writer: there is output, or the connection is closing.
    pub output_ready: Notify,
    /// Wakes a paused reader: the backlog has shrunk, or a call has begun to wait.
    pub input_wanted: Notify,
    /// Wakes calls: there is room, an answer or a message, or the connection has ended.
    pub progress: Notify,
}

pub(crate) struct State {
    pub output: Vec<u8>,
    pub backlog: Backlog,
    pub unsettled: Unsettled,
    pub requests: Requests,
    /// PUBLISH, SUBSCRIBE and UNSUBSCRIBE packets that the broker has yet to answer.
    pub unanswered: HashMap<NonZeroU16, Answer>,
    last_id: NonZeroU16,
    /// Pings that the broker has yet to answer, each with the flush that waits for it, if any.
    pub pings: VecDeque<Option<Answer>>,
    /// No more may be sent. The writer hangs up once it has written the rest.
    pub is_closing: bool,
    pub ended: Option<Error>,
}

pub(crate) type Answer = oneshot::Sender<Result<Reason>>;

/// The broker's answer to a persistent message, still to come.
///
/// It resolves to [`Reason::SUCCESS`] or [`Reason::NO_MATCHING_SUBSCRIBERS`], or fails with
/// [`Error::Refused`]. Any other error leaves it unknown whether the broker kept the message.
#[derive(Debug)]
#[must_use = "a message is safe only once its receipt has resolved"]
pub struct Receipt(oneshot::Receiver<Result<Reason>>);

impl Link {
    pub fn new(terms: Terms) -> Self {
        // Tickets and requests count from here, so those of an earlier connection match nothing.
        let nonce = RandomState::new().hash_one(());
        let state = State {
            output: Vec::new(),
            backlog: Backlog::default(),
            unsettled: Unsettled::starting_at(nonce),
            requests: Requests::starting_at(nonce),
            unanswered: HashMap::default(),
            last_id: NonZeroU16::MAX,
            pings: VecDeque::new(),
            is_closing: false,
            ended: None,
        };
        Self {
            terms,
            state: Mutex::new(state),
            output_ready: Notify::new(),
            input_wanted: Notify::new(),
            progress: Notify::new(),
        }
    }

    /// Retries `attempt` whenever something has changed, until it succeeds or the connection ends.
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

    /// Waits for room in the output and for `is_allowed`, and then lets `write` add to it.
    #[inline]
    pub async fn send<T>(
        &self,
        is_allowed: impl Fn(&State) -> bool,
        mut write: impl FnMut(&mut State) -> T,
    ) -> Result<T> {
        self.until(|state| {
            let is_ready = state.is_open() && !state.is_output_full() && is_allowed(state);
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
        if state.backlog.bytes() >= self.terms.read_ahead && state.awaits_broker() {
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

    /// Fails every call that waits, and all later ones.
    pub fn end(&self, cause: Error) {
        let state = &mut *self.state.lock();
        let cause = state.ended.get_or_insert(cause);
        let answers = state.unanswered.drain().map(|(_, answer)| answer);
        for answer in answers.chain(state.pings.drain(..).flatten()) {
            let _ = answer.send(Err(cause.clone()));
        }
        self.progress.notify_waiters();
    }
}

impl State {
    #[inline]
    pub fn is_open(&self) -> bool {
        !self.is_closing && self.ended.is_none()
    }

    #[inline]
    fn is_output_full(&self) -> bool {
        self.output.len() >= OUTPUT_BYTES
    }

    /// Whether a call could be stuck until the broker is heard. A full output counts, since a
    /// broker may stop reading from a client that has stopped reading from it.
    pub fn awaits_broker(&self) -> bool {
        !self.unanswered.is_empty()
            || self.requests.are_waiting()
            || self.is_output_full()
            || self.pings.iter().any(Option::is_some)
    }

    pub fn has_free_id(&self) -> bool {
        self.unanswered.len() < usize::from(u16::MAX)
    }

    /// Takes a packet identifier, of which one must be free.
    pub fn expect_answer(&mut self) -> (NonZeroU16, Receipt) {
        loop {
            self.last_id = self.last_id.checked_add(1).unwrap_or(NonZeroU16::MIN);
            if !self.unanswered.contains_key(&self.last_id) {
                let (answer, receipt) = Receipt::new();
                self.unanswered.insert(self.last_id, answer);
                return (self.last_id, receipt);
            }
        }
    }

    pub fn answer(&mut self, id: NonZeroU16, verdict: Verdict) -> Result<()> {
        let answer = self.unanswered.remove(&id);
        let answer = answer.ok_or(Error::protocol("an acknowledgement answers nothing"))?;
        let _ = answer.send(match verdict.reason.is_error() {
            true => Err(Error::Refused(verdict)),
            false => Ok(verdict.reason),
        });
        Ok(())
    }

    pub fn ping(&mut self, answer: Option<Answer>) {
        self.pings.push_back(answer);
        Packet::PingReq.encode(Version::V5, &mut self.output);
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
