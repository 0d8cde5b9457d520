//! A message on its way from a publisher to a subscriber.

use topicmesh_mqtt::Version::{V3, V5};
use topicmesh_mqtt::{Packet, Property, Reason};

use crate::client::{encode, hello, list, publication};
use crate::node::{Node, SHARDS};

/// Bytes that show any shift, loss or repetition.
fn pattern(length: usize) -> Vec<u8> {
    (0..length).map(|at| (at % 251) as u8).collect()
}

#[test]
fn either_version_reaches_either_version() {
    let node = Node::start();
    for (from, to) in [(V3, V3), (V3, V5), (V5, V3), (V5, V5)] {
        let mut subscriber = node.speaking(to);
        subscriber.subscribe("orders/+/placed");
        let mut publisher = node.speaking(from);
        publisher.publish("orders/beer/paid", "no");
        publisher.publish("orders/bière/placed", b"\0\xff");
        let message = subscriber.message();
        assert_eq!(message.topic, "orders/bière/placed");
        assert_eq!(message.payload, b"\0\xff");
    }
}

#[test]
fn properties_reach_mqtt_5_in_order_and_are_left_out_for_mqtt_3() {
    let properties = [
        Property::User(("k", "2")),
        Property::PayloadFormatIndicator(true),
        Property::MessageExpiryInterval(60),
        Property::ContentType("text/plain"),
        Property::ResponseTopic("answers/1"),
        Property::CorrelationData(b"\0\x01"),
        Property::User(("k", "1")),
    ];
    let node = Node::start();
    let (mut new, mut old) = (node.subscriber("a"), node.speaking(V3));
    old.subscribe("a");
    let mut publisher = node.client();
    publisher.publish_with("a", "with", &properties);
    publisher.publish("a", "without");
    assert_eq!(new.message().properties, list(&properties));
    assert_eq!(new.message().properties, list(&[]));
    assert_eq!(old.message().text(), "with");
}

#[test]
fn messages_of_every_size_reach_subscribers_on_every_shard_intact() {
    let node = Node::start();
    let mut subscribers: Vec<_> = (0..SHARDS).map(|_| node.subscriber("a")).collect();
    // Around the sizes at which a length field grows, or the broker changes how it buffers.
    let edges = [
        128,
        2 << 10,
        16 << 10,
        64 << 10,
        256 << 10,
        1 << 20,
        2 << 20,
    ];
    let sizes: Vec<_> = edges
        .iter()
        .flat_map(|edge| [edge - 5, edge - 4, 0, edge - 1, *edge])
        .collect();
    let (mut publisher, bytes) = (node.client(), pattern(2 << 20));
    for &size in &sizes {
        publisher.publish("a", &bytes[..size]);
    }
    for subscriber in &mut subscribers {
        for &size in &sizes {
            assert!(subscriber.message().payload == bytes[..size], "{size}");
        }
    }
}

#[test]
fn the_largest_default_message_passes() {
    let node = Node::start();
    let (mut subscriber, mut publisher) = (node.subscriber("a"), node.client());
    let payload = pattern(1 << 20).repeat(32);
    publisher.publish("a", &payload);
    publisher.publish("a", "after");
    assert!(subscriber.message().payload == payload);
    assert_eq!(subscriber.message().text(), "after");
}

#[test]
fn a_packet_may_be_split_at_any_byte() {
    let node = Node::start();
    let (mut subscriber, mut publisher) = (node.subscriber("#"), node.client());
    let payload = pattern(200);
    let packet = encode(Packet::Publish(publication("a/b", &payload)), V5);
    for at in 1..packet.len() {
        // The answer to the ping shows that the first part has been read on its own.
        publisher.send_bytes(&[&encode(Packet::PingReq, V5), &packet[..at]].concat());
        assert_eq!(publisher.receive(), Some(Packet::PingResp));
        publisher.send_bytes(&packet[at..]);
        assert_eq!(subscriber.message().payload, payload, "split at {at}");
    }
}

#[test]
fn half_sent_large_packets_of_many_publishers_do_not_mix() {
    let node = Node::start();
    let mut subscriber = node.subscriber("a");
    let mut halfway = Vec::new();
    for number in 1..=12 {
        let payload = vec![number; usize::from(number) * 100_003];
        let mut start = encode(Packet::Publish(publication("a", &payload)), V5);
        let (end, mut publisher) = (start.split_off(start.len() / 2), node.client());
        publisher.send_bytes(&start);
        halfway.push((publisher, end, payload));
    }
    for (mut publisher, end, payload) in halfway {
        publisher.send_bytes(&end);
        assert!(subscriber.message().payload == payload);
    }
}

#[test]
fn a_client_may_connect_publish_and_vanish_without_waiting() {
    let node = Node::start();
    let mut subscriber = node.subscriber("a");
    let packets = [
        Packet::Connect(hello("brief")),
        Packet::Publish(publication("a", b"last")),
    ];
    node.open()
        .send_bytes(&packets.map(|packet| encode(packet, V5)).concat());
    assert_eq!(subscriber.message().text(), "last");
}

#[test]
fn a_malformed_packet_closes_only_its_connection_after_what_came_before() {
    let node = Node::start();
    let mut subscriber = node.subscriber("#");
    for version in [V3, V5] {
        let mut publisher = node.speaking(version);
        let on = |topic| encode(Packet::Publish(publication(topic, b"")), version);
        publisher.send_bytes(&[on("before"), vec![0, 0], on("after")].concat());
        publisher.ends_with(Reason::MALFORMED_PACKET, "reserved packet type");
        assert_eq!(subscriber.topics(), ["before"]);
    }
    assert_eq!(node.broker.tally("PROTOCOL_VIOLATION"), 2);
}

#[test]
fn clients_cannot_publish_on_reserved_topics() {
    let node = Node::start();
    let mut subscriber = node.subscriber("$SYS/#");
    for topic in [
        "$LOG/INFO/x",
        "$LOG",
        "$SYS/client/reply-to",
        "$share/g/a",
        "$native/a",
        "$noexport/a",
    ] {
        let mut publisher = node.client();
        publisher.publish(topic, "");
        publisher.ends_with(Reason::NOT_AUTHORIZED, "may not publish");
    }
    assert_eq!(node.broker.tally("PUBLISH_DENIED"), 6);
    assert_eq!(subscriber.settle(), []);
}

#[test]
fn an_unknown_queue_is_refused_by_name() {
    let node = Node::start();
    for topic in ["$queue/audit", "$P2P/QUE/audit"] {
        let mut client = node.client();
        assert!(client.try_subscribe(topic).is_error());
        client.publish(topic, "");
        client.ends_with(
            Reason::IMPLEMENTATION_SPECIFIC_ERROR,
            "no queue named audit",
        );
    }
}
