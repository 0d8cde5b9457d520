//! The node's clients and their subscriptions.

use std::num::NonZeroU32;
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use slab::Slab;
use topicmesh_access::{Directory, Vpn};
use topicmesh_catalog::Catalog;
use topicmesh_message::{Message, Mode, Origin, SessionId, VpnId};
use topicmesh_topic::{Filter, Subscription};

use super::queues::Queues;
use super::roots::Roots;
use super::shares::Shares;
use super::subscriptions::{Naming, Subscriptions};
use crate::client::{Client, Dialect, Owner};
use crate::conflation::Pace;
use crate::mailbox::Address;
use crate::refusal::Refusal;

/// How many subscriptions of a departing client are removed under one hold of the lock.
const REMOVALS_AT_ONCE: usize = 4096;

#[derive(Default)]
pub struct Routes {
    pub(super) spaces: Spaces,
    pub(super) clients: Slab<Arc<Client>>,
    pub(super) shares: Shares,
    pub(super) queues: Queues,
    /// MQTT clients only.
    by_owner: HashMap<Owner, u32>,
    /// How many AMQP connections have each client id, and whether one of them is the sole one.
    containers: HashMap<Owner, (u32, bool)>,
    /// The slots of the clients whose managed subscriptions are their own, not a session's.
    managed: HashSet<u32>,
    /// Connections that wait for the client in a slot to leave, so as to take its client id.
    successors: HashMap<u32, Vec<Address>>,
    sessions_begun: u64,
}

/// What each VPN has to itself, by number.
#[derive(Default)]
pub(super) struct Spaces {
    used: Vec<Space>,
    empty: Space,
}

#[derive(Default)]
pub(super) struct Space {
    pub index: Subscriptions<Destination>,
    pub catalog: Option<Arc<Catalog>>,
    connections: u32,
    roots: Roots,
}

/// What a subscription attracts messages to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Destination {
    Client(u32),
    Share(u32),
    Queue(u32),
    /// Keeps messages off a queue, whatever else attracts them to it.
    Exception(u32),
    /// A stored session, connected or not.
    Session(u32),
    /// Stands in for a `Client` subscription while the spool is asked to make it. It does not
    /// attract what the spool routes, which is left to the snapshot.
    Interim(u32),
    /// A cache or a replay log.
    Store(u32),
    /// Like `Client` and `Session`, for subscriptions that only an administrator can remove.
    ManagedClient(u32),
    ManagedSession(u32),
}

/// The options that a subscription was made with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Grant {
    /// Goes back to the subscriber with each message that the subscription attracts.
    pub id: Option<NonZeroU32>,
    /// The most that it promises for a message.
    pub mode: Mode,
    /// Whether the subscriber's own messages are left out.
    pub no_local: bool,
    /// Whether live messages keep the retain flag that they were published with.
    pub as_published: bool,
    /// How it conflates, if it has asked to.
    pub pace: Option<Pace>,
}

// The index holds one for each subscription, and a larger one would cost cache misses.
const _: () = assert!(size_of::<Grant>() == 8);

impl Grant {
    #[inline]
    pub fn is_guaranteed(&self) -> bool {
        self.mode > Mode::Direct
    }
}

impl Spaces {
    #[inline]
    pub fn get(&self, vpn: VpnId) -> &Space {
        self.used.get(vpn.0 as usize).unwrap_or(&self.empty)
    }

    #[inline]
    pub fn get_mut(&mut self, VpnId(number): VpnId) -> &mut Space {
        if self.used.len() <= number as usize {
            self.used.resize_with(number as usize + 1, Space::default);
        }
        &mut self.used[number as usize]
    }
}

impl Routes {
    #[inline]
    pub(super) fn index(&self, vpn: VpnId) -> &Subscriptions<Destination> {
        &self.spaces.get(vpn).index
    }

    pub(super) fn index_mut(&mut self, vpn: VpnId) -> &mut Subscriptions<Destination> {
        &mut self.spaces.get_mut(vpn).index
    }

    pub fn set_catalogs(&mut self, directory: &Directory) {
        for vpn in directory.vpns() {
            self.spaces.get_mut(vpn.id).catalog = vpn.catalog.clone();
        }
    }

