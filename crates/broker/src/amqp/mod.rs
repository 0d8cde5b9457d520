//! The broker's side of an AMQP 1.0 connection.

pub mod faults;
mod greeting;
mod links;
mod session;
mod transactions;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::ending::Ending;
use crate::events::Subject;
use crate::outlet::Outlet;
use crate::protocol::Progress;
use crate::turn::Turn;
use greeting::{Greeted, Greeting};
use session::Session;

/// Its methods are explained in [`protocol`](crate::protocol).
pub enum Protocol {
    Greeting(Greeting),
    Session(Session),
}

impl Protocol {
    pub fn new(outlet: &Outlet) -> Self {
        Self::Greeting(Greeting::new(outlet))
    }

    pub fn is_greeting(&self) -> bool {
        self.session().is_none()
    }

    pub fn is_logging_in(&self) -> bool {
        matches!(self, Self::Greeting(greeting) if greeting.attempt.is_some())
    }

    pub fn subject(&self, peer: SocketAddr) -> Subject<'_> {
        self.session()
            .map_or(Subject::Stranger(peer), |it| Subject::Client(&it.client))
    }

    pub fn patience(&self) -> Option<Duration> {
        Some(self.session()?.patience)
    }

    pub fn expires_at(&self) -> Option<Instant> {
        self.session()?.expires_at
    }

    pub fn caught_up(&self, turn: &mut Turn<'_>) {
        self.session()
            .into_iter()
            .for_each(|it| it.client.offer_credit(turn));
    }

    pub fn beat_at(&self) -> Option<Instant> {
        Some(self.session()?.heartbeat?.1)
    }

    pub fn beat(&mut self, turn: &mut Turn<'_>) {
        if let Self::Session(session) = self {
            session.beat(turn);
        }
    }

    pub fn receive<'t>(
        &mut self,
        input: &mut &'t [u8],
        outlet: &Arc<Outlet>,
        turn: &mut Turn<'t>,
    ) -> Result<Progress, Ending> {
        loop {
            match self {
                Self::Session(session) => return session.receive(input, turn),
                Self::Greeting(greeting) => match greeting.receive(input, outlet, turn)? {
                    Greeted::Not(progress) => return Ok(progress),
                    Greeted::As(session) => *self = Self::Session(*session),
                },
            }
        }
    }

    pub fn end(self, ending: &Ending, turn: &mut Turn<'_>) -> Vec<u8> {
        match self {
            Self::Greeting(greeting) => greeting.end(ending),
            Self::Session(session) => session.end(ending, turn),
        }
    }

    fn session(&self) -> Option<&Session> {
        match self {
            Self::Greeting(_) => None,
            Self::Session(session) => Some(session),
        }
    }
}
