//! The snapshot that a subscription begins with, and the live messages around it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use serde_json::json;
use topicmesh_mqtt::QoS::{self, AtLeastOnce, AtMostOnce};
use topicmesh_mqtt::extension::{CAUGHT_UP, DELAY};
use topicmesh_mqtt::{Property, Reason};

use super::pairs;
use crate::client::{Client, texts};
use crate::node::{Node, SHARDS, eventually};

const NARROW: Property<'_> = Property::ReceiveMaximum(8);
const FOR_EVER: Property<'_> = Property::SessionExpiryInterval(u32::MAX);

/// Clean and stored sessions by turns, at each QoS, with wide and narrow windows.
fn some_reader(node: &Node, kind: usize) -> (Client, QoS) {
    let mut properties = Vec::new();
    properties.extend((kind & 1 != 0).then_some(FOR_EVER));
    properties.extend((kind & 4 != 0).then_some(NARROW));
    let qos = if kind & 2 == 0 {
        AtMostOnce
    } else {
        AtLeastOnce
    };
    (node.resume(&format!("reader{kind}"), &properties), qos)
}

#[test]
fn a_hundred_thousand_values_all_reach_slow_readers() {
    const TOPICS: usize = 100_000;
    let node = Node::with_cache(json!({}));
    // Together they are more than a subscriber may fall behind by.
    let payload = "x".repeat(node.broker.settings().limits.max_subscriber_backlog / TOPICS + 100);
    node.client().pour(
        AtLeastOnce,
        (0..TOPICS).map(|n| (format!("c/{n}"), &payload)),
    );
    let readers = [0, 2, 3]
        .map(|kind| some_reader(&node, kind))
        .map(|(it, qos)| (it.joining("c/#", qos), qos));
    // Each reads nothing for as long as those before it take.
    let first = (node.client().joining("c/#", AtMostOnce), AtMostOnce);
    for (mut reader, qos) in [first].into_iter().chain(readers) {
        for n in 0..TOPICS {
            let message = reader.take(1).remove(0);
            assert_eq!((message.topic, message.qos), (format!("c/{n}"), qos));
        }
        assert_eq!(reader.message().topic, CAUGHT_UP);
    }
}

#[test]
fn no_joiner_sees_a_counter_fall_or_skip_and_each_ends_on_the_last_value() {
    const SWEEPS: usize = 24;
    const TOPICS: usize = 300;
    let (node, sweeps) = (&Node::with_cache(json!({})), &AtomicUsize::new(0));
    node.client().pour(
        AtLeastOnce,
        (0..SHARDS * TOPICS).map(|n| (format!("c/{n}"), 0)),
    );
    let publishers = [(); SHARDS].map(|()| node.client());
    thread::scope(|scope| {
        for kind in 0..16 {
            let (reader, qos) = some_reader(node, kind);
            scope.spawn(move || {
                eventually(|| sweeps.load(SeqCst) > kind * SHARDS);
                let (mut reader, mut last) = (reader.joining("c/#", qos), HashMap::new());
                let (mut finished, mut has_caught_up) = (0, false);
                while finished < SHARDS * TOPICS || !has_caught_up {
                    let message = reader.take(1).remove(0);
                    if message.topic == CAUGHT_UP {
                        assert_eq!(last.len(), SHARDS * TOPICS, "kind {kind}");
                        has_caught_up = true;
                        continue;
                    }
                    let count: usize = message.text().parse().unwrap();
                    let before = last.insert(message.topic, count);
                    assert!(
                        before.is_none_or(|it| it + 1 == count),
                        "kind {kind}: {before:?}, {count}"
                    );
                    finished += usize::from(count == SWEEPS);
                }
            });
        }
        for (part, mut publisher) in publishers.into_iter().enumerate() {
            scope.spawn(move || {
                for count in 1..=SWEEPS {
                    let topics = (0..TOPICS).map(|n| (format!("c/{}", n * SHARDS + part), count));
                    publisher.pour([AtMostOnce, AtLeastOnce][(count + part) % 2], topics);
                    sweeps.fetch_add(1, SeqCst);
                }
            });
        }
    });
}

