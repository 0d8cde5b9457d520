//! Nothing crosses between VPNs, and each has its quotas.

use serde_json::{Value, json};
use topicmesh_mqtt::QoS::{AtLeastOnce, AtMostOnce};
use topicmesh_mqtt::{Connect, Property, Reason, extension};
use topicmesh_resource::DEAD_MESSAGE_QUEUE;

use super::{DENIED, WITH_WILL, delayed_will, lasting, login, user};
use crate::client::{at, list, texts, will};
use crate::node::{Node, eventually};

const OVER_QUOTA: Reason = Reason::QUOTA_EXCEEDED;

/// `ann` administers the VPN `fleet`, and `bob` the default one. Each has a queue `q` for `t`.
fn two_vpns(mut quotas: Value) -> Node {
    quotas["name"] = "fleet".into();
    let queue = |vpn| json!({"name": "q", "vpn": vpn, "subscriptions": ["t"]});
    Node::with(json!({
        "vpn": [quotas],
        "user": [user("ann", json!({"vpn": "fleet", "role": "admin"})), user("bob", json!({"role": "admin"}))],
        "queue": [queue("fleet"), queue("default")],
    }))
}

#[test]
fn topics_shares_queues_and_sessions_are_apart() {
    let node = two_vpns(json!({}));
    ["ann", "bob"]
        .into_iter()
        .for_each(|user| node.leave_session(user, "#"));
    let node = node.restart();
    let readers = ["ann", "bob"].map(|user| {
        let ways = [
            ("#", AtMostOnce),
            ("#", AtLeastOnce),
            ("$share/g/t", AtMostOnce),
            ("$share/h/t", AtLeastOnce),
            ("$queue/q", AtLeastOnce),
        ];
        let mut readers = Vec::from(ways.map(|(filter, qos)| node.reader(user, filter, qos)));
        readers.push(node.connect(lasting(user, "gw")));
        (user, readers)
    });
    for user in ["ann", "bob", "ann", "bob"] {
        let mut publisher = node.log_in(user);
        publisher.persist("t", user);
        publisher.settle();
    }
    for (user, readers) in readers {
        for mut reader in readers {
            assert_eq!(texts(&reader.drain().0), [user; 2]);
        }
    }
}

#[test]
fn wills_and_inboxes_stay_in_their_vpn() {
    let node = two_vpns(json!({}));
    let (mut ann, mut bob) = (
        node.reader("ann", "#", AtMostOnce),
        node.reader("bob", "#", AtMostOnce),
    );
    node.connect(Connect {
        will: Some(will("now")),
        ..login("ann", "")
    })
    .disconnect(WITH_WILL);
    node.connect(Connect {
        will: Some(delayed_will("later")),
        ..lasting("ann", "gw")
    })
    .disconnect(WITH_WILL);
    node.connect(login("ann", "gw")).settle_queues();
    assert_eq!(ann.heard(), ["now", "later"]);

    ann.subscribe("$SYS/client/reply-to");
    let inbox = ann.message().text().to_owned();
    ann.subscribe(&inbox);
    assert_eq!(bob.try_subscribe(&inbox), DENIED);
    node.store_as("bob", &[&inbox]);
    assert_eq!((ann.heard(), bob.heard()), (vec![], vec![]));
    node.store_as("ann", &[&inbox]);
    assert_eq!(ann.heard(), [inbox]);
}

#[test]
fn queue_names_dead_messages_and_retry_ids_are_apart() {
    let node = two_vpns(json!({}));
    node.apply(json!({"queue": [{"name": "theirs"}]})).unwrap();
    node.log_in("ann")
        .try_persist("$queue/theirs", "")
        .refuses(Reason::IMPLEMENTATION_SPECIFIC_ERROR, "no queue");
    for user in ["ann", "bob", "ann"] {
        node.log_in(user)
            .persist_tagged("t", user, (extension::MESSAGE_ID, "1"));
    }
    for user in ["ann", "bob"] {
        let mut consumer = node.log_in(user).consuming("q");
        let messages = consumer.settle_queues();
        assert_eq!(texts(&messages), [user]);
        consumer.reject(&messages[0]);
        consumer.settle_queues();
    }
    for user in ["ann", "bob"] {
        assert_eq!(
            texts(
                &node
                    .log_in(user)
                    .consuming(DEAD_MESSAGE_QUEUE)
                    .settle_queues()
            ),
            [user]
        );
    }
}

#[test]
fn a_policy_holds_in_its_own_vpn() {
    let node = two_vpns(json!({}));
    node.apply(json!({"policy": [{"vpn": "fleet", "topics": ["t"], "priority": 9}]}))
        .unwrap();
    for (user, order) in [("ann", ["t", "$queue/q"]), ("bob", ["$queue/q", "t"])] {
        node.store_as(user, &["$queue/q", "t"]);
        assert_eq!(node.log_in(user).consuming("q").heard(), order);
    }
}

#[test]
fn events_stay_in_the_vpn_that_they_are_about() {
    let node = two_vpns(json!({}));
    let monitors = ["ann", "bob"].map(|user| node.reader(user, "$LOG/WARN/#", AtMostOnce));
    for user in ["ann", "bob"] {
        node.verdict(Connect {
            password: Some(b"guess"),
            ..login(user, "")
        });
        node.verdict(Connect {
            will: Some(will("$SYS/x")),
            ..login(user, "")
        });
        node.log_in(user).try_persist("$SYS/x", "");
    }
    for (mut monitor, vpn) in monitors.into_iter().zip(["fleet", "default"]) {
        for message in monitor.take(3) {
            let event: Value = serde_json::from_slice(&message.payload).unwrap();
            assert_eq!(event["vpn"], vpn, "{event}");
        }
        assert_eq!(monitor.heard(), [""; 0]);
    }
}

