//! One connection: writing the output, reading the input, and watching that the broker is there.

use std::future::pending;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use bytes::BytesMut;
use tokio::task::yield_now;
use tokio::time::sleep;
use topicmesh_mqtt::Version::V5;
use topicmesh_mqtt::{AckKind, Frame, MAX_PACKET_BYTES, Packet, Publish, QoS, Reason, Split};

use crate::address::Address;
use crate::error::{Error, Result, Verdict};
use crate::handshake::{Connection, probe};
use crate::link::{Link, OUTPUT_BYTES, State};
use crate::message::Message;
use crate::options::Options;
use crate::transport::{CHUNK_BYTES, Sink, Source};

/// Pinging more often than the keep-alive asks leaves the broker slack, and finds it dead sooner.
const PINGS_PER_KEEP_ALIVE: u32 = 2;
/// Silence is counted in ticks, so that a stall of this process counts as only one.
const TICK: Duration = Duration::from_millis(500);
const TICKS_TO_PING: u32 = 2;
const TICKS_TO_PROBE: u32 = 1;
const TICKS_TO_GIVE_UP: u32 = 4;

pub(crate) struct Driver<'a> {
    link: &'a Link,
    options: &'a Options,
    address: &'a Address,
    /// Pings sent since the broker was last heard.
    silent_pings: AtomicU32,
    /// Whether the broker has been heard in this tick.
    was_heard: AtomicBool,
    /// Whether anything has been written since it was last heard.
    has_spoken: AtomicBool,
}

impl<'a> Driver<'a> {
    pub fn new(link: &'a Link, options: &'a Options, address: &'a Address) -> Self {
        Self {
            link,
            options,
            address,
            silent_pings: AtomicU32::new(0),
            was_heard: AtomicBool::new(false),
            has_spoken: AtomicBool::new(false),
        }
    }

    /// Returns why the connection ended.
    pub async fn run(self, connection: Connection) -> Error {
        // Not biased: a flood in one direction must not use up the other's turns.
        let cause = tokio::select! {
            Err(cause) = self.read(connection.source, connection.input) => cause,
            cause = self.write(connection.sink) => cause,
            cause = self.keep_alive(connection.terms.keep_alive) => cause,
            cause = self.watch(), if self.link.reconnects => cause,
            cause = self.limit_closing() => cause,
        };
        let was_asked_for = matches!(cause, Error::Lost(_)) && self.link.state.lock().is_closing;
        if was_asked_for { Error::Closed } else { cause }
    }

    /// Never returns. Why a connection ended is for the reader to say, since a write fails before
    /// the DISCONNECT that explains it has been read.
    async fn write(&self, mut sink: Sink) -> Error {
        let mut batch = Vec::new();
        loop {
            self.link.output_ready.notified().await;
            let is_closing = {
                let mut state = self.link.state.lock();
                std::mem::swap(&mut state.output, &mut batch);
                state.is_closing
            };
            self.link.progress.notify_waiters();
            self.has_spoken.store(true, Relaxed);
            if sink.write(&batch).await.is_err() || is_closing {
                let _ = sink.close().await;
                return pending().await;
            }
            batch.clear();
            batch.shrink_to(2 * OUTPUT_BYTES);
        }
    }

    async fn keep_alive(&self, keep_alive: Duration) -> Error {
        if keep_alive.is_zero() {
            return pending().await;
        }
        loop {
            sleep(keep_alive / PINGS_PER_KEEP_ALIVE).await;
            if self.is_paused(&self.link.state.lock()) {
                self.silent_pings.store(0, Relaxed);
            } else if self.silent_pings.fetch_add(1, Relaxed) == PINGS_PER_KEEP_ALIVE {
                return Error::Silent(keep_alive);
            }
            self.ping();
        }
    }

    /// Gives up a silent broker long before the keep-alive would, while a word from it is due.
    ///
    /// One that holds this client back reads no pings, but it still answers a new connection.
    async fn watch(&self) -> Error {
        loop {
            if !self.stays_silent(TICKS_TO_PING).await {
                continue;
            }
            self.ping();
            if !self.stays_silent(TICKS_TO_PROBE).await {
                continue;
            }
            tokio::select! {
                biased;
                true = Box::pin(probe(self.address, self.options)) => {
                    self.stays_silent(TICKS_TO_GIVE_UP).await;
                }
                is_silent = self.stays_silent(TICKS_TO_GIVE_UP) => if is_silent {
                    return Error::Silent(TICK * (TICKS_TO_PING + TICKS_TO_PROBE + TICKS_TO_GIVE_UP));
                },
            }
        }
    }

    /// Whether this many ticks pass in which a word from the broker is due and none comes.
    async fn stays_silent(&self, ticks: u32) -> bool {
        for _ in 0..ticks {
            sleep(TICK).await;
            let state = self.link.state.lock();
            let is_due =
                self.has_spoken.load(Relaxed) || state.has_sent_direct || state.awaits_broker();
            if self.was_heard.swap(false, Relaxed) || !is_due || self.is_paused(&state) {
                return false;
            }
        }
        true
    }

    fn ping(&self) {
        let mut state = self.link.state.lock();
        if state.is_open() {
            self.link.append(&mut state, |state| state.ping(None));
        }
    }

