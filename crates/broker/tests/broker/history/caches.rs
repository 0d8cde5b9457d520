//! What a cache keeps, and what happens when it is full.

use serde_json::json;
use topicmesh_mqtt::QoS::{AtLeastOnce, AtMostOnce};
use topicmesh_mqtt::{Reason, Version};
use topicmesh_resource::Source;

use super::pairs;
use crate::node::{Node, eventually};

/// Publishes three versions of two trades, and returns what a late joiner of their book gets.
fn trades(id: fn(&str, u8) -> String) -> Vec<String> {
    let node = Node::with(json!({"cache": [{"topics": ["Trade/>"]}]}));
    let mut venue = node.client();
    for (book, trade, version) in [
        ("b1", "12345", 1),
        ("b1", "777", 1),
        ("b2", "9", 1),
        ("b1", "12345", 2),
    ] {
        venue.persist(
            &format!("Trade/lse/{book}/{}", id(trade, version)),
            format!("v{version}"),
        );
    }
    let mut late = node.client().joining("Trade/lse/b1/+", AtLeastOnce);
    let mut seen = late.catch_up();
    venue.persist(&format!("Trade/lse/b1/{}", id("777", 2)), "v2");
    seen.extend(late.take(1));
    pairs(&seen)
        .iter()
        .map(|it| it.replace("Trade/lse/b1/", ""))
        .collect()
}

#[test]
fn a_constant_trade_id_gives_a_late_joiner_the_current_state() {
    assert_eq!(
        trades(|trade, _| trade.into()),
        ["777=v1", "12345=v2", "777=v2"]
    );
}

#[test]
fn a_versioned_trade_id_gives_a_late_joiner_every_version() {
    assert_eq!(
        trades(|trade, version| format!("{trade}.{version}")),
        ["12345.1=v1", "777.1=v1", "12345.2=v2", "777.2=v2"]
    );
}

#[test]
fn the_newest_messages_are_kept_flagged_or_not_and_only_a_retained_empty_one_deletes() {
    let node = Node::with_cache(json!({"depth": 2}));
    let mut publisher = node.client();
    publisher.retain("c/a", "1");
    publisher.publish("c/a", "2");
    publisher.persist("c/a", "3");
    publisher.persist("c/b", "");
    publisher.persist("elsewhere", "1");
    assert_eq!(node.values(), ["c/a=2", "c/a=3", "c/b="]);
    assert_eq!(
        pairs(&node.client().joining("#", AtMostOnce).catch_up()),
        node.values()
    );
    publisher.retain("c/a", "");
    assert_eq!(node.values(), ["c/b="]);
}

#[test]
fn acknowledged_values_and_deletions_survive_a_crash() {
    let node = Node::with_cache(json!({}));
    let mut publisher = node.client();
    publisher.pour(AtLeastOnce, [("c/a", 1), ("c/b", 1), ("c/a", 2)]);
    publisher.retain("r", "1");
    publisher.retain("c/b", "");
    let crashed = node.after_crash();
    drop(publisher);
    for node in [crashed, node.restart()] {
        let mut late = node.subscriber("#");
        assert_eq!(pairs(&late.take(2)), ["c/a=2", "r=1"]);
        node.store("c/a", &["3"]);
        assert_eq!(node.values(), ["c/a=3", "r=1"]);
    }
}

#[test]
fn subscribers_see_a_deletion_live_or_when_they_return() {
    let node = Node::with_cache(json!({}));
    node.client()
        .pour(AtLeastOnce, [("c/a/1", 1), ("c/a/2", 1), ("c/b", 1)]);
    let [mut live, mut away] =
        [node.client(), node.durable("away")].map(|it| it.joining("c/#", AtLeastOnce));
    assert_eq!((live.catch_up().len(), away.catch_up().len()), (3, 3));
    away.disconnect(Reason::SUCCESS);
    assert_eq!(
        node.delete_values(&node.broker.admin(), "c/a/*")
            .unwrap()
            .deleted,
        2
    );
    assert_eq!(node.after_crash().values(), ["c/b=1"]);
    for mut reader in [live, node.durable("away")] {
        assert_eq!(pairs(&reader.take(2)), ["c/a/1=", "c/a/2="]);
    }
}

#[test]
fn a_deletion_of_many_topics_gets_them_all() {
    let node = Node::with_cache(json!({}));
    node.client()
        .pour(AtMostOnce, (0..10_000).map(|n| (format!("c/{n}"), n)));
    assert_eq!(node.values().len(), 10_000);
    assert_eq!(
        node.delete_values(&node.broker.admin(), ">")
            .unwrap()
            .deleted,
        10_000
    );
    assert_eq!(
        (node.status("#cache/c").messages, node.values()),
        (0, vec![])
    );
}

