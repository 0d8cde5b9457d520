//! One queue at a time. Its permission lets others than administrators do some of this.

use std::io;
use std::sync::Arc;

use topicmesh_catalog::topics_of;
use topicmesh_resource::{
    self as resource, DEFAULT_VPN, Manner, Page, Permission, QueueKind, QueueStatus,
    QueueSubscription, QueuedMessage, Redriven, Resources, Role, UserSubscription,
};
use topicmesh_selector::Selector;
use topicmesh_spool::{Command, MessageId, Queue, QueueId};
use topicmesh_topic::Subscription;

use super::{Admin, AdminError, Result};
use crate::admission::admit_filter;
use crate::ending::Ending;
use crate::guaranteed::engine::{Engine, ROUND_BUDGET, Round};
use crate::refusal::Refusal;

impl Admin {
    /// The queues that the caller may see, in order of name. The internal ones belong to sessions
    /// and subscriptions.
    pub async fn queues(
        &self,
        after: Option<String>,
        limit: usize,
        include_internal: bool,
    ) -> Result<Page<QueueStatus>> {
        let vpn = self.vpn()?.id;
        self.run(move |admin, engine, _| {
            let (leader, after) = (&engine.leader, after.unwrap_or_default());
            let mut queues = leader.state.queues_from(vpn, &after).filter(|(id, queue)| {
                let is_named = matches!(
                    queue.kind,
                    QueueKind::Administered | QueueKind::Temporary | QueueKind::Durable
                ) && (queue.kind == QueueKind::Durable
                    || !engine.endpoints.contains_key(id));
                *queue.name != after
                    && (include_internal || is_named)
                    && admin.may(Permission::None, queue).is_ok()
            });
            let page = queues.by_ref().take(limit.max(1));
            let items: Vec<_> = page.filter_map(|(id, _)| leader.status(id)).collect();
            let next = queues
                .next()
                .and(items.last())
                .map(|last| last.queue.name.clone());
            Ok(Ok(Page { items, next }))
        })
        .await
    }

    /// One queue's settings and figures.
    pub async fn queue(&self, name: String) -> Result<QueueStatus> {
        self.with_queue(name, Permission::None, |_, engine, queue, _| {
            Ok(Ok(engine.leader.status(queue).expect("it exists")))
        })
        .await
    }

    /// Creates a queue that must not exist yet, and returns its settings. If those name the default
    /// VPN, it goes to the one that the caller is speaking of.
    pub async fn create_queue(&self, mut queue: resource::Queue) -> Result<resource::Queue> {
        self.require(Role::Admin)?;
        let named = (queue.vpn != DEFAULT_VPN).then(|| queue.vpn.clone());
        let vpn = self.clone().within(named.or(self.vpn.clone())).vpn()?;
        queue.vpn = vpn.settings.name.clone();
        self.run(move |admin, engine, round| {
            match engine.leader.state.queue_named(vpn.id, &queue.name) {
                Some(_) => Ok(Err(AdminError::Exists(queue.name))),
                None => admin.put_queue(queue, engine, round),
            }
        })
        .await
    }

    /// Adds a subscription to a queue. Unless an administrator adds it, it attracts only what the
    /// caller may receive.
    pub async fn subscribe(
        &self,
        name: String,
        subscription: QueueSubscription,
    ) -> Result<resource::Queue> {
        let by = self
            .rights
            .login()
            .filter(|_| self.rights.role() < Role::Admin)
            .cloned();
        if by.is_some() && !subscription.is_exception {
            let filter = subscription.filter.clone();
            admit_filter(
                &Subscription {
                    filter,
                    share: None,
                    exported: true,
                },
                &self.rights,
            )?;
        }
        let vpn = self.vpn()?;
        topics_of(&subscription.filter, vpn.catalog.as_deref()).map_err(Refusal::from)?;
        let deed = format!("add the subscription {subscription} to queue {name:?}");
        self.change_queue(name, deed, move |admin, queue| {
            let added = by.map(|by| UserSubscription {
                subscription: subscription.clone(),
                by,
            });
            if queue.subscriptions.contains(&subscription)
                || added
                    .as_ref()
                    .is_some_and(|it| queue.user_subscriptions.contains(it))
            {
                return Ok(());
            }
            admin.node.routes.read().admit_subscriptions(&vpn, 1)?;
            match added {
                Some(added) => queue.user_subscriptions.push(added),
                None => queue.subscriptions.push(subscription),
            }
            Ok(())
        })
        .await
    }

