//! What gets into a queue: subscriptions, addressing, fan-out, switches and temporary queues.

use serde_json::json;
use topicmesh_mqtt::QoS::{AtLeastOnce, AtMostOnce, ExactlyOnce};
use topicmesh_mqtt::{Property, Reason, Version, extension};

use crate::client::texts;
use crate::node::{Node, eventually};

const INVALID: Reason = Reason::IMPLEMENTATION_SPECIFIC_ERROR;
const TEMPORARY: (&str, &str) = (extension::TEMPORARY, "true");

/// Three queues attract `t`, and the middle one is full.
fn one_of_three_full(on_full: &str) -> Node {
    let node = Node::with(json!({"queue": [
        {"name": "a", "subscriptions": ["t"]},
        {"name": "b", "subscriptions": ["t"], "max_messages": 1, "on_full": on_full},
        {"name": "c", "subscriptions": ["t"]},
    ]}));
    node.store("$queue/b", &["filler"]);
    node
}

fn depths(node: &Node) -> [u64; 3] {
    ["a", "b", "c"].map(|queue| node.status(queue).messages)
}

#[test]
fn a_queue_gets_one_copy_of_what_it_subscribes_to_less_its_exceptions() {
    let node = Node::with(json!({"queue": [
        {"name": "q", "subscriptions": ["!a/*/beat", "a/>", "a/b*/>", "a/b/beat", "c"]},
        {"name": "other", "subscriptions": ["a/*/beat"]},
    ]}));
    let mut publisher = node.client();
    for topic in ["a", "a/b/c", "a/b/beat", "a/b/beat/x", "c", "d"] {
        publisher.persist(topic, topic);
    }
    let messages = node.consumer("q").settle_queues();
    assert_eq!(texts(&messages), ["a/b/c", "a/b/beat/x", "c"]);
    assert!(
        messages
            .iter()
            .all(|message| message.topic == message.text())
    );
    assert_eq!(node.contents("other"), ["a/b/beat"]);
}

#[test]
fn changed_subscriptions_keep_the_messages_and_hold_after_a_restart() {
    let node = Node::with_queue(json!({}));
    node.store("t", &["old"]);
    node.apply(json!({"queue": [{"name": "q", "subscriptions": ["u/>", "!u/no"]}]}))
        .unwrap();
    let publish = |node: &Node| ["t", "u/no", "u/yes"].map(|topic| node.store(topic, &[topic]));
    publish(&node);
    let node = node.restart();
    publish(&node);
    assert_eq!(node.contents("q"), ["old", "u/yes", "u/yes"]);
}

#[test]
fn a_message_sent_to_a_queue_reaches_only_that_queue() {
    let node = Node::with(json!({"queue": [
        {"name": "eu/q", "subscriptions": ["!>"]},
        {"name": "all", "subscriptions": [">"]},
    ]}));
    let (mut everything, mut publisher) = (node.subscriber("#"), node.client());
    for topic in ["$queue/eu/q", "$P2P/QUE/eu/q"] {
        assert_eq!(publisher.try_persist(topic, topic).reason, Reason::SUCCESS);
    }
    let stored = node.browse("eu/q", None);
    assert_eq!(
        stored
            .iter()
            .map(|it| &it.message.topic)
            .collect::<Vec<_>>(),
        ["#P2P/QUE/eu/q"; 2]
    );
    assert_eq!(node.consumer("eu/q").message().topic, "$queue/eu/q");
    assert_eq!(
        (node.status("all").messages, everything.settle()),
        (0, vec![])
    );
    assert_eq!(
        everything.try_subscribe("$P2P/QUE/eu/q"),
        Reason::NOT_AUTHORIZED
    );
}

