//! Stored sessions: beginning, resuming, parking and ending them.

use std::io;
use std::num::NonZeroU16;
use std::sync::Arc;

use topicmesh_message::{Mode, Origin};
use topicmesh_mqtt::AckKind;
use topicmesh_resource::QueueKind;
use topicmesh_spool::{Command, Millis, QueueId, Refused, SESSION_PREFIX, Session};

use super::engine::{Engine, Round};
use super::presence::Role;
use crate::admission::Refusal;
use crate::client::{Client, InboxId};
use crate::ending::Ending;
use crate::events::Subject;
use crate::mqtt::{Opening, Will, continue_exchange};

/// How many sessions one round expires.
const EXPIRIES_AT_ONCE: usize = 1024;

impl Engine {
    /// Puts what was stored into the routes, and drops what ended with the last process.
    pub(super) fn restore_routes(&mut self) {
        let queues: Vec<_> = self
            .leader
            .state
            .queues_from("")
            .map(|(id, queue)| (id, queue.kind))
            .collect();
        for &(queue, kind) in &queues {
            match self.leader.state.session(queue) {
                Some(session) if session.expiry > 0 => {
                    let (inbox, seconds) = (InboxId(session.inbox), session.expiry);
                    if session.left_at.is_none() {
                        self.leader.state.execute(Command::SetExpiry {
                            queue,
                            seconds,
                            left_at: Some(self.leader.now),
                        });
                    }
                    self.node
                        .routes
                        .write()
                        .set_stored(&self.client_name(queue), Some(inbox));
                    self.install_all(queue);
                    self.session_timers.extend(self.timers(queue));
                }
                _ if kind == QueueKind::Administered => self.route_queue(queue),
                _ if matches!(kind, QueueKind::Session | QueueKind::Temporary) => {
                    _ = self.leader.delete_queue(queue)
                }
                _ => {}
            }
        }
        for (queue, kind) in queues {
            if matches!(kind, QueueKind::Share | QueueKind::Endpoint)
                && !self.members.contains_key(&queue)
            {
                self.leader.delete_queue(queue);
            }
        }
    }

    pub(super) fn open(&mut self, client: &Arc<Client>, opening: &Opening, round: &mut Round<'_>) {
        let mut stored = self
            .leader
            .state
            .queue_named(&[SESSION_PREFIX, &client.name].concat());
        if let Some(queue) = stored.take_if(|_| opening.clean_start) {
            self.end_session(queue, round);
        }
        let is_stored = stored.is_some() || opening.expiry > 0;
        if stored.is_none() && is_stored && !self.has_room() {
            let refusal = Refusal::from(Refused::DiskFull);
            round
                .turn
                .answer(client, |out| opening.refuse(client, &refusal, out));
            return self.halt(client, Ending::NotOpened(refusal), round);
        }
        opening.welcome(client, stored.is_some());
        round.turn.answer(client, |_| {});
        round.must_commit = true;
        if !is_stored {
            return;
        }

        let queue = stored.unwrap_or_else(|| self.create_session(client));
        self.timers(queue)
            .for_each(|timer| _ = self.session_timers.remove(&timer));
        self.leader.state.execute(Command::SetExpiry {
            queue,
            seconds: opening.expiry,
            left_at: None,
        });
        self.leader
            .state
            .execute(Command::SetWill { queue, will: None });
        self.presences.of(client).is_stored = true;
        self.attach(client, queue);
        self.resume_exchanges(client, queue, round);
        // Once it is in the routes any shard may write to it, and the first write is the CONNACK.
        let shares = self.activate_all(client, queue);
        let client = client.clone();
        round.on_commit(move |engine| engine.go_live(&client, queue, &shares));
    }

    /// The client's session. One that has none gets one that ends with its connection.
    pub(super) fn session_of(&mut self, client: &Arc<Client>) -> QueueId {
        self.presences
            .of(client)
            .session
            .map(|flow| flow.queue)
            .unwrap_or_else(|| {
                let queue = self.create_session(client);
                self.attach(client, queue);
                queue
            })
    }

