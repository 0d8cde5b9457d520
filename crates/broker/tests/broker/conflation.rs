//! Subscribers that want only the newest value of each topic.

use std::collections::{HashMap, HashSet};
use std::thread;
use std::time::{Duration, Instant};

use topicmesh_broker::SlowSubscriber;
use topicmesh_mqtt::extension::{CAUGHT_UP, CONFLATE};
use topicmesh_mqtt::{Packet, Property, Publish, QoS, Reason, SubscribeOptions};

use crate::client::{Client, at, publication, texts};
use crate::node::{Node, eventually};

const MIB: usize = 1 << 20;
/// No test lasts this long, so what is held stays held.
const NEVER: &str = "1h";

impl Client {
    #[track_caller]
    pub fn conflate(&mut self, filter: &str, interval: &str) {
        let asked = [Property::User((CONFLATE, interval))];
        let reason = self.subscribe_with(filter, SubscribeOptions::default(), &asked);
        assert_eq!(reason, Reason::SUCCESS);
    }

    /// Returns once each has been delivered or held.
    #[track_caller]
    pub fn update(&mut self, topic: &str, values: &[&str]) {
        values.iter().for_each(|value| self.publish(topic, value));
        self.settle();
    }

    /// The messages that come before the UNSUBACK.
    #[track_caller]
    pub fn leave(&mut self, filter: &str) -> Vec<String> {
        self.send_unsubscribe(filter);
        let mut values = Vec::new();
        loop {
            match self.receive() {
                Some(Packet::Publish(it)) => {
                    values.push(String::from_utf8_lossy(it.payload).into())
                }
                Some(Packet::UnsubAck(_)) => return values,
                other => panic!("unexpected {other:?}"),
            }
        }
    }

    fn retain_direct(&mut self, topic: &str, payload: &[u8]) {
        self.send(Packet::Publish(Publish {
            retain: true,
            ..publication(topic, payload)
        }));
    }

    /// Reads until every topic is at `last`, and returns how many messages that took.
    #[track_caller]
    fn read_rising(&mut self, topics: usize, last: usize) -> usize {
        let (mut newest, mut finished, mut count) = (HashMap::new(), 0, 0);
        while finished < topics {
            let message = self.message();
            let value: usize = message.text().trim().parse().unwrap();
            assert!(newest.insert(message.topic, value) < Some(value));
            (finished, count) = (finished + usize::from(value == last), count + 1);
        }
        count
    }
}

fn conflater(node: &Node, filter: &str, interval: &str) -> Client {
    let mut client = node.client();
    client.conflate(filter, interval);
    client
}

fn padded(value: usize, size: usize) -> String {
    value.to_string() + &" ".repeat(size)
}

/// Publishes on new topics until `cause` has been counted.
fn spread_until(node: &Node, prefix: &str, cause: &str) {
    let mut publisher = node.client();
    for topic in 0..10_000 {
        publisher.update(&format!("{prefix}/{topic}"), &["", &padded(0, 20_000)]);
        if node.broker.tally(cause) > 0 {
            return;
        }
    }
    panic!("no {cause}");
}

#[test]
fn a_topic_comes_at_once_and_then_its_newest_value_after_the_interval() {
    let node = Node::start();
    let (mut reader, mut plain) = (conflater(&node, "a", "100ms"), node.subscriber("a"));
    let (mut publisher, start) = (node.client(), Instant::now());
    (0..=500).for_each(|value| publisher.publish("a", value.to_string()));
    assert_eq!(reader.message().text(), "0");
    let further = reader.read_rising(1, 500);
    assert!(start.elapsed() >= Duration::from_millis(100) * further as u32);
    assert_eq!(plain.read_rising(1, 500), 501);
    eventually(|| node.broker.tally("CONFLATED") == 500 - further as u64);
}

#[test]
fn zero_leaves_nothing_out_while_the_reader_keeps_up() {
    let node = Node::start();
    let mut reader = conflater(&node, "a", "0");
    node.client().update("a", &["1", "2", "3"]);
    assert_eq!(texts(&reader.settle()), ["1", "2", "3"]);
}

