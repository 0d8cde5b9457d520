//! Times to live, delays and back-off, to the millisecond.

use std::time::Duration;

use serde_json::json;
use topicmesh_message::Property::{self, Delay, TimeToLive};
use topicmesh_spool::{Command, Outcome};

use crate::rig::{BUDGET, Rig, texts};

fn lives(seconds: u64) -> [Property<'static>; 1] {
    [TimeToLive(Duration::from_secs(seconds))]
}

fn waits(seconds: u64) -> [Property<'static>; 1] {
    [Delay(Duration::from_secs(seconds))]
}

#[test]
fn the_earlier_of_a_messages_and_its_queues_ttl_ends_it_with_nobody_reading() {
    let mut rig = Rig::new();
    let queue = rig.queue(json!({"name": "q", "max_ttl": "10s"}));
    rig.send(queue, "long", &lives(60));
    rig.send(queue, "short", &lives(2));
    rig.send(queue, "plain", &[]);
    for (millis, left) in [(2000, 3), (1, 2), (7999, 2), (1, 0)] {
        rig.advance(millis);
        assert_eq!(rig.status(queue).messages, left);
    }
    assert_eq!(rig.status(queue).expired, 3);
    assert_eq!(rig.leader.next_timer(), None);
}

#[test]
fn an_expired_message_is_not_delivered_even_before_it_is_swept() {
    let mut rig = Rig::new();
    let queue = rig.queue(json!({"name": "q", "max_ttl": "1s"}));
    rig.send(queue, "first", &[]);
    rig.advance(100);
    rig.send(queue, "second", &[]);
    rig.advance(901);
    rig.advance(100);
    assert_eq!(rig.status(queue).messages, 1);
    let flow = rig.bind(queue);
    assert_eq!(rig.take(flow), []);
    assert_eq!(rig.status(queue).expired, 2);
}

#[test]
fn a_message_does_not_expire_while_a_consumer_holds_it() {
    let mut rig = Rig::new();
    let queue = rig.queue(json!({"name": "q", "max_ttl": "1s"}));
    let flow = rig.bind(queue);
    rig.send(queue, "a", &[]);
    rig.take_one(flow);
    rig.advance(60_000);
    assert_eq!(rig.status(queue).messages, 1);
    rig.unbind(flow);
    rig.advance(1000);
    assert_eq!(rig.status(queue).expired, 1);
}

#[test]
fn a_new_max_ttl_applies_to_what_is_stored_a_little_at_a_time() {
    let mut rig = Rig::new();
    let queue = rig.queue(json!({"name": "q"}));
    (0..1024).for_each(|_| rig.send(queue, "", &[]));
    rig.advance(5000);
    rig.queue(json!({"name": "q", "max_ttl": "10s"}));
    rig.round();
    assert_eq!(rig.log.reads, 256, "one stretch is already over the budget");
    rig.advance(5000);
    assert_eq!(rig.status(queue).messages, 1024);
    rig.advance(1);
    assert_eq!(rig.status(queue).messages, 0);
}

#[test]
fn large_messages_that_expire_one_by_one_are_read_once_each() {
    let mut rig = Rig::new();
    let queue = rig.queue(json!({"name": "q", "max_ttl": "100s"}));
    for _ in 0..100 {
        rig.send(queue, &"x".repeat(BUDGET), &[]);
        rig.advance(1000);
    }
    rig.leader.now += 1;
    rig.round();
    assert_eq!(rig.log.reads, 1, "one is already over the budget");
    (0..100).for_each(|_| rig.advance(1000));
    assert_eq!((rig.status(queue).expired, rig.log.reads), (100, 100));
}

#[test]
fn a_delayed_message_waits_while_later_ones_pass() {
    let mut rig = Rig::new();
    let queue = rig.queue(json!({"name": "q"}));
    let flow = rig.bind(queue);
    rig.send(queue, "slow", &waits(5));
    rig.send(queue, "quick", &waits(1));
    rig.send(queue, "now", &[]);
    for (millis, due) in [
        (999, &["now"][..]),
        (1, &["quick"]),
        (3999, &[]),
        (1, &["slow"]),
    ] {
        rig.advance(millis);
        assert_eq!(texts(&rig.take(flow)), due);
    }
}

