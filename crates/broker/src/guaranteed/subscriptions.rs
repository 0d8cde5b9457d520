//! The subscriptions of clients that the spool knows.
//!
//! A stored subscription has two parts. *Installing* it attracts messages, for as long as the
//! session lasts. *Activating* it delivers them, for as long as the connection does.

use std::io;
use std::sync::Arc;

use topicmesh_access::Reach;
use topicmesh_message::{Mode, VpnId};
use topicmesh_resource::{
    self as resource, Access, Permission, QueueKind, Source, check_queue_name,
};
use topicmesh_selector::Selector;
use topicmesh_spool::{Command, FlowId, QueueId, Refused, StoredSubscription};
use topicmesh_topic::{Subscription, escape_level};

use super::engine::{Engine, Round};
use super::presence::Role;
use crate::admission::{Refusal, admit_subscription};
use crate::client::Client;
use crate::events::Subject;
use crate::mqtt::{Change, Target, Wish};
use crate::routing::Grant;

impl Engine {
    pub(super) fn change_subscriptions(
        &mut self,
        client: &Arc<Client>,
        change: &Change,
        round: &mut Round<'_>,
    ) -> io::Result<()> {
        if self.presences.is_halted(client) {
            return Ok(());
        }
        let mut verdicts = change.verdicts.clone();
        for stored in &change.filters {
            match Wish::of(stored) {
                Err(refusal) => verdicts.refuse(refusal),
                Ok(wish) if !verdicts.is_subscribe => {
                    let was_replaying = self.leave(client, &wish);
                    let existed = self.unsubscribe(client, &wish, None)? || was_replaying;
                    let direct = match &wish.target {
                        Target::Topics(subscription) => Some(subscription),
                        _ => None,
                    };
                    verdicts.unsubscribed(client, direct, existed);
                }
                Ok(wish) => match self.check(client, &wish, stored, change.is_temporary) {
                    Ok(()) => {
                        let outcome = self.join(client, &wish, stored, change.replay.as_ref())?;
                        self.set_credit(client, &wish, change.credit);
                        verdicts.subscribed(&stored.text, outcome.map(|()| wish.grant));
                    }
                    Err(refusal) => verdicts.refuse(refusal),
                },
            }
        }
        round.must_commit = true;
        verdicts.send(client, &mut round.turn);
        Ok(())
    }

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

    /// Everything that could refuse a subscription, before anything is changed.
    fn check(
        &mut self,
        client: &Arc<Client>,
        wish: &Wish<'_>,
        stored: &StoredSubscription,
        is_temporary: bool,
    ) -> Result<(), Refusal> {
        Selector::parse(&stored.selector).map_err(Refusal::Selector)?;
        if !self.is_kept(client, wish) {
            return self.check_target(client, wish, stored);
        }
        let (session, limit) = (
            self.presences.of(client).session,
            self.node.settings.limits.max_subscriptions,
        );
        let kept = session
            .and_then(|flow| self.leader.state.session(flow.queue))
            .map(|session| &session.subscriptions);
        if !kept.is_some_and(|kept| kept.contains_key(wish.key().as_str())) {
            if kept.map_or(0, |kept| kept.len()) >= limit {
                return Err(Refusal::TooManySubscriptions(limit));
            }
            if !matches!(wish.target, Target::Queue(_)) {
                let rights = client.clearance.rights();
                self.node
                    .routes
                    .read()
                    .admit_subscriptions(rights.vpn(), 1)?;
            }
            // Consuming is how a full disk is emptied, so that must stay possible.
            if (is_temporary || !matches!(wish.target, Target::Queue(_))) && !self.has_room() {
                return Err(Refused::DiskFull.into());
            }
        }
        if let Target::Queue(name) = wish.target
            && is_temporary
            && wish.grant.is_guaranteed()
        {
            self.create_temporary_queue(client, name)?;
        }
        self.check_target(client, wish, stored)
    }

    /// Checks again what a client is reading from queues, after a change of rights.
    pub(super) fn check_bindings(&mut self, client: &Arc<Client>) -> Result<(), Refusal> {
        let presence = self.presences.of(client);
        let (Some(session), bindings) = (presence.session, presence.bindings.clone()) else {
            return Ok(());
        };
        for (key, flow) in bindings {
            if let Some(stored) = self.stored_under(session.queue, &key) {
                let wish = Wish::of(&stored)?;
                self.check_target(client, &wish, &stored)?;
                self.screen_share(client, &wish, flow);
            }
        }
        Ok(())
    }

