//! Subscribers that stop reading.

use topicmesh_broker::SlowSubscriber;
use topicmesh_mqtt::{Packet, Reason, Version};

use crate::client::Client;
use crate::node::Node;

const MIB: usize = 1 << 20;
/// Far more than the kernel and any limit in these tests will hold.
const ENDLESS: usize = 256 * MIB;

/// Publishes numbered messages in small rounds, each of which one subscriber must get in full.
struct Feed {
    publisher: Client,
    healthy: Client,
    size: usize,
    sent: usize,
}

impl Feed {
    fn new(node: &Node, size: usize) -> Self {
        Self {
            publisher: node.client(),
            healthy: node.subscriber("#"),
            size,
            sent: 0,
        }
    }

    fn send(&mut self, topic: &str, bytes: usize) {
        let goal = self.sent + bytes / self.size;
        while self.sent < goal {
            let round = self.sent..self.sent + (128_usize << 10).div_ceil(self.size);
            let mut payload = vec![0; self.size];
            for number in round.clone() {
                payload[..8].copy_from_slice(&(number as u64).to_be_bytes());
                self.publisher.publish(topic, &payload);
            }
            for number in round.clone() {
                assert_eq!(number_in(&self.healthy.message().payload), number);
            }
            self.sent = round.end;
        }
        self.publisher.settle();
    }

    fn send_until(&mut self, topic: &str, node: &Node, cause: &str) {
        while node.broker.tally(cause) == 0 {
            assert!(self.sent * self.size < ENDLESS, "no {cause}");
            self.send(topic, MIB / 4);
        }
    }
}

fn number_in(payload: &[u8]) -> usize {
    u64::from_be_bytes(*payload.first_chunk().unwrap()) as usize
}

/// Reads the messages that are numbered on from `first`, and returns how many there were. What
/// follows must be the end of the connection, in MQTT 5 with a reason that holds `words`.
#[track_caller]
fn read_until_cut_off(client: &mut Client, first: usize, words: &str) -> usize {
    let (version, mut count) = (client.version, 0);
    loop {
        match client.receive() {
            Some(Packet::Publish(publish)) => assert_eq!(number_in(publish.payload), first + count),
            Some(Packet::Disconnect(end)) => {
                assert_eq!(end.reason, Reason::QUOTA_EXCEEDED);
                assert!(end.properties.reason_string().unwrap().contains(words));
                return count;
            }
            None if version == Version::V3 => return count,
            other => panic!("unexpected {other:?}"),
        }
        count += 1;
    }
}

/// The messages that come before the answers to UNSUBSCRIBE and PINGREQ, which are sent first.
fn unsubscribe_and_catch_up(client: &mut Client) -> Vec<usize> {
    client.send_unsubscribe("#");
    client.send(Packet::PingReq);
    let mut numbers = Vec::new();
    loop {
        match client.receive() {
            Some(Packet::Publish(publish)) => numbers.push(number_in(publish.payload)),
            Some(Packet::UnsubAck(_)) => break,
            other => panic!("unexpected {other:?}"),
        }
    }
    assert_eq!(client.receive(), Some(Packet::PingResp));
    numbers
}

#[test]
fn within_the_limit_a_subscriber_gets_every_message_and_answer() {
    let node = Node::start();
    let (mut stalled, mut feed) = (node.subscriber("#"), Feed::new(&node, 1000));
    feed.send("a", 16 * MIB);
    assert_eq!(
        unsubscribe_and_catch_up(&mut stalled),
        Vec::from_iter(0..feed.sent)
    );
}

#[test]
fn past_the_limit_it_is_cut_off_with_the_reason_and_no_gap() {
    for (version, size) in [
        (Version::V5, 500),
        (Version::V5, 100_000),
        (Version::V3, 3000),
    ] {
        let node = Node::limited(|limits| limits.max_subscriber_backlog = MIB);
        let (mut stalled, mut feed) = (node.speaking(version), Feed::new(&node, size));
        stalled.subscribe("#");
        feed.send_until("a", &node, "SLOW_SUBSCRIBER");
        feed.send("a", MIB);
        let received = read_until_cut_off(&mut stalled, 0, "more than 1048576 bytes behind");
        assert!((1..feed.sent).contains(&received));
        assert_eq!(node.broker.tally("SLOW_SUBSCRIBER"), 1);
    }
}

#[test]
fn being_cut_off_frees_the_backlog_whatever_the_size_of_its_messages() {
    for size in [1000, 10_000, 100_000] {
        let node = Node::limited(|limits| limits.max_subscriber_backlog = 8 * MIB);
        let (mut stalled, mut publisher) = (node.subscriber("#"), node.client());
        let (mut payload, mut sent) = (vec![0; size], 0);
        while node.broker.tally("SLOW_SUBSCRIBER") == 0 {
            assert!(sent * size < ENDLESS);
            payload[..8].copy_from_slice(&(sent as u64).to_be_bytes());
            publisher.publish("a", &payload);
            publisher.settle();
            sent += 1;
        }
        let discarded = (sent - read_until_cut_off(&mut stalled, 0, "behind")) * size;
        assert!(
            discarded > 7 * MIB,
            "{discarded} bytes of {size}-byte messages"
        );
    }
}

#[test]
fn at_the_broker_wide_cap_only_the_furthest_behind_is_cut_off() {
    let node = Node::limited(|limits| limits.max_total_backlog = 24 * MIB);
    let (mut less, mut most) = (node.subscriber("less"), node.subscriber("most"));
    let mut feed = Feed::new(&node, 1000);
    feed.send("less", 8 * MIB);
    let first = feed.sent;
    feed.send_until("most", &node, "SLOW_SUBSCRIBER");
    read_until_cut_off(&mut most, first, "furthest behind");
    assert_eq!(less.settle().len(), first);
    assert_eq!(node.broker.tally("SLOW_SUBSCRIBER"), 1);
}

#[test]
fn a_large_message_counts_once_toward_the_cap_however_many_wait_for_it() {
    let node = Node::limited(|limits| limits.max_total_backlog = 16 * MIB);
    let (subscribers, mut publisher) = ([(); 6].map(|()| node.subscriber("a")), node.client());
    publisher.publish("a", vec![0; 12 * MIB]);
    publisher.settle();
    for mut subscriber in subscribers {
        assert_eq!(subscriber.message().payload.len(), 12 * MIB);
    }
}

#[test]
fn with_dropping_every_miss_is_counted_and_answers_still_arrive() {
    for (each, all) in [(MIB, ENDLESS), (ENDLESS, 2 * MIB)] {
        let node = Node::limited(|limits| {
            limits.slow_subscriber = SlowSubscriber::Drop;
            (limits.max_subscriber_backlog, limits.max_total_backlog) = (each, all);
        });
        let (mut stalled, mut feed) = (node.subscriber("#"), Feed::new(&node, 1000));
        feed.send_until("a", &node, "DROPPED_TOO_SLOW");
        feed.send("a", 4 * MIB);
        let received = unsubscribe_and_catch_up(&mut stalled);
        let dropped = node.broker.tally("DROPPED_TOO_SLOW") as usize;
        assert!(received.is_sorted_by(|a, b| a < b));
        assert_eq!(received.len() + dropped, feed.sent);

        stalled.subscribe("again");
        node.publish(&["again"]);
        assert_eq!(stalled.topics(), ["again"]);
    }
}
