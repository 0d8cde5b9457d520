//! Working out what to change so that a broker has the resources that are wanted.

mod lists;
mod queues;
mod references;
mod stores;
mod webhooks;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use topicmesh_message::VpnId;

use crate::{
    Action, Change, DEAD_MESSAGE_QUEUE, DEFAULT_VPN, Declared, Definitions, Event, Invalid, Layout,
    Queue, Resource, ResourceKind, Resources, Source, User, Vpn,
};

/// The resources that a broker has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Existing<'a> {
    /// The queues that administrators have declared.
    pub queues: Vec<ExistingQueue<'a>>,
    /// All the others.
    pub definitions: Arc<Definitions>,
    /// How many messages are in the queues that the broker made for each VPN's clients.
    pub clients_messages: HashMap<VpnId, u64>,
    /// How many messages each cache and replay log holds, by its VPN and its queue's name.
    pub stored_messages: HashMap<(&'a str, &'a str), u64>,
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

/// On whose behalf resources are applied, and how.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Manner<'a> {
    /// Where they come from.
    pub source: Source,
    /// Whether everything else is to go.
    pub prune: bool,
    /// The VPN that the administrator is confined to.
    pub scope: Option<&'a str>,
}

/// What to do, all at once.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// Queues to create, or to give new settings while keeping their messages.
    pub put: Vec<Declared<Queue>>,
    /// Queues to delete, with their messages.
    pub delete: Vec<Queue>,
    /// All other resources afterwards. A VPN that has gone takes whatever it still holds with it.
    pub definitions: Definitions,
    /// The same, as it is told to users.
    pub changes: Vec<Change>,
}

/// Plans to make `wanted` exist, or refuses all of it.
///
/// What is not wanted is removed under `prune`, or if it came from the file and so does `wanted`.
/// Only `prune` removes anything that holds messages.
pub fn plan(
    existing: &Existing<'_>,
    wanted: &Resources,
    manner: Manner<'_>,
) -> Result<Plan, Invalid> {
    let (old, plan) = (&*existing.definitions, Plan::default());
    let mut planner = Planner { manner, plan };
    references::check_resolved(wanted)?;
    let mut after = Definitions {
        vpns: planner.merge(&old.vpns, &wanted.vpns, |_| false)?,
        acls: planner.list(&old.acls, &wanted.acls)?,
        issuers: planner.list(&old.issuers, &wanted.issuers)?,
        users: planner.list(&old.users, &with_kept_passwords(&wanted.users, &old.users)?)?,
        groups: planner.ordered_list(&old.groups, &wanted.groups)?,
        policies: planner.ordered_list(&old.policies, &wanted.policies)?,
        caches: planner.caches(existing, &wanted.caches)?,
        replays: planner.stores(existing, &old.replays, &wanted.replays)?,
        webhooks: planner.webhooks(&old.webhooks, &wanted.webhooks)?,
        roots: planner.list(&old.roots, &wanted.roots)?,
        domains: planner.list(&old.domains, &wanted.domains)?,
        events: planner.list(&old.events, &wanted.events)?,
        applications: planner.list(&old.applications, &wanted.applications)?,
        layouts: with_new_layouts(&old.layouts, &wanted.events),
        partitioned_webhooks: BTreeSet::new(),
        numbered_vpns: old.numbered_vpns.clone(),
        formed_as: old.formed_as.clone(),
        is_secured: old.is_secured || !wanted.users.is_empty() || !wanted.issuers.is_empty(),
    };
    planner.check_shared_profiles(&after)?;
    let unmentioned = webhooks::unmentioned(&after.webhooks, &wanted.webhooks);
    let queues = planner.queues(&existing.queues, &wanted.queues, &unmentioned)?;
    after.partitioned_webhooks = webhooks::partitioned(&after.webhooks, &queues);
    let residents = references::check(&after, &queues)?;
    after.vpns.retain(|(vpn, source)| {
        let is_wanted = wanted.vpns.iter().any(|it| it.name == vpn.name);
        is_wanted || !manner.removes(vpn, *source) || planner.keeps_vpn(vpn, &residents, existing)
    });
    // A dead message queue that returns to its defaults must not outlive its VPN.
    planner
        .plan
        .put
        .retain(|(queue, _)| after.has_vpn(&queue.vpn));
    for vpn in &wanted.vpns {
        if after.vpn_id(&vpn.name).is_none() {
            after.numbered_vpns.push(vpn.name.clone());
        }
    }
    Ok(Plan {
        definitions: after,
        ..planner.plan
    })
}

