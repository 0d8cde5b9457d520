//! `#LOG` events.

use serde_json::{Value, json};
use topicmesh_broker::Anonymous;
use topicmesh_mqtt::{Connect, Packet, Reason, Version};

use crate::client::{Client, hello};
use crate::node::Node;

#[track_caller]
fn event(monitor: &mut Client) -> (String, Value) {
    let message = monitor.message();
    let content_type = message.properties.as_properties().content_type();
    assert_eq!(content_type, Some("application/json"));
    (
        message.topic,
        serde_json::from_slice(&message.payload).unwrap(),
    )
}

#[test]
fn a_clients_arrival_refusal_and_departure_are_announced_in_order() {
    let node = Node::start_with(|settings| settings.node_name = "ottawa".into());
    let mut monitor = node.subscriber("$LOG/+/CLIENT/+/+/+/van");
    let mut van = node.connect(hello("van"));
    let address = van.stream.local_addr().unwrap();
    van.publish("$SYS/x", "");
    assert_eq!(
        event(&mut monitor).0,
        "$LOG/INFO/CLIENT/ottawa/CLIENT_CONNECTED/default/van"
    );
    let (topic, body) = event(&mut monitor);
    assert_eq!(topic, "$LOG/WARN/CLIENT/ottawa/PUBLISH_DENIED/default/van");
    let detail = "connection closed: clients may not publish on topics that start with $SYS";
    let expected = json!({
        "level": "WARN", "event": "PUBLISH_DENIED", "node": "ottawa", "client": "van",
        "vpn": "default", "address": address, "detail": detail, "total": 1,
    });
    assert_eq!(body, expected);
    assert_eq!(event(&mut monitor).1["event"], "CLIENT_DISCONNECTED");
}

#[test]
fn a_connection_that_never_became_a_client_is_a_system_event() {
    let node = Node::start();
    let mut monitor = node.subscriber("$native/#LOG/WARN/>");
    node.open().send_bytes(b"hello?");
    assert_eq!(
        event(&mut monitor).0,
        "$LOG/WARN/SYSTEM/local/PROTOCOL_VIOLATION"
    );
}

#[test]
fn any_client_id_is_one_level_of_the_topic() {
    let node = Node::start();
    let mut monitor = node.connect(hello("monitor"));
    monitor.subscribe("$LOG/INFO/CLIENT/local/CLIENT_DISCONNECTED/default/+");
    for name in ["a/b", "+", "#", "*", ">", "\"é\"", &"/".repeat(1024)] {
        drop(node.connect(hello(name)));
        assert_eq!(event(&mut monitor).1["client"], name);
    }
}

#[test]
fn a_client_id_that_no_topic_could_hold_is_refused() {
    let node = Node::start();
    for name in ["a\nb", "a\u{85}", "a\u{ffff}"] {
        assert_eq!(
            node.open().greet(hello(name)).reason,
            Reason::CLIENT_IDENTIFIER_NOT_VALID
        );
        let mut old = node.open();
        old.send(Packet::Connect(Connect {
            version: Version::V3,
            ..hello(name)
        }));
        assert_eq!(old.receive(), None);
    }
}

#[test]
fn reading_events_needs_the_monitor_role() {
    let node = Node::start_with(|settings| settings.openness.at_first = Anonymous::Messaging);
    let mut client = node.subscriber("#");
    for filter in [
        "$LOG/#",
        "$LOG/WARN/+",
        "$native/#LOG/>",
        "$native/#L*/>",
        "$share/g/$LOG/#",
    ] {
        assert_eq!(
            client.try_subscribe(filter),
            Reason::NOT_AUTHORIZED,
            "{filter}"
        );
    }
    node.publish(&["a"]);
    assert_eq!(client.topics(), ["a"]);
}
