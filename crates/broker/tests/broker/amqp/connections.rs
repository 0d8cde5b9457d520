//! Opening and closing.

use std::io::{Read, Write};

use serde_json::json;
use topicmesh_amqp::fault::INVALID_FIELD;
use topicmesh_amqp::frame::SASL_HEADER;

use super::{Hello, Peer, text};
use crate::client::socket;
use crate::node::Node;

fn sole() -> Hello<'static> {
    Hello {
        is_sole: true,
        ..Hello::default()
    }
}

#[test]
fn a_sole_connection_neither_joins_nor_admits_another_with_its_id() {
    for (first, second) in [(sole(), Hello::default()), (Hello::default(), sole())] {
        let node = Node::start();
        let mut peer = node.peer_with(first);
        Peer::connect(node.amqp, second)
            .err()
            .unwrap()
            .is(INVALID_FIELD, "client id");
        node.peer_with(Hello {
            client_id: "other",
            ..sole()
        });
        peer.ping();
    }
}

#[test]
fn a_client_id_is_free_as_soon_as_close_is_answered() {
    let node = Node::with_queue(json!({}));
    for _ in 0..20 {
        node.store("t", &["a"]);
        let mut peer = node.peer_with(sole());
        let link = peer.receiver("q").unwrap();
        peer.next(link);
        peer.close();
    }
}

#[test]
fn what_was_sent_before_close_is_stored_when_that_is_answered() {
    let node = Node::with_queue(json!({}));
    let mut peer = node.peer();
    let link = peer.sender("q").unwrap();
    (0..100).for_each(|_| peer.post_settled(link, &text("a")));
    peer.close();
    assert_eq!(node.after_crash().status("q").messages, 100);
}

#[test]
fn another_protocol_is_told_which_one_is_spoken() {
    let node = Node::start();
    for greeting in [&b"AMQP\x00\x00\x09\x01"[..], b"GET /"] {
        let (mut stream, mut answer) = (socket(node.amqp), Vec::new());
        stream.write_all(greeting).unwrap();
        stream.read_to_end(&mut answer).unwrap();
        assert_eq!(answer, SASL_HEADER);
    }
}
