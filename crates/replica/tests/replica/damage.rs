//! Unfinished writes, damage, and what check and repair make of them.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::{TempDir, tempdir};
use topicmesh_replica::{Fault, Report, StoreError, check, repair};
use topicmesh_spool::{Bodies, MessageId, QueueId};

use crate::fixture::{Spool, content, files, find_message};

const LENGTH: usize = 1000;

struct Stored {
    directory: TempDir,
    queue: QueueId,
}

impl Stored {
    /// Messages `0..count`, an entry each, in a store that was closed.
    fn closed(count: u64) -> Self {
        let (stored, spool) = Self::open(count);
        spool.close();
        stored
    }

    fn open(count: u64) -> (Self, Spool) {
        let directory = tempdir().unwrap();
        let mut spool = Spool::at(directory.path()).unwrap();
        let queue = spool.create_queue("orders");
        spool.settle().unwrap();
        (0..count).for_each(|n| _ = spool.publish(queue, &content(n, LENGTH)));
        (Self { directory, queue }, spool)
    }

    fn path(&self) -> &Path {
        self.directory.path()
    }

    /// Changes the segment that holds a message, given the message's offset. Returns both.
    fn tamper(&self, n: u64, change: impl FnOnce(&mut Vec<u8>, usize)) -> (PathBuf, u64) {
        let holds = |path: PathBuf| Some((find_message(&fs::read(&path).unwrap(), n)?, path));
        let (offset, path) = files(self.path(), ".log")
            .into_iter()
            .find_map(holds)
            .unwrap();
        let mut bytes = fs::read(&path).unwrap();
        change(&mut bytes, offset);
        fs::write(&path, bytes).unwrap();
        (path, offset as u64)
    }

    fn flip(&self, n: u64) -> (PathBuf, u64) {
        self.tamper(n, |bytes, at| bytes[at + 500] ^= 1)
    }

    fn refusal(&self) -> Fault {
        match Spool::at(self.path()) {
            Err(StoreError::Damaged(fault)) => fault,
            other => panic!("the damage went unnoticed: {:?}", other.err()),
        }
    }

    /// Repairs, and makes sure that the result is sound and takes new messages.
    fn repair(&self) -> Report {
        assert!(!check(self.path()).unwrap().is_sound());
        let report = repair(self.path()).unwrap();
        assert!(report.is_sound());
        assert_eq!(check(self.path()).unwrap().faults, []);
        let mut spool = Spool::at(self.path()).unwrap();
        let other = spool.create_queue("after");
        spool.publish(other, b"new");
        report
    }

    fn assert_holds(&self, numbers: impl IntoIterator<Item = u64>) {
        let messages = Spool::at(self.path()).unwrap().messages(self.queue);
        let expected: Vec<_> = numbers.into_iter().collect();
        assert_eq!(
            messages.iter().map(|(id, _)| id.0).collect::<Vec<_>>(),
            expected
        );
        assert!(
            messages
                .iter()
                .all(|(id, found)| *found == content(id.0, LENGTH))
        );
    }
}

#[test]
fn an_unfinished_tail_is_trimmed() {
    let tears: [fn(&mut Vec<u8>, usize); 3] = [
        |bytes, at| bytes.truncate(at + 10),
        |bytes, at| bytes[at..].fill(0),
        |bytes, at| bytes[at + 100..].fill(0xa5),
    ];
    for tear in tears {
        let (stored, mut spool) = Stored::open(5);
        let watermark = stored.path().join("watermark");
        let before = fs::read(&watermark).unwrap();
        spool.enqueue(&[stored.queue], &content(5, LENGTH)).unwrap();
        spool.store.commit(&mut spool.state).unwrap();
        drop(spool);
        stored.tamper(5, tear);
        assert!(
            !check(stored.path()).unwrap().is_sound(),
            "its sync had returned"
        );
        fs::write(&watermark, before).unwrap();
        assert!(check(stored.path()).unwrap().is_sound());
        stored.assert_holds(0..5);
    }
}

#[test]
fn empty_files_left_by_a_crash_do_not_stop_a_start() {
    let stored = Stored::closed(5);
    for name in [
        "0000000002-01010101.log",
        "unfinished",
        "watermark",
        "reserve",
    ] {
        fs::write(stored.path().join(name), "").unwrap();
    }
    stored.assert_holds(0..5);
}

#[test]
fn a_flipped_bit_is_named_by_file_and_offset_and_costs_one_entry() {
    let stored = Stored::closed(10);
    let (file, message) = stored.flip(4);
    let damaged = fs::read(&file).unwrap();
    let fault = stored.refusal();
    assert_eq!(fault.file, file);
    assert!((message - 100..message).contains(&fault.offset), "{fault}");
    assert!(
        StoreError::Damaged(fault)
            .to_string()
            .contains("`topicmesh store repair`")
    );

    let report = stored.repair();
    assert_eq!(fs::read(&report.set_aside[0]).unwrap(), damaged);
    stored.assert_holds((0..10).filter(|&n| n != 4));
}

