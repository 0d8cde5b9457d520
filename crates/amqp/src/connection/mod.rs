//! An open connection: its sessions and links, their windows and credit (sections 2.4 to 2.6).
//!
//! [`Connection::receive`] turns frames into [`Event`]s, and the broker answers through the other
//! methods, in the same order. A peer that breaks the protocol loses its whole connection.

mod incoming;
mod links;
mod outgoing;
mod session;

use std::collections::VecDeque;
use std::mem;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bumpalo::Bump;
use hashbrown::HashMap;

pub use incoming::{Arrival, Verdict};
pub use outgoing::{Decision, Oversize, Settlement};

use crate::composite::{Attach, Begin, Close, Detach, Disposition, End, Error, Flow, Transfer};
use crate::fault::{FRAMING_ERROR, Fault, ILLEGAL_STATE, Result};
use crate::frame::{self, Frame, Layer, Split};
use crate::greeting::{Hello, Welcome};
use crate::intent::Intent;
use incoming::Unanswered;
use links::{Link, Role};
use session::Session;

/// The largest frame that the broker takes. A message that fits one is never copied together.
pub const MAX_FRAME_BYTES: usize = 1 << 20;
/// The highest channel, so one less than the most sessions.
pub(crate) const MAX_CHANNEL: u16 = 4095;
/// About how many events one call of [`Connection::receive`] gives.
const EVENTS_AT_ONCE: usize = 1024;

/// Tells one link from every other that its connection has had.
pub type LinkId = u64;

/// The broker's end of a connection. `T` is what it knows an unsettled delivery by.
pub struct Connection<T> {
    /// By channel.
    sessions: HashMap<u16, Session<T>>,
    links: HashMap<LinkId, Link>,
    links_begun: LinkId,
    /// The messages that have come and have not been answered, oldest first.
    unanswered: VecDeque<Unanswered>,
    /// How many have been answered.
    answered: u64,
    /// The size of the messages that have come in part.
    partial_bytes: usize,
    /// The size of the messages that closed windows hold up.
    waiting_bytes: usize,
    peers_frame_size: usize,
    is_qpid_jms: bool,
    max_message_size: usize,
    /// Working space for the start of a message.
    head: Vec<u8>,
    output: Vec<u8>,
}

