//! Who gets which message, in what order.

use std::collections::HashMap;

use serde_json::json;
use topicmesh_message::Property::{PartitionKey, Priority};
use topicmesh_spool::{FlowId, Outcome};

use crate::rig::{Rig, Taken, texts};

#[test]
fn credit_that_arrives_during_an_offer_does_not_go_to_a_lower_priority() {
    let mut rig = Rig::new();
    let queue = rig.queue(json!({"name": "q"}));
    let flow = rig.bind(queue);
    rig.send(queue, "low", &[Priority(1)]);
    rig.send(queue, "high", &[Priority(8)]);
    rig.takers.credit.push_back(false);
    rig.run();
    rig.leader.wake(queue);
    assert_eq!(texts(&rig.take(flow)), ["high", "low"]);
}

#[test]
fn a_flow_gets_no_more_than_its_credit_whatever_it_settles() {
    let mut rig = Rig::new();
    let queue = rig.queue(json!({"name": "q"}));
    let flow = rig.bind(queue);
    rig.leader.set_credit(flow, 1);
    ["a", "b", "c", "d"]
        .iter()
        .for_each(|text| rig.send(queue, text, &[]));
    let first = rig.take_one(flow);
    rig.settle(&first, Outcome::Accepted);
    assert_eq!(rig.take(flow), []);
    rig.leader.set_credit(flow, 2);
    assert_eq!(texts(&rig.take(flow)), ["b", "c"]);
}

#[test]
fn messages_without_a_key_spread_over_partitions_however_their_numbers_fall() {
    let mut rig = Rig::new();
    let queue = rig.queue(json!({"name": "q", "partitions": 2}));
    let other = rig.queue(json!({"name": "other"}));
    let flows = [rig.bind(queue), rig.bind(queue)];
    for _ in 0..200 {
        rig.send(queue, "", &[]);
        rig.send(other, "", &[]);
    }
    for flow in flows {
        assert!((70..=130).contains(&rig.take(flow).len()));
    }
}

#[test]
fn a_late_verdict_on_a_message_that_has_moved_on_is_ignored() {
    let mut rig = Rig::new();
    let queue = rig.queue(json!({"name": "q"}));
    let (first, second) = (rig.bind(queue), rig.bind(queue));
    rig.send(queue, "a", &[]);
    let stale = rig.take_one(first);
    rig.unbind(first);
    rig.take_one(second);
    rig.settle(&stale, Outcome::Accepted);
    assert_eq!(rig.status(queue).unacknowledged, 1);
}

/// Consumers come and go at random, and accept their messages in order.
#[test]
fn a_key_is_with_one_consumer_at_a_time_and_is_accepted_in_order() {
    const KEYS: usize = 12;
    for seed in 0..40_u64 {
        let mut steps =
            (0_u64..).map(|step| xxhash_rust::xxh3::xxh3_64_with_seed(&step.to_le_bytes(), seed));
        let mut below = |bound: usize| steps.next().unwrap() as usize % bound;
        let mut rig = Rig::new();
        let queue = rig.queue(json!({"name": "q", "partitions": 5, "max_unacknowledged": 4}));
        let mut consumers: Vec<(FlowId, Vec<Taken>)> = vec![(rig.bind(queue), Vec::new())];
        let (mut sent, mut accepted) = ([0; KEYS], [0; KEYS]);
        let parse = |taken: &Taken| -> (usize, usize) {
            let (key, number) = taken.text.split_once(' ').unwrap();
            (key.parse().unwrap(), number.parse().unwrap())
        };
        for step in 0..2000 {
            let (chosen, key) = (below(consumers.len()), below(KEYS));
            match if step < 400 { below(10) } else { 9 } {
                0 => consumers.push((rig.bind(queue), Vec::new())),
                1 if consumers.len() > 1 => rig.unbind(consumers.remove(chosen).0),
                2..=5 => {
                    let text = format!("{key} {}", sent[key]);
                    rig.send(queue, &text, &[PartitionKey(&key.to_string())]);
                    sent[key] += 1;
                }
                _ if consumers[chosen].1.is_empty() => {}
                _ => {
                    let taken = consumers[chosen].1.remove(0);
                    let (key, number) = parse(&taken);
                    assert_eq!(number, accepted[key], "seed {seed}");
                    accepted[key] += 1;
                    rig.settle(&taken, Outcome::Accepted);
                }
            }
            let mut holders = HashMap::new();
            for (flow, held) in &mut consumers {
                held.extend(rig.take(*flow));
                for taken in held {
                    assert_eq!(
                        holders.entry(parse(taken).0).or_insert(*flow),
                        flow,
                        "seed {seed}"
                    );
                }
            }
        }
        assert_eq!(accepted, sent, "seed {seed}");
    }
}
