//! Holding publishers to the catalog.

use serde_json::{Value, json};
use topicmesh_amqp::fault::{INVALID_FIELD, NOT_FOUND};
use topicmesh_mqtt::{Connect, Packet, Property, Publish, QoS, Reason};
use topicmesh_resource::Source;

use super::{login, user};
use crate::amqp::{Hello, text};
use crate::client::{Answer, Client, hello, list, publication, will};
use crate::node::Node;

pub(super) const TEMPLATE: &str = "orders/placed/v1/{area}/{store}";

pub(super) fn placed(topic: &str) -> Value {
    json!({
        "name": "placed", "domain": "orders", "topic": topic,
        "levels": {"area": {"max_length": 8}, "store": {"type": "integer"}},
    })
}

pub(super) fn shop(mut domain: Value, events: &[Value]) -> Value {
    for (key, value) in [("name", "orders"), ("owner", "shop"), ("prefix", "orders")] {
        domain[key] = value.into();
    }
    json!({"domain": [domain], "event": events})
}

fn with_schema() -> Value {
    let mut event = placed(TEMPLATE);
    let schema = json!({"type": "object", "properties": {"crates": {"type": "integer"}}});
    event["schema_content"] = schema.to_string().into();
    event
}

impl Client {
    pub(super) fn offer(&mut self, topic: &str, payload: &str) -> Answer {
        self.try_publish_at(QoS::AtLeastOnce, topic, payload, &[])
    }
}

#[test]
fn a_topic_that_is_no_event_is_refused_with_the_level_at_fault() {
    let node = Node::with(shop(json!({}), &[placed(TEMPLATE)]));
    let (mut all, mut publisher) = (node.subscriber("#"), node.client());
    for (topic, words) in [
        (
            "orders/placed/v1/ottawa/seven",
            "level 5, {store}, is \"seven\"",
        ),
        ("orders/placed/v1/saskatoon/7", "level 4, {area}"),
        (
            "orders/plaecd/v1/ottawa/7",
            "level 2 is \"plaecd\", and not \"placed\"",
        ),
        ("orders/placed/v1/ottawa", "it has 4 levels, and not 5"),
    ] {
        publisher
            .offer(topic, "")
            .refuses(Reason::TOPIC_NAME_INVALID, words);
    }
    let good = ["orders/placed/v1/ottawa/7", "outside/any/domain"];
    good.iter().for_each(|topic| publisher.persist(topic, ""));
    assert_eq!(all.topics(), good);
}

