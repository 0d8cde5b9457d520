//! The data directory: `backup`, `restore`, `store check` and `store repair`.

use std::fs;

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

    let files = fs::read_dir(site.path("topicmesh-data")).unwrap();
    let damaged = files.map(|entry| entry.unwrap().path()).find(|path| {
        let mut bytes = fs::read(path).unwrap_or_default();
        let found = memchr::memmem::find(&bytes, b"second order");
        found.is_some_and(|at| {
            bytes[at] ^= 1;
            fs::write(path, bytes).is_ok()
        })
    });
    let report = site
        .run(&["store", "check"])
        .failed_saying(&["store repair"]);
    let damaged = damaged.unwrap();
    assert!(
        report.contains(damaged.file_name().unwrap().to_str().unwrap()),
        "{report}"
    );

    site.run(&["store", "repair"]).succeeded();
    site.run(&["store", "check"]).succeeded();
    site.start(&[]);
    assert_eq!(browse(&site), "first order\nthird order\n");
}
