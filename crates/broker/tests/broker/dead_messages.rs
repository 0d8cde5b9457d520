//! Dead message queues and redrives.

use serde_json::{Value, json};
use topicmesh_broker::AdminError;
use topicmesh_mqtt::{Property, extension};
use topicmesh_resource::{DEAD_MESSAGE_QUEUE, Invalid, Redriven};

use crate::client::{Delivery, texts};
use crate::node::{Node, eventually};

/// `q` with these settings, whose dead message queue is `dead` with those.
fn with_dead_queue(mut queue: Value, mut dead: Value) -> Node {
    (queue["dead_message_queue"], dead["name"]) = ("dead".into(), "dead".into());
    let node = Node::with(json!({"queue": [dead]}));
    node.set_queue(queue);
    node
}

fn history(message: &Delivery) -> [Option<&str>; 3] {
    [
        extension::DEAD_REASON,
        extension::DEAD_QUEUE,
        extension::DELIVERY_COUNT,
    ]
    .map(|name| message.user_property(name))
}

#[test]
fn past_the_redelivery_limit_a_message_moves_with_its_reason_and_origin() {
    let node = with_dead_queue(json!({"max_redeliveries": 2}), json!({}));
    node.client().persist_tagged("t", "a", ("region", "eu"));
    let mut consumer = node.consumer("q");
    for _ in 0..3 {
        let message = consumer.message();
        consumer.fail(&message);
    }
    assert_eq!(consumer.settle_queues(), []);
    assert_eq!(node.status("q").dead_lettered, 1);

    let node = node.after_crash();
    assert_eq!(node.status("q").messages, 0);
    let dead = node.consumer("dead").message();
    assert_eq!(history(&dead), [Some("redelivery-limit"), Some("q"), None]);
    assert_eq!(
        (&*dead.topic, dead.text(), dead.user_property("region")),
        ("t", "a", Some("eu"))
    );
}

#[test]
fn a_message_that_keeps_killing_its_consumer_ends_in_the_default_dead_queue() {
    let mut node = Node::with_queue(json!({"max_redeliveries": 1}));
    node.store("t", &["poison"]);
    for _ in 0..2 {
        let mut consumer = node.consumer("q");
        consumer.message();
        node.dismiss(consumer, "q");
        node = node.restart();
    }
    assert_eq!(node.status("q").messages, 0);
    let dead = node.consumer(DEAD_MESSAGE_QUEUE).message();
    assert_eq!(history(&dead), [Some("redelivery-limit"), Some("q"), None]);
}

#[test]
fn an_expired_message_moves_to_a_named_dead_queue_and_loses_its_ttl() {
    let node = with_dead_queue(json!({"max_ttl": "10ms"}), json!({}));
    let mut undertaker = node.consumer("dead");
    node.client()
        .persist_with("t", "a", &[Property::MessageExpiryInterval(60)]);
    let dead = undertaker.message();
    assert_eq!(history(&dead), [Some("expired"), Some("q"), None]);
    assert_eq!(
        dead.properties.as_properties().message_expiry_interval(),
        None
    );
}

#[test]
fn a_message_too_large_for_its_consumer_is_rejected_rather_than_lost() {
    let node = Node::with_queue(json!({}));
    let large = "x".repeat(500);
    node.store("t", &[&large, "small"]);
    let mut consumer = node
        .client_with(&[Property::MaximumPacketSize(200)])
        .consuming("q");
    assert_eq!(consumer.message().text(), "small");
    eventually(|| node.contents(DEAD_MESSAGE_QUEUE) == [large.as_str()]);
}

#[test]
fn with_its_dead_queue_full_a_message_is_set_aside_and_jams_nothing() {
    let node = with_dead_queue(json!({}), json!({"max_messages": 1, "on_full": "discard"}));
    let mut monitor = node.subscriber("$LOG/WARN/SYSTEM/+/MESSAGE_SET_ASIDE");
    node.store("t", &["moved", "aside"]);
    node.reject_all("q");
    assert!(monitor.message().text().contains("queue q"));
    drop(monitor);

    let node = node.restart();
    assert_eq!(node.contents("dead"), ["moved"]);
    assert!(node.browse("q", None)[0].set_aside);
    node.store("t", &["next"]);
    let mut consumer = node.consumer("q");
    assert_eq!(texts(&consumer.settle_queues()), ["next"]);
    assert_eq!(node.redrive("q"), Redriven { moved: 1, left: 0 });
    assert_eq!(consumer.message().text(), "aside");
}

