//! The log on a disk that misbehaves, with several frames to a sync.

use std::sync::Arc;

use topicmesh_log::simulation::SimulatedDisk;
use topicmesh_log::{Damage, Disk, DiskError, HEADER_BYTES, Log, Position, Scan, scan};

fn read(disk: &SimulatedDisk, from: Position) -> (Scan, Vec<Vec<u8>>) {
    let mut payloads = Vec::new();
    let found = scan(disk, from, |_, payload| {
        payloads.push(payload.to_vec());
        Ok::<_, DiskError>(())
    });
    (found.unwrap(), payloads)
}

fn open(disk: &SimulatedDisk) -> (Log, Vec<Vec<u8>>) {
    let (found, payloads) = read(disk, Position::FIRST);
    assert_eq!(found.damage, []);
    (
        Log::resume(Arc::new(disk.clone()), found).unwrap(),
        payloads,
    )
}

fn commit(log: &mut Log, payload: &[u8]) -> Position {
    let at = log.append(&[payload]).unwrap();
    log.sync().unwrap();
    at
}

fn spoil(disk: &SimulatedDisk, log: &Log, frame: Position) {
    let file = disk
        .open(&log.segment(frame.segment).unwrap().name())
        .unwrap();
    file.write_at(b"?", frame.plus(HEADER_BYTES).offset.into())
        .unwrap();
}

#[test]
fn a_power_cut_keeps_what_was_synced_and_a_prefix_of_the_rest() {
    for seed in 0..200 {
        let disk = SimulatedDisk::new(seed, 1 << 20);
        let (mut log, _) = open(&disk);
        let written: Vec<_> = (0..8).map(|n| vec![n; 200]).collect();
        commit(&mut log, &written[0]);
        written[1..]
            .iter()
            .for_each(|payload| _ = log.append(&[payload]).unwrap());
        disk.cut_power();
        let (_, kept) = open(&disk);
        assert!(
            !kept.is_empty() && written.starts_with(&kept),
            "seed {seed}"
        );
    }
}

#[test]
fn a_frame_beyond_a_torn_one_never_comes_back() {
    let disk = SimulatedDisk::new(1, 1 << 20);
    let (mut log, _) = open(&disk);
    let torn = log.append(&[b"torn"]).unwrap();
    log.append(&[b"stray"]).unwrap();
    spoil(&disk, &log, torn);
    let (mut log, _) = open(&disk);
    commit(&mut log, b"same");
    assert_eq!(open(&disk).1, [b"same"]);
}

#[test]
fn a_later_frame_exposes_damage_even_from_another_segment() {
    let disk = SimulatedDisk::new(1, 1 << 20);
    let (mut log, _) = open(&disk);
    commit(&mut log, b"one");
    let (from, to) = (commit(&mut log, b"two"), log.end());
    log.roll(0).unwrap();
    commit(&mut log, b"six");
    spoil(&disk, &log, from);
    let (found, payloads) = read(&disk, Position::FIRST);
    assert_eq!(found.damage, [Damage { from, to }]);
    assert_eq!(payloads, [b"one", b"six"]);
}

#[test]
fn the_old_frames_in_a_recycled_file_are_void() {
    let disk = SimulatedDisk::new(1, 1 << 20);
    let (mut log, _) = open(&disk);
    (0..10).for_each(|_| _ = commit(&mut log, b"old"));
    log.roll(0).unwrap();
    log.retire(1, 1).unwrap();
    commit(&mut log, b"mid");
    log.roll(0).unwrap();
    assert!(log.room() > 0, "the file is reused");
    commit(&mut log, b"new");
    let (found, payloads) = read(&disk, Position::start_of(2));
    assert_eq!(found.damage, []);
    assert_eq!(payloads, [b"mid", b"new"]);
}

#[test]
fn the_simulated_disk_loses_tears_and_reorders_what_is_not_synced() {
    let mut outcomes = std::collections::BTreeSet::new();
    for seed in 0..300 {
        let disk = SimulatedDisk::new(seed, 1 << 20);
        let file = disk.create("file").unwrap();
        file.write_at(&[1; 512], 0).unwrap();
        file.sync().and_then(|()| disk.sync()).unwrap();
        file.write_at(&[2; 256], 0).unwrap();
        file.write_at(&[2; 256], 256).unwrap();
        disk.cut_power();
        let mut bytes = [0; 512];
        file.read_at(&mut bytes, 0).unwrap();
        assert!(!bytes.contains(&0), "a synced byte is lost");
        let kept = |write: &[u8]| write.iter().filter(|&&byte| byte == 2).count();
        outcomes.insert((kept(&bytes[..256]), kept(&bytes[256..])));
    }
    let (kept, lost, torn, reordered) = ((256, 256), (0, 0), (256, 128), (0, 256));
    assert!(outcomes.is_superset(&[kept, lost, torn, reordered].into()));
}
