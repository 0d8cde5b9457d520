//! Replay into a queue.

use std::{fs, thread};

use serde_json::{Value, json};
use topicmesh_broker::AdminError;
use topicmesh_mqtt::Property;
use topicmesh_mqtt::QoS::AtLeastOnce;
use topicmesh_resource::Replayed;

use crate::client::texts;
use crate::node::Node;

impl Node {
    fn declare_q(&self, mut settings: Value) {
        (settings["name"], settings["permission"]) = ("q".into(), "consume".into());
        self.apply(json!({"queue": [settings]})).unwrap();
    }

    fn refill_q(&self, filter: &str, since: &str) -> Result<[u64; 3], AdminError> {
        let Replayed {
            added,
            present,
            skipped,
        } = self.refill(&self.broker.admin(), "q", filter, since)?;
        Ok([added, present, skipped])
    }
}

#[test]
fn a_replay_adds_in_order_deletes_nothing_and_survives_a_crash() {
    let node = Node::with_log(json!({}));
    node.client()
        .pour(AtLeastOnce, [("o/a", 1), ("o/b", 2), ("o/a", 3)]);
    node.declare_q(json!({"subscriptions": ["o/a"]}));
    node.client()
        .pour(AtLeastOnce, [("$queue/q", 4), ("o/a", 5)]);
    assert_eq!(node.refill_q("o/a", "start").unwrap(), [2, 1, 0]);
    assert_eq!(node.refill_q("o/a", "start").unwrap(), [0, 3, 0]);
    let node = node.after_crash();
    let mut consumer = node.consumer("q");
    assert_eq!(texts(&consumer.take(4)), ["1", "3", "4", "5"]);
    assert_eq!(consumer.settle_queues(), []);
    assert_eq!(node.refill_q("o/>", "start").unwrap(), [4, 0, 0]);
    assert_eq!(texts(&consumer.take(4)), ["1", "2", "3", "5"]);
}

#[test]
fn a_message_is_on_disk_once_and_outlives_the_log() {
    let (node, payload) = (Node::with_log(json!({})), "a payload to look for");
    node.store("o/a", &[payload]);
    node.declare_q(json!({}));
    node.refill_q("o/a", "start").unwrap();
    let files = fs::read_dir(&node.broker.settings().data_dir).unwrap();
    let files = files
        .filter_map(|it| Some(it.ok()?.path()).filter(|it| it.extension() == Some("log".as_ref())));
    let copies = files.map(|it| {
        String::from_utf8_lossy(&fs::read(it).unwrap())
            .matches(payload)
            .count()
    });
    assert_eq!(copies.sum::<usize>(), 1);
    node.apply(json!({"replay": [{"name": "log", "topics": ["o/>"], "max_size": 1}]}))
        .unwrap();
    assert_eq!(node.status("#replay/log").messages, 0);
    assert_eq!(node.restart().contents("q"), [payload]);
}

#[test]
fn a_queue_that_subscribes_first_has_every_message_once_under_load() {
    let (node, padding) = (Node::with_log(json!({})), " ".repeat(1000));
    let numbered = |n| ("o/a", format!("{n}{padding}"));
    let mut publisher = node.client();
    publisher.pour(AtLeastOnce, (0..6000).map(numbered));
    node.declare_q(json!({"subscriptions": ["o/>"]}));
    thread::scope(|scope| {
        scope.spawn(|| {
            (60..80)
                .for_each(|n| publisher.pour(AtLeastOnce, (n * 100..n * 100 + 100).map(numbered)))
        });
        assert_eq!(node.refill_q("o/>", "start").unwrap()[0], 6000);
        let mut consumer = node.consumer("q");
        (0..8000).for_each(|n| assert_eq!(consumer.take(1)[0].text().trim(), n.to_string()));
    });
}

#[test]
fn a_full_queue_stops_a_replay_and_says_where_to_go_on() {
    let node = Node::with_log(json!({}));
    node.store("o/a", &["a", "b", "c"]);
    node.declare_q(json!({"max_messages": 2}));
    let Err(AdminError::ReplayStopped {
        added: 2,
        cause,
        since,
    }) = node.refill_q("o/>", "start")
    else {
        panic!("it did not stop at two");
    };
    assert_eq!(cause, "queue q is full");
    let mut consumer = node.consumer("q");
    assert_eq!(texts(&consumer.take(2)), ["a", "b"]);
    consumer.settle_queues();
    assert_eq!(node.refill_q("o/>", &since).unwrap(), [1, 0, 0]);
    assert_eq!(texts(&consumer.take(1)), ["c"]);
}

#[test]
fn a_queues_selector_applies_and_a_log_takes_no_replay() {
    let node = Node::with_log(json!({}));
    node.store("o/a", &["plain"]);
    node.client()
        .persist_with("o/a", "urgent", &[Property::User(("kind", "urgent"))]);
    node.declare_q(json!({"selector": "kind = 'urgent'"}));
    assert_eq!(node.refill_q("o/>", "start").unwrap(), [1, 0, 1]);
    assert_eq!(node.contents("q"), ["urgent"]);
    let refusal = node.refill(&node.broker.admin(), "#replay/log", "o/>", "start");
    assert!(
        matches!(refusal, Err(AdminError::Unsuitable(..))),
        "{refusal:?}"
    );
}
