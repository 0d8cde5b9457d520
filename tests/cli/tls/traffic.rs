//! Messages and requests over TLS.

use std::io::{Read, Write};

use topicmesh_mqtt::{Packet, Reason, Version};

use super::fixture::{MUTUAL, Pki, stream};
use crate::client::{Client, encode, hello, publication};

/// Bytes in which a lost, repeated or misplaced one shows.
fn pattern(seed: usize, bytes: usize) -> Vec<u8> {
    (0..bytes).map(|at| ((seed + at) % 251) as u8).collect()
}

#[test]
fn commands_send_and_receive_large_messages_on_every_transport() {
    let pki = Pki::new();
    let broker = pki.serve(MUTUAL);
    let line = format!("{}\n", "0123456789".repeat(300_000));
    for url in broker.urls() {
        let spawn = |arguments| pki.spawn(&url, Some(pki.identity("ann")), arguments);
        let mut subscriber = spawn(&["sub", "big", "--count", "2"]);
        subscriber.stderr.wait_for("subscribed to");
        let mut publisher = spawn(&["pub", "big", "--lines"]);
        publisher.write(line.repeat(2));
        publisher.finish().succeeded();
        assert_eq!(
            subscriber.finish().succeeded().matches(&line).count(),
            2,
            "{url}"
        );
    }
}

#[test]
fn commands_administer_over_https() {
    let pki = Pki::new();
    let broker = pki.serve(MUTUAL);
    let ([_, url, _], data) = (broker.urls(), broker.plain.data.path().to_str().unwrap());
    let run = |identity, arguments: &[&str]| {
        (pki.spawn(&url, identity, &[arguments, &["--data-dir", data]].concat())).finish()
    };
    run(Some(pki.identity("ann")), &["queue", "create", "audit"]).succeeded();
    assert!(
        run(Some(pki.identity("ann")), &["queue", "list"])
            .succeeded()
            .contains("audit")
    );
    run(None, &["queue", "list"]).failed_saying(&["requires a client certificate", "--cert"]);
}

#[test]
fn a_subscriber_that_falls_behind_gets_every_byte() {
    let pki = Pki::new();
    let (broker, config) = (pki.serve(""), pki.trusted(None));
    let (mut publisher, mut subscriber) = (broker.client(&config), broker.client(&config));
    subscriber.subscribe("a");
    // Around the sizes of a spliced payload, a record, one write and one read.
    let sizes = [0, 1, 2048, 16_379, 16_384, 65_536, 262_145, 3 << 20, 7, 100];
    let payloads = || (0..50).map(|number| pattern(number, sizes[number % sizes.len()]));
    payloads().for_each(|payload| publisher.publish("a", payload));
    publisher.settle();
    for payload in payloads() {
        assert!(subscriber.message().payload == payload);
    }
    assert_eq!(subscriber.settle(), []);
}

#[test]
fn a_slow_subscriber_is_cut_off_between_packets_and_told_why() {
    let pki = Pki::new();
    for size in [1000, 100_000] {
        let broker = pki.serve("[limits]\nmax_subscriber_backlog = '1 MiB'");
        let (mut publisher, mut slow) = (broker.plain_client(), broker.client(&pki.trusted(None)));
        slow.subscribe("a");
        // Far more than the kernel and the backlog hold.
        let payloads = [0, 1, 2].map(|seed| pattern(seed, size));
        for payload in payloads.iter().cycle().take((48 << 20) / size) {
            publisher.publish("a", payload);
        }
        publisher.settle();
        for payload in payloads.iter().cycle() {
            match slow.receive() {
                Some(Packet::Publish(publish)) => assert!(publish.payload == payload),
                Some(Packet::Disconnect(end)) if end.reason == Reason::QUOTA_EXCEEDED => break,
                other => panic!("unexpected {other:?}"),
            }
        }
        // Without close_notify this would be an error.
        assert_eq!(slow.stream.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn what_comes_with_the_handshake_and_the_close_is_heard() {
    let pki = Pki::new();
    let broker = pki.serve("");
    let mut subscriber = broker.plain_client();
    subscriber.subscribe("a");
    let mut hasty = stream(broker.mqtts, &pki.trusted(None));
    for packet in [
        Packet::Connect(hello("")),
        Packet::Publish(publication("a", b"early")),
    ] {
        hasty
            .conn
            .writer()
            .write_all(&encode(packet, Version::V5))
            .unwrap();
    }
    let mut hasty = Client::over(hasty);
    hasty.connack();
    assert_eq!(subscriber.message().text(), "early");

    let last = encode(Packet::Publish(publication("a", b"last")), Version::V5);
    hasty.stream.conn.writer().write_all(&last).unwrap();
    hasty.stream.conn.send_close_notify();
    hasty.stream.flush().unwrap();
    assert_eq!(subscriber.message().text(), "last");
    assert_eq!(hasty.stream.read(&mut [0]).unwrap(), 0);
}

#[test]
fn records_may_arrive_in_pieces_and_keys_may_change() {
    let pki = Pki::new();
    let broker = pki.serve("");
    let mut client = broker.client(&pki.trusted(None));
    client.subscribe("a");
    for piece in [1, 1000, 16_000] {
        let (payload, mut records) = (pattern(piece, 20_000), Vec::new());
        let packet = encode(Packet::Publish(publication("a", &payload)), Version::V5);
        let connection = &mut client.stream.conn;
        connection.refresh_traffic_keys().unwrap();
        connection.writer().write_all(&packet).unwrap();
        connection.write_tls(&mut records).unwrap();
        for bytes in records.chunks(piece) {
            client.stream.sock.write_all(bytes).unwrap();
        }
        assert!(client.message().payload == payload);
    }
}

#[test]
fn a_damaged_record_ends_the_connection_after_what_came_before() {
    let pki = Pki::new();
    let mut broker = pki.serve("");
    let (mut subscriber, mut client) = (broker.plain_client(), broker.client(&pki.trusted(None)));
    subscriber.subscribe("a");
    let mut records = Vec::new();
    for payload in ["whole", "damaged"] {
        let packet = encode(
            Packet::Publish(publication("a", payload.as_bytes())),
            Version::V5,
        );
        client.stream.conn.writer().write_all(&packet).unwrap();
        client.stream.conn.write_tls(&mut records).unwrap();
    }
    *records.last_mut().unwrap() ^= 1;
    client.stream.sock.write_all(&records).unwrap();
    let alert = client.stream.read(&mut [0]).unwrap_err();
    assert!(alert.to_string().contains("BadRecordMac"), "{alert}");
    assert!(broker.logs("TLS_FAILED").contains("decrypt"));
    assert_eq!(subscriber.message().text(), "whole");
    assert_eq!(subscriber.settle(), []);
}
