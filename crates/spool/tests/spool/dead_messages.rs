//! Moves to and from dead message queues, when space or power fails.

use std::time::Duration;

use serde_json::json;
use topicmesh_message::Property::TimeToLive;
use topicmesh_resource::Redriven;
use topicmesh_spool::{Outcome, QueueId};

use crate::rig::{Rig, texts};

/// A queue whose messages die at their first failure, and its dead message queue.
fn pair(rig: &mut Rig) -> (QueueId, QueueId) {
    let queue = json!({"name": "q", "max_redeliveries": 0, "dead_message_queue": "dead"});
    (rig.queue(queue), rig.queue(json!({"name": "dead"})))
}

#[test]
fn after_a_crash_at_any_entry_each_message_is_in_exactly_one_queue() {
    let mut rig = Rig::new();
    let (queue, dead) = pair(&mut rig);
    ["a", "b", "c"]
        .iter()
        .for_each(|text| rig.send(queue, text, &[]));
    let flow = rig.bind(queue);
    let taken = rig.take(flow);
    let stored = rig.log.entries.len();
    for (taken, outcome) in taken.iter().zip([Outcome::Rejected, Outcome::Failed]) {
        rig.settle(taken, outcome);
        rig.commit();
    }
    rig.unbind(flow);
    rig.run();
    assert_eq!(rig.redrive(dead).moved, 3);

    for end in stored..=rig.log.entries.len() {
        let mut rig = Rig::recovered(&rig.log.entries[..end], rig.leader.now);
        let flows = [rig.bind(queue), rig.bind(dead)];
        let found = flows.map(|flow| rig.take(flow)).concat();
        let mut found = texts(&found);
        found.sort_unstable();
        assert_eq!(found, ["a", "b", "c"], "after {end} entries");
    }
}

#[test]
fn on_a_full_disk_a_dead_message_is_set_aside_and_the_rest_flow() {
    let mut rig = Rig::new();
    let (queue, dead) = pair(&mut rig);
    ["a", "b"]
        .iter()
        .for_each(|text| rig.send(queue, text, &[]));
    rig.log.is_full = true;
    let flow = rig.bind(queue);
    let taken = rig.take(flow);
    rig.settle(&taken[0], Outcome::Rejected);

    let mut rig = rig.restarted();
    assert_eq!(
        (rig.status(queue).set_aside, rig.status(dead).messages),
        (1, 0)
    );
    let flow = rig.bind(queue);
    assert_eq!(texts(&rig.take(flow)), ["b"]);
    assert_eq!(rig.redrive(queue), Redriven { moved: 1, left: 0 });
    assert_eq!(texts(&rig.take(flow)), ["a"]);
}

#[test]
fn a_consumer_that_leaves_with_many_large_messages_makes_no_huge_entry() {
    let mut rig = Rig::new();
    let (queue, dead) = pair(&mut rig);
    let payloads: Vec<_> = ('a'..='x')
        .map(|letter| letter.to_string().repeat(1 << 20))
        .collect();
    payloads.iter().for_each(|text| rig.send(queue, text, &[]));
    let flow = rig.bind(queue);
    assert_eq!(rig.take(flow).len(), payloads.len());
    let stored = rig.log.entries.len();
    rig.unbind(flow);

    let flow = rig.bind(dead);
    assert!(texts(&rig.take(flow)) == payloads, "all move, in order");
    assert_eq!(rig.status(queue).messages, 0);
    assert!(
        rig.log.entries[stored..]
            .iter()
            .all(|entry| entry.len() < 10 << 20)
    );
}

#[test]
fn a_redriven_message_starts_its_time_to_live_afresh() {
    let mut rig = Rig::new();
    let (queue, dead) = pair(&mut rig);
    let ttl = TimeToLive(Duration::from_secs(1));
    rig.send(queue, "a", &[ttl]);
    rig.advance(1001);
    rig.advance(3_600_000);
    assert_eq!(rig.redrive(dead).moved, 1);
    rig.advance(1000);
    assert_eq!(rig.status(queue).messages, 1);
    rig.advance(1);
    assert_eq!(rig.status(dead).messages, 1);
}
