//! The data directory: `backup`, `restore`, `store check` and `store repair`.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

use crate::site::Site;

fn site_with_messages() -> Site {
    let site = Site::serving();
    site.run(&["queue", "create", "q", "--subscribe", "t"])
        .succeeded();
    for payload in ["first order", "second order", "third order"] {
        site.store("t", &[payload]);
    }
    site
}

fn browse(site: &Site) -> String {
    site.run(&["queue", "browse", "q", "--payload-only"])
        .succeeded()
}

pub fn flip_a_bit(site: &Site, payload: &[u8]) -> String {
    damage_at(site, payload, |file, at, byte| {
        file.write_all_at(&[byte ^ 1], at)
    })
}

/// Gives `damage` the offset and first byte of a stored payload, and returns the name of its file.
pub fn damage_at(
    site: &Site,
    payload: &[u8],
    damage: fn(File, u64, u8) -> io::Result<()>,
) -> String {
    let mut files = fs::read_dir(site.path("topicmesh-data")).unwrap().flatten();
    let damaged = files.find(|file| {
        let bytes = fs::read(file.path()).unwrap();
        memchr::memmem::find(&bytes, payload).is_some_and(|at| {
            let file = File::options().write(true).open(file.path()).unwrap();
            damage(file, at as u64, bytes[at]).is_ok()
        })
    });
    damaged.unwrap().file_name().into_string().unwrap()
}

#[test]
fn a_backup_restores_what_was_stored_when_it_was_taken() {
    let mut site = site_with_messages();
    site.run(&["backup", "monday.tar"]).succeeded();
    site.store("t", &["too late"]);
    site.run(&["backup", "monday.tar"])
        .failed_saying(&["monday.tar", "already exists"]);

    site.run(&["restore", "monday.tar", "--data-dir", "restored"])
        .succeeded();
    site.restart(&["--data-dir", "restored"]);
    assert_eq!(browse(&site), "first order\nsecond order\nthird order\n");
    site.run(&["restore", "monday.tar"])
        .failed_saying(&["topicmesh-data", "already holds data"]);
}

#[test]
fn a_backup_that_is_cut_short_or_missing_is_refused() {
    let site = site_with_messages();
    site.run(&["backup", "whole.tar"]).succeeded();
    let whole = fs::read(site.path("whole.tar")).unwrap();
    site.write("half.tar", &whole[..whole.len() / 2]);
    for name in ["half.tar", "missing.tar"] {
        site.run(&["restore", name, "--data-dir", "restored"])
            .failed_saying(&[name]);
    }
}

#[test]
fn a_backup_that_fails_leaves_no_file() {
    let site = Site::serving();
    let not_http = format!("http://{}", site.mqtt());
    site.run(&["backup", "monday.tar", "--server", &not_http])
        .failed_saying(&["monday.tar"]);
    let left = fs::read_dir(site.path(".")).unwrap();
    let left: Vec<_> = left.map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(left, ["topicmesh-data"]);
}

#[test]
fn a_directory_that_is_in_use_or_no_store_is_refused() {
    let site = Site::serving();
    site.spawn_serve(&[])
        .finish()
        .failed_saying(&["topicmesh-data", "in use"]);
    for command in ["check", "repair"] {
        site.run(&["store", command])
            .failed_saying(&["topicmesh-data", "in use"]);
        site.run(&["store", command, "--data-dir", "nowhere"])
            .failed_saying(&["nowhere"]);
    }
}

#[test]
fn damage_is_named_by_check_and_set_aside_by_repair() {
    let mut site = site_with_messages();
    site.stop();
    assert_eq!(site.json(&["store", "check"])[0]["messages"], 3);

    let damaged = flip_a_bit(&site, b"second order");
    let report = site
        .run(&["store", "check"])
        .failed_saying(&["store repair"]);
    assert!(report.contains(&damaged), "{report}");
    site.spawn_serve(&[])
        .finish()
        .failed_saying(&[&damaged, "offset", "store repair"]);

    site.run(&["store", "repair"]).succeeded();
    site.run(&["store", "check"]).succeeded();
    site.start(&[]);
    assert_eq!(browse(&site), "first order\nthird order\n");
}

#[test]
fn serve_exits_with_the_cause_when_it_reads_a_damaged_message() {
    let mut site = site_with_messages();
    let damaged = flip_a_bit(&site, b"second order");
    // The broker may be gone before it has answered.
    let shown = site.run(&["queue", "browse", "q"]).failed_saying(&[]);
    assert_eq!(shown, "");
    let words = ["storage failed", &damaged, "offset", "store repair"];
    site.broker().wait().failed_saying(&words);
}

#[test]
fn serve_exits_with_the_cause_when_it_cannot_write() {
    let mut site = site_with_messages();
    fs::rename(site.path("topicmesh-data"), site.path("elsewhere")).unwrap();
    site.run(&["pub", "t", "fourth order", "--persistent"]);
    let words = ["storage failed", "cannot create", "topicmesh-data"];
    site.broker().wait().failed_saying(&words);
}
