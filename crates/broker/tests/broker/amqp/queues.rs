//! Sending to, consuming and browsing named and temporary queues.

use serde_json::json;
use topicmesh_amqp::Value;
use topicmesh_amqp::composite::*;
use topicmesh_amqp::fault::*;
use topicmesh_amqp::field::{Built, Symbol, Symbols};
use topicmesh_resource::DEAD_MESSAGE_QUEUE;

use super::terms::{encoded, section, tagged};
use super::{NOTHING, Terms, addressed, text};
use crate::node::{Node, eventually};

const FAILED: Modified = Modified {
    delivery_failed: Some(true),
    undeliverable_here: None,
};

#[test]
fn an_accepted_send_and_a_settled_acceptance_both_survive_a_crash() {
    let node = Node::with_queue(json!({}));
    let (mut peer, link) = node.receiving("queue://q");
    peer.store("q", &["a"]);
    peer.store("topic://t", &["b"]);
    assert_eq!(node.after_crash().contents("q"), ["a", "b"]);
    let letter = peer.next(link);
    peer.settle(&letter, &Accepted {});
    assert_eq!(node.after_crash().contents("q"), ["b"]);
}

#[test]
fn only_a_failure_counts_as_a_redelivery() {
    let node = Node::with_queue(json!({}));
    node.store("t", &["a", "b"]);
    let (mut peer, link) = node.receiving("q");
    let mut letter = peer.next(link);
    for (state, failures) in [
        (Built::of(&Released {}), 0),
        (Built::of(&Modified::default()), 0),
        (Built::of(&FAILED), 1),
        (Built::of(&Value::NULL), 2),
    ] {
        peer.decide(&letter, true, &state.value());
        letter = peer.next(link);
        assert_eq!((letter.text(), letter.failures()), ("a", failures));
    }
    peer.detach(link, true);
    let link = peer.receiver("q").unwrap();
    assert_eq!(peer.next(link).failures(), 3);
    drop(peer);
    let (mut peer, link) = node.receiving("q");
    let letter = peer.next(link);
    assert_eq!((letter.text(), letter.failures()), ("a", 4));
}

#[test]
fn a_dead_letter_says_why_and_where_it_died() {
    let node = Node::with_queue(json!({"max_redeliveries": 0}));
    node.store("t", &["a", "b", "c"]);
    let (mut peer, link) = node.receiving("q");
    let elsewhere = Modified {
        undeliverable_here: Some(true),
        ..FAILED
    };
    for (state, reason) in [
        (Built::of(&Rejected::default()), "rejected"),
        (Built::of(&elsewhere), "rejected"),
        (Built::of(&FAILED), "redelivery-limit"),
    ] {
        let letter = peer.next(link);
        peer.settle(&letter, &state.value());
        let morgue = peer.receiver(DEAD_MESSAGE_QUEUE).unwrap();
        let dead = peer.next(morgue);
        let history = ["x-opt-dead-reason", "x-opt-dead-queue"].map(|it| dead.annotation(it));
        assert_eq!(
            (dead.text(), history),
            (letter.text(), [Some(reason), Some("q")])
        );
        peer.settle(&dead, &Accepted {});
        peer.detach(morgue, true);
    }
    assert_eq!(node.contents("q"), NOTHING);
}

#[test]
fn a_presettled_link_takes_messages_as_they_are_sent() {
    let node = Node::with_queue(json!({}));
    node.store("t", &["a", "b"]);
    let (mut peer, link) = node.receiving(Terms {
        is_presettled: true,
        .."q".into()
    });
    assert!(peer.next(link).is_settled);
    peer.close();
    assert_eq!(node.contents("q"), ["b"]);
}

#[test]
fn a_full_or_unknown_queue_rejects_the_message_or_ends_a_presettled_link() {
    let node = Node::with_queue(json!({"max_messages": 1}));
    let mut peer = node.peer();
    peer.sender("nowhere").unwrap_err().is(NOT_FOUND, "nowhere");
    peer.receiver("nowhere")
        .unwrap_err()
        .is(NOT_FOUND, "nowhere");
    peer.store("q", &["kept"]);
    for (to, condition, words) in [
        ("q", RESOURCE_LIMIT_EXCEEDED, "queue q is full"),
        ("topic://t", RESOURCE_LIMIT_EXCEEDED, "queue q is full"),
        ("nowhere", NOT_FOUND, "nowhere"),
        (DEAD_MESSAGE_QUEUE, UNAUTHORIZED_ACCESS, "only the broker"),
    ] {
        let (relay, message) = (peer.sender("").unwrap(), addressed(to, "lost"));
        peer.send(relay, &message).unwrap_err().is(condition, words);
        peer.send(relay, &addressed("topic://other", "")).unwrap();
        peer.post_settled(
            relay,
            &[
                encoded(&Header {
                    durable: Some(true),
                    ..Header::default()
                }),
                message,
            ]
            .concat(),
        );
        peer.link_failure(relay).is(condition, words);
    }
    assert_eq!(node.contents("q"), ["kept"]);
}

#[test]
fn links_in_opposite_directions_may_have_one_name() {
    let node = Node::with_queue(json!({}));
    let (mut peer, receiver) = node.receiving(Terms {
        name: "link",
        .."q".into()
    });
    let sender = peer.sender("q").unwrap();
    peer.send(sender, &text("a")).unwrap();
    peer.detach(sender, true);
    assert_eq!(peer.texts(receiver), ["a"]);
}

