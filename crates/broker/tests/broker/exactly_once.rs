//! QoS 2 exchanges that are interrupted at each of their four steps, in both directions.

use std::collections::HashSet;
use std::num::NonZeroU16;
use std::thread;

use topicmesh_mqtt::AckKind::{PubComp, PubRec, PubRel};
use topicmesh_mqtt::QoS::ExactlyOnce;
use topicmesh_mqtt::{Packet, Property, Publish, Reason};

use crate::client::{Client, publication, texts};
use crate::node::Node;
use crate::qos::only;

const ID: NonZeroU16 = NonZeroU16::new(7).unwrap();

#[derive(Clone, Copy, Debug)]
pub enum Interruption {
    LostLink,
    Restart,
    Crash,
}

/// The last packet that its sender put on the wire.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Step {
    Publish,
    PubRec,
    PubRel,
    PubComp,
}

impl Interruption {
    pub const ALL: [Self; 3] = [Self::LostLink, Self::Restart, Self::Crash];

    /// Ends the clients' connections, and returns the broker that carries on.
    pub fn strike<const N: usize>(self, node: Node, clients: [Client; N]) -> Node {
        let survivor = matches!(self, Self::Crash).then(|| node.after_crash());
        drop(clients);
        match self {
            Self::Restart => node.restart(),
            _ => survivor.unwrap_or(node),
        }
    }
}

fn at_each_step(interruption: Interruption, scenario: fn(Interruption, Step)) {
    for step in [Step::Publish, Step::PubRec, Step::PubRel, Step::PubComp] {
        println!("{interruption:?} after {step:?}");
        scenario(interruption, step);
    }
}

fn send(publisher: &mut Client, text: &str, duplicate: bool) {
    publisher.send(Packet::Publish(Publish {
        qos: ExactlyOnce,
        id: Some(ID),
        duplicate,
        ..publication("a", text.as_bytes())
    }));
}

fn publisher_retries(interruption: Interruption, step: Step) {
    let node = Node::start();
    node.durable("reader").subscribe_at("a", ExactlyOnce);
    let mut publisher = node.durable("writer");
    send(&mut publisher, "once", false);
    if step >= Step::PubRec {
        publisher.answer(PubRec, ID);
    }
    if step >= Step::PubRel {
        publisher.send_ack(PubRel, ID, Reason::SUCCESS);
    }
    if step >= Step::PubComp {
        publisher.answer(PubComp, ID);
    }

    // The publisher goes on as if the broker's last packet had been lost.
    let node = interruption.strike(node, [publisher]);
    let mut publisher = node.durable("writer");
    if step < Step::PubRel {
        send(&mut publisher, "once", true);
        assert_eq!(publisher.answer(PubRec, ID).reason, Reason::SUCCESS);
    }
    publisher.send_ack(PubRel, ID, Reason::SUCCESS);
    publisher.answer(PubComp, ID);
    send(&mut publisher, "next", false);
    publisher.answer(PubRec, ID);
    assert_eq!(
        texts(&node.durable("reader").settle_queues()),
        ["once", "next"]
    );
}

fn subscriber_resumes(interruption: Interruption, step: Step) {
    let node = Node::start();
    let mut reader = node.durable("reader");
    reader.subscribe_at("a", ExactlyOnce);
    // So that the identifier under test is not the one that a new connection starts with.
    node.client()
        .try_publish_at(ExactlyOnce, "a", "earlier", &[]);
    reader.take(1);
    node.client().try_publish_at(ExactlyOnce, "a", "once", &[]);
    let id = reader.message().id.unwrap();
    reader.settle_queues();
    if step >= Step::PubRec {
        reader.send_ack(PubRec, id, Reason::SUCCESS);
    }
    if step >= Step::PubRel {
        reader.answer(PubRel, id);
    }
    if step >= Step::PubComp {
        reader.send_ack(PubComp, id, Reason::SUCCESS);
    }

    // The reader's last packet may not have been stored, so the broker may be one step behind.
    let node = interruption.strike(node, [reader]);
    let mut reader = node.durable("reader");
    node.client().persist("a", "next");
    let mut repeated = Vec::new();
    let next = loop {
        match reader.receive() {
            Some(Packet::Publish(again)) if again.payload == b"once" => {
                assert_eq!(
                    (again.qos, again.id, again.duplicate),
                    (ExactlyOnce, Some(id), true)
                );
                repeated.push(Step::Publish);
            }
            Some(Packet::Ack(ack)) if (ack.kind, ack.id) == (PubRel, id) => {
                repeated.push(Step::PubRel)
            }
            Some(Packet::Publish(next)) if next.payload == b"next" => break next.id.unwrap(),
            other => panic!("unexpected {other:?}"),
        }
    };
    match (step, &repeated[..]) {
        (Step::Publish | Step::PubRec, [Step::Publish]) => {
            reader.send_ack(PubRec, id, Reason::SUCCESS);
            reader.answer(PubRel, id);
        }
        (Step::PubRec | Step::PubRel | Step::PubComp, [Step::PubRel]) | (Step::PubComp, []) => {}
        _ => panic!("the broker repeated {repeated:?}"),
    }
    if !repeated.is_empty() {
        assert_ne!(next, id);
        reader.send_ack(PubComp, id, Reason::SUCCESS);
    }
    reader.disconnect(Reason::SUCCESS);
    assert_eq!(texts(&node.durable("reader").settle_queues()), ["next"]);
}