    /// Leaves to a share's other members what one of them may not receive.
    fn screen_share(&mut self, client: &Client, wish: &Wish<'_>, flow: FlowId) {
        if let Target::Group(share @ Subscription { share: Some(_), .. }) = &wish.target
            && (self.leader.is_screened(flow)
                || client.clearance.rights().admit_subscription(share) == Ok(Reach::Part))
        {
            self.leader.screen(flow);
        }
    }

    fn check_target(
        &mut self,
        client: &Arc<Client>,
        wish: &Wish<'_>,
        stored: &StoredSubscription,
    ) -> Result<(), Refusal> {
        let rights = client.clearance.rights();
        let name = match &wish.target {
            Target::Queue(name) => name,
            Target::Group(_) if wish.grant.no_local => return Err(Refusal::NoLocalWithSelector),
            Target::Topics(subscription) | Target::Group(subscription) => {
                return admit_subscription(subscription, client, &rights, &self.node.settings)
                    .map(drop);
            }
        };
        let id = self.named_queue(client.vpn, name)?;
        let queue = self.leader.state.queue(id).expect("it was just found");
        let is_temporary = queue.kind == QueueKind::Temporary;
        rights
            .admit_queue(name, is_temporary)
            .map_err(Refusal::SubscriptionBarred)?;
        let is_allowed = match is_temporary {
            true => self.presences.of(client).temporary_queues.contains(&id),
            false => rights.permission(&queue.settings) >= Permission::Consume,
        };
        if !is_allowed {
            Err(Refusal::QueuePermission((*name).into()))
        } else if !wish.grant.is_guaranteed() {
            Err(Refusal::ConsumerQos)
        } else if queue.settings.partitions > 0 && !stored.selector.is_empty() {
            Err(Refusal::PartitionedSelector)
        } else {
            Ok(())
        }
    }

    fn create_temporary_queue(&mut self, client: &Arc<Client>, name: &str) -> Result<(), Refusal> {
        check_queue_name(name).map_err(|invalid| Refusal::QueueName(invalid.to_string()))?;
        let admitted = client.clearance.rights().admit_queue(name, true);
        admitted.map_err(Refusal::SubscriptionBarred)?;
        let owned = &mut self.presences.of(client).temporary_queues;
        match self.leader.state.queue_named(client.vpn, name) {
            Some(queue) if owned.contains(&queue) => {}
            Some(_) => {
                return Err(Refusal::QueueName(format!(
                    "a queue named {name} exists already"
                )));
            }
            None => owned.push(self.leader.put_queue(
                client.vpn,
                QueueKind::Temporary,
                Source::Api,
                resource::Queue::named(name),
            )),
        }
        Ok(())
    }

    /// Whether a subscription is stored. A clean client's own topics are only in the routes.
    fn is_kept(&mut self, client: &Arc<Client>, wish: &Wish<'_>) -> bool {
        self.presences.of(client).is_stored || !matches!(wish.target, Target::Topics(_))
    }

    pub(super) fn subscribe(
        &mut self,
        client: &Arc<Client>,
        wish: &Wish<'_>,
        stored: &StoredSubscription,
    ) -> io::Result<Result<(), Refusal>> {
        if let Target::Topics(subscription) = &wish.target
            && !self.is_kept(client, wish)
        {
            self.forget(client, wish, None)?;
            let limit = self.node.settings.limits.max_subscriptions;
            let (rights, mut routes) = (client.clearance.rights(), self.node.routes.write());
            return Ok(routes.subscribe_within(
                client,
                subscription,
                wish.grant,
                limit,
                rights.vpn(),
            ));
        }
        let (session, key) = (self.session_of(client), wish.key());
        if self.stored_under(session, &key).as_ref() != Some(stored) {
            self.unsubscribe(client, wish, Some(wish))?;
            self.leader.state.execute(Command::Subscribe {
                queue: session,
                key: &key,
                subscription: Some(stored.clone()),
            });
            self.install(session, wish, stored);
            self.activate(client, session, wish, stored);
        }
        Ok(Ok(()))
    }

    /// Removes whatever the client has under the wish's key, and says whether there was anything.
    pub(super) fn unsubscribe(
        &mut self,
        client: &Arc<Client>,
        wish: &Wish<'_>,
        successor: Option<&Wish<'_>>,
    ) -> io::Result<bool> {
        let was_direct = match &wish.target {
            Target::Topics(subscription) | Target::Group(subscription) => {
                self.node.routes.write().unsubscribe(client, subscription)
            }
            Target::Queue(_) => false,
        };
        Ok(self.forget(client, wish, successor)? || was_direct)
    }

