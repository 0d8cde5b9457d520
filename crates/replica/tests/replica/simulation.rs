//! Random work and random failures, with the store compared to a model after every crash.
//!
//! `SIMULATION_SEEDS=10000` runs more seeds, and `SIMULATION_SEED=7` only that one. Together they
//! give how many to run, and the first.

use std::sync::Arc;
use std::{env, panic};

use fastrand::Rng;
use topicmesh_log::Disk;
use topicmesh_log::simulation::{Failure, SimulatedDisk};
use topicmesh_replica::{Options, StoreError};

use crate::fixture::{SMALL, Spool};
use crate::model::Model;

const LIVES: usize = 8;
const SMALLEST: u64 = 50_000;
const ROOMY: u64 = 1 << 30;
const SEGMENT: u64 = 8 << 10;

#[test]
fn nothing_committed_is_lost_reordered_or_half_applied() {
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let first = number("SIMULATION_SEED");
    let count = number("SIMULATION_SEEDS").unwrap_or(if first.is_some() { 1 } else { 40 });
    let mut seen = Tally::default();
    for seed in (first.unwrap_or(0)..).take(count as usize) {
        let run = panic::AssertUnwindSafe(|| Run::new(seed, &mut seen).play());
        assert!(
            panic::catch_unwind(run).is_ok(),
            "SIMULATION_SEED={seed} fails"
        );
    }
    println!("{seen:?}");
}

#[derive(Debug, Default)]
struct Tally {
    commits: u64,
    failed_commits: u64,
    failed_upkeep: u64,
    failed_starts: u64,
    power_cuts: u64,
    commits_while_full: u64,
    relocations: u64,
}

struct Run<'a> {
    rng: Rng,
    disk: SimulatedDisk,
    options: Options,
    committed: Model,
    /// The model after an entry whose commit failed, and which may have been kept.
    in_doubt: Option<Model>,
    seen: &'a mut Tally,
}

impl<'a> Run<'a> {
    fn new(seed: u64, seen: &'a mut Tally) -> Self {
        let mut rng = Rng::with_seed(seed);
        let capacity = if rng.bool() {
            ROOMY
        } else {
            rng.u64(SMALLEST..120_000)
        };
        // A thread makes a run unrepeatable, so only one seed in eight has it.
        let background_threads = seed % 8 == 7;
        Self {
            disk: SimulatedDisk::new(rng.u64(..), capacity),
            options: Options {
                segment_bytes: SEGMENT,
                background_threads,
                ..SMALL
            },
            rng,
            committed: Model::default(),
            in_doubt: None,
            seen,
        }
    }

    fn play(mut self) {
        for _ in 0..LIVES {
            let failure =
                [Failure::Halt, Failure::Halt, Failure::Once, Failure::Sync][self.rng.usize(..4)];
            let latest = if self.rng.u8(..4) == 0 { 25 } else { 300 };
            self.disk.fail_after(self.rng.u64(..latest), failure);
            if let Err(error) = self.live() {
                assert!(
                    self.disk.has_failed(),
                    "only the disk may fail, but: {error}"
                );
                assert!(
                    !matches!(error, StoreError::Damaged(_)),
                    "a crash is not damage: {error}"
                );
            }
            if self.rng.u8(..3) == 0 {
                self.disk.restart();
            } else {
                self.seen.power_cuts += 1;
                self.disk.cut_power();
            }
        }
        self.drain();
    }

    fn open(&mut self) -> Result<Spool, StoreError> {
        let opened = Spool::on(Arc::new(self.disk.clone()), self.options);
        let mut spool = opened.inspect_err(|_| self.seen.failed_starts += 1)?;
        let found = Model::of(&mut spool);
        let in_doubt = self.in_doubt.take();
        assert!(
            found == self.committed || Some(&found) == in_doubt.as_ref(),
            "the state differs"
        );
        self.committed = found;
        Ok(spool)
    }

    /// From one start to a failure or a clean close.
    fn live(&mut self) -> Result<(), StoreError> {
        let mut spool = self.open()?;
        let inflow = self.rng.u8(10..90);
        for _ in 0..self.rng.usize(..120) {
            if let Err(error) = self.turn(&mut spool, inflow) {
                assert!(
                    spool.store.commit(&mut spool.state).is_err(),
                    "a failure is final"
                );
                return Err(error);
            }
        }
        assert!(
            Model::of(&mut spool) == self.committed,
            "the running state differs"
        );
        spool.store.close(spool.state)
    }

    fn turn(&mut self, spool: &mut Spool, inflow: u8) -> Result<(), StoreError> {
        let mut next = self.committed.clone();
        for _ in 0..self.rng.usize(1..6) {
            next.act(spool, &mut self.rng, inflow);
        }
        let is_full = !spool.store.has_room(spool.state.pending().len());
        if !is_full && self.rng.u8(..100) == 0 {
            // Someone else takes all the free space on the volume.
            self.disk.set_capacity(self.disk.used().max(SMALLEST));
        }
        if let Err(error) = spool.store.commit(&mut spool.state) {
            self.seen.failed_commits += 1;
            self.in_doubt = Some(next);
            return Err(error);
        }
        self.committed = next;
        self.seen.commits += 1;
        self.seen.commits_while_full += u64::from(is_full);

        let oldest = spool.state.locations().next();
        let kept_up = match self.rng.u8(..4) {
            0 => spool.settle(),
            _ => spool.store.maintain(&mut spool.state).map(drop),
        };
        self.seen.relocations += u64::from(oldest != spool.state.locations().next());
        kept_up.inspect_err(|_| self.seen.failed_upkeep += 1)
    }

    /// However full the disk was, emptying the queues must give the space back.
    fn drain(mut self) {
        self.options.background_threads = false;
        let mut spool = self.open().unwrap();
        let mut model = self.committed;
        for queue in model.queues.keys().copied().collect::<Vec<_>>() {
            model.purge(&mut spool, queue);
        }
        spool.settle().unwrap();
        spool.settle().unwrap();
        let size = |name: String| (self.disk.open(&name).unwrap().size().unwrap(), name);
        let files: Vec<_> = self.disk.list().unwrap().into_iter().map(size).collect();
        let free = self.disk.available().unwrap();
        assert!(
            spool.store.has_room(1000),
            "still full: {free} free beside {files:?}"
        );
        assert!(
            self.disk.used() < 16 * SEGMENT,
            "nothing is live in {files:?}"
        );
    }
}