#[test]
fn a_full_cache_refuses_new_topics_and_goes_on_with_the_rest() {
    let node = Node::with_cache(json!({"max_values": 2}));
    let (mut reader, mut publisher) = (node.subscriber("c/#"), node.client());
    publisher.pour(AtLeastOnce, [("c/1", "a"), ("c/2", "a")]);
    publisher
        .try_persist("c/3", "refused")
        .refuses(Reason::QUOTA_EXCEEDED, "#cache/c is full");
    let mut old = node.speaking(Version::V3);
    old.send_at(AtLeastOnce, "c/3", "refused", &[]);
    assert_eq!(old.receive(), None);
    publisher.publish("c/3", "direct");
    publisher.persist("c/1", "b");
    assert_eq!(
        pairs(&reader.take(4)),
        ["c/1=a", "c/2=a", "c/3=direct", "c/1=b"]
    );
    assert_eq!(node.values(), ["c/1=b", "c/2=a"]);
    assert_eq!(
        ["CACHE_FULL", "MESSAGE_DISCARDED"].map(|it| node.broker.tally(it)),
        [2, 1]
    );
    publisher.retain("c/2", "");
    publisher.persist("c/3", "fits");
}

#[test]
fn a_direct_value_that_does_not_fit_leaves_no_stale_one() {
    let node = Node::with_cache(json!({"max_size": 1000}));
    let (mut publisher, large) = (node.client(), "x".repeat(2000));
    publisher.persist("c/a", "old");
    publisher
        .try_persist("c/a", &large)
        .refuses(Reason::QUOTA_EXCEEDED, "full");
    assert_eq!(node.values(), ["c/a=old"]);
    publisher.pour(AtMostOnce, [("c/a", &large)]);
    assert_eq!(node.after_crash().values(), [""; 0]);
}

#[test]
fn a_topic_for_each_order_is_bounded_by_the_quota_and_freed_by_the_ttl() {
    let node = Node::with_cache(json!({"max_size": "64 KiB"}));
    let mut publisher = node.client();
    publisher.pour(
        AtMostOnce,
        (0..10_000).map(|n| (format!("c/order/{n:05}"), "placed")),
    );
    let status = node.status("#cache/c");
    assert!((60 << 10..=64 << 10).contains(&status.bytes), "{status:?}");
    assert_eq!(
        status.messages + node.broker.tally("MESSAGE_DISCARDED"),
        10_000
    );
    publisher
        .try_persist("c/order/10000", "placed")
        .refuses(Reason::QUOTA_EXCEEDED, "full");
    node.apply(
        json!({"cache": [{"name": "c", "topics": ["c/>"], "max_size": "64 KiB", "ttl": "50ms"}]}),
    )
    .unwrap();
    eventually(|| node.status("#cache/c").bytes == 0);
    publisher.persist("c/order/10000", "placed");
}

#[test]
fn a_million_overwrites_take_the_room_of_one() {
    let node = Node::with_cache(json!({"max_size": 1000}));
    let mut publisher = node.client();
    publisher.pour(AtMostOnce, [("c/a", 1_000_000)]);
    let bytes = node.status("#cache/c").bytes;
    publisher.pour(AtMostOnce, (1_000_001..=2_000_000).map(|n| ("c/a", n)));
    assert_eq!(
        (node.status("#cache/c").bytes, node.values()),
        (bytes, vec!["c/a=2000000".into()])
    );
    assert_eq!(node.broker.tally("MESSAGE_DISCARDED"), 0);
}

#[test]
fn a_cache_that_has_left_the_file_works_on_until_it_is_pruned() {
    let node = Node::start();
    let apply = |resources, prune| {
        let (admin, resources) = (
            node.broker.admin(),
            serde_json::from_value(resources).unwrap(),
        );
        node.runtime
            .block_on(admin.apply(resources, Source::File, prune, false))
            .unwrap();
    };
    apply(json!({"cache": [{"topics": ["c/>", "c/a"]}]}), false);
    node.store("c/a", &["1"]);
    apply(json!({}), false);
    node.store("c/a", &["2"]);
    assert_eq!(node.values(), ["c/a=2"]);
    apply(json!({}), true);
    node.store("c/a", &["3"]);
    assert_eq!(node.values(), [""; 0]);
}
