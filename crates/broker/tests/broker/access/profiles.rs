//! What a profile's rules let a client do.

use serde_json::json;
use topicmesh_mqtt::QoS::{AtLeastOnce, AtMostOnce, ExactlyOnce};
use topicmesh_mqtt::{Connect, Property, Reason, Version, extension};

use super::{DENIED, all_but, limits, login, only, user};
use crate::client::{at, will};
use crate::node::Node;

const AWKWARD_IDS: [&str; 7] = ["#", "+", "*", ">", "a*", "a/b", ""];

#[test]
fn a_name_is_one_literal_level_in_a_rule_that_allows() {
    let rule = only(&["dev/$client-id/>", "news/>"]);
    let node = Node::ruled(json!({"publish": rule, "subscribe": rule}));
    for id in AWKWARD_IDS {
        let mut client = node.connect(login("ann", id));
        for filter in [
            "dev/#",
            "dev/+/#",
            "dev/a/#",
            "dev/a/b/#",
            "dev/a/b/x",
            "$native/dev/>",
            "$native/dev/*/>",
            "$native/dev/a*/>",
        ] {
            assert_eq!(client.try_subscribe(filter), DENIED, "{id} {filter}");
        }
        assert_eq!(client.try_persist("dev/a/b/x", "").reason, DENIED, "{id}");
        client.subscribe("news/#");
        let mut expected = vec!["news/1".to_owned()];
        if ["*", ">", "a*"].contains(&id) {
            client.subscribe(&format!("dev/{id}/#"));
            expected.push(format!("dev/{id}/x"));
        }
        node.store_as(
            "bob",
            &["dev/a/b/x", "news/1", "dev/*/x", "dev/>/x", "dev/a*/x"],
        );
        assert_eq!(client.heard(), expected, "{id}");
    }
}

#[test]
fn a_name_that_is_no_level_gets_nothing_through_a_rule_that_bars() {
    let node = Node::ruled(json!({"subscribe": all_but(&["dev/$client-id/>"])}));
    let mut client = node.connect(login("ann", "a/b"));
    client.subscribe("#");
    node.store_as("bob", &["dev/a/b/x", "dev/c/x", "news"]);
    assert_eq!(client.heard(), ["news"]);
}

#[test]
fn no_prefix_or_wildcard_steps_around_a_barred_topic() {
    let node = Node::ruled(json!({"subscribe": all_but(&["hr/>"])}));
    node.apply(json!({"queue": [{"name": "own", "owner": "ann"}]}))
        .unwrap();
    let mut readers = Vec::new();
    for qos in [AtMostOnce, AtLeastOnce] {
        for filter in [
            "hr/pay",
            "hr/+/#",
            "$native/hr/>",
            "$noexport/hr/pay",
            "$share/g/hr/+",
            "$share/g/$native/hr/>",
        ] {
            assert_eq!(
                node.log_in("ann").subscribe_with(filter, at(qos), &[]),
                DENIED,
                "{filter}"
            );
        }
        let share = format!("$share/at{}/+/pay", qos as u8);
        for filter in ["#", "$native/>", "$native/h*/pay", "$noexport/#", &share] {
            readers.push(node.reader("ann", filter, qos));
        }
    }
    // The parent topic is not barred, so this only overlaps the exception.
    let mut parent = node.reader("ann", "$share/g/hr/#", AtLeastOnce);
    let refusal = node.subscribe_queue("ann", "own", "hr/>").unwrap_err();
    assert!(refusal.to_string().contains("exception hr/>"), "{refusal}");
    node.subscribe_queue("ann", "own", ">").unwrap();
    readers.push(node.log_in("ann").consuming("own"));

    node.store_as("bob", &["hr/pay", "home/pay"]);
    for reader in &mut readers {
        assert_eq!(reader.heard(), ["home/pay"]);
    }
    assert_eq!(parent.heard(), [""; 0]);
    assert_eq!(
        node.broker.tally("MESSAGE_WITHHELD"),
        readers.len() as u64 + 1
    );
}

#[test]
fn a_trailing_hash_is_accepted_with_its_parent_withheld() {
    let node = Node::ruled(json!({"subscribe": only(&["news/>"])}));
    let mut reader = node.reader("ann", "news/#", AtMostOnce);
    assert_eq!(reader.try_subscribe("+/today"), DENIED);
    node.store_as("bob", &["news", "news/today"]);
    assert_eq!(reader.heard(), ["news/today"]);
}

#[test]
fn an_empty_profile_allows_no_topic_of_any_kind() {
    let node = Node::with(json!({
        "acl": [{"name": "empty"}], "user": [user("ann", json!({"acl": "empty"}))], "queue": [{"name": "q"}],
    }));
    let mut client = node.log_in("ann");
    for topic in ["a", "$a/b", "$queue/q", "$P2P/QUE/q"] {
        assert_eq!(client.try_persist(topic, "").reason, DENIED, "{topic}");
        assert_eq!(client.try_subscribe(topic), DENIED, "{topic}");
    }
    client
        .ask_for("$queue/mine", (extension::TEMPORARY, "true"))
        .refuses(DENIED, "ACL profile empty");
    assert!(node.queue("mine").is_none());
}

#[test]
fn every_publish_is_judged_anew_even_through_an_alias() {
    let node = Node::ruled(json!({"publish": all_but(&["barred"])}));
    let (mut reader, mut client) = (node.reader("bob", "#", AtMostOnce), node.log_in("ann"));
    let mut send = |topic| {
        client
            .try_publish_at(AtLeastOnce, topic, "", &[Property::TopicAlias(1)])
            .reason
    };
    assert_eq!(
        ["t", "", "barred", "", "t"]
            .map(&mut send)
            .map(Reason::is_error),
        [false, false, true, true, false]
    );
    node.set_rules(json!({"publish": all_but(&["t"])}));
    assert_eq!(["", "t"].map(&mut send), [DENIED; 2]);
    assert_eq!(reader.heard(), ["t"; 3]);
    assert_eq!(node.broker.tally("PUBLISH_DENIED"), 4);
}

