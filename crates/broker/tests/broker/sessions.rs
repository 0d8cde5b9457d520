//! Sessions that outlast their connections.

use std::net::Shutdown;

use topicmesh_mqtt::QoS::{AtLeastOnce, AtMostOnce};
use topicmesh_mqtt::Version::{V3, V5};
use topicmesh_mqtt::{Connect, Disconnect, Packet, Property, Reason, SubscribeOptions};
use topicmesh_resource::Queue;

use crate::client::{Client, at, hello, list, texts};
use crate::exactly_once::Interruption;
use crate::node::{Node, eventually};
use crate::qos::only;

pub fn leave_with_expiry(client: &mut Client, seconds: u32) {
    client.send(Packet::Disconnect(Disconnect {
        reason: Reason::SUCCESS,
        properties: list(&[Property::SessionExpiryInterval(seconds)]).as_properties(),
    }));
}

/// A broker with the session `a`, which is subscribed to `a` and holds one message.
fn holding_one() -> Node {
    let node = Node::start();
    let mut client = node.durable("a");
    client.subscribe_at("a", AtLeastOnce);
    client.disconnect(Reason::SUCCESS);
    node.client().persist("a", "held");
    node
}

#[test]
fn subscriptions_and_messages_survive_in_both_versions() {
    for (interruption, version) in Interruption::ALL
        .into_iter()
        .flat_map(|it| [(it, V3), (it, V5)])
    {
        let connect = |node: &Node| match version {
            V3 => node.connect(Connect {
                version,
                clean_start: false,
                ..hello("a")
            }),
            V5 => node.durable("a"),
        };
        let node = Node::start();
        let mut client = connect(&node);
        assert!(!client.session_present);
        client.subscribe_at("kept", AtLeastOnce);
        client.subscribe_at("dropped", AtLeastOnce);
        client.subscribe("direct");
        client.unsubscribe("dropped");
        client.disconnect(Reason::SUCCESS);
        node.client().persist("kept", "before");

        let node = interruption.strike(node, []);
        let mut publisher = node.client();
        for topic in ["kept", "dropped", "direct"] {
            publisher.persist(topic, "after");
        }
        let mut client = connect(&node);
        assert!(client.session_present);
        assert_eq!(texts(&client.settle_queues()), ["before", "after"]);
        publisher.persist("direct", "live");
        assert_eq!(client.message().text(), "live");
    }
}

#[test]
fn unacknowledged_messages_come_again_first_and_in_order() {
    for interruption in Interruption::ALL {
        let node = Node::start();
        let (mut client, mut publisher) = (node.durable("a"), node.client());
        client.subscribe_at("a", AtLeastOnce);
        ["1", "2", "3", "4"]
            .iter()
            .for_each(|text| publisher.persist("a", text));
        let sent = client.settle_queues();
        client.accept(&sent[0]);
        client.accept(&sent[2]);
        client.settle_queues();

        let node = interruption.strike(node, [client, publisher]);
        node.client().persist("a", "5");
        let again = node.durable("a").settle_queues();
        assert_eq!(texts(&again), ["2", "4", "5"], "{interruption:?}");
        if matches!(interruption, Interruption::LostLink) {
            assert_eq!([again[0].id, again[1].id], [sent[1].id, sent[3].id]);
            assert!(again[0].duplicate && again[1].duplicate);
        }
    }
}

#[test]
fn a_take_over_carries_on_with_the_session() {
    let node = holding_one();
    let mut earlier = node.durable("a");
    let sent = earlier.message();
    let mut later = node.durable("a");
    earlier.ends_with(Reason::SESSION_TAKEN_OVER, "took over");
    assert!(later.session_present);
    let again = only(later.settle_queues());
    assert_eq!((again.id, again.duplicate), (sent.id, true));
}

#[test]
fn clean_start_discards_the_session_for_good() {
    let node = holding_one();
    let mut client = node.connect(hello("a"));
    assert!(!client.session_present);
    node.client().persist("a", "");
    assert_eq!(client.settle_queues(), []);
    assert!(!node.after_crash().durable("a").session_present);
}

#[test]
fn resuming_without_an_expiry_makes_it_the_last_connection() {
    for interruption in Interruption::ALL {
        let node = holding_one();
        let mut client = node.resume("a", &[]);
        assert!(client.session_present);
        assert_eq!(client.message().text(), "held");
        assert!(
            !interruption
                .strike(node, [client])
                .durable("a")
                .session_present
        );
    }
}

#[test]
fn disconnect_can_end_a_session_but_not_make_one_last() {
    let node = Node::start();
    let mut lasting = node.durable("a");
    leave_with_expiry(&mut lasting, 0);
    assert_eq!(lasting.receive(), None);
    assert!(!node.durable("a").session_present);

    let mut clean = node.connect(hello("b"));
    leave_with_expiry(&mut clean, 60);
    clean.ends_with(Reason::PROTOCOL_ERROR, "session expiry");
    assert!(!node.durable("b").session_present);
}

