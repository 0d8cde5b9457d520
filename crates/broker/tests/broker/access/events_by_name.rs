//! Publishing and subscribing to `$event/NAME`.

use serde_json::{Value, json};
use topicmesh_amqp::composite::APPLICATION_PROPERTIES;
use topicmesh_amqp::field::Built;
use topicmesh_message::Scalar;
use topicmesh_mqtt::QoS::{AtLeastOnce, AtMostOnce};
use topicmesh_mqtt::extension::{CONFLATE, EVENT, REPLAY};
use topicmesh_mqtt::{AckKind, Connect, Packet, Property, Publish, Reason};

use super::catalog::{TEMPLATE, placed, shop};
use super::{DENIED, WITH_WILL, all_but, only};
use crate::amqp::{section, text};
use crate::client::{Delivery, at, hello, publication, will};
use crate::node::Node;

const REORDERED: &str = "orders/placed/v1/{store}/{area}";
const UNRESOLVED: Reason = Reason::IMPLEMENTATION_SPECIFIC_ERROR;

fn catalog() -> Value {
    shop(json!({}), &[placed(TEMPLATE)])
}

fn reorder(node: &Node) {
    node.apply(json!({"event": [placed(REORDERED)]})).unwrap();
}

/// Publishes from each `area/store`.
fn place(node: &Node, places: &[&str]) {
    let mut publisher = node.client();
    for (area, store) in places.iter().filter_map(|it| it.split_once('/')) {
        publisher.persist(&format!("$event/placed?area={area}&store={store}"), "");
    }
}

/// Each one's `area/store`, by its fields.
fn places(messages: &[Delivery]) -> Vec<String> {
    let place = |it: &Delivery| {
        ["area", "store"]
            .map(|name| it.user_property(name).unwrap())
            .join("/")
    };
    messages.iter().map(place).collect()
}

#[test]
fn a_subscription_chooses_by_value_or_prefix_and_gets_the_fields() {
    let node = Node::with(catalog());
    let mut plain = node.subscriber("#");
    let readers = [
        ("placed", &["ottawa/7", "oslo/71", "paris/8"][..]),
        ("placed@1?area=*&store=7", &["ottawa/7"]),
        ("placed?area=o*", &["ottawa/7", "oslo/71"]),
        ("placed?store=7*&area=oslo", &["oslo/71"]),
    ]
    .map(|(name, expected)| (node.subscriber(&format!("$event/{name}")), expected));
    place(&node, &["ottawa/7", "oslo/71"]);
    node.client().persist_with(
        "orders/placed/v1/paris/8",
        "",
        &[Property::User(("area", "forged"))],
    );
    for (mut reader, expected) in readers {
        let messages = reader.settle();
        assert_eq!(places(&messages), expected);
        assert_eq!(messages[0].user_property(EVENT), Some("placed"));
    }
    let first = plain.message();
    assert_eq!(
        (&*first.topic, first.user_property("area")),
        ("orders/placed/v1/ottawa/7", None)
    );
}

#[test]
fn two_spellings_of_a_subscription_bring_one_copy_and_end_one_by_one() {
    let node = Node::with(catalog());
    let spellings = [
        "$event/placed?area=oslo&store=7",
        "$event/placed?store=7&area=oslo",
    ];
    let mut reader = node.client();
    spellings.iter().for_each(|it| reader.subscribe(it));
    for spelling in spellings {
        place(&node, &["oslo/7"]);
        assert_eq!(places(&reader.settle()), ["oslo/7"]);
        assert_eq!(reader.unsubscribe(spelling), Reason::SUCCESS);
    }
    place(&node, &["oslo/7"]);
    assert_eq!(reader.settle(), []);
}

#[test]
fn a_bad_name_or_value_is_refused_with_its_cause() {
    let node = Node::with(catalog());
    let mut client = node.client();
    for (name, words) in [
        ("paid", "no event named paid"),
        ("placed@2", "no event named placed@2"),
        ("placed?city=oslo", "no field \"city\""),
        ("placed?store=x&area=oslo", "{store} is \"x\""),
        ("placed?store=7&area=a%2Fb", "more than one level"),
    ] {
        client
            .offer(&format!("$event/{name}"), "")
            .refuses(UNRESOLVED, words);
        assert_eq!(client.try_subscribe(&format!("$event/{name}")), UNRESOLVED);
    }
    client
        .offer("$event/placed?area=oslo", "")
        .refuses(UNRESOLVED, "{store} has no value");
}

