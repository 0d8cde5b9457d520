//! What a connection speaks, as far as its shard needs to know.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::broker::Transport;
use crate::ending::Ending;
use crate::events::Subject;
use crate::outlet::Outlet;
use crate::turn::Turn;
use crate::{amqp, mqtt};

pub enum Protocol {
    Mqtt(mqtt::Protocol),
    Amqp(Box<amqp::Protocol>),
}

/// Why [`Protocol::receive`] stopped.
pub enum Progress {
    /// What is left is the start of a packet or frame of this many bytes.
    Needs(usize),
    /// What is left must wait until the connection is nudged.
    Parked,
    /// What is left must wait for the next turn.
    Interrupted,
}

macro_rules! either {
    ($protocol:expr, $it:ident => $call:expr) => {
        match $protocol {
            Protocol::Mqtt($it) => $call,
            Protocol::Amqp($it) => $call,
        }
    };
}

impl Protocol {
    pub fn new(transport: &Transport, outlet: &Outlet) -> Self {
        match transport {
            Transport::Amqp => Self::Amqp(amqp::Protocol::new(outlet).into()),
            _ => Self::Mqtt(mqtt::Protocol::default()),
        }
    }

    /// Whether the connection has not become a client.
    #[inline]
    pub fn is_greeting(&self) -> bool {
        either!(self, it => it.is_greeting())
    }

    /// Whether credentials have come, and have not been answered.
    pub fn is_logging_in(&self) -> bool {
        either!(self, it => it.is_logging_in())
    }

    /// Whom an event about this connection is about.
    pub fn subject(&self, peer: SocketAddr) -> Subject<'_> {
        either!(self, it => it.subject(peer))
    }

    /// How long the client may stay silent.
    #[inline]
    pub fn patience(&self) -> Option<Duration> {
        either!(self, it => it.patience())
    }

    /// How the connection ends if it stays silent for longer.
    pub fn timeout(&self) -> Ending {
        match self {
            Self::Mqtt(_) => Ending::KeepAliveTimeout,
            Self::Amqp(_) => Ending::IdleTimeout,
        }
    }

    /// When the client's token expires.
    #[inline]
    pub fn expires_at(&self) -> Option<Instant> {
        either!(self, it => it.expires_at())
    }

    /// Says that the socket has taken all that was waiting for it.
    pub fn caught_up(&self, turn: &mut Turn<'_>) {
        either!(self, it => it.caught_up(turn))
    }

    /// When conflated values or a heartbeat are next due.
    #[inline]
    pub fn alarm(&self) -> Option<Instant> {
        match self {
            Self::Mqtt(mqtt) => mqtt.release_at(),
            Self::Amqp(amqp) => amqp.beat_at(),
        }
    }

    /// Sends them if they are due.
    pub fn ring(&mut self, turn: &mut Turn<'_>) {
        match self {
            _ if self.alarm().is_none_or(|due| due > turn.now) => {}
            Self::Mqtt(mqtt) => mqtt.release(turn),
            Self::Amqp(amqp) => amqp.beat(turn),
        }
    }

    /// Acts on what is whole at the start of `input`, and leaves the rest in it.
    #[inline]
    pub fn receive<'t>(
        &mut self,
        input: &mut &'t [u8],
        outlet: &Arc<Outlet>,
        turn: &mut Turn<'t>,
    ) -> Result<Progress, Ending> {
        either!(self, it => it.receive(input, outlet, turn))
    }

    /// Ends the session, if there is one, and returns the bytes that tell the client why.
    pub fn end(self, ending: &Ending, turn: &mut Turn<'_>) -> Vec<u8> {
        either!(self, it => it.end(ending, turn))
    }
}
