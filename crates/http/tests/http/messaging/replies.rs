//! Requests that wait for their replies.

use std::io::Write;
use std::thread;

use serde_json::json;
use topicmesh_mqtt::Property;

use super::{posting, site};
use crate::api::assert_refused;
use crate::client::{Delivery, socket};
use crate::node::eventually;
use crate::port::Port;

const FOREVER: &str = "Solace-Reply-Wait-Time-In-ms: FOREVER";

fn reply_address(request: &Delivery) -> &str {
    let mut properties = request.properties.as_properties().iter();
    let address = properties.find_map(|property| match property {
        Property::ResponseTopic(topic) => Some(topic),
        _ => None,
    });
    address.unwrap()
}

#[test]
fn each_request_gets_its_own_reply_from_an_mqtt_client() {
    let port = &Port::start();
    let mut replier = port.node.subscriber("ask");
    thread::scope(|scope| {
        let ask = |body| scope.spawn(move || (body, port.post("/TOPIC/ask", &[FOREVER], body)));
        let askers = ["one", "two"].map(ask);
        let requests = [replier.message(), replier.message()];
        for request in requests.iter().rev() {
            let properties = [
                Property::ContentType("text/html"),
                Property::CorrelationData(b"\xff\r\nSet-Cookie: b"),
                Property::User(("orderId", "é")),
            ];
            replier.persist_with(reply_address(request), &request.payload, &properties);
        }
        for (body, reply) in askers.map(|asker| asker.join().unwrap()) {
            assert_eq!((reply.status, &*reply.body), (200, body));
            for (name, value) in [
                ("content-type", Some("text/html")),
                (
                    "content-security-policy",
                    Some("sandbox; default-src 'none'"),
                ),
                ("solace-correlation-id", Some("%FF%0D%0ASet-Cookie: b")),
                ("solace-user-property-orderId", Some("%C3%A9")),
                ("set-cookie", None),
            ] {
                assert_eq!(reply.header(name), value);
            }
        }
    });
}

#[test]
fn a_request_to_a_queue_is_answered_over_http() {
    let port = site(json!({"queue": [{"name": "work"}]}));
    let pong = "pong".repeat(100_000);
    thread::scope(|scope| {
        let wait = "Solace-Reply-Wait-Time-In-ms: 18446744073709551615";
        let asker = scope.spawn(|| port.post("/QUEUE/work", &[wait], "ping"));
        let request = &port.pull("queue=work&wait=30s", &[])[0];
        let reply = json!({"topic": request["reply_to"], "payload": pong});
        assert_eq!(port.post("/publish", &[], reply.to_string()).status, 200);
        assert_eq!(asker.join().unwrap().body, pong);
    });
}

#[test]
fn a_request_that_cannot_be_answered_says_why() {
    let port = Port::start();
    let elsewhere = "Solace-Reply-To-Destination: /TOPIC/r";
    for (path, headers, status, words) in [
        (
            "/TOPIC/t",
            &["Solace-Reply-Wait-Time-In-ms: 20"][..],
            504,
            "within 20ms",
        ),
        (
            "/TOPIC/t",
            &["Solace-Reply-Wait-Time-In-ms: soon"],
            400,
            "FOREVER",
        ),
        ("/TOPIC/t", &[FOREVER, elsewhere], 400, "not both"),
        ("/QUEUE/none", &[FOREVER], 400, "no queue named"),
    ] {
        assert_refused(port.post(path, headers, ""), status, words);
    }
}

#[test]
fn a_waiting_request_counts_as_a_connection_until_its_client_leaves() {
    let port = site(json!({"vpn": [{"name": "default", "max_connections": 2}]}));
    let mut replier = port.node.subscriber("ask");
    let mut asker = socket(port.address);
    let request = posting("/TOPIC/ask", &[FOREVER], b"x");
    asker.write_all(&request).unwrap();
    replier.message();
    let another = || port.post("/TOPIC/t", &["Solace-Reply-Wait-Time-In-ms: 1"], "");
    assert_refused(another(), 429, "max_connections");
    drop(asker);
    eventually(|| another().status == 504);
}
