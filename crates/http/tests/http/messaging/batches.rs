//! `POST /publish`.

use serde_json::json;

use super::{each, lines, site};
use crate::api::assert_refused;
use crate::client::texts;

#[test]
fn a_batch_is_published_in_order_whatever_its_modes() {
    let port = site(json!({"queue": [{"name": "q", "subscriptions": ["t/a"]}]}));
    let mut subscriber = port.node.subscriber("t/#");
    let batch = r#"{"topic": "t/a", "payload": "1"}

        {"topic": "t/b", "payload": "2", "delivery_mode": "direct"}
        {"queue": "q", "payload": "3"}
        {"topic": "t/a", "payload_base64": "NA=="}"#;
    let answer = lines(&port.post("/publish", &[], batch.replace('\n', "\r\n")));
    assert_eq!(answer, [json!({"published": 4})]);
    let messages = [(); 3].map(|()| subscriber.message());
    assert_eq!(texts(&messages), ["1", "2", "4"]);
    let queued = port.pull("queue=q&max=9", &[]);
    assert_eq!(each(&queued, "payload"), ["1", "3", "4"]);
    assert_eq!(
        lines(&port.post("/publish", &[], "")),
        [json!({"published": 0})]
    );
}

#[test]
fn one_bad_line_is_named_and_stops_them_all() {
    let queue = json!({"name": "q", "subscriptions": ["t"], "max_messages": 2});
    let port = site(json!({"queue": [queue]}));
    let mut subscriber = port.node.subscriber("t");
    let good = r#"{"topic": "t"}"#;
    let long = json!({"topic": "u", "subject": "x".repeat(70_000)}).to_string();
    for (last, status, words) in [
        ("{", 400, "line 4: EOF"),
        (
            r#"{"topic": "t", "body": ""}"#,
            400,
            "line 4: unknown field",
        ),
        (r#"{"queue": "none"}"#, 400, "line 4: there is no queue"),
        (r##"{"topic": "#LOG/x"}"##, 403, "line 4: clients may not"),
        (&long, 413, "line 4: a message may have"),
        (good, 503, "line 4: queue q is full"),
        (&format!("{good}\n").repeat(10_000), 413, "at most 10000"),
    ] {
        let batch = format!("{good}\n\n{good}\n{last}");
        assert_refused(port.post("/publish", &[], batch), status, words);
    }
    assert_eq!(
        (port.queue("q").messages, subscriber.settle().len()),
        (0, 0)
    );
}

#[test]
fn what_is_pulled_or_listed_can_be_published_again() {
    let port = site(json!({"queue": [{"name": "q", "access": "non-exclusive"}]}));
    let message = json!({
        "topic": "#P2P/QUE/q", "payload_base64": "/w==", "delivery_mode": "non-persistent",
        "content_type": "a/b", "content_encoding": "br", "reply_to": "r", "message_id": "m",
        "correlation_id_base64": "/w==", "timestamp_ms": 5, "subject": "s", "priority": 7,
        "partition_key": "k", "properties": [["a", "b"], ["N", "-1", "int16"]],
    });
    let mut line = message.to_string();
    for _ in 0..2 {
        assert_eq!(port.post("/publish", &[], line).status, 200);
        let mut pulled = port.pull("queue=q", &[]).remove(0);
        line = pulled.to_string();
        pulled.as_object_mut().unwrap().remove("receipt");
        assert_eq!(pulled, message);
    }

    port.publish("/TOPIC/kept", &["Topicmesh-Retain: true"], "value");
    let (_, listing) = port.send(b"GET /cache?filter=kept HTTP/1.0\r\n\r\n");
    let listing = std::io::read_to_string(listing).unwrap();
    let answer = lines(&port.post("/publish", &[], listing));
    assert_eq!(answer, [json!({"published": 1})]);
}
