//! What breaks the protocol costs its sender the connection, and nobody else anything.

use serde_json::json;
use topicmesh_amqp::MAX_DEPTH;
use topicmesh_amqp::composite::*;
use topicmesh_amqp::fault::*;

use super::{Peer, text};
use crate::node::Node;

/// The handles that each offender has.
const SENDER: u32 = 0;
const RECEIVER: u32 = 1;
const VALUE_SECTION: [u8; 3] = [0, 0x53, 0x77];

type Offence = fn(&mut Peer);

/// Lists within lists.
fn nested(depth: u32) -> Vec<u8> {
    let heads = (0..depth)
        .rev()
        .flat_map(|inner| [&[0xd0][..], &(9 * inner + 5).to_be_bytes(), &[0, 0, 0, 1]].concat());
    heads.chain([0x40]).collect()
}

fn send_value(peer: &mut Peer, value: &[u8]) {
    peer.post_settled(SENDER, &[&VALUE_SECTION, value].concat());
}

fn write_frame(peer: &mut Peer, body: &[u8]) {
    peer.write_bytes(&[&(body.len() as u32 + 8).to_be_bytes(), &[2, 0, 0, 0], body].concat());
}

#[test]
fn each_offence_closes_its_connection_with_its_error() {
    let offences: &[(&str, &str, Offence)] = &[
        (DECODE_ERROR, "nested", |it| {
            send_value(it, &nested(MAX_DEPTH as u32 + 1))
        }),
        (DECODE_ERROR, "nested", |it| {
            write_frame(it, &nested(100_000))
        }),
        (DECODE_ERROR, "nested", |it| write_frame(it, &[0; 100_000])),
        (DECODE_ERROR, "4294967295 bytes", |it| {
            send_value(it, &[0xb0, 255, 255, 255, 255])
        }),
        (DECODE_ERROR, "4294967295 items", |it| {
            send_value(it, &[0xf0, 0, 0, 0, 5, 255, 255, 255, 255, 0x40])
        }),
        (DECODE_ERROR, "UTF-8", |it| send_value(it, &[0xa1, 1, 255])),
        (DECODE_ERROR, "out of order", |it| {
            it.post_settled(SENDER, &text("a").repeat(2))
        }),
        (DECODE_ERROR, "amqp:attach:list", |it| {
            write_frame(it, &[0, 0x53, 0x12, 0x45])
        }),
        (FRAMING_ERROR, "over the limit", |it| {
            it.write_bytes(&[255, 255, 255, 255, 2, 0, 0, 0])
        }),
        (FRAMING_ERROR, "impossible", |it| {
            it.write_bytes(&[0, 0, 0, 4, 2, 0, 0, 0])
        }),
        (FRAMING_ERROR, "performative", |it| {
            it.write(&Open::default(), &[])
        }),
        (ILLEGAL_STATE, "channel 0", |it| {
            it.write(&Begin::default(), &[])
        }),
        (ILLEGAL_STATE, "receiving link", |it| {
            it.post_settled(RECEIVER, &text("a"))
        }),
        (ILLEGAL_STATE, "delivery-id", |it| {
            it.transfer(Transfer::default(), &text("a"))
        }),
        (UNATTACHED_HANDLE, "handle 9", |it| {
            it.post_settled(9, &text("a"))
        }),
        (HANDLE_IN_USE, "handle 0", |it| {
            it.write(&Attach::default(), &[])
        }),
        (MESSAGE_SIZE_EXCEEDED, "over the limit", |it| {
            it.post_settled(SENDER, &text(&"x".repeat(100_000)))
        }),
    ];
    let node = Node::limited(|it| it.max_message_size = 10_000);
    node.set_queue(json!({}));
    let (mut bystander, link) = node.receiving("q");
    for (condition, words, offend) in offences {
        let mut peer = node.peer();
        assert_eq!(
            (peer.sender("q"), peer.receiver("topic://t")),
            (Ok(SENDER), Ok(RECEIVER))
        );
        peer.post_settled(SENDER, &text("before"));
        offend(&mut peer);
        peer.failure().is(condition, words);
        assert_eq!(bystander.next(link).text(), "before");
        assert_eq!(bystander.drain(link, 9), Ok(vec![]), "{words}");
    }
}

#[test]
fn a_message_at_the_limit_of_nesting_is_carried() {
    let node = Node::with_queue(json!({}));
    let (mut peer, value) = (
        node.peer(),
        [&VALUE_SECTION[..], &nested(MAX_DEPTH as u32)].concat(),
    );
    let (sender, receiver) = (peer.sender("q").unwrap(), peer.receiver("q").unwrap());
    peer.send(sender, &value).unwrap();
    assert_eq!(peer.next(receiver).sections().body, value);
}

#[test]
fn a_bad_address_or_an_oversize_payload_costs_only_the_link_or_the_message() {
    let node = Node::limited(|it| it.max_message_size = 100);
    let mut peer = node.peer();
    for address in ["topic://", "topic://a\0", &"topic://a".repeat(2000)] {
        peer.sender(address).unwrap_err().is(INVALID_FIELD, "");
        peer.receiver(address).unwrap_err().is(INVALID_FIELD, "");
    }
    let (relay, sender) = (peer.sender("").unwrap(), peer.sender("topic://t").unwrap());
    peer.send(relay, &text("a"))
        .unwrap_err()
        .is(INVALID_FIELD, "`to`");
    peer.send(sender, &text(&"x".repeat(101)))
        .unwrap_err()
        .is(MESSAGE_SIZE_EXCEEDED, "101");
    peer.send(sender, &text(&"x".repeat(100))).unwrap();
}
