//! `GET /subscribe`.

use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::{each, site};
use crate::api::assert_refused;
use crate::node::{Node, eventually};
use crate::port::Port;

fn recording() -> Port {
    let all = json!([{"topics": ["t/>"]}]);
    site(json!({"cache": all, "replay": all}))
}

fn batch(topics: impl Iterator<Item = String>, payload: &str) -> String {
    let line = |topic| format!("{}\n", json!({"topic": topic, "payload": payload}));
    topics.map(line).collect()
}

#[test]
fn last_values_come_first_and_then_one_copy_of_each_live_message() {
    let port = recording();
    port.publish("/TOPIC/t/a", &[], "old");
    let mut events = port.subscribe("filter=t/>", &[]);
    let value = events.next().unwrap().data;
    assert_eq!(
        (&value["payload"], &value["retain"]),
        (&json!("old"), &json!(true))
    );
    let end = events.next().unwrap();
    assert_eq!(
        (end.name.as_deref(), end.data),
        (Some("caught-up"), json!({"filter": "t/>"}))
    );

    let mut live = port.subscribe("filter=t/*&filter=*/a&last_values=false", &[]);
    let topics = ["t/a", "u/a", "t/b"];
    let mut publisher = port.node.client();
    topics.iter().for_each(|it| publisher.persist(it, "new"));
    let messages = topics.map(|_| live.message());
    assert_eq!(each(&messages, "topic"), topics);
    assert_eq!(events.message()["payload"], "new");
}

#[test]
fn a_snapshot_far_larger_than_the_backlog_limit_arrives_whole() {
    let port = Port::of(Node::limited(|it| it.max_subscriber_backlog = 4 << 20), &[]);
    port.apply(json!({"cache": [{"topics": ["t/>"]}]}));
    for part in 0..3 {
        let topics = (0..2000).map(|n| format!("t/{part}/{n}"));
        let response = port.post("/publish", &[], batch(topics, &"x".repeat(2000)));
        assert_eq!(response.status, 200);
    }
    assert_eq!(port.subscribe("filter=t/>", &[]).catch_up().len(), 6000);
}

#[test]
fn a_counter_never_falls_between_the_snapshot_and_the_live_stream() {
    let port = recording();
    thread::scope(|scope| {
        scope.spawn(|| (1..=60).for_each(|n| port.publish("/TOPIC/t/n", &[], n.to_string())));
        let streams = [(); 10].map(|()| port.subscribe("filter=t/>", &[]));
        for mut events in streams {
            let mut last = 0;
            while last < 60 {
                let next = events.message()["payload"].as_str().unwrap().parse();
                let before = std::mem::replace(&mut last, next.unwrap());
                assert!(before < last);
            }
        }
    });
}

#[test]
fn no_text_of_a_message_leaves_its_event() {
    let port = Port::start();
    let mut events = port.subscribe("filter=>", &[]);
    let text = "a\n\nevent: end\rid: 1\r\ndata: {}\n\n";
    let message =
        json!({"topic": "t", "payload": text, "subject": text, "properties": [[text, text]]});
    port.post("/publish", &[], message.to_string());
    let received = events.message();
    for (field, value) in message.as_object().unwrap() {
        assert_eq!(&received[field], value);
    }
}

#[test]
fn a_selector_sees_typed_properties_by_their_exact_names() {
    let port = Port::start();
    let mut events = port.subscribe("filter=t&selector=orderSize+>+9", &[]);
    for (name, value) in [
        ("orderSize", "9; type=int32"),
        ("ordersize", "11; type=int32"),
        ("orderSize", "10; type=int32"),
    ] {
        let header = format!("Solace-User-Property-{name}: {value}");
        port.publish("/TOPIC/t", &[&header], "");
    }
    let properties = &events.message()["properties"];
    assert_eq!(properties, &json!([["orderSize", "10", "int32"]]));
}

