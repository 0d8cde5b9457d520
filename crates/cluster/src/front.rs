//! Where a client's connection goes: to this member's broker, to the leader's, or nowhere.

use std::fmt::Display;
use std::io;
use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::io::Interest;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use topicmesh_broker::{Host, Peer, Relay, Settings, Stream, Visitor};
use topicmesh_http::{AdminToken, turn_away};
use topicmesh_replica::{Duplex, Member, Outlook};

use crate::Protocol;
use crate::port::{PATIENCE, Port, Purpose, refusal};
use crate::reign::Court;
use crate::relay::{Introduction, read_note, splice, write_note};

/// How long a connection waits for a leader. HTTP has a way to say "later", and does not wait.
const WAIT: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(25);
/// A client that has waited this long may have given up, and gone to another member.
const LATE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Front(Arc<Door>);

pub struct Door {
    pub member: Member,
    pub port: Arc<Port>,
    pub settings: Settings,
    pub token: AdminToken,
    /// Set while this member's broker takes clients.
    pub court: watch::Sender<Option<Arc<Court>>>,
    /// When the process last showed that it was running, and when it last came out of a pause.
    pulse: Mutex<(Instant, Option<Instant>)>,
    reported_at: Mutex<Option<Instant>>,
}

impl Deref for Front {
    type Target = Door;

    fn deref(&self) -> &Door {
        &self.0
    }
}

impl Front {
    pub fn new(member: Member, port: Arc<Port>, settings: Settings, token: AdminToken) -> Self {
        let door = Arc::new(Door {
            member,
            port,
            settings,
            token,
            court: watch::Sender::new(None),
            pulse: Mutex::new((Instant::now(), None)),
            reported_at: Mutex::new(None),
        });
        tokio::spawn(keep_pulse(Arc::downgrade(&door)));
        Self(door)
    }

    /// Serves a client that has connected to this member.
    pub async fn welcome(self, protocol: Protocol, visitor: Visitor) {
        let (mut outlook, came) = (self.member.outlook(), Instant::now());
        let is_suspect = self.has_just_woken();
        let reason = loop {
            if protocol != Protocol::Http
                && (is_suspect || came.elapsed() > LATE)
                && has_left(&visitor.stream).await
            {
                return;
            }
            let (court, seen) = (
                self.court.borrow().clone(),
                outlook.borrow_and_update().clone(),
            );
            let reason = match (court, seen) {
                (Some(court), _) if court.is_open() => return court.serve(protocol, visitor).await,
                (_, Outlook::Following { name, address }) => {
                    let calling = timeout(
                        PATIENCE,
                        self.introduce(protocol, &visitor.peer, (&name, &address)),
                    );
                    let called = tokio::select! {
                        called = Box::pin(calling) => called.unwrap_or_else(|it| Err(it.into())),
                        _ = outlook.changed() => continue,
                    };
                    match called {
                        Ok(_)
                            if came.elapsed() > LATE
                                && protocol != Protocol::Http
                                && has_left(&visitor.stream).await =>
                        {
                            return;
                        }
                        // A leader that is paused or cut off will not close the connection itself.
                        Ok(leader) => {
                            return tokio::select! {
                                () = splice(visitor.stream, leader) => {}
                                _ = outlook.changed() => {}
                            };
                        }
                        Err(cause) => {
                            if cause.kind() != io::ErrorKind::PermissionDenied {
                                self.member.note_unreachable(&name, &address);
                            }
                            format!("this member cannot pass clients to its leader {name}: {cause}")
                        }
                    }
                }
                (_, Outlook::Leading) => "this member is about to lead".into(),
                (_, Outlook::Adrift(reason)) => reason,
            };
            if protocol == Protocol::Http || came.elapsed() > WAIT {
                break reason;
            }
            sleep(RETRY).await;
        };
        match protocol {
            Protocol::Http => {
                Box::pin(turn_away(visitor.stream, &reason, &self.settings.limits)).await
            }
            _ => self.report("CONNECT_REFUSED", Some(visitor.peer.address), &reason),
        }
    }

