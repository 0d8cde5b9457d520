//! QoS 1 and 2, retained messages and stored sessions, which the broker says that it lacks.

use std::num::NonZeroU16;

use topicmesh_mqtt::Version::{V3, V5};
use topicmesh_mqtt::{Connect, Packet, Property, Publish, QoS, Reason, SubscribeOptions, Will};

use crate::client::{hello, list, publication, will};
use crate::node::Node;

const REFUSALS: [(QoS, bool, Reason); 3] = [
    (QoS::AtLeastOnce, false, Reason::QOS_NOT_SUPPORTED),
    (QoS::ExactlyOnce, false, Reason::QOS_NOT_SUPPORTED),
    (QoS::AtMostOnce, true, Reason::RETAIN_NOT_SUPPORTED),
];

#[test]
fn connack_and_suback_promise_nothing_that_is_not_kept() {
    let node = Node::start();
    let (mut client, lasting) = (node.open(), list(&[Property::SessionExpiryInterval(60)]));
    let properties = client
        .greet(Connect {
            properties: lasting.as_properties(),
            ..hello("a")
        })
        .properties;
    assert_eq!(properties.maximum_qos(), Some(0));
    assert_eq!(properties.retain_available(), Some(false));
    assert_eq!(properties.session_expiry_interval(), Some(0));
    let options = SubscribeOptions {
        qos: QoS::ExactlyOnce,
        ..SubscribeOptions::default()
    };
    assert_eq!(client.subscribe_with("a", options, &[]), Reason::SUCCESS);
}

#[test]
fn such_a_message_is_neither_acknowledged_nor_delivered() {
    let node = Node::start();
    let mut subscriber = node.subscriber("a");
    for (qos, retain, reason) in REFUSALS {
        for version in [V3, V5] {
            let (mut publisher, id) = (node.speaking(version), NonZeroU16::new(qos as u16));
            publisher.send(Packet::Publish(Publish {
                qos,
                retain,
                id,
                ..publication("a", b"")
            }));
            publisher.ends_with(reason, "keeps no");
        }
    }
    assert_eq!(subscriber.settle(), []);
}

#[test]
fn such_a_will_is_refused() {
    let node = Node::start();
    for (qos, retain, reason) in REFUSALS {
        let will = Some(Will {
            qos,
            retain,
            ..will("a")
        });
        assert_eq!(
            node.open().greet(Connect { will, ..hello("") }).reason,
            reason
        );
    }
}

#[test]
fn a_session_is_never_present() {
    let node = Node::start();
    for version in [V3, V3, V5, V5] {
        let mut client = node.open();
        let connack = client.greet(Connect {
            version,
            clean_start: false,
            ..hello("a")
        });
        assert_eq!(
            (connack.reason, connack.session_present),
            (Reason::SUCCESS, false)
        );
        node.publish(&["a"]);
        assert_eq!(client.settle(), []);
        client.subscribe("a");
    }
}
