//! The node's clients and their subscriptions.

use std::num::NonZeroU32;
use std::sync::Arc;

use hashbrown::HashMap;
use slab::Slab;
use topicmesh_message::{Mode, Origin, SessionId, VpnId};
use topicmesh_topic::{Index, Subscription};

use super::queues::Queues;
use super::shares::Shares;
use crate::admission::Refusal;
use crate::client::Client;
use crate::mailbox::Address;

/// How many subscriptions of a departing client are removed under one hold of the lock.
const REMOVALS_AT_ONCE: usize = 4096;

pub struct Routes {
    /// One for each VPN.
    pub(super) indexes: Vec<Index<Destination, Grant>>,
    pub(super) clients: Slab<Arc<Client>>,
    pub(super) shares: Shares,
    pub(super) queues: Queues,
    by_name: HashMap<(VpnId, Arc<str>), u32>,
    /// Connections that wait for the client in a slot to leave, so as to take its client id.
    successors: HashMap<u32, Vec<Address>>,
    sessions_begun: u64,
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
}

impl Grant {
    #[inline]
    pub fn is_guaranteed(&self) -> bool {
        self.mode > Mode::Direct
    }
}

impl Default for Routes {
    fn default() -> Self {
        Self {
            indexes: vec![Index::default()],
            clients: Slab::new(),
            shares: Shares::default(),
            queues: Queues::default(),
            by_name: HashMap::new(),
            successors: HashMap::new(),
            sessions_begun: 0,
        }
    }
}

impl Routes {
    pub(super) fn index(&self, vpn: VpnId) -> &Index<Destination, Grant> {
        &self.indexes[vpn.0 as usize]
    }

    pub(super) fn index_mut(&mut self, vpn: VpnId) -> &mut Index<Destination, Grant> {
        &mut self.indexes[vpn.0 as usize]
    }

    /// The connected client that a message came from.
    #[inline]
    pub(super) fn publisher(&self, origin: Origin) -> Option<&Arc<Client>> {
        let Origin::Mqtt(session) = origin else {
            return None;
        };
        self.clients
            .get(session.0 as u32 as usize)
            .filter(|client| client.session == session)
    }

    /// If a client has this name, notes that `successor` waits for it to leave, and returns it.
    pub fn await_name(
        &mut self,
        vpn: VpnId,
        name: &Arc<str>,
        successor: Address,
    ) -> Option<Arc<Client>> {
        let slot = *self.by_name.get(&(vpn, name.clone()))?;
        let waiting = self.successors.entry(slot).or_default();
        if !waiting.contains(&successor) {
            waiting.push(successor);
        }
        Some(self.clients[slot as usize].clone())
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
        self.by_name.insert((client.vpn, client.name.clone()), slot);
        self.clients.insert(client.clone());
        client
    }

    /// Removes a bounded number of a client's subscriptions, and says whether any remain.
    pub fn unsubscribe_some(&mut self, client: &Client) -> bool {
        let index = &mut self.indexes[client.vpn.0 as usize];
        self.shares.leave_some(client.slot, REMOVALS_AT_ONCE, index)
            || index.remove_some(Destination::Client(client.slot), REMOVALS_AT_ONCE)
    }

    /// Removes a client that has no subscriptions left, and returns who was waiting for that.
    pub fn remove_client(&mut self, client: &Client) -> Vec<Address> {
        self.clients.remove(client.slot as usize);
        self.by_name.remove(&(client.vpn, client.name.clone()));
        self.successors.remove(&client.slot).unwrap_or_default()
    }

    /// Adds a subscription, or replaces the options of the same one.
    pub fn subscribe(
        &mut self,
        client: &Client,
        subscription: &Subscription<'_>,
        grant: Grant,
        limit: usize,
    ) -> Result<(), Refusal> {
        let index = &mut self.indexes[client.vpn.0 as usize];
        let (filter, holder) = (&subscription.filter, Destination::Client(client.slot));
        match subscription.share {
            Some(name) => self.shares.join(client, name, filter, grant, index),
            None => drop(index.insert(filter, holder, grant)),
        }
        // Checked afterwards, because only then is it known that this replaced nothing.
        if index.count(holder) + self.shares.count(client.slot) > limit {
            self.unsubscribe(client, subscription);
            return Err(Refusal::TooManySubscriptions(limit));
        }
        Ok(())
    }

    /// Removes a subscription, and says whether it existed.
    pub fn unsubscribe(&mut self, client: &Client, subscription: &Subscription<'_>) -> bool {
        let index = &mut self.indexes[client.vpn.0 as usize];
        let filter = &subscription.filter;
        match subscription.share {
            Some(name) => self.shares.leave(client, name, filter, index),
            None => index
                .remove(filter, Destination::Client(client.slot))
                .is_some(),
        }
    }
}