    /// Serves a client that has connected to another member.
    pub async fn take_relayed(
        &self,
        mut stream: Stream,
        is_certified: impl Fn(&str) -> bool,
    ) -> io::Result<()> {
        let note: Introduction = timeout(PATIENCE, read_note(&mut stream)).await??;
        let court = self.court.borrow().clone().filter(|it| it.is_open());
        let court = match court {
            _ if !is_certified(&note.member) => Err("the member's certificate is for another name"),
            None => Err("it is not serving yet"),
            Some(court) if !court.hears(&note.member) => {
                Err("it does not hear from this member, or has removed it")
            }
            // Or a member that faces a network would let strangers into an open loopback broker.
            Some(court) if note.is_stricter_than(&court.broker) => {
                Err("it lets anonymous clients do more than this member's file does")
            }
            Some(court) => Ok(court),
        };
        write_note(&mut stream, &court.as_ref().err()).await?;
        if let Ok(court) = court {
            let relay = Relay {
                member: note.member,
                admin_token: note.admin_token,
            };
            let (address, certificate) = (note.address, note.certificate.map(Into::into));
            let peer = Peer {
                address,
                certificate,
                relay: Some(relay.into()),
            };
            tokio::spawn(court.serve(note.protocol, Visitor { stream, peer }));
        }
        Ok(())
    }

    async fn introduce(
        &self,
        protocol: Protocol,
        peer: &Peer,
        (name, address): (&str, &str),
    ) -> io::Result<Box<dyn Duplex>> {
        let mut leader = self.port.call(name, address, Purpose::Relay).await?;
        let introduction = Introduction {
            member: self.member.name().to_string(),
            admin_token: self.token.reveal().into(),
            anonymous: self.settings.openness.now(self.settings.is_secured),
            anonymous_acl: self.settings.openness.acl.clone(),
            protocol,
            address: peer.address,
            certificate: peer.certificate.as_deref().map(Into::into),
        };
        write_note(&mut leader, &introduction).await?;
        let refused: Option<String> = read_note(&mut leader).await?;
        refused.map_or(Ok(leader), |reason| Err(refusal(reason)))
    }
}

impl Door {
    /// Whether a connection may have lain in the kernel's queue while the process was paused.
    fn has_just_woken(&self) -> bool {
        let (last, woke) = &mut *self.pulse.lock();
        if std::mem::replace(last, Instant::now()).elapsed() > LATE {
            *woke = Some(*last);
        }
        woke.is_some_and(|at| at.elapsed() < WAIT)
    }
}

async fn keep_pulse(door: Weak<Door>) {
    while door.upgrade().map(|it| it.has_just_woken()).is_some() {
        sleep(LATE / 2).await;
    }
}

/// Serving what such a client sent would take its session from its newer connection.
async fn has_left(stream: &Stream) -> bool {
    let socket = match stream {
        Stream::Left(socket) => socket,
        Stream::Right(stream) => stream.get_ref().0,
    };
    // The runtime must have looked at the socket once.
    sleep(Duration::from_millis(1)).await;
    let ready = socket.ready(Interest::READABLE).now_or_never();
    ready.is_some_and(|ready| ready.is_ok_and(|it| it.is_read_closed()))
}

impl Host for Front {
    fn settings(&self) -> &Settings {
        &self.settings
    }

    /// With no broker to count them, one a second is logged.
    fn report(&self, cause: &'static str, peer: Option<SocketAddr>, detail: &dyn Display) {
        if let Some(court) = &*self.court.borrow() {
            return court.broker.report(cause, peer, detail);
        }
        let mut reported_at = self.reported_at.lock();
        if reported_at.is_none_or(|at| at.elapsed() >= Duration::from_secs(1)) {
            *reported_at = Some(Instant::now());
            tracing::warn!(
                event = cause,
                address = peer.map(tracing::field::display),
                "{detail}"
            );
        }
    }
}
