//! A change of rights reaches what exists already.

use serde_json::{Value, json};
use topicmesh_credential::testing::cheap_hash;
use topicmesh_mqtt::QoS::{AtLeastOnce, AtMostOnce, ExactlyOnce};
use topicmesh_mqtt::{Connect, Packet, Property, Reason, Version};

use super::{DENIED, WITH_WILL, all_but, delayed_will, lasting, login, only, user};
use crate::client::{encode, list, publication, will};
use crate::node::{Node, eventually};

fn no_hr() -> Value {
    json!({"subscribe": all_but(&["hr/>"])})
}

#[test]
fn a_revoked_topic_is_withheld_and_counted_until_it_is_granted_again() {
    let node = Node::ruled(json!({}));
    let mut readers = [
        login("ann", "a"),
        login("ann", "b"),
        lasting("ann", "c"),
        lasting("ann", "d"),
    ]
    .map(|it| node.connect(it));
    for (reader, qos) in readers.iter_mut().zip([AtMostOnce, AtLeastOnce].repeat(2)) {
        reader.subscribe_at("hr/pay", qos);
        reader.subscribe_at("news", qos);
    }
    for (rules, expected) in [(no_hr(), &["news"][..]), (json!({}), &["hr/pay", "news"])] {
        node.set_rules(rules);
        node.store_as("bob", &["hr/pay", "news"]);
        readers
            .iter_mut()
            .for_each(|it| assert_eq!(it.heard(), expected));
        assert_eq!(node.broker.tally("MESSAGE_WITHHELD"), 4);
    }
}

#[test]
fn a_burst_that_others_get_whole_is_screened_too() {
    let node = Node::ruled(json!({}));
    let [mut ann, mut bob] = ["ann", "bob"].map(|it| node.reader(it, "#", AtMostOnce));
    node.set_rules(no_hr());
    let mut publisher = node.log_in("bob");
    let burst =
        ["hr/pay", "news"].map(|it| encode(Packet::Publish(publication(it, b"")), Version::V5));
    publisher.send_bytes(&burst.concat().repeat(100));
    publisher.settle();
    assert_eq!(
        (ann.heard(), bob.heard().len()),
        (vec!["news".to_owned(); 100], 200)
    );
}

#[test]
fn an_absent_session_neither_takes_nor_hands_over_what_is_revoked() {
    let restarts: [fn(Node) -> Node; 3] = [|node| node, Node::restart, |node| node.after_crash()];
    for restart in restarts {
        let node = Node::ruled(json!({}));
        node.leave_session("ann", "#");
        node.store_as("bob", &["hr/before", "news/before"]);
        node.set_rules(no_hr());
        let node = restart(node);
        node.store_as("bob", &["hr/after", "news/after"]);
        assert_eq!(
            node.contents("#session:ann/gw"),
            ["hr/before", "news/before", "news/after"]
        );
        assert_eq!(
            node.connect(lasting("ann", "gw")).heard(),
            ["news/before", "news/after"]
        );
        assert_eq!(node.broker.tally("MESSAGE_WITHHELD"), 2);
    }
}

#[test]
fn an_unacknowledged_message_is_not_sent_again_once_revoked() {
    for qos in [AtLeastOnce, ExactlyOnce] {
        let node = Node::ruled(json!({}));
        let mut client = node.connect(lasting("ann", "gw"));
        client.subscribe_at("#", qos);
        node.log_in("bob").try_publish_at(qos, "hr/pay", "", &[]);
        assert_eq!(client.message().topic, "hr/pay");
        client.disconnect(Reason::SUCCESS);
        node.set_rules(no_hr());
        node.store_as("bob", &["news"]);
        assert_eq!(node.connect(lasting("ann", "gw")).heard(), ["news"]);
    }
}

#[test]
fn what_waits_for_a_clean_clients_credit_is_withheld_once_revoked() {
    let node = Node::ruled(json!({}));
    let narrow = list(&[Property::ReceiveMaximum(1)]);
    let mut client = node.connect(Connect {
        properties: narrow.as_properties(),
        ..login("ann", "")
    });
    client.subscribe_at("#", AtLeastOnce);
    node.store_as("bob", &["news/1", "hr/pay", "news/2", "hr/pay"]);
    node.set_rules(no_hr());
    assert_eq!(client.heard(), ["news/1", "news/2"]);
    node.store_as("bob", &["news/3"]);
    assert_eq!(client.heard(), ["news/3"]);
}

#[test]
fn a_revoked_share_name_or_filter_disconnects_and_is_not_resumed() {
    for (rules, words) in [
        (no_hr(), "subscribe rule"),
        (json!({"share": only(&[])}), "share rule"),
    ] {
        for qos in [AtMostOnce, AtLeastOnce] {
            let node = Node::ruled(json!({}));
            let mut members =
                [login("ann", "clean"), lasting("ann", "gw")].map(|it| node.connect(it));
            members
                .iter_mut()
                .for_each(|it| it.subscribe_at("$share/g/hr/pay", qos));
            node.set_rules(rules.clone());
            members
                .iter_mut()
                .for_each(|it| it.ends_with(DENIED, words));
            let mut back = node.connect(lasting("ann", "gw"));
            node.store_as("bob", &["hr/pay"]);
            assert_eq!(back.heard(), [""; 0]);
        }
    }
}

