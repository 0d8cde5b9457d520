//! Power cuts and failed syncs.

use std::sync::Arc;

use topicmesh_log::simulation::{Failure, SimulatedDisk};
use topicmesh_spool::QueueId;

use crate::fixture::{SMALL, Spool, content};

fn start(seed: u64) -> (SimulatedDisk, Spool, QueueId) {
    let disk = SimulatedDisk::new(seed, 1 << 30);
    let mut spool = open(&disk);
    let queue = spool.create_queue("orders");
    spool.settle().unwrap();
    (disk, spool, queue)
}

fn open(disk: &SimulatedDisk) -> Spool {
    Spool::on(Arc::new(disk.clone()), SMALL).unwrap()
}

#[test]
fn a_commit_is_on_disk_when_it_returns() {
    let (disk, mut spool, queue) = start(1);
    for n in 0..50 {
        spool.enqueue(&[queue], &content(n, 2000)).unwrap();
        spool.store.commit(&mut spool.state).unwrap();
        drop(spool);
        disk.cut_power();
        spool = open(&disk);
        assert_eq!(spool.messages(queue).len() as u64, n + 1);
    }
}

#[test]
fn a_failed_sync_is_never_retried_into_an_acknowledgement() {
    let (disk, mut spool, queue) = start(1);
    spool.enqueue(&[queue], b"in doubt").unwrap();
    disk.fail_after(0, Failure::Sync);
    let error = spool
        .store
        .commit(&mut spool.state)
        .unwrap_err()
        .to_string();
    assert!(error.starts_with("cannot sync 0000000001-"), "{error}");
    assert!(spool.store.commit(&mut spool.state).is_err());
    assert!(!spool.store.has_room(1));
}

#[test]
fn what_a_restart_shows_after_a_failed_sync_survives_a_power_cut() {
    for seed in 0..20 {
        let (disk, mut spool, queue) = start(seed);
        spool.enqueue(&[queue], &content(1, 2000)).unwrap();
        disk.fail_after(0, Failure::Sync);
        spool.store.commit(&mut spool.state).unwrap_err();
        drop(spool);
        let shown = open(&disk).messages(queue);
        disk.cut_power();
        assert_eq!(open(&disk).messages(queue), shown);
    }
}

#[test]
fn a_move_between_queues_happens_whole_or_not_at_all() {
    let mut outcomes = std::collections::BTreeSet::new();
    for seed in 0..40 {
        let (disk, mut spool, queue) = start(seed);
        let dead = spool.create_queue("dead");
        let id = spool.publish(queue, &content(1, 500));
        spool.remove(queue, id);
        spool.enqueue(&[dead], &content(1, 500)).unwrap();
        disk.fail_after(1, Failure::Halt);
        spool.store.commit(&mut spool.state).unwrap_err();
        drop(spool);
        disk.cut_power();
        let mut spool = open(&disk);
        outcomes.insert((spool.messages(queue).len(), spool.messages(dead).len()));
    }
    assert_eq!(outcomes, [(0, 1), (1, 0)].into());
}

#[test]
fn a_power_cut_during_the_first_start_leaves_a_usable_directory() {
    for seed in 0..100 {
        let disk = SimulatedDisk::new(seed, 1 << 30);
        disk.fail_after(seed % 25, Failure::Halt);
        drop(Spool::on(Arc::new(disk.clone()), SMALL));
        disk.cut_power();
        let mut spool = open(&disk);
        let queue = spool.create_queue("orders");
        spool.publish(queue, b"one");
        assert_eq!(spool.messages(queue).len(), 1);
    }
}
