//! Consuming a named queue: access types, credit, outcomes and browsing.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use serde_json::json;
use topicmesh_broker::Anonymous;
use topicmesh_mqtt::QoS::{AtLeastOnce, ExactlyOnce};
use topicmesh_mqtt::{AckKind, Property, Reason, Version, extension};
use topicmesh_resource::DEAD_MESSAGE_QUEUE;

use crate::client::{Client, Delivery, at, texts};
use crate::node::Node;

fn counts(messages: &[Delivery]) -> Vec<Option<&str>> {
    (messages.iter())
        .map(|message| message.user_property(extension::DELIVERY_COUNT))
        .collect()
}

fn narrow_consumer(node: &Node, window: u16) -> Client {
    node.client_with(&[Property::ReceiveMaximum(window)])
        .consuming("q")
}

#[test]
fn an_exclusive_queue_fails_over_in_the_order_of_binding_and_keeps_its_order() {
    let node = Node::with_queue(json!({"max_unacknowledged": 2}));
    let [mut first, mut second, mut third] = [(); 3].map(|()| node.consumer("q"));
    node.store("t", &["a", "b", "c", "d"]);
    let held = first.settle_queues();
    assert_eq!(
        (texts(&held), second.settle_queues()),
        (vec!["a", "b"], vec![])
    );
    first.accept(&held[0]);
    node.dismiss(first, "q");
    let messages = second.take(3);
    assert_eq!(texts(&messages), ["b", "c", "d"]);
    assert_eq!(counts(&messages), [Some("2"), Some("2"), None]);
    assert_eq!(third.settle_queues(), []);
}

#[test]
fn after_unsubscribing_a_consumer_may_still_settle_and_the_next_waits_for_that() {
    let node = Node::with_queue(json!({}));
    let (mut first, mut second) = (node.consumer("q"), node.consumer("q"));
    node.store("t", &["a"]);
    let held = first.message();
    first.unsubscribe("$queue/q");
    node.store("t", &["b"]);
    assert_eq!(
        (first.settle_queues(), second.settle_queues()),
        (vec![], vec![])
    );
    first.accept(&held);
    assert_eq!(second.message().text(), "b");
}

#[test]
fn non_exclusive_consumers_take_turns_and_inherit_what_one_leaves() {
    let node = Node::with_queue(json!({"access": "non-exclusive"}));
    let (mut first, mut second) = (node.consumer("q"), node.consumer("q"));
    node.store("t", &["a", "b", "c", "d"]);
    assert_eq!(texts(&first.settle_queues()), ["a", "c"]);
    assert_eq!(texts(&second.take(2)), ["b", "d"]);
    drop(first);
    let inherited = second.take(2);
    assert_eq!(
        (texts(&inherited), counts(&inherited)),
        (vec!["a", "c"], vec![Some("2"); 2])
    );
}

#[test]
fn a_consumer_without_credit_is_passed_over_until_it_settles() {
    let node = Node::with_queue(json!({"access": "non-exclusive"}));
    let (mut slow, mut quick) = (narrow_consumer(&node, 1), narrow_consumer(&node, 3));
    node.store("t", &["a", "b", "c", "d", "e", "f"]);
    let held = slow.settle_queues();
    assert_eq!(texts(&held), ["a"]);
    assert_eq!(texts(&quick.settle_queues()), ["b", "c", "d"]);
    assert_eq!(node.status("q").unacknowledged, 4);
    slow.accept(&held[0]);
    assert_eq!(texts(&slow.settle_queues()), ["e"]);
}

