//! Which web pages may use the broker. The names here are only ever text in a header.

use topicmesh_broker::Anonymous;
use topicmesh_http::Origin;

use crate::node::Node;
use crate::port::{MQTT, Port};

/// Whether a request is let in, which must be the same on every path.
#[track_caller]
fn admits(port: &Port, host: &str, origin: Option<&str>) -> bool {
    let (host, origin) = (
        format!("Host: {host}"),
        origin.map(|origin| format!("Origin: {origin}")),
    );
    let headers: Vec<_> = [MQTT, &host].into_iter().chain(origin.as_deref()).collect();
    match (
        port.upgrade(&headers).status,
        port.get("/healthz", &headers).status,
    ) {
        (101, 200) => true,
        (403, 403) => false,
        mixed => panic!("{headers:?} gave {mixed:?}"),
    }
}

#[test]
fn only_the_brokers_own_pages_and_listed_origins_are_let_in() {
    let port = Port::of(Node::start(), &["https://App.Example.com:443/"]);
    for origin in ["http://localhost:8080", "https://app.example.com"] {
        assert!(admits(&port, "localhost:8080", Some(origin)), "{origin}");
    }
    for origin in [
        "https://other.example",
        "null",
        "",
        "http://localhost",
        "http://localhost:3000",
        "http://localhost:8080.other.example",
        "http://app.example.com",
        "https://app.example.com:8443",
        "https://app.example.com.other.example",
    ] {
        assert!(!admits(&port, "localhost:8080", Some(origin)), "{origin}");
    }
}

#[test]
fn an_open_broker_answers_only_to_loopback_names() {
    let port = Port::start();
    for host in [
        "localhost",
        "LOCALHOST:8080",
        "127.0.0.1:8080",
        "[::1]:8080",
    ] {
        assert!(admits(&port, host, None), "{host}");
    }
    for host in [
        "other.example:8080",
        "localhost.other.example",
        "127.0.0.1.other.example",
        "",
    ] {
        assert!(!admits(&port, host, None), "{host}");
        assert!(
            !admits(&port, host, Some(&format!("http://{host}"))),
            "{host}"
        );
    }
}

#[test]
fn any_other_broker_answers_to_any_name_but_not_to_any_page() {
    for anonymous in [Anonymous::Messaging, Anonymous::Nothing] {
        let port = Port::of(
            Node::start_with(|settings| settings.openness.at_first = anonymous),
            &[],
        );
        assert!(admits(&port, "broker.example", None));
        assert!(admits(
            &port,
            "broker.example",
            Some("https://broker.example")
        ));
        assert!(!admits(
            &port,
            "broker.example",
            Some("https://other.example")
        ));
    }
}

#[test]
fn a_refusal_names_the_fix_and_is_announced() {
    let port = Port::start();
    let mut monitor = port.node.subscriber("$LOG/WARN/SYSTEM/+/BROWSER_REFUSED");
    let response = port.upgrade(&[MQTT, "Host: localhost", "Origin: https://other.example"]);
    assert!(response.body.contains("allowed_origins"), "{response:?}");
    assert!(monitor.message().text().contains("https://other.example"));
}

#[test]
fn an_origin_has_no_path_wildcard_or_credentials() {
    for text in [
        "*",
        "null",
        "app.example.com",
        "https://*.example.com",
        "https://app.example.com/page",
        "https://me@app.example.com",
        "file:///page",
    ] {
        assert!(text.parse::<Origin>().is_err(), "{text}");
    }
}
