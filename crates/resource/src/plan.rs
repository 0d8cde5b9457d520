//! Working out what to change so that a broker has the resources that are wanted.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::name::is_internal;
use crate::spelling::Check;
use crate::{Action, Change, DEAD_MESSAGE_QUEUE, Invalid, Policy, Queue, ResourceKind, Resources};

/// Who last declared a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// The broker's configuration file. The resource goes when it leaves the file.
    File,
    /// `apply`, `queue create` or `/api/v1`.
    Api,
}

/// The resources that a broker has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Existing<'a> {
    /// Its queues. Those that it made for clients are ignored.
    pub queues: Vec<ExistingQueue<'a>>,
    /// Its policies, in order.
    pub policies: &'a [(Policy, Source)],
}

/// A queue that a broker has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ExistingQueue<'a> {
    /// Its settings.
    pub queue: &'a Queue,
    /// Who declared it.
    pub source: Source,
    /// How many messages it holds.
    pub depth: u64,
}

/// What to do, all at once.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// Queues to create, or to give new settings while keeping their messages.
    pub put: Vec<(Queue, Source)>,
    /// Queues to delete, with their messages.
    pub delete: Vec<String>,
    /// The whole new list of policies, if it changed.
    pub policies: Option<Vec<(Policy, Source)>>,
    /// The same, as it is told to users.
    pub changes: Vec<Change>,
}

/// Plans to make `wanted` exist, or refuses all of it.
///
/// What is not wanted is removed if `prune` is set, or if it came from the file and so does
/// `wanted`. Only `prune` removes a queue that holds messages.
pub fn plan(
    existing: &Existing<'_>,
    wanted: &Resources,
    source: Source,
    prune: bool,
) -> Result<Plan, Invalid> {
    let mut planner = Planner {
        source,
        prune,
        plan: Plan::default(),
    };
    planner.queues(&existing.queues, &wanted.queues)?;
    planner.policies(existing.policies, &wanted.policies)?;
    Ok(planner.plan)
}

/// Checks that nothing depends on the queue `name`.
pub fn check_deletion(existing: &Existing<'_>, name: &str) -> Result<(), Invalid> {
    if name == DEAD_MESSAGE_QUEUE {
        return Err(Invalid::Permanent);
    }
    let mut queues = existing.queues.iter().map(|old| old.queue);
    match queues.find(|queue| queue.dead_message_queue.as_deref() == Some(name)) {
        Some(user) => Err(Invalid::InUse {
            queue: name.into(),
            user: user.name.clone(),
        }),
        None => Ok(()),
    }
}

struct Planner {
    source: Source,
    prune: bool,
    plan: Plan,
}

type QueuesByName<'a> = BTreeMap<&'a str, &'a Queue>;
type ExistingByName<'a> = BTreeMap<&'a str, ExistingQueue<'a>>;

impl Planner {
    /// Whether a resource that is not wanted should go.
    fn removes(&self, declared_by: Source) -> bool {
        self.prune || (declared_by, self.source) == (Source::File, Source::File)
    }

    fn report(&mut self, action: Action, kind: ResourceKind, name: &str) {
        self.plan.changes.push(action.on(kind, name));
    }

    fn queues(&mut self, existing: &[ExistingQueue<'_>], wanted: &[Queue]) -> Result<(), Invalid> {
        let mut unwanted: ExistingByName<'_> = (existing.iter())
            .filter(|old| !is_internal(&old.queue.name))
            .map(|old| (old.queue.name.as_str(), *old))
            .collect();
        let mut after = QueuesByName::new();
        for queue in wanted {
            queue.check()?;
            if after.insert(&queue.name, queue).is_some() {
                return Err(Invalid::DuplicateQueue(queue.name.clone()));
            }
            self.put(unwanted.remove(queue.name.as_str()), queue)?;
        }
        if let Some(old) = unwanted.remove(DEAD_MESSAGE_QUEUE)
            && self.removes(old.source)
        {
            // It cannot go, so it returns to its defaults.
            self.put(Some(old), &Queue::named(DEAD_MESSAGE_QUEUE))?;
        }
        for old in self.remove(unwanted) {
            after.insert(&old.name, old);
        }
        check_dead_message_queues(&after)
    }

    fn put(&mut self, old: Option<ExistingQueue<'_>>, queue: &Queue) -> Result<(), Invalid> {
        if let Some(old) = old
            && old.depth > 0
            && old.queue.partitions != queue.partitions
        {
            return Err(Invalid::Repartition {
                queue: queue.name.clone(),
                depth: old.depth,
            });
        }
        let action = Action::between(old.map(|old| old.queue), queue);
        let source = self.source_after(old.map(|old| old.source));
        if action.is_some() || old.is_some_and(|old| old.source != source) {
            self.plan.put.push((queue.clone(), source));
        }
        if let Some(action) = action {
            self.report(action, ResourceKind::Queue, &queue.name);
        }
        Ok(())
    }

    /// What the file has declared stays the file's, even if `apply` changes it.
    fn source_after(&self, before: Option<Source>) -> Source {
        before
            .filter(|&it| it == Source::File)
            .unwrap_or(self.source)
    }

    /// Deletes the queues that should go, and returns the others.
    fn remove<'a>(&mut self, unwanted: ExistingByName<'a>) -> Vec<&'a Queue> {
        let (mut going, staying): (ExistingByName<'_>, ExistingByName<'_>) =
            (unwanted.into_iter()).partition(|(_, old)| self.removes(old.source));
        let mut staying: Vec<_> = staying.values().map(|old| old.queue).collect();