#[test]
fn a_stalled_reader_stays_connected_and_ends_on_the_last_values() {
    for (topics, size, rounds) in [(200, 1000, 100), (2, 300_000, 40)] {
        let node = Node::limited(|limits| limits.max_subscriber_backlog = MIB);
        let (mut reader, mut publisher) = (conflater(&node, "#", "0"), node.client());
        for round in 1..=rounds {
            (0..topics)
                .for_each(|topic| publisher.publish(&topic.to_string(), padded(round, size)));
        }
        publisher.settle();
        let (received, replaced) = (
            reader.read_rising(topics, rounds),
            node.broker.tally("CONFLATED"),
        );
        assert!(replaced > 0);
        assert_eq!(received + replaced as usize, topics * rounds);
        assert_eq!(node.broker.tally("SLOW_SUBSCRIBER"), 0);
    }
}

#[test]
fn publishers_on_every_shard_leave_each_topic_rising_to_its_last_value() {
    let node = Node::start();
    for interval in ["0", "1ms", "7"] {
        let mut reader = conflater(&node, "#", interval);
        thread::scope(|scope| {
            for name in 0..4 {
                let mut publisher = node.client();
                scope.spawn(move || {
                    for value in 0..=300 {
                        publisher.update(&name.to_string(), &[&value.to_string()]);
                    }
                });
            }
            reader.read_rising(4, 300);
        });
    }
}

#[test]
fn every_matching_subscription_must_conflate_and_a_held_value_goes_first() {
    let node = Node::start();
    for qos in [QoS::AtMostOnce, QoS::AtLeastOnce] {
        let (mut reader, mut publisher) = (conflater(&node, "a/#", NEVER), node.client());
        publisher.update("a/1", &["1", "2", "3"]);
        assert_eq!(texts(&reader.settle()), ["1"]);
        reader.subscribe_at("a/+", qos);
        publisher.update("a/1", &["4", "5"]);
        assert_eq!(texts(&reader.settle_queues()), ["3", "4", "5"]);
        assert!(reader.leave("a/#").is_empty());
    }
}

#[test]
fn overlapping_intervals_give_the_shortest_and_every_identifier() {
    let node = Node::start();
    let mut reader = node.client();
    for (filter, interval, id) in [("a/#", NEVER, 1), ("a/+", "20ms", 2)] {
        let asked = [
            Property::User((CONFLATE, interval)),
            Property::SubscriptionIdentifier(id),
        ];
        reader.subscribe_with(filter, SubscribeOptions::default(), &asked);
    }
    node.client().update("a/1", &["1", "2"]);
    for value in ["1", "2"] {
        let message = reader.message();
        assert_eq!(
            (message.text(), message.subscription_ids()),
            (value, vec![1, 2])
        );
    }
}

#[test]
fn guaranteed_and_shared_subscriptions_are_not_conflated() {
    let node = Node::start();
    for (filter, qos) in [("a", QoS::AtLeastOnce), ("$share/s/a", QoS::AtMostOnce)] {
        let mut reader = node.client();
        reader.subscribe_with(filter, at(qos), &[Property::User((CONFLATE, NEVER))]);
        node.client().update("a", &["1", "2", "3"]);
        assert_eq!(texts(&reader.settle_queues()), ["1", "2", "3"]);
    }
}

#[test]
fn unsubscribing_brings_its_own_last_values_before_the_answer() {
    let node = Node::start();
    for mut reader in [node.client(), node.durable("stored")] {
        reader.conflate("a/#", NEVER);
        reader.conflate("b", NEVER);
        let mut publisher = node.client();
        publisher.update("a/1", &["a1", "a2", "a3"]);
        publisher.update("b", &["b1", "b2"]);
        assert_eq!(reader.leave("a/#"), ["a1", "b1", "a3"]);
        reader.subscribe("a/#");
        publisher.update("a/1", &["a4"]);
        assert_eq!(reader.leave("b"), ["a4", "b2"]);
    }
}

#[test]
fn a_stored_session_still_conflates_after_a_restart() {
    let node = Node::start();
    node.durable("stored").conflate("a", NEVER);
    let node = node.restart();
    let mut reader = node.durable("stored");
    reader.settle_queues();
    node.client().update("a", &["1", "2", "3"]);
    assert_eq!(reader.leave("a"), ["1", "3"]);
}

