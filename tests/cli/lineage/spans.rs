//! Which spans a message makes, and that it goes on unchanged.

use std::collections::BTreeSet;

use serde_json::json;
use topicmesh_mqtt::{AckKind, Connect, Packet, Property, QoS, Reason, Version};

use super::collector::{Collector, Span};
use super::{CONFIG, PARENT, SPAN, STATE, STORES, TRACE, serving, with_context};
use crate::client::{Client, encode, hello, list, publication};
use crate::process::Process;
use crate::site::Site;

pub fn client(site: &Site, id: &str) -> Client {
    Client::open(site.mqtt().parse().unwrap()).connected(hello(id))
}

fn operations(spans: &[Span]) -> Vec<&str> {
    let mut operations: Vec<_> = spans.iter().map(Span::operation).collect();
    operations.sort_unstable();
    operations
}

#[test]
fn context_passes_unchanged_on_every_route_whether_or_not_it_is_traced() {
    let collector = Collector::start();
    for tracing in [String::new(), collector.table(1.0)] {
        let more = "[[queue]]\nname = \"rebuilt\"\npermission = \"consume\"\n";
        let mut site = serving(&[&tracing, STORES, more].concat());
        let expected = json!([["traceparent", PARENT], ["tracestate", STATE]]);
        let mut live = Process::spawn(&mut site.command(&["sub", ">", "--json", "--count", "2"]));
        live.stderr.wait_for("subscribed to");
        site.emit("live/1", "direct", &with_context());
        site.emit("orders/1", "stored", &with_context());
        for line in live.finish().succeeded().lines() {
            assert!(
                line.contains(&format!("\"properties\":{expected}")),
                "{line}"
            );
        }
        site.kill();
        site.start(&CONFIG);
        site.run(&["replay", "orders/>", "--into", "rebuilt"])
            .succeeded();
        for route in [
            "queue browse audit",
            "queue consume audit --count 1",
            "queue consume rebuilt --count 1",
            "cache get orders/>",
            "sub orders/> --count 1",
            "replay orders/> --count 1",
        ] {
            let printed = site.json(&route.split(' ').collect::<Vec<_>>());
            let mut properties = printed[0]["properties"].as_array().unwrap().clone();
            properties.retain(|it| {
                !(route.starts_with("replay") && it[0].as_str().unwrap().ends_with("position"))
            });
            assert_eq!(json!(properties), expected, "{route}");
        }
    }
}

#[test]
fn a_stored_message_has_four_kinds_of_span_under_its_context() {
    let collector = Collector::start();
    let site = serving(&(collector.table(0.0) + STORES));
    let mut consumer = client(&site, "auditor");
    consumer.subscribe_at("$queue/audit", QoS::AtLeastOnce);
    site.emit("orders/1", "beer", &(with_context() + " --id m1"));
    consumer.take(1);

    let spans = collector.spans(6);
    let expected = [
        "deliver", "enqueue", "enqueue", "enqueue", "receive", "settle",
    ];
    assert_eq!(operations(&spans), expected);
    for span in &spans {
        let (raw, operation) = (&span.0, span.operation());
        let context = [&raw["traceId"], &raw["parentSpanId"], &raw["traceState"]];
        assert_eq!(context, [TRACE, SPAN, STATE]);
        assert_eq!(raw["name"], format!("{operation} orders/>"));
        assert!(raw["status"].is_null());
        let time = |key: &str| raw[key].as_str().unwrap().parse::<u64>().unwrap();
        assert!(time("startTimeUnixNano") <= time("endTimeUnixNano"));
        let keys = ["system", "destination.name", "message.id", "topicmesh.vpn"];
        let values = keys.map(|key| span.get(&format!("messaging.{key}")));
        assert_eq!(values, ["topicmesh", "orders/1", "m1", "default"]);
        let is_consumers = span.get("messaging.client.id") == "auditor";
        assert_eq!(is_consumers, matches!(operation, "deliver" | "settle"));
    }
    let ids: BTreeSet<_> = spans.iter().map(|it| it.0["spanId"].as_str()).collect();
    assert_eq!(ids.len(), 6);
    let queue = "messaging.destination.subscription.name";
    assert!(spans.iter().any(|it| it.get(queue) == "audit"));
}

#[test]
fn the_sampled_flag_overrules_the_ratio_and_other_topics_make_no_spans() {
    let unsampled = PARENT.replace("a1-01", "a1-00");
    for (ratio, ignored) in [(1.0, unsampled.as_str()), (0.0, "not a context")] {
        let collector = Collector::start();
        let site = serving(&collector.table(ratio));
        let mut publisher = client(&site, "shop");
        for (topic, parent) in [("live/1", ignored), ("other", PARENT), ("live/2", PARENT)] {
            publisher.publish_with(topic, "", &[Property::User(("traceparent", parent))]);
        }
        let spans = collector.spans(1);
        assert_eq!(
            spans.iter().map(Span::topic).collect::<Vec<_>>(),
            ["live/2"]
        );
        assert_eq!(spans[0].get("messaging.client.id"), "shop");
    }
}

