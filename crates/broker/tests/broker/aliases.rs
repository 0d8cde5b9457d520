//! Topic aliases, from publishers and to subscribers.

use std::collections::HashMap;
use std::thread;

use topicmesh_mqtt::Property::{TopicAlias, TopicAliasMaximum};
use topicmesh_mqtt::Reason;

use crate::node::{Node, SHARDS};

#[test]
fn a_publisher_sets_uses_and_resets_aliases_of_its_own() {
    let node = Node::start();
    let (mut subscriber, mut publisher, mut other) =
        (node.subscriber("#"), node.client(), node.client());
    for (topic, alias) in [("a", 1), ("b", 256), ("", 1), ("c", 1), ("", 1), ("", 256)] {
        publisher.publish_with(topic, "", &[TopicAlias(alias)]);
    }
    publisher.settle();
    other.publish_with("", "", &[TopicAlias(1)]);
    other.ends_with(Reason::PROTOCOL_ERROR, "before it is set");
    assert_eq!(subscriber.topics(), ["a", "b", "a", "c", "c", "b"]);
}

#[test]
fn an_alias_outside_the_announced_range_ends_the_connection() {
    let node = Node::limited(|limits| limits.max_topic_aliases = 2);
    for alias in [0, 3] {
        let mut publisher = node.client();
        publisher.publish_with("a", "", &[TopicAlias(alias)]);
        publisher.ends_with(Reason::TOPIC_ALIAS_INVALID, "alias");
    }
}

#[test]
fn only_a_subscriber_that_offers_aliases_gets_them() {
    let node = Node::start();
    let (mut offering, mut plain) = (
        node.client_with(&[TopicAliasMaximum(4)]),
        node.subscriber("#"),
    );
    offering.subscribe("#");
    node.publish(&["a", "b", "a", "b"]);
    assert_eq!(offering.topics(), ["a", "b", "", ""]);
    assert_eq!(plain.topics(), ["a", "b", "a", "b"]);
}

#[test]
fn aliases_stay_right_while_every_shard_reassigns_them() {
    const EACH: usize = 3000;
    let node = Node::start();
    let mut subscriber = node.client_with(&[TopicAliasMaximum(4)]);
    subscriber.subscribe("#");
    thread::scope(|scope| {
        for _ in 0..SHARDS {
            let mut publisher = node.client();
            scope.spawn(move || {
                for number in 0..EACH {
                    let topic = format!("t/{}", number * number % 11);
                    publisher.publish(&topic, &topic);
                }
                publisher.settle();
            });
        }
        let mut known = HashMap::new();
        for _ in 0..SHARDS * EACH {
            let message = subscriber.message();
            let alias = message.properties.as_properties().topic_alias().unwrap();
            assert!((1..=4).contains(&alias));
            if !message.topic.is_empty() {
                known.insert(alias, message.topic.clone());
            }
            assert_eq!(known[&alias], message.text());
        }
    });
}
