//! Each limit, from both sides.

use topicmesh_mqtt::Property::MaximumPacketSize;
use topicmesh_mqtt::{Reason, Version};

use crate::client::hello;
use crate::node::Node;

#[test]
fn connack_announces_the_limits() {
    let node =
        Node::limited(|limits| (limits.max_message_size, limits.max_topic_aliases) = (100_000, 7));
    let mut client = node.open();
    let properties = client.greet(hello("")).properties;
    assert_eq!(properties.topic_alias_maximum(), Some(7));
    assert!((104_096..120_000).contains(&properties.maximum_packet_size().unwrap()));
}

#[test]
fn a_payload_one_byte_over_the_limit_is_refused() {
    let node = Node::limited(|limits| limits.max_message_size = 1000);
    let mut subscriber = node.subscriber("#");
    for version in [Version::V3, Version::V5] {
        let mut publisher = node.speaking(version);
        publisher.publish("fits", [0; 1000]);
        publisher.publish("over", [0; 1001]);
        publisher.ends_with(
            Reason::PACKET_TOO_LARGE,
            "1001 bytes is over the limit of 1000",
        );
        assert_eq!(subscriber.topics(), ["fits"]);
    }
    assert_eq!(node.broker.tally("MESSAGE_TOO_LARGE"), 2);
}

#[test]
fn an_oversized_packet_is_refused_from_its_header_alone() {
    let node = Node::start();
    let (mut client, mut stranger) = (node.client(), node.open());
    client.send_bytes(&[0x30, 0xff, 0xff, 0xff, 0x7f]);
    client.ends_with(Reason::PACKET_TOO_LARGE, "limit");
    stranger.send_bytes(&[0x10, 0x80, 0x80, 0x40]);
    assert_eq!(stranger.receive(), None);
    assert_eq!(node.broker.tally("MESSAGE_TOO_LARGE"), 2);
}

#[test]
fn a_sender_that_is_still_writing_an_oversized_packet_learns_the_reason() {
    let node = Node::limited(|limits| limits.max_message_size = 1000);
    let mut publisher = node.client();
    publisher.publish("a", vec![0; 16 << 20]);
    publisher.ends_with(Reason::PACKET_TOO_LARGE, "limit");
}

#[test]
fn topics_and_filters_have_at_most_4096_bytes_and_128_levels() {
    let node = Node::start();
    for (most, limit) in [("x".repeat(4096), "4096"), ("/".repeat(127), "128")] {
        let (mut client, over) = (node.subscriber(&most), format!("{most}/"));
        assert_eq!(client.try_subscribe(&over), Reason::TOPIC_FILTER_INVALID);
        client.publish(&most, "");
        assert_eq!(client.message().topic, most);
        client.publish(&over, "");
        client.ends_with(Reason::TOPIC_NAME_INVALID, limit);
    }
}

#[test]
fn a_client_id_has_at_most_1024_bytes() {
    let node = Node::start();
    assert_eq!(node.connect(hello(&"x".repeat(1024))).settle(), []);
    assert_eq!(
        node.open().greet(hello(&"x".repeat(1025))).reason,
        Reason::CLIENT_IDENTIFIER_NOT_VALID
    );
}

#[test]
fn the_subscription_limit_counts_shares_and_not_replacements() {
    let node = Node::limited(|limits| limits.max_subscriptions = 2);
    let mut client = node.client();
    for filter in ["a", "$share/g/b", "a", "$share/g/b"] {
        client.subscribe(filter);
    }
    for filter in ["c", "$share/g/c"] {
        assert_eq!(client.try_subscribe(filter), Reason::QUOTA_EXCEEDED);
    }
    node.publish(&["a", "b", "c"]);
    assert_eq!(client.topics(), ["a", "b"]);
    client.unsubscribe("a");
    client.subscribe("c");
}

#[test]
fn a_message_over_a_subscribers_maximum_packet_size_misses_only_that_subscriber() {
    let node = Node::start();
    let (mut small, mut other) = (
        node.client_with(&[MaximumPacketSize(100)]),
        node.subscriber("+"),
    );
    small.subscribe("+");
    let mut publisher = node.client();
    // Six bytes of each packet are not payload.
    for (topic, size) in [("a", 94), ("b", 95), ("c", 0)] {
        publisher.publish(topic, vec![0; size]);
    }
    publisher.settle();
    assert_eq!(small.topics(), ["a", "c"]);
    assert_eq!(other.topics(), ["a", "b", "c"]);
    assert_eq!(node.broker.tally("DROPPED_TOO_LARGE"), 1);
}
