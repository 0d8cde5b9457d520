//! When a will is published, and when it is not.

use topicmesh_mqtt::{Connect, Property, Reason, Version, Will};

use crate::client::{hello, list, will};
use crate::node::Node;

pub fn with_will(client_id: &str) -> Connect<'_> {
    Connect {
        will: Some(will("will")),
        ..hello(client_id)
    }
}

#[test]
fn a_lost_connection_leaves_its_will_after_its_last_message() {
    let node = Node::start();
    let mut watcher = node.subscriber("#");
    for version in [Version::V3, Version::V5] {
        node.connect(Connect {
            version,
            ..with_will("")
        })
        .publish("last", "");
        assert_eq!(watcher.message().topic, "last");
        assert_eq!(watcher.message().text(), "gone");
    }
}

#[test]
fn a_will_keeps_its_properties_and_waits_no_longer_than_the_session() {
    let node = Node::start();
    let mut watcher = node.subscriber("will");
    let kept = [
        Property::ContentType("text/plain"),
        Property::User(("k", "v")),
    ];
    let sent = list(&[Property::WillDelayInterval(3600), kept[0], kept[1]]);
    let will = Some(Will {
        properties: sent.as_properties(),
        ..will("will")
    });
    drop(node.connect(Connect { will, ..hello("") }));
    assert_eq!(watcher.message().properties, list(&kept));
}

#[test]
fn only_a_normal_disconnect_withdraws_the_will() {
    let node = Node::start();
    let mut watcher = node.subscriber("will");
    for version in [Version::V3, Version::V5] {
        node.connect(Connect {
            version,
            ..with_will("")
        })
        .disconnect(Reason::SUCCESS);
    }
    assert_eq!(watcher.settle(), []);
    node.connect(with_will(""))
        .disconnect(Reason::DISCONNECT_WITH_WILL);
    assert_eq!(watcher.topics(), ["will"]);
}

#[test]
fn a_protocol_error_publishes_the_will() {
    let node = Node::start();
    let (mut watcher, mut client) = (node.subscriber("will"), node.connect(with_will("")));
    client.publish("a/+", "");
    client.ends_with(Reason::MALFORMED_PACKET, "subscriptions only");
    assert_eq!(watcher.topics(), ["will"]);
}

#[test]
fn a_missed_keep_alive_publishes_the_will() {
    let node = Node::start();
    let mut watcher = node.subscriber("will");
    let _silent = node.connect(Connect {
        keep_alive: 1,
        ..with_will("")
    });
    assert_eq!(watcher.message().text(), "gone");
}

#[test]
fn a_refused_connection_leaves_no_will() {
    let node = Node::start();
    let (mut watcher, mut refused) = (node.subscriber("will"), node.open());
    assert!(
        refused
            .greet(with_will(&"x".repeat(2000)))
            .reason
            .is_error()
    );
    assert_eq!(refused.receive(), None);
    assert_eq!(watcher.settle(), []);
}

#[test]
fn a_will_that_could_not_be_published_is_refused_at_once() {
    let node = Node::limited(|limits| limits.max_message_size = 4);
    let large = Will {
        payload: b"large",
        ..will("a")
    };
    for (will, reason) in [
        (will("$LOG/INFO/forged"), Reason::NOT_AUTHORIZED),
        (will("a/#"), Reason::MALFORMED_PACKET),
        (large, Reason::PACKET_TOO_LARGE),
    ] {
        assert_eq!(
            node.open()
                .greet(Connect {
                    will: Some(will),
                    ..hello("")
                })
                .reason,
            reason
        );
    }
}