    /// Removes a subscription from a queue. Removing an exception lets more in, so only whoever
    /// added it, or an administrator, may.
    pub async fn unsubscribe(
        &self,
        name: String,
        subscription: QueueSubscription,
    ) -> Result<resource::Queue> {
        let deed = format!("remove the subscription {subscription} from queue {name:?}");
        self.change_queue(name, deed, move |admin, queue| {
            let is_others = |it: &UserSubscription| {
                it.subscription == subscription && Some(&it.by.user) != admin.rights.user()
            };
            if !queue.all_subscriptions().any(|it| *it == subscription) {
                return Err(AdminError::NotFound(
                    "subscription",
                    subscription.to_string(),
                ));
            } else if subscription.is_exception
                && (queue.subscriptions.contains(&subscription)
                    || queue.user_subscriptions.iter().any(is_others))
            {
                admin.require(Role::Admin)?;
            }
            queue.subscriptions.retain(|it| *it != subscription);
            queue
                .user_subscriptions
                .retain(|it| it.subscription != subscription);
            Ok(())
        })
        .await
    }

    /// Deletes a queue with its messages, and disconnects its consumers. For an internal queue,
    /// that ends the sessions that it belongs to.
    pub async fn delete_queue(&self, name: String) -> Result<()> {
        self.with_queue(name, Permission::Delete, |admin, engine, id, round| {
            let (queue, status) = (engine.leader.state.queue(id), engine.leader.status(id));
            let (vpn, status) = queue.map(|it| it.vpn).zip(status).expect("it exists");
            if let Err(invalid) = resource::check_deletion(&engine.existing(), &status.queue) {
                return Ok(Err(invalid.into()));
            }
            let messages = status.messages;
            admin.audit(
                vpn,
                resource::Action::Delete { messages }.on(&status.queue),
                round,
            );
            engine
                .remove_queue(id, &Ending::QueueDeleted, round)
                .map(Ok)
        })
        .await
    }

    /// Removes all of a queue's messages, and says how many.
    pub async fn purge(&self, name: String) -> Result<u64> {
        self.with_queue(name, Permission::Consume, |admin, engine, queue, round| {
            let purged = engine.leader.state.queue(queue).expect("it exists");
            let (count, name) = (purged.len(), &purged.name);
            admin.audit(
                purged.vpn,
                format_args!("purge queue {name:?} of {count} messages"),
                round,
            );
            engine.leader.state.execute(Command::Purge { queue });
            Ok(Ok(count))
        })
        .await
    }

    /// Sends a queue's dead messages back to where they came from, and makes those that it had set
    /// aside deliverable again. Traffic goes on meanwhile.
    pub async fn redrive(&self, name: String) -> Result<Redriven> {
        self.require(Role::Admin)?;
        let begin = self.with_queue(name, Permission::Delete, |admin, engine, queue, round| {
            let Queue { vpn, name, .. } = engine.leader.state.queue(queue).expect("it exists");
            admin.audit(*vpn, format_args!("redrive queue {name:?}"), round);
            Ok(Ok((
                queue,
                MessageId(0)..engine.leader.state.next_message_id(),
            )))
        });
        let ((queue, mut range), mut tally) = (begin.await?, Redriven::default());
        while !range.is_empty() {
            let step = self.run(move |_, engine, _| {
                engine.leader.redrive(
                    queue,
                    &mut range,
                    &mut tally,
                    &mut engine.store,
                    ROUND_BUDGET,
                )?;
                Ok(Ok((range, tally)))
            });
            (range, tally) = step.await?;
        }
        Ok(tally)
    }

