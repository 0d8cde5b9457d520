//! Putting stored subscriptions into effect.
//!
//! A stored subscription has two parts. *Installing* it attracts messages, for as long as the
//! session lasts. *Activating* it delivers them, for as long as the connection does.

use std::sync::Arc;

use topicmesh_message::{Mode, VpnId};
use topicmesh_resource::{self as resource, Access, QueueKind, Source};
use topicmesh_selector::Selector;
use topicmesh_spool::{Command, QueueId, StoredSubscription};
use topicmesh_topic::{Subscription, escape_level};

use super::engine::Engine;
use super::presence::Role;
use crate::client::Client;
use crate::events::Subject;
use crate::mqtt::{Target, Wish};
use crate::routing::Grant;

impl Engine {
    pub(super) fn install_all(&mut self, session: QueueId) {
        for stored in self.stored(session) {
            Wish::of(&stored)
                .into_iter()
                .for_each(|wish| self.install(session, &wish, &stored));
        }
    }

    pub(super) fn uninstall_all(&mut self, session: QueueId) {
        for stored in self.stored(session) {
            Wish::of(&stored)
                .into_iter()
                .for_each(|wish| self.uninstall(session, &wish));
        }
    }

    /// Binds a resumed session's flows, and returns its direct shares for [`go_live`](Self::go_live).
    pub(super) fn activate_all(
        &mut self,
        client: &Arc<Client>,
        session: QueueId,
    ) -> Vec<StoredSubscription> {
        let mut shares = Vec::new();
        for stored in self.stored(session) {
            let Ok(wish) = Wish::of(&stored) else {
                continue;
            };
            if let Err(refusal) = self.check_target(client, &wish, &stored) {
                let detail = format_args!(
                    "the stored subscription {} has ended: {refusal}",
                    stored.text
                );
                self.node
                    .report(refusal.cause(), 1, Subject::Client(client), &detail);
                self.uninstall(session, &wish);
                self.leader.state.execute(Command::Subscribe {
                    queue: session,
                    key: &wish.key(),
                    subscription: None,
                });
            } else if matches!(&wish.target, Target::Topics(subscription) if subscription.share.is_some())
            {
                shares.push(stored);
            } else {
                self.activate(client, session, &wish, &stored);
            }
        }
        shares
    }

    /// Lets direct messages reach a client that has resumed a session.
    pub(super) fn go_live(
        &mut self,
        client: &Arc<Client>,
        session: QueueId,
        shares: &[StoredSubscription],
    ) {
        if self.presences.by_session.get(&session) == Some(&client.session) {
            self.node
                .routes
                .write()
                .connect_session(client.vpn, session, Some(client));
            for stored in shares {
                Wish::of(stored)
                    .into_iter()
                    .for_each(|wish| self.activate(client, session, &wish, stored));
            }
            self.resume_snapshots(client, session);
            // A review earlier in this round could not see them yet.
            self.enforce(client, self.check_direct_shares(client));
        }
    }

    pub(super) fn install(
        &mut self,
        session: QueueId,
        wish: &Wish<'_>,
        stored: &StoredSubscription,
    ) {
        match &wish.target {
            Target::Topics(subscription) => {
                self.subscribe_session(session, subscription, Some(wish.grant))
            }
            Target::Group(subscription) => {
                _ = self.join_group(session, subscription, selector(stored))
            }
            Target::Queue(_) => {}
        }
    }

    pub(super) fn uninstall(&mut self, session: QueueId, wish: &Wish<'_>) {
        match &wish.target {
            Target::Topics(subscription) => self.subscribe_session(session, subscription, None),
            Target::Group(subscription) => self.leave_group(session, subscription),
            Target::Queue(_) => {}
        }
    }

    /// Makes a session or a topic endpoint a member of the queue that a subscription feeds.
    pub(super) fn join_group(
        &mut self,
        member: QueueId,
        subscription: &Subscription<'_>,
        selector: Option<Selector>,
    ) -> QueueId {
        let vpn = self.vpn_of(member);
        let mut settings = resource::Queue::named(&self.group_name(member, subscription));
        let kind = if subscription.share.is_some() {
            settings.access = Access::NonExclusive;
            QueueKind::Share
        } else {
            settings.selector = selector;
            QueueKind::Endpoint
        };
        let state = &self.leader.state;
        let is_current = |&id: &QueueId| {
            state
                .queue(id)
                .is_some_and(|queue| queue.settings.selector == settings.selector)
        };
        let queue = state.queue_named(vpn, &settings.name).filter(is_current);
        let queue =
            queue.unwrap_or_else(|| self.leader.put_queue(vpn, kind, Source::Api, settings));
        let (members, mut routes) = (
            self.members.entry(queue).or_default(),
            self.node.routes.write(),
        );
        if members.insert(member) && members.len() > 1 {
            routes.count_share_member(vpn, true);
        }
        routes.feed(vpn, subscription, queue, true);
        queue
    }

