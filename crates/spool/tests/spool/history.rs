//! Caches and replay logs against the clock and their bounds.

use std::time::{Duration, UNIX_EPOCH};

use bumpalo::Bump;
use serde_json::{Value, json};
use topicmesh_message::{Message, Mode, Property, Retention, VpnId};
use topicmesh_resource::{Definitions, Resources, Since, Source};
use topicmesh_spool::{Cursor, Enqueued, Progress, Refused, Unreplayable, decode_content};
use topicmesh_topic::Filter;

use crate::rig::{BUDGET, Rig, message};

const VPN: VpnId = VpnId::DEFAULT;
const A_SECOND: [Property<'_>; 1] = [Property::TimeToLive(Duration::from_secs(1))];

impl Rig {
    pub fn with(resources: Value) -> Self {
        let mut rig = Self::new();
        rig.define(resources);
        rig
    }

    /// Replaces the caches and replay logs.
    pub fn define(&mut self, resources: Value) {
        let resources: Resources = serde_json::from_value(resources).unwrap();
        let definitions = Definitions {
            caches: resources
                .caches
                .into_iter()
                .map(|it| (it, Source::Api))
                .collect(),
            replays: resources
                .replays
                .into_iter()
                .map(|it| (it, Source::Api))
                .collect(),
            ..Definitions::default()
        };
        self.leader.define(definitions.into());
    }

    /// Stores a message on the queues whose subscriptions attract it.
    pub fn route(&mut self, message: &Message<'_>) -> Result<Enqueued, Refused> {
        let queues = self.leader.state.queues();
        let attracted = queues.filter(|(_, queue)| {
            queue
                .settings
                .subscriptions
                .iter()
                .any(|it| it.filter.matches(message.topic))
        });
        let mut targets: Vec<_> = attracted.map(|(id, _)| id).collect();
        targets.sort_unstable();
        self.enqueue(message, &targets)
    }

    #[track_caller]
    pub fn put(&mut self, topic: &str, text: &str) {
        self.route(&message(topic, text)).unwrap();
    }

    #[track_caller]
    pub fn retain(&mut self, topic: &str, text: &str) {
        self.route(&Message {
            retention: Retention::Asked,
            ..message(topic, text)
        })
        .unwrap();
    }

    /// Adds to `texts` what one step yields.
    pub fn step(
        &mut self,
        cursor: &mut Cursor,
        mut budget: usize,
        texts: &mut Vec<String>,
    ) -> Progress {
        let progress = self
            .leader
            .advance(cursor, &mut self.log, &mut budget, |_, stored| {
                let arena = Bump::new();
                texts.push(
                    str::from_utf8(decode_content(stored.content, &arena)?.payload)
                        .unwrap()
                        .into(),
                );
                Ok(true)
            });
        progress.unwrap()
    }

    #[track_caller]
    pub fn read(&mut self, mut cursor: Cursor, budget: usize) -> Vec<String> {
        let mut texts = Vec::new();
        loop {
            match self.step(&mut cursor, budget, &mut texts) {
                Progress::Paused => {}
                Progress::Done => return texts,
                Progress::Overtaken => panic!("overtaken after {texts:?}"),
            }
        }
    }

    /// How many messages are on disk.
    pub fn stored(&self) -> usize {
        self.leader.state.locations().count()
    }

    fn values(&mut self) -> Vec<String> {
        self.read(self.leader.last_values(VPN, all()), BUDGET)
    }

    fn begin_replay(&mut self, since: Since) -> Result<Cursor, Unreplayable> {
        self.leader
            .replay(VPN, all(), since, &mut self.log)
            .unwrap()
    }

    #[track_caller]
    fn replayed(&mut self, since: Since) -> Vec<String> {
        let cursor = self.begin_replay(since).unwrap();
        self.read(cursor, BUDGET)
    }
}

fn all() -> Filter<'static> {
    Filter::native(">").unwrap()
}

const RESTARTS: [fn(Rig) -> Rig; 3] = [|rig| rig, Rig::restarted, Rig::checkpointed];

