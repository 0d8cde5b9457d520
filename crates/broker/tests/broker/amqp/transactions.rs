//! Local transactions.

use serde_json::json;
use topicmesh_amqp::composite::{Accepted, TransactionalState};
use topicmesh_amqp::fault::*;
use topicmesh_amqp::field::Built;

use super::peer::Letter;
use super::{NOTHING, Peer, addressed, text};
use crate::client::texts;
use crate::node::{Node, eventually};

/// A client that, within a transaction, has accepted `input` from the queue `in` and sent two
/// messages on `t`.
struct Job {
    peer: Peer,
    node: Node,
    consumer: u32,
    relay: u32,
    coordinator: u32,
    id: Vec<u8>,
    input: Letter,
}

impl Job {
    fn begin(settles: bool) -> Self {
        let node = Node::with(json!({"queue": [
            {"name": "in"},
            {"name": "out", "subscriptions": ["t"]},
            {"name": "small", "subscriptions": ["t"], "max_messages": 2},
        ]}));
        node.store("$queue/in", &["input"]);
        let (mut peer, consumer) = node.receiving("in");
        let (relay, (coordinator, id)) = (peer.sender("").unwrap(), peer.declare());
        let (input, accepted) = (peer.next(consumer), Built::of(&Accepted {}));
        peer.decide(
            &input,
            settles,
            &TransactionalState {
                txn_id: &id,
                outcome: accepted.value(),
            },
        );
        for it in ["first", "second"] {
            peer.send_in(&id, relay, &addressed("topic://t", it))
                .unwrap();
        }
        Self {
            peer,
            node,
            consumer,
            relay,
            coordinator,
            id,
            input,
        }
    }

    fn send(&mut self, to: &str) -> super::peer::Result<()> {
        self.peer
            .send_in(&self.id, self.relay, &addressed(to, "third"))
    }

    fn discharge(&mut self, fails: bool) -> super::peer::Result<()> {
        self.peer.discharge(self.coordinator, &self.id, fails)
    }

    #[track_caller]
    fn assert_rolled_back(&mut self) {
        let again = self.peer.next(self.consumer);
        assert_eq!((again.text(), again.failures()), ("input", 1));
        assert_eq!(depths(&self.node), [1, 0, 0]);
    }
}

fn depths(node: &Node) -> [u64; 3] {
    ["in", "out", "small"].map(|it| node.status(it).messages)
}

#[test]
fn nothing_shows_before_a_commit_and_all_is_stored_after_it() {
    let mut job = Job::begin(true);
    let mut listener = job.node.subscriber("t");
    assert_eq!((depths(&job.node), listener.settle()), ([1, 0, 0], vec![]));
    job.discharge(false).unwrap();
    assert_eq!(depths(&job.node.after_crash()), [0, 2, 2]);
    assert_eq!(texts(&listener.take(2)), ["first", "second"]);
    job.discharge(false)
        .unwrap_err()
        .is(UNKNOWN_TRANSACTION, "");
    job.send("out").unwrap_err().is(UNKNOWN_TRANSACTION, "");
}

#[test]
fn a_commit_that_is_torn_anywhere_is_lost_whole() {
    let mut job = Job::begin(true);
    job.discharge(false).unwrap();
    for torn in ["first", "second"] {
        assert_eq!(depths(&job.node.after_tearing(torn)), [1, 0, 0]);
    }
}

#[test]
fn a_rollback_redelivers_what_was_settled_and_leaves_the_rest_with_the_client() {
    let mut job = Job::begin(true);
    job.discharge(true).unwrap();
    job.assert_rolled_back();

    let mut job = Job::begin(false);
    job.discharge(true).unwrap();
    assert_eq!(job.peer.texts(job.consumer), NOTHING);
    job.peer.settle(&job.input, &Accepted {});
    assert_eq!(depths(&job.node), [0, 0, 0]);
}

#[test]
fn a_commit_is_refused_whole_if_one_message_has_nowhere_to_go() {
    for (to, words) in [("topic://t", "queue small is full"), ("nowhere", "nowhere")] {
        let mut job = Job::begin(true);
        let mut listener = job.node.subscriber("t");
        job.send(to).unwrap();
        job.discharge(false)
            .unwrap_err()
            .is(TRANSACTION_ROLLBACK, words);
        job.assert_rolled_back();
        assert_eq!(listener.settle(), []);
        job.node.store("t", &["its room", "is free again"]);
    }
}

#[test]
fn a_refused_message_dooms_its_transaction() {
    let mut job = Job::begin(true);
    job.send("topic://#LOG/x")
        .unwrap_err()
        .is(UNAUTHORIZED_ACCESS, "#LOG");
    job.discharge(false)
        .unwrap_err()
        .is(TRANSACTION_ROLLBACK, "#LOG");
    job.assert_rolled_back();
}

#[test]
fn a_commit_fails_if_what_it_accepts_has_gone_back_to_the_queue() {
    let mut job = Job::begin(true);
    job.peer.detach(job.consumer, true);
    job.consumer = job.peer.receiver("in").unwrap();
    job.discharge(false)
        .unwrap_err()
        .is(TRANSACTION_ROLLBACK, "no longer");
    job.assert_rolled_back();
}

#[test]
fn losing_the_coordinator_or_the_connection_rolls_back() {
    let mut job = Job::begin(true);
    job.peer.detach(job.coordinator, true);
    job.assert_rolled_back();

    let mut job = Job::begin(true);
    job.peer = job.node.peer();
    eventually(|| job.node.status("in").consumers == 0);
    job.consumer = job.peer.receiver("in").unwrap();
    job.assert_rolled_back();
}

#[test]
fn a_transaction_is_out_of_another_connections_reach() {
    let mut job = Job::begin(true);
    let mut other = job.node.peer();
    let sender = other.sender("out").unwrap();
    other
        .send_in(&job.id, sender, &text(""))
        .unwrap_err()
        .is(UNKNOWN_TRANSACTION, "");
    job.discharge(false).unwrap();
    assert_eq!(depths(&job.node), [0, 2, 2]);
}

#[test]
fn open_transactions_share_a_size_limit_and_one_that_fills_it_commits() {
    let node = Node::with_queue(json!({}));
    let (mut peer, message) = (node.peer(), text(&"x".repeat(1_000_000)));
    let sender = peer.sender("q").unwrap();
    let ((first, large), (second, late)) = (peer.declare(), peer.declare());
    for _ in 0..(64 << 20) / 1_000_000 {
        peer.send_in(&large, sender, &message).unwrap();
    }
    peer.send_in(&late, sender, &message)
        .unwrap_err()
        .is(RESOURCE_LIMIT_EXCEEDED, "transaction");
    peer.discharge(second, &late, true).unwrap();
    peer.discharge(first, &large, false).unwrap();
    assert_eq!(node.after_crash().status("q").messages, 67);
    let (_, next) = peer.declare();
    peer.send_in(&next, sender, &message).unwrap();
}