#[test]
fn values_come_from_the_query_a_property_or_the_payload_and_stay_text() {
    let mut event = placed(TEMPLATE);
    event["levels"]["store"]["from"] = "payload:/store/id".into();
    let node = Node::with(shop(json!({}), &[event]));
    let (mut reader, mut publisher) = (node.subscriber("$event/placed"), node.client());
    publisher.persist_with(
        "$event/placed",
        r#"{"store": {"id": 7}}"#,
        &[Property::User(("area", "oslo"))],
    );
    publisher.persist("$event/placed?area=a%2B%23", r#"{"store": {"id": 8}}"#);
    let messages = reader.settle();
    assert_eq!(places(&messages), ["oslo/7", "a+#/8"]);
    assert_eq!(messages[1].topic, "orders/placed/v1/a%2B%23/8");
}

#[test]
fn reordering_a_template_needs_no_client_to_change_or_reconnect() {
    let node = Node::with(catalog());
    let mut by_topic = node.subscriber("orders/placed/v1/7/+");
    let mut readers =
        ["", "$share/g/"].map(|share| node.subscriber(&format!("{share}$event/placed?area=8")));
    let mut publisher = node.connect(Connect {
        will: Some(will("$event/placed?area=8&store=7")),
        ..hello("")
    });
    publisher.persist("$event/placed?area=8&store=7", "");
    reorder(&node);
    publisher.persist("$event/placed?area=8&store=7", "");
    publisher.persist("$event/placed?area=9&store=8", "");
    publisher.disconnect(WITH_WILL);
    for reader in &mut readers {
        assert_eq!(places(&reader.take(3)), ["8/7"; 3]);
        assert_eq!(reader.settle(), []);
    }
    assert_eq!(by_topic.topics(), ["orders/placed/v1/7/8"; 2]);
}

#[test]
fn stored_messages_keep_their_fields_across_a_reordering_and_a_crash() {
    let node = Node::with(catalog());
    let queue =
        json!({"name": "q", "subscriptions": ["$event/placed?area=8", "!$event/placed?store=3"]});
    node.apply(json!({"queue": [queue], "replay": [{"topics": ["orders/>"]}]}))
        .unwrap();
    let mut session = node.durable("gw");
    session.subscribe_with(
        "$event/placed?area=8",
        at(AtLeastOnce),
        &[Property::SubscriptionIdentifier(5)],
    );
    session.disconnect(Reason::SUCCESS);
    place(&node, &["8/1", "1/8"]);
    reorder(&node);
    place(&node, &["8/2", "2/8"]);
    let node = node.after_crash();
    place(&node, &["8/3"]);

    let resumed = node.durable("gw").take(3);
    assert_eq!(places(&resumed), ["8/1", "8/2", "8/3"]);
    assert!(resumed.iter().all(|it| it.subscription_ids() == [5]));
    let (mut consumer, mut latecomer) = (node.client(), node.client());
    consumer.subscribe_at("$queue/q", AtLeastOnce);
    assert_eq!(places(&consumer.settle_queues()), ["8/1", "8/2"]);
    latecomer.subscribe_with(
        "$event/placed?area=8",
        at(AtMostOnce),
        &[Property::User((REPLAY, "start"))],
    );
    assert_eq!(places(&latecomer.take(3)), ["8/1", "8/2", "8/3"]);
}

#[test]
fn snapshots_and_conflated_values_have_their_fields() {
    let node = Node::with(catalog());
    let mut publisher = node.client();
    for topic in [
        "$event/placed?area=oslo&store=1",
        "$event/placed?area=rome&store=2",
    ] {
        publisher.send(Packet::Publish(Publish {
            retain: true,
            ..publication(topic, b"x")
        }));
    }
    publisher.settle_queues();
    let mut reader = node.client();
    reader.subscribe_with(
        "$event/placed?area=oslo",
        at(AtMostOnce),
        &[Property::User((CONFLATE, "50ms"))],
    );
    assert_eq!(places(&reader.take(1)), ["oslo/1"]);
    place(&node, &["oslo/1"]);
    assert_eq!(places(&reader.take(1)), ["oslo/1"]);
}

#[test]
fn a_bare_name_means_the_oldest_version_in_service() {
    let second =
        json!({"name": "placed", "domain": "orders", "topic": "orders/placed/v2/{area}/{store}"});
    let node = Node::with(shop(json!({}), &[placed(TEMPLATE), second]));
    let (mut bare, mut newer) = (
        node.subscriber("$event/placed"),
        node.subscriber("$event/placed@2"),
    );
    place(&node, &["oslo/1"]);
    let mut retired = placed(TEMPLATE);
    retired["state"] = "retired".into();
    node.apply(json!({"event": [retired]})).unwrap();
    place(&node, &["oslo/2"]);
    assert_eq!(
        bare.topics(),
        ["orders/placed/v1/oslo/1", "orders/placed/v2/oslo/2"]
    );
    assert_eq!(newer.message().user_property(EVENT), Some("placed@2"));
    node.client()
        .offer("orders/placed/v1/oslo/3", "")
        .refuses(Reason::TOPIC_NAME_INVALID, "retired");
}

#[test]
fn rules_judge_the_real_topic() {
    let rules = json!({"publish": only(&["orders/placed/v1/1/>"]), "subscribe": all_but(&["orders/placed/v1/2/>"])});
    let node = Node::ruled(rules);
    node.apply(catalog()).unwrap();
    let (mut ann, mut bob) = (node.log_in("ann"), node.log_in("bob"));
    ann.persist("$event/placed?area=1&store=2", "");
    ann.offer("$event/placed?area=2&store=1", "")
        .refuses(DENIED, "orders/placed/v1/2/1");
    assert_eq!(ann.try_subscribe("$event/placed?area=2"), DENIED);

    let mut readers =
        [AtMostOnce, AtLeastOnce].map(|qos| node.reader("ann", "$event/placed?area=1", qos));
    node.leave_session("ann", "$event/placed?area=1");
    reorder(&node);
    bob.persist("$event/placed?area=1&store=2", "");
    bob.persist("$event/placed?area=1&store=3", "");
    for reader in &mut readers {
        assert_eq!(reader.heard(), ["orders/placed/v1/3/1"]);
    }
    assert_eq!(node.queue("#session:ann/gw").unwrap().messages, 1);
}

#[test]
fn amqp_gets_the_fields_beside_its_publishers_own_properties() {
    let node = Node::with(catalog());
    let (mut reader, link) = node.receiving("$event/placed?area=oslo");
    let own = Built::map(|it| {
        it.entry(&"store", &Scalar::I32(7));
        it.entry(&"crates", &Scalar::U8(2));
    });
    let mut peer = node.peer();
    let sender = peer.sender("$event/placed?area=oslo").unwrap();
    peer.send(
        sender,
        &[section(APPLICATION_PROPERTIES, &own.value()), text("full")].concat(),
    )
    .unwrap();
    reorder(&node);
    peer.send(
        sender,
        &[section(APPLICATION_PROPERTIES, &own.value()), text("full")].concat(),
    )
    .unwrap();
    let bare = peer.sender("topic://orders/placed/v1/7/oslo").unwrap();
    peer.send(bare, &text("bare")).unwrap();
    place(&node, &["oslo/7"]);
    for body in ["full", "full", "bare", ""] {
        let letter = reader.next(link);
        let properties = letter.sections().application_properties;
        let fields =
            [EVENT, "area", "store"].map(|name| properties.get(name).and_then(|it| it.text()));
        assert_eq!(
            (letter.text(), fields),
            (body, [Some("placed"), Some("oslo"), Some("7")])
        );
        assert_eq!(properties.get("crates").is_some(), body == "full");
    }
}

#[test]
fn dead_events_have_their_fields() {
    let node = Node::with(catalog());
    let queue =
        json!({"name": "q", "subscriptions": ["$event/placed"], "dead_message_queue": "dead"});
    node.apply(json!({"queue": [queue, {"name": "dead"}]}))
        .unwrap();
    place(&node, &["oslo/7"]);
    let (mut consumer, mut undertaker) = (node.client(), node.client());
    consumer.subscribe_at("$queue/q", AtLeastOnce);
    let id = consumer.message().id.unwrap();
    consumer.send_ack(AckKind::PubAck, id, Reason::PAYLOAD_FORMAT_INVALID);
    undertaker.subscribe_at("$queue/dead", AtLeastOnce);
    assert_eq!(places(&undertaker.take(1)), ["oslo/7"]);
}