    pub(super) fn close(
        &mut self,
        client: &Arc<Client>,
        expiry: u32,
        will: Option<&Will>,
        round: &mut Round<'_>,
    ) -> io::Result<()> {
        let kept = self.detach(client, round)?;
        self.presences.clients.remove(&client.session);
        match kept {
            Some(queue) if expiry > 0 => {
                let now = self.leader.now;
                let will = will.map(|will| (now + Millis::from(will.delay) * 1000, &*will.content));
                self.leader.state.execute(Command::SetExpiry {
                    queue,
                    seconds: expiry,
                    left_at: Some(now),
                });
                self.leader.state.execute(Command::SetWill { queue, will });
                self.session_timers.extend(self.timers(queue));
            }
            _ => {
                kept.into_iter()
                    .for_each(|queue| self.end_session(queue, round));
                will.into_iter()
                    .for_each(|will| Will::fire(&will.content, Origin::Spool, &mut round.turn));
            }
        }
        round.must_commit = true;
        let client = client.clone();
        round.afterwards(move |engine| {
            // A request that was still on its way may have subscribed it again.
            engine.node.unsubscribe_all(&client);
            engine.node.remove_client(&client);
        });
        Ok(())
    }

    /// Fires the wills that are due, and ends the sessions that have expired.
    pub(super) fn ring_sessions(&mut self, round: &mut Round<'_>) {
        for _ in 0..EXPIRIES_AT_ONCE {
            let now = self.leader.now;
            let Some(&(due, queue)) = self.session_timers.first().filter(|timer| timer.0 <= now)
            else {
                break;
            };
            self.session_timers.remove(&(due, queue));
            match self.leader.state.session(queue).and_then(expires_at) {
                Some(end) if end <= now => self.end_session(queue, round),
                _ => self.fire_will(queue, round),
            }
        }
    }

    /// Ends whoever a full queue belongs to, so that they learn of the gap.
    pub(super) fn end_users(&mut self, id: QueueId, round: &mut Round<'_>) -> io::Result<()> {
        let Some(queue) = self.leader.state.queue(id) else {
            return Ok(());
        };
        let detail = format_args!(
            "queue {} has ended, because it is full or the disk is",
            queue.name
        );
        self.node.report("SESSION_FULL", 1, Subject::Node, &detail);
        self.remove_queue(id, &Ending::SessionFull, round)
    }

    /// Deletes any queue, and ends the sessions that it belongs to.
    pub(super) fn remove_queue(
        &mut self,
        id: QueueId,
        ending: &Ending,
        round: &mut Round<'_>,
    ) -> io::Result<()> {
        let sessions = match self.leader.state.queue(id).map(|queue| queue.kind) {
            Some(QueueKind::Session) => vec![id],
            Some(QueueKind::Share | QueueKind::Endpoint) => {
                self.members[&id].iter().copied().collect()
            }
            _ => {
                self.delete_queue(id, ending, round);
                Vec::new()
            }
        };
        sessions
            .into_iter()
            .try_for_each(|session| self.evict(session, ending, round))
    }

    /// Ends a session, and the connection that it may have.
    fn evict(&mut self, queue: QueueId, ending: &Ending, round: &mut Round<'_>) -> io::Result<()> {
        if let Some(connected) = self.presences.by_session.get(&queue) {
            let client = self.presences.clients[connected].client.clone();
            self.halt(&client, ending.clone(), round);
            self.detach(&client, round)?;
        }
        self.end_session(queue, round);
        Ok(())
    }

    /// Deletes a queue, and disconnects its consumers.
    fn delete_queue(&mut self, queue: QueueId, ending: &Ending, round: &mut Round<'_>) {
        self.node.routes.write().remove_queue(queue);
        for flow in self.leader.delete_queue(queue) {
            if let Some(consumer) = self
                .presences
                .flows
                .remove(&flow)
                .filter(|consumer| !consumer.is_retired)
            {
                self.halt(&consumer.client, ending.clone(), round);
            }
        }
        round.must_commit = true;
    }

    pub(super) fn client_name(&self, session: QueueId) -> String {
        self.leader
            .state
            .queue(session)
            .map_or("", |queue| &queue.name[SESSION_PREFIX.len()..])
            .into()
    }

    fn create_session(&mut self, client: &Client) -> QueueId {
        let queue = self.leader.state.next_queue_id();
        self.leader.state.execute(Command::CreateSession {
            queue,
            client: &client.name,
            inbox: client.inbox.0,
        });
        self.node
            .routes
            .write()
            .set_stored(&client.name, Some(client.inbox));
        queue
    }

