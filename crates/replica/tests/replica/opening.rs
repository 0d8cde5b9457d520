//! Creating, locking and reopening a data directory.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tempfile::tempdir;
use topicmesh_replica::{Store, StoreError, check};

use crate::fixture::{Spool, content};

#[test]
fn committed_messages_survive_restarts() {
    let directory = tempdir().unwrap();
    let mut spool = Spool::at(directory.path()).unwrap();
    let queue = spool.create_queue("orders");
    let mut expected = Vec::new();
    for n in 0..200 {
        expected.push((spool.publish(queue, &content(n, 1000)), content(n, 1000)));
        if n % 70 == 0 {
            drop(spool);
            spool = Spool::at(directory.path()).unwrap();
        }
    }
    spool.close();
    assert_eq!(
        Spool::at(directory.path()).unwrap().messages(queue),
        expected
    );
}

#[test]
fn an_entry_may_be_far_larger_than_a_segment() {
    let directory = tempdir().unwrap();
    let mut spool = Spool::at(directory.path()).unwrap();
    let queue = spool.create_queue("films");
    let film = content(7, 3 << 20);
    let id = spool.publish(queue, &film);
    spool.close();
    assert!(Spool::at(directory.path()).unwrap().messages(queue) == [(id, film)]);
}

#[test]
fn a_new_directory_is_for_its_owner_only() {
    let parent = tempdir().unwrap();
    let directory = parent.path().join("var/data");
    let _store = Store::open(&directory).unwrap();
    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&directory), 0o700);
    for file in fs::read_dir(&directory).unwrap() {
        assert_eq!(mode(&file.unwrap().path()), 0o600);
    }
}

#[test]
fn a_directory_has_one_user_at_a_time() {
    let directory = tempdir().unwrap();
    let first = Store::open(directory.path()).unwrap();
    assert!(matches!(
        Store::open(directory.path()),
        Err(StoreError::Locked(_))
    ));
    assert!(matches!(
        check(directory.path()),
        Err(StoreError::Locked(_))
    ));
    drop(first);
    assert!(Store::open(directory.path()).is_ok());
}

#[test]
fn another_format_version_is_refused() {
    let directory = tempdir().unwrap();
    fs::write(directory.path().join("format"), "topicmesh store 2\n").unwrap();
    assert!(matches!(
        Store::open(directory.path()),
        Err(StoreError::Version { found: 2, .. })
    ));
}

#[test]
fn data_without_a_format_file_is_not_taken_for_a_new_store() {
    let directory = tempdir().unwrap();
    Spool::at(directory.path()).unwrap().close();
    fs::remove_file(directory.path().join("format")).unwrap();
    assert!(matches!(
        Store::open(directory.path()),
        Err(StoreError::NotAStore(_))
    ));
}

#[test]
fn a_store_can_move_to_another_thread() {
    let directory = tempdir().unwrap();
    let mut spool = Spool::at(directory.path()).unwrap();
    let thread = std::thread::spawn(move || {
        let queue = spool.create_queue("orders");
        spool.publish(queue, b"one");
        spool.messages(queue).len()
    });
    assert_eq!(thread.join().unwrap(), 1);
}