#[test]
fn a_publisher_that_loses_its_link_is_stored_once() {
    at_each_step(Interruption::LostLink, publisher_retries);
}

#[test]
fn a_publisher_is_stored_once_across_a_restart() {
    at_each_step(Interruption::Restart, publisher_retries);
}

#[test]
fn a_publisher_is_stored_once_across_a_crash() {
    at_each_step(Interruption::Crash, publisher_retries);
}

#[test]
fn a_subscriber_that_loses_its_link_gets_the_message_once() {
    at_each_step(Interruption::LostLink, subscriber_resumes);
}

#[test]
fn a_subscriber_gets_the_message_once_across_a_restart() {
    at_each_step(Interruption::Restart, subscriber_resumes);
}

#[test]
fn a_subscriber_gets_the_message_once_across_a_crash() {
    at_each_step(Interruption::Crash, subscriber_resumes);
}

#[test]
fn a_subscriber_that_keeps_losing_its_link_under_load_gets_each_message_once_and_in_order() {
    const COUNT: usize = 600;
    let node = Node::start();
    node.durable("reader").subscribe_at("a", ExactlyOnce);
    let mut publisher = node.client();
    let publishing = thread::spawn(move || {
        for number in 0..COUNT {
            publisher.try_publish_at(ExactlyOnce, "a", number.to_string(), &[]);
        }
    });
    let (mut next, mut held, mut connections) = (0, HashSet::new(), 0);
    while next < COUNT {
        connections += 1;
        let window = Property::ReceiveMaximum(connections % 13 + 1);
        let mut reader = node.resume("reader", &[window, Property::SessionExpiryInterval(600)]);
        for _ in 0..=connections * 7 % 31 {
            let (answer, id) = match reader.receive() {
                Some(Packet::Publish(message)) => {
                    let id = message.id.unwrap();
                    if held.insert(id) {
                        assert_eq!(message.payload, next.to_string().as_bytes());
                        next += 1;
                    }
                    (PubRec, id)
                }
                Some(Packet::Ack(release)) if release.kind == PubRel => {
                    held.remove(&release.id);
                    (PubComp, release.id)
                }
                other => panic!("unexpected {other:?}"),
            };
            reader.send_ack(answer, id, Reason::SUCCESS);
            if next == COUNT {
                break;
            }
        }
    }
    publishing.join().unwrap();
}

#[test]
fn a_repeat_within_a_clean_session_is_answered_and_not_delivered() {
    let node = Node::start();
    let (mut subscriber, mut publisher) = (node.subscriber("a"), node.client());
    for duplicate in [false, true, true] {
        send(&mut publisher, "once", duplicate);
        assert_eq!(publisher.answer(PubRec, ID).reason, Reason::SUCCESS);
    }
    assert_eq!(texts(&subscriber.settle_queues()), ["once"]);
}

/// A broker whose session `reader` has left with these messages unanswered, and their identifiers.
fn left_unanswered<const N: usize>(texts: [&str; N]) -> (Node, [NonZeroU16; N]) {
    let node = Node::start();
    let mut reader = node.durable("reader");
    reader.subscribe_at("a", ExactlyOnce);
    let ids = texts.map(|text| {
        node.client().try_publish_at(ExactlyOnce, "a", text, &[]);
        reader.message().id.unwrap()
    });
    reader.disconnect(Reason::SUCCESS);
    (node, ids)
}

#[test]
fn an_exchange_whose_message_was_purged_is_released_before_its_identifier_is_used_again() {
    let (node, [id]) = left_unanswered(["purged"]);
    let admin = node.broker.admin();
    assert_eq!(
        node.runtime
            .block_on(admin.purge("#session/reader".into()))
            .unwrap(),
        1
    );
    node.client().try_publish_at(ExactlyOnce, "a", "next", &[]);
    let mut reader = node.durable("reader");
    reader.answer(PubRel, id);
    assert_ne!(reader.message().id, Some(id));
}

#[test]
fn a_pubrec_that_comes_ahead_of_the_repeat_is_not_released() {
    let (node, [_, second]) = left_unanswered(["1", "2"]);
    let narrow = [
        Property::ReceiveMaximum(1),
        Property::SessionExpiryInterval(600),
    ];
    let mut reader = node.resume("reader", &narrow);
    reader.send_ack(PubRec, second, Reason::SUCCESS);
    let first = only(reader.settle_queues());
    reader.accept(&first);
    let repeat = reader.message();
    assert_eq!((repeat.text(), repeat.id), ("2", Some(second)));
}
