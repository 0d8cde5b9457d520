//! Random puts and deletes, against a map.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;
use topicmesh_message::VpnId;
use topicmesh_spool::Progress;
use topicmesh_topic::{Filter, Topic};

use crate::rig::Rig;

const VPN: VpnId = VpnId::DEFAULT;
/// They sort on both sides of the slash, and begin one another.
const WORDS: [&str; 14] = [
    "a",
    "a-b",
    "a0",
    "ab",
    "",
    "$x",
    "#y",
    "b",
    "é",
    "ê",
    "日本",
    "*",
    "a b",
    "\u{10fffd}",
];

/// Each topic's values, oldest first. A value is the number of the step that put it.
#[derive(Default)]
struct Model {
    values: BTreeMap<String, Vec<usize>>,
    depth: usize,
    steps: usize,
}

#[test]
fn the_cache_agrees_with_a_map_through_checkpoints_and_the_log() {
    for seed in 0..3 {
        let (rng, mut rig, mut model) = (&mut Rng::with_seed(seed), Rig::new(), Model::default());
        let mut most = 0;
        // It grows until leaves split, and shrinks until they join.
        for deletes in [10, 10, 10, 60, 100, 100, 20, 100, 100] {
            model.depth = [1, 1, 2, 5, 200][rng.usize(..5)];
            rig.define(json!({"cache": [{"topics": [">"], "depth": model.depth}]}));
            for _ in 0..700 {
                model.change(&mut rig, rng, deletes);
            }
            most = most.max(model.values.len());
            rig = match rng.u8(..3) {
                0 => rig.checkpointed(),
                1 => rig.restarted(),
                _ => rig,
            };
            assert_eq!(
                rig.stored(),
                model.values.values().flatten().count(),
                "seed {seed}"
            );
            for _ in 0..30 {
                model.compare(&mut rig, rng, seed);
            }
        }
        assert!(
            most > 500 && model.values.is_empty(),
            "{most} {}",
            model.values.len()
        );
    }
}

#[test]
fn a_snapshot_has_every_topic_that_stays_put_and_no_value_that_has_been_replaced() {
    for seed in 0..8 {
        let (rng, mut rig) = (
            &mut Rng::with_seed(seed),
            Rig::with(json!({"cache": [{"topics": [">"]}]})),
        );
        let mut model = Model {
            depth: 1,
            ..Model::default()
        };
        (0..1000).for_each(|_| model.change(&mut rig, rng, 0));
        let (filter, live_from) = (Filter::native(">").unwrap(), model.steps);
        let (mut cursor, mut seen) = (rig.leader.last_values(VPN, filter.clone()), Vec::new());
        let mut is_done = false;
        while !is_done {
            (0..rng.u8(..8)).for_each(|_| model.change(&mut rig, rng, 50));
            let mut texts = Vec::new();
            is_done = rig.step(&mut cursor, 800, &mut texts) == Progress::Done;
            let current = model.matching(&filter);
            for value in texts.iter().map(|text| text.parse().unwrap()) {
                assert!(
                    value < live_from && current.contains(&value) && !seen.contains(&value),
                    "seed {seed}"
                );
                seen.push(value);
            }
        }
        let missed = model
            .matching(&filter)
            .into_iter()
            .find(|it| *it < live_from && !seen.contains(it));
        assert_eq!(missed, None, "seed {seed}");
    }
}

impl Model {
    fn change(&mut self, rig: &mut Rig, rng: &mut Rng, deletes_in_100: u8) {
        if rng.u8(..100) < deletes_in_100 {
            let known = self.values.keys().nth(rng.usize(..=self.values.len()));
            let topic = known.cloned().unwrap_or_else(|| topic(rng));
            self.values.remove(&topic);
            return rig.retain(&topic, "");
        }
        let topic = if rng.u8(..4) == 0 {
            "a/a".into()
        } else {
            topic(rng)
        };
        rig.retain(&topic, &self.steps.to_string());
        // The cache's `>` leaves reserved topics to the retained messages.
        let depth = if topic.starts_with(['$', '#']) {
            1
        } else {
            self.depth
        };
        let values = self.values.entry(topic).or_default();
        values.push(self.steps);
        values.drain(..values.len().saturating_sub(depth));
        self.steps += 1;
    }

    /// In order of topic.
    fn matching(&self, filter: &Filter<'_>) -> Vec<usize> {
        let found = self
            .values
            .iter()
            .filter(|(topic, _)| filter.matches(Topic::new(topic).unwrap()));
        found.flat_map(|(_, values)| values.clone()).collect()
    }

    fn compare(&self, rig: &mut Rig, rng: &mut Rng, seed: u64) {
        let filter = filter(rng);
        let mut due = self.matching(&filter);
        let (mut listed, mut next) = (Vec::<usize>::new(), Some(Vec::new()));
        while let Some(from) = next {
            let topics;
            (topics, next) = rig.leader.cached_topics(VPN, &filter, from);
            for topic in topics {
                let values = rig.leader.cached(VPN, &topic, &mut rig.log).unwrap();
                listed.extend(values.iter().map(|it| {
                    str::from_utf8(&it.payload)
                        .unwrap()
                        .parse::<usize>()
                        .unwrap()
                }));
            }
        }
        assert_eq!(listed, due, "{filter}, seed {seed}");
        assert!(
            due.is_empty() || rig.leader.may_have_values(VPN, &filter),
            "{filter}, seed {seed}"
        );

        due.sort_unstable();
        let snapshot = rig.read(
            rig.leader.last_values(VPN, filter.clone()),
            1 << rng.u8(..16),
        );
        assert_eq!(
            snapshot,
            Vec::from_iter(due.iter().map(usize::to_string)),
            "{filter}, seed {seed}"
        );
    }
}

fn word(rng: &mut Rng) -> &'static str {
    WORDS[rng.usize(..WORDS.len())]
}

fn topic(rng: &mut Rng) -> String {
    let text = Vec::from_iter((0..rng.usize(1..5)).map(|_| word(rng))).join("/");
    if text.is_empty() { topic(rng) } else { text }
}

fn filter(rng: &mut Rng) -> Filter<'static> {
    let is_mqtt = rng.u8(..3) == 0;
    let (any, rest) = if is_mqtt { ("+", "#") } else { ("*", ">") };
    let level = |_| match rng.u8(..5) {
        0 | 1 => any.to_owned(),
        2 => format!("{}*", word(rng)),
        _ => word(rng).into(),
    };
    let mut levels = Vec::from_iter((0..3).map(level));
    levels.truncate(rng.usize(..=3));
    levels.extend(rng.bool().then(|| rest.into()));
    let text = levels.join("/");
    let parsed = if is_mqtt {
        Filter::mqtt(&text)
    } else {
        Filter::native(&text)
    };
    parsed.map_or_else(|_| filter(rng), Filter::into_owned)
}
