//! Online backup, and restore.

use std::fs;
use std::path::Path;

use tempfile::tempdir;
use topicmesh_replica::{StoreError, restore};
use topicmesh_spool::{Command, QueueId};

use crate::fixture::{Spool, content, files, find_message};

fn filled(directory: &Path, count: u64) -> (Spool, QueueId) {
    let mut spool = Spool::at(directory).unwrap();
    let queue = spool.create_queue("orders");
    (0..count).for_each(|n| _ = spool.publish(queue, &content(n, 1000)));
    (spool, queue)
}

fn archive_of(count: u64) -> Vec<u8> {
    let directory = tempdir().unwrap();
    let (mut spool, _) = filled(directory.path(), count);
    let mut archive = Vec::new();
    spool
        .store
        .backup(&mut spool.state)
        .unwrap()
        .write_to(&mut archive)
        .unwrap();
    archive
}

fn assert_refused(archive: &[u8]) {
    let target = tempdir().unwrap();
    let outcome = restore(archive, target.path());
    assert!(
        matches!(outcome, Err(StoreError::BadBackup(_))),
        "{outcome:?}"
    );
    assert!(files(target.path(), "").is_empty());
}

#[test]
fn a_backup_holds_its_moment_while_traffic_goes_on() {
    let (source, target) = (tempdir().unwrap(), tempdir().unwrap());
    fs::write(source.path().join("admin-token"), "secret").unwrap();
    let (mut spool, queue) = filled(source.path(), 150);
    let expected = spool.messages(queue);
    let backup = spool.store.backup(&mut spool.state).unwrap();
    // Enough to recycle every segment and replace every checkpoint, were they not needed.
    for n in 0..200 {
        spool.state.execute(Command::Purge { queue });
        spool.publish(queue, &content(n, 2000));
    }
    let writer = std::thread::spawn(move || {
        let mut archive = Vec::new();
        backup.write_to(&mut archive).map(|()| archive)
    });
    let archive = writer.join().unwrap().unwrap();

    restore(&archive[..], target.path()).unwrap();
    assert!(files(target.path(), "admin-token").is_empty());
    assert_eq!(Spool::at(target.path()).unwrap().messages(queue), expected);
    spool.settle().unwrap();
    assert!(
        files(source.path(), ".log").len() <= 2,
        "the backup's segments are freed afterwards"
    );
}

#[test]
fn a_store_without_a_checkpoint_can_be_backed_up() {
    let target = tempdir().unwrap();
    restore(&archive_of(0)[..], target.path()).unwrap();
    assert!(
        Spool::at(target.path())
            .unwrap()
            .state
            .queue_named(topicmesh_message::VpnId::DEFAULT, "orders")
            .is_some()
    );
}

#[test]
fn restore_refuses_a_directory_that_has_data() {
    let target = tempdir().unwrap();
    let (spool, queue) = filled(target.path(), 2);
    spool.close();
    assert!(matches!(
        restore(&archive_of(1)[..], target.path()),
        Err(StoreError::Occupied(_))
    ));
    assert_eq!(Spool::at(target.path()).unwrap().messages(queue).len(), 2);
}

#[test]
fn restore_refuses_an_archive_that_is_cut_short() {
    let archive = archive_of(40);
    // An archive ends with the padding of its last file and two empty blocks.
    for length in (0..archive.len() - 1536).step_by(512).chain([7, 2000]) {
        assert_refused(&archive[..length]);
    }
}

#[test]
fn restore_verifies_every_message() {
    let sound = archive_of(150);
    for n in [2, 149] {
        let mut archive = sound.clone();
        archive[find_message(&sound, n).unwrap() + 100] ^= 1;
        assert_refused(&archive);
    }
}

#[test]
fn restore_writes_only_the_files_of_a_store() {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, text) in [("format", "topicmesh store 1\n"), ("admin-token", "chosen")] {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        archive
            .append_data(&mut header, name, text.as_bytes())
            .unwrap();
    }
    assert_refused(&archive.into_inner().unwrap());
    assert_refused(b"not an archive at all");
}