#[test]
fn a_selector_may_stand_in_the_url_as_it_is_typed() {
    let port = Port::start();
    let mut events = port.subscribe(r#"filter=t/>&selector=mark<>'"'"#, &[]);
    port.publish("/TOPIC/t/a", &["Solace-User-Property-mark: \""], "no");
    port.publish("/TOPIC/t/a", &["Solace-User-Property-mark: <"], "<\">");
    assert_eq!(events.message()["payload"], "<\">");
}

#[test]
fn a_parameter_that_is_not_utf_8_is_refused() {
    let response = Port::start().try_subscribe("filter=t&selector=a+LIKE+'%ab'", &[]);
    assert_refused(response, 400, "%25");
}

#[test]
fn the_members_of_a_share_take_turns() {
    let port = Port::start();
    let members = [(); 2].map(|()| port.subscribe("filter=%23share/g/t", &[]));
    for payload in ["1", "2"] {
        port.publish("/TOPIC/t", &["Solace-Delivery-Mode: direct"], payload);
    }
    let messages = members.map(|mut member| member.message());
    let mut payloads = each(&messages, "payload");
    payloads.sort_unstable();
    assert_eq!(payloads, ["1", "2"]);
}

#[test]
fn conflation_skips_to_the_newest_value() {
    let port = Port::start();
    let mut events = port.subscribe("filter=t&conflate=200ms", &[]);
    let mut publisher = port.node.client();
    (0..=500).for_each(|n| publisher.publish("t", n.to_string()));
    let is_old = |message: &Value| message["payload"] != "500";
    let older = std::iter::repeat_with(|| events.message()).take_while(is_old);
    assert!(older.count() < 500);
}

#[test]
fn a_replay_resumes_after_the_last_event_id() {
    let port = recording();
    for payload in ["1", "2", "3"] {
        port.publish("/TOPIC/t/a", &[], payload);
    }
    let query = "filter=t/>&replay=start";
    let all = port.subscribe(query, &[]).catch_up();
    let resumption = format!("Last-Event-ID: {}", all[0].id.as_ref().unwrap());
    let mut resumed = port.subscribe(query, &[&resumption]);
    assert_eq!((all.len(), &resumed.catch_up()[..]), (3, &all[1..]));
    port.publish("/TOPIC/t/a", &[], "live");
    assert_eq!(resumed.message()["payload"], "live");
}

#[test]
fn an_idle_stream_has_comments_and_ends_with_its_client() {
    let port = site(json!({"vpn": [{"name": "default", "max_connections": 1}]}));
    let mut events = port.subscribe("filter=t&keep_alive=100ms", &[]);
    while events.line().unwrap() != ": keep-alive" {}
    assert_refused(port.try_subscribe("filter=t", &[]), 429, "max_connections");
    drop(events);
    eventually(|| port.try_subscribe("filter=t", &[]).status == 200);
}

#[test]
fn a_reader_that_falls_behind_is_told_so() {
    let port = Port::of(Node::limited(|it| it.max_subscriber_backlog = 1 << 20), &[]);
    let mut events = port.subscribe("filter=t", &[]);
    let payload = "x".repeat(256 << 10);
    (0..100).for_each(|_| port.publish("/TOPIC/t", &["Solace-Delivery-Mode: direct"], &payload));
    assert!(events.ends_with("slow subscriber") < 100);
}

#[test]
fn a_reader_that_stalls_is_let_go_after_a_whole_event() {
    let node = Node::limited(|it| it.connect_timeout = Duration::from_millis(500));
    let port = Port::of(node, &[]);
    let mut events = port.subscribe("filter=t", &[]);
    port.apply(json!({"vpn": [{"name": "default", "max_connections": 1}]}));
    let payload = "x".repeat(256 << 10);
    (0..100).for_each(|_| port.publish("/TOPIC/t", &["Solace-Delivery-Mode: direct"], &payload));
    eventually(|| port.try_subscribe("filter=u", &[]).status == 200);
    assert!(events.ends_with("read nothing for 3s") < 100);
}

#[test]
fn a_subscription_that_cannot_be_made_is_refused_before_the_stream() {
    let port = recording();
    for (query, status, words) in [
        ("", 400, "`filter`"),
        ("filter=", 400, "filter is not valid"),
        (&"filter=t&".repeat(257), 400, "1 to 256"),
        ("filter=t&selectr=a", 400, "`selectr`"),
        ("filter=t&selector=a=", 400, "invalid selector"),
        ("filter=t&last_values=maybe", 400, "`last_values`"),
        ("filter=t&conflate=1s&conflate=2s", 400, "more than once"),
        ("filter=t&keep_alive=0s", 400, "from 100ms to 5m"),
        ("filter=t/a&filter=t/b&replay=start", 400, "one `filter`"),
        ("filter=other&replay=start", 409, "no replay log"),
    ] {
        assert_refused(port.try_subscribe(query, &[]), status, words);
    }
}
