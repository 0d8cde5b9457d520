//! One socket's life on its shard: greeting, session, and a lingering close.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::broker::Transport;
use crate::ending::Ending;
use crate::inlet::{Inlet, Space, websocket};
use crate::outlet::Outlet;
use crate::protocol::{Progress, Protocol};
use crate::turn::Turn;

/// Once told to end, a connection is still read for this long if bytes keep coming.
const LAST_WORDS: Duration = Duration::from_millis(250);

pub struct Connection {
    pub outlet: Arc<Outlet>,
    inlet: Inlet,
    /// `None` once the connection has ended and only lingers.
    protocol: Option<Protocol>,
    /// Reading has stopped until the connection is nudged.
    is_parked: bool,
    /// The peer has closed its half, so no further event will come.
    pub peer_closed: bool,
    last_heard: Instant,
    /// When the current phase ends, whatever the peer does.
    cutoff: Option<Instant>,
}

/// What the shard should do with a connection next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Wait,
    ReadAgain,
    Close,
}

impl Connection {
    pub fn new(outlet: Outlet, transport: Transport, turn: &Turn<'_>) -> Self {
        Self {
            protocol: Some(Protocol::new(&transport, &outlet)),
            outlet: Arc::new(outlet),
            inlet: Inlet::new(transport),
            is_parked: false,
            peer_closed: false,
            last_heard: turn.now,
            cutoff: Some(turn.now + turn.node.settings.limits.connect_timeout),
        }
    }

    pub fn fits(&self, space: &Space<'_>) -> bool {
        space.suits(&self.inlet)
    }

    /// When [`expire`](Self::expire) is due. Hearing from the peer can only make it later.
    fn deadline(&self) -> Option<Instant> {
        self.cutoff.or_else(|| {
            let protocol = self.protocol.as_ref()?;
            let silence = protocol
                .patience()
                .map(|patience| self.last_heard + patience);
            silence.into_iter().chain(protocol.expires_at()).min()
        })
    }

    /// When [`ring`](Self::ring) is due.
    #[inline]
    pub fn alarm(&self) -> Option<Instant> {
        let own = self.protocol.as_ref().and_then(Protocol::alarm);
        self.deadline().into_iter().chain(own).min()
    }

    /// Does whatever is due.
    pub fn ring(&mut self, turn: &mut Turn<'_>) -> Next {
        if let Some(protocol) = &mut self.protocol {
            protocol.ring(turn);
        }
        match self.deadline() {
            Some(deadline) if deadline <= turn.now => self.expire(turn),
            _ => Next::Wait,
        }
    }

    /// Prepares for a read after another part of the broker has asked for one.
    pub fn nudge(&mut self, now: Instant) {
        self.is_parked = false;
        if self.protocol.is_some() && self.outlet.ending().is_some() {
            self.cutoff.get_or_insert(now + LAST_WORDS);
        }
    }

    /// Writes what is waiting, now that the socket has room.
    pub fn write(&self, turn: &mut Turn<'_>) {
        if !turn.node.may_speak() {
            return self.outlet.abandon(turn.node);
        }
        self.outlet.drain(turn.node);
        if let Some(protocol) = self.protocol.as_ref().filter(|_| self.outlet.behind() == 0) {
            protocol.caught_up(turn);
        }
    }

    /// Reads once, and acts on what arrived.
    #[inline]
    pub fn read<'t>(&mut self, turn: &mut Turn<'t>, space: &mut Space<'t>) -> Next {
        if self.is_parked {
            return Next::Wait;
        }
        let arrival = self.inlet.read(&self.outlet, turn.node, space);
        let more = arrival.more || self.peer_closed && arrival.heard;
        let next = if more { Next::ReadAgain } else { Next::Wait };
        let Some(protocol) = &mut self.protocol else {
            return if arrival.end.is_some() {
                Next::Close
            } else {
                next
            };
        };
        if arrival.heard {
            self.last_heard = turn.now;
        }
        let (mut input, was_greeting) = (arrival.bytes, protocol.is_greeting());
        let progress = protocol.receive(&mut input, &self.outlet, turn);
        if was_greeting && !protocol.is_greeting() {
            self.cutoff = None;
        }
        let needs = match progress {
            Ok(Progress::Needs(needs)) => needs,
            Ok(stop) => {
                self.is_parked = matches!(stop, Progress::Parked);
                self.inlet.hold(input, 1, space);
                arrival
                    .end
                    .into_iter()
                    .for_each(|ending| self.outlet.request_end(turn.node, ending));
                return if self.is_parked {
                    Next::Wait
                } else {
                    Next::ReadAgain
                };
            }
            Err(ending) => return self.end(&ending, turn),
        };
        // What the peer had already sent is heard out before a take-over or a stop.
        match arrival
            .end
            .or_else(|| self.outlet.ending().filter(|_| !more))
        {
            Some(ending) => self.end(&ending, turn),
            None => {
                self.inlet.hold(input, needs, space);
                next
            }
        }
    }

    /// Acts on a deadline that has passed.
    fn expire(&mut self, turn: &mut Turn<'_>) -> Next {
        let timeout = match &self.protocol {
            None => return Next::Close,
            Some(protocol) if protocol.is_logging_in() => Ending::LoginTimeout,
            Some(protocol) if protocol.is_greeting() => Ending::ConnectTimeout,
            Some(protocol) if protocol.expires_at().is_some_and(|end| end <= turn.now) => {
                Ending::TokenExpired
            }
            Some(protocol) => protocol.timeout(),
        };
        self.end(&self.outlet.ending().unwrap_or(timeout), turn)
    }

    /// Ends the session, if there is one, and tells the peer why.
    pub fn end(&mut self, ending: &Ending, turn: &mut Turn<'_>) -> Next {
        let Some(protocol) = mem::take(&mut self.protocol) else {
            return Next::Close;
        };
        ending.report(turn.node, protocol.subject(self.outlet.peer));
        let mut farewell = protocol.end(ending, turn);
        if self.outlet.is_websocket {
            farewell = websocket::farewell(&farewell, ending);
        }
        match turn.node.may_speak() {
            true => self.outlet.close(turn.node, &farewell),
            false => self.outlet.abandon(turn.node),
        }
        self.inlet.stop_decoding();
        (self.is_parked, self.cutoff) = (false, Some(turn.now + ending.linger()));
        if ending.linger().is_zero() {
            Next::Close
        } else {
            Next::ReadAgain
        }
    }
}
