//! Who gets past the handshake, and what the others are told.

use std::io::Read;
use std::time::Instant;

use topicmesh_mqtt::{Packet, Version};

use super::fixture::{MUTUAL, OPTIONAL, Pki, send_plainly};
use crate::client::{encode, hello, socket};
use crate::process::{PATIENCE, Process, topicmesh};

#[test]
fn a_required_certificate_must_be_shown_trusted_current_and_for_a_client() {
    let (pki, other) = (Pki::new(), Pki::new());
    pki.revoke("bob");
    pki.cert(&["client", "old", "--valid-for", "0s"])
        .succeeded();
    let mut broker = pki.serve(MUTUAL);
    for url in broker.urls() {
        pki.publish(&url, Some(pki.identity("ann"))).succeeded();
        for (identity, told, logged) in [
            (None, "requires a client certificate", "no certificates"),
            (
                Some(other.identity("ann")),
                "does not trust",
                "not from a CA",
            ),
            (Some(pki.identity("ca")), "TLS failed", "marked as a CA"),
            (Some(pki.identity("bob")), "revoked", "revoked"),
            (
                Some(pki.identity("server")),
                "TLS failed",
                "extended key usage",
            ),
        ] {
            pki.publish(&url, identity).failed_saying(&[told]);
            let line = broker.logs("TLS_FAILED");
            assert!(line.contains(logged), "{line}");
        }
    }
    // Validity is counted in whole seconds.
    let ([url, ..], deadline) = (broker.urls(), Instant::now() + PATIENCE);
    while pki
        .publish(&url, Some(pki.identity("old")))
        .status
        .success()
    {
        assert!(Instant::now() < deadline);
    }
    assert!(broker.logs("TLS_FAILED").contains("expired"));
}

#[test]
fn an_optional_certificate_may_be_left_out_but_not_be_wrong() {
    let (pki, other) = (Pki::new(), Pki::new());
    let broker = pki.serve(OPTIONAL);
    let [url, ..] = broker.urls();
    pki.publish(&url, None).succeeded();
    pki.publish(&url, Some(pki.identity("ann"))).succeeded();
    pki.publish(&url, Some(other.identity("ann")))
        .failed_saying(&["does not trust"]);
}

#[test]
fn a_client_checks_the_brokers_ca_and_name() {
    let (pki, other) = (Pki::new(), Pki::new());
    let broker = pki.serve("");
    let [url, https, _] = broker.urls();
    other
        .publish(&url, None)
        .failed_saying(&["not from a CA", "--ca"]);
    (other.spawn(&https, None, &["export"]).finish()).failed_saying(&["not from a CA", "--ca"]);

    let with_roots = |pki: &Pki| {
        let mut command = topicmesh(&["pub", "a", "b", "--server", &url]);
        Process::spawn(command.env("SSL_CERT_FILE", pki.path("ca.pem"))).finish()
    };
    with_roots(&pki).succeeded();
    with_roots(&other).failed_saying(&["not from a CA"]);

    for file in ["server.pem", "server.key"] {
        std::fs::remove_file(other.path(file)).unwrap();
    }
    other.cert(&["server", "broker.example"]).succeeded();
    let misnamed = other.serve("");
    (other.publish(&misnamed.urls()[0], None))
        .failed_saying(&["not valid for name", "broker.example"]);
}

#[test]
fn tls_options_are_not_ignored_on_a_plain_address() {
    let pki = Pki::new();
    let broker = pki.serve("");
    let url = format!("http://{}", broker.plain.http);
    pki.publish(&url, None).failed_saying(&["https://"]);
    (pki.spawn(&url, None, &["export"]).finish()).failed_saying(&["does not use TLS"]);
}

#[test]
fn plain_bytes_on_a_tls_port_are_reported() {
    let pki = Pki::new();
    let mut broker = pki.serve("");
    let connect = encode(Packet::Connect(hello("")), Version::V5);
    for (address, bytes) in [
        (broker.mqtts, &connect[..]),
        (
            broker.https,
            b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n",
        ),
    ] {
        const ALERT: u8 = 0x15;
        assert_eq!(send_plainly(address, bytes)[0], ALERT);
        assert!(broker.logs("TLS_FAILED").contains("does not speak TLS"));
    }
    let url = format!("mqtt://{}", broker.mqtts);
    (broker.plain.run(&["pub", "a", "b", "--server", &url])).failed_saying(&["mqtts://"]);
}

#[test]
fn a_stalled_handshake_holds_up_nobody() {
    let pki = Pki::new();
    let broker = pki.serve("[limits]\nconnect_timeout = '1h'");
    let _stalled = [broker.mqtts, broker.https].map(socket);
    for url in broker.urls() {
        pki.publish(&url, None).succeeded();
    }
}

#[test]
fn a_stalled_handshake_times_out() {
    let mut broker = Pki::new().serve("[limits]\nconnect_timeout = '50ms'");
    assert_eq!(socket(broker.mqtts).read(&mut [0]).unwrap(), 0);
    assert!(broker.logs("TLS_FAILED").contains("within 50ms"));
}