#[test]
fn a_topic_has_one_order_for_the_cache_and_every_subscriber() {
    const EACH: usize = 300;
    let node = Node::with_cache(json!({"depth": 1000}));
    let readers = Vec::from_iter(
        (0..8)
            .map(|kind| some_reader(&node, kind))
            .map(|(it, qos)| it.joining("c/a", qos)),
    );
    thread::scope(|scope| {
        for part in 0..SHARDS {
            let mut publisher = node.client();
            scope.spawn(move || {
                (0..EACH).for_each(|n| publisher.publish("c/a", format!("{part}.{n}")));
                publisher.settle_queues();
            });
        }
    });
    let cached = node.values();
    for mut reader in readers {
        assert_eq!(reader.catch_up(), []);
        assert_eq!(pairs(&reader.take(SHARDS * EACH)), cached);
    }
}

#[test]
fn a_snapshot_at_qos_0_is_not_overtaken_while_a_stored_sessions_queue_is_held_up() {
    let node = Node::with_cache(json!({}));
    node.client()
        .pour(AtLeastOnce, [("c/a", "old"), ("c/b", "old")]);
    let mut reader = node.resume("gw", &[FOR_EVER, Property::ReceiveMaximum(1)]);
    reader.subscribe_at("work", AtLeastOnce);
    node.store("work", &["1", "2"]);
    let held = reader.message();
    let mut reader = reader.joining("c/#", AtMostOnce);
    node.store("c/a", &["new"]);
    reader.accept(&held);
    assert_eq!(pairs(&reader.catch_up()), ["c/a=new", "work=2", "c/b=old"]);
}

#[test]
fn a_delayed_message_does_not_hold_up_a_snapshot() {
    let node = Node::with_cache(json!({}));
    node.store("c/a", &["1"]);
    let mut reader = node.durable("gw");
    reader.subscribe_at("work", AtLeastOnce);
    node.client()
        .persist_tagged("work", "later", (DELAY, "3600000"));
    assert_eq!(
        pairs(&reader.joining("c/#", AtMostOnce).catch_up()),
        ["c/a=1"]
    );
}

#[test]
fn a_stored_sessions_interrupted_snapshot_begins_again_until_it_is_whole() {
    const TOPICS: usize = 3000;
    let breaks: [fn(Node) -> Node; 3] = [|node| node, Node::restart, |node| node.after_crash()];
    for interrupt in breaks {
        let node = Node::with_cache(json!({}));
        node.client()
            .pour(AtLeastOnce, (0..TOPICS).map(|n| (format!("c/{n}"), "old")));
        let mut reader = node
            .resume("gw", &[FOR_EVER, NARROW])
            .joining("c/#", AtLeastOnce);
        let mut seen = reader.take(10);
        drop(reader);
        let node = interrupt(node);
        node.store("c/20", &["new"]);
        let mut reader = node.durable("gw");
        seen.extend(reader.catch_up());
        let state: HashMap<_, _> = seen.iter().map(|it| (&*it.topic, it.text())).collect();
        assert_eq!((state.len(), state["c/20"]), (TOPICS, "new"));
        reader.disconnect(Reason::SUCCESS);
        assert_eq!(node.durable("gw").settle_queues(), []);
    }
}

#[test]
fn a_marker_names_each_filter_even_without_values_and_only_for_those_who_ask() {
    let node = Node::with_cache(json!({}));
    for mut client in [node.client(), node.durable("gw")] {
        client.subscribe(CAUGHT_UP);
        client.subscribe("$native/none/>");
        assert_eq!(
            pairs(&client.take(1)),
            ["$SYS/client/caught-up=$native/none/>"]
        );
    }
    node.store("c/a", &["1"]);
    let (mut unasked, mut client) = (node.subscriber("$SYS/#"), node.client());
    client.send_subscribe(&[CAUGHT_UP, "c/a", "c/b", "c/+"], Default::default(), &[]);
    client.receive();
    assert_eq!(texts(&client.take(5)), ["1", "c/a", "c/b", "1", "c/+"]);
    unasked.subscribe("c/a");
    assert_eq!(pairs(&unasked.settle_queues()), ["c/a=1"]);
}

#[test]
fn unsubscribing_ends_a_snapshot() {
    let node = Node::with_cache(json!({}));
    node.client()
        .pour(AtLeastOnce, (0..100).map(|n| (format!("c/{n}"), n)));
    let mut reader = node
        .client_with(&[Property::ReceiveMaximum(1)])
        .joining("c/#", AtLeastOnce);
    let first = reader.message();
    assert_eq!(reader.unsubscribe("c/#"), Reason::SUCCESS);
    reader.accept(&first);
    assert_eq!(reader.settle_queues(), []);
}