#[test]
fn an_unknown_queue_cannot_be_sent_to_or_consumed_nor_a_session_read() {
    let node = Node::start();
    let (_owner, mut client) = (node.durable("gw"), node.client());
    client
        .try_persist("$queue/nowhere", "")
        .refuses(INVALID, "no queue named nowhere");
    for filter in [
        "$queue/nowhere",
        "$queue/#session/gw",
        "$queue/%23session/gw",
    ] {
        client
            .ask_for(filter, ("", ""))
            .refuses(INVALID, "no queue named");
    }
    client.publish("$queue/nowhere", "");
    client.ends_with(INVALID, "no queue named nowhere");
}

#[test]
fn each_queue_of_a_fan_out_keeps_its_copy_until_its_own_consumer_accepts() {
    let queues = ["a", "b", "c"].map(|name| json!({"name": name, "subscriptions": ["t"]}));
    let node = Node::with(json!({"queue": queues}));
    node.store("t", &["once"]);
    let ids = ["a", "b", "c"].map(|queue| node.browse(queue, None)[0].message.id);
    assert_eq!(ids, [ids[0]; 3], "it is one stored message");
    let mut consumer = node.consumer("b");
    consumer.take(1);
    consumer.settle_queues();
    let recovered = node.after_crash();
    assert_eq!(depths(&recovered), [1, 0, 1]);
    assert_eq!(recovered.contents("c"), ["once"]);
}

#[test]
fn a_full_queue_refuses_by_name_and_the_message_reaches_nobody() {
    let node = one_of_three_full("reject");
    let (mut subscriber, mut publisher) = (node.subscriber("t"), node.client());
    for qos in [AtLeastOnce, ExactlyOnce] {
        let answer = publisher.try_publish_at(qos, "t", "", &[]);
        answer.refuses(Reason::QUOTA_EXCEEDED, "queue b is full");
    }
    let mut old = node.speaking(Version::V3);
    old.send_at(AtLeastOnce, "t", "", &[]);
    assert_eq!(old.receive(), None);
    assert_eq!((depths(&node), subscriber.settle()), ([0, 1, 0], vec![]));

    let mut consumer = node.consumer("b");
    consumer.take(1);
    consumer.settle_queues();
    publisher.persist("t", "");
    assert_eq!(depths(&node), [1, 1, 1]);
}

#[test]
fn a_full_queue_that_discards_counts_and_announces_what_it_missed() {
    let node = one_of_three_full("discard");
    let mut monitor = node.subscriber("$LOG/WARN/SYSTEM/+/MESSAGE_DISCARDED");
    node.store("t", &["new"]);
    assert_eq!((depths(&node), node.status("b").discarded), ([1, 1, 1], 1));
    assert_eq!(node.contents("b"), ["filler"]);
    assert!(monitor.message().text().contains("queue b"));
}

#[test]
fn a_direct_message_misses_only_the_full_queue() {
    let node = one_of_three_full("reject");
    let mut subscriber = node.subscriber("t");
    node.publish(&["t"]);
    subscriber.message();
    assert_eq!((depths(&node), node.status("b").discarded), ([1, 1, 1], 1));
}

#[test]
fn a_direct_message_is_promoted_and_a_persistent_one_demoted() {
    let node = Node::with_queue(json!({}));
    let (mut subscriber, mut publisher) = (node.subscriber("t"), node.client());
    publisher.publish("t", "direct");
    publisher.persist("t", "persistent");
    let recovered = node.after_crash();
    for (client, qos) in [
        (&mut subscriber, AtMostOnce),
        (&mut recovered.consumer("q"), AtLeastOnce),
    ] {
        let messages = client.take(2);
        assert_eq!(texts(&messages), ["direct", "persistent"]);
        assert!(messages.iter().all(|message| message.qos == qos));
    }
}

#[test]
fn ingress_off_refuses_publishers_and_still_delivers() {
    let node = Node::with_queue(json!({}));
    node.store("t", &["before"]);
    node.set_queue(json!({"ingress": false, "on_full": "discard"}));
    let mut publisher = node.client();
    publisher.publish("t", "direct");
    for topic in ["t", "$queue/q"] {
        publisher
            .try_persist(topic, "")
            .refuses(INVALID, "queue q is shut");
    }
    assert_eq!(texts(&node.consumer("q").settle_queues()), ["before"]);
    assert_eq!(node.status("q").discarded, 1);
}

