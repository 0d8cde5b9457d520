//! Looking at the routes without sending anything.

use std::sync::Arc;

use hashbrown::HashSet;
use topicmesh_catalog::Catalog;
use topicmesh_message::{Message, VpnId};
use topicmesh_spool::QueueId;
use topicmesh_topic::{Filter, Subscription};

use super::routes::{Destination, Routes, Space};
use super::subscriptions::Naming;
use crate::client::Client;

/// What has a subscription.
pub enum Holder {
    Client(Arc<Client>),
    /// Any queue, a session's included.
    Queue(QueueId),
    /// The subscription keeps messages off this queue.
    Exception(QueueId),
    Share(String),
}

impl Routes {
    /// Each subscription that attracts a message, with its holder and whether it is managed.
    pub fn explain(&self, message: &Message<'_>) -> Vec<(Filter<'static>, Holder, bool)> {
        let (Space { index, catalog, .. }, mut naming) =
            (self.spaces.get(message.vpn), Naming::default());
        let by_topic = index.topics.explain(message.topic).into_iter();
        let by_topic =
            by_topic.flat_map(|(filter, all)| all.iter().map(move |it| (filter.clone(), it.0)));
        let holders =
            HashSet::<_>::from_iter(self.naming(message, &mut naming).iter().map(|it| it.0));
        let by_name = holders.into_iter().flat_map(|holder| {
            let filters = index.names_of(holder).flat_map(Filter::native);
            let attracting =
                filters.filter(|it| Catalog::attracts(catalog.as_deref(), it, message));
            attracting.map(move |filter| (filter.into_owned(), holder))
        });
        let mut found = Vec::new();
        for (filter, destination) in by_topic.chain(by_name) {
            let holder = match destination {
                Destination::Client(slot)
                | Destination::Interim(slot)
                | Destination::ManagedClient(slot) => {
                    Holder::Client(self.clients[slot as usize].clone())
                }
                Destination::Queue(slot)
                | Destination::Store(slot)
                | Destination::Session(slot)
                | Destination::ManagedSession(slot) => Holder::Queue(self.queues[slot].id),
                Destination::Exception(slot) => Holder::Exception(self.queues[slot].id),
                Destination::Share(group) => Holder::Share(self.shares.group(group).name().into()),
            };
            let is_managed = matches!(
                destination,
                Destination::ManagedClient(_) | Destination::ManagedSession(_)
            );
            found.push((filter, holder, is_managed));
        }
        found
    }

    /// The text of each of a VPN's subscriptions by name.
    pub fn names(&self, vpn: VpnId) -> Vec<String> {
        self.index(vpn).names().map(Into::into).collect()
    }

    /// The shares that a client has joined at QoS 0.
    pub fn shares_of(&self, client: &Client) -> impl Iterator<Item = Subscription<'_>> {
        self.shares.joined(client.slot)
    }
}
