//! Everything that can refuse a subscription that the spool makes, then or later.

use std::sync::Arc;

use topicmesh_access::Reach;
use topicmesh_resource::{self as resource, Permission, QueueKind, Source, check_queue_name};
use topicmesh_selector::Selector;
use topicmesh_spool::{FlowId, QueueId, Refused, StoredSubscription};
use topicmesh_topic::Subscription;

use super::engine::Engine;
use crate::admission::{admit_filter, admit_subscription};
use crate::client::Client;
use crate::mqtt::{Target, Wish};
use crate::refusal::Refusal;

impl Engine {
    /// Everything that could refuse a subscription, before anything is changed.
    pub(super) fn check(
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
    pub(super) fn screen_share(&mut self, client: &Client, wish: &Wish<'_>, flow: FlowId) {
        if let Target::Group(share @ Subscription { share: Some(_), .. }) = &wish.target {
            self.screen_flow(client, share, flow);
        }
    }

    pub(super) fn screen_flow(
        &mut self,
        client: &Client,
        subscription: &Subscription<'_>,
        flow: FlowId,
    ) {
        if self.leader.is_screened(flow)
            || admit_filter(subscription, &client.clearance.rights()) == Ok(Reach::Part)
        {
            self.leader.screen(flow);
        }
    }

    pub(super) fn check_target(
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
        self.admit_reader(
            client,
            name,
            Permission::Consume,
            !stored.selector.is_empty(),
        )?;
        wish.grant
            .is_guaranteed()
            .then_some(())
            .ok_or(Refusal::ConsumerQos)
    }

    /// Decides whether a client may browse or consume a named queue.
    pub(super) fn admit_reader(
        &mut self,
        client: &Arc<Client>,
        name: &str,
        needed: Permission,
        has_selector: bool,
    ) -> Result<QueueId, Refusal> {
        let (id, rights) = (
            self.named_queue(client.vpn, name)?,
            client.clearance.rights(),
        );
        let queue = self.leader.state.queue(id).expect("it was just found");
        let is_temporary = queue.kind == QueueKind::Temporary;
        rights
            .admit_queue(name, is_temporary)
            .map_err(Refusal::SubscriptionBarred)?;
        if queue
            .settings
            .all_subscriptions()
            .any(|it| it.filter.is_by_name())
        {
            client.clearance.begin_labelling();
        }
        let is_allowed = match is_temporary {
            true => self.presences.of(client).temporary_queues.contains(&id),
            false => rights.permission(&queue.settings) >= needed,
        };
        match needed {
            Permission::Browse if !is_allowed => Err(Refusal::BrowsePermission(name.into())),
            _ if !is_allowed => Err(Refusal::QueuePermission(name.into())),
            Permission::Consume if queue.settings.partitions > 0 && has_selector => {
                Err(Refusal::PartitionedSelector)
            }
            _ => Ok(id),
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
}
