//! Frames made by hand: unusual ones that must work, and wrong ones that must not.

use std::io::Write;

use topicmesh_mqtt::Version::V5;
use topicmesh_mqtt::{Packet, Reason};
use tungstenite::WebSocket;
use tungstenite::protocol::Role;

use crate::client::{Client, encode, hello, publication};
use crate::port::{LOCALHOST, MQTT, Port, UPGRADE, request};
use crate::websocket::Tunnel;

const FINAL: u8 = 0x80;
const CONTINUATION: u8 = 0;
const TEXT: u8 = 1;
const BINARY: u8 = 2;
const PING: u8 = 9;
const PONG: u8 = 10;
const MASKED: u8 = 0x80;
const MASK: [u8; 4] = [0x12, 0x34, 0x56, 0x78];

/// A masked frame whose header claims `length` bytes, however many follow.
fn claiming(first_byte: u8, length: u64, payload: &[u8]) -> Vec<u8> {
    let mut frame = match length {
        ..126 => vec![first_byte, MASKED | length as u8],
        126..65_536 => [&[first_byte, MASKED | 126], &length.to_be_bytes()[6..]].concat(),
        _ => [&[first_byte, MASKED | 127], &length.to_be_bytes()[..]].concat(),
    };
    frame.extend(MASK);
    frame.extend(
        payload
            .iter()
            .zip(MASK.iter().cycle())
            .map(|(byte, mask)| byte ^ mask),
    );
    frame
}

fn frame(first_byte: u8, payload: &[u8]) -> Vec<u8> {
    claiming(first_byte, payload.len() as u64, payload)
}

fn publish(payload: &[u8]) -> Vec<u8> {
    encode(Packet::Publish(publication("a", payload)), V5)
}

/// A client whose CONNECT went in the same write as its handshake.
fn connect(port: &Port) -> Client<Tunnel> {
    let handshake = request("/mqtt", &[&UPGRADE[..], &[LOCALHOST, MQTT]].concat());
    let connect = frame(FINAL | BINARY, &encode(Packet::Connect(hello("")), V5));
    let (response, socket) = port.send(&[handshake, connect].concat());
    assert_eq!(response.status, 101);
    let mut client = Tunnel::client(WebSocket::from_raw_socket(socket, Role::Client, None));
    assert_eq!(client.connack().reason, Reason::SUCCESS);
    client
}

fn send(client: &mut Client<Tunnel>, bytes: &[u8]) {
    client.stream.socket.get_mut().write_all(bytes).unwrap();
}

#[test]
fn packets_need_not_line_up_with_frames_or_messages() {
    let port = Port::start();
    let (mut subscriber, mut web) = (port.node.subscriber("a"), connect(&port));
    let packets = [publish(b"one"), publish(b"two"), publish(b"three")].concat();
    for size in 1..=packets.len() {
        let frames: Vec<_> = packets
            .chunks(size)
            .flat_map(|part| frame(FINAL | BINARY, part))
            .collect();
        send(&mut web, &frames);
        for expected in ["one", "two", "three"] {
            assert_eq!(subscriber.message().text(), expected);
        }
    }
}

#[test]
fn a_fragmented_message_may_have_control_frames_and_empty_fragments_within() {
    let port = Port::start();
    let (mut subscriber, mut web, packet) = (
        port.node.subscriber("a"),
        connect(&port),
        publish(b"in pieces"),
    );
    let frames = [
        frame(BINARY, &packet[..1]),
        frame(FINAL | PING, b"still there?"),
        frame(CONTINUATION, &[]),
        frame(CONTINUATION, &packet[1..8]),
        frame(FINAL | PONG, b"unasked"),
        frame(FINAL | PING, b""),
        frame(FINAL | CONTINUATION, &packet[8..]),
    ];
    send(&mut web, &frames.concat());
    assert_eq!(subscriber.message().text(), "in pieces");
    web.settle();
    assert_eq!(web.stream.pongs, [&b"still there?"[..], b""]);
}

#[test]
fn frames_may_be_split_between_reads_at_any_byte() {
    let port = Port::start();
    let (mut subscriber, mut web) = (port.node.subscriber("a"), connect(&port));
    let (ping, payload) = (
        frame(FINAL | BINARY, &encode(Packet::PingReq, V5)),
        Vec::from_iter(0..130),
    );
    let frames = [
        frame(FINAL | PING, b"split"),
        frame(FINAL | BINARY, &publish(&payload)),
    ]
    .concat();
    for at in 1..frames.len() {
        // The answer to the PINGREQ shows that the first part has been read on its own.
        send(&mut web, &[&ping, &frames[..at]].concat());
        assert_eq!(web.receive(), Some(Packet::PingResp));
        send(&mut web, &frames[at..]);
        assert_eq!(subscriber.message().payload, payload, "split at {at}");
    }
    web.settle();
    assert_eq!(web.stream.pongs, vec![b"split"; frames.len() - 1]);
}

#[test]
fn a_frame_that_breaks_the_rules_closes_the_connection_after_what_came_before() {
    let port = Port::start();
    let (mut subscriber, packet) = (port.node.subscriber("a"), publish(b"after"));
    let faults = [
        ("text", frame(FINAL | TEXT, &packet)),
        (
            "unmasked",
            [&[FINAL | BINARY, packet.len() as u8], &packet[..]].concat(),
        ),
        ("reserved bit", frame(FINAL | 0x40 | BINARY, &packet)),
        ("unknown opcode", frame(FINAL | 3, &packet)),
        ("stray continuation", frame(FINAL | CONTINUATION, &packet)),
        (
            "message within a message",
            [frame(BINARY, &[]), frame(FINAL | BINARY, &packet)].concat(),
        ),
        ("fragmented ping", frame(PING, &[])),
        ("long ping", frame(FINAL | PING, &[0; 126])),
        ("huge ping", claiming(FINAL | PING, u64::MAX, &[])),
    ];
    for (name, fault) in &faults {
        let mut web = connect(&port);
        send(
            &mut web,
            &[&frame(FINAL | BINARY, &publish(b"before")), &fault[..]].concat(),
        );
        assert_eq!(web.receive(), None, "{name}");
        assert_eq!(web.stream.closed_with, Some(1002), "{name}");
        assert_eq!(subscriber.message().text(), "before", "{name}");
        assert_eq!(subscriber.settle(), [], "{name}");
    }
    assert_eq!(
        port.node.broker.tally("PROTOCOL_VIOLATION"),
        faults.len() as u64
    );
}

#[test]
fn a_frame_of_huge_declared_length_is_streamed_and_its_packets_are_still_limited() {
    let port = Port::start();
    let (mut subscriber, mut web) = (port.node.subscriber("a"), connect(&port));
    let packets = [publish(b"early"), vec![0x30, 0xff, 0xff, 0xff, 0x7f]].concat();
    send(&mut web, &claiming(FINAL | BINARY, 1 << 62, &packets));
    assert_eq!(subscriber.message().text(), "early");
    web.ends_with(Reason::PACKET_TOO_LARGE, "limit");
}