#[test]
fn messages_without_context_are_sampled_by_the_ratio_however_alike() {
    let collector = Collector::start();
    let site = serving(&collector.table(0.25));
    let mut publisher = client(&site, "shop");
    (0..2000).for_each(|_| publisher.publish("live/beat", ""));
    publisher.publish_with("live/end", "", &[Property::User(("traceparent", PARENT))]);
    let spans = collector.spans_until(|span| span.topic() == "live/end");
    let traces: BTreeSet<_> = spans.iter().map(|it| it.0["traceId"].as_str()).collect();
    // Over seven standard deviations on either side.
    assert!((350..650).contains(&traces.len()), "{}", traces.len());
    assert_eq!(traces.len(), spans.len());
}

#[test]
fn a_trace_that_the_broker_began_survives_a_restart_and_stays_out_of_the_message() {
    let collector = Collector::start();
    let mut site = serving(&(collector.table(1.0) + STORES));
    site.emit("orders/1", "beer", "");
    let root = collector.spans(4).remove(0);
    assert!(root.operation() == "receive" && root.0["parentSpanId"].is_null());
    site.restart(&CONFIG);

    let mut consumer = client(&site, "auditor");
    consumer.subscribe_at("$queue/audit", QoS::AtLeastOnce);
    assert_eq!(
        consumer.take(1)[0]
            .properties
            .as_properties()
            .iter()
            .count(),
        0
    );
    let later = collector.spans(2);
    assert_eq!(operations(&later), ["deliver", "settle"]);
    for Span(span) in &later {
        assert_eq!(span["traceId"], root.0["traceId"]);
        assert_eq!(span["parentSpanId"], root.0["spanId"]);
    }
    let found = site.run(&["trace", root.0["traceId"].as_str().unwrap()]);
    assert!(found.succeeded().starts_with("orders/1"));
}

#[test]
fn every_subscriber_of_a_burst_has_its_own_deliver_spans() {
    let collector = Collector::start();
    let site = serving(&collector.table(1.0));
    let mut subscribers = ["a", "b", "c"].map(|id| client(&site, id));
    subscribers.iter_mut().for_each(|it| it.subscribe("live/#"));
    let burst = Packet::Publish(publication("live/1", b"x"));
    let burst = encode(burst, Version::V5).repeat(50);
    let mut publisher = client(&site, "shop");
    publisher.send_bytes(&burst);
    let spans = collector.spans(200);
    for id in ["a", "b", "c"] {
        let own = spans
            .iter()
            .filter(|it| it.get("messaging.client.id") == id);
        assert_eq!(own.filter(|it| it.operation() == "deliver").count(), 50);
    }
}

#[test]
fn a_copy_that_is_too_large_for_its_subscriber_is_an_error() {
    let collector = Collector::start();
    let site = serving(&collector.table(1.0));
    let limit = list(&[Property::MaximumPacketSize(500)]);
    let connect = Connect {
        properties: limit.as_properties(),
        ..hello("small")
    };
    let mut subscriber = Client::open(site.mqtt().parse().unwrap()).connected(connect);
    subscriber.subscribe("live/#");
    site.emit("live/1", &"x".repeat(500), "");
    assert_eq!(collector.spans(2)[1].get("error.type"), "DROPPED_TOO_LARGE");
}

#[test]
fn a_conflated_message_has_its_span_when_it_is_released() {
    let collector = Collector::start();
    let site = serving(&collector.table(1.0));
    let arguments = ["sub", "live/>", "--conflate", "200ms", "--count", "2"];
    let mut subscriber = Process::spawn(&mut site.command(&arguments));
    subscriber.stderr.wait_for("subscribed to");
    let mut publisher = client(&site, "shop");
    publisher.publish("live/1", "first");
    subscriber.stdout.wait_for("first");
    publisher.publish("live/1", "held");
    let expected = ["deliver", "deliver", "receive", "receive"];
    assert_eq!(operations(&collector.spans(4)), expected);
}

#[test]
fn refusals_and_rejections_are_errors() {
    let collector = Collector::start();
    let site = serving(&(collector.table(1.0) + STORES));
    site.store("orders/1", &["a", "b"]);
    let refused = site.run(&["pub", "orders/3", "c", "--persistent"]);
    refused.failed_saying(&["audit"]);
    let is_error = |span: &Span| span.0["status"]["code"] == 2;
    let failure = || {
        collector
            .spans_until(is_error)
            .into_iter()
            .find(is_error)
            .unwrap()
    };
    let span = failure();
    assert_eq!(
        (span.operation(), span.get("error.type")),
        ("enqueue", "QUEUE_REFUSED")
    );

    let mut consumer = client(&site, "auditor");
    consumer.subscribe_at("$queue/audit", QoS::AtLeastOnce);
    let id = consumer.message().id.unwrap();
    consumer.send_ack(AckKind::PubAck, id, Reason::PAYLOAD_FORMAT_INVALID);
    let span = failure();
    assert_eq!(
        (span.operation(), span.get("error.type")),
        ("settle", "REJECTED")
    );
}