/// What a client has done.
#[derive(Debug)]
pub enum Event<'a, T> {
    /// It wants a link. The answer is [`accept`](Connection::accept) or [`detach`](Connection::detach).
    Attach {
        /// The new link.
        link: LinkId,
        /// What for, or why that cannot be.
        intent: Box<Result<Intent<'a>>>,
        /// Set while the link's session can be sent nothing.
        is_blocked: Arc<AtomicBool>,
    },
    /// It has sent a message. The answer is [`answer_through`](Connection::answer_through).
    Message(Arrival<'a>),
    /// It has changed a link's credit. If it drains or asks, the answer is [`spend`](Connection::spend).
    Credit {
        /// The link.
        link: LinkId,
        /// How many messages the link may have in all.
        limit: u64,
        /// Whether credit that cannot be used now is to be given up.
        drains: bool,
        /// Whether it wants to hear where the credit stands.
        echoes: bool,
    },
    /// It has decided on a message.
    Settle(Settlement<'a, T>),
    /// A session that was blocked is so no longer.
    Unblocked,
    /// It has given up a link. The answer is [`detach`](Connection::detach).
    Detach {
        /// The link.
        link: LinkId,
        /// Whether a durable subscription is to end too.
        closes: bool,
        /// Whether what is unsettled is known not to have been looked at.
        releases: bool,
    },
    /// It is closing the connection. The answer is [`close`](Connection::close).
    Close,
}

impl<T> Connection<T> {
    /// Answers a client's `open`.
    pub fn new(hello: &Hello<'_>, max_message_size: usize) -> Self {
        Self {
            sessions: HashMap::new(),
            links: HashMap::new(),
            links_begun: 0,
            unanswered: VecDeque::new(),
            answered: 0,
            partial_bytes: 0,
            waiting_bytes: 0,
            peers_frame_size: hello.max_frame_size,
            is_qpid_jms: hello.is_qpid_jms,
            max_message_size,
            head: Vec::new(),
            output: Vec::new(),
        }
    }

    /// Sends the broker's `open`, which must come first.
    pub fn open(&mut self, welcome: &Welcome<'_>) {
        welcome.write(&mut self.output);
    }

    /// Acts on whole frames at the start of `input`, and leaves the rest in it. Returns how long that
    /// must be to hold the next frame, or `None` if it has stopped for the events to be dealt with.
    /// The events before a fault still count.
    pub fn receive<'a>(
        &mut self,
        input: &mut &'a [u8],
        arena: &'a Bump,
        events: &mut Vec<Event<'a, T>>,
    ) -> Result<Option<usize>> {
        while events.len() < EVENTS_AT_ONCE && !matches!(events.last(), Some(Event::Close)) {
            match frame::split(input, Layer::Amqp, MAX_FRAME_BYTES)? {
                Split::Whole(frame) => self.take(frame, arena, events)?,
                Split::Needs(bytes) => return Ok(Some(bytes)),
            }
        }
        Ok(None)
    }

    /// Sends a frame that says only that the broker is alive.
    pub fn beat(&mut self) {
        self.output.extend(frame::HEARTBEAT);
    }

    /// Sends `close`, after which nothing is sent.
    pub fn close(&mut self, fault: Option<&Fault>) {
        frame::write(
            0,
            &Close {
                error: fault.map(Into::into),
            },
            &mut self.output,
        );
        (self.sessions, self.links) = Default::default();
    }

    /// How much is held up because the client has closed its sessions' windows.
    #[inline]
    pub fn waiting_bytes(&self) -> usize {
        self.waiting_bytes
    }

    /// Whether there is anything for [`take_output`](Self::take_output).
    #[inline]
    pub fn has_output(&self) -> bool {
        !self.output.is_empty()
    }

    /// The frames that are to be sent next.
    pub fn take_output(&mut self) -> Vec<u8> {
        mem::take(&mut self.output)
    }

    /// Qpid JMS fails each message that its application has seen before it ends a link in good
    /// order. The rest were only in its buffer, and must not move toward `max_redeliveries`.
    fn releases(&self, error: Option<Error<'_>>) -> bool {
        self.is_qpid_jms && error.is_none()
    }

    fn take_close(&mut self, close: &Close<'_>, events: &mut Vec<Event<'_, T>>) {
        let releases = self.releases(close.error);
        let receivers = self
            .links
            .extract_if(|_, link| matches!(link.role, Role::Outgoing(_)));
        events.extend(receivers.map(|(link, _)| Event::Detach {
            link,
            closes: false,
            releases,
        }));
        events.push(Event::Close);
    }

    #[inline]
    fn take<'a>(
        &mut self,
        frame: Frame<'a>,
        arena: &'a Bump,
        events: &mut Vec<Event<'a, T>>,
    ) -> Result<()> {
        let Frame {
            channel,
            performative,
            payload,
        } = frame;
        match performative.descriptor {
            Some(Transfer::CODE) => self.take_transfer(
                channel,
                &Transfer::read(performative)?,
                payload,
                arena,
                events,
            ),
            Some(Disposition::CODE) => {
                self.take_disposition(channel, &Disposition::read(performative)?, events)
            }
            Some(Flow::CODE) => self.take_flow(channel, &Flow::read(performative)?, events),
            Some(Attach::CODE) => self.take_attach(channel, performative, events),
            Some(Detach::CODE) => self.take_detach(channel, &Detach::read(performative)?, events),
            Some(Begin::CODE) => self.take_begin(channel, &Begin::read(performative)?),
            Some(End::CODE) => self.take_end(channel, &End::read(performative)?, events),
            Some(Close::CODE) => {
                Close::read(performative).map(|close| self.take_close(&close, events))
            }
            None if performative.is_null() && payload.is_empty() => Ok(()),
            _ => Err(Fault::new(
                FRAMING_ERROR,
                "a frame holds no performative that an open connection takes",
            )),
        }
    }
}

#[inline]
fn session_of<T>(sessions: &mut HashMap<u16, Session<T>>, channel: u16) -> Result<&mut Session<T>> {
    let missing = || {
        Fault::new(
            ILLEGAL_STATE,
            format_args!("channel {channel} has no session"),
        )
    };
    sessions.get_mut(&channel).ok_or_else(missing)
}

/// What the broker knows the message with this running number by.
#[inline]
fn receipt(number: u64) -> NonZeroU16 {
    NonZeroU16::MIN.saturating_add((number % u64::from(u16::MAX)) as u16)
}
