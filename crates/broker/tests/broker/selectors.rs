//! Selectors on the way out of a queue, and on the way into one.

use serde_json::json;
use topicmesh_mqtt::QoS::{AtLeastOnce, AtMostOnce, ExactlyOnce};
use topicmesh_mqtt::{AckKind, Property, Reason, extension};

use crate::client::{at, texts};
use crate::node::{Node, eventually};

const INVALID: Reason = Reason::IMPLEMENTATION_SPECIFIC_ERROR;
const EU: &str = "region = 'eu'";

/// Publishes `eu` and `ca` with those regions, and `none` without one.
fn publish_regions(node: &Node, topic: &str) {
    let mut publisher = node.client();
    publisher.persist_tagged(topic, "ca", ("region", "ca"));
    publisher.persist(topic, "none");
    publisher.persist_tagged(topic, "eu", ("region", "eu"));
}

#[test]
fn a_consumer_gets_only_what_is_true_and_the_rest_stays() {
    let node = Node::with_queue(json!({"access": "non-exclusive"}));
    let mut eu = node.client().selecting("$queue/q", EU);
    let mut not_eu = node.client().selecting("$queue/q", "NOT (region = 'eu')");
    publish_regions(&node, "t");
    assert_eq!(texts(&eu.settle_queues()), ["eu"]);
    assert_eq!(texts(&not_eu.settle_queues()), ["ca"]);
    assert_eq!(
        texts(&node.client().selecting("$queue/q", " ").settle_queues()),
        ["none"]
    );
}

#[test]
fn subscribing_again_with_another_selector_looks_from_the_start() {
    let node = Node::with_queue(json!({}));
    publish_regions(&node, "t");
    let mut consumer = node.client().selecting("$queue/q", EU);
    assert_eq!(texts(&consumer.take(1)), ["eu"]);
    let mut consumer = consumer.selecting("$queue/q", "region = 'ca'");
    assert_eq!(texts(&consumer.settle_queues()), ["ca"]);
}

#[test]
fn a_selector_sees_the_jms_headers() {
    let node = Node::with_queue(json!({}));
    let mut publisher = node.client();
    publisher.publish("t", "direct");
    let properties = [
        Property::User((extension::PRIORITY, "7")),
        Property::User((extension::MESSAGE_ID, "id")),
        Property::User((extension::PARTITION_KEY, "key")),
        Property::CorrelationData(b"question"),
    ];
    publisher.persist_with("t", "full", &properties);
    for selector in [
        "JMSPriority = 7",
        "JMSMessageID = 'id'",
        "JMSXGroupID = 'key'",
        "JMSCorrelationID = 'question'",
        "JMSDeliveryMode = 'PERSISTENT' AND JMSTimestamp > 1e12 AND JMSXDeliveryCount = 1",
        "NOT (JMSDeliveryMode = 'NON_PERSISTENT' AND JMSPriority = 4)",
    ] {
        let selected = node.browse("q", Some(selector));
        assert_eq!(
            selected
                .iter()
                .map(|it| &it.message.payload)
                .collect::<Vec<_>>(),
            [b"full"],
            "{selector}"
        );
    }
}

#[test]
fn a_selective_consumer_finds_its_message_behind_a_backlog_on_disk() {
    let node = Node::with_queue(json!({}));
    let mut publisher = node.client();
    for _ in 0..20 {
        let ids = [(); 500].map(|()| publisher.send_at(AtLeastOnce, "t", [0; 1000], &[]));
        for id in ids {
            assert_eq!(
                publisher.answer(AckKind::PubAck, id).reason,
                Reason::SUCCESS
            );
        }
    }
    drop(publisher);
    publish_regions(&node, "t");

    let node = node.restart();
    let mut consumer = node.client().selecting("$queue/q", EU);
    assert_eq!(texts(&consumer.take(1)), ["eu"]);
    publish_regions(&node, "t");
    assert_eq!(texts(&consumer.settle_queues()), ["eu"]);
    assert_eq!(node.browse("q", Some("region = 'ca'")).len(), 2);
}

