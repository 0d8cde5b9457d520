//! From the first byte to `open`.

use std::sync::Arc;

use topicmesh_access::Proof;
use topicmesh_amqp::fault::UNAUTHORIZED_ACCESS;
use topicmesh_amqp::{self as amqp, SaslCode, Step};

use super::faults;
use super::session::Session;
use crate::ending::Ending;
use crate::login::{Attempt, Credentials};
use crate::outlet::Outlet;
use crate::protocol::Progress;
use crate::turn::Turn;

pub struct Greeting {
    machine: amqp::Greeting,
    /// The check of its credentials, whose end nudges the connection.
    pub attempt: Option<Attempt>,
    proof: Option<Proof>,
}

pub enum Greeted {
    Not(Progress),
    As(Box<Session>),
}

impl Greeting {
    pub fn new(outlet: &Outlet) -> Self {
        Self {
            machine: amqp::Greeting::new(outlet.certificate().is_some()),
            attempt: None,
            proof: None,
        }
    }

    pub fn receive(
        &mut self,
        input: &mut &[u8],
        outlet: &Arc<Outlet>,
        turn: &mut Turn<'_>,
    ) -> Result<Greeted, Ending> {
        let mut out = Vec::new();
        let greeted = self.advance(input, outlet, turn, &mut out);
        if !out.is_empty() {
            outlet.send_raw(turn.node, &out);
        }
        greeted
    }

    /// The bytes that tell the client why.
    pub fn end(self, ending: &Ending) -> Vec<u8> {
        let mut farewell = Vec::new();
        if let Some(fault) = faults::of_ending(ending) {
            let code = if fault.condition == UNAUTHORIZED_ACCESS {
                SaslCode::Auth
            } else {
                SaslCode::Temporary
            };
            self.machine.refuse(&fault, code, &mut farewell);
        }
        farewell
    }

    fn advance(
        &mut self,
        input: &mut &[u8],
        outlet: &Arc<Outlet>,
        turn: &mut Turn<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Greeted, Ending> {
        let certified = || Credentials {
            certificate: outlet.certificate().map(Into::into),
            ..Credentials::default()
        };
        loop {
            if let Some(ending) = outlet.ending() {
                return Err(ending);
            }
            if let Some(attempt) = &self.attempt {
                let Some(proof) = attempt.outcome().transpose()? else {
                    return Ok(Greeted::Not(Progress::Parked));
                };
                (self.attempt, self.proof) = (None, Some(proof));
                self.machine.conclude(out);
            }
            match self.machine.receive(input, out)? {
                Step::Needs(bytes) => return Ok(Greeted::Not(Progress::Needs(bytes))),
                Step::Login { user, secret } => {
                    let credentials = Credentials {
                        user: user.map(Into::into),
                        secret: secret.map(Into::into),
                        ..certified()
                    };
                    self.proof = turn.node.logins.prove_at_once(&credentials);
                    match self.proof {
                        Some(_) => self.machine.conclude(out),
                        None => {
                            self.attempt = Some(turn.node.attempt(
                                credentials,
                                outlet.peer,
                                outlet.socket().home,
                            ))
                        }
                    }
                }
                Step::Open(hello) => {
                    // A client may skip SASL, and is then what its certificate says, or anonymous.
                    let proof = self
                        .proof
                        .take()
                        .or_else(|| turn.node.logins.prove_at_once(&certified()));
                    let session =
                        Session::open(&hello, proof.unwrap_or(Proof::Anonymous), outlet, turn)?;
                    return Ok(Greeted::As(session.into()));
                }
            }
        }
    }
}