    /// The subscriptions by name that attract a message.
    #[inline]
    pub(super) fn naming<'a>(
        &self,
        message: &Message<'_>,
        naming: &'a mut Naming<Destination>,
    ) -> &'a [(Destination, Grant)] {
        let Space { index, catalog, .. } = self.spaces.get(message.vpn);
        index.naming(message, catalog.as_deref(), naming)
    }

    #[inline]
    pub fn value_roots(&self, vpn: VpnId) -> &Roots {
        &self.spaces.get(vpn).roots
    }

    pub fn value_roots_mut(&mut self, vpn: VpnId) -> &mut Roots {
        &mut self.spaces.get_mut(vpn).roots
    }

    /// Whether a client has a subscription of its own to a filter.
    pub fn is_subscribed(&self, client: &Client, filter: &Filter<'_>) -> bool {
        self.index(client.vpn)
            .contains(filter, Destination::Client(client.slot))
    }

    pub fn clients(&self) -> impl Iterator<Item = &Arc<Client>> {
        self.clients.iter().map(|(_, client)| client)
    }

    pub fn admit_connection(&self, vpn: &Vpn) -> Result<(), Refusal> {
        let connections = self.spaces.get(vpn.id).connections;
        let reached = vpn
            .settings
            .max_connections
            .filter(|&quota| connections >= quota);
        reached.map_or(Ok(()), |quota| Err(Refusal::TooManyConnections(quota)))
    }

    /// Decides whether a VPN may have `more` subscriptions than it has.
    #[inline]
    pub fn admit_subscriptions(&self, vpn: &Vpn, more: usize) -> Result<(), Refusal> {
        let count = || self.index(vpn.id).total() + self.shares.further_members(vpn.id) + more;
        let passed = vpn
            .settings
            .max_subscriptions
            .filter(|&quota| count() > quota as usize);
        passed.map_or(Ok(()), |quota| Err(Refusal::VpnSubscriptions(quota)))
    }

    /// The connected client that a message came from.
    #[inline]
    pub fn publisher(&self, origin: Origin) -> Option<&Arc<Client>> {
        let session = origin.session()?;
        self.clients
            .get(session.0 as u32 as usize)
            .filter(|client| client.session == session)
    }

    /// If this session has a client, notes that `successor` waits for it to leave, and returns it.
    pub fn await_owner(&mut self, owner: &Owner, successor: Address) -> Option<Arc<Client>> {
        let slot = *self.by_owner.get(owner)?;
        let waiting = self.successors.entry(slot).or_default();
        if !waiting.contains(&successor) {
            waiting.push(successor);
        }
        Some(self.clients[slot as usize].clone())
    }

    /// Decides whether an AMQP connection may have a client id that others may have too.
    pub fn admit_container(&self, owner: &Owner, is_sole: bool) -> Result<(), Refusal> {
        match self.containers.get(owner) {
            Some(&(_, is_taken)) if is_taken || is_sole => Err(Refusal::ClientIdInUse),
            _ => Ok(()),
        }
    }

    /// Notes that an AMQP connection has ended.
    pub fn release_container(&mut self, owner: &Owner) {
        let container = self.containers.entry(owner.clone());
        container.and_replace_entry_with(|_, (count, _)| (count > 1).then(|| (count - 1, false)));
    }

    /// Adds the client that `build` makes from a slot and a session id. Its name must be free.
    pub fn add_client(&mut self, build: impl FnOnce(u32, SessionId) -> Client) -> Arc<Client> {
        self.sessions_begun += 1;
        let slot = self.clients.vacant_key() as u32;
        // The slot is part of the id, so that a message leads to its publisher without a lookup.
        let client = Arc::new(build(
            slot,
            SessionId(self.sessions_begun << 32 | u64::from(slot)),
        ));
        match client.dialect {
            Dialect::Mqtt(_) => _ = self.by_owner.insert(client.owner(), slot),
            Dialect::Amqp { is_sole } => {
                let container = self.containers.entry(client.owner()).or_default();
                *container = (container.0 + 1, is_sole);
            }
            Dialect::Guest => {}
        }
        self.spaces.get_mut(client.vpn).connections += 1;
        self.clients.insert(client.clone());
        client
    }

    /// Removes a bounded number of a client's subscriptions, and says whether any remain.
    pub fn unsubscribe_some(&mut self, client: &Client) -> bool {
        self.end_interim(client);
        if self.managed.remove(&client.slot) {
            self.manage(client.vpn, Destination::ManagedClient(client.slot), []);
        }
        let index = &mut self.spaces.get_mut(client.vpn).index;
        self.shares.leave_some(client.slot, REMOVALS_AT_ONCE, index)
            || index.remove_some(Destination::Client(client.slot), REMOVALS_AT_ONCE)
    }

    /// Removes a client that has no subscriptions left, and returns who was waiting for that.
    pub fn remove_client(&mut self, client: &Client) -> Vec<Address> {
        self.clients.remove(client.slot as usize);
        if let Dialect::Mqtt(_) = client.dialect {
            self.by_owner.remove(&client.owner());
        }
        self.spaces.get_mut(client.vpn).connections -= 1;
        self.successors.remove(&client.slot).unwrap_or_default()
    }

    /// Adds a subscription or replaces the options of the same one, and says whether it is new.
    #[inline]
    pub fn subscribe(
        &mut self,
        client: &Client,
        subscription: &Subscription<'_>,
        grant: Grant,
    ) -> bool {
        let (index, filter) = (
            &mut self.spaces.get_mut(client.vpn).index,
            &subscription.filter,
        );
        match subscription.share {
            Some(name) => self.shares.join(client, name, filter, grant, index),
            None => index.insert(filter, Destination::Client(client.slot), grant),
        }
    }

    /// Replaces what stands in for a subscription, with no moment in which there are both.
    pub fn end_interim_of(&mut self, client: &Client, filter: &Filter<'_>) {
        let (index, holder) = (
            self.index_mut(client.vpn),
            Destination::Interim(client.slot),
        );
        if index.count(holder) > 0 {
            index.remove(filter, holder);
        }
    }

    /// Has a subscription that must wait for the spool take effect now, as far as it can.
    pub fn begin_interim(&mut self, client: &Client, filter: &Filter<'_>, grant: Grant) {
        if !self.is_subscribed(client, filter) {
            self.index_mut(client.vpn)
                .insert(filter, Destination::Interim(client.slot), grant);
        }
    }

    pub fn end_interim(&mut self, client: &Client) {
        self.index_mut(client.vpn)
            .remove_some(Destination::Interim(client.slot), usize::MAX);
    }

    /// Like [`subscribe`](Self::subscribe), unless that takes the client or its VPN past a limit.
    pub fn subscribe_within(
        &mut self,
        client: &Client,
        subscription: &Subscription<'_>,
        grant: Grant,
        limit: usize,
        vpn: &Vpn,
    ) -> Result<(), Refusal> {
        // Checked afterwards, because only then is it known that this replaced nothing.
        if !self.subscribe(client, subscription, grant) {
            return Ok(());
        }
        let own = self
            .index(client.vpn)
            .count(Destination::Client(client.slot));
        let admitted = match own + self.shares.count(client.slot) > limit {
            true => Err(Refusal::TooManySubscriptions(limit)),
            false => self.admit_subscriptions(vpn, 0),
        };
        admitted.inspect_err(|_| _ = self.unsubscribe(client, subscription))
    }

    /// Gives a client the subscriptions that its rights now bring, if it has begun to have them.
    pub fn manage_client(&mut self, client: &Client, begins: bool) {
        if begins {
            self.managed.insert(client.slot);
        }
        let is_here = self.publisher(Origin::Mqtt(client.session)).is_some();
        if !is_here || !self.managed.contains(&client.slot) {
            return;
        }
        let rights = client.clearance.rights();
        let filters: Vec<_> = rights.managed_subscriptions().collect();
        if !filters.is_empty() {
            client.clearance.begin_screening();
        }
        self.manage(client.vpn, Destination::ManagedClient(client.slot), filters);
    }

    /// Replaces a holder's managed subscriptions, each of which is like one at QoS 1.
    pub(super) fn manage(
        &mut self,
        vpn: VpnId,
        holder: Destination,
        filters: impl IntoIterator<Item = Filter<'static>>,
    ) {
        let (index, mode) = (self.index_mut(vpn), Mode::Persistent);
        index.remove_some(holder, usize::MAX);
        for filter in filters {
            index.insert(
                &filter,
                holder,
                Grant {
                    mode,
                    ..Grant::default()
                },
            );
        }
    }

    /// Removes a subscription, and says whether it existed.
    pub fn unsubscribe(&mut self, client: &Client, subscription: &Subscription<'_>) -> bool {
        let index = &mut self.spaces.get_mut(client.vpn).index;
        let filter = &subscription.filter;
        match subscription.share {
            Some(name) => self.shares.leave(client, name, filter, index),
            None => index.remove(filter, Destination::Client(client.slot)),
        }
    }
}