#[test]
fn a_bad_selector_is_refused_when_it_is_given_and_changes_nothing() {
    let node = Node::with(json!({"queue": [{"name": "q"}, {"name": "parts", "partitions": 2}]}));
    let mut consumer = node.client().selecting("$queue/q", EU);
    for filter in ["$queue/q", "t", "$share/group/t"] {
        let answer = consumer.ask_for(filter, (extension::SELECTOR, "region != 'eu'"));
        answer.refuses(INVALID, "column 8");
    }
    consumer
        .ask_for("$queue/parts", (extension::SELECTOR, EU))
        .refuses(INVALID, "partitioned");
    publish_regions(&node, "t");
    publish_regions(&node, "$queue/q");
    assert_eq!(texts(&consumer.settle_queues()), ["eu"]);
}

#[test]
fn a_queues_own_selector_filters_its_topics_and_refuses_what_is_sent_to_it() {
    let node = Node::with_queue(json!({"selector": EU, "on_full": "discard"})).restart();
    publish_regions(&node, "t");
    let mut publisher = node.client();
    publisher
        .try_persist("$queue/q", "")
        .refuses(INVALID, "queue q has a selector");
    publisher.persist_tagged("$queue/q", "sent", ("region", "eu"));
    assert_eq!(node.contents("q"), ["eu", "sent"]);
    assert_eq!(node.status("q").discarded, 0);
}

#[test]
fn a_topic_endpoint_stores_only_what_it_selects_while_its_client_is_away() {
    const ENDPOINT: &str = "#endpoint/gw/a/*";
    let node = Node::start();
    node.dismiss(node.durable("gw").selecting("a/+", EU), ENDPOINT);
    publish_regions(&node, "a/b");
    let node = node.restart();
    publish_regions(&node, "a/c");
    assert_eq!(node.contents(ENDPOINT), ["eu", "eu"]);

    let mut client = node.durable("gw");
    let topics: Vec<_> = client.take(2).into_iter().map(|it| it.topic).collect();
    assert_eq!(topics, ["a/b", "a/c"]);
    client.unsubscribe("a/+");
    assert_eq!(node.queue(ENDPOINT), None);
}

#[test]
fn a_topic_endpoint_takes_a_new_selector_and_ends_with_a_clean_session() {
    let node = Node::start();
    let mut client = node
        .resume("gw", &[])
        .selecting("t", EU)
        .selecting("t", "region = 'ca'");
    publish_regions(&node, "t");
    assert_eq!(texts(&client.settle_queues()), ["ca"]);
    assert_eq!(node.status("#endpoint/gw/t").messages, 1);
    drop(client);
    eventually(|| node.queue("#endpoint/gw/t").is_none());
}

#[test]
fn a_topic_endpoint_is_granted_at_most_qos_1() {
    let node = Node::start();
    for (asked, granted) in [(AtMostOnce, AtMostOnce), (ExactlyOnce, AtLeastOnce)] {
        let (mut client, selector) = (node.client(), [Property::User((extension::SELECTOR, EU))]);
        assert_eq!(
            client.subscribe_with("t", at(asked), &selector),
            Reason(granted as u8)
        );
        publish_regions(&node, "t");
        let message = client.message();
        assert_eq!((message.text(), message.qos), ("eu", granted));
    }
}

#[test]
fn members_of_a_share_select_on_the_way_out() {
    let node = Node::start();
    let mut eu = node.client().selecting("$share/group/t", EU);
    publish_regions(&node, "t");
    assert_eq!(texts(&eu.settle_queues()), ["eu"]);
    let mut late = node.client().selecting("$share/group/t", "region = 'ca'");
    assert_eq!(texts(&late.settle_queues()), ["ca"]);
}
