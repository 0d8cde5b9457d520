//! Full disks, and disk use that follows live bytes.

use std::collections::VecDeque;
use std::sync::Arc;

use topicmesh_log::simulation::SimulatedDisk;
use topicmesh_replica::Options;
use topicmesh_spool::{Command, MessageId, QueueId};

use crate::fixture::{SEGMENT, SMALL, Spool, content};

fn open(disk: &SimulatedDisk) -> Spool {
    Spool::on(Arc::new(disk.clone()), SMALL).unwrap()
}

/// Publishes until refused.
fn fill(spool: &mut Spool, queue: QueueId, length: usize) -> VecDeque<MessageId> {
    let mut ids = VecDeque::new();
    while let Some(id) = spool.enqueue(&[queue], &content(1, length)) {
        ids.push_back(id);
        spool.settle().unwrap();
    }
    ids
}

#[test]
fn a_full_disk_restarts_takes_acks_and_resumes_by_itself() {
    let disk = SimulatedDisk::new(1, 200_000);
    let mut spool = open(&disk);
    let queue = spool.create_queue("orders");
    let ids = fill(&mut spool, queue, 100);
    assert!(ids.len() > 500, "only {} messages fit", ids.len());
    disk.set_capacity(disk.used());
    drop(spool);

    let mut spool = open(&disk);
    assert!(!spool.store.has_room(10_000));
    // Out of order and one at a time: the acks alone outgrow the headroom many times over.
    let (odd, even): (Vec<_>, Vec<_>) = ids.iter().partition(|id| id.0 % 2 == 1);
    for id in odd.into_iter().chain(even) {
        spool.remove(queue, id);
        spool.settle().unwrap();
    }
    assert!(fill(&mut spool, queue, 100).len() > ids.len() / 2);
}

#[test]
fn a_full_disk_keeps_up_with_large_entries_that_free_nothing() {
    let disk = SimulatedDisk::new(1, 200_000);
    let mut spool = open(&disk);
    let queue = spool.create_queue("orders");
    let ids = fill(&mut spool, queue, 100);
    disk.set_capacity(disk.used());
    // As when a backlog expires, and there is no room in its dead message queue.
    for _ in 0..100 {
        while (spool.state.pending().len() as u64) < 2 * SMALL.headroom_bytes {
            let entry = spool.state.queue(queue).unwrap().find(ids[0]).unwrap();
            spool.state.execute(Command::SetAside { queue, entry });
            spool.state.execute(Command::RestoreAside { queue });
        }
        spool.store.commit(&mut spool.state).unwrap();
        spool.store.maintain(&mut spool.state).unwrap();
    }
    assert_eq!(spool.messages(queue).len(), ids.len());
}

#[test]
fn a_purge_frees_a_disk_that_someone_else_filled() {
    let disk = SimulatedDisk::new(1, 1 << 30);
    let mut spool = open(&disk);
    let queue = spool.create_queue("orders");
    (0..200).for_each(|n| _ = spool.publish(queue, &content(n, 1000)));
    disk.set_capacity(disk.used());
    fill(&mut spool, queue, 1000);
    spool.state.execute(Command::Purge { queue });
    spool.settle().unwrap();
    assert!(fill(&mut spool, queue, 1000).len() > 150);
}

#[test]
fn publishing_resumes_when_someone_else_frees_space() {
    let disk = SimulatedDisk::new(1, 100_000);
    let mut spool = open(&disk);
    let queue = spool.create_queue("orders");
    fill(&mut spool, queue, 1000);
    disk.set_capacity(200_000);
    assert!(spool.store.has_room(1000));
}

#[test]
fn a_message_that_is_too_large_for_the_disk_does_not_hold_up_small_ones() {
    let disk = SimulatedDisk::new(1, 32 << 20);
    let mut spool = Spool::on(Arc::new(disk), Options::default()).unwrap();
    let queue = spool.create_queue("orders");
    spool.publish(queue, b"small");
    assert!(!spool.store.has_room(40 << 20));
    assert!(spool.store.has_room(1000));
}

#[test]
fn a_small_volume_carries_many_times_its_size() {
    let disk = SimulatedDisk::new(1, 32 << 20);
    let options = Options {
        background_threads: false,
        ..Options::default()
    };
    let mut spool = Spool::on(Arc::new(disk), options).unwrap();
    let queue = spool.create_queue("orders");
    let stuck = spool.publish(queue, b"stuck");
    for n in 0..100 {
        let id = spool.publish(queue, &content(n, 1 << 20));
        spool.remove(queue, id);
    }
    assert_eq!(spool.messages(queue), [(stuck, b"stuck".to_vec())]);
}

#[test]
fn stuck_messages_do_not_pin_the_log() {
    let disk = SimulatedDisk::new(1, 1 << 30);
    let mut spool = open(&disk);
    let queue = spool.create_queue("orders");
    let mut stuck = Vec::new();
    for n in 0..1500 {
        let id = spool.publish(queue, &content(n, 1000));
        // About one in each segment.
        if n % 30 == 0 {
            stuck.push((id, content(n, 1000)));
        } else {
            spool.remove(queue, id);
        }
        let live = stuck.len() as u64 * 1000;
        assert!(
            disk.used() < 2 * live + 8 * SEGMENT,
            "{} bytes hold {live}",
            disk.used()
        );
    }
    spool.close();
    assert_eq!(open(&disk).messages(queue), stuck);
}

#[test]
fn fan_out_stores_a_message_once() {
    let used_by = |queues: usize| {
        let disk = SimulatedDisk::new(1, 1 << 30);
        let mut spool = open(&disk);
        let all: Vec<_> = (0..100)
            .map(|n| spool.create_queue(&format!("q{n}")))
            .collect();
        for n in 0..1000 {
            spool.enqueue(&all[..queues], &content(n, 512)).unwrap();
        }
        spool.store.commit(&mut spool.state).unwrap();
        disk.used() as f64
    };
    assert!(used_by(100) < 1.3 * used_by(1));
}

#[test]
fn an_idle_store_asks_for_no_timer() {
    let disk = SimulatedDisk::new(1, 1 << 30);
    let mut spool = open(&disk);
    let queue = spool.create_queue("orders");
    spool.publish(queue, b"one");
    assert_eq!(spool.store.maintain(&mut spool.state).unwrap(), None);
}
