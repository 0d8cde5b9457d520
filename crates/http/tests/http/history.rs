//! `GET /cache`, and the API's calls for last values and replay.

use std::io::Read;

use serde_json::{Value, json};
use topicmesh_broker::Anonymous;
use topicmesh_resource::Source;

use crate::api::{ask, assert_refused, send};
use crate::node::Node;
use crate::port::{LOCALHOST, Port};

/// The lines of the answer. HTTP/1.0 has it end with the connection, and not come in chunks.
#[track_caller]
fn lines(port: &Port, path: &str) -> Vec<Value> {
    let (response, mut socket) =
        port.send(format!("GET {path} HTTP/1.0\r\n{LOCALHOST}\r\n\r\n").as_bytes());
    assert_eq!(
        (response.status, response.header("content-type")),
        (200, Some("application/x-ndjson")),
        "{response:?}"
    );
    let mut body = String::new();
    socket.read_to_string(&mut body).unwrap();
    body.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn recording(node: Node) -> Port {
    let (port, all) = (Port::of(node, &[]), json!([{"topics": ["t/>"]}]));
    let resources =
        serde_json::from_value(json!({"cache": all, "replay": all, "queue": [{"name": "q"}]}));
    let admin = port.node.broker.admin();
    let applying = admin.apply(resources.unwrap(), Source::Api, false, false);
    port.node.runtime.block_on(applying).unwrap();
    port
}

#[test]
fn the_cache_is_read_whole_as_lines_in_order_of_topic() {
    let port = recording(Node::start());
    let (mut publisher, payload) = (port.node.client(), "x".repeat(600));
    let topics = Vec::from_iter((0..9000).map(|n| format!("t/{n:04}")));
    topics
        .iter()
        .rev()
        .for_each(|topic| publisher.publish(topic, &payload));
    publisher.persist("t/binary", [0xff]);
    let values = lines(&port, "/cache?filter=t/%3E");
    assert_eq!(
        Vec::from_iter(
            values[..9000]
                .iter()
                .map(|it| it["topic"].as_str().unwrap())
        ),
        topics
    );
    assert_eq!(
        (
            values.len(),
            &values[0]["payload"],
            &values[9000]["payload_base64"]
        ),
        (9001, &json!(payload), &json!("/w=="))
    );
    assert_eq!(lines(&port, "/api/v1/cache?filter=t/001*").len(), 10);
    assert_eq!(lines(&port, "/cache?filter=none").len(), 0);
    assert_refused(port.get("/cache", &[LOCALHOST]), 400, "filter");
    assert_refused(
        port.get("/cache?filter=", &[LOCALHOST]),
        400,
        "filter is not valid",
    );
    assert_eq!(
        port.get(
            "/cache?filter=t",
            &[LOCALHOST, "Origin: https://other.example"]
        )
        .status,
        403
    );
}

#[test]
fn anonymous_clients_read_the_cache_as_they_may_subscribe_and_do_no_more() {
    let open = recording(Node::start_with(|it| {
        it.openness.at_first = Anonymous::Messaging
    }));
    open.node.client().persist("t/a", "1");
    assert_eq!(lines(&open, "/cache?filter=t/a").len(), 1);
    assert_refused(
        open.get("/cache?filter=%23LOG/%3E", &[LOCALHOST]),
        403,
        "monitor",
    );
    for line in [
        "DELETE /cache?filter=t/a",
        "POST /queues/q/replay?filter=t/a",
        "GET /queues",
    ] {
        assert_refused(send(&open, line, &[], ""), 401, "needs a login");
    }
    let closed = recording(Node::start_with(|it| {
        it.openness.at_first = Anonymous::Nothing
    }));
    assert_eq!(closed.get("/cache?filter=t/a", &[LOCALHOST]).status, 401);
}

#[test]
fn values_are_deleted_and_a_queue_is_refilled() {
    let port = recording(Node::start());
    ["t/a", "t/b", "t/a"]
        .iter()
        .for_each(|topic| port.node.client().persist(topic, "1"));
    assert_eq!(
        ask(&port, "POST /queues/q/replay?filter=t/a", Value::Null),
        json!({"added": 2, "present": 0, "skipped": 0})
    );
    assert_eq!(
        ask(&port, "DELETE /cache?filter=t/a", Value::Null),
        json!({"deleted": 1, "refused": 0})
    );
    assert_eq!(lines(&port, "/cache?filter=%3E").len(), 1);
    for (line, status, words) in [
        (
            "POST /queues/q/replay?filter=t/a&since=1h",
            409,
            "earliest point",
        ),
        ("POST /queues/q/replay?filter=other", 409, "no replay log"),
        ("POST /queues/q/replay?filter=t/a&since=soon", 400, "soon"),
        ("POST /queues/none/replay?filter=t/a", 404, "none"),
        (
            "DELETE /queues/%23cache%2Ft%2F%3E/messages",
            409,
            "cache delete",
        ),
    ] {
        assert_refused(send(&port, line, &[], ""), status, words);
    }
}
