//! Replay to a client.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, SystemTime};

use serde_json::json;
use topicmesh_mqtt::QoS::{AtLeastOnce, AtMostOnce};
use topicmesh_mqtt::extension::{CAUGHT_UP, POSITION, REPLAY};
use topicmesh_mqtt::{Property, Reason};
use topicmesh_resource::Since;

use crate::client::texts;
use crate::node::{Node, SHARDS, eventually};

const REFUSED: Reason = Reason::IMPLEMENTATION_SPECIFIC_ERROR;

#[test]
fn a_replay_begins_at_the_start_a_time_or_a_position_and_goes_through_a_filter() {
    let node = Node::with_log(json!({}));
    let orders = [
        ("o/ann/1", "a"),
        ("o/bob/2", "b"),
        ("elsewhere", "c"),
        ("o/ann/1", "d"),
    ];
    node.client().pour(AtLeastOnce, orders);
    let pause = node
        .browse("#replay/log", None)
        .pop()
        .unwrap()
        .message
        .stored_at
        + Duration::from_millis(1);
    eventually(|| SystemTime::now() > pause);
    node.store("o/ann/3", &["e"]);
    let node = node.after_crash();
    let replayed = |filter, since: &str| {
        node.client()
            .replaying(filter, AtLeastOnce, since)
            .catch_up()
    };

    let all = replayed("#", "start");
    assert_eq!(texts(&all), ["a", "b", "d", "e"]);
    assert_eq!(texts(&replayed("o/+/1", "start")), ["a", "d"]);
    assert_eq!(
        texts(&replayed(
            "$native/o/a*/>",
            all[0].user_property(POSITION).unwrap()
        )),
        ["d", "e"]
    );
    assert_eq!(replayed("#", all[3].user_property(POSITION).unwrap()), []);
    assert_eq!(
        texts(&replayed("#", &Since::Time(pause).to_string())),
        ["e"]
    );
    assert_eq!(replayed("#", "0s"), []);
}

#[test]
fn a_replay_goes_on_into_live_traffic_with_no_gap_or_repeat() {
    const BURSTS: usize = 30;
    const BURST: usize = 100;
    let (node, bursts) = (&Node::with_log(json!({})), &AtomicUsize::new(0));
    let publishers = [(); SHARDS].map(|()| node.client());
    thread::scope(|scope| {
        for kind in 0..8 {
            let reader = node.client_with(&[Property::ReceiveMaximum([1000, 16][kind / 2 % 2])]);
            scope.spawn(move || {
                eventually(|| bursts.load(SeqCst) > kind * 8);
                let mut reader =
                    reader.replaying("o/#", [AtMostOnce, AtLeastOnce][kind % 2], "start");
                let (mut next, mut is_live) = ([0; SHARDS], false);
                while next != [BURSTS * BURST; SHARDS] || !is_live {
                    let message = reader.take(1).remove(0);
                    if message.topic == CAUGHT_UP {
                        is_live = true;
                        continue;
                    }
                    let next = &mut next[message.topic[2..].parse::<usize>().unwrap()];
                    assert_eq!(message.text(), next.to_string(), "kind {kind}");
                    assert_eq!(message.user_property(POSITION).is_none(), is_live);
                    *next += 1;
                }
                assert_eq!(reader.settle_queues(), []);
            });
        }
        for (part, mut publisher) in publishers.into_iter().enumerate() {
            scope.spawn(move || {
                for burst in 0..BURSTS {
                    let numbers = burst * BURST..(burst + 1) * BURST;
                    publisher.pour(
                        [AtMostOnce, AtLeastOnce][burst % 2],
                        numbers.map(|n| (format!("o/{part}"), n)),
                    );
                    bursts.fetch_add(1, SeqCst);
                }
            });
        }
    });
}

#[test]
fn a_replay_that_cannot_be_whole_is_refused_with_the_cause() {
    let node = Node::with_log(json!({}));
    for (filter, since, words) in [
        ("o/#", "1h", "its earliest point is 2"),
        ("o/#", "1999-01-01T00:00:00Z", "its earliest point is 2"),
        ("o/#", "18446744073709551615", "no message has position"),
        ("o/#", "yesterday", "yesterday"),
        ("other", "start", "no replay log"),
        ("$share/g/o/#", "start", "plain subscription"),
    ] {
        let mut client = node.client();
        client
            .ask_for(filter, (REPLAY, since))
            .refuses(REFUSED, words);
        node.store("o/1", &["live"]);
        assert_eq!(client.settle_queues(), []);
    }
    node.durable("gw")
        .ask_for("o/#", (REPLAY, "start"))
        .refuses(REFUSED, "clean session");
}

#[test]
fn a_log_is_bounded_by_age() {
    let node = Node::with_log(json!({"max_age": "50ms"}));
    node.store("o/1", &["a", "b"]);
    eventually(|| node.status("#replay/log").messages == 0);
    node.client()
        .ask_for("o/#", (REPLAY, "0"))
        .refuses(REFUSED, "or position 1;");
}

#[test]
fn a_log_is_bounded_by_size_and_a_reader_that_it_overtakes_is_told() {
    let node = Node::with_log(json!({"max_size": "16 KiB"}));
    let mut publisher = node.client();
    publisher.pour(AtLeastOnce, (0..10).map(|n| ("o/1", n)));
    let mut slow =
        node.client_with(&[Property::ReceiveMaximum(1)])
            .replaying("o/#", AtLeastOnce, "start");
    let first = slow.message();
    publisher.pour(AtLeastOnce, (10..2000).map(|n| ("o/1", n)));
    let status = node.status("#replay/log");
    assert!((15 << 10..=16 << 10).contains(&status.bytes), "{status:?}");
    slow.accept(&first);
    slow.ends_with(Reason::QUOTA_EXCEEDED, "had not reached");
    let kept = node
        .client()
        .replaying("o/#", AtMostOnce, "start")
        .catch_up();
    assert_eq!(
        texts(&kept),
        Vec::from_iter((2000 - status.messages..2000).map(|n| n.to_string()))
    );
}

#[test]
fn unsubscribing_or_subscribing_anew_ends_a_replay() {
    let node = Node::with_log(json!({}));
    node.store("o/1", &["a", "b", "c"]);
    for way in 0..3 {
        let mut reader = node.client_with(&[Property::ReceiveMaximum(1)]);
        reader.ask_for("o/#", (REPLAY, "start"));
        let first = reader.message();
        match way {
            0 => assert_eq!(reader.unsubscribe("o/#"), Reason::SUCCESS),
            1 => reader.subscribe_at("o/#", AtLeastOnce),
            _ => reader = reader.selecting("o/#", "1 = 1"),
        }
        reader.accept(&first);
        assert_eq!(reader.settle_queues(), [], "way {way}");
    }
}