    /// The broker should hang up in its turn, but is not waited for without end.
    async fn limit_closing(&self) -> Error {
        let _ = self
            .link
            .until(|state| state.is_closing.then_some(()))
            .await;
        sleep(self.options.timeout).await;
        Error::Closed
    }

    async fn read(&self, mut source: Source, mut input: BytesMut) -> Result<()> {
        let mut uncharged = 0;
        loop {
            self.take_packets(&mut input, &mut uncharged)?;
            if self.is_ahead(&self.link.state.lock()) {
                // On this thread the program can catch up only if it gets to run.
                yield_now().await;
            }
            while !self.may_read()? {
                self.link.input_wanted.notified().await;
            }
            source.read(&mut input).await?;
            self.silent_pings.store(0, Relaxed);
            self.was_heard.store(true, Relaxed);
            self.has_spoken.store(false, Relaxed);
        }
    }

    /// A reader that has paused hears nothing, through no fault of the broker's.
    fn is_paused(&self, state: &State) -> bool {
        self.is_ahead(state) && !state.awaits_broker()
    }

    fn is_ahead(&self, state: &State) -> bool {
        !state.backlog.is_unwanted && state.backlog.bytes() >= self.link.read_ahead
    }

    /// The rule for receiving, as the crate's documentation gives it.
    fn may_read(&self) -> Result<bool> {
        let state = self.link.state.lock();
        let limit = self.options.backlog_limit;
        match (self.is_ahead(&state), state.awaits_broker()) {
            (true, true) if state.backlog.bytes() > limit => Err(Error::Backlog { limit }),
            (is_ahead, awaits_broker) => Ok(!is_ahead || awaits_broker),
        }
    }

    /// Handles the whole packets at the start of `input`.
    ///
    /// `uncharged` counts bytes that came since the last message. They may share a buffer with
    /// the next one, which then keeps them in memory, so they count toward the backlog.
    fn take_packets(&self, input: &mut BytesMut, uncharged: &mut usize) -> Result<()> {
        let (mut rest, mut publishes) = (&input[..], 0);
        while let Ok(Split::Whole(frame, after)) = Frame::split(rest, MAX_PACKET_BYTES) {
            publishes += usize::from(frame.is_publish());
            rest = after;
        }
        let whole = input.len() - rest.len();
        if whole > 0 {
            let packets = input.split_to(whole).freeze();
            let mut messages = Vec::with_capacity(publishes);
            let mut state = self.link.state.lock();
            let outcome = self.link.append(&mut state, |state| {
                let mut rest = &packets[..];
                while let Split::Whole(frame, after) = Frame::split(rest, MAX_PACKET_BYTES)? {
                    rest = after;
                    if frame.is_publish() {
                        let publish = Publish::decode(frame, V5)?;
                        let message = Message::new(&publish, frame.body, &packets);
                        messages.extend(deliver(state, &publish, message)?);
                    } else {
                        handle(state, Packet::decode(frame, V5)?)?;
                    }
                }
                Ok::<(), Error>(())
            });
            let bytes = whole + (*uncharged).min(CHUNK_BYTES);
            *uncharged = if messages.is_empty() { bytes } else { 0 };
            // Even after a failure: the messages before a DISCONNECT are still good.
            state.backlog.push(messages, bytes);
            drop(state);
            self.link.progress.notify_waiters();
            outcome?;
        }
        Frame::split(input, MAX_PACKET_BYTES)?;
        Ok(())
    }
}

/// Gives a reply to its request, and any other message back.
#[inline]
fn deliver(
    state: &mut State,
    publish: &Publish<'_>,
    mut message: Message,
) -> Result<Option<Message>> {
    if publish.qos == QoS::ExactlyOnce {
        return Err(Error::protocol("QoS 2 was not asked for"));
    }
    if publish.topic.is_empty() {
        return Err(Error::protocol("topic aliases were not offered"));
    }
    state.roster.count(publish.properties);
    let ticket = publish.id.map(|id| state.unsettled.add(id)).transpose()?;
    let Some(number) = state.requests.answered_on(publish.topic) else {
        message.ticket = ticket;
        return Ok(Some(message));
    };
    if let Some(ticket) = ticket.filter(|_| state.is_open()) {
        state
            .unsettled
            .settle(ticket, Reason::SUCCESS, &mut state.output);
    }
    state.requests.answer(number, message);
    Ok(None)
}

fn handle(state: &mut State, packet: Packet<'_>) -> Result<()> {
    match packet {
        Packet::Ack(ack) if ack.kind == AckKind::PubAck => {
            state.answer(ack.id, Verdict::new(ack.reason, ack.properties))
        }
        Packet::SubAck(ack) | Packet::UnsubAck(ack) => match *ack.reasons {
            [code] => state.answer(ack.id, Verdict::new(Reason(code), ack.properties)),
            _ => Err(Error::protocol("one filter needs one reason code")),
        },
        Packet::PingResp => {
            state.pong();
            Ok(())
        }
        Packet::Disconnect(end) => Err(Error::Disconnected(Verdict::new(
            end.reason,
            end.properties,
        ))),
        _ => Err(Error::protocol("a packet is out of place")),
    }
}
