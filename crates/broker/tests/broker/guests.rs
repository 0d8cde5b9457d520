//! Publishing and receiving without a connection, as HTTP does.

use bumpalo::Bump;
use serde_json::json;
use tokio::time::timeout;
use topicmesh_broker::{
    Admin, AdminError, Arrivals, Ended, Guest, Outcome, Reading, Refusal, Ticket,
};
use topicmesh_message::{Message, Mode, Origin, Retention, VpnId};
use topicmesh_topic::Topic;

use crate::client::{PATIENCE, texts};
use crate::node::{Node, eventually};

impl Node {
    /// Publishes persistent messages together, each a topic and a payload.
    pub fn publish_as(&self, caller: &Admin, messages: &[(&str, &str)]) -> Result<(), AdminError> {
        let messages = messages.iter().map(|(topic, payload)| Message {
            topic: Topic::new(topic).unwrap(),
            payload: payload.as_bytes(),
            properties: &[],
            mode: Mode::Persistent,
            retention: Retention::None,
            vpn: VpnId::DEFAULT,
            origin: Origin::Http,
        });
        self.runtime
            .block_on(caller.publish(&Vec::from_iter(messages)))
    }

    /// What a guest's queue has for it now.
    pub fn pull(&self, guest: &Guest, credit: u64) -> Vec<(String, Option<Ticket>)> {
        guest.grant(credit);
        self.within_patience(guest.drain());
        opened(&guest.try_receive())
    }

    pub fn next_of(&self, guest: &Guest) -> Result<Vec<String>, Ended> {
        let arrivals = self.within_patience(guest.receive())?;
        Ok(opened(&arrivals).into_iter().map(|it| it.0).collect())
    }

    fn within_patience<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime
            .block_on(async { timeout(PATIENCE, future).await })
            .unwrap()
    }

    fn guest_of(&self, queue: &str) -> Guest {
        let guest = self.broker.admin().visit("").unwrap();
        self.runtime.block_on(guest.consume(queue, None)).unwrap();
        guest
    }
}

fn opened(arrivals: &Arrivals) -> Vec<(String, Option<Ticket>)> {
    let text = |message: Message<'_>| String::from_utf8(message.payload.into()).unwrap();
    arrivals
        .iter(&Bump::new())
        .map(|(message, ticket)| (text(message), ticket))
        .collect()
}

#[test]
fn a_batch_is_stored_and_delivered_whole_or_not_at_all() {
    let node = Node::with_queue(json!({"max_messages": 2}));
    let (admin, mut listener) = (node.broker.admin(), node.subscriber("#"));
    for last in ["t", "#P2P/QUE/nowhere", "#LOG/x"] {
        let outcome = node.publish_as(&admin, &[("t", ""), ("u", ""), ("t", ""), (last, "")]);
        assert!(
            matches!(outcome, Err(AdminError::Unpublished { position: 3, .. })),
            "{outcome:?}"
        );
    }
    node.publish_as(&admin, &[("t", "a"), ("u", "b"), ("#P2P/QUE/q", "c")])
        .unwrap();
    assert_eq!(node.after_crash().contents("q"), ["a", "c"]);
    assert_eq!(texts(&listener.take(2)), ["a", "b"]);
}

#[test]
fn a_message_that_needs_no_spool_does_not_overtake_one_that_was_stored() {
    let node = Node::with_queue(json!({}));
    let (admin, mut listener) = (node.broker.admin(), node.subscriber("#"));
    for _ in 0..100 {
        node.publish_as(&admin, &[("t", "stored")]).unwrap();
        node.publish_as(&admin, &[("u", "direct")]).unwrap();
        assert_eq!(texts(&listener.take(2)), ["stored", "direct"]);
    }
}

#[test]
fn a_guest_settles_only_what_it_holds_and_its_going_returns_the_rest() {
    let node = Node::with_queue(json!({"access": "non-exclusive"}));
    let (guest, other) = (node.guest_of("q"), node.guest_of("q"));
    assert_eq!(node.pull(&guest, 5), []);
    node.store("t", &["a", "b", "c"]);
    let pulled = node.pull(&guest, 2);
    assert_eq!(pulled.len(), 2);
    let settle = |by: &Guest| {
        node.runtime
            .block_on(by.settle(vec![(pulled[0].1.unwrap(), Outcome::Accepted)]))
            .unwrap()
    };
    assert_eq!([settle(&other), settle(&guest), settle(&guest)], [0, 1, 0]);
    assert_eq!(node.after_crash().contents("q"), ["b", "c"]);
    drop(guest);
    assert_eq!(
        Vec::from_iter(node.pull(&other, 5).into_iter().map(|it| it.0)),
        ["b", "c"]
    );
    drop(other);
    eventually(|| node.status("q").consumers == 0);
}

#[test]
fn a_guest_learns_that_its_queue_is_unknown_or_deleted() {
    let node = Node::with_queue(json!({}));
    let outcome = node.runtime.block_on(
        node.broker
            .admin()
            .visit("")
            .unwrap()
            .consume("nowhere", None),
    );
    assert!(matches!(
        outcome,
        Err(AdminError::Refused(Refusal::UnknownQueue(_)))
    ));
    let guest = node.guest_of("q");
    node.delete_queue("q");
    assert!(
        node.next_of(&guest)
            .unwrap_err()
            .to_string()
            .contains("deleted")
    );
    assert_eq!(node.pull(&guest, 1), []);
}

#[test]
fn a_guest_gets_last_values_then_live_messages_and_those_of_its_inbox() {
    let node = Node::with(json!({"cache": [{"name": "all", "topics": [">"]}]}));
    node.store("t/1", &["old", "last"]);
    let guest = node.broker.admin().visit("").unwrap();
    let reading = Reading {
        last_values: true,
        ..Reading::default()
    };
    node.runtime
        .block_on(guest.subscribe("t/*", reading))
        .unwrap();
    assert_eq!(node.next_of(&guest).unwrap(), ["last"]);
    for topic in ["t/2", &guest.open_inbox().unwrap()] {
        node.peer().store(&format!("topic://{topic}"), &[topic]);
        assert_eq!(node.next_of(&guest).unwrap(), [topic]);
    }
}
