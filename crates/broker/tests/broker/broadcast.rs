//! Subscribers that get the same messages share their encoding, and must not notice.

use topicmesh_mqtt::{Packet, Property, SubscribeOptions, Version};

use crate::client::{encode, publication};
use crate::node::Node;

#[test]
fn each_of_many_subscribers_gets_a_burst_on_its_own_terms() {
    let node = Node::start();
    let mut plain = Vec::new();
    for version in [Version::V3, Version::V5].repeat(3) {
        let mut subscriber = node.speaking(version);
        subscriber.subscribe("fx/#");
        plain.push(subscriber);
    }
    let mut partial = [(); 3].map(|()| node.subscriber("fx/spot"));
    let mut small = node.client_with(&[Property::MaximumPacketSize(100)]);
    small.subscribe("fx/#");
    let mut identified = node.client();
    let id = [Property::SubscriptionIdentifier(7)];
    identified.subscribe_with("fx/#", SubscribeOptions::default(), &id);

    let burst: Vec<_> = (0..200)
        .map(|n| (["fx/spot", "fx/swap"][n / 20 % 2], vec![n as u8; n]))
        .collect();
    let packets = (burst.iter())
        .flat_map(|(topic, body)| encode(Packet::Publish(publication(topic, body)), Version::V5));
    let mut publisher = node.client();
    publisher.send_bytes(&packets.collect::<Vec<_>>());
    publisher.settle();

    let check = |subscriber: &mut crate::client::Client, is_due: &dyn Fn(&str, usize) -> bool| {
        let got = subscriber.settle();
        let due = burst.iter().filter(|it| is_due(it.0, it.1.len()));
        let seen = got.iter().map(|it| (&*it.topic, it.payload.clone()));
        assert_eq!(seen.collect::<Vec<_>>(), due.cloned().collect::<Vec<_>>());
        got
    };
    for subscriber in &mut plain {
        check(subscriber, &|_, _| true);
    }
    for subscriber in &mut partial {
        check(subscriber, &|topic, _| topic == "fx/spot");
    }
    check(&mut small, &|_, bytes| bytes <= 88);
    let got = check(&mut identified, &|_, _| true);
    assert!(got.iter().all(|it| it.subscription_ids() == [7]));
}

#[test]
fn bursts_that_wait_in_many_sockets_are_not_changed_by_later_ones() {
    let node = Node::start();
    let mut subscribers = [(); 8].map(|()| node.subscriber("fx/#"));
    let mut publisher = node.client();
    let payload = |burst: usize, n: usize| format!("{burst:04}-{n:04} ").repeat(100);
    // More than the sockets hold, so that some writes are partial and some wait in the backlog.
    for burst in 0..100 {
        let packet = |n| {
            encode(
                Packet::Publish(publication("fx/spot", payload(burst, n).as_bytes())),
                Version::V5,
            )
        };
        publisher.send_bytes(&(0..61).flat_map(packet).collect::<Vec<_>>());
        publisher.settle();
    }
    for subscriber in &mut subscribers {
        for number in 0..100 * 61 {
            assert_eq!(
                subscriber.message().text(),
                payload(number / 61, number % 61)
            );
        }
    }
}