#[test]
fn a_browser_sees_what_its_selector_selects_and_takes_nothing() {
    let node = Node::with_queue(json!({}));
    let mut peer = node.peer();
    let sender = peer.sender("q").unwrap();
    for it in ["a", "b", "c"] {
        peer.send(sender, &tagged(it)).unwrap();
    }
    let browser = peer
        .receiver(Terms::browsing("q").selecting("tag <> 'b'"))
        .unwrap();
    let first = peer.next(browser);
    assert_eq!((first.text(), first.is_settled), ("a", true));
    assert_eq!(peer.texts(browser), ["c"]);
    let consumer = peer
        .receiver(Terms::from("q").selecting("tag = 'b'"))
        .unwrap();
    let letter = peer.next(consumer);
    assert_eq!((letter.text(), letter.failures()), ("b", 0));
    assert_eq!(node.contents("q"), ["a", "b", "c"]);
    peer.receiver(Terms::browsing("q").selecting("tag ="))
        .unwrap_err()
        .is(INVALID_FIELD, "");
}

#[test]
fn a_deleted_queue_ends_its_links_and_not_their_connection() {
    let node = Node::with_queue(json!({}));
    node.store("t", &["a"]);
    let (mut peer, consumer) = node.receiving("q");
    let (browser, sender) = (
        peer.receiver(Terms::browsing("q")).unwrap(),
        peer.sender("q").unwrap(),
    );
    let letter = peer.next(consumer);
    assert_eq!(peer.texts(browser), ["a"]);
    node.delete_queue("q");
    for link in [consumer, browser] {
        peer.link_failure(link).is(RESOURCE_DELETED, "");
    }
    peer.decide(&letter, true, &Accepted {});
    peer.send(sender, &text("b"))
        .unwrap_err()
        .is(NOT_FOUND, "q");
}

#[test]
fn a_temporary_queue_keeps_messages_for_its_maker_alone_until_its_link_ends() {
    let node = Node::start();
    let (mut maker, mut other) = (node.peer(), node.peer());
    let kind = Built::of(&Symbols(&["temporary-queue"]));
    let made = maker
        .sender_to(&Target {
            dynamic: Some(true),
            capabilities: kind.value(),
            ..Target::default()
        })
        .unwrap();
    let address = &*maker.addresses[&made].clone();
    other.store(address, &["early"]);
    other
        .receiver(address)
        .unwrap_err()
        .is(UNAUTHORIZED_ACCESS, "inbox");
    other
        .receiver(&*format!("topic://{}/>", maker.inbox))
        .unwrap_err()
        .is(UNAUTHORIZED_ACCESS, "inbox");
    let name = format!("#P2P/QUE/{}", node.endpoints()[0]);
    other.receiver(&*name).unwrap_err().is(NOT_FOUND, "");
    other.sender(&name).unwrap_err().is(NOT_FOUND, "");

    let link = maker.receiver(address).unwrap();
    assert_eq!(maker.texts(link), ["early"]);
    maker.detach(link, true);
    let link = maker.receiver(address).unwrap();
    assert_eq!(maker.texts(link), ["early"]);
    maker.detach(made, true);
    maker.link_failure(link).is(RESOURCE_DELETED, "");
    assert_eq!(node.endpoints(), NOTHING);
}

#[test]
fn what_lasts_for_a_link_goes_with_its_session_its_connection_or_the_broker() {
    let node = Node::start();
    let open = || {
        let mut peer = node.peer();
        for terms in [
            Terms::default(),
            "topic://t".into(),
            "topic://#share/g/t".into(),
            Terms::shared("s", "topic://t"),
        ] {
            peer.receiver(terms).unwrap();
        }
        assert_eq!(node.endpoints().len(), 5);
        peer
    };
    let mut peer = open();
    node.store("t", &["a"]);
    assert_eq!(node.after_crash().endpoints(), NOTHING);
    peer.write(&End::default(), &[]);
    eventually(|| node.endpoints().is_empty());
    drop(open());
    eventually(|| node.endpoints().is_empty());
}

#[test]
fn a_scheduled_message_is_overtaken_and_comes_when_it_is_due() {
    for address in ["q", "topic://t"] {
        let node = Node::with_queue(json!({}));
        let (mut peer, link) = node.receiving(address);
        let sender = peer.sender(address).unwrap();
        for (name, millis, body) in [
            ("x-opt-delivery-time", u64::MAX >> 1, "never"),
            ("x-opt-delivery-delay", 86_400_000, "tomorrow"),
            ("x-opt-delivery-time", 1, "overdue"),
            ("x-opt-delivery-delay", 20, "soon"),
        ] {
            let annotations = Built::map(|it| it.entry(&Symbol(name), &millis));
            peer.send(
                sender,
                &[
                    section(MESSAGE_ANNOTATIONS, &annotations.value()),
                    text(body),
                ]
                .concat(),
            )
            .unwrap();
        }
        assert_eq!(
            [peer.next(link).text(), peer.next(link).text()],
            ["overdue", "soon"]
        );
        assert_eq!(peer.texts(link), NOTHING);
    }
}