/// Checks that nothing depends on `queue`.
pub fn check_deletion(existing: &Existing<'_>, queue: &Queue) -> Result<(), Invalid> {
    if queue.name == DEAD_MESSAGE_QUEUE {
        return Err(Invalid::Permanent);
    }
    let mut webhooks = existing.definitions.webhooks.iter().map(|it| &it.0);
    if let Some(webhook) = webhooks.find(|it| it.vpn == queue.vpn && it.queue == queue.name) {
        return Err(Invalid::InUse {
            queue: queue.name.clone(),
            kind: ResourceKind::Webhook,
            user: webhook.name.clone(),
        });
    }
    let mut others = existing.queues.iter().map(|old| old.queue);
    let name = Some(&queue.name);
    match others.find(|it| it.vpn == queue.vpn && it.dead_message_queue.as_ref() == name) {
        Some(user) => Err(Invalid::InUse {
            queue: queue.name.clone(),
            kind: ResourceKind::Queue,
            user: user.name.clone(),
        }),
        None => Ok(()),
    }
}

struct Planner<'a> {
    manner: Manner<'a>,
    plan: Plan,
}

impl Manner<'_> {
    /// Whether a resource that is not wanted should go.
    fn removes(self, resource: &impl Resource, declared_by: Source) -> bool {
        let Self {
            source,
            prune,
            scope,
        } = self;
        resource.is_within(scope)
            && (prune || (declared_by, source) == (Source::File, Source::File))
    }
}

impl Planner<'_> {
    /// What the file has declared stays the file's, even if `apply` changes it.
    fn source_after(&self, before: Option<Source>) -> Source {
        before
            .filter(|&it| it == Source::File)
            .unwrap_or(self.manner.source)
    }

    fn check_scope<T: Resource>(&self, resource: &T) -> Result<(), Invalid> {
        match self.manner.scope {
            Some(scope) if !resource.is_within(Some(scope)) => Err(Invalid::OutOfScope {
                kind: T::KIND,
                name: resource.name(),
                scope: scope.into(),
            }),
            _ => Ok(()),
        }
    }

    /// A profile's `connect` rule decides where its holders can administer every VPN from.
    fn check_shared_profiles(&self, after: &Definitions) -> Result<(), Invalid> {
        let Some(scope) = self.manner.scope else {
            return Ok(());
        };
        let accounts = (after.users.iter().map(|it| it.0.terms()))
            .chain(after.groups.iter().map(|it| it.0.terms()));
        let unconfined = accounts.filter(|it| it.vpn == scope && it.reach_further());
        let shared: HashSet<_> = unconfined.filter_map(|it| it.acl).collect();
        let mut changes = self.plan.changes.iter();
        match changes.find(|it| it.kind == ResourceKind::Acl && shared.contains(&*it.name)) {
            Some(change) => Err(Invalid::OutOfScope {
                kind: change.kind,
                name: change.name.clone(),
                scope: scope.into(),
            }),
            None => Ok(()),
        }
    }

    fn report(&mut self, action: Action, resource: &impl Resource) {
        self.plan.changes.push(action.on(resource));
    }

    /// Decides on a VPN that is not wanted. `residents` names one resource of each VPN that has any.
    fn keeps_vpn(
        &mut self,
        vpn: &Vpn,
        residents: &HashMap<String, String>,
        existing: &Existing<'_>,
    ) -> bool {
        let mut queues = existing.queues.iter();
        let dead =
            queues.find(|old| old.queue.vpn == vpn.name && old.queue.name == DEAD_MESSAGE_QUEUE);
        let id = existing.definitions.vpn_id(&vpn.name);
        let for_clients = id.and_then(|id| existing.clients_messages.get(&id));
        let messages = dead.map_or(0, |old| old.depth) + for_clients.unwrap_or(&0);
        let action = match residents.get(&vpn.name) {
            // It cannot go, so it returns to its defaults.
            _ if vpn.name == DEFAULT_VPN => Action::Delete { messages: 0 },
            Some(resident) => Action::Keep {
                reason: format!("{resident} is still in it"),
            },
            None if messages > 0 && !self.manner.prune => stores::left_behind(messages),
            None => Action::Delete { messages },
        };
        let is_kept = matches!(action, Action::Keep { .. });
        self.report(action, vpn);
        is_kept
    }
}

fn with_new_layouts(old: &[Layout], events: &[Event]) -> Vec<Layout> {
    let known: HashSet<_> = old.iter().collect();
    let layouts = events
        .iter()
        .map(Event::layout)
        .filter(|it| !known.contains(it));
    old.iter().cloned().chain(layouts).collect()
}

fn with_kept_passwords(wanted: &[User], old: &[Declared<User>]) -> Result<Vec<User>, Invalid> {
    let old: HashMap<_, _> = old.iter().map(|(user, _)| (&user.name, user)).collect();
    let complete = |user: &User| {
        user.check()?;
        let kept = old
            .get(&user.name)
            .and_then(|old| old.password_hash.clone());
        Ok(match kept.filter(|_| user.keep_password) {
            None => user.clone(),
            password_hash => User {
                password_hash,
                keep_password: false,
                ..user.clone()
            },
        })
    };
    wanted.iter().map(complete).collect()
}