#[test]
fn a_member_of_a_share_gets_what_it_passed_over_once_it_may() {
    let node = Node::ruled(no_hr());
    node.leave_session("bob", "$share/g/#");
    let mut ann = node.reader("ann", "$share/g/#", AtLeastOnce);
    node.store_as("bob", &["hr/pay", "news"]);
    assert_eq!(ann.heard(), ["news"]);
    node.set_rules(json!({}));
    assert_eq!(ann.heard(), ["hr/pay"]);
}

#[test]
fn a_former_monitor_gets_no_more_events() {
    let node = Node::ruled(json!({}));
    node.set_user("bob", json!({"role": "monitor"}));
    node.set_user("eve", json!({"role": "monitor"}));
    let [mut bob, mut eve] =
        ["bob", "eve"].map(|it| node.reader(it, "$LOG/+/+/+/+/+/late", AtMostOnce));
    node.set_user("eve", json!({}));
    let _late = node.connect(login("ann", "late"));
    bob.message();
    eventually(|| node.broker.tally("MESSAGE_WITHHELD") == 1);
    assert_eq!(eve.heard(), [""; 0]);
}

#[test]
fn a_will_is_judged_again_when_it_fires() {
    let node = Node::ruled(json!({}));
    node.apply(json!({"queue": [{"name": "q", "subscriptions": [">"]}]}))
        .unwrap();
    let clients = [login("ann", "a"), lasting("ann", "b")].map(|it| {
        node.connect(Connect {
            will: Some(will("plant/cmd")),
            ..it
        })
    });
    for (id, topic) in [("c", "plant/cmd"), ("d", "status")] {
        node.connect(Connect {
            will: Some(delayed_will(topic)),
            ..lasting("ann", id)
        })
        .disconnect(WITH_WILL);
    }
    node.set_rules(json!({"publish": all_but(&["plant/cmd"])}));
    drop(clients);
    eventually(|| node.broker.tally("WILL_REFUSED") == 2);
    let node = node.restart();
    ["c", "d"]
        .into_iter()
        .for_each(|id| drop(node.connect(login("ann", id))));
    assert_eq!(
        (node.broker.tally("WILL_REFUSED"), node.status("q").messages),
        (1, 1)
    );
}

#[test]
fn a_changed_password_disconnects_and_takes_the_wills_with_it() {
    let node = Node::ruled(json!({}));
    let mut reader = node.reader("bob", "#", AtMostOnce);
    let mut clients = [
        Connect {
            will: Some(will("now")),
            ..login("ann", "clean")
        },
        Connect {
            will: Some(delayed_will("later")),
            ..lasting("ann", "gw")
        },
    ]
    .map(|it| node.connect(it));
    node.apply(json!({"user": [{"name": "ann", "password_hash": cheap_hash(b"new").as_str()}]}))
        .unwrap();
    clients
        .iter_mut()
        .for_each(|it| it.ends_with(DENIED, "revoked"));
    assert_eq!(
        node.verdict(login("ann", "")),
        Reason::BAD_USER_NAME_OR_PASSWORD
    );
    node.connect(Connect {
        password: Some(b"new"),
        ..login("ann", "gw")
    })
    .settle_queues();
    assert_eq!(reader.heard(), [""; 0]);
}

#[test]
fn a_removed_user_is_disconnected_and_its_session_attracts_nothing() {
    let node = Node::ruled(json!({}));
    node.leave_session("ann", "#");
    node.store_as("bob", &["before"]);
    let mut client = node.log_in("ann");
    node.keep_only(json!({"user": [user("bob", json!({}))]}));
    client.ends_with(DENIED, "removed");
    drop(client);
    node.store_as("bob", &["after"]);
    let node = node.restart();
    node.store_as("bob", &["after"]);
    assert_eq!(
        node.verdict(lasting("ann", "gw")),
        Reason::BAD_USER_NAME_OR_PASSWORD
    );
    assert_eq!(node.contents("#session:ann/gw"), ["before"]);
}

#[test]
fn another_user_neither_reads_nor_clears_nor_evicts_a_session() {
    let node = Node::ruled(json!({}));
    node.leave_session("ann", "t/+");
    node.store_as("bob", &["t/1", "t/2"]);
    let intrude = |node: &Node| {
        for connect in [lasting("bob", "gw"), login("bob", "gw")] {
            let mut bob = node.connect(connect);
            assert!(!bob.session_present);
            assert_eq!(bob.heard(), [""; 0]);
            assert!(bob.try_subscribe("$queue/#session:ann/gw").is_error());
        }
    };
    intrude(&node);
    let node = node.restart();
    intrude(&node);
    let mut ann = node.connect(lasting("ann", "gw"));
    intrude(&node);
    assert!(ann.session_present);
    assert_eq!(ann.heard(), ["t/1", "t/2"]);
}