        for (name, old) in going.extract_if(.., |_, old| old.depth > 0 && !self.prune) {
            let reason = format!(
                "it has left the file but is not empty (messages: {}); `topicmesh queue delete` \
                 removes it",
                old.depth
            );
            let keep = Action::Keep { reason };
            self.plan.changes.push(keep.on(ResourceKind::Queue, name));
            staying.push(old.queue);
        }
        // A queue that stays keeps its dead message queue, which then keeps its own.
        let mut users = staying.clone();
        while let Some(user) = users.pop() {
            let name = user.dead_message_queue.as_deref();
            if let Some(old) = name.and_then(|name| going.remove(name)) {
                let reason = format!("it is the dead message queue of {:?}", user.name);
                self.report(
                    Action::Keep { reason },
                    ResourceKind::Queue,
                    &old.queue.name,
                );
                users.push(old.queue);
                staying.push(old.queue);
            }
        }
        for (name, old) in going {
            let messages = old.depth;
            self.report(Action::Delete { messages }, ResourceKind::Queue, name);
            self.plan.delete.push(name.into());
        }
        staying
    }

    /// Wanted policies take the order that they are given in. They fill the places of those that
    /// they replace, so that changing one does not move it past the others.
    fn policies(&mut self, old: &[(Policy, Source)], wanted: &[Policy]) -> Result<(), Invalid> {
        let by_name: HashMap<_, _> = old.iter().map(|old| (old.0.identity(), old)).collect();
        let (mut names, mut declared) = (HashSet::new(), Vec::new());
        for policy in wanted {
            policy.check()?;
            let name = policy.identity();
            let old = by_name.get(&name);
            if let Some(action) = Action::between(old.map(|old| &old.0), policy) {
                self.report(action, ResourceKind::Policy, &name);
            }
            declared.push((policy.clone(), self.source_after(old.map(|old| old.1))));
            if let Some(twice) = names.replace(name) {
                return Err(Invalid::DuplicatePolicy(twice));
            }
        }

        let replaced = old.iter().map(|old| old.0.identity());
        let replaced = replaced.filter(|name| names.contains(name));
        let replacing = wanted.iter().map(Policy::identity);
        let replacing = replacing.filter(|name| by_name.contains_key(name));
        for (_, moved) in replaced.zip(replacing).filter(|(was, is)| was != is) {
            let settings = vec!["position".into()];
            self.report(Action::Update { settings }, ResourceKind::Policy, &moved);
        }

        let (mut declared, mut after) = (declared.into_iter(), Vec::new());
        for (policy, source) in old {
            let name = policy.identity();
            if names.contains(&name) {
                after.extend(declared.next());
            } else if self.removes(*source) {
                self.report(Action::Delete { messages: 0 }, ResourceKind::Policy, &name);
            } else {
                after.push((policy.clone(), *source));
            }
        }
        after.extend(declared);
        self.plan.policies = (after != old).then_some(after);
        Ok(())
    }
}

/// Follows each chain of dead message queues to its end, visiting every queue once.
fn check_dead_message_queues(queues: &QueuesByName<'_>) -> Result<(), Invalid> {
    let mut visited = HashSet::new();
    for mut queue in queues.values() {
        let mut chain = Vec::new();
        while visited.insert(&queue.name) {
            let next = queue.dead_message_queue.as_ref();
            let Some(next) = next.filter(|&next| next != DEAD_MESSAGE_QUEUE) else {
                break;
            };
            chain.push(queue.name.clone());
            let missing = || Invalid::MissingDeadMessageQueue {
                queue: queue.name.clone(),
                missing: next.clone(),
            };
            queue = queues.get(next.as_str()).ok_or_else(missing)?;
        }
        if let Some(start) = chain.iter().position(|name| *name == queue.name) {
            chain.push(queue.name.clone());
            return Err(Invalid::CircularDeadMessageQueues(chain.split_off(start)));
        }
    }
    Ok(())
}
