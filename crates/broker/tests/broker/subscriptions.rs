//! Filters, overlap, identifiers and options.

use topicmesh_mqtt::Property::SubscriptionIdentifier;
use topicmesh_mqtt::{Packet, Reason, SubscribeOptions, Version};

use crate::client::{Client, Delivery};
use crate::node::Node;

pub fn no_local() -> SubscribeOptions {
    SubscribeOptions {
        no_local: true,
        ..SubscribeOptions::default()
    }
}

#[track_caller]
pub fn subscribe_as(client: &mut Client, filter: &str, id: u32) {
    let reason = client.subscribe_with(
        filter,
        SubscribeOptions::default(),
        &[SubscriptionIdentifier(id)],
    );
    assert_eq!(reason, Reason::SUCCESS);
}

pub fn ids_received(client: &mut Client) -> Vec<Vec<u32>> {
    client
        .settle()
        .iter()
        .map(Delivery::subscription_ids)
        .collect()
}

#[test]
fn each_syntax_has_its_own_wildcards() {
    let node = Node::start();
    let cases: [(&str, &[&str]); 8] = [
        ("a/#", &["a", "a/beer", "a/beer/x", "a/wine", "a/*"]),
        ("a/+", &["a/beer", "a/wine", "a/*"]),
        ("a/*", &["a/*"]),
        ("$native/a/>", &["a/beer", "a/beer/x", "a/wine", "a/*"]),
        ("$native/a/*", &["a/beer", "a/wine", "a/*"]),
        ("$native/a/be*", &["a/beer"]),
        ("$noexport/a/+/x", &["a/beer/x"]),
        ("$noexport/$native/*/w*", &["a/wine"]),
    ];
    let subscribers = cases.map(|(filter, _)| node.subscriber(filter));
    node.publish(&["a", "a/beer", "a/beer/x", "a/wine", "a/*", "b"]);
    for (mut subscriber, (filter, expected)) in subscribers.into_iter().zip(cases) {
        assert_eq!(subscriber.topics(), expected, "{filter}");
    }
}

#[test]
fn a_leading_wildcard_misses_dollar_topics() {
    let node = Node::start();
    let (mut broad, mut exact) = (node.client(), node.subscriber("$app/+"));
    for filter in ["#", "+/a", "$native/>", "$native/*/a"] {
        broad.subscribe(filter);
    }
    node.publish(&["$app/a"]);
    assert_eq!(exact.topics(), ["$app/a"]);
    assert_eq!(broad.settle(), []);
}

#[test]
fn overlapping_subscriptions_give_one_copy_with_every_identifier() {
    let node = Node::start();
    let (mut subscriber, mut other) = (node.subscriber("#"), node.client());
    for (filter, id) in [("a/b", 1), ("a/+", 2), ("$native/a/b*", 268_435_455)] {
        subscribe_as(&mut subscriber, filter, id);
        subscribe_as(&mut other, filter, 7);
    }
    node.publish(&["a/b", "a/b", "a/c", "z"]);
    let all = vec![1, 2, 268_435_455];
    assert_eq!(
        ids_received(&mut subscriber),
        [all.clone(), all, vec![2], vec![]]
    );
    assert_eq!(other.topics(), ["a/b", "a/b", "a/c"]);
}

#[test]
fn subscribing_again_replaces_the_identifier() {
    let node = Node::start();
    let mut subscriber = node.client();
    subscribe_as(&mut subscriber, "a", 1);
    subscribe_as(&mut subscriber, "a", 2);
    node.publish(&["a"]);
    assert_eq!(ids_received(&mut subscriber), [[2]]);
}

#[test]
fn no_local_leaves_out_own_messages_for_that_subscription_only() {
    let node = Node::start();
    let mut client = node.client();
    client.subscribe_with("a/+", no_local(), &[SubscriptionIdentifier(1)]);
    subscribe_as(&mut client, "a/echo", 2);
    client.publish("a/quiet", "");
    client.publish("a/echo", "");
    assert_eq!(ids_received(&mut client), [[2]]);
    node.publish(&["a/quiet"]);
    assert_eq!(ids_received(&mut client), [[1]]);
}

#[test]
fn unsubscribing_removes_that_subscription_and_says_if_there_was_none() {
    let node = Node::start();
    let (mut subscriber, mut other) = (node.subscriber("a/+"), node.subscriber("a/+"));
    subscriber.subscribe("a/b");
    assert_eq!(subscriber.unsubscribe("a/+"), Reason::SUCCESS);
    assert_eq!(
        subscriber.unsubscribe("a/+"),
        Reason::NO_SUBSCRIPTION_EXISTED
    );
    node.publish(&["a/b", "a/c"]);
    assert_eq!(subscriber.topics(), ["a/b"]);
    assert_eq!(other.topics(), ["a/b", "a/c"]);
}

#[test]
fn a_subscription_covers_exactly_what_is_sent_while_it_lasts() {
    let node = Node::start();
    let mut client = node.client();
    // Gathered first, so that the broker meets them all in one read.
    let mut script = Client::over(std::io::Cursor::new(Vec::new()));
    script.publish("a", "before");
    script.send_subscribe(&["a"], SubscribeOptions::default(), &[]);
    script.publish("a", "during");
    script.send_unsubscribe("a");
    script.publish("a", "after");
    client.send_bytes(script.stream.get_ref());
    assert!(matches!(client.receive(), Some(Packet::SubAck(_))));
    assert_eq!(client.message().text(), "during");
    assert!(matches!(client.receive(), Some(Packet::UnsubAck(_))));
    assert_eq!(client.settle(), []);
}

#[test]
fn each_filter_of_a_request_gets_its_own_answer() {
    let node = Node::start();
    for (version, refused) in [(Version::V3, 0x80), (Version::V5, 0x87)] {
        let mut client = node.speaking(version);
        client.send_subscribe(&["a", "$P2P/#", "b"], SubscribeOptions::default(), &[]);
        let Some(Packet::SubAck(suback)) = client.receive() else {
            panic!("expected SUBACK")
        };
        assert_eq!(suback.reasons, [0, refused, 0]);
        node.publish(&["a", "b"]);
        assert_eq!(client.topics(), ["a", "b"]);
    }
}

#[test]
fn a_newcomer_inherits_nothing_from_a_client_with_many_subscriptions() {
    let node = Node::start();
    let mut leaver = node.client();
    let filters: Vec<_> = (0..5000)
        .flat_map(|n| [format!("a/{n}"), format!("$share/g/b/{n}")])
        .collect();
    let filters: Vec<_> = filters.iter().map(String::as_str).collect();
    leaver.send_subscribe(&filters, SubscribeOptions::default(), &[]);
    assert!(matches!(leaver.receive(), Some(Packet::SubAck(ack)) if ack.reasons == [0; 10_000]));
    leaver.disconnect(Reason::SUCCESS);
    let mut newcomer = node.client();
    let topics: Vec<_> = filters
        .iter()
        .map(|filter| filter.trim_start_matches("$share/g/"))
        .collect();
    node.publish(&topics);
    assert_eq!(newcomer.settle(), []);
}