#[test]
fn a_barred_publish_is_refused_as_its_protocol_can_and_the_rule_is_named() {
    let node = Node::ruled(json!({"publish": all_but(&["plant/>"])}));
    node.set_user("bob", json!({"role": "monitor"}));
    let mut monitor = node.reader("bob", "$LOG/+/+/+/PUBLISH_DENIED/#", AtMostOnce);
    let rule =
        "the publish rule of the ACL profile limits disallows plant/cmd by the exception plant/>";
    let mut client = node.log_in("ann");
    for qos in [AtLeastOnce, ExactlyOnce] {
        client
            .try_publish_at(qos, "plant/cmd", "", &[])
            .refuses(DENIED, rule);
    }
    client.publish("plant/cmd", "");
    client.ends_with(DENIED, rule);
    let mut old = node.connect(Connect {
        version: Version::V3,
        ..login("ann", "")
    });
    old.send_at(AtLeastOnce, "plant/cmd", "", &[]);
    old.ends_with(DENIED, "");
    assert!(monitor.take(4).iter().all(|it| it.text().contains(rule)));
}

#[test]
fn a_refused_connection_has_no_will() {
    let node = Node::ruled(json!({"publish": all_but(&["plant/cmd"])}));
    let mut reader = node.reader("bob", "#", AtMostOnce);
    let willing = |user| Connect {
        will: Some(will("plant/cmd")),
        ..login(user, "")
    };
    assert_eq!(node.verdict(willing("ann")), DENIED);
    let wrong = Connect {
        password: Some(b"guess"),
        ..willing("bob")
    };
    assert_eq!(node.verdict(wrong), Reason::BAD_USER_NAME_OR_PASSWORD);
    node.store_as("bob", &["end"]);
    assert_eq!(reader.heard(), ["end"]);
}

#[test]
fn the_connect_rule_goes_by_address_and_reaches_those_who_are_connected() {
    let node = Node::ruled(json!({"connect": only(&["127.0.0.0/8"])}));
    for rule in [only(&["10.0.0.0/8", "::1"]), all_but(&["127.0.0.1"])] {
        let mut client = node.log_in("ann");
        node.set_rules(json!({"connect": rule}));
        client.ends_with(DENIED, "the connect rule");
        assert_eq!(node.verdict(login("ann", "")), DENIED);
        node.set_rules(json!({"connect": all_but(&["10.0.0.0/8"])}));
    }
}

#[test]
fn the_share_rule_goes_by_name() {
    let node = Node::ruled(json!({"share": only(&["$client-username", "team*"])}));
    let mut client = node.log_in("ann");
    for qos in [AtMostOnce, AtLeastOnce] {
        client.subscribe_at("$share/ann/t", qos);
        client.subscribe_at("$share/team1/t", qos);
        for filter in [
            "$share/bob/t",
            "$share/$x/t",
            "$share/*/t",
            "$share/bob/$native/>",
        ] {
            assert_eq!(
                client.subscribe_with(filter, at(qos), &[]),
                DENIED,
                "{filter}"
            );
        }
    }
}

#[test]
fn a_member_of_a_share_leaves_to_the_others_what_it_may_not_receive() {
    let levels = [AtMostOnce, AtLeastOnce];
    for (anns, bobs) in levels
        .into_iter()
        .flat_map(|it| levels.map(|other| (it, other)))
    {
        let node = Node::ruled(json!({"subscribe": all_but(&["hr/>"])}));
        let (mut ann, mut bob) = (
            node.reader("ann", "$share/g/#", anns),
            node.reader("bob", "$share/g/#", bobs),
        );
        node.store_as("bob", &["hr/pay"; 6]);
        assert_eq!(ann.heard(), [""; 0]);
        assert_eq!(bob.heard(), ["hr/pay"; 6], "{anns:?} {bobs:?}");
    }
}

#[test]
fn only_the_payment_profile_feeds_the_payments_queue() {
    let queue = ["#P2P/QUE/PAYMENT_Q"];
    let node = Node::with(json!({
        "acl": [{"name": "payment", "publish": only(&queue)}, limits(json!({"publish": all_but(&queue)}))],
        "user": [user("teller", json!({"acl": "payment"})), user("other", json!({"acl": "limits"}))],
        "queue": [{"name": "PAYMENT_Q"}, {"name": "mail"}],
    }));
    let (mut teller, mut other) = (node.log_in("teller"), node.log_in("other"));
    for topic in ["$queue/PAYMENT_Q", "$P2P/QUE/PAYMENT_Q"] {
        teller.persist(topic, "genuine");
        other.try_persist(topic, "forged").refuses(DENIED, queue[0]);
        assert_eq!(
            node.verdict(Connect {
                will: Some(will(topic)),
                ..login("other", "")
            }),
            DENIED
        );
    }
    for topic in [
        "%23P2P/QUE/PAYMENT_Q",
        "$queue/PAYMENT%5FQ",
        "$queue/PAYMENT_Q/",
        "$queue//PAYMENT_Q",
        "$native/$queue/PAYMENT_Q",
    ] {
        other.try_persist(topic, "forged");
    }
    other.persist("$queue/mail", "");
    assert_eq!(teller.try_persist("$queue/mail", "").reason, DENIED);
    assert_eq!(node.contents("PAYMENT_Q"), ["genuine"; 2]);
}
