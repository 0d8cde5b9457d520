//! What is sent, and in which order.

use std::collections::HashMap;
use std::fs;
use std::time::Duration;

use tempfile::TempDir;
use topicmesh_message::{Property, Scalar};
use topicmesh_tls::authority::{Authority, Subject, Usage};
use topicmesh_tls::{Credentials, ServerFiles};

use crate::mock::Mock;
use crate::node::Node;

#[test]
fn a_request_has_the_message_and_the_administrators_headers() {
    let (node, mock) = (Node::start(), Mock::start());
    let webhook = format!(
        "url = 'http://{}/{{secret}}/{{level:2}}?n={{property:n}}'
         method = 'PUT'
         username = 'Aladdin'
         password = 'open sesame'
         url_secret = 'hush'
         headers = {{ Solace-User-Property-Role = 'guest' }}
         secret_headers = {{ X-Key = 'key' }}",
        mock.address
    );
    node.define("", Some(&webhook)).unwrap();
    let properties = [
        Property::ContentType("text/csv"),
        Property::Typed("n", Scalar::I32(-7)),
        Property::User("role", "admin"),
        Property::User("role", "root"),
        Property::User("authorization", "mine\r\nx-key: mine"),
    ];
    node.publish("in/a b?c", "1,2", &properties);
    let call = mock.expect("1,2", 204);
    assert_eq!(call.line, "PUT /hush/a%20b%3Fc?n=-7");
    assert_eq!(call.header("content-type"), ["text/csv"]);
    assert_eq!(call.header("solace-user-property-role"), ["guest"]);
    assert_eq!(call.header("x-key"), ["key"]);
    // The example of RFC 7617.
    assert_eq!(
        call.header("authorization"),
        ["Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="]
    );
    node.assert_drained();
}

#[test]
fn an_empty_message_has_a_length() {
    let mock = Mock::start();
    let node = Node::calling(&mock, "", "");
    node.store(&[""]);
    assert_eq!(mock.expect("", 200).header("content-length"), ["0"]);
}

#[test]
fn a_message_that_gives_no_url_is_dead_and_the_next_goes_on() {
    let (node, mock) = (Node::start(), Mock::start());
    let url = format!(
        "url = 'http://{}/{{level:2}}?p={{property:p}}'",
        mock.address
    );
    node.define("", Some(&url)).unwrap();
    let (short, long) = ([Property::User("p", "1")], "/".repeat(30_000));
    node.publish("in/..", "climbing", &short);
    node.publish("in/a", "lacking", &[]);
    node.publish("in/a", "long", &[Property::User("p", &long)]);
    node.publish("in/a", "fine", &short);
    mock.expect("fine", 200);
    assert_eq!(
        node.dead_once_drained(),
        ["climbing: rejected", "lacking: rejected", "long: rejected"]
    );
    assert_eq!(node.broker.tally("WEBHOOK_REJECTED"), 3);
}

#[test]
fn by_default_no_message_passes_one_that_is_failing() {
    let mock = Mock::start();
    let node = Node::calling(&mock, "", "");
    let payloads: Vec<_> = (0..50).map(|number| number.to_string()).collect();
    payloads.iter().for_each(|it| node.store(&[it]));
    for payload in &payloads {
        mock.expect(payload, 500);
        mock.expect(payload, 429);
        assert_eq!(
            mock.expect(payload, 200).header("topicmesh-delivery-count"),
            ["2"]
        );
    }
    node.assert_drained();
}

#[test]
fn concurrency_is_how_many_are_in_flight() {
    for queue in ["", "access = 'non-exclusive'"] {
        let mock = Mock::start();
        let node = Node::calling(&mock, queue, "concurrency = 3");
        node.store(&["1", "2", "3", "4", "5"]);
        let calls = [mock.next(), mock.next(), mock.next()];
        let status = node.wait(node.admin.queue("q".into())).unwrap();
        assert_eq!(status.unacknowledged, 3);
        calls[1].answer(200);
        mock.expect("4", 200);
        mock.expect("5", 200);
        calls.iter().for_each(|call| call.answer(200));
        node.assert_drained();
    }
}

#[test]
fn each_key_stays_in_order_once_the_queue_has_partitions() {
    let mock = Mock::start();
    let node = Node::calling(&mock, "", "concurrency = 4");
    node.until_consumers(1);
    node.point_at(&mock, "partitions = 16", "concurrency = 4");
    node.until_consumers(4);
    for number in 0..120 {
        let key = (number % 12).to_string();
        let payload = (number / 12).to_string();
        node.publish("in/a", &payload, &[Property::PartitionKey(&key)]);
    }
    let (mut random, mut taken) = (fastrand::Rng::with_seed(1), HashMap::new());
    // Two are open at once, so keys do not wait for each other.
    let mut open = vec![mock.next(), mock.next()];
    while taken.values().sum::<u32>() < 120 {
        let call = open.pop().unwrap_or_else(|| mock.next());
        let key = call.header("topicmesh-partition-key").concat();
        let (count, succeeds) = (taken.entry(key).or_default(), random.u8(..4) > 0);
        assert_eq!(call.body, format!("{count}"));
        *count += u32::from(succeeds);
        call.answer(if succeeds { 200 } else { 500 });
    }
    node.assert_drained();
}

#[test]
fn https_trusts_the_given_ca_and_no_other() {
    let (directory, day) = (TempDir::new().unwrap(), Duration::from_secs(86_400));
    let [right, wrong] = ["right", "wrong"].map(|name| Authority::at(directory.path().join(name)));
    right.create(day).and(wrong.create(day)).unwrap();
    let subject = Subject {
        usage: Usage::Server,
        name: "mock".into(),
        unit: None,
        alternative_names: vec!["127.0.0.1".into()],
        valid_for: day,
    };
    let files = ServerFiles {
        identity: right.issue("mock", &subject).unwrap(),
        clients: None,
    };
    let (node, mock) = (Node::start(), Mock::down());
    mock.listen(Some(Credentials::load(files).unwrap().current()));
    let trust = |ca: &str| {
        let webhook = format!("url = 'https://{}'\nca = '''{ca}'''", mock.address);
        node.define("max_redeliveries = 0", Some(&webhook))
    };
    assert!(
        trust("nonsense")
            .unwrap_err()
            .to_string()
            .contains("as PEM")
    );

    trust(&fs::read_to_string(wrong.certificate()).unwrap()).unwrap();
    let events = node.watch("WEBHOOK_FAILED");
    node.store(&["a"]);
    assert!(node.text(&events).contains("not from a CA that is trusted"));

    trust(&fs::read_to_string(right.certificate()).unwrap()).unwrap();
    mock.expect("a", 200);
    node.assert_drained();
}
