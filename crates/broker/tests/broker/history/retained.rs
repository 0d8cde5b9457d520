//! Retained messages on topics that no cache covers, as MQTT 5 sections 3.3.1.3 and 3.8.3.1 say.

use serde_json::json;
use topicmesh_mqtt::QoS::{AtLeastOnce, AtMostOnce, ExactlyOnce};
use topicmesh_mqtt::{Connect, Property, Reason, RetainHandling, SubscribeOptions, Version, Will};

use super::pairs;
use crate::client::{Delivery, at, hello, texts, will};
use crate::node::{Node, eventually};

fn flags(messages: &[Delivery]) -> Vec<(&str, bool)> {
    messages.iter().map(|it| (it.text(), it.retain)).collect()
}

#[test]
fn only_a_flagged_message_replaces_or_deletes_the_retained_one() {
    let node = Node::start();
    let mut publisher = node.client();
    ["a", "b", "$x"]
        .iter()
        .for_each(|it| publisher.retain(it, "1"));
    publisher.retain("a", "2");
    publisher.persist("a", "unflagged");
    publisher.persist("a", "");
    publisher.retain("b", "");
    for version in [Version::V3, Version::V5] {
        let mut late = node.speaking(version);
        late.subscribe("#");
        assert_eq!(flags(&late.settle_queues()), [("2", true)]);
    }
    assert_eq!(pairs(&node.subscriber("$x").take(1)), ["$x=1"]);
}

#[test]
fn a_retained_message_has_the_lower_qos_and_the_subscriptions_identifier() {
    let node = Node::start();
    node.client().retain("a", "1");
    for (asked, due) in [
        (AtMostOnce, AtMostOnce),
        (AtLeastOnce, AtLeastOnce),
        (ExactlyOnce, AtLeastOnce),
    ] {
        for mut client in [node.client(), node.durable(&format!("{asked:?}"))] {
            client.subscribe_with("a", at(asked), &[Property::SubscriptionIdentifier(7)]);
            let message = client.message();
            assert_eq!(
                (message.qos, message.retain, message.subscription_ids()),
                (due, true, vec![7])
            );
        }
    }
}

#[test]
fn retain_handling_says_when_it_is_sent() {
    let node = Node::start();
    node.client().retain("a", "1");
    for (retain_handling, due) in [
        (RetainHandling::Always, [1, 1]),
        (RetainHandling::IfNew, [1, 0]),
        (RetainHandling::Never, [0, 0]),
    ] {
        for mut client in [node.client(), node.durable(&format!("{retain_handling:?}"))] {
            let counts = [(); 2].map(|()| {
                client.subscribe_with(
                    "a",
                    SubscribeOptions {
                        retain_handling,
                        ..at(AtLeastOnce)
                    },
                    &[],
                );
                client.settle_queues().len()
            });
            assert_eq!(counts, due, "{retain_handling:?}");
        }
    }
}

#[test]
fn a_live_message_keeps_its_flag_only_for_retain_as_published() {
    for (qos, retain_as_published) in [
        (AtMostOnce, false),
        (AtMostOnce, true),
        (AtLeastOnce, false),
        (AtLeastOnce, true),
    ] {
        let node = Node::start();
        let mut readers = [
            node.client(),
            node.client_with(&[Property::ReceiveMaximum(1)]),
            node.durable("d"),
        ];
        for reader in &mut readers {
            reader.subscribe_with(
                "a",
                SubscribeOptions {
                    retain_as_published,
                    ..at(qos)
                },
                &[],
            );
        }
        let mut publisher = node.client();
        publisher.retain("a", "1");
        publisher.persist("a", "2");
        publisher.retain("a", "");
        for mut reader in readers {
            assert_eq!(
                flags(&reader.take(3)),
                [
                    ("1", retain_as_published),
                    ("2", false),
                    ("", retain_as_published)
                ]
            );
        }
    }
}

#[test]
fn a_will_is_retained_and_an_empty_one_deletes() {
    let node = Node::start();
    for (payload, due) in [("gone", &["status=gone"][..]), ("", &[])] {
        let will = Some(Will {
            retain: true,
            payload: payload.as_bytes(),
            ..will("status")
        });
        drop(node.connect(Connect { will, ..hello("") }));
        eventually(|| node.values() == due);
    }
}

#[test]
fn shares_get_live_messages_only() {
    let node = Node::start();
    let mut publisher = node.client();
    publisher.retain("a", "old");
    let members = [("$share/g/a", AtMostOnce), ("$share/h/a", AtLeastOnce)]
        .map(|(filter, qos)| node.client().joining(filter, qos));
    publisher.retain("a", "new");
    for mut member in members {
        assert_eq!(texts(&member.settle_queues()), ["new"]);
    }
}

#[test]
fn a_vpn_bounds_its_retained_messages() {
    let node = Node::with(json!({"vpn": [{"name": "default", "max_retained": 1000}]}));
    let (mut publisher, half) = (node.client(), "x".repeat(500));
    publisher.retain("a", &half);
    publisher
        .try_retain("b", &half)
        .refuses(Reason::QUOTA_EXCEEDED, "#retained is full");
    node.apply(json!({"vpn": [{"name": "default", "retained_ttl": "50ms"}]}))
        .unwrap();
    eventually(|| node.status("#retained").messages == 0);
}