#[test]
fn a_value_lasts_for_the_ttl_from_its_last_update() {
    for restart in RESTARTS {
        let mut rig = Rig::with(json!({"cache": [{"topics": [">"], "ttl": "10s"}]}));
        rig.put("a", "a1");
        rig.put("b", "b1");
        rig.advance(6000);
        rig.put("a", "a2");
        let mut rig = restart(rig);
        rig.advance(4000);
        assert_eq!(rig.values(), ["b1", "a2"]);
        rig.advance(1);
        assert_eq!((rig.values(), rig.stored()), (vec!["a2".into()], 1));
        rig.advance(6000);
        assert_eq!(
            (
                rig.leader.state.has_values(VPN),
                rig.stored(),
                rig.leader.next_timer()
            ),
            (false, 0, None)
        );
    }
}

#[test]
fn an_older_value_never_stands_in_for_one_that_has_expired() {
    let mut rig = Rig::with(json!({"cache": [{"topics": [">"], "depth": 3}]}));
    rig.put("a", "old");
    rig.put("b", "other");
    rig.route(&Message {
        properties: &A_SECOND,
        ..message("a", "brief")
    })
    .unwrap();
    assert_eq!(rig.values(), ["old", "other", "brief"]);
    // No round has had the chance to remove it.
    rig.leader.now += 1001;
    assert_eq!(rig.values(), ["other"]);
    assert_eq!(rig.leader.cached(VPN, "a", &mut rig.log).unwrap(), []);
    rig.run();
    assert_eq!(rig.restarted().stored(), 1);
}

#[test]
fn a_new_ttl_applies_to_the_values_that_are_there() {
    let mut rig = Rig::with(json!({"cache": [{"topics": [">"]}]}));
    rig.put("a", "a");
    rig.advance(5000);
    rig.define(json!({"cache": [{"topics": [">"], "ttl": "1s"}]}));
    rig.run();
    assert_eq!(rig.stored(), 0);
}

#[test]
fn a_direct_message_that_a_full_disk_misses_takes_the_old_value_with_it() {
    let mut rig = Rig::with(json!({"cache": [{"topics": [">"]}]}));
    rig.put("a", "old");
    rig.log.is_full = true;
    assert_eq!(rig.route(&message("a", "refused")), Err(Refused::DiskFull));
    assert_eq!(rig.values(), ["old"]);
    rig.route(&Message {
        mode: Mode::Direct,
        ..message("a", "new")
    })
    .unwrap();
    assert_eq!(rig.restarted().values(), [""; 0]);
}

#[test]
fn overwriting_and_deleting_leave_nothing_behind() {
    let mut rig = Rig::with(json!({"cache": [{"topics": [">"], "ttl": "1h"}]}));
    rig.put("hot", "0");
    let before = rig.checkpoint().len();
    for n in 0..20_000 {
        rig.put(&format!("order/{n}"), "placed");
        rig.put("hot", "1");
    }
    (0..20_000).for_each(|n| rig.retain(&format!("order/{n}"), ""));
    // Only the numbers in it have grown longer.
    assert!(rig.checkpoint().len() < before + 32);
    assert_eq!(rig.values(), ["1"]);
}

#[test]
fn removing_a_cache_takes_its_topics_and_leaves_the_others() {
    for restart in RESTARTS {
        let mut rig = Rig::new();
        rig.retain("a/0", "retained before there was a cache");
        rig.define(json!({"cache": [{"topics": ["a/>"], "depth": 2}]}));
        for n in 0..300 {
            rig.put(&format!("a/{n}"), "cached");
            rig.retain(&format!("b/{n}"), "retained");
        }
        rig.define(json!({}));
        let mut rig = restart(rig);
        assert_eq!(
            (rig.values(), rig.stored()),
            (vec!["retained".into(); 300], 300)
        );
    }
}