    fn attach(&mut self, client: &Arc<Client>, queue: QueueId) {
        let flow = self.leader.bind(queue, None);
        self.presences.add_flow(client, flow, Role::Session);
        self.presences.by_session.insert(queue, client.session);
        self.presences.of(client).session = Some(flow);
    }

    /// Unbinds everything of a client's, and returns its session.
    fn detach(
        &mut self,
        client: &Arc<Client>,
        round: &mut Round<'_>,
    ) -> io::Result<Option<QueueId>> {
        let presence = self.presences.of(client);
        let (flows, temporary): (Vec<_>, _) = (
            presence.flows().collect(),
            std::mem::take(&mut presence.temporary_queues),
        );
        let (session, mut resend) = (
            presence.session.take(),
            std::mem::take(&mut presence.resend),
        );
        presence.bindings.clear();
        presence.retired.clear();
        for queue in temporary {
            flows
                .iter()
                .filter(|flow| flow.queue == queue)
                .for_each(|flow| _ = self.presences.flows.remove(flow));
            self.delete_queue(queue, &Ending::QueueDeleted, round);
        }
        flows.into_iter().try_for_each(|flow| self.unbind(flow))?;
        let Some(flow) = session else { return Ok(None) };
        resend.extend(
            client
                .egress
                .lock()
                .window
                .held_by(flow)
                .map(|(id, packet)| (id, (packet, Mode::Persistent))),
        );
        if !resend.is_empty() {
            self.resends.insert(flow.queue, resend);
        }
        self.presences.by_session.remove(&flow.queue);
        self.node.routes.write().connect_session(flow.queue, None);
        Ok(Some(flow.queue))
    }

    /// Section 4.4: what was unacknowledged goes out again under its old identifier.
    fn resume_exchanges(&mut self, client: &Arc<Client>, queue: QueueId, round: &mut Round<'_>) {
        let (state, mut resend) = (
            &self.leader.state,
            self.resends.remove(&queue).unwrap_or_default(),
        );
        let Some((session, held)) = state.session(queue).zip(state.queue(queue)) else {
            return;
        };
        let packets = |packet: &u16| NonZeroU16::new(*packet);
        resend.extend(
            session
                .assigned
                .iter()
                .filter_map(|(&id, packet)| Some((id, (packets(packet)?, Mode::ExactlyOnce)))),
        );
        resend.retain(|&id, _| held.find(id).is_some());
        let mut egress = client.egress.lock();
        resend
            .values()
            .for_each(|&(packet, _)| egress.window.reserve(packet));
        session
            .released
            .iter()
            .filter_map(packets)
            .for_each(|packet| egress.window.await_completion(packet));
        drop(egress);
        round.turn.answer(client, |out| {
            session
                .released
                .iter()
                .filter_map(packets)
                .for_each(|packet| continue_exchange(client, AckKind::PubRel, packet, out));
        });
        self.presences.of(client).resend = resend;
    }

    /// Ends a session that has no connection.
    fn end_session(&mut self, queue: QueueId, round: &mut Round<'_>) {
        self.timers(queue)
            .for_each(|timer| _ = self.session_timers.remove(&timer));
        self.fire_will(queue, round);
        self.uninstall_all(queue);
        self.resends.remove(&queue);
        self.node
            .routes
            .write()
            .set_stored(&self.client_name(queue), None);
        self.delete_queue(queue, &Ending::QueueDeleted, round);
    }

    fn fire_will(&mut self, queue: QueueId, round: &mut Round<'_>) {
        if let Some((_, content)) = self
            .leader
            .state
            .session(queue)
            .and_then(|session| session.will.as_ref())
        {
            Will::fire(content, Origin::Spool, &mut round.turn);
            self.leader
                .state
                .execute(Command::SetWill { queue, will: None });
        }
    }

    fn timers(&self, queue: QueueId) -> impl Iterator<Item = (Millis, QueueId)> + use<> {
        let session = self.leader.state.session(queue);
        let will = session.and_then(|session| Some(session.will.as_ref()?.0));
        [session.and_then(expires_at), will]
            .into_iter()
            .flatten()
            .map(move |due| (due, queue))
    }
}

fn expires_at(session: &Session) -> Option<Millis> {
    let left_at = session.left_at.filter(|_| session.expiry != u32::MAX)?;
    Some(left_at + Millis::from(session.expiry) * 1000)
}