    /// The queue goes with its last member.
    pub(super) fn leave_group(&mut self, member: QueueId, subscription: &Subscription<'_>) {
        let (vpn, name) = (self.vpn_of(member), self.group_name(member, subscription));
        let Some(queue) = self.leader.state.queue_named(vpn, &name) else {
            return;
        };
        let members = self.members.entry(queue).or_default();
        if members.remove(&member) && !members.is_empty() {
            self.node.routes.write().count_share_member(vpn, false);
        }
        if members.is_empty() {
            self.members.remove(&queue);
            self.node
                .routes
                .write()
                .feed(vpn, subscription, queue, false);
            self.leader
                .delete_queue(queue)
                .iter()
                .for_each(|flow| _ = self.presences.flows.remove(flow));
        }
    }

    /// A direct share has its connected members only, so its session attracts nothing for it.
    fn subscribe_session(
        &self,
        session: QueueId,
        subscription: &Subscription<'_>,
        grant: Option<Grant>,
    ) {
        if subscription.share.is_none() {
            self.node.routes.write().subscribe_session(
                self.vpn_of(session),
                session,
                &subscription.filter,
                grant,
            );
        }
    }

    pub(super) fn activate(
        &mut self,
        client: &Arc<Client>,
        session: QueueId,
        wish: &Wish<'_>,
        stored: &StoredSubscription,
    ) {
        if let Target::Topics(it) | Target::Group(it) = &wish.target
            && it.filter.is_by_name()
        {
            client.clearance.begin_labelling();
        }
        let (name, role, selector) = match &wish.target {
            Target::Topics(subscription) if subscription.share.is_some() => {
                _ = self
                    .node
                    .routes
                    .write()
                    .subscribe(client, subscription, wish.grant);
                return;
            }
            Target::Topics(subscription) => {
                return self.note_grant(client, subscription, wish.grant);
            }
            Target::Queue(name) => (name.to_string(), Role::Queue(wish.grant), selector(stored)),
            Target::Group(subscription) => {
                let on_the_way_out = selector(stored).filter(|_| subscription.share.is_some());
                (
                    self.group_name(session, subscription),
                    Role::Group(wish.grant),
                    on_the_way_out,
                )
            }
        };
        let flow = self.leader.bind(
            self.leader
                .state
                .queue_named(client.vpn, &name)
                .expect("it is installed or checked"),
            selector,
        );
        self.node.routes.write().attend(flow.queue, client, true);
        self.screen_share(client, wish, flow);
        self.presences.add_flow(client, flow, role);
        self.presences.of(client).bindings.insert(wish.key(), flow);
    }

    fn note_grant(&mut self, client: &Arc<Client>, subscription: &Subscription<'_>, grant: Grant) {
        if grant.id.is_some() || grant.as_published || grant.mode == Mode::ExactlyOnce {
            self.presences
                .of(client)
                .grants
                .get_or_insert_default()
                .insert(&subscription.filter, (), grant);
        }
    }

    fn group_name(&self, session: QueueId, subscription: &Subscription<'_>) -> String {
        match subscription.share {
            Some(_) => subscription.key(),
            None => {
                let (_, user, client_id) = self.owner_of(session).expect("the session exists");
                let user =
                    user.map_or_else(String::new, |user| format!(":{}", escape_level(&user)));
                format!(
                    "#endpoint{user}/{}/{}",
                    escape_level(&client_id),
                    subscription.key()
                )
            }
        }
    }

    pub(super) fn vpn_of(&self, session: QueueId) -> VpnId {
        self.leader
            .state
            .queue(session)
            .expect("the session exists")
            .vpn
    }

    fn stored(&self, session: QueueId) -> Vec<StoredSubscription> {
        self.leader
            .state
            .session(session)
            .into_iter()
            .flat_map(|session| session.subscriptions.values().cloned())
            .collect()
    }
}

fn selector(stored: &StoredSubscription) -> Option<Selector> {
    (!stored.selector.is_empty())
        .then(|| Selector::parse(&stored.selector).expect("it was parsed before it was kept"))
}
