//! Topic endpoints: plain, durable and shared.

use topicmesh_amqp::composite::Accepted;
use topicmesh_amqp::fault::*;
use topicmesh_mqtt::QoS;

use super::terms::tagged;
use super::{Hello, NOTHING, Terms, text};
use crate::client::texts;
use crate::node::Node;

#[test]
fn a_subscription_takes_native_wildcards_and_names_each_topic() {
    let node = Node::start();
    let (mut peer, link) = node.receiving("topic://a/b*/>");
    node.publish(&["a/bc/d", "a/c/d", "a/b", "a/b/c/d"]);
    let letters = peer.drain(link, 9).unwrap();
    let topics = Vec::from_iter(letters.iter().filter_map(|it| it.annotation("x-opt-topic")));
    assert_eq!(topics, ["a/bc/d", "a/b/c/d"]);
}

#[test]
fn only_its_credit_limits_what_a_subscriber_may_leave_unsettled() {
    let node = Node::start();
    let (mut peer, link) = node.receiving(Terms::durable("d", "topic://t"));
    node.publish(&["t"; 1500]);
    assert_eq!(peer.drain(link, 2000).unwrap().len(), 1500);
}

#[test]
fn no_local_leaves_out_a_connections_own_messages_or_for_a_durable_its_client_ids() {
    let node = Node::start();
    let durable = Terms {
        no_local: true,
        ..Terms::durable("d", "topic://t")
    };
    node.receiving(durable).0.close();
    let node = node.restart();
    let (mut peer, plain) = node.receiving(Terms {
        no_local: true,
        .."topic://t".into()
    });
    peer.store("topic://t", &["own"]);
    let (coordinator, id) = peer.declare();
    let sender = peer.sender("topic://t").unwrap();
    peer.send_in(&id, sender, &text("own, committed")).unwrap();
    peer.discharge(coordinator, &id, false).unwrap();
    node.peer().store("topic://t", &["twin"]);
    node.peer_with(Hello {
        client_id: "other",
        ..Hello::default()
    })
    .store("topic://t", &["other"]);
    assert_eq!(peer.texts(plain), ["twin", "other"]);
    let link = peer.receiver(durable).unwrap();
    assert_eq!(peer.texts(link), ["other"]);
}

#[test]
fn a_durable_subscription_keeps_its_backlog_and_selector_through_a_crash() {
    let (node, terms) = (
        Node::start(),
        Terms::durable("a/b|%2F", "topic://t/*").selecting("tag  in ('a','c')"),
    );
    let (mut peer, link) = node.receiving(terms);
    peer.detach(link, false);
    let send = |node: &Node, tags: [&str; 2]| {
        let mut peer = node.peer();
        let sender = peer.sender("topic://t/1").unwrap();
        for it in tags {
            peer.send(sender, &tagged(it)).unwrap();
        }
    };
    send(&node, ["a", "b"]);
    let node = node.after_crash();
    send(&node, ["b", "c"]);
    let (mut peer, link) = node.receiving(terms);
    assert_eq!(peer.texts(link), ["a", "c"]);
}

#[test]
fn a_durable_filter_that_looks_like_syntax_means_the_same_after_a_restart() {
    let node = Node::start();
    let filters = [
        "!t",
        "#mqtt/t",
        "#native/t",
        "#noexport/t",
        "#noexport/#noexport/",
        "#noexport/#noexport/t",
    ];
    let addresses = filters.map(|it| format!("topic://{it}"));
    for (name, address) in filters.iter().zip(&addresses) {
        node.receiving(Terms::durable(name, address)).0.close();
    }
    let node = node.restart();
    let mut peer = node.peer();
    for topic in ["t", "!t", "#mqtt/t", "#native/t"] {
        peer.store(&format!("topic://{topic}"), &[topic]);
    }
    let heard = filters.map(|name| {
        let link = peer.recall(name, &[]).unwrap();
        peer.texts(link).concat()
    });
    assert_eq!(heard, ["!t", "#mqtt/t", "#native/t", "t", "", ""]);
}

#[test]
fn a_durable_subscription_with_other_terms_begins_anew() {
    let (node, terms) = (Node::start(), Terms::durable("d", "topic://t"));
    for other in [
        Terms::durable("d", "topic://*"),
        terms.selecting("1 = 1"),
        Terms {
            no_local: true,
            ..terms
        },
    ] {
        node.receiving(terms).0.close();
        node.store("t", &["old"]);
        let (mut peer, link) = node.receiving(other);
        node.store("t", &["new"]);
        assert_eq!(
            (peer.texts(link), node.endpoints().len()),
            (vec!["new".into()], 1)
        );
        peer.close();
    }
}

