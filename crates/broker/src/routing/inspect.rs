//! Looking at the routes without sending anything.

use std::sync::Arc;

use topicmesh_message::VpnId;
use topicmesh_spool::QueueId;
use topicmesh_topic::{Filter, Subscription, Topic};

use super::routes::{Destination, Routes};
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
    /// Each subscription that matches a topic, with its holder and whether it is managed.
    pub fn explain(&self, vpn: VpnId, topic: Topic<'_>) -> Vec<(Filter<'static>, Holder, bool)> {
        let mut found = Vec::new();
        for (filter, holders) in self.index(vpn).explain(topic) {
            for &(destination, _) in holders {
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
                    Destination::Share(group) => {
                        Holder::Share(self.shares.group(group).name().into())
                    }
                };
                let is_managed = matches!(
                    destination,
                    Destination::ManagedClient(_) | Destination::ManagedSession(_)
                );
                found.push((filter.clone(), holder, is_managed));
            }
        }
        found
    }

    /// The shares that a client has joined at QoS 0.
    pub fn shares_of(&self, client: &Client) -> impl Iterator<Item = Subscription<'_>> {
        self.shares.joined(client.slot)
    }
}
