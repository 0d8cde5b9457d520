//! Priority, quotas, last values, times and `[[policy]]`. The spool's tests check the exact times.

use std::time::{Duration, Instant};

use serde_json::json;
use topicmesh_mqtt::QoS::AtLeastOnce;
use topicmesh_mqtt::{AckKind, Property, Reason, Version, extension};
use topicmesh_resource::{DEAD_MESSAGE_QUEUE, QueuedMessage};

use crate::client::{Delivery, texts};
use crate::node::{Node, eventually};

fn seconds_to_live(message: &QueuedMessage) -> Option<u64> {
    Some(
        message
            .message
            .expires_at?
            .duration_since(message.message.stored_at)
            .unwrap()
            .as_secs(),
    )
}

#[test]
fn higher_priorities_go_first_and_equal_ones_keep_their_order() {
    let node = Node::with_queue(json!({}));
    let mut publisher = node.client();
    publisher.persist("t", "plain");
    for text in ["0", "9a", "4", "3", "9b", "5"] {
        publisher.persist_tagged("t", text, (extension::PRIORITY, &text[..1]));
    }
    let messages = node.after_crash().consumer("q").take(7);
    assert_eq!(texts(&messages), ["9a", "9b", "5", "plain", "4", "3", "0"]);
    assert_eq!(messages[0].user_property(extension::PRIORITY), Some("9"));
}

#[test]
fn a_bad_value_in_a_property_ends_the_connection_and_names_it() {
    let node = Node::with_queue(json!({}));
    for (name, value) in [
        (extension::PRIORITY, "10"),
        (extension::DELAY, "1s"),
        (extension::MESSAGE_ID, ""),
    ] {
        let mut publisher = node.client();
        publisher.send_at(AtLeastOnce, "t", "", &[Property::User((name, value))]);
        publisher.ends_with(Reason::IMPLEMENTATION_SPECIFIC_ERROR, name);
    }
    assert_eq!(node.status("q").messages, 0);
}

#[test]
fn a_deep_queue_refuses_only_low_priorities() {
    let node = Node::with_queue(json!({"low_priority_limit": 2}));
    let (mut publisher, low) = (node.client(), [Property::User((extension::PRIORITY, "3"))]);
    publisher.persist("t", "plain");
    publisher.persist_with("t", "low", &low);
    let answer = publisher.try_publish_at(AtLeastOnce, "t", "refused", &low);
    answer.refuses(Reason::QUOTA_EXCEEDED, "queue q is too deep");
    publisher.persist("t", "plain");
    assert_eq!(node.contents("q"), ["plain", "low", "plain"]);
}

#[test]
fn quotas_count_the_messages_of_a_batch_that_is_not_yet_stored() {
    for quota in [json!({"max_messages": 4}), json!({"max_size": "4500 B"})] {
        let node = Node::with_queue(quota);
        let mut publisher = node.client();
        let ids = [(); 10].map(|()| publisher.send_at(AtLeastOnce, "t", [0; 1000], &[]));
        let answers = ids.map(|id| publisher.answer(AckKind::PubAck, id).reason);
        assert_eq!(answers[..4], [Reason::SUCCESS; 4]);
        assert_eq!(answers[4..], [Reason::QUOTA_EXCEEDED; 6]);
        assert_eq!(node.status("q").messages, 4);
    }
}

#[test]
fn a_message_counts_against_the_quota_until_it_is_accepted() {
    let node = Node::with_queue(json!({"max_messages": 1}));
    let (mut publisher, mut consumer) = (node.client(), node.consumer("q"));
    publisher.persist("t", "a");
    let held = consumer.message();
    assert_eq!(
        publisher.try_persist("t", "b").reason,
        Reason::QUOTA_EXCEEDED
    );
    consumer.accept(&held);
    consumer.settle_queues();
    assert_eq!(node.status("q").bytes, 0);
    publisher.persist("t", "b");
}

#[test]
fn a_last_value_queue_tells_a_restarting_producer_how_far_it_got() {
    let node = Node::with(json!({"queue": [
        {"name": "q", "subscriptions": ["*"], "last_value": true, "max_messages": 1},
    ]}));
    node.store("t", &["1", "2"]);
    node.store("u", &["3"]);
    let node = node.after_crash();
    assert_eq!(node.contents("q"), ["3"]);

    let mut reader = node.consumer("q");
    let replaced = reader.message();
    node.store("t", &["4"]);
    assert_eq!(reader.message().text(), "4");
    reader.accept(&replaced);
    node.dismiss(reader, "q");
    assert_eq!(node.contents("q"), ["4"]);
}

