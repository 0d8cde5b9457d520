//! Subscribers above QoS 0 that fall behind, and the bound on what waits for them.

use std::thread;

use topicmesh_broker::FullSession;
use topicmesh_mqtt::AckKind::PubAck;
use topicmesh_mqtt::QoS::AtLeastOnce;
use topicmesh_mqtt::{Packet, Property, Reason};

use crate::client::{at, hello, texts};
use crate::node::{Node, eventually};

const MIB: usize = 1 << 20;
/// A session of 10,000 bytes holds nine of these.
const TENTH: [u8; 1000] = [0; 1000];

fn with_small_sessions(full_session: FullSession) -> Node {
    Node::limited(|limits| (limits.max_session_size, limits.full_session) = (10_000, full_session))
}

#[test]
fn each_publishers_order_is_kept_as_a_clean_session_overflows_and_catches_up() {
    const EACH: usize = 1500;
    let node = Node::start();
    let mut subscriber = node.client_with(&[Property::ReceiveMaximum(8)]);
    for (filter, id) in [("0", 1), ("1", 2)] {
        subscriber.subscribe_with(
            filter,
            at(AtLeastOnce),
            &[Property::SubscriptionIdentifier(id)],
        );
    }
    // The second publisher's messages come by way of the spool, the first's do not.
    node.durable("away").subscribe_at("1", AtLeastOnce);
    thread::scope(|scope| {
        for topic in ["0", "1"] {
            let mut publisher = node.client();
            scope.spawn(move || {
                for burst in Vec::from_iter(0..EACH).chunks(15) {
                    publisher.publish(topic, burst[0].to_string());
                    let ids = burst[1..].iter().map(|number| {
                        publisher.send_at(AtLeastOnce, topic, number.to_string(), &[])
                    });
                    for id in Vec::from_iter(ids) {
                        publisher.answer(PubAck, id);
                    }
                }
            });
        }
        let mut next = [0; 2];
        for message in subscriber.take(2 * EACH) {
            let publisher: usize = message.topic.parse().unwrap();
            assert_eq!(message.text(), next[publisher].to_string());
            assert_eq!(message.subscription_ids(), [publisher as u32 + 1]);
            next[publisher] += 1;
        }
    });
    assert_eq!(subscriber.settle_queues(), []);
}

#[test]
fn a_clean_sessions_queue_is_skipped_once_it_is_empty_and_ends_with_the_connection() {
    for is_crash in [false, true] {
        let node = Node::start();
        let (mut subscriber, mut publisher) = (
            node.resume("a", &[Property::ReceiveMaximum(1)]),
            node.client(),
        );
        let queued = |node: &Node| node.queue("#session/a").map(|queue| queue.messages);
        subscriber.subscribe_at("a", AtLeastOnce);
        ["1", "2", "3"]
            .iter()
            .for_each(|text| publisher.persist("a", text));
        eventually(|| queued(&node) == Some(2));
        assert_eq!(texts(&subscriber.take(3)), ["1", "2", "3"]);
        subscriber.settle_queues();
        publisher.persist("a", "4");
        assert_eq!(texts(&subscriber.settle_queues()), ["4"]);
        assert_eq!(queued(&node), Some(0));

        let node = if is_crash { node.after_crash() } else { node };
        drop(subscriber);
        eventually(|| queued(&node).is_none());
    }
}

#[test]
fn a_subscriber_that_stops_reading_is_held_on_disk_and_loses_no_message_or_answer() {
    const COUNT: usize = 400;
    // Holding the 25 MiB in memory would break this limit.
    let node = Node::limited(|limits| limits.max_subscriber_backlog = 8 * MIB);
    let (mut stalled, mut healthy, mut publisher) =
        (node.connect(hello("slow")), node.client(), node.client());
    stalled.subscribe_at("#", AtLeastOnce);
    healthy.subscribe_at("#", AtLeastOnce);
    for number in 0..COUNT {
        publisher.persist(&number.to_string(), vec![0; 64 << 10]);
        assert_eq!(healthy.take(1)[0].topic, number.to_string());
    }
    eventually(|| {
        node.queue("#session/slow")
            .is_some_and(|queue| queue.bytes > 8 * MIB as u64)
    });

    stalled.send_unsubscribe("#");
    stalled.send(Packet::PingReq);
    let (mut next, mut answers) = (0, 0);
    while (next, answers) != (COUNT, 2) {
        match stalled.receive() {
            Some(Packet::Publish(message)) if message.topic == next.to_string() => next += 1,
            Some(Packet::UnsubAck(_) | Packet::PingResp) => answers += 1,
            _ => panic!("message {next} did not come"),
        }
    }
    assert_eq!(node.broker.tally("SLOW_SUBSCRIBER"), 0);
}

#[test]
fn an_abandoned_session_or_share_ends_when_it_is_full_and_stops_nobody() {
    for filter in ["a", "$share/g/a"] {
        let node = with_small_sessions(FullSession::End);
        let (mut away, mut healthy, mut publisher) =
            (node.durable("away"), node.durable("healthy"), node.client());
        away.subscribe_at(filter, AtLeastOnce);
        away.disconnect(Reason::SUCCESS);
        healthy.subscribe_at("a", AtLeastOnce);
        for sent in 1..=20 {
            publisher.persist("a", TENTH);
            healthy.take(1);
            assert_eq!(node.broker.tally("SESSION_FULL"), u64::from(sent >= 10));
        }
        assert!(!node.after_crash().durable("away").session_present);
        let mut back = node.durable("away");
        assert!(!back.session_present);
        assert_eq!(back.settle_queues(), []);
    }
}

#[test]
fn a_connected_client_is_told_that_its_full_session_has_ended() {
    for expiry in [0, 600] {
        let node = with_small_sessions(FullSession::End);
        let properties = [
            Property::ReceiveMaximum(1),
            Property::SessionExpiryInterval(expiry),
        ];
        let (mut stuck, mut publisher) = (node.resume("stuck", &properties), node.client());
        stuck.subscribe_at("a", AtLeastOnce);
        (0..20).for_each(|_| publisher.persist("a", TENTH));
        stuck.message();
        stuck.ends_with(Reason::QUOTA_EXCEEDED, "queue is full");
        assert!(!node.durable("stuck").session_present);
    }
}

#[test]
fn with_reject_a_full_session_refuses_publishers_until_it_is_read() {
    let node = with_small_sessions(FullSession::Reject);
    let (mut away, mut direct, mut publisher) =
        (node.durable("away"), node.subscriber("a"), node.client());
    away.subscribe_at("a", AtLeastOnce);
    away.disconnect(Reason::SUCCESS);
    (0..9).for_each(|_| publisher.persist("a", TENTH));
    let refusal = publisher.try_publish_at(AtLeastOnce, "a", TENTH, &[]);
    assert_eq!(refusal.reason, Reason::QUOTA_EXCEEDED);
    assert!(
        refusal.text.contains("#session/away is full"),
        "{refusal:?}"
    );
    assert_eq!(direct.settle_queues().len(), 9);

    let mut back = node.durable("away");
    back.take(9);
    assert_eq!(back.settle_queues(), []);
    publisher.persist("a", TENTH);
}
