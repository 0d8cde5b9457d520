//! A broker that is killed again and again under load.
//!
//! `CRASH_KILLS=200` kills it more often. The page cache outlives a process, so whether writes are
//! synced is left to the store's simulation.

pub mod consumer;
pub mod link;
pub mod publisher;

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{env, thread};

use topicmesh_mqtt::QoS::{AtLeastOnce, ExactlyOnce};
use topicmesh_mqtt::Version::{V3, V5};

use crate::site::Site;
use consumer::Consumer;
use link::Identity;
use publisher::Publisher;

const QUEUES: &str = r#"
[[queue]]
name = "live"
subscriptions = ["load/>"]

[[queue]]
name = "archive"
subscriptions = ["load/exact"]
"#;
const SERVE: &[&str] = &["--config", "queues.toml"];

/// Clients that outlive the broker.
struct Fleet {
    publishers: Vec<Publisher>,
    consumers: Vec<Consumer>,
}

#[test]
fn nothing_acknowledged_is_lost_or_reordered_and_nothing_at_qos_2_repeats() {
    let kills = env::var("CRASH_KILLS").map_or(6, |text| text.parse::<u64>().unwrap());
    let mut site = Site::new();
    site.write("queues.toml", QUEUES);
    site.start(SERVE);
    let mut fleet = Fleet::new();
    fleet.introduce(address(&site));

    for kill in 1..=kills {
        // Spread over all stages, from the first resends to a steady flow.
        let packets = (kill * 7919 % 100).pow(2);
        fleet.run_and_kill(&mut site, packets);
        if kill % 4 == 0 {
            let starting = site.spawn_serve(SERVE);
            thread::sleep(Duration::from_millis(kill * 31 % 200));
            drop(starting);
        }
        site.start(SERVE);
    }

    // Nobody has read this queue, so it shows whether each QoS 2 publish was stored just once.
    let mut archive = Consumer::new(
        Identity::new("archivist", V5),
        "$queue/archive",
        AtLeastOnce,
    );
    let may_repeat = false;
    archive.expect("load/exact", may_repeat);
    fleet.finish(address(&site), archive);
    site.stop();
    site.run(&["store", "check"]).succeeded();
    let totals: Vec<_> = fleet.publishers.iter().map(Publisher::total).collect();
    println!("{kills} kills, and these messages: {totals:?}");
}

fn address(site: &Site) -> SocketAddr {
    site.mqtt().parse().unwrap()
}

impl Fleet {
    fn new() -> Self {
        let publishers = [
            ("load/plain", V5, AtLeastOnce),
            ("load/exact", V5, ExactlyOnce),
            ("load/exact-old", V3, ExactlyOnce),
        ];
        let consumers = [
            ("plain", V5, "load/#", AtLeastOnce),
            ("exact", V5, "load/#", ExactlyOnce),
            ("exact-old", V3, "load/#", ExactlyOnce),
            ("worker", V5, "$queue/live", AtLeastOnce),
            ("sharer", V5, "$share/group/load/#", AtLeastOnce),
        ];
        let consumers = consumers.map(|(name, version, filter, qos)| {
            let mut consumer = Consumer::new(Identity::new(name, version), filter, qos);
            for (topic, _, published) in publishers {
                consumer.expect(topic, qos.min(published) < ExactlyOnce);
            }
            consumer
        });
        let publishers = publishers
            .map(|(topic, version, qos)| Publisher::new(Identity::new(topic, version), topic, qos));
        Self {
            publishers: publishers.into(),
            consumers: consumers.into(),
        }
    }

    /// Subscribes. From here on, only the stored sessions know of that.
    fn introduce(&mut self, broker: SocketAddr) {
        for consumer in &mut self.consumers {
            consumer.subscribe(broker).unwrap();
        }
    }

    /// Kills the broker once the clients have had this many packets between them.
    fn run_and_kill(&mut self, site: &mut Site, packets: u64) {
        let (broker, received) = (address(site), &AtomicU64::new(0));
        thread::scope(|scope| {
            let publishers = self.publishers.iter_mut();
            let publishers = publishers.map(|it| scope.spawn(move || it.run(broker, received)));
            let consumers = self.consumers.iter_mut();
            let consumers = consumers.map(|it| scope.spawn(move || it.run(broker, received)));
            let clients: Vec<_> = publishers.chain(consumers).collect();
            let mut ended_early = None;
            while received.load(Relaxed) < packets && ended_early.is_none() {
                thread::sleep(Duration::from_millis(1));
                ended_early = clients.iter().position(|client| client.is_finished());
            }
            site.kill();
            let ends: Vec<_> = clients.into_iter().map(|it| it.join().unwrap()).collect();
            assert_eq!(ended_early, None, "{ends:#?}");
        });
    }

    /// Completes every exchange, and has every consumer read to the end.
    fn finish(&mut self, broker: SocketAddr, mut latecomer: Consumer) {
        let received = &AtomicU64::new(0);
        for publisher in &mut self.publishers {
            publisher.end_after_one_more();
            publisher.run(broker, received).unwrap();
        }
        latecomer.subscribe(broker).unwrap();
        for consumer in self.consumers.iter_mut().chain([&mut latecomer]) {
            consumer.end_at(self.publishers.iter().map(Publisher::total));
            let outcome = consumer.run(broker, received);
            assert!(outcome.is_ok(), "{outcome:?} for {consumer:#?}");
        }
    }
}