#[test]
fn a_session_expires_while_it_is_away_and_not_while_it_is_connected() {
    for interruption in Interruption::ALL {
        let (node, brief) = (Node::start(), [Property::SessionExpiryInterval(1)]);
        let mut client = node.resume("away", &brief);
        client.subscribe_at("a", AtLeastOnce);
        let node = interruption.strike(node, [client]);
        drop(node.resume("back", &brief));
        let mut back = node.resume("back", &brief);
        back.subscribe_at("b", AtLeastOnce);
        // It left after `back` did, so its expiry shows that the time of that one has passed.
        drop(node.resume("later", &brief));
        eventually(|| {
            node.queue("#session/away")
                .or(node.queue("#session/later"))
                .is_none()
        });

        let answer = node.client().try_publish_at(AtLeastOnce, "a", "", &[]);
        assert_eq!(answer.reason, Reason::NO_MATCHING_SUBSCRIBERS);
        assert!(!node.durable("away").session_present);
        node.client().persist("b", "still here");
        assert_eq!(back.message().text(), "still here");
    }
}

#[test]
fn a_waiting_message_expires_and_a_survivor_carries_the_time_that_it_has_left() {
    let node = holding_one();
    let mut publisher = node.client();
    publisher.persist_with("a", "lasting", &[Property::MessageExpiryInterval(1000)]);
    publisher.persist_with("a", "brief", &[Property::MessageExpiryInterval(1)]);
    eventually(|| node.broker.tally("MESSAGE_EXPIRED") == 1);
    let messages = node.durable("a").settle_queues();
    assert_eq!(texts(&messages), ["held", "lasting"]);
    let left = messages[1]
        .properties
        .as_properties()
        .message_expiry_interval();
    assert!((900..1000).contains(&left.unwrap()), "{left:?}");
}

#[test]
fn a_qos_1_subscription_keeps_qos_0_messages_and_sends_them_once() {
    let node = holding_one();
    node.publish(&["a"]);
    let mut client = node.durable("a");
    let qos = client.take(2).into_iter().map(|message| message.qos);
    assert_eq!(Vec::from_iter(qos), [AtLeastOnce, AtMostOnce]);
    client.disconnect(Reason::SUCCESS);
    assert_eq!(node.durable("a").settle_queues(), []);
}

#[test]
fn identifiers_no_local_and_the_inbox_survive_a_restart() {
    let node = Node::start();
    let inbox = |client: &mut Client| {
        client.subscribe("$SYS/client/reply-to");
        client.message().text().to_owned()
    };
    let mut client = node.durable("a");
    let (first, options) = (
        inbox(&mut client),
        SubscribeOptions {
            no_local: true,
            ..at(AtLeastOnce)
        },
    );
    client.subscribe_with(&first, options, &[Property::SubscriptionIdentifier(9)]);

    let node = Interruption::Restart.strike(node, [client]);
    let mut client = node.durable("a");
    assert_eq!(inbox(&mut client), first);
    client.persist(&first, "own");
    node.client().persist(&first, "reply");
    let message = only(client.settle_queues());
    assert_eq!(
        (message.text(), message.subscription_ids()),
        ("reply", vec![9])
    );
}

#[test]
fn mqtt_3_1_resumes_without_the_flag_that_it_lacks() {
    let node = holding_one();
    let mut client = node.open();
    client.version = V3;
    client.send_bytes(b"\x10\x0f\0\x06MQIsdp\x03\0\0\0\0\x01a");
    assert!(!client.connack().session_present);
    assert_eq!(client.message().text(), "held");
}

#[test]
fn a_client_that_closes_without_waiting_is_heard_to_the_end() {
    const COUNT: usize = 200;
    let node = Node::start();
    let (mut watcher, mut hasty) = (node.subscriber("last"), node.durable("hasty"));
    for number in 0..COUNT {
        hasty.send_subscribe(&[&number.to_string()], at(AtLeastOnce), &[]);
    }
    hasty.publish("last", "");
    hasty.stream.shutdown(Shutdown::Write).unwrap();
    for _ in 0..COUNT {
        assert!(matches!(hasty.receive(), Some(Packet::SubAck(_))));
    }
    assert_eq!(watcher.message().topic, "last");
}

#[test]
fn a_session_goes_on_consuming_a_queue_until_the_queue_is_gone() {
    let node = Node::start();
    node.create_queue(Queue::named("jobs"));
    let mut client = node.durable("a");
    client.subscribe_at("$queue/jobs", AtLeastOnce);
    node.client().persist("$queue/jobs", "job");

    let node = Interruption::Crash.strike(node, [client]);
    let mut client = node.durable("a");
    assert_eq!(texts(&client.take(1)), ["job"]);
    let admin = node.broker.admin();
    node.runtime
        .block_on(admin.delete_queue("jobs".into()))
        .unwrap();
    client.ends_with(Reason::ADMINISTRATIVE_ACTION, "deleted");
    let mut client = node.durable("a");
    assert!(client.session_present);
    assert_eq!(
        client.unsubscribe("$queue/jobs"),
        Reason::NO_SUBSCRIPTION_EXISTED
    );
    assert_eq!(node.broker.tally("UNKNOWN_QUEUE"), 1);
}
