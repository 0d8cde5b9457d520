//! The broker's side of an MQTT connection.

mod acks;
mod connect;
mod reasons;
mod session;
mod subscribe;
mod will;
mod wish;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use topicmesh_message::VpnId;
use topicmesh_mqtt::{ConnAck, Connect, Frame, Outbound, Packet, Split, Version, Violation};

use crate::ending::Ending;
use crate::events::Subject;
use crate::login::Attempt;
use crate::outlet::Outlet;
use crate::protocol::Progress;
use crate::turn::Turn;
pub use acks::{acknowledge, continue_exchange, refuse};
pub use connect::Opening;
use session::Session;
pub use subscribe::Change;
pub use will::Will;
pub use wish::{Target, Wish};

/// Room for a CONNECT whose every field is as long as can be.
const MAX_CONNECT_BYTES: usize = 512 << 10;

pub enum Protocol {
    Greeting(Greeting),
    Session(Session),
}

/// No CONNECT has been accepted.
#[derive(Default)]
pub struct Greeting {
    /// How to refuse one that has come.
    claimed: Option<Outbound>,
    /// The check of its credentials.
    attempt: Option<Attempt>,
    /// The VPN that they have selected.
    vpn: Option<VpnId>,
}

impl Default for Protocol {
    fn default() -> Self {
        Self::Greeting(Greeting::default())
    }
}

impl Protocol {
    #[inline]
    pub fn is_greeting(&self) -> bool {
        matches!(self, Self::Greeting(_))
    }

    /// Whether a whole CONNECT with credentials has come, and has not been answered.
    pub fn is_logging_in(&self) -> bool {
        matches!(self, Self::Greeting(greeting) if greeting.attempt.is_some())
    }

    /// Whom an event about this connection is about.
    pub fn subject(&self, peer: SocketAddr) -> Subject<'_> {
        match self {
            Self::Greeting(Greeting { vpn: None, .. }) => Subject::Stranger(peer),
            Self::Greeting(Greeting { vpn: Some(vpn), .. }) => Subject::Visitor(*vpn, peer),
            Self::Session(session) => Subject::Client(&session.client),
        }
    }

    /// How long the client may stay silent.
    #[inline]
    pub fn patience(&self) -> Option<Duration> {
        match self {
            Self::Greeting(_) => None,
            Self::Session(session) => session.patience(),
        }
    }

    /// When the client's token expires.
    #[inline]
    pub fn expires_at(&self) -> Option<Instant> {
        match self {
            Self::Greeting(_) => None,
            Self::Session(session) => session.expires_at,
        }
    }

    /// Says that the socket has taken all that was waiting for it.
    pub fn caught_up(&self, turn: &mut Turn<'_>) {
        if let Self::Session(session) = self {
            session.client.offer_credit(turn);
            if session.client.outlet.is_holding() {
                session.client.release(turn);
            }
        }
    }

    /// When [`release`](Self::release) is due.
    #[inline]
    pub fn release_at(&self) -> Option<Instant> {
        match self {
            Self::Session(session) if session.client.outlet.is_holding() => {
                session.client.release_at()
            }
            _ => None,
        }
    }

    /// Sends the conflated values whose time has come.
    pub fn release(&self, turn: &mut Turn<'_>) {
        if let Self::Session(session) = self {
            session.client.release(turn);
        }
    }

    /// Acts on the whole packets at the start of `input`, and leaves the rest in it.
    #[inline]
    pub fn receive<'t>(
        &mut self,
        input: &mut &'t [u8],
        outlet: &Arc<Outlet>,
        turn: &mut Turn<'t>,
    ) -> Result<Progress, Ending> {
        loop {
            let Greeting {
                claimed,
                attempt,
                vpn,
            } = match self {
                Self::Session(session) => return session.receive(input, turn),
                Self::Greeting(greeting) => greeting,
            };
            if input.first().is_some_and(|first_byte| first_byte >> 4 != 1) {
                return Err(Violation::Protocol("the first packet is not an MQTT CONNECT").into());
            }
            let (frame, rest) = match Frame::split(input, MAX_CONNECT_BYTES)? {
                Split::Whole(frame, rest) => (frame, rest),
                Split::Needs(bytes) => return Ok(Progress::Needs(bytes)),
            };
            *claimed = Connect::claimed_version(frame).map(Outbound::unknown);
            let Packet::Connect(request) = Packet::decode(frame, Version::V5)? else {
                unreachable!("the packet type was checked above");
            };
            *claimed = Some(Outbound::new(&request, 0));
            let Some(proof) = connect::prove(&request, attempt, outlet, turn)? else {
                return Ok(Progress::Parked);
            };
            match connect::accept(
                &request,
                Connect::is_mqtt_3_1(frame),
                proof,
                vpn,
                outlet,
                turn,
            )? {
                Some(session) => (*self, *input) = (Self::Session(session), rest),
                None => return Ok(Progress::Parked),
            }
        }
    }

    /// Ends the session, if there is one, and returns the packet that tells the client why.
    pub fn end(self, ending: &Ending, turn: &mut Turn<'_>) -> Vec<u8> {
        let mut farewell = Vec::new();
        match self {
            Self::Session(session) => session.end(ending, turn, &mut farewell),
            Self::Greeting(Greeting { claimed: None, .. }) => {}
            Self::Greeting(Greeting {
                claimed: Some(outbound),
                ..
            }) => {
                if let Some(reason) = reasons::for_connack(ending, outbound.version()) {
                    let refusal = Packet::ConnAck(ConnAck {
                        reason,
                        ..ConnAck::default()
                    });
                    outbound.encode_explained(refusal, &ending.to_string(), &mut farewell);
                }
            }
        }
        farewell
    }
}
