//! Queues, which hold messages and depend on one another.

use std::collections::{BTreeMap, HashSet};

use super::{ExistingQueue, Planner};
use crate::{Action, DEAD_MESSAGE_QUEUE, Invalid, Queue, Resource, ResourceKind, Webhook};

/// By VPN and name.
type ByName<'a, T> = BTreeMap<(&'a str, &'a str), T>;

impl Planner<'_> {
    /// Returns the queues that administrators will have afterwards. Those of `webhooks` stay.
    pub(super) fn queues<'a>(
        &mut self,
        existing: &[ExistingQueue<'a>],
        wanted: &'a [Queue],
        webhooks: &[&'a Webhook],
    ) -> Result<Vec<&'a Queue>, Invalid> {
        let mut unwanted: ByName<'_, _> =
            existing.iter().map(|old| (key(old.queue), *old)).collect();
        let mut after = ByName::new();
        for queue in wanted {
            queue.check()?;
            self.check_scope(queue)?;
            if after.insert(key(queue), queue).is_some() {
                let (kind, name) = (ResourceKind::Queue, queue.name.clone());
                return Err(Invalid::Duplicate { kind, name });
            }
            self.put(unwanted.remove(&key(queue)), queue.clone())?;
        }
        for (_, old) in unwanted.extract_if(.., |key, _| key.1 == DEAD_MESSAGE_QUEUE) {
            // It cannot go, so it returns to its defaults.
            if self.removes(&old) {
                self.put(Some(old), Queue::dead_message_queue(&old.queue.vpn))?;
            }
        }
        let staying = self.remove(unwanted, webhooks);
        after.extend(staying.into_iter().map(|old| (key(old), old)));
        check_dead_message_queues(&after)?;
        Ok(after.into_values().collect())
    }

    fn removes(&self, old: &ExistingQueue<'_>) -> bool {
        self.manner.removes(old.queue, old.source)
    }

    fn put(&mut self, old: Option<ExistingQueue<'_>>, mut queue: Queue) -> Result<(), Invalid> {
        if let Some(old) = old {
            if old.depth > 0 && old.queue.partitions != queue.partitions {
                return Err(Invalid::Repartition {
                    queue: queue.name,
                    depth: old.depth,
                });
            }
            if queue.user_subscriptions.is_empty() && !self.manner.prune {
                queue.user_subscriptions = old.queue.user_subscriptions.clone();
            }
        }
        let action = Action::between(old.map(|old| old.queue), &queue);
        let before = old.map(|old| old.source);
        let source = self.source_after(before);
        if let Some(action) = action.clone() {
            self.report(action, &queue);
        }
        if action.is_some() || before != Some(source) {
            self.plan.put.push((queue, source));
        }
        Ok(())
    }

    /// Deletes the queues that should go, and returns the others.
    fn remove<'a>(
        &mut self,
        unwanted: ByName<'a, ExistingQueue<'a>>,
        webhooks: &[&'a Webhook],
    ) -> Vec<&'a Queue> {
        let (mut going, staying): (ByName<'_, _>, ByName<'_, _>) =
            unwanted.into_iter().partition(|(_, old)| self.removes(old));
        let mut staying: Vec<_> = staying.values().map(|old| old.queue).collect();

        let prune = self.manner.prune;
        for (_, old) in going.extract_if(.., |_, old| old.depth > 0 && !prune) {
            let reason = format!(
                "it has left the file but is not empty (messages: {}); `topicmesh queue delete` \
                 removes it",
                old.depth
            );
            self.report(Action::Keep { reason }, old.queue);
            staying.push(old.queue);
        }
        for webhook in webhooks {
            if let Some(old) = going.remove(&(&webhook.vpn, &webhook.queue)) {
                let reason = format!("it feeds the webhook {:?}", webhook.name);
                self.report(Action::Keep { reason }, old.queue);
                staying.push(old.queue);
            }
        }
        // A queue that stays keeps its dead message queue, which then keeps its own.
        let mut users = staying.clone();
        while let Some(user) = users.pop() {
            let name = user.dead_message_queue.as_deref();
            if let Some(old) = name.and_then(|name| going.remove(&(&user.vpn, name))) {
                let reason = format!("it is the dead message queue of {:?}", user.name);
                self.report(Action::Keep { reason }, old.queue);
                users.push(old.queue);
                staying.push(old.queue);
            }
        }
        for old in going.into_values() {
            let messages = old.depth;
            self.report(Action::Delete { messages }, old.queue);
            self.plan.delete.push(old.queue.clone());
        }
        staying
    }
}

fn key(queue: &Queue) -> (&str, &str) {
    (&queue.vpn, &queue.name)
}

/// Follows each chain of dead message queues to its end, visiting every queue once.
fn check_dead_message_queues(queues: &ByName<'_, &Queue>) -> Result<(), Invalid> {
    let mut visited = HashSet::new();
    for mut queue in queues.values() {
        let mut chain = Vec::new();
        while visited.insert(key(queue)) {
            let next = queue.dead_message_queue.as_ref();
            let Some(next) = next.filter(|&next| next != DEAD_MESSAGE_QUEUE) else {
                break;
            };
            chain.push(queue.name.clone());
            let missing = || Invalid::MissingDeadMessageQueue {
                queue: queue.name.clone(),
                missing: next.clone(),
            };
            queue = queues.get(&(&queue.vpn, next)).ok_or_else(missing)?;
        }
        if let Some(start) = chain.iter().position(|name| *name == queue.name) {
            chain.push(queue.name.clone());
            return Err(Invalid::CircularDeadMessageQueues(chain.split_off(start)));
        }
    }
    Ok(())
}
