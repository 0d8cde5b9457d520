//! Stored sessions: beginning, resuming, parking and ending them.

use std::io;
use std::sync::Arc;

use topicmesh_message::{Mode, Origin};
use topicmesh_resource::QueueKind;
use topicmesh_spool::{Command, QueueId, Refused, session_name};

use super::engine::{Engine, Round};
use super::presence::Role;
use crate::client::{Client, InboxId};
use crate::ending::Ending;
use crate::events::Subject;
use crate::mqtt::{Opening, Will};
use crate::refusal::Refusal;

impl Engine {
    /// Puts what was stored into the routes, and drops what ended with the last process.
    pub(super) fn restore_routes(&mut self) {
        for (vpn, level) in self.leader.state.value_roots() {
            self.node.routes.write().value_roots_mut(vpn).insert(&level);
        }
        let queues: Vec<_> = self
            .leader
            .state
            .queues()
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
                    self.set_stored(queue, Some(inbox));
                    self.govern(queue);
                    self.install_all(queue);
                    self.session_timers.extend(self.timers(queue));
                }
                _ if matches!(
                    kind,
                    QueueKind::Administered | QueueKind::Cache | QueueKind::Replay
                ) =>
                {
                    self.route_queue(queue)
                }
                _ if kind == QueueKind::Durable => self.restore_endpoint(queue),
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
        let mut stored = self.leader.state.queue_named(
            client.vpn,
            &session_name(client.user.as_deref(), &client.name),
        );
        if let Some(queue) = stored.take_if(|_| opening.clean_start) {
            self.end_session(queue, round);
        }
        // Its VPN may have been removed since the CONNECT, and must not be left with a session.
        let has_vpn = self.node.logins.directory().vpn(client.vpn).is_some();
        let is_stored = stored.is_some() || opening.expiry > 0 && has_vpn;
        if stored.is_none() && is_stored && !self.has_room() {
            let refusal = Refusal::from(Refused::DiskFull);
            round
                .turn
                .answer(client, |out| opening.refuse(client, &refusal, out));
            self.presences.of(client).is_turned_away = true;
            return self.halt(client, Ending::NotOpened(refusal), round);
        }
        opening.welcome(client, stored.is_some());
        round.turn.answer(client, |_| {});
        round.must_commit = true;
        if !is_stored {
            let client = client.clone();
            return round.on_commit(move |engine| {
                engine.node.begin_managing(&client);
                engine.send_managed_snapshots(&client);
            });
        }