#[test]
fn a_message_rejected_in_the_last_resort_stays_there_and_is_redriven_once() {
    let node = Node::with_queue(json!({}));
    node.store("t", &["a"]);
    node.reject_all("q");
    node.reject_all(DEAD_MESSAGE_QUEUE);
    assert_eq!(node.status(DEAD_MESSAGE_QUEUE).set_aside, 1);
    assert_eq!(
        node.redrive(DEAD_MESSAGE_QUEUE),
        Redriven { moved: 1, left: 0 }
    );
    assert_eq!(node.contents("q"), ["a"]);
}

#[test]
fn a_message_that_dies_twice_is_still_redriven_to_its_first_queue() {
    let node = with_dead_queue(json!({}), json!({}));
    node.store("t", &["a"]);
    node.reject_all("q");
    node.reject_all("dead");
    assert_eq!(node.redrive(DEAD_MESSAGE_QUEUE).moved, 1);
    assert_eq!(node.contents("q"), ["a"]);
}

#[test]
fn a_redrive_sends_each_message_as_new_to_its_own_queue_only() {
    let queues = ["a", "b", "c"].map(|name| json!({"name": name, "subscriptions": ["t"]}));
    let node = Node::with(json!({"queue": queues}));
    let mut publisher = node.client();
    for id in ["1", "2"] {
        publisher.persist_tagged("t", id, (extension::MESSAGE_ID, id));
    }
    node.reject_all("a");
    node.reject_all("b");
    assert_eq!(
        node.redrive(DEAD_MESSAGE_QUEUE),
        Redriven { moved: 4, left: 0 }
    );

    let node = node.after_crash();
    assert_eq!(node.status(DEAD_MESSAGE_QUEUE).messages, 0);
    for queue in ["a", "b", "c"] {
        let messages = node.consumer(queue).settle_queues();
        assert_eq!(texts(&messages), ["1", "2"]);
        assert_eq!(history(&messages[0]), [None; 3]);
    }
}

#[test]
fn a_redrive_leaves_what_its_queue_cannot_take() {
    let node = Node::with_queue(json!({}));
    node.store("t", &["old"]);
    node.reject_all("q");
    node.store("t", &["new"]);
    let is_left = || node.redrive(DEAD_MESSAGE_QUEUE) == Redriven { moved: 0, left: 1 };
    for settings in [
        json!({"max_messages": 1}),
        json!({"ingress": false}),
        json!({"last_value": true}),
    ] {
        node.set_queue(settings);
        assert!(is_left());
        assert_eq!(node.contents("q"), ["new"]);
    }
    node.runtime
        .block_on(node.broker.admin().delete_queue("q".into()))
        .unwrap();
    assert!(is_left());
    assert_eq!(node.contents(DEAD_MESSAGE_QUEUE), ["old"]);
}

#[test]
fn a_missing_or_circular_dead_queue_is_refused_when_it_is_given() {
    let node = with_dead_queue(json!({}), json!({})).restart();
    for (name, dead, words) in [
        ("dead", "q", "dead -> q -> dead"),
        ("dead", "dead", "dead -> dead"),
        ("dead", "absent", "would not exist"),
    ] {
        let resources =
            json!({"queue": [{"name": "new"}, {"name": name, "dead_message_queue": dead}]});
        let refusal = node.apply(resources).unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
    assert_eq!(node.queue("new"), None);
    let delete = |name: &str| {
        node.runtime
            .block_on(node.broker.admin().delete_queue(name.into()))
    };
    assert!(matches!(
        delete("dead"),
        Err(AdminError::Invalid(Invalid::InUse { .. }))
    ));
    assert!(matches!(
        delete(DEAD_MESSAGE_QUEUE),
        Err(AdminError::Invalid(Invalid::Permanent))
    ));
}
