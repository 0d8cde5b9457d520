//! QoS 1 and 2 between connected clients.

use topicmesh_mqtt::AckKind::{PubAck, PubComp, PubRec, PubRel};
use topicmesh_mqtt::QoS::{AtLeastOnce, AtMostOnce, ExactlyOnce};
use topicmesh_mqtt::Version::{V3, V5};
use topicmesh_mqtt::{Packet, Property, Reason, extension};

use crate::client::{Client, Delivery, at, texts};
use crate::node::Node;

/// A clean client, and one with a stored session.
fn both_kinds(node: &Node, property: Property<'_>) -> [Client; 2] {
    [
        node.client_with(&[property]),
        node.resume("stored", &[property, Property::SessionExpiryInterval(600)]),
    ]
}

#[track_caller]
pub fn only(messages: Vec<Delivery>) -> Delivery {
    let [message] = messages.try_into().expect("exactly one message");
    message
}

#[test]
fn a_message_goes_at_the_lower_of_its_own_qos_and_the_subscriptions() {
    let node = Node::start();
    let mut publisher = node.client();
    for mut subscriber in [node.speaking(V3), node.speaking(V5), node.durable("stored")] {
        for granted in [ExactlyOnce, AtLeastOnce, AtMostOnce] {
            subscriber.subscribe_at("a", granted);
            publisher.publish("a", "");
            assert_eq!(only(subscriber.take(1)).qos, AtMostOnce);
            for sent in [AtLeastOnce, ExactlyOnce] {
                assert_eq!(
                    publisher.try_publish_at(sent, "a", "", &[]).reason,
                    Reason::SUCCESS
                );
                let message = only(subscriber.take(1));
                assert_eq!((message.qos, message.duplicate), (sent.min(granted), false));
            }
        }
    }
}

#[test]
fn overlapping_subscriptions_give_one_copy_at_the_highest_qos_with_every_identifier() {
    let node = Node::start();
    for mut subscriber in both_kinds(&node, Property::ReceiveMaximum(10)) {
        for (filter, qos, id) in [
            ("a/b", AtMostOnce, 1),
            ("a/+", ExactlyOnce, 2),
            ("#", AtLeastOnce, 3),
        ] {
            subscriber.subscribe_with(filter, at(qos), &[Property::SubscriptionIdentifier(id)]);
        }
        node.client().try_publish_at(ExactlyOnce, "a/b", "", &[]);
        let message = only(subscriber.settle_queues());
        assert_eq!(
            (message.qos, message.subscription_ids()),
            (ExactlyOnce, vec![1, 2, 3])
        );
    }
}

#[test]
fn puback_says_when_nobody_is_subscribed() {
    let node = Node::start();
    let answer = node.client().try_publish_at(AtLeastOnce, "a", "", &[]);
    assert_eq!(answer.reason, Reason::NO_MATCHING_SUBSCRIBERS);
}

#[test]
fn stored_direct_and_refused_publishes_are_answered_in_order() {
    let node = Node::start();
    node.durable("away").subscribe_at("stored", AtLeastOnce);
    let (_subscriber, mut publisher) = (node.subscriber("direct"), node.client());
    let kinds = [
        ("stored", Reason::SUCCESS),
        ("direct", Reason::SUCCESS),
        ("$SYS/forged", Reason::NOT_AUTHORIZED),
        ("$queue/missing", Reason::IMPLEMENTATION_SPECIFIC_ERROR),
    ];
    let sent = kinds.repeat(50).into_iter();
    let sent = sent.map(|(topic, reason)| (publisher.send_at(AtLeastOnce, topic, "", &[]), reason));
    for (id, reason) in Vec::from_iter(sent) {
        assert_eq!(publisher.answer(PubAck, id).reason, reason);
    }
}

#[test]
fn the_dead_message_queue_is_refused_to_publishers_as_what_it_is() {
    let node = Node::start();
    let answer = node
        .client()
        .try_publish_at(AtLeastOnce, "$queue/%23DEAD_MSG_QUEUE", "", &[]);
    assert_eq!(answer.reason, Reason::NOT_AUTHORIZED);
    assert!(answer.text.contains("only the broker"), "{answer:?}");
}

