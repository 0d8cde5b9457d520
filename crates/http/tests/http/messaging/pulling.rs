//! `POST /pull` and `POST /settle`.

use std::io::Write;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::{each, posting, site};
use crate::api::assert_refused;
use crate::client::socket;
use crate::node::{Node, eventually};
use crate::port::Port;

/// A queue named `q`, which holds `payloads`.
fn holding(mut queue: Value, payloads: &[&str]) -> Port {
    queue["name"] = "q".into();
    let port = site(json!({"queue": [queue]}));
    for payload in payloads {
        port.publish("/QUEUE/q", &[], payload);
    }
    port
}

#[test]
fn accepted_messages_are_gone_for_good_and_a_receipt_works_once() {
    let port = holding(json!({}), &["1", "2", "3"]);
    let first = port.pull("queue=q&max=2", &[]);
    assert_eq!(each(&first, "payload"), ["1", "2"]);
    assert_eq!(port.settle("accept", &first, &[]), 2);
    assert_eq!(port.node.after_crash().queue("q").unwrap().messages, 1);
    assert_eq!(port.settle("reject", &first, &[]), 0);

    let second = port.pull("queue=q&max=2", &[]);
    assert_eq!(each(&second, "payload"), ["3"]);
    assert_eq!(port.settle("accept", &second, &[]), 1);
    assert_eq!(port.pull("queue=q&wait=10ms", &[]).len(), 0);
    eventually(|| port.queue("q").consumers == 0);
}

#[test]
fn only_a_failure_counts_and_a_rejection_is_a_dead_letter() {
    let port = holding(json!({"max_redeliveries": 1}), &["a", "b"]);
    for (verdict, payload, count) in [
        ("release", "a", Value::Null),
        ("fail", "a", Value::Null),
        ("fail", "a", json!(2)),
        ("reject", "b", Value::Null),
    ] {
        let pulled = port.pull("queue=q", &[]);
        assert_eq!(
            (&pulled[0]["payload"], &pulled[0]["delivery_count"]),
            (&json!(payload), &count)
        );
        assert_eq!(port.settle(verdict, &pulled, &[]), 1);
    }
    let dead = port.pull("queue=%23DEAD_MSG_QUEUE&max=9", &[]);
    assert_eq!(
        Vec::from_iter(dead.iter().map(|it| it["dead"].clone())),
        ["redelivery-limit", "rejected"].map(|why| json!({"reason": why, "queue": "q"}))
    );
}

#[test]
fn what_is_unsettled_comes_back_when_its_lease_ends() {
    let port = holding(json!({}), &["1"]);
    let first = port.pull("queue=q&lease=100ms", &[]);
    let second = port.pull("queue=q&wait=30s", &[]);
    assert_eq!(second[0]["delivery_count"], 2);
    assert_eq!(port.settle("accept", &first, &[]), 0);
    assert_eq!(port.settle("accept", &second, &[]), 1);
}

#[test]
fn an_exclusive_queue_serves_one_pull_at_a_time() {
    for (access, meanwhile) in [("exclusive", 0), ("non-exclusive", 1)] {
        let port = holding(json!({"access": access}), &["1", "2"]);
        let first = port.pull("queue=q", &[]);
        let second = port.pull("queue=q", &[]);
        assert_eq!(second.len(), meanwhile);
        let both = [first, second].concat();
        assert_eq!(port.settle("accept", &both, &[]), both.len() as u64);
    }
}

#[test]
fn a_partitioned_queue_gives_a_lone_puller_every_key() {
    let port = holding(json!({"access": "non-exclusive", "partitions": 8}), &[]);
    for key in 0..20 {
        let header = format!("Topicmesh-Partition-Key: {key}");
        port.publish("/QUEUE/q", &[&header], "");
    }
    assert_eq!(port.pull("queue=q&max=99", &[]).len(), 20);
}

#[test]
fn a_pull_waits_for_what_its_selector_selects() {
    let port = holding(json!({}), &["other"]);
    thread::scope(|scope| {
        let puller = scope.spawn(|| port.pull("queue=q&max=9&wait=5m&selector=a='b'", &[]));
        eventually(|| port.queue("q").consumers == 1);
        port.publish("/QUEUE/q", &["Solace-User-Property-a: b"], "mine");
        assert_eq!(each(&puller.join().unwrap(), "payload"), ["mine"]);
    });
}

#[test]
fn a_waiting_pull_ends_with_its_client_or_its_queue() {
    let port = holding(json!({}), &[]);
    let mut leaver = socket(port.address);
    let request = posting("/pull?queue=q&wait=5m", &[], b"");
    leaver.write_all(&request).unwrap();
    eventually(|| port.queue("q").consumers == 1);
    drop(leaver);
    eventually(|| port.queue("q").consumers == 0);

    thread::scope(|scope| {
        let puller = scope.spawn(|| port.send(&request).0);
        eventually(|| port.queue("q").consumers == 1);
        let admin = port.node.broker.admin();
        let deleting = admin.delete_queue("q".into());
        port.node.runtime.block_on(deleting).unwrap();
        assert_refused(puller.join().unwrap(), 503, "deleted");
    });
}

#[test]
fn large_messages_come_a_few_at_a_time_and_the_rest_are_not_counted() {
    let payload = "x".repeat(1 << 20);
    let port = holding(json!({}), &[&*payload; 10]);
    let mut left = 10;
    while left > 0 {
        let pulled = port.pull("queue=q&max=1000", &[]);
        assert!((1..=4).contains(&pulled.len()), "{}", pulled.len());
        assert!(pulled.iter().all(|it| it["delivery_count"].is_null()));
        left -= port.settle("accept", &pulled, &[]);
    }
}

#[test]
fn a_response_that_is_not_read_ends_its_lease_early() {
    let node = Node::limited(|it| it.connect_timeout = Duration::from_secs(2));
    let port = Port::of(node, &[]);
    port.apply(json!({"queue": [{"name": "q"}]}));
    port.publish("/QUEUE/q", &[], vec![1; 2 << 20]);
    for stays in [false, true] {
        let mut reader = socket(port.address);
        let request = posting("/pull?queue=q&lease=12h", &[], b"");
        reader.write_all(&request).unwrap();
        reader.peek(&mut [0]).unwrap();
        let _stalled = stays.then_some(reader);
        eventually(|| port.queue("q").unacknowledged == 0);
    }
    assert_eq!(port.pull("queue=q", &[])[0]["delivery_count"], 3);
}

#[test]
fn a_bad_pull_or_settlement_is_refused_with_the_cause() {
    let port = holding(json!({}), &[]);
    for (path, body, status, words) in [
        ("/pull", "", 400, "name the queue"),
        ("/pull?queue=none", "", 400, "no queue named none"),
        ("/pull?queue=q&max=0", "", 400, "1 to 1000"),
        ("/pull?queue=q&wait=5", "", 400, "`wait`"),
        ("/pull?queue=q&lease=13h", "", 400, "to 12h"),
        ("/pull?queue=q&selector=(", "", 400, "selector is not valid"),
        ("/pull?queue=q", "max=5", 400, "no body"),
        ("/settle", "", 400, "accept"),
        ("/settle", r#"{"ack": []}"#, 400, "unknown field `ack`"),
        ("/settle", r#"{"fail": ["1"]}"#, 400, "`fail` must be"),
    ] {
        assert_refused(port.post(path, &[], body), status, words);
    }
}