#[test]
fn a_durable_subscription_has_one_consumer_and_ends_when_a_link_closes() {
    let (node, terms) = (Node::start(), Terms::durable("d", "topic://t"));
    let (mut first, link) = node.receiving(terms);
    node.store("t", &["a"]);
    let mut second = node.peer();
    second
        .receiver(terms)
        .unwrap_err()
        .is(RESOURCE_LOCKED, "has a consumer");
    second
        .receiver(Terms::durable("d", "topic://u"))
        .unwrap_err()
        .is(RESOURCE_LOCKED, "has a consumer");
    second
        .recall("d", &[])
        .unwrap_err()
        .is(RESOURCE_LOCKED, "has a consumer");
    assert_eq!(first.texts(link), ["a"]);
    first.detach(link, false);

    let link = second.recall("d", &[]).unwrap();
    assert_eq!(second.addresses[&link], "topic://t");
    second.detach(link, true);
    assert_eq!(node.after_crash().endpoints(), NOTHING);
    second
        .recall("d", &[])
        .unwrap_err()
        .is(NOT_FOUND, "named d");
}

#[test]
fn a_shared_subscription_gives_each_message_to_one_link_and_lasts_as_it_was_asked_to() {
    for is_durable in [false, true] {
        let node = Node::start();
        let terms = |name| Terms {
            is_durable,
            ..Terms::shared(name, "topic://t")
        };
        let (mut first, one) = node.receiving(terms("s|global"));
        let mut second = node.peer_with(Hello {
            client_id: "other",
            ..Hello::default()
        });
        let two = second.receiver(terms("s|global2")).unwrap();
        second
            .receiver(terms("s|global3").selecting("1 = 1"))
            .unwrap_err()
            .is(RESOURCE_LOCKED, "another topic or selector");
        node.store("t", &["a", "b", "c"]);
        assert_eq!(
            [first.next(one).text(), second.next(two).text()],
            ["a", "b"]
        );
        first.detach(one, true);
        assert_eq!(second.texts(two), ["a", "c"]);
        second.detach(two, false);
        assert_eq!(node.endpoints().len(), usize::from(is_durable));
        if is_durable {
            let link = first.recall("s|global", &["shared", "global"]).unwrap();
            first.detach(link, true);
            assert_eq!(node.endpoints(), NOTHING);
        }
    }
}

#[test]
fn a_share_has_members_of_both_protocols() {
    let node = Node::start();
    let (mut peer, link) = node.receiving("topic://#share/g/t/*");
    node.store("t/1", &["a", "b"]);
    let letter = peer.next(link);
    let mut member = node.client();
    member.subscribe_at("$share/g/t/+", QoS::AtLeastOnce);
    assert_eq!((letter.text(), member.take(1)[0].text()), ("a", "b"));
    peer.detach(link, true);
    assert_eq!(texts(&member.take(1)), ["a"]);
    peer.receiver(Terms::durable("d", "topic://#share/g/t"))
        .unwrap_err()
        .is(NOT_ALLOWED, "#share/");
}

#[test]
fn a_full_endpoint_ends_its_link_and_holds_up_no_publisher() {
    for terms in [
        "topic://t".into(),
        "topic://#share/g/t".into(),
        Terms::durable("d", "topic://t"),
        Terms::shared("s", "topic://t"),
    ] {
        let node = Node::limited(|it| it.max_session_size = 1000);
        let ((mut slow, full), (mut quick, link)) =
            (node.receiving(terms), node.receiving("topic://t"));
        for _ in 0..3 {
            node.store("t", &[&"x".repeat(400)]);
            let letter = quick.next(link);
            quick.settle(&letter, &Accepted {});
        }
        slow.link_failure(full).is(RESOURCE_LIMIT_EXCEEDED, "");
        assert_eq!(node.endpoints().len(), 1);
        slow.receiver(terms).unwrap();
    }
}

#[test]
fn an_administrator_can_delete_an_endpoint_from_under_its_link() {
    for terms in [
        "topic://t".into(),
        "topic://#share/g/t".into(),
        Terms::durable("d", "topic://t"),
        Terms::default(),
    ] {
        let node = Node::start();
        for pick in [<[String]>::first, <[String]>::last] {
            let (mut peer, link) = node.receiving(terms);
            node.delete_queue(pick(&node.endpoints()).unwrap());
            peer.link_failure(link).is(RESOURCE_DELETED, "");
            assert_eq!(node.endpoints(), NOTHING);
        }
    }
}
