//! Plain requests, and the WebSocket handshake.

use std::io::{Read, Write};
use std::time::Duration;

use topicmesh_broker::Anonymous;

use crate::client::socket;
use crate::node::Node;
use crate::port::{LOCALHOST, MQTT, Port, UPGRADE};

#[test]
fn healthz_answers_and_other_paths_do_not() {
    let port = Port::start();
    let health = port.get("/healthz", &[LOCALHOST]);
    assert_eq!((health.status, &*health.body), (200, "ok\n"));
    assert_eq!(port.get("/nothing", &[LOCALHOST]).status, 404);
}

#[test]
fn healthz_needs_no_login_and_no_host() {
    let closed = Node::start_with(|settings| settings.openness.at_first = Anonymous::Nothing);
    assert_eq!(
        Port::of(closed, &[])
            .send(b"GET /healthz HTTP/1.0\r\n\r\n")
            .0
            .status,
        200
    );
}

#[test]
fn what_is_not_http_or_has_too_long_a_head_is_refused() {
    let port = Port::start();
    assert_eq!(
        port.send(b"\x10\x0c\0\x04MQTT\x04\x02\0\0\0\0").0.status,
        400
    );
    let endless = format!("GET /healthz HTTP/1.1\r\nCookie: {}", "x".repeat(64 << 10));
    assert_eq!(port.send(&endless.as_bytes()[..64 << 10]).0.status, 431);
}

#[test]
fn a_request_that_is_never_finished_times_out() {
    let node = Node::limited(|limits| limits.connect_timeout = Duration::from_millis(200));
    let port = Port::of(node, &[]);
    for start in ["", "GET /healthz HTTP/1.1\r\nHo"] {
        let mut socket = socket(port.address);
        socket.write_all(start.as_bytes()).unwrap();
        socket
            .read_to_end(&mut Vec::new())
            .expect("the broker closes the connection");
    }
}

#[test]
fn the_handshake_answers_the_key_and_picks_the_mqtt_subprotocol() {
    let port = Port::start();
    for (offered, chosen) in [
        ("mqtt", "mqtt"),
        ("chat, mqttv3.1, mqtt", "mqtt"),
        ("mqttv3.1", "mqttv3.1"),
    ] {
        let response = port.upgrade(&[LOCALHOST, &format!("Sec-WebSocket-Protocol: {offered}")]);
        assert_eq!(response.status, 101);
        assert_eq!(
            response.header("sec-websocket-accept"),
            Some("s3pPLMBiTxaQ9kYGzzhZRbK+xOo=")
        );
        assert_eq!(response.header("sec-websocket-protocol"), Some(chosen));
    }
}

#[test]
fn an_incomplete_handshake_is_refused_with_the_cause() {
    let port = Port::start();
    let response = port.upgrade(&[LOCALHOST, "Sec-WebSocket-Protocol: chat"]);
    assert_eq!(response.status, 400);
    assert!(response.body.contains("subprotocol `mqtt`"), "{response:?}");
    for missing in 0..UPGRADE.len() {
        let mut headers = [&UPGRADE[..], &[LOCALHOST, MQTT]].concat();
        headers.remove(missing);
        let response = port.get("/mqtt", &headers);
        assert_eq!(response.status, 400);
        assert!(
            response.body.contains("MQTT over WebSocket"),
            "{response:?}"
        );
    }
}