#[test]
fn egress_off_stores_and_delivers_only_once_it_is_on() {
    let node = Node::with_queue(json!({"egress": false}));
    let mut consumer = node.consumer("q");
    node.store("t", &["a", "b"]);
    assert_eq!(consumer.settle_queues(), []);
    node.set_queue(json!({}));
    assert_eq!(texts(&consumer.take(2)), ["a", "b"]);
}

#[test]
fn a_retry_with_the_same_topic_and_id_is_stored_once_even_after_a_crash() {
    let node = Node::with(json!({"queue": [{"name": "q", "subscriptions": ["*"]}]}));
    let id = |id| (extension::MESSAGE_ID, id);
    node.client().persist_tagged("t", "first", id("7"));
    let node = node.after_crash();
    let (mut subscriber, mut publisher) = (node.subscriber("t"), node.client());
    publisher.persist_tagged("t", "retry", id("7"));
    publisher.persist_tagged("u", "other topic", id("7"));
    publisher.persist_tagged("t", "other id", id("8"));
    assert_eq!(node.contents("q"), ["first", "other topic", "other id"]);
    assert_eq!(subscriber.message().text(), "other id");
}

#[test]
fn the_id_of_a_refused_message_is_not_remembered() {
    let node = Node::with_queue(json!({"ingress": false}));
    let (mut publisher, id) = (
        node.client(),
        [Property::User((extension::MESSAGE_ID, "7"))],
    );
    assert_eq!(
        publisher.try_publish_at(AtLeastOnce, "t", "", &id).reason,
        INVALID
    );
    node.set_queue(json!({}));
    publisher.persist_with("t", "retry", &id);
    assert_eq!(node.contents("q"), ["retry"]);
}

#[test]
fn a_temporary_queue_takes_from_anyone_serves_its_creator_and_ends_with_it() {
    let node = Node::start();
    let (mut owner, mut other) = (node.durable("owner"), node.client());
    assert_eq!(
        owner.ask_for("$queue/replies", TEMPORARY).reason,
        Reason::GRANTED_QOS_1
    );
    other.persist("$queue/replies", "hello");
    assert_eq!(owner.message().text(), "hello");
    assert_eq!(
        other.ask_for("$queue/replies", ("", "")).reason,
        Reason::NOT_AUTHORIZED
    );
    other
        .ask_for("$queue/replies", TEMPORARY)
        .refuses(INVALID, "exists already");
    assert!(node.apply(json!({"queue": [{"name": "replies"}]})).is_err());
    assert_eq!(node.after_crash().queue("replies"), None);

    drop(owner);
    eventually(|| node.queue("replies").is_none());
    other
        .try_persist("$queue/replies", "")
        .refuses(INVALID, "no queue named");
    assert_eq!(node.durable("owner").settle_queues(), []);
}

#[test]
fn a_temporary_queue_needs_a_free_and_valid_name() {
    let node = Node::with_queue(json!({}));
    let mut client = node.client();
    client
        .ask_for("$queue/q", TEMPORARY)
        .refuses(INVALID, "exists already");
    client
        .ask_for("$queue/a;b", TEMPORARY)
        .refuses(INVALID, "cannot name a queue");
}

#[test]
fn deleting_a_queue_disconnects_its_consumers_and_a_new_one_starts_empty() {
    let node = Node::with_queue(json!({}));
    node.store("t", &["old"]);
    let mut consumer = node.consumer("q");
    consumer.message();
    node.runtime
        .block_on(node.broker.admin().delete_queue("q".into()))
        .unwrap();
    consumer.ends_with(Reason::ADMINISTRATIVE_ACTION, "deleted");
    assert_eq!(
        node.client().try_persist("t", "").reason,
        Reason::NO_MATCHING_SUBSCRIBERS
    );
    node.set_queue(json!({}));
    assert_eq!(node.status("q").messages, 0);
}
