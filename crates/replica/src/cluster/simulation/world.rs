//! The hosts, their disks, and what can be done to them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use topicmesh_log::simulation::SimulatedDisk;
use topicmesh_log::{Disk, Segment};
use topicmesh_spool::{Bodies, Location};
use turmoil::Sim;

use super::history::{self, History};
use super::host;
use crate::bodies::Windows;
use crate::recovery::Reach;
use crate::repair::examine;

/// The last is no member at first.
pub const NAMES: [&str; 4] = ["a", "b", "c", "d"];

pub struct World {
    pub sim: Sim<'static>,
    pub history: Rc<RefCell<History>>,
    pub disturbed_at: Duration,
    disks: Rc<RefCell<BTreeMap<&'static str, SimulatedDisk>>>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        fastrand::seed(seed);
        let sim = turmoil::Builder::new()
            .rng_seed(seed)
            .simulation_duration(Duration::MAX)
            .tick_duration(Duration::from_millis(10))
            .max_message_latency(Duration::from_millis(20))
            .tcp_capacity(4096)
            .build();
        let mut world = Self {
            sim,
            history: Rc::default(),
            disturbed_at: Duration::ZERO,
            disks: Rc::default(),
        };
        world.history.borrow_mut().backlog = 100;
        for name in NAMES {
            world.replace_disk(name);
            let (disks, history) = (world.disks.clone(), world.history.clone());
            world.sim.host(name, move || {
                host::run(name, disks.borrow()[name].clone(), history.clone())
            });
        }
        world
    }

    pub fn followers_of(&self, leader: &str) -> [&'static str; 2] {
        let others = NAMES[..3].iter().copied().filter(|it| *it != leader);
        Vec::from_iter(others).try_into().unwrap()
    }

    /// What the leader last found wrong with a member.
    pub fn problem_of(&self, name: &str) -> Option<String> {
        let members = self.history.borrow().status.clone()?.1.members;
        members.into_iter().find(|it| it.name == name)?.problem
    }

    pub fn disk(&self, name: &str) -> SimulatedDisk {
        self.disks.borrow()[name].clone()
    }

    pub fn log_bytes(&self, name: &str) -> u64 {
        let segments = Segment::list(&self.disk(name)).unwrap();
        segments.values().map(|it| it.size).sum()
    }

    pub fn cut_power(&mut self, name: &str) {
        self.sim.crash(name);
        self.disk(name).cut_power();
        self.disturbed_at = self.sim.elapsed();
    }

    pub fn wipe(&mut self, name: &'static str) {
        self.cut_power(name);
        self.replace_disk(name);
    }

    /// Spoils the start of every segment.
    pub fn damage(&mut self, name: &str) {
        self.cut_power(name);
        let disk = self.disk(name);
        for segment in Segment::list(&disk).unwrap().values() {
            let file = disk.open(&segment.name()).unwrap();
            file.write_at(&[0xa5; 700], 0)
                .and_then(|()| file.sync())
                .unwrap();
        }
    }

    /// Heals the network, and starts whoever is down.
    pub fn mend(&mut self) {
        for name in NAMES {
            for other in NAMES.into_iter().filter(|other| *other < name) {
                self.sim.release(name, other);
                self.sim.repair(name, other);
            }
            if self.disk(name).has_failed() || !self.sim.is_host_running(name) {
                self.cut_power(name);
                self.sim.bounce(name);
            }
            self.disk(name).restart();
        }
        self.disturbed_at = self.sim.elapsed();
    }

    /// Mends everything, waits until every member has caught up, and names them.
    pub fn settle(&mut self) -> Vec<String> {
        self.mend();
        self.until("a healthy cluster", |it| {
            it.history.borrow().is_healthy_since(it.disturbed_at)
        });
        let members = self.history.borrow().status.clone().unwrap().1.members;
        members.into_iter().map(|it| it.name).collect()
    }

    pub fn pass(&mut self, time: Duration) {
        let end = self.sim.elapsed() + time;
        self.until("time", |it| it.sim.elapsed() >= end);
    }

    pub fn until(&mut self, what: &str, mut is_so: impl FnMut(&Self) -> bool) {
        let deadline = self.sim.elapsed() + Duration::from_secs(60);
        while !is_so(self) {
            assert!(
                self.sim.elapsed() < deadline,
                "waited in vain for {what}: {:?}",
                self.history.borrow().status
            );
            self.sim.step().unwrap();
        }
    }

    /// Each member alone must hold all that was committed, through a power cut.
    pub fn verify_every_disk(mut self) {
        self.history.borrow_mut().is_idle = true;
        for name in self.settle() {
            self.cut_power(&name);
            let disk: Arc<dyn Disk> = Arc::new(self.disk(&name));
            let (recovered, report) = examine(&disk, Reach::Everything).unwrap();
            assert!(report.is_sound(), "{name}: {report}");
            let mut bodies = Offline(Windows::new(disk), recovered.scan.segments);
            let found = history::read(&recovered.state, &mut bodies);
            assert!(
                found == self.history.borrow().acknowledged,
                "{name} differs"
            );
        }
    }

    fn replace_disk(&self, name: &'static str) {
        self.disks
            .borrow_mut()
            .insert(name, SimulatedDisk::new(fastrand::u64(..), 1 << 30));
    }
}

struct Offline(Windows, BTreeMap<u32, Segment>);

impl Bodies for Offline {
    fn read(&mut self, location: Location) -> io::Result<&[u8]> {
        Ok(self
            .0
            .body(location, |number| self.1.get(&number).copied())?)
    }
}
