//! Retained messages, which the broker says that it lacks.

use std::num::NonZeroU16;

use topicmesh_mqtt::QoS::{AtLeastOnce, AtMostOnce, ExactlyOnce};
use topicmesh_mqtt::Version::{V3, V5};
use topicmesh_mqtt::{Connect, Packet, Publish, Reason, Will};

use crate::client::{hello, publication, will};
use crate::node::Node;

#[test]
fn connack_says_that_only_retaining_is_missing() {
    let node = Node::start();
    let mut client = node.open();
    let properties = client.greet(hello("a")).properties;
    assert_eq!(properties.retain_available(), Some(false));
    assert_eq!(properties.maximum_qos(), None);
}

#[test]
fn a_retained_message_is_neither_acknowledged_nor_delivered() {
    let node = Node::start();
    let mut subscriber = node.subscriber("a");
    for qos in [AtMostOnce, AtLeastOnce, ExactlyOnce] {
        for version in [V3, V5] {
            let (mut publisher, id) = (node.speaking(version), NonZeroU16::new(qos as u16));
            publisher.send(Packet::Publish(Publish {
                qos,
                retain: true,
                id,
                ..publication("a", b"")
            }));
            publisher.ends_with(Reason::RETAIN_NOT_SUPPORTED, "keeps no");
        }
    }
    assert_eq!(subscriber.settle(), []);
}

#[test]
fn a_retained_will_is_refused() {
    let node = Node::start();
    let will = Some(Will {
        retain: true,
        ..will("a")
    });
    assert_eq!(
        node.open().greet(Connect { will, ..hello("") }).reason,
        Reason::RETAIN_NOT_SUPPORTED
    );
}