    /// A page of a queue's messages, oldest first. It may be short, and still have a `next`.
    pub async fn browse(
        &self,
        name: String,
        after: Option<u64>,
        limit: usize,
        selector: Option<Selector>,
    ) -> Result<Page<QueuedMessage>> {
        let from = MessageId(after.map_or(0, |id| id.saturating_add(1)));
        self.with_queue(name, Permission::Browse, move |_, engine, queue, _| {
            let (leader, store) = (&engine.leader, &mut engine.store);
            leader
                .browse(queue, from, limit, selector.as_ref(), store, ROUND_BUDGET)
                .map(Ok)
        })
        .await
    }

    /// [`Permission::None`] stands for seeing the queue, which a monitor or any permission allows.
    fn may(&self, needed: Permission, queue: &Queue) -> Result<()> {
        let role = self.rights.role();
        if role == Role::Admin || role == Role::Monitor && needed == Permission::None {
            return Ok(());
        }
        let needed = needed.max(Permission::Browse);
        if queue.kind != QueueKind::Administered || self.rights.permission(&queue.settings) < needed
        {
            let name = &queue.name;
            return Err(self.forbidden(format_args!("the permission {needed} on queue {name}")));
        }
        Ok(self
            .rights
            .admit_queue(&queue.name, false)
            .map_err(Refusal::SubscriptionBarred)?)
    }

    async fn change_queue(
        &self,
        name: String,
        deed: String,
        change: impl FnOnce(&Self, &mut resource::Queue) -> Result<()> + Send + 'static,
    ) -> Result<resource::Queue> {
        self.with_queue(name, Permission::Modify, |admin, engine, id, round| {
            let queue = engine.leader.state.queue(id).expect("it exists");
            let (vpn, source, mut settings) = (
                queue.vpn,
                queue.source,
                Arc::unwrap_or_clone(queue.settings.clone()),
            );
            if queue.kind != QueueKind::Administered {
                return Ok(Err(AdminError::NotFound(
                    "administered queue",
                    queue.name.to_string(),
                )));
            }
            let changed = change(admin, &mut settings)
                .and_then(|()| Ok(resource::Resource::check(&settings)?));
            match changed {
                Err(error) => return Ok(Err(error)),
                Ok(()) if settings == *queue.settings => return Ok(Ok(settings)),
                Ok(()) if !engine.has_room() => return Ok(Err(AdminError::DiskFull)),
                Ok(()) => admin.audit(vpn, deed, round),
            }
            engine
                .leader
                .put_queue(vpn, QueueKind::Administered, source, settings.clone());
            engine.route_queue(id);
            Ok(Ok(settings))
        })
        .await
    }

    fn put_queue(
        &self,
        queue: resource::Queue,
        engine: &mut Engine,
        round: &mut Round<'_>,
    ) -> io::Result<Result<resource::Queue>> {
        let wanted = Resources {
            queues: vec![queue.clone()],
            ..Resources::default()
        };
        Ok(match engine.plan(&wanted, Manner::default()) {
            Ok((plan, _)) => self.carry_out(plan, engine, round)?.map(|()| queue),
            Err(error) => Err(error),
        })
    }

    pub(super) async fn with_queue<T: Send + 'static>(
        &self,
        name: String,
        needed: Permission,
        task: impl FnOnce(&Self, &mut Engine, QueueId, &mut Round<'_>) -> io::Result<Result<T>>
        + Send
        + 'static,
    ) -> Result<T> {
        let vpn = self.vpn()?.id;
        self.run(move |admin, engine, round| {
            let state = &engine.leader.state;
            let Some(id) = state.queue_named(vpn, &name) else {
                return Ok(Err(AdminError::NotFound("queue", name)));
            };
            let queue = state.queue(id).expect("it was just found");
            match admin.may(needed, queue) {
                Ok(()) if queue.kind.is_store() && needed > Permission::Browse => {
                    let why = "belongs to a cache or a replay log; use `cache delete`, or `apply`";
                    Ok(Err(AdminError::Unsuitable(name, why)))
                }
                Ok(()) => task(admin, engine, id, round),
                Err(error) => Ok(Err(error)),
            }
        })
        .await
    }
}
