//! `POST /TOPIC/...` and `POST /QUEUE/...`.

use std::io::{Read, Write};
use std::process::Command;
use std::time::Duration;

use serde_json::json;
use topicmesh_mqtt::{Property, QoS};

use super::{each, posting, site};
use crate::api::assert_refused;
use crate::client::socket;
use crate::node::Node;
use crate::port::{LOCALHOST, Port};

const DIRECT: &str = "Solace-Delivery-Mode: direct";

fn head(headers: &str) -> Vec<u8> {
    format!("POST /TOPIC/t HTTP/1.1\r\n{LOCALHOST}\r\n{headers}\r\n\r\n").into()
}

#[test]
fn what_curl_posts_reaches_an_mqtt_client_with_its_properties_in_their_case() {
    let port = Port::start();
    let mut subscriber = port.node.client();
    subscriber.subscribe_at("orders/#", QoS::AtLeastOnce);
    let headers = [
        "Content-Type: application/json",
        "Solace-Correlation-ID: c%00",
        "Solace-Reply-To-Destination: /QUEUE/answers",
        "Solace-User-Property-orderId: 7; type=int32",
        "SOLACE-USER-PROPERTY-ORDERID: other",
        "Solace-User-Property-Stra%C3%9Fe: a%3Bb",
        "Topicmesh-Priority: 8",
    ];
    let curl = Command::new("curl")
        .args(["-q", "--fail", "--silent", "--noproxy", "*", "-m", "30"])
        .args(headers.iter().flat_map(|header| ["-H", header]))
        .args(["--data", "{}"])
        .arg(format!("http://{}/TOPIC/orders/a%2Fb%20c/>", port.address))
        .status();
    assert!(curl.unwrap().success());

    let message = subscriber.message();
    assert_eq!(
        (&*message.topic, message.text(), message.qos),
        ("orders/a/b c/>", "{}", QoS::AtLeastOnce)
    );
    let properties = Vec::from_iter(message.properties.as_properties().iter());
    for expected in [
        Property::ContentType("application/json"),
        Property::PayloadFormatIndicator(true),
        Property::CorrelationData(b"c\0"),
        Property::ResponseTopic("$queue/answers"),
        Property::User(("orderId", "7")),
        Property::User(("ORDERID", "other")),
        Property::User(("Straße", "a;b")),
        Property::User(("topicmesh-priority", "8")),
    ] {
        assert!(
            properties.contains(&expected),
            "{expected:?} {properties:?}"
        );
    }
}

#[test]
fn each_pipelined_request_keeps_its_own_spelling_and_body() {
    let port = Port::start();
    let mut subscriber = port.node.subscriber("t");
    let decoy = "a > b\r\nSolace-User-Property-AB: 1\r\n";
    let request = |name| {
        let property = format!("Solace-User-Property-{name}: 1");
        posting("/TOPIC/t", &[DIRECT, &property], decoy.as_bytes())
    };
    let names = ["aB", "Ab", "ab"];
    let _connection = port.send(&names.map(request).concat());
    for name in names {
        let message = subscriber.message();
        assert_eq!(
            (message.user_property(name), message.text()),
            (Some("1"), decoy)
        );
    }
}

#[test]
fn an_acknowledged_message_is_on_disk_and_a_retry_is_stored_once() {
    let port = site(json!({"queue": [{"name": "eu/q", "subscriptions": ["t"]}]}));
    port.publish("/QUEUE/eu/q", &[], "1");
    for _ in 0..2 {
        port.publish("/TOPIC/t", &["Idempotency-Key: k"], "2");
        port.publish("/TOPIC/t", &["Solace-Message-ID: k"], "3");
    }
    let survivor = Port::of(port.node.after_crash(), &[]);
    let messages = survivor.pull("queue=eu/q&max=9", &[]);
    assert_eq!(each(&messages, "payload"), ["1", "2", "3", "3"]);
}

#[test]
fn a_full_queue_refuses_a_persistent_message_for_everybody() {
    let port = site(json!({"queue": [
        {"name": "small", "subscriptions": ["t"], "max_messages": 1},
        {"name": "large", "subscriptions": ["t"]},
    ]}));
    let mut subscriber = port.node.subscriber("t");
    port.publish("/TOPIC/t", &[], "first");
    assert_refused(port.post("/TOPIC/t", &[], "second"), 503, "small is full");
    port.publish("/TOPIC/t", &[DIRECT], "third");
    for expected in ["first", "third"] {
        assert_eq!(subscriber.message().text(), expected);
    }
    assert_eq!(port.queue("large").messages, 2);
}

