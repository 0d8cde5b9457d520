//! A second connection with the same client id.

use topicmesh_mqtt::{Connect, Packet, Reason, Version};

use crate::client::{encode, hello, publication, will};
use crate::node::{Node, SHARDS};
use crate::wills::with_will;

#[test]
fn the_earlier_connection_is_told_and_its_subscriptions_end() {
    let node = Node::start();
    for version in [Version::V3, Version::V5] {
        let mut earlier = node.connect(Connect {
            version,
            ..hello("same")
        });
        earlier.subscribe("a");
        let mut later = node.connect(hello("same"));
        earlier.ends_with(Reason::SESSION_TAKEN_OVER, "took over");
        node.publish(&["a"]);
        assert_eq!(later.settle(), []);
    }
}

#[test]
fn last_messages_then_the_will_come_before_the_successors_first_message() {
    let node = Node::start();
    let mut watcher = node.subscriber("#");
    let on = |topic| encode(Packet::Publish(publication(topic, b"")), Version::V5);
    // Each gap puts the successor on another shard, the last on the same one.
    for gap in 0..SHARDS {
        let name = format!("device-{gap}");
        let mut earlier = node.connect(with_will(&name));
        let _between: Vec<_> = (0..gap).map(|_| node.client()).collect();
        let mut later = node.open();
        earlier.send_bytes(&on("last").repeat(1000));
        later.send_bytes(
            &[
                encode(Packet::Connect(hello(&name)), Version::V5),
                on("first"),
            ]
            .concat(),
        );
        assert_eq!(later.connack().reason, Reason::SUCCESS);
        later.settle();
        assert_eq!(
            watcher.topics(),
            [vec!["last"; 1000], vec!["will", "first"]].concat()
        );
    }
}

#[test]
fn of_many_at_once_exactly_one_stays() {
    let node = Node::start();
    let mut rivals: Vec<_> = (0..20).map(|_| node.open()).collect();
    for rival in &mut rivals {
        rival.send(Packet::Connect(hello("same")));
    }
    for rival in &mut rivals {
        assert_eq!(rival.connack().reason, Reason::SUCCESS);
    }
    rivals.retain_mut(|rival| {
        rival.send(Packet::PingReq);
        rival.receive() == Some(Packet::PingResp)
    });
    assert_eq!(rivals.len(), 1);
    assert_eq!(node.broker.tally("SESSION_TAKEN_OVER"), 19);
}

#[test]
fn an_earlier_connection_that_does_not_read_holds_nobody_up() {
    let node = Node::start();
    let (mut stalled, mut publisher) = (node.connect(hello("same")), node.client());
    stalled.subscribe("a");
    publisher.publish("a", vec![0; 16 << 20]);
    publisher.settle();
    assert_eq!(node.connect(hello("same")).settle(), []);
}

#[test]
fn a_refused_connection_takes_nothing_over() {
    let node = Node::start();
    let mut earlier = node.connect(hello("same"));
    let forged = Connect {
        will: Some(will("$LOG/x")),
        ..hello("same")
    };
    assert_eq!(node.open().greet(forged).reason, Reason::NOT_AUTHORIZED);
    assert_eq!(earlier.settle(), []);
}
