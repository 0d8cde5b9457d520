//! The rights of AMQP clients, and whose their subscriptions are.

use serde_json::json;
use topicmesh_amqp::fault::*;

use super::{PASSWORD, all_but, user};
use crate::amqp::{Hello, Peer, Terms, addressed, text};
use crate::node::Node;

impl Node {
    #[track_caller]
    pub(super) fn peer_as(&self, user: &str, client_id: &str) -> Peer {
        self.peer_with(Hello {
            login: Some((user, PASSWORD)),
            client_id,
            ..Hello::default()
        })
    }
}

#[test]
fn a_wrong_password_or_none_opens_no_connection() {
    let node = Node::ruled(json!({}));
    let failure = |login| {
        Peer::connect(
            node.amqp,
            Hello {
                login,
                ..Hello::default()
            },
        )
        .err()
        .unwrap()
    };
    failure(Some(("ann", "wrong"))).is("sasl", "1");
    failure(None).is(UNAUTHORIZED_ACCESS, "");
}

#[test]
fn a_named_subscription_is_out_of_another_users_reach() {
    let node = Node::ruled(json!({}));
    let shared = Terms {
        is_durable: true,
        ..Terms::shared("s", "topic://t")
    };
    let both = [Terms::durable("d", "topic://t"), shared];
    let mut ann = node.peer_as("ann", "app");
    for terms in both {
        ann.receiver(terms).unwrap();
    }
    ann.close();
    node.store_as("bob", &["t"]);

    let mut bob = node.peer_as("bob", "app");
    for terms in both {
        bob.recall(terms.name, terms.capabilities)
            .unwrap_err()
            .is(NOT_FOUND, "");
        let link = bob.receiver(terms).unwrap();
        assert_eq!(bob.drain(link, 9), Ok(vec![]));
        bob.detach(link, true);
    }
    assert!(node.queue("#durable:ann/app/d").is_some());
    for terms in [
        "#P2P/QUE/#durable:ann/app/d".into(),
        Terms::browsing("#P2P/QUE/#durable:ann/app/d"),
    ] {
        bob.receiver(terms).unwrap_err().is(NOT_FOUND, "");
    }
    let mut ann = node.peer_as("ann", "app");
    for terms in both {
        let link = ann.receiver(terms).unwrap();
        assert_eq!(ann.texts(link), ["t"]);
    }
}

#[test]
fn browsing_and_consuming_each_need_their_permission_for_as_long_as_they_last() {
    let node = Node::ruled(json!({}));
    for (terms, enough, too_little) in [
        ("q".into(), "consume", "browse"),
        (Terms::browsing("q"), "browse", "none"),
    ] {
        node.set_queue(json!({"permission": too_little}));
        let mut peer = node.peer_as("ann", "app");
        peer.receiver(terms)
            .unwrap_err()
            .is(UNAUTHORIZED_ACCESS, enough);
        node.set_queue(json!({"permission": enough}));
        peer.receiver(terms).unwrap();
        node.set_queue(json!({"permission": too_little}));
        peer.failure().is(UNAUTHORIZED_ACCESS, enough);
    }
}

#[test]
fn a_withheld_message_uses_none_of_a_links_credit() {
    let node = Node::ruled(json!({}));
    let mut ann = node.peer_as("ann", "app");
    let link = ann.receiver("topic://t/*").unwrap();
    node.store_as("bob", &["t/secret", "t/secret", "t/1", "t/secret", "t/2"]);
    node.set_rules(json!({"subscribe": all_but(&["t/secret"])}));
    assert_eq!(ann.next(link).text(), "t/1");
    assert_eq!(ann.drain(link, 1).unwrap()[0].text(), "t/2");
}

#[test]
fn a_durable_subscription_attracts_nothing_barred_while_away_and_can_still_be_ended() {
    let node = Node::ruled(json!({}));
    node.peer_as("ann", "app")
        .receiver(Terms::durable("d", "topic://t"))
        .unwrap();
    node.store_as("bob", &["t"]);
    let node = node.restart();
    node.set_rules(json!({"subscribe": all_but(&["t"])}));
    node.store_as("bob", &["t"]);
    assert_eq!(node.status("#durable:ann/app/d").messages, 1);
    let mut ann = node.peer_as("ann", "app");
    let link = ann.recall("d", &[]).unwrap();
    assert_eq!(ann.drain(link, 9), Ok(vec![]));
    ann.detach(link, true);
    assert!(node.queue("#durable:ann/app/d").is_none());
}

#[test]
fn a_right_that_is_revoked_before_a_commit_fails_all_of_it() {
    let node = Node::ruled(json!({}));
    node.set_queue(json!({}));
    let mut ann = node.peer_as("ann", "app");
    let (relay, (coordinator, id)) = (ann.sender("").unwrap(), ann.declare());
    for to in ["topic://t", "topic://u"] {
        ann.send_in(&id, relay, &addressed(to, "")).unwrap();
    }
    node.set_rules(json!({"publish": all_but(&["u"])}));
    ann.discharge(coordinator, &id, false)
        .unwrap_err()
        .is(TRANSACTION_ROLLBACK, "limits");
    assert_eq!(node.status("q").messages, 0);
}

#[test]
fn vpns_share_no_link_and_one_can_go_with_its_endpoints() {
    let bob = user("bob", json!({}));
    let node = Node::with(
        json!({"vpn": [{"name": "fleet"}], "user": [user("ann", json!({"vpn": "fleet"})), bob]}),
    );
    let all = [
        "topic://t".into(),
        "topic://#share/g/t".into(),
        Terms::durable("d", "topic://t"),
        Terms::shared("s", "topic://t"),
    ];
    let mut peers = ["ann", "bob"].map(|name| {
        let mut peer = node.peer_as(name, "app");
        (all.map(|terms| peer.receiver(terms).unwrap()), name, peer)
    });
    for (_, name, peer) in &mut peers {
        peer.store("topic://t", &[name]);
    }
    for (links, name, peer) in &mut peers {
        links
            .iter()
            .for_each(|&link| assert_eq!(peer.texts(link), [*name]));
    }
    node.keep_only(json!({"user": [bob]}));
    peers[0].2.failure().is(UNAUTHORIZED_ACCESS, "");
    node.set_user("carl", json!({}));
    let (links, _, peer) = &mut peers[1];
    let sender = peer.sender("topic://t").unwrap();
    peer.send(sender, &text("later")).unwrap();
    assert_eq!(peer.texts(links[2]), ["later"]);
    drop(peers);
    assert_eq!(node.restart().status("#durable:bob/app/d").messages, 2);
}
