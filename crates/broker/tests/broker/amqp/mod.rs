//! AMQP 1.0 clients, and what these tests add to the node.

mod bad_input;
mod connections;
mod credit;
mod messages;
mod peer;
mod queues;
mod subscriptions;
mod terms;
mod transactions;

pub use peer::{Failure, Hello, Peer};
pub use terms::{Terms, addressed, section, text};

use crate::node::Node;

const NOTHING: [&str; 0] = [];

impl Node {
    /// An anonymous client with the id `app`.
    #[track_caller]
    pub fn peer(&self) -> Peer {
        self.peer_with(Hello::default())
    }

    #[track_caller]
    pub fn peer_with(&self, hello: Hello<'_>) -> Peer {
        Peer::connect(self.amqp, hello).unwrap()
    }

    /// A new client, and its link with these terms.
    #[track_caller]
    pub fn receiving<'a>(&self, terms: impl Into<Terms<'a>>) -> (Peer, u32) {
        let mut peer = self.peer();
        let link = peer.receiver(terms).unwrap();
        (peer, link)
    }

    /// The names of the queues that exist for subscriptions and temporary destinations.
    fn endpoints(&self) -> Vec<String> {
        let page = self
            .runtime
            .block_on(self.broker.admin().queues(None, 99, true));
        let names = page.unwrap().items.into_iter().map(|it| it.queue.name);
        names
            .filter(|it| it.starts_with('#') && it.contains('/'))
            .collect()
    }

    #[track_caller]
    pub fn delete_queue(&self, name: &str) {
        self.runtime
            .block_on(self.broker.admin().delete_queue(name.into()))
            .unwrap();
    }
}
