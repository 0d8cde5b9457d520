//! Clients that go on through every fault, and write down what they see.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use fastrand::Rng;
use topicmesh_mqtt::QoS::{self, AtLeastOnce, ExactlyOnce};
use topicmesh_mqtt::Version::{self, V3, V5};

use super::history::{ARCHIVE, Acknowledgement, History, WORK};
use super::worker::Worker;
use crate::crashes::consumer::Consumer;
use crate::crashes::link::Identity;
use crate::crashes::publisher::Publisher;
use crate::process::{PATIENCE, eventually};

pub const QUEUES: &str = r#"
[[queue]]
name = "work"
subscriptions = ["load/>"]

[[queue]]
name = "archive"
subscriptions = ["load/>"]

[[queue]]
name = "receipts"
last_value = true
"#;
/// Each has a publisher. Three keep to one member, so that a member that is cut off is put to the test.
pub const TOPICS: [(&str, Version, QoS, Option<usize>); 6] = [
    ("load/a", V5, AtLeastOnce, Some(0)),
    ("load/b", V5, AtLeastOnce, Some(1)),
    ("load/c", V5, AtLeastOnce, Some(2)),
    ("load/plain", V5, AtLeastOnce, None),
    ("load/exact", V5, ExactlyOnce, None),
    ("load/exact-old", V3, ExactlyOnce, None),
];
/// Between two messages of a publisher. A flood would only fill the disk.
const PACE: Duration = Duration::from_millis(20);
/// After this long without an answer, a client connects again.
const SILENCE: Duration = Duration::from_secs(2);

pub struct Fleet {
    shared: Arc<Shared>,
    publishers: Vec<JoinHandle<Publisher>>,
    subscribers: Vec<JoinHandle<Consumer>>,
    workers: Vec<JoinHandle<Worker>>,
}

struct Shared {
    members: [SocketAddr; 3],
    history: Mutex<History>,
    is_over: AtomicBool,
}

impl Fleet {
    pub fn start(members: [SocketAddr; 3], random: &mut Rng) -> Self {
        let exact = TOPICS.iter().filter(|it| it.2 == ExactlyOnce);
        let shared = Arc::new(Shared {
            members,
            history: Mutex::new(History {
                exact: exact.map(|it| it.0).collect(),
                ..History::default()
            }),
            is_over: AtomicBool::new(false),
        });
        // These check their stored sessions as they read.
        let subscribers = [("exact", V5), ("exact-old", V3)].map(|(name, version)| {
            let mut consumer = Consumer::new(hasty(name, version), "load/#", ExactlyOnce);
            for (topic, _, qos, _) in TOPICS {
                consumer.expect(topic, qos < ExactlyOnce);
            }
            eventually(|| consumer.subscribe(members[0]));
            shared.keep(consumer, None, random, |consumer, shared, member, _| {
                consumer.run(shared.members[member], &AtomicU64::new(0))
            })
        });
        let workers = [("ann", false), ("bob", false), ("cy", true)].map(|(name, is_clean)| {
            let (mut identity, queue) = (hasty(name, V5), WORK);
            identity.is_clean = is_clean;
            shared.keep(Worker { identity, queue }, None, random, work)
        });
        let publishers = TOPICS.map(|(topic, version, qos, home)| {
            let publisher = Publisher::new(hasty(topic, version), topic, qos);
            shared.keep(publisher, home, random, publish)
        });
        Self {
            shared,
            publishers: publishers.into(),
            subscribers: subscribers.into(),
            workers: workers.into(),
        }
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        self.shared.history.lock().unwrap()
    }

    /// Waits for the first acknowledgement of a message that is sent after `since`.
    #[track_caller]
    pub fn next_acknowledgement(&self, since: Instant) -> Instant {
        eventually(|| {
            let history = self.history();
            let fresh = sent_after(&history, since).map(|it| it.at);
            fresh.min().ok_or("nothing is acknowledged")
        })
    }

    /// Waits until every publisher has been served, and a worker too.
    #[track_caller]
    pub fn wait_for_service(&self) {
        let since = Instant::now();
        eventually(|| {
            let has_failed = self.publishers.iter().any(JoinHandle::is_finished)
                || self.subscribers.iter().any(JoinHandle::is_finished)
                || self.workers.iter().any(JoinHandle::is_finished);
            assert!(!has_failed, "a client has failed");
            let history = self.history();
            let is_served = |topic| sent_after(&history, since).any(|it| it.topic == topic);
            if let Some((topic, ..)) = TOPICS.iter().find(|it| !is_served(it.0)) {
                return Err(format!("nothing is acknowledged on {topic}"));
            }
            let mut latest = history.flows_of(WORK).filter_map(|flow| {
                let mut deliveries = flow.deliveries.iter().rev();
                deliveries.find_map(|it| it.settlement.as_ref())
            });
            let is_settling = latest.any(|it| it.start > since);
            is_settling.then_some(()).ok_or("nothing is settled".into())
        });
    }