#[test]
fn the_connection_quota_lets_a_client_take_over_or_follow_another() {
    let node = two_vpns(json!({"max_connections": 1}));
    let _first = node.connect(login("ann", "gw"));
    assert_eq!(node.verdict(login("ann", "other")), OVER_QUOTA);
    node.log_in("bob");
    node.connect(login("ann", "gw")).disconnect(Reason::SUCCESS);
    node.log_in("ann");
}

#[test]
fn every_kind_of_subscription_counts_against_the_quota_until_it_ends() {
    let kinds = [
        ("a", AtMostOnce),
        ("$share/g/a", AtMostOnce),
        ("$share/g/a", AtLeastOnce),
    ];
    for (filter, qos) in kinds {
        for connect in [login, lasting] {
            // The queue has the third.
            let node = two_vpns(json!({"max_subscriptions": 3}));
            let [mut first, mut second, mut third] =
                ["1", "2", "3"].map(|id| node.connect(connect("ann", id)));
            first.subscribe_at(filter, qos);
            second.subscribe_at(filter, qos);
            second.subscribe_at(filter, qos);
            assert_eq!(
                third.subscribe_with(filter, at(qos), &[]),
                OVER_QUOTA,
                "{filter} {qos:?}"
            );
            node.reader("bob", filter, qos);
            first.unsubscribe(filter);
            third.subscribe_at(filter, qos);
        }
    }
}

#[test]
fn the_spool_quota_refuses_until_messages_are_consumed() {
    let node = two_vpns(json!({"max_spool": "10 KiB"}));
    let payload = "x".repeat(6000);
    node.log_in("ann").persist("t", &payload);
    let node = node.restart();
    let mut ann = node.log_in("ann");
    ann.try_persist("t", &payload)
        .refuses(OVER_QUOTA, "max_spool");
    (0..3).for_each(|_| node.log_in("bob").persist("t", &payload));
    assert_eq!(node.log_in("ann").consuming("q").heard(), ["t"]);
    ann.persist("t", &payload);
}

#[test]
fn a_clean_client_that_is_behind_cannot_hold_more_than_the_spool_quota() {
    let node = two_vpns(json!({"max_spool": "10 KiB"}));
    let narrow = list(&[Property::ReceiveMaximum(1)]);
    let mut slow = node.connect(Connect {
        properties: narrow.as_properties(),
        ..login("ann", "")
    });
    slow.subscribe_at("a", AtLeastOnce);
    (0..3).for_each(|_| node.log_in("ann").persist("a", [0; 6000]));
    slow.message();
    slow.ends_with(OVER_QUOTA, "full");
}

#[test]
fn the_publish_rate_refuses_a_burst_and_recovers() {
    let node = two_vpns(json!({"max_publish_rate": 5}));
    let mut ann = node.log_in("ann");
    (0..5).for_each(|_| ann.persist("a", ""));
    eventually(|| ann.try_persist("a", "").reason == OVER_QUOTA);
    node.store_as("bob", &["a"; 20]);
    eventually(|| !ann.try_persist("a", "").reason.is_error());
    (0..100).for_each(|_| ann.publish("a", ""));
    ann.ends_with(Reason::MESSAGE_RATE_TOO_HIGH, "max_publish_rate");
}

#[test]
fn a_removed_vpn_takes_its_clients_sessions_and_messages_with_it() {
    let node = two_vpns(json!({}));
    node.leave_session("ann", "$share/g/t");
    let mut busy = node
        .connect(Connect {
            will: Some(delayed_will("t")),
            ..lasting("ann", "busy")
        })
        .consuming("q")
        .selecting("+", "1 = 1");
    busy.subscribe_at("$share/g/t", AtLeastOnce);
    assert!(
        !busy
            .ask_for("$queue/mine", (extension::TEMPORARY, "true"))
            .reason
            .is_error()
    );
    let (direct, mut bob) = (
        node.reader("ann", "#", AtMostOnce),
        node.reader("bob", "#", AtMostOnce),
    );
    node.store_as("ann", &["t", "$queue/mine"]);

    node.keep_only(json!({"user": [user("bob", json!({"role": "admin"}))]}));
    for mut client in [busy, direct] {
        while client.receive().is_some() {}
    }
    assert_eq!(bob.heard(), [""; 0]);
    drop(bob);
    let node = node.restart();
    node.apply(json!({"vpn": [{"name": "fleet"}], "user": [user("ann", json!({"vpn": "fleet", "role": "admin"}))]})).unwrap();
    let queues = node
        .runtime
        .block_on(node.admin_as("ann").queues(None, 100, true))
        .unwrap();
    let left = queues.items.iter().map(|it| (&*it.queue.name, it.messages));
    assert_eq!(Vec::from_iter(left), [(DEAD_MESSAGE_QUEUE, 0)]);
}

#[test]
fn a_user_that_moves_to_another_vpn_leaves_its_connection_and_session_behind() {
    let node = two_vpns(json!({}));
    let mut ann = node.connect(lasting("ann", "gw"));
    node.set_user("ann", json!({}));
    ann.ends_with(DENIED, "revoked");
    assert!(!node.connect(lasting("ann", "gw")).session_present);
}