#[test]
fn an_expired_message_is_deleted_counted_and_announced() {
    let node = Node::with(json!({"queue": [
        {"name": "brief", "subscriptions": ["t"], "max_ttl": "20ms"},
        {"name": "q", "subscriptions": ["t"]},
    ]}));
    let mut monitor = node.subscriber("$LOG/WARN/SYSTEM/+/MESSAGE_EXPIRED");
    node.store("t", &["a"]);
    assert!(monitor.message().text().contains("queue brief"));
    assert_eq!(
        (node.status("brief").messages, node.status("brief").expired),
        (0, 1)
    );
    node.client()
        .persist_with("t", "b", &[Property::MessageExpiryInterval(1)]);
    eventually(|| node.status("q").expired == 1);
    assert_eq!(node.contents("q"), ["a"]);
    assert_eq!(node.status(DEAD_MESSAGE_QUEUE).messages, 0);
}

#[test]
fn an_idle_broker_wakes_for_each_kind_of_delay() {
    // The broker's clock has whole milliseconds.
    const AT_LEAST: Duration = Duration::from_millis(99);
    for (settings, delay) in [
        (json!({"delivery_delay": "100ms"}), "0"),
        (json!({}), "100"),
    ] {
        let node = Node::with_queue(settings);
        let (mut consumer, start) = (node.consumer("q"), Instant::now());
        node.client()
            .persist_tagged("t", "", (extension::DELAY, delay));
        let message = consumer.message();
        assert!(start.elapsed() >= AT_LEAST);

        node.set_queue(json!({"redelivery_delay": "100ms"}));
        let start = Instant::now();
        consumer.fail(&message);
        consumer.message();
        assert!(start.elapsed() >= AT_LEAST);
    }
}

#[test]
fn the_message_wins_and_then_the_first_policy_that_sets_each_field() {
    let node = Node::with(json!({
        "queue": [{"name": "q", "subscriptions": [">"]}],
        "policy": [
            {"topics": ["car/critical/>"], "priority": 9},
            {"topics": ["car/>", "van/>"], "priority": 2, "ttl": "1h"},
        ],
    }))
    .restart();
    let mut old = node.speaking(Version::V3);
    ["bus/a", "van/a", "car/critical/a"]
        .iter()
        .for_each(|topic| old.persist(topic, topic));
    let own = [
        Property::User((extension::PRIORITY, "5")),
        Property::MessageExpiryInterval(7200),
    ];
    node.client().persist_with("car/critical/a", "own", &own);

    let stored = node.browse("q", None);
    assert_eq!(
        stored
            .iter()
            .map(|it| (it.priority, seconds_to_live(it)))
            .collect::<Vec<_>>(),
        [(4, None), (2, Some(3600)), (9, Some(3600)), (5, Some(7200))]
    );
    let messages = node.consumer("q").take(4);
    assert_eq!(
        texts(&messages),
        ["car/critical/a", "own", "bus/a", "van/a"]
    );
    let left = messages[0]
        .properties
        .as_properties()
        .message_expiry_interval();
    assert!(left.is_some_and(|seconds| (3000..=3600).contains(&seconds)));
}

#[test]
fn a_policy_partitions_by_a_level_of_the_topic() {
    let node = Node::with(json!({
        "queue": [{"name": "q", "subscriptions": [">"], "partitions": 8}],
        "policy": [{"topics": ["order/>"], "partition_level": 2}],
    }));
    let (mut publisher, consumers) = (node.client(), [node.consumer("q"), node.consumer("q")]);
    for key in ('a'..='h').map(String::from) {
        publisher.persist(&format!("order/{key}/placed"), &key);
        publisher.persist(&format!("order/{key}/paid"), &key);
        publisher.persist_tagged("order/other/sent", &key, (extension::PARTITION_KEY, &key));
    }
    for mut consumer in consumers {
        let messages = consumer.settle_queues();
        let of_key = |key: &Delivery| messages.iter().filter(|it| it.text() == key.text()).count();
        assert!(!messages.is_empty() && messages.iter().all(|message| of_key(message) == 3));
    }
}