#[test]
fn a_snapshot_begins_the_interval_and_is_never_followed_by_an_older_value() {
    let node = Node::start();
    let mut publisher = node.client();
    let mut retain = |value: &[u8]| {
        publisher.retain_direct("a/1", value);
        publisher.settle_queues();
    };
    retain(b"1");
    let mut reader = conflater(&node, "a/#", NEVER);
    assert_eq!(reader.message().text(), "1");
    retain(b"2");
    retain(b"3");
    assert!(reader.settle().is_empty());
    reader.conflate("a/+", NEVER);
    assert_eq!(texts(&reader.take(2)), ["3", "3"]);
    retain(b"4");
    assert_eq!(reader.leave("a/#"), ["4"]);
}

#[test]
fn a_snapshot_beyond_the_limit_is_whole_at_its_marker_despite_updates() {
    const TOPICS: usize = 3000;
    let node = Node::limited(|limits| limits.max_subscriber_backlog = 2 * MIB);
    let (mut reader, mut publisher) = (node.subscriber(CAUGHT_UP), node.client());
    (0..TOPICS).for_each(|topic| publisher.retain_direct(&format!("a/{topic}"), &[0; 4000]));
    publisher.settle_queues();
    reader.conflate("a/#", "0");
    (0..TOPICS)
        .step_by(7)
        .for_each(|topic| publisher.retain_direct(&format!("a/{topic}"), b"new"));
    publisher.settle_queues();
    let mut seen = HashSet::new();
    while !seen.contains(CAUGHT_UP) {
        seen.insert(reader.message().topic);
    }
    assert_eq!(seen.len(), TOPICS + 1);
}

#[test]
fn a_held_message_ages_and_expires() {
    let node = Node::start();
    let (mut reader, mut publisher) = (conflater(&node, "#", "1500ms"), node.client());
    for (topic, seconds) in [("brief", 0), ("lasting", 100)] {
        publisher.publish(topic, "first");
        publisher.publish_with(topic, "held", &[Property::MessageExpiryInterval(seconds)]);
    }
    let last = reader.take(3).pop().unwrap();
    assert_eq!((&*last.topic, last.text()), ("lasting", "held"));
    let left = last.properties.as_properties().message_expiry_interval();
    assert!(left.is_some_and(|left| left < 100), "{left:?}");
    assert_eq!(node.broker.tally("MESSAGE_EXPIRED"), 1);
}

#[test]
fn held_topics_beyond_the_limit_cut_the_reader_off() {
    let node = Node::limited(|limits| limits.max_subscriber_backlog = MIB);
    let mut reader = conflater(&node, "#", NEVER);
    spread_until(&node, "a", "SLOW_SUBSCRIBER");
    let mut topics = 0;
    while let Some(Packet::Publish(_)) = reader.receive() {
        topics += 1;
    }
    assert!(topics > 45, "{topics}");
}

#[test]
fn held_topics_count_toward_the_cap_and_only_the_largest_holder_goes() {
    let node = Node::limited(|limits| limits.max_total_backlog = MIB);
    let mut small = conflater(&node, "b", NEVER);
    node.client().update("b", &["1", "2"]);
    let _large = conflater(&node, "a/#", NEVER);
    spread_until(&node, "a", "SLOW_SUBSCRIBER");
    assert_eq!(small.leave("b"), ["1", "2"]);
    assert_eq!(node.broker.tally("SLOW_SUBSCRIBER"), 1);
}

#[test]
fn with_dropping_a_full_reader_misses_new_topics_and_keeps_those_held_current() {
    let node = Node::limited(|limits| {
        (limits.max_subscriber_backlog, limits.slow_subscriber) = (MIB, SlowSubscriber::Drop);
    });
    let mut reader = conflater(&node, "a/#", NEVER);
    reader.conflate("b", NEVER);
    node.client().update("b", &["1", "2"]);
    spread_until(&node, "a", "DROPPED_TOO_SLOW");
    node.client().update("b", &["3"]);
    assert_eq!(reader.leave("b").last().unwrap(), "3");
}

#[test]
fn an_interval_that_is_no_time_or_too_long_is_refused_with_the_fix() {
    let node = Node::start();
    for interval in ["", "soon", "-1", "61m", "99999999999999999999999"] {
        let mut client = node.client();
        client.send_subscribe(
            &["a"],
            at(QoS::AtMostOnce),
            &[Property::User((CONFLATE, interval))],
        );
        client.ends_with(Reason(0x83), "such as 100ms");
    }
}