    /// Removes the stored subscription with the wish's key. It stays installed for a successor of
    /// its own kind, which must not miss a message in between.
    fn forget(
        &mut self,
        client: &Arc<Client>,
        wish: &Wish<'_>,
        successor: Option<&Wish<'_>>,
    ) -> io::Result<bool> {
        let Some(session) = self.presences.of(client).session.map(|flow| flow.queue) else {
            return Ok(false);
        };
        let key = wish.key();
        let Some(stored) = self.stored_under(session, &key) else {
            return Ok(false);
        };
        let old = Wish::of(&stored).expect("it was granted");
        let presence = self.presences.of(client);
        if let (
            Some(grants),
            Target::Topics(Subscription {
                filter,
                share: None,
                ..
            }),
        ) = (&mut presence.grants, &old.target)
        {
            grants.remove(filter, ());
        }
        if let Some(flow) = presence.bindings.remove(&key) {
            self.node.routes.write().attend(flow.queue, client, false);
            self.retire(flow)?;
        }
        if successor.is_none_or(|new| {
            std::mem::discriminant(&new.target) != std::mem::discriminant(&old.target)
        }) {
            self.uninstall(session, &old);
        }
        self.leader.state.execute(Command::Subscribe {
            queue: session,
            key: &key,
            subscription: None,
        });
        Ok(true)
    }

    fn install(&mut self, session: QueueId, wish: &Wish<'_>, stored: &StoredSubscription) {
        let vpn = self.vpn_of(session);
        match &wish.target {
            Target::Topics(Subscription {
                filter,
                share: None,
                ..
            }) => {
                self.node
                    .routes
                    .write()
                    .subscribe_session(vpn, session, filter, Some(wish.grant));
            }
            Target::Group(subscription) => {
                let mut settings = resource::Queue::named(&self.group_name(session, subscription));
                let kind = if subscription.share.is_some() {
                    settings.access = Access::NonExclusive;
                    QueueKind::Share
                } else {
                    settings.selector = selector(stored);
                    QueueKind::Endpoint
                };
                let state = &self.leader.state;
                let is_current = |&id: &QueueId| {
                    state
                        .queue(id)
                        .is_some_and(|queue| queue.settings.selector == settings.selector)
                };
                let queue = state.queue_named(vpn, &settings.name).filter(is_current);
                let queue = queue
                    .unwrap_or_else(|| self.leader.put_queue(vpn, kind, Source::Api, settings));
                let (members, mut routes) = (
                    self.members.entry(queue).or_default(),
                    self.node.routes.write(),
                );
                if members.insert(session) && members.len() > 1 {
                    routes.count_share_member(vpn, true);
                }
                routes.feed(vpn, subscription, queue, true);
            }
            Target::Topics(_) | Target::Queue(_) => {}
        }
    }

    fn uninstall(&mut self, session: QueueId, wish: &Wish<'_>) {
        let vpn = self.vpn_of(session);
        match &wish.target {
            Target::Topics(Subscription {
                filter,
                share: None,
                ..
            }) => {
                self.node
                    .routes
                    .write()
                    .subscribe_session(vpn, session, filter, None);
            }
            Target::Group(subscription) => {
                let Some(queue) = self
                    .leader
                    .state
                    .queue_named(vpn, &self.group_name(session, subscription))
                else {
                    return;
                };
                let members = self.members.entry(queue).or_default();
                if members.remove(&session) && !members.is_empty() {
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
            Target::Topics(_) | Target::Queue(_) => {}
        }
    }

    fn activate(
        &mut self,
        client: &Arc<Client>,
        session: QueueId,
        wish: &Wish<'_>,
        stored: &StoredSubscription,
    ) {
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

    fn vpn_of(&self, session: QueueId) -> VpnId {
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

    pub(super) fn stored_under(&self, session: QueueId, key: &str) -> Option<StoredSubscription> {
        self.leader
            .state
            .session(session)?
            .subscriptions
            .get(key)
            .cloned()
    }
}

fn selector(stored: &StoredSubscription) -> Option<Selector> {
    (!stored.selector.is_empty())
        .then(|| Selector::parse(&stored.selector).expect("it was parsed before it was kept"))
}