#[test]
fn every_payload_is_checked_even_on_one_topic_or_behind_an_alias() {
    let node = Node::with(shop(json!({}), &[with_schema()]));
    let (mut all, mut publisher) = (node.subscriber("#"), node.client());
    let (topic, alias) = ("orders/placed/v1/ottawa/7", [Property::TopicAlias(1)]);
    publisher.persist_with(topic, r#"{"crates": 2}"#, &alias);
    publisher
        .offer(topic, r#"{"crates": "two"}"#)
        .refuses(Reason::PAYLOAD_FORMAT_INVALID, "/crates");
    publisher
        .try_publish_at(QoS::AtLeastOnce, "", "crates", &alias)
        .refuses(Reason::PAYLOAD_FORMAT_INVALID, "JSON");
    publisher.send(Packet::Publish(Publish {
        properties: list(&alias).as_properties(),
        ..publication("", b"[]")
    }));
    publisher.ends_with(Reason::PAYLOAD_FORMAT_INVALID, "event placed");
    assert_eq!(all.topics(), [topic]);
}

#[test]
fn a_domain_can_warn_or_not_look() {
    let node = Node::with(shop(json!({"enforce": "warn"}), &[with_schema()]));
    let mut monitor = node.subscriber("$LOG/WARN/+/+/CATALOG_VIOLATION/#");
    let (mut all, mut publisher) = (node.subscriber("#"), node.connect(hello("till")));
    publisher.persist("orders/placed/v1/ottawa/x", "{}");
    let warning = monitor.message();
    assert!(
        ["from till", "{store}"]
            .iter()
            .all(|it| warning.text().contains(it)),
        "{}",
        warning.text()
    );

    node.apply(shop(json!({"check_payloads": false}), &[]))
        .unwrap();
    publisher.persist("orders/placed/v1/ottawa/7", "no JSON");
    assert!(publisher.offer("orders/other", "").reason.is_error());

    node.apply(shop(json!({"enforce": "off"}), &[])).unwrap();
    publisher.persist("orders/other", "");
    assert_eq!(all.topics().len(), 3);
}

#[test]
fn wills_and_amqp_transfers_are_held_to_it_too() {
    let node = Node::with(shop(json!({}), &[placed(TEMPLATE)]));
    let connect = Connect {
        will: Some(will("orders/gone")),
        ..hello("")
    };
    assert_eq!(node.verdict(connect), Reason::TOPIC_NAME_INVALID);

    let mut peer = node.peer_with(Hello::default());
    let sender = peer.sender("topic://orders/placed/v1/ottawa/x").unwrap();
    peer.send(sender, &text(""))
        .unwrap_err()
        .is(INVALID_FIELD, "{store}");
    let (_, transaction) = peer.declare();
    peer.send_in(&transaction, sender, &text(""))
        .unwrap_err()
        .is(INVALID_FIELD, "{store}");
    peer.sender("$event/paid")
        .unwrap_err()
        .is(NOT_FOUND, "no event named paid");
}

#[test]
fn a_level_that_is_the_publishers_name_cannot_be_anothers() {
    let mut event = placed("orders/placed/v1/{area}/{store}/{till}");
    event["levels"]["till"] = json!({"from": "user"});
    let node = Node::with(shop(json!({}), &[event]));
    node.apply(json!({"user": [user("ann", json!({})), user("bob", json!({}))]}))
        .unwrap();
    let (mut all, mut ann) = (
        node.reader("bob", "#", QoS::AtMostOnce),
        node.connect(login("ann", "bob")),
    );
    ann.offer("orders/placed/v1/ottawa/7/bob", "")
        .refuses(Reason::TOPIC_NAME_INVALID, "own user name");
    assert!(
        ann.offer("$event/placed?area=ottawa&store=7&till=bob", "")
            .reason
            .is_error()
    );
    ann.persist_with(
        "$event/placed?area=ottawa&store=7",
        "",
        &[Property::User(("till", "bob"))],
    );
    assert_eq!(all.topics(), ["orders/placed/v1/ottawa/7/ann"]);
}

#[test]
fn a_change_that_breaks_the_catalog_or_a_queue_is_refused_whole() {
    let node = Node::with(shop(json!({}), &[placed(TEMPLATE)]));
    let queue =
        |subscription: &str| json!({"queue": [{"name": "q", "subscriptions": [subscription]}]});
    node.apply(queue("$event/placed?area=ottawa")).unwrap();
    let mut stray = placed("billing/placed/v1/{area}/{store}");
    stray["name"] = "stray".into();
    let renamed = json!({"name": "placed", "domain": "orders", "topic": "orders/placed/v1/{city}"});
    for (change, words) in [
        (json!({"event": [stray]}), "domain"),
        (queue("$event/paid"), "no event named paid"),
        (json!({"event": [renamed]}), "no field \"area\""),
    ] {
        let error = node.apply(change).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    node.client().persist("orders/placed/v1/ottawa/7", "");
    assert_eq!(node.queue("q").unwrap().messages, 1);
}

#[test]
fn no_client_and_no_leftover_queue_holds_up_a_change() {
    let node = Node::with(shop(json!({}), &[placed(TEMPLATE)]));
    let queue = json!({"name": "q", "owner": "ann", "subscriptions": ["$event/placed?store=7"]});
    node.apply(json!({"user": [user("ann", json!({}))], "queue": [queue]}))
        .unwrap();
    assert!(node.subscribe_queue("ann", "q", "!$event/typo").is_err());
    node.subscribe_queue("ann", "q", "$event/placed?area=oslo")
        .unwrap();
    node.leave_session("ann", "$event/placed?area=rome");
    for (topic, source, words) in [
        (
            "orders/placed/v1/{city}/{store}",
            Source::Api,
            "2 of the present",
        ),
        ("orders/placed/v1/{city}", Source::File, "3 of the present"),
    ] {
        let change = json!({"event": [{"name": "placed", "domain": "orders", "topic": topic}]});
        let (admin, change) = (node.broker.admin(), serde_json::from_value(change).unwrap());
        let applied = node
            .runtime
            .block_on(admin.apply(change, source, false, false));
        let warnings = applied.unwrap().warnings;
        assert!(warnings.iter().any(|it| it.contains(words)), "{warnings:?}");
    }
    node.apply(json!({"queue": [{"name": "other"}]})).unwrap();
}