#[test]
fn a_refusal_has_its_status_and_names_the_cause() {
    let port = site(json!({"queue": [{"name": "shut", "ingress": false}]}));
    let deep = format!("/TOPIC/{}", "a/".repeat(200));
    for (path, headers, status, words) in [
        ("/QUEUE/none", &[][..], 400, "no queue named none"),
        ("/QUEUE/none", &[DIRECT], 400, "no queue named none"),
        ("/QUEUE/", &[], 400, "name of a queue"),
        ("/QUEUE/shut", &[], 503, "shut"),
        ("/TOPIC/", &[], 400, "not a valid topic"),
        ("/TOPIC/%FF", &[], 400, "UTF-8"),
        (&deep, &[], 400, "levels"),
        ("/TOPIC/what?really", &[], 400, "%3F"),
        ("/TOPIC/t", &["Topicmesh-Priority: x"], 400, "from 0 to 9"),
        ("/topic/t", &[], 404, "/TOPIC/"),
    ] {
        assert_refused(port.post(path, headers, "x"), status, words);
    }
    let response = port.get("/TOPIC/t", &[LOCALHOST]);
    assert_eq!(response.header("allow"), Some("POST"));
    assert_refused(response, 405, "method");
}

#[test]
fn publishing_faster_than_the_vpn_may_is_refused_as_too_many_requests() {
    let port = site(json!({"vpn": [{"name": "default", "max_publish_rate": 1}]}));
    let mut responses = (0..100).map(|_| port.post("/TOPIC/t", &[DIRECT], ""));
    let refused = responses.find(|response| response.status != 200);
    assert_refused(refused.unwrap(), 429, "max_publish_rate");
}

#[test]
fn a_body_over_the_limit_is_refused_however_it_is_sent() {
    let limit = 200 << 10;
    let port = Port::of(Node::limited(|it| it.max_message_size = limit), &[]);
    let mut subscriber = port.node.subscriber("t");
    let chunked = |bytes: usize| {
        let body = format!(
            "1\r\nx\r\n{:x}\r\n{}\r\n0\r\n\r\n",
            bytes - 1,
            "x".repeat(bytes - 1)
        );
        [head("Transfer-Encoding: chunked"), body.into()].concat()
    };
    for request in [
        head("Content-Length: 9000000000000000000"),
        head("Content-Length: 204801\r\nExpect: 100-continue"),
        posting("/TOPIC/t", &[], &vec![0; 20 << 20]),
        chunked(limit + 1),
    ] {
        assert_refused(port.send(&request).0, 413, "200 KiB");
    }
    assert_eq!(port.node.broker.tally("MESSAGE_TOO_LARGE"), 4);
    for request in [chunked(limit), posting("/TOPIC/t", &[], &vec![0; limit])] {
        assert_eq!(port.send(&request).0.status, 200);
        assert_eq!(subscriber.message().payload.len(), limit);
    }
}

#[test]
fn a_body_that_stalls_or_is_cut_short_publishes_nothing() {
    let node = Node::limited(|it| it.connect_timeout = Duration::from_secs(1));
    let port = Port::of(node, &[]);
    let mut subscriber = port.node.subscriber("t");
    let partial = [head("Content-Length: 9"), b"half".into()].concat();
    socket(port.address).write_all(&partial).unwrap();
    assert_refused(port.send(&partial).0, 408, "too slowly");
    port.publish("/TOPIC/t", &[], "whole");
    assert_eq!(subscriber.message().text(), "whole");
}

#[test]
fn large_bodies_wait_for_room_and_small_ones_do_not() {
    let port = Port::of(Node::limited(|it| it.max_message_size = 64 << 20), &[]);
    let large = head("Content-Length: 67108864\r\nExpect: 100-continue");
    let [(first, leaving), (second, _staying)] = [(); 2].map(|()| port.send(&large));
    assert_eq!((first.status, second.status), (100, 100));

    let (mut waiting, mut status) = (socket(port.address), [0; 12]);
    waiting.write_all(&large).unwrap();
    port.publish("/TOPIC/t", &[], "small");
    waiting.set_nonblocking(true).unwrap();
    assert!(waiting.peek(&mut status).is_err());
    waiting.set_nonblocking(false).unwrap();
    drop(leaving);
    waiting.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 100");
}