#[test]
fn a_log_keeps_the_newest_messages_that_fit() {
    for restart in RESTARTS {
        let mut rig =
            Rig::with(json!({"replay": [{"name": "log", "topics": [">"], "max_size": 4096}]}));
        let texts = Vec::from_iter((0..1000).map(|n| format!("{n:04}")));
        texts.iter().for_each(|text| rig.put("t", text));
        let mut rig = restart(rig);
        rig.run();
        let log = rig.leader.state.queue_named(VPN, "#replay/log").unwrap();
        assert!((3900..=4096).contains(&rig.leader.state.queue(log).unwrap().bytes()));
        let kept = rig.replayed(Since::Start);
        assert!(texts.ends_with(&kept) && rig.stored() == kept.len());

        let mut rig = restart(rig);
        let earliest = 999 - kept.len() as u64;
        let refusal = rig
            .begin_replay(Since::After(earliest - 1))
            .err()
            .unwrap()
            .to_string();
        assert!(
            refusal.contains(&format!("position {earliest};")),
            "{refusal}"
        );
        assert_eq!(rig.replayed(Since::After(earliest)), kept);
    }
}

#[test]
fn a_log_drops_what_is_older_than_its_age_and_names_its_earliest_time() {
    for restart in RESTARTS {
        let mut rig = Rig::with(json!({"replay": [{"topics": [">"], "max_age": "10s"}]}));
        let start = rig.leader.now;
        let at = |millis| Since::Time(UNIX_EPOCH + Duration::from_millis(start + millis));
        for text in ["0s", "4s", "8s"] {
            rig.put("t", text);
            rig = restart(rig);
            rig.advance(4000);
        }
        assert_eq!(
            (rig.replayed(Since::Start), rig.stored()),
            (vec!["4s".into(), "8s".into()], 2)
        );
        let refusal = rig.begin_replay(at(0)).err().unwrap().to_string();
        assert!(refusal.contains(&at(1).to_string()), "{refusal}");
        assert_eq!(rig.replayed(at(1)), ["4s", "8s"]);
        assert_eq!(rig.replayed(at(4000)), ["4s", "8s"]);
        assert_eq!(rig.replayed(at(4001)), ["8s"]);
        assert_eq!(rig.replayed(Since::Age(Duration::from_secs(5))), ["8s"]);
        assert_eq!(rig.replayed(at(99_000)), [""; 0]);
        rig.advance(7000);
        assert_eq!((rig.stored(), rig.leader.next_timer()), (0, None));
    }
}

#[test]
fn a_replay_skips_what_has_expired_and_merges_logs_without_a_repeat() {
    let mut rig = Rig::with(json!({"replay": [{"topics": ["a/>"]}, {"topics": ["*/x"]}]}));
    for topic in ["a/y", "b/x", "a/x", "b/y", "a/z"] {
        rig.put(topic, topic);
        rig.route(&Message {
            properties: &A_SECOND,
            ..message(topic, "brief")
        })
        .unwrap();
    }
    rig.advance(1001);
    assert_eq!(rig.replayed(Since::Start), ["a/y", "b/x", "a/x", "a/z"]);
}

#[test]
fn trimming_overtakes_only_a_reader_whose_place_it_takes() {
    let mut rig = Rig::with(json!({"replay": [{"topics": [">"], "max_age": "10s"}]}));
    (0..3).for_each(|_| rig.put("t", "old"));
    let [mut unbegun, mut behind, mut ahead] =
        [(); 3].map(|()| rig.begin_replay(Since::Start).unwrap());
    rig.step(&mut behind, 1, &mut Vec::new());
    rig.step(&mut ahead, BUDGET, &mut Vec::new());
    rig.advance(6000);
    rig.put("t", "new");
    rig.advance(6000);
    let mut texts = Vec::new();
    let progress =
        [&mut unbegun, &mut behind, &mut ahead].map(|it| rig.step(it, BUDGET, &mut texts));
    assert_eq!(
        progress,
        [Progress::Done, Progress::Overtaken, Progress::Done]
    );
    assert_eq!(texts, ["new", "new"]);
}