#[test]
fn no_flipped_byte_in_the_log_goes_unnoticed() {
    let stored = Stored::closed(2);
    let (file, last) = stored.tamper(1, |bytes, at| bytes.truncate(at + LENGTH));
    let sound = fs::read(&file).unwrap();
    for at in (0..last as usize + LENGTH).step_by(3) {
        let mut bytes = sound.clone();
        bytes[at] ^= 0x10;
        fs::write(&file, bytes).unwrap();
        assert!(stored.refusal().offset <= at as u64);
    }
}

#[test]
fn damage_to_the_last_entry_is_no_torn_tail_once_the_store_has_been_idle() {
    let (stored, mut spool) = Stored::open(5);
    while spool.store.maintain(&mut spool.state).unwrap().is_some() {}
    drop(spool);
    let (file, _) = stored.flip(4);
    assert_eq!(stored.refusal().file, file);
}

#[test]
fn a_log_that_was_cut_short_after_a_clean_close_is_damage() {
    let stored = Stored::closed(10);
    let (file, _) = stored.tamper(7, |bytes, at| bytes.truncate(at));
    assert_eq!(stored.refusal().file, file);
    stored.repair();
    stored.assert_holds(0..7);
}

#[test]
fn a_log_that_is_gone_is_not_taken_for_a_new_one() {
    let stored = Stored::closed(3);
    fs::remove_file(&files(stored.path(), ".log")[0]).unwrap();
    assert!(stored.refusal().file.ends_with("0000000001-*.log"));
    assert_eq!(stored.repair().messages, 0);
}

#[test]
fn damage_to_the_first_records_loses_no_message() {
    let stored = Stored::closed(3);
    stored.tamper(0, |bytes, _| bytes[..120].fill(0));
    stored.repair();
    stored.assert_holds(0..3);
}

#[test]
fn damage_in_an_old_segment_shows_when_the_message_is_read() {
    let stored = Stored::closed(150);
    let (file, _) = stored.flip(3);
    let mut spool = Spool::at(stored.path()).unwrap();
    let location = spool.state.location(MessageId(3)).unwrap();
    let error = spool.store.read(location).unwrap_err().to_string();
    let place = format!(
        "{} is damaged at offset {}",
        file.display(),
        location.position.offset
    );
    assert!(error.starts_with(&place), "{error}");
    spool.close();

    let report = stored.repair();
    assert!(
        report
            .to_string()
            .contains("message 3 is lost from [orders]"),
        "{report}"
    );
    let json = serde_json::to_value(&report).unwrap();
    assert_eq!(
        json["lost"],
        serde_json::json!([{ "id": 3, "queues": ["orders"] }])
    );
    stored.assert_holds((0..150).filter(|&n| n != 3));
}

#[test]
fn the_messages_of_a_missing_segment_are_listed() {
    let stored = Stored::closed(150);
    let segment = &files(stored.path(), ".log")[1];
    let bytes = fs::read(segment).unwrap();
    fs::remove_file(segment).unwrap();
    let (lost, kept): (Vec<_>, Vec<_>) = (0..150).partition(|&n| find_message(&bytes, n).is_some());
    assert_eq!(
        stored
            .repair()
            .lost
            .iter()
            .map(|lost| lost.id)
            .collect::<Vec<_>>(),
        lost
    );
    stored.assert_holds(kept);
}

#[test]
fn a_damaged_checkpoint_is_replaced_from_the_one_before() {
    let stored = Stored::closed(150);
    let newest = files(stored.path(), "checkpoint-").pop().unwrap();
    fs::write(&newest, "").unwrap();
    assert_eq!(stored.refusal().file, newest);
    assert_eq!(
        stored.repair().set_aside,
        [newest.with_extension("damaged")]
    );
    stored.assert_holds(0..150);
}

#[test]
fn check_and_repair_leave_a_sound_store_alone() {
    let stored = Stored::closed(100);
    let read = |path: PathBuf| (fs::read(&path).unwrap(), path);
    let contents = || {
        files(stored.path(), "")
            .into_iter()
            .map(read)
            .collect::<Vec<_>>()
    };
    let before = contents();
    for report in [
        check(stored.path()).unwrap(),
        repair(stored.path()).unwrap(),
    ] {
        assert!(report.is_sound() && !report.repaired);
        assert_eq!(report.messages, 100);
    }
    assert!(contents() == before);
}

#[test]
fn a_directory_without_a_store_is_not_reported_sound() {
    let directory = tempdir().unwrap();
    assert!(matches!(
        check(directory.path()),
        Err(StoreError::NotAStore(_))
    ));
}