        let queue = stored.unwrap_or_else(|| self.create_session(client));
        self.timers(queue)
            .for_each(|timer| _ = self.session_timers.remove(&timer));
        self.leader.state.execute(Command::SetExpiry {
            queue,
            seconds: opening.expiry,
            left_at: None,
        });
        // Stored now, so that it fires even if it is the broker that fails.
        self.clear_will(queue);
        opening
            .will
            .iter()
            .for_each(|will| _ = self.keep_will(queue, will));
        self.presences.of(client).is_stored = true;
        // Its backlog may hold what it has since lost the right to.
        client.clearance.begin_screening();
        self.attach(client, queue);
        self.resume_exchanges(client, queue, round);
        if stored.is_none() {
            self.owe_managed_snapshots(client, queue);
        }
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
        let presence = self.presences.clients.remove(&client.session);
        let mut will = will.filter(|_| presence.is_some_and(|presence| !presence.is_turned_away));
        if let Some(queue) = kept {
            // A stored will is judged by its user, who outlasts a password that has been revoked.
            let may_wait = expiry > 0 && !client.clearance.is_revoked();
            let waits =
                |will: &mut &Will| may_wait && will.delay > 0 && self.keep_will(queue, will);
            if will.take_if(waits).is_none() {
                self.clear_will(queue);
            }
            if expiry > 0 {
                self.leader.state.execute(Command::SetExpiry {
                    queue,
                    seconds: expiry,
                    left_at: Some(self.leader.now),
                });
                self.session_timers.extend(self.timers(queue));
            } else {
                self.end_session(queue, round);
            }
        }
        if let Some(will) = will {
            Will::fire(
                &will.content,
                Origin::Spool,
                &client.clearance.rights(),
                &mut round.turn,
            );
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

    /// Ends whoever a full queue belongs to, so that they learn of the gap.
    pub(super) fn end_users(&mut self, id: QueueId, round: &mut Round<'_>) -> io::Result<()> {
        let Some(queue) = self.leader.state.queue(id) else {
            return Ok(());
        };
        let detail = format_args!(
            "queue {} has ended, because it, its VPN or the disk is full",
            queue.name
        );
        self.node
            .report("SESSION_FULL", 1, Subject::Vpn(queue.vpn), &detail);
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
            Some(kind) if kind == QueueKind::Session || self.endpoints.contains_key(&id) => {
                vec![id]
            }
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

    /// Ends a session or a topic endpoint, and the connection or links that it may have.
    fn evict(&mut self, queue: QueueId, ending: &Ending, round: &mut Round<'_>) -> io::Result<()> {
        if self.endpoints.contains_key(&queue) {
            return self.evict_endpoint(queue, ending, round);
        }
        if let Some(connected) = self.presences.by_session.get(&queue) {
            let client = self.presences.clients[connected].client.clone();
            self.halt(&client, ending.clone(), round);
            self.detach(&client, round)?;
            // The connection knows whether its will still stands, and hands it in when it closes.
            self.clear_will(queue);
        }
        self.end_session(queue, round);
        Ok(())
    }

    /// Deletes a queue, and disconnects its consumers.
    pub(super) fn delete_queue(&mut self, queue: QueueId, ending: &Ending, round: &mut Round<'_>) {
        self.forget_endpoint(queue);
        self.node.routes.write().remove_queue(queue);
        self.screens.remove(&queue);
        self.extended.remove(&queue);
        self.busy_links
            .extend(self.browsers.remove(&queue).into_iter().flatten());
        for flow in self.leader.delete_queue(queue) {
            if let Some(consumer) = self
                .presences
                .flows
                .remove(&flow)
                .filter(|consumer| !consumer.is_retired)
            {
                match consumer.role {
                    Role::Link { id, .. } => self.cut_link(&consumer.client, id, ending, round),
                    _ => self.halt(&consumer.client, ending.clone(), round),
                }
            }
        }
        round.must_commit = true;
    }

    fn set_stored(&self, session: QueueId, inbox: Option<InboxId>) {
        if let Some(owner) = self.owner_of(session) {
            self.node.routes.write().set_stored(owner, inbox);
        }
    }

    fn create_session(&mut self, client: &Client) -> QueueId {
        let queue = self.leader.state.next_queue_id();
        self.leader.state.execute(Command::CreateSession {
            queue,
            vpn: client.vpn,
            name: &session_name(client.user.as_deref(), &client.name),
            inbox: client.inbox.0,
        });
        self.node
            .routes
            .write()
            .set_stored(client.owner(), Some(client.inbox));
        queue
    }

    /// Stores who is logged in to a session, to be judged by while its client is away.
    pub(super) fn note_login(&mut self, client: &Client, queue: QueueId) {
        let (rights, session) = (client.clearance.rights(), self.leader.state.session(queue));
        let known = session.and_then(|session| session.login.as_ref());
        if let Some(login) = rights
            .login()
            .filter(|&login| Some(login) != known)
            .cloned()
        {
            self.leader
                .state
                .execute(Command::SetLogin { queue, login });
        }
    }

    fn attach(&mut self, client: &Arc<Client>, queue: QueueId) {
        let flow = self.leader.bind(queue, None);
        self.presences.add_flow(client, flow, Role::Session);
        self.presences.by_session.insert(queue, client.session);
        self.presences.of(client).session = Some(flow);
        self.note_login(client, queue);
        self.govern(queue);
    }

    /// Unbinds everything of a client's, and returns its session.
    fn detach(
        &mut self,
        client: &Arc<Client>,
        round: &mut Round<'_>,
    ) -> io::Result<Option<QueueId>> {
        self.catch_ups.forget(client.session);
        for link in Vec::from_iter(self.presences.of(client).links.keys().copied()) {
            self.detach_link(client, link, false, round)?;
        }
        let presence = self.presences.of(client);
        let (flows, temporary): (Vec<_>, _) = (
            presence.flows().collect(),
            std::mem::take(&mut presence.temporary_queues),
        );
        let (session, mut resend) = (
            presence.session.take(),
            std::mem::take(&mut presence.resend),
        );
        presence.retired.clear();
        for (_, flow) in presence.bindings.drain() {
            self.node.routes.write().attend(flow.queue, client, false);
        }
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
        self.node
            .routes
            .write()
            .connect_session(client.vpn, flow.queue, None);
        Ok(Some(flow.queue))
    }

    /// Ends a session that has no connection.
    pub(super) fn end_session(&mut self, queue: QueueId, round: &mut Round<'_>) {
        self.timers(queue)
            .for_each(|timer| _ = self.session_timers.remove(&timer));
        self.fire_will(queue, round);
        self.uninstall_all(queue);
        self.resends.remove(&queue);
        self.set_stored(queue, None);
        self.delete_queue(queue, &Ending::QueueDeleted, round);
    }
}
