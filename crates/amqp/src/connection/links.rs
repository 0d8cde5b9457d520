//! Attaching and detaching. Links go by handle, so their names may repeat.

use super::incoming::Incoming;
use super::outgoing::{Outgoing, Waiting};
use super::{Connection, Event, LinkId, session_of};
use crate::composite::{Attach, Detach};
use crate::fault::{Fault, HANDLE_IN_USE, RESOURCE_LIMIT_EXCEEDED, Result};
use crate::frame;
use crate::intent::{Intent, Recalled, Reply};
use crate::value::Value;

/// The most links of one connection.
pub(super) const MAX_LINKS: usize = 10_000;
/// Room for the longest topic, selector and name.
const MAX_ATTACH_BYTES: usize = 32 << 10;

pub(super) struct Link {
    pub channel: u16,
    pub handle: u32,
    pub role: Role,
    /// The client's attach, until it has been answered.
    pub request: Option<Box<[u8]>>,
    /// Whether the broker has sent its detach.
    pub is_detached: bool,
    /// Set once the client has sent its own, to whether that closes the link.
    clients_detach: Option<bool>,
}

/// Which way messages go, as the broker sees it.
pub(super) enum Role {
    Incoming(Incoming),
    Outgoing(Outgoing),
}

impl Link {
    pub fn partial_bytes(&self) -> usize {
        match &self.role {
            Role::Incoming(incoming) => incoming.partial_bytes(),
            Role::Outgoing(_) => 0,
        }
    }

    /// Answers the client's attach, unless that is done.
    fn reply(&mut self, reply: Reply<'_>, out: &mut Vec<u8>) {
        if let Some(request) = self.request.take() {
            let asked = Value::read(&mut &*request)
                .and_then(Attach::read)
                .expect("it was read before it was kept");
            let is_presettled = matches!(&self.role, Role::Outgoing(it) if it.is_presettled);
            Reply {
                is_presettled,
                ..reply
            }
            .write(self.channel, &asked, out);
        }
    }
}

impl<T> Connection<T> {
    /// Grants a link, with the address of the node that was `made` for it, or the subscription that it `recalled`.
    pub fn accept(&mut self, id: LinkId, made: Option<&str>, recalled: Option<&Recalled>) {
        if let Some(link) = self.links.get_mut(&id).filter(|it| !it.is_detached) {
            let reply = Reply {
                made,
                recalled,
                max_message_size: self.max_message_size,
                ..Reply::default()
            };
            link.reply(reply, &mut self.output);
            self.replenish(id);
        }
    }

    /// Refuses or ends a link, or answers the client's detach. What it has not settled is forgotten.
    pub fn detach(&mut self, id: LinkId, fault: Option<&Fault>) {
        let Some(link) = self.links.get_mut(&id).filter(|it| !it.is_detached) else {
            return;
        };
        let channel = link.channel;
        link.reply(
            Reply {
                is_refusal: true,
                ..Reply::default()
            },
            &mut self.output,
        );
        let detach = Detach {
            handle: link.handle,
            closed: link.clients_detach.or(Some(true)),
            error: fault.map(Into::into),
        };
        frame::write(channel, &detach, &mut self.output);
        self.partial_bytes -= link.partial_bytes();
        (link.is_detached, link.role) = (true, Role::Incoming(Incoming::default()));
        if link.clients_detach.is_some() {
            self.links.remove(&id);
        }
        if let Some(session) = self.sessions.get_mut(&channel) {
            session.unsettled.retain(|_, delivery| delivery.0 != id);
            let dropped = session.waiting.iter().filter(|it| it.link == id);
            self.waiting_bytes -= dropped.map(Waiting::bytes).sum::<usize>();
            session.waiting.retain(|it| it.link != id);
        }
    }

    pub(super) fn take_attach<'a>(
        &mut self,
        channel: u16,
        performative: Value<'a>,
        events: &mut Vec<Event<'a, T>>,
    ) -> Result<()> {
        let (attach, session) = (
            Attach::read(performative)?,
            session_of(&mut self.sessions, channel)?,
        );
        if self.links.len() >= MAX_LINKS || performative.encoded.len() > MAX_ATTACH_BYTES {
            let why = format_args!(
                "a connection may have {MAX_LINKS} links, each attached in {MAX_ATTACH_BYTES} bytes"
            );
            return Err(Fault::new(RESOURCE_LIMIT_EXCEEDED, why));
        }
        self.links_begun += 1;
        let (id, handle, intent) = (self.links_begun, attach.handle, Intent::of(&attach));
        if session.handles.insert(handle, id).is_some() {
            return Err(Fault::new(
                HANDLE_IN_USE,
                format_args!("handle {handle} has a link already"),
            ));
        }
        let role = match attach.is_receiver {
            true => Role::Outgoing(Outgoing::new(
                &attach,
                intent.as_ref().is_ok_and(Intent::is_presettled),
            )),
            false => Role::Incoming(Incoming::new(&attach, intent == Ok(Intent::Coordinate))),
        };
        let request = Some(performative.encoded.into());
        self.links.insert(
            id,
            Link {
                channel,
                handle,
                role,
                request,
                is_detached: false,
                clients_detach: None,
            },
        );
        events.push(Event::Attach {
            link: id,
            intent: intent.into(),
            is_blocked: session.is_blocked.clone(),
        });
        Ok(())
    }

    pub(super) fn take_detach(
        &mut self,
        channel: u16,
        detach: &Detach<'_>,
        events: &mut Vec<Event<'_, T>>,
    ) -> Result<()> {
        let (releases, session) = (
            self.releases(detach.error),
            session_of(&mut self.sessions, channel)?,
        );
        let id = session.link(detach.handle)?;
        session.handles.remove(&detach.handle);
        let link = self.links.get_mut(&id).expect("a handle has a link");
        link.clients_detach = Some(detach.closed == Some(true));
        // An answer to the broker's own detach does not ask for anything to be deleted.
        events.push(Event::Detach {
            link: id,
            closes: detach.closed == Some(true) && !link.is_detached,
            releases,
        });
        if link.is_detached {
            self.links.remove(&id);
        }
        Ok(())
    }
}
