//! Responses that become replies.

use topicmesh_message::Property;
use topicmesh_topic::Topic;

use crate::mock::Mock;
use crate::node::{MAX_MESSAGE_SIZE, Node};

fn reply_to(address: &str) -> Property<'_> {
    Property::ReplyTo(Topic::new(address).unwrap())
}

#[test]
fn the_response_reaches_the_inbox_with_the_requests_id() {
    let mock = Mock::start();
    let node = Node::calling(&mock, "", "");
    let requester = node.admin.visit("requester").unwrap();
    let inbox = requester.open_inbox().unwrap();
    for id in [Property::CorrelationId(b"7"), Property::Label("7")] {
        node.publish("in/a", "ping", &[reply_to(&inbox), id]);
        mock.next().answer_with(500, &[], "oops");
        let headers = [
            "content-type: image/png",
            "solace-correlation-id: another",
            "solace-reply-to-destination: /TOPIC/in/a",
        ];
        mock.next().answer_with(200, &headers, "pong");
        node.receive(&requester, |reply| {
            assert_eq!(reply.payload, b"pong");
            let expected = [
                Property::ContentType("image/png"),
                Property::CorrelationId(b"7"),
            ];
            assert_eq!(reply.properties, expected);
        });
    }
    node.assert_drained();
}

#[test]
fn a_reply_goes_to_no_topic_or_queue_that_is_not_listed() {
    let mock = Mock::start();
    let node = Node::calling(&mock, "", "reply_topics = ['out/replies/>']");
    let subscriber = node.subscribe("out/>");
    for address in ["out/payments", "#P2P/QUE/q", "out/replies/1"] {
        node.publish("in/a", "ping", &[reply_to(address)]);
        let call = mock.next();
        assert_eq!(call.body, "ping");
        call.answer_with(200, &[], address);
    }
    assert_eq!(node.text(&subscriber), "out/replies/1");
    node.assert_drained();
    assert_eq!(node.broker.tally("WEBHOOK_REPLY_LOST"), 2);
}

#[test]
fn a_response_that_is_no_message_is_reported_and_the_request_is_not_repeated() {
    let mock = Mock::start();
    let node = Node::calling(&mock, "", "reply_topics = ['out']");
    let (events, large) = (
        node.watch("WEBHOOK_REPLY_LOST"),
        "x".repeat(MAX_MESSAGE_SIZE + 1),
    );
    for (header, body, words) in [
        ("a: b", &*large, "over the limit"),
        ("topicmesh-priority: high", "", "topicmesh-priority"),
    ] {
        node.publish("in/a", "ping", &[reply_to("out")]);
        mock.next().answer_with(200, &[header], body);
        assert!(node.text(&events).contains(words));
        node.assert_drained();
    }
}