#[test]
fn a_queues_delay_holds_every_message_from_its_arrival() {
    let mut rig = Rig::new();
    let queue = rig.queue(json!({"name": "q", "delivery_delay": "2s"}));
    let flow = rig.bind(queue);
    rig.send(queue, "a", &[]);
    rig.advance(500);
    rig.send(queue, "b", &waits(1));
    for (millis, due) in [(1499, &[][..]), (1, &["a"]), (499, &[]), (1, &["b"])] {
        rig.advance(millis);
        assert_eq!(texts(&rig.take(flow)), due);
    }
}

#[test]
fn delays_and_times_to_live_run_on_across_a_restart() {
    let mut rig = Rig::new();
    let queue =
        rig.queue(json!({"name": "q", "redelivery_delay": "8s", "access": "non-exclusive"}));
    let flow = rig.bind(queue);
    rig.send(queue, "failed", &[]);
    let failed = rig.take_one(flow);
    rig.settle(&failed, Outcome::Failed);
    rig.send(queue, "delayed", &waits(5));
    rig.advance(1000);
    rig.send(queue, "brief", &lives(1));

    let mut rig = rig.restarted();
    rig.advance(3999);
    assert_eq!(rig.status(queue).expired, 1);
    let flow = rig.bind(queue);
    assert_eq!(rig.take(flow), []);
    rig.advance(1);
    assert_eq!(rig.take_one(flow).text, "delayed");
    rig.advance(3000);
    assert_eq!(rig.take_one(flow).failures, 1);
}

#[test]
fn the_wait_before_a_redelivery_doubles_up_to_its_cap() {
    let mut rig = Rig::new();
    let queue =
        rig.queue(json!({"name": "q", "redelivery_delay": "1s", "max_redelivery_delay": "5s"}));
    let flow = rig.bind(queue);
    rig.send(queue, "a", &[]);
    let waits = [1000, 2000, 4000].into_iter().chain([5000; 40]);
    for (failures, wait) in (0..).zip(waits) {
        let taken = rig.take_one(flow);
        assert_eq!(taken.failures, failures);
        rig.settle(&taken, Outcome::Failed);
        rig.advance(wait - 1);
        assert_eq!(rig.take(flow), []);
        rig.advance(1);
    }
}

#[test]
fn back_off_holds_up_later_messages_only_where_order_is_promised() {
    for (settings, passes) in [
        (json!({"name": "q", "redelivery_delay": "1s"}), false),
        (
            json!({"name": "q", "redelivery_delay": "1s", "partitions": 1}),
            false,
        ),
        (
            json!({"name": "q", "redelivery_delay": "1s", "access": "non-exclusive"}),
            true,
        ),
    ] {
        let mut rig = Rig::new();
        let queue = rig.queue(settings);
        let flow = rig.bind(queue);
        rig.send(queue, "a", &[]);
        let first = rig.take_one(flow);
        rig.settle(&first, Outcome::Failed);
        rig.send(queue, "b", &[]);
        rig.advance(1000);
        assert_eq!(
            texts(&rig.take(flow)),
            if passes { ["b", "a"] } else { ["a", "b"] }
        );
    }
}

#[test]
fn holds_outlive_neither_their_queue_nor_a_stream_of_purges() {
    let mut rig = Rig::new();
    let queue = rig.queue(json!({"name": "q"}));
    let flow = rig.bind(queue);
    for _ in 0..10 {
        rig.send(queue, "purged", &waits(1));
        rig.run();
        rig.leader.state.execute(Command::Purge { queue });
    }
    rig.send(queue, "kept", &waits(2));
    rig.send(queue, "far", &waits(u32::MAX.into()));
    rig.advance(2000);
    assert_eq!(texts(&rig.take(flow)), ["kept"]);
    rig.leader.delete_queue(queue);
    assert_eq!(rig.leader.next_timer(), None);
}