    /// Reads the archive up to the last acknowledged message of each topic.
    pub fn read_archive(&self) {
        let history = self.history();
        let acknowledged = history.acknowledgements.iter();
        let totals = acknowledged.map(|it| (it.topic, it.number + 1)).collect();
        drop(history);
        self.drain(ARCHIVE, &totals);
    }

    /// Completes every exchange, and has every queue and session read to the end.
    pub fn finish(mut self) -> History {
        self.shared.is_over.store(true, Relaxed);
        let (member, received) = (self.shared.members[0], &AtomicU64::new(0));
        let mut publishers = join(&mut self.publishers);
        let subscribers = join(&mut self.subscribers);
        join(&mut self.workers);
        for publisher in &mut publishers {
            publisher.identity.patience = PATIENCE;
            publisher.end_after_one_more();
            eventually(|| publisher.run(member, received));
        }
        let totals = publishers.iter().map(Publisher::total);
        for queue in [ARCHIVE, WORK] {
            self.drain(queue, &totals.clone().collect());
        }
        for mut subscriber in subscribers {
            subscriber.identity.patience = PATIENCE;
            subscriber.end_at(totals.clone());
            eventually(|| subscriber.run(member, received));
        }
        std::mem::take(&mut self.history())
    }

    /// Consumes until each topic's last number has come.
    fn drain(&self, queue: &'static str, totals: &BTreeMap<&str, u64>) {
        let mut identity = Identity::new("drainer", V5);
        identity.is_clean = true;
        let mut worker = Worker { identity, queue };
        let (mut missing, mut read) = (totals.clone(), HashMap::new());
        let mut progress = Instant::now();
        let mut is_done = || {
            let history = self.history();
            for (index, flow) in history.flows_of(queue).enumerate() {
                let read = read.insert(index, flow.deliveries.len()).unwrap_or(0);
                for it in flow.deliveries[read..].iter().map(|it| it.message) {
                    missing.retain(|&topic, total| (topic, *total) != (it.topic, it.number + 1));
                    progress = Instant::now();
                }
            }
            let is_stuck = progress.elapsed() > PATIENCE;
            assert!(!is_stuck, "{queue} has not reached {missing:?}");
            missing.is_empty()
        };
        let Shared {
            members, history, ..
        } = &*self.shared;
        while !is_done() {
            if worker.run((0, members[0]), history, &mut is_done).is_err() {
                thread::sleep(PACE);
            }
        }
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.shared.is_over.store(true, Relaxed);
    }
}

impl Shared {
    /// Connects a client again and again until the run is over: to its home, or else to any member.
    fn keep<C: Send + 'static>(
        self: &Arc<Self>,
        mut client: C,
        home: Option<usize>,
        random: &mut Rng,
        run: fn(&mut C, &Self, usize, &mut Rng) -> io::Result<()>,
    ) -> JoinHandle<C> {
        let (shared, mut random) = (self.clone(), random.fork());
        thread::spawn(move || {
            while !shared.is_over.load(Relaxed) {
                let member = home.unwrap_or(random.usize(..3));
                if run(&mut client, &shared, member, &mut random).is_err() {
                    thread::sleep(PACE);
                }
            }
            client
        })
    }
}

fn hasty(name: &'static str, version: Version) -> Identity {
    let mut identity = Identity::new(name, version);
    identity.patience = SILENCE;
    identity
}

fn join<C>(threads: &mut Vec<JoinHandle<C>>) -> Vec<C> {
    threads.drain(..).map(|it| it.join().unwrap()).collect()
}

fn sent_after(history: &History, since: Instant) -> impl Iterator<Item = &Acknowledgement> {
    let latest = history.acknowledgements.iter().rev();
    (latest.take_while(move |it| it.at > since)).filter(move |it| it.sent > Some(since))
}

/// Leaves after a while, so that the queue also changes hands between faults.
fn work(worker: &mut Worker, shared: &Shared, member: usize, random: &mut Rng) -> io::Result<()> {
    let end = Instant::now() + Duration::from_millis(random.u64(500..5000));
    let is_done = || Instant::now() > end || shared.is_over.load(Relaxed);
    worker.run((member, shared.members[member]), &shared.history, is_done)
}

fn publish(
    publisher: &mut Publisher,
    shared: &Shared,
    member: usize,
    _: &mut Rng,
) -> io::Result<()> {
    let mut link = publisher.resume(shared.members[member])?;
    let (mut sent, mut heard) = (HashMap::new(), Instant::now());
    while !shared.is_over.load(Relaxed) {
        let now = Instant::now();
        if now > heard + SILENCE {
            return Err(ErrorKind::TimedOut.into());
        }
        sent.extend(publisher.begin(&mut link)?.map(|number| (number, now)));
        while link.wait(now + PACE)? {
            heard = Instant::now();
            if let Some(number) = publisher.take_answer(&mut link)? {
                let mut history = shared.history.lock().unwrap();
                history.acknowledgements.push(Acknowledgement {
                    topic: publisher.total().0,
                    number,
                    member,
                    sent: sent.remove(&number),
                    at: Instant::now(),
                });
            }
        }
    }
    Ok(())
}