#[test]
fn a_subscription_with_credit_gets_only_that_many_until_it_asks_again() {
    let node = Node::with_queue(json!({}));
    node.store("t", &["a", "b", "c", "d"]);
    let mut consumer = node.client();
    for (credit, expected) in [("2", &["a", "b"][..]), ("0", &[]), ("1", &["c"])] {
        consumer.ask_for("$queue/q", (extension::CREDIT, credit));
        assert_eq!(texts(&consumer.take(expected.len())), expected);
        assert_eq!(consumer.settle_queues(), []);
    }
    let mut consumer = consumer.consuming("q");
    assert_eq!(consumer.message().text(), "d");
    let negative = [Property::User((extension::CREDIT, "-1"))];
    consumer.send_subscribe(&["$queue/q"], at(AtLeastOnce), &negative);
    consumer.ends_with(Reason::IMPLEMENTATION_SPECIFIC_ERROR, "topicmesh-credit");
}

#[test]
fn queues_that_share_a_clients_window_take_turns() {
    let node = Node::with(json!({"queue": [{"name": "q"}, {"name": "r"}]}));
    let mut consumer = narrow_consumer(&node, 1).consuming("r");
    node.store("$queue/q", &["q"; 3]);
    node.store("$queue/r", &["r"; 3]);
    assert_eq!(texts(&consumer.take(6)), ["q", "r", "q", "r", "q", "r"]);
}

#[test]
fn with_a_window_of_one_a_failed_message_is_never_overtaken() {
    let node = Node::with_queue(json!({}));
    let (mut consumer, is_done) = (narrow_consumer(&node, 1), AtomicBool::new(false));
    let mut noise = node.client();
    node.store("t", &["first", "second"]);
    let overtaker = thread::scope(|scope| {
        // Each publish has the queue offered again, perhaps just as the window opens.
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                noise.persist("t", "")
            }
        });
        let overtaker = (0..500)
            .map(|_| {
                let message = consumer.message();
                consumer.fail(&message);
                message
            })
            .find(|message| message.text() != "first");
        is_done.store(true, Relaxed);
        overtaker
    });
    assert_eq!(overtaker, None);
}

#[test]
fn a_partition_changes_hands_only_when_its_old_consumer_has_settled() {
    let node = Node::with_queue(json!({"partitions": 4}));
    let (mut publisher, mut first) = (node.client(), node.consumer("q"));
    let mut publish_to_every_key = || {
        for key in ('a'..='p').map(String::from) {
            publisher.persist_tagged("t", &key, (extension::PARTITION_KEY, &key));
        }
    };
    publish_to_every_key();
    let held = first.settle_queues();
    assert_eq!(held.len(), 16);

    let mut second = node.consumer("q");
    publish_to_every_key();
    let kept = first.settle_queues();
    assert_eq!(second.settle_queues(), []);
    held.iter().for_each(|message| first.accept(message));
    assert_eq!(first.settle_queues(), []);
    let moved = second.settle_queues();
    let keys: HashSet<_> = kept.iter().chain(&moved).map(Delivery::text).collect();
    assert!(!kept.is_empty() && !moved.is_empty());
    assert_eq!((keys.len(), kept.len() + moved.len()), (16, 16));
}

#[test]
fn the_code_of_a_puback_accepts_fails_or_rejects() {
    let node = Node::with_queue(json!({}));
    let mut consumer = node.consumer("q");
    let codes = [0x00, 0x10, 0x80, 0x83, 0x87, 0x90, 0x91, 0x97, 0x99];
    for code in codes {
        node.store("t", &[&format!("{code:x}")]);
    }
    for (message, code) in consumer.settle_queues().iter().zip(codes) {
        consumer.send_ack(AckKind::PubAck, message.id.unwrap(), Reason(code));
    }
    assert_eq!(texts(&consumer.settle_queues()), ["80"]);
    assert_eq!(node.contents("q"), ["80"]);
    assert_eq!(
        node.contents(DEAD_MESSAGE_QUEUE),
        ["83", "87", "90", "91", "97", "99"]
    );
}

