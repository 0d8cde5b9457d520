//! Shared subscriptions: groups in which one member gets each message.

use std::hash::{Hash, Hasher};

use hashbrown::{HashMap, HashSet};
use slab::Slab;
use topicmesh_message::VpnId;
use topicmesh_spool::QueueId;
use topicmesh_topic::{Filter, Subscription};

use super::routes::{Destination, Grant};
use crate::client::Client;

#[derive(Default)]
pub(super) struct Shares {
    groups: Slab<Group>,
    by_key: HashMap<Key, u32>,
    /// The groups that the client in each slot has joined.
    memberships: HashMap<u32, HashSet<u32>>,
    /// For each VPN, how many members its groups have besides their first.
    further_members: HashMap<VpnId, usize>,
}

/// It has a member, a queue, or both.
pub(super) struct Group {
    key: Key,
    /// The members at QoS 0.
    pub members: Vec<Member>,
    /// The queue of the members above QoS 0, which takes its turn like one of the others.
    pub queue: Option<QueueId>,
}

#[derive(Clone, Copy)]
pub(super) struct Member {
    pub slot: u32,
    pub grant: Grant,
}

/// A group is its name and the topics that it attracts, whichever syntax names them.
#[derive(Clone)]
struct Key {
    vpn: VpnId,
    name: Box<str>,
    filter: Filter<'static>,
}

type Subscriptions = super::Subscriptions<Destination>;

impl Shares {
    pub fn group(&self, group: u32) -> &Group {
        &self.groups[group as usize]
    }

    pub fn count(&self, slot: u32) -> usize {
        self.memberships.get(&slot).map_or(0, HashSet::len)
    }

    pub fn further_members(&self, vpn: VpnId) -> usize {
        self.further_members.get(&vpn).copied().unwrap_or(0)
    }

    /// Notes that a group has gained or lost a member besides its first.
    pub fn count_member(&mut self, vpn: VpnId, has_come: bool) {
        let count = self.further_members.entry(vpn).or_default();
        *count = if has_come { *count + 1 } else { *count - 1 };
    }

    /// The shares that the client in a slot has joined.
    pub fn joined(&self, slot: u32) -> impl Iterator<Item = Subscription<'_>> {
        let joined = self.memberships.get(&slot).into_iter().flatten();
        joined
            .map(|&group| self.group(group))
            .map(|group| Subscription {
                filter: group.key.filter.clone(),
                share: Some(group.name()),
                exported: true,
            })
    }

    /// Says whether the client is a new member.
    pub fn join(
        &mut self,
        client: &Client,
        name: &str,
        filter: &Filter<'_>,
        grant: Grant,
        index: &mut Subscriptions,
    ) -> bool {
        let group = self.find_or_add(Key::new(client.vpn, name, filter), index);
        let (members, slot) = (&mut self.groups[group as usize].members, client.slot);
        let is_new = self.memberships.entry(slot).or_default().insert(group);
        if !is_new {
            members.retain(|member| member.slot != slot);
        }
        members.push(Member { slot, grant });
        if is_new && members.len() > 1 {
            self.count_member(client.vpn, true);
        }
        is_new
    }

    /// Says whether the client was a member.
    pub fn leave(
        &mut self,
        client: &Client,
        name: &str,
        filter: &Filter<'_>,
        index: &mut Subscriptions,
    ) -> bool {
        let group = self.by_key.get(&Key::new(client.vpn, name, filter));
        let left = group.and_then(|group| self.memberships.get_mut(&client.slot)?.take(group));
        left.map(|group| self.remove_member(group, client.slot, index))
            .is_some()
    }

    /// Leaves up to `limit` groups, and says whether there may be more.
    pub fn leave_some(&mut self, slot: u32, limit: usize, index: &mut Subscriptions) -> bool {
        let Some(joined) = self
            .memberships
            .get_mut(&slot)
            .filter(|joined| !joined.is_empty())
        else {
            self.memberships.remove(&slot);
            return false;
        };
        let groups: Vec<_> = joined.extract_if(|_| true).take(limit).collect();
        for group in groups {
            self.remove_member(group, slot, index);
        }
        true
    }

    pub fn set_queue(
        &mut self,
        vpn: VpnId,
        name: &str,
        filter: &Filter<'_>,
        queue: Option<QueueId>,
        index: &mut Subscriptions,
    ) {
        let group = self.find_or_add(Key::new(vpn, name, filter), index);
        self.groups[group as usize].queue = queue;
        self.remove_if_empty(group, index);
    }

    fn find_or_add(&mut self, key: Key, index: &mut Subscriptions) -> u32 {
        *self.by_key.entry(key).or_insert_with_key(|key| {
            let group = self.groups.insert(Group {
                key: key.clone(),
                members: Vec::new(),
                queue: None,
            }) as u32;
            index.insert(&key.filter, Destination::Share(group), Grant::default());
            group
        })
    }

    fn remove_member(&mut self, group: u32, slot: u32, index: &mut Subscriptions) {
        let Group { key, members, .. } = &mut self.groups[group as usize];
        members.retain(|member| member.slot != slot);
        if !members.is_empty() {
            let vpn = key.vpn;
            self.count_member(vpn, false);
        }
        self.remove_if_empty(group, index);
    }

    fn remove_if_empty(&mut self, group: u32, index: &mut Subscriptions) {
        if self.group(group).members.is_empty() && self.group(group).queue.is_none() {
            let Group { key, .. } = self.groups.remove(group as usize);
            index.remove(&key.filter, Destination::Share(group));
            self.by_key.remove(&key);
        }
    }
}

impl Group {
    pub fn name(&self) -> &str {
        &self.key.name
    }
}

impl Key {
    fn new(vpn: VpnId, name: &str, filter: &Filter<'_>) -> Self {
        Self {
            vpn,
            name: name.into(),
            filter: filter.clone().into_owned(),
        }
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        (self.vpn, &self.name) == (other.vpn, &other.name)
            && self.filter.levels().eq(other.filter.levels())
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.vpn, &self.name).hash(state);
        self.filter.levels().for_each(|level| level.hash(state));
    }
}
