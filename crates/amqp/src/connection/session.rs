//! Sessions, and their windows of frames.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hashbrown::HashMap;

use super::links::{MAX_LINKS, Role};
use super::outgoing::Waiting;
use super::{Connection, Event, LinkId, MAX_CHANNEL, session_of};
use crate::composite::{Begin, End, Flow};
use crate::fault::{
    FRAMING_ERROR, Fault, ILLEGAL_STATE, NOT_IMPLEMENTED, Result, UNATTACHED_HANDLE,
};
use crate::frame;

/// Link credit and TCP hold a sender back, so the window only has to stay open. Every flow renews it.
const WINDOW: u32 = i32::MAX as u32;

pub(super) struct Session<T> {
    pub channel: u16,
    pub handles: HashMap<u32, LinkId>,
    pub next_incoming_id: u32,
    pub next_outgoing_id: u32,
    /// How many more transfer frames the client takes.
    pub window: u32,
    pub next_delivery_id: u32,
    /// By delivery id.
    pub unsettled: BTreeMap<u32, (LinkId, T)>,
    /// What is held up by the window, in order.
    pub waiting: VecDeque<Waiting<T>>,
    pub is_blocked: Arc<AtomicBool>,
}

impl<T> Session<T> {
    #[inline]
    pub fn link(&self, handle: u32) -> Result<LinkId> {
        let missing = || {
            Fault::new(
                UNATTACHED_HANDLE,
                format_args!("handle {handle} has no link"),
            )
        };
        self.handles.get(&handle).copied().ok_or_else(missing)
    }

    /// Sends the session's state, with whatever `of_link` says of a link.
    pub fn write_flow(&self, of_link: Flow<'_>, out: &mut Vec<u8>) {
        let flow = Flow {
            next_incoming_id: Some(self.next_incoming_id),
            incoming_window: WINDOW,
            next_outgoing_id: self.next_outgoing_id,
            outgoing_window: WINDOW,
            ..of_link
        };
        frame::write(self.channel, &flow, out);
    }
}

impl<T> Connection<T> {
    pub(super) fn take_begin(&mut self, channel: u16, begin: &Begin) -> Result<()> {
        if channel > MAX_CHANNEL {
            return Err(Fault::new(
                FRAMING_ERROR,
                format_args!("the highest channel is {MAX_CHANNEL}"),
            ));
        } else if self.sessions.contains_key(&channel) || begin.remote_channel.is_some() {
            return Err(Fault::new(
                ILLEGAL_STATE,
                format_args!("a session cannot begin on channel {channel}"),
            ));
        }
        let session = Session {
            channel,
            handles: HashMap::new(),
            next_incoming_id: begin.next_outgoing_id,
            next_outgoing_id: 0,
            window: begin.incoming_window,
            next_delivery_id: 0,
            unsettled: BTreeMap::new(),
            waiting: VecDeque::new(),
            is_blocked: Arc::default(),
        };
        self.sessions.insert(channel, session);
        let reply = Begin {
            remote_channel: Some(channel),
            next_outgoing_id: 0,
            incoming_window: WINDOW,
            outgoing_window: WINDOW,
            handle_max: Some(MAX_LINKS as u32 - 1),
        };
        frame::write(channel, &reply, &mut self.output);
        Ok(())
    }

    pub(super) fn take_end(
        &mut self,
        channel: u16,
        end: &End<'_>,
        events: &mut Vec<Event<'_, T>>,
    ) -> Result<()> {
        let releases = self.releases(end.error);
        let session = session_of(&mut self.sessions, channel)?;
        self.waiting_bytes -= session.waiting.iter().map(Waiting::bytes).sum::<usize>();
        let handles = std::mem::take(&mut session.handles);
        events.extend(handles.into_values().map(|link| Event::Detach {
            link,
            closes: false,
            releases,
        }));
        self.sessions.remove(&channel);
        for (_, link) in self.links.extract_if(|_, link| link.channel == channel) {
            self.partial_bytes -= link.partial_bytes();
        }
        frame::write(channel, &End::default(), &mut self.output);
        Ok(())
    }

    pub(super) fn take_flow(
        &mut self,
        channel: u16,
        flow: &Flow<'_>,
        events: &mut Vec<Event<'_, T>>,
    ) -> Result<()> {
        if flow
            .properties
            .get("txn-id")
            .is_some_and(|id| !id.is_null())
        {
            return Err(Fault::new(
                NOT_IMPLEMENTED,
                "a transaction can send and settle messages, but not acquire them",
            ));
        }
        let (session, echoes) = (
            session_of(&mut self.sessions, channel)?,
            flow.echo == Some(true),
        );
        let on_their_way = session
            .next_outgoing_id
            .wrapping_sub(flow.next_incoming_id.unwrap_or(0));
        session.window = flow.incoming_window.saturating_sub(on_their_way);
        let id = flow.handle.map(|handle| session.link(handle)).transpose()?;
        match id.and_then(|id| Some((id, self.links.get_mut(&id).filter(|it| !it.is_detached)?))) {
            Some((id, link)) => match &mut link.role {
                Role::Outgoing(outgoing) => {
                    outgoing.take_credit(flow);
                    events.push(Event::Credit {
                        link: id,
                        limit: outgoing.limit,
                        drains: outgoing.drains,
                        echoes,
                    });
                }
                Role::Incoming(incoming) if echoes && link.request.is_none() => {
                    session.write_flow(incoming.flow(link.handle), &mut self.output)
                }
                Role::Incoming(_) => {}
            },
            None if echoes => session.write_flow(Flow::default(), &mut self.output),
            None => {}
        }
        if session.is_blocked.load(Relaxed) && self.send_waiting(channel) {
            events.push(Event::Unblocked);
        }
        Ok(())
    }
}
