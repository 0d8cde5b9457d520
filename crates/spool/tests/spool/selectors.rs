//! Selective consumers, and what they cost.

use serde_json::json;
use topicmesh_message::Property::User;
use topicmesh_spool::Outcome;

use crate::rig::{Rig, texts};

const BACKLOG: usize = 20_000;

#[test]
fn a_match_behind_a_backlog_arrives_and_nothing_is_read_twice() {
    let mut rig = Rig::new();
    let queue = rig.queue(json!({"name": "q", "access": "non-exclusive"}));
    (0..BACKLOG).for_each(|_| rig.send(queue, "hay", &[User("kind", "hay")]));
    rig.send(queue, "needle", &[User("kind", "needle")]);
    let mut rig = rig.restarted();

    let flow = rig.select(queue, "kind = 'needle'");
    rig.select(queue, "kind = 'needle'");
    let other = rig.queue(json!({"name": "other"}));
    rig.bind(other);
    rig.send(other, "", &[]);
    rig.commit();
    rig.round();
    rig.round();
    assert_eq!(rig.status(other).unacknowledged, 1);
    assert!(
        rig.log.reads < BACKLOG / 10,
        "it did not wait for the search"
    );
    assert_eq!(texts(&rig.take(flow)), ["needle"]);
    assert_eq!(rig.log.reads, BACKLOG + 2);

    for _ in 0..100 {
        rig.send(queue, "hay", &[]);
        rig.run();
    }
    assert_eq!(rig.log.reads, BACKLOG + 102);
}

#[test]
fn a_message_that_comes_back_reaches_a_selector_that_had_passed_it() {
    let mut rig = Rig::new();
    let queue = rig.queue(json!({"name": "q", "access": "non-exclusive"}));
    let fresh = rig.select(queue, "JMSXDeliveryCount = 1");
    let retries = rig.select(queue, "JMSXDeliveryCount > 1");
    rig.send(queue, "a", &[]);
    let first = rig.take_one(fresh);
    assert_eq!(rig.take(retries), []);
    rig.settle(&first, Outcome::Failed);
    assert_eq!(rig.take_one(retries).id, first.id);
    assert_eq!(rig.take(fresh), []);
}

#[test]
fn overlapping_selectors_never_share_a_message_and_one_leaving_disturbs_no_other() {
    let mut rig = Rig::new();
    let queue = rig.queue(json!({"name": "q", "access": "non-exclusive"}));
    let red = rig.select(queue, "colour = 'red'");
    rig.send(queue, "red", &[User("colour", "red")]);
    rig.take_one(red);
    let any = rig.select(queue, "colour IS NOT NULL");
    let plain = rig.select(queue, "colour IS NULL");
    assert_eq!(rig.take(any), []);
    rig.unbind(red);
    rig.send(queue, "plain", &[]);
    assert_eq!(texts(&rig.take(any)), ["red"]);
    assert_eq!(texts(&rig.take(plain)), ["plain"]);
}