#[test]
fn delivery_counts_survive_a_restart_and_omit_a_delivery_cut_short_by_a_crash() {
    let node = Node::with_queue(json!({}));
    node.client()
        .persist_tagged("t", "a", (extension::DELIVERY_COUNT, "99"));
    let mut consumer = node.consumer("q");
    let first = consumer.message();
    consumer.fail(&first);
    let second = consumer.settle_queues().remove(0);
    let after_crash = node.after_crash().consumer("q").message();
    node.dismiss(consumer, "q");
    let after_restart = node.restart().consumer("q").message();
    assert_eq!((first.duplicate, second.duplicate), (false, true));
    assert_eq!(
        counts(&[first, second, after_crash, after_restart]),
        [None, Some("2"), Some("2"), Some("3")]
    );
}

#[test]
fn a_verdict_on_a_purged_message_brings_nothing_back() {
    let node = Node::with_queue(json!({}));
    node.store("t", &["a", "b", "c"]);
    let mut consumer = node.consumer("q");
    let held = consumer.settle_queues();
    assert_eq!(
        node.runtime
            .block_on(node.broker.admin().purge("q".into()))
            .unwrap(),
        3
    );
    consumer.accept(&held[0]);
    consumer.fail(&held[1]);
    consumer.reject(&held[2]);
    node.store("t", &["d"]);
    assert_eq!(texts(&consumer.settle_queues()), ["d"]);
    assert_eq!(node.status(DEAD_MESSAGE_QUEUE).messages, 0);
}

#[test]
fn a_queue_is_granted_qos_1_and_refused_at_qos_0() {
    let node = Node::with_queue(json!({}));
    let mut consumer = node.client();
    assert_eq!(
        consumer.try_subscribe("$queue/q"),
        Reason::IMPLEMENTATION_SPECIFIC_ERROR
    );
    assert_eq!(
        consumer.subscribe_with("$queue/q", at(ExactlyOnce), &[]),
        Reason::GRANTED_QOS_1
    );
    node.client().try_publish_at(ExactlyOnce, "t", "", &[]);
    assert_eq!(consumer.message().qos, AtLeastOnce);
}

#[test]
fn mqtt_3_sends_to_a_queue_and_consumes_it() {
    let node = Node::with_queue(json!({}));
    node.speaking(Version::V3).persist("$queue/q", "a");
    let mut consumer = node.speaking(Version::V3).consuming("q");
    assert_eq!(texts(&consumer.take(1)), ["a"]);
    consumer.settle_queues();
    assert_eq!(node.status("q").messages, 0);
}

#[test]
fn a_resumed_session_consumes_its_queue_again() {
    let node = Node::with_queue(json!({}));
    node.dismiss(node.durable("worker").consuming("q"), "q");
    node.store("t", &["a"]);
    assert_eq!(node.restart().durable("worker").message().text(), "a");
}

#[test]
fn anyone_may_send_but_consuming_needs_permission() {
    let node = Node::start_with(|settings| settings.openness.at_first = Anonymous::Messaging);
    let mut client = node.client();
    for permission in ["none", "browse"] {
        node.set_queue(json!({"permission": permission}));
        client.persist("$queue/q", permission);
        client
            .ask_for("$queue/q", ("", ""))
            .refuses(Reason::NOT_AUTHORIZED, "permission");
    }
    node.set_queue(json!({"permission": "consume"}));
    assert_eq!(texts(&client.consuming("q").take(2)), ["none", "browse"]);
}

#[test]
fn browsing_shows_every_message_oldest_first_and_changes_nothing() {
    let node = Node::with_queue(json!({}));
    let mut publisher = node.client();
    for priority in ["1", "9", "4", "0", "7"] {
        publisher.persist_tagged("t", priority, (extension::PRIORITY, priority));
    }
    let mut consumer = narrow_consumer(&node, 1);
    let held = consumer.message();
    assert_eq!(node.contents("q"), ["1", "9", "4", "0", "7"]);
    let urgent = node.browse("q", Some("JMSPriority >= 4"));
    assert_eq!(
        urgent.iter().map(|it| it.priority).collect::<Vec<_>>(),
        [9, 4, 7]
    );
    consumer.accept(&held);
    assert_eq!(counts(&consumer.take(4)), [None; 4]);
}
