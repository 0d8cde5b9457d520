//! Each publisher's order, with every shard at work.

use std::thread;

use topicmesh_mqtt::{Packet, Reason, Version};

use crate::client::publication;
use crate::node::{Node, SHARDS};

const PUBLISHERS: usize = 2 * SHARDS;
const EACH: usize = 4000;

#[test]
fn every_subscriber_sees_each_publishers_order_across_topics_sizes_and_churn() {
    let node = &Node::start();
    thread::scope(|scope| {
        for _ in 0..SHARDS {
            let mut subscriber = node.subscriber("from/#");
            subscriber.subscribe("from/+/1");
            scope.spawn(move || {
                let mut next = [0; PUBLISHERS];
                for _ in 0..PUBLISHERS * EACH {
                    let message = subscriber.message();
                    let publisher: usize =
                        message.topic.split('/').nth(1).unwrap().parse().unwrap();
                    assert_eq!(message.text().trim_end().parse(), Ok(next[publisher]));
                    next[publisher] += 1;
                }
                assert_eq!(subscriber.settle(), []);
            });
        }
        for name in 0..PUBLISHERS {
            let mut publisher = node.client();
            scope.spawn(move || {
                for number in 0..EACH {
                    let width = if number % 97 == 0 { 5000 } else { 8 };
                    publisher.publish(
                        &format!("from/{name}/{}", number / 3 % 5),
                        format!("{number:<width$}"),
                    );
                }
                publisher.settle();
            });
        }
        for _ in 0..50 {
            node.subscriber("from/+/none").disconnect(Reason::SUCCESS);
        }
    });
}

#[test]
fn a_burst_larger_than_any_batch_arrives_whole_and_in_order() {
    let node = Node::start();
    let (mut subscriber, mut publisher) = (node.subscriber("+"), node.client());
    let mut burst = Vec::new();
    for number in 0..100_000_u32 {
        let topic = ["a", "b"][number as usize % 2];
        Packet::Publish(publication(topic, &number.to_be_bytes())).encode(Version::V5, &mut burst);
    }
    publisher.send_bytes(&burst);
    for number in 0..100_000_u32 {
        assert_eq!(subscriber.message().payload, number.to_be_bytes());
    }
}