#[test]
fn receive_maximum_counts_a_message_until_its_last_acknowledgement() {
    let node = Node::start();
    for mut subscriber in both_kinds(&node, Property::ReceiveMaximum(2)) {
        subscriber.subscribe_at("a", ExactlyOnce);
        let mut publisher = node.client();
        for (qos, text) in [
            (ExactlyOnce, "1"),
            (AtLeastOnce, "2"),
            (AtLeastOnce, "3"),
            (AtLeastOnce, "4"),
        ] {
            publisher.try_publish_at(qos, "a", text, &[]);
        }
        publisher.settle_queues();
        let held = subscriber.settle_queues();
        assert_eq!(texts(&held), ["1", "2"]);
        let first = held[0].id.unwrap();
        subscriber.send_ack(PubRec, first, Reason::SUCCESS);
        subscriber.answer(PubRel, first);
        assert_eq!(subscriber.settle_queues(), []);
        subscriber.send_ack(PubComp, first, Reason::SUCCESS);
        assert_eq!(texts(&subscriber.settle_queues()), ["3"]);
        subscriber.accept(&held[1]);
        assert_eq!(texts(&subscriber.settle_queues()), ["4"]);
    }
}

#[test]
fn a_message_that_a_subscriber_refuses_frees_its_credit_and_is_not_sent_again() {
    let node = Node::start();
    for mut subscriber in both_kinds(&node, Property::ReceiveMaximum(1)) {
        subscriber.subscribe_at("a", ExactlyOnce);
        for (qos, kind) in [
            (AtLeastOnce, PubAck),
            (ExactlyOnce, PubRec),
            (AtLeastOnce, PubAck),
        ] {
            node.client().try_publish_at(qos, "a", "", &[]);
            let message = subscriber.message();
            assert_eq!((message.qos, message.duplicate), (qos, false));
            subscriber.send_ack(kind, message.id.unwrap(), Reason::UNSPECIFIED_ERROR);
        }
        assert_eq!(subscriber.settle_queues(), []);
    }
}

#[test]
fn a_message_that_is_too_large_for_a_subscriber_holds_up_no_other() {
    let node = Node::start();
    for mut subscriber in both_kinds(&node, Property::MaximumPacketSize(100)) {
        subscriber.subscribe_at("a", ExactlyOnce);
        let mut publisher = node.client();
        publisher.try_publish_at(ExactlyOnce, "a", [0; 100], &[]);
        publisher.persist("a", "small");
        assert_eq!(texts(&subscriber.take(1)), ["small"]);
        subscriber.disconnect(Reason::SUCCESS);
    }
    assert_eq!(node.durable("stored").settle_queues(), []);
    assert_eq!(node.broker.tally("DROPPED_TOO_LARGE"), 2);
}

#[test]
fn an_acknowledgement_of_the_wrong_kind_is_a_protocol_error() {
    let node = Node::start();
    let mut subscriber = node.client();
    subscriber.subscribe_at("a", AtLeastOnce);
    node.client().persist("a", "");
    let id = subscriber.message().id.unwrap();
    subscriber.send_ack(PubRec, id, Reason::SUCCESS);
    subscriber.ends_with(Reason::PROTOCOL_ERROR, "does not suit");
}

#[test]
fn a_retry_with_the_same_topic_and_id_is_stored_once_even_across_a_crash() {
    let node = Node::start();
    node.durable("reader").subscribe_at("+", AtLeastOnce);
    let id = |id| [Property::User((extension::MESSAGE_ID, id))];
    let mut publisher = node.client();
    publisher.persist_with("a", "first", &id("1"));
    publisher.persist_with("a", "retry", &id("1"));

    let node = node.after_crash();
    let (mut publisher, mut direct) = (node.client(), node.subscriber("a"));
    publisher.persist_with("a", "retry", &id("1"));
    publisher.persist_with("b", "other topic", &id("1"));
    publisher.persist_with("a", "other id", &id("2"));
    assert_eq!(
        texts(&node.durable("reader").settle_queues()),
        ["first", "other topic", "other id"]
    );
    assert_eq!(texts(&direct.settle_queues()), ["other id"]);
}

#[test]
fn a_refused_publish_leaves_its_id_free_for_the_retry() {
    let node = Node::limited(|limits| {
        (limits.max_session_size, limits.full_session) =
            (1000, topicmesh_broker::FullSession::Reject);
    });
    let (mut reader, mut publisher) = (node.durable("reader"), node.client());
    reader.subscribe_at("a", AtLeastOnce);
    let id = [Property::User((extension::MESSAGE_ID, "1"))];
    publisher.persist("a", [0; 600]);
    let refusal = publisher.try_publish_at(ExactlyOnce, "a", [1; 600], &id);
    assert_eq!(refusal.reason, Reason::QUOTA_EXCEEDED);
    reader.take(1);
    reader.settle_queues();
    publisher.persist_with("a", [1; 600], &id);
    assert!(matches!(reader.receive(), Some(Packet::Publish(retry)) if retry.payload == [1; 600]));
}
