//! Shared subscriptions.

use topicmesh_mqtt::Reason;

use crate::client::Client;
use crate::node::Node;
use crate::subscriptions::{ids_received, no_local, subscribe_as};

fn numbers(member: &mut Client) -> Vec<u32> {
    member
        .settle()
        .iter()
        .map(|message| message.text().parse().unwrap())
        .collect()
}

#[test]
fn each_message_goes_to_one_member_in_order_and_the_load_is_spread() {
    let node = Node::start();
    // The same group, since these filters attract the same topics.
    let filters = [
        "$share/g/a/+",
        "$share/g/$native/a/*",
        "$native/#share/g/a/*",
    ];
    let mut members = filters.map(|filter| node.subscriber(filter));
    let (mut other_group, mut publisher) = (node.subscriber("$share/h/a/+"), node.client());
    for number in 0..900 {
        publisher.publish(&format!("a/{}", number / 7), number.to_string());
    }
    publisher.settle();
    let hands = members.each_mut().map(numbers);
    for hand in &hands {
        assert!(hand.is_sorted() && hand.len() >= 200, "{hand:?}");
    }
    let mut all = hands.concat();
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(0..900));
    assert_eq!(numbers(&mut other_group), all);
}

#[test]
fn a_share_delivers_separately_from_a_clients_other_subscriptions() {
    let node = Node::start();
    let mut client = node.client();
    for (filter, id) in [("a", 1), ("$share/g/a", 2), ("$share/h/a", 3), ("#", 4)] {
        subscribe_as(&mut client, filter, id);
    }
    node.publish(&["a"]);
    let mut copies = ids_received(&mut client);
    copies.sort();
    assert_eq!(copies, [vec![1, 4], vec![2], vec![3]]);
}

#[test]
fn those_who_stay_get_everything_after_others_leave() {
    let node = Node::start();
    let [mut unsubscribed, gone, mut staying] = [(); 3].map(|()| node.subscriber("$share/g/a"));
    assert_eq!(
        unsubscribed.unsubscribe("a"),
        Reason::NO_SUBSCRIPTION_EXISTED
    );
    assert_eq!(unsubscribed.unsubscribe("$share/g/a"), Reason::SUCCESS);
    gone.disconnect(Reason::SUCCESS);
    node.publish(&["a"; 6]);
    assert_eq!(staying.topics(), ["a"; 6]);
    assert_eq!(unsubscribed.settle(), []);
}

#[test]
fn a_member_that_stops_reading_is_passed_over() {
    let node = Node::limited(|limits| limits.max_subscriber_backlog = 1 << 20);
    let [_stalled, mut reading] = [(); 2].map(|()| node.subscriber("$share/g/a"));
    let (mut publisher, payload) = (node.client(), vec![0; 64 << 10]);
    let mut in_a_row = 0;
    for _ in 0..2000 {
        publisher.publish("a", &payload);
        publisher.settle();
        in_a_row = if reading.settle().is_empty() {
            0
        } else {
            in_a_row + 1
        };
        if in_a_row == 50 {
            break;
        }
    }
    assert_eq!((in_a_row, node.broker.tally("SLOW_SUBSCRIBER")), (50, 0));
}

#[test]
fn no_local_on_a_share_is_a_protocol_error() {
    let node = Node::start();
    let mut client = node.client();
    client.send_subscribe(&["$share/g/a"], no_local(), &[]);
    client.ends_with(Reason::PROTOCOL_ERROR, "No Local");
}
