//! Resources from a file: `check`, `apply`, `export`, and `serve` at start and on SIGHUP.

use std::fs;

use crate::site::Site;

const AUDIT: &str = r#"
[[queue]]
name = "audit"
subscriptions = ["customer/>", "!customer/*/heartbeat"]
max_ttl = "1h"
dead_message_queue = "audit-dead"

[[queue]]
name = "audit-dead"

[[policy]]
topics = ["customer/*/urgent"]
priority = 9
"#;

#[test]
fn check_finds_mistakes_in_resources() {
    let site = Site::new();
    site.write("a.toml", AUDIT);
    assert!(
        site.run(&["check", "a.toml"])
            .succeeded()
            .contains("resources: 3")
    );
    for (right, wrong, words) in [
        ("\"1h\"", "3600", &["a.toml:5:11", "\"30s\""][..]),
        (
            "\"!customer/*/heartbeat\"",
            "\"!\"",
            &["a.toml:4:32", "empty"],
        ),
        ("priority = 9", "priority = 10", &["a.toml:13:12", "0 to 9"]),
        (
            "name = \"audit-dead\"",
            "name = \"dead?\"",
            &["a.toml:8:1", "none of"],
        ),
        (
            "name = \"audit-dead\"",
            "name = \"dead\"",
            &["a.toml", "would not exist"],
        ),
        (
            "name = \"audit-dead\"",
            "name = \"audit\"",
            &["a.toml", "twice"],
        ),
    ] {
        site.write("a.toml", AUDIT.replace(right, wrong));
        site.run(&["check", "a.toml"]).failed_saying(words);
    }
}

#[test]
fn what_one_broker_exports_another_applies() {
    let (mut first, mut second) = (Site::serving(), Site::serving());
    first.write("a.toml", AUDIT);
    let changes = "create policy \"customer/*/urgent\"\ncreate queue \"audit\"\n\
                   create queue \"audit-dead\"\n";
    assert_eq!(
        first.run(&["apply", "a.toml", "--dry-run"]).succeeded(),
        changes
    );
    assert_eq!(first.run(&["apply", "a.toml"]).succeeded(), changes);
    assert_eq!(first.run(&["apply", "a.toml"]).succeeded(), "");

    first.restart(&[]);
    let exported = first.run(&["export"]).succeeded();
    second.write("b.toml", &exported);
    assert_eq!(second.run(&["apply", "b.toml"]).succeeded(), changes);
    assert_eq!(second.run(&["export"]).succeeded(), exported);
    second.stop();
}

#[test]
fn only_pruning_makes_apply_delete() {
    let site = Site::serving();
    site.run(&["queue", "create", "old"]).succeeded();
    site.store("#P2P/QUE/old", &["one", "two"]);
    site.write("a.toml", AUDIT);
    site.run(&["apply", "a.toml"]).succeeded();
    assert_eq!(site.queues(), ["audit", "audit-dead", "old"]);
    site.write("empty.toml", "");
    site.run(&["apply", "empty.toml", "--prune"])
        .failed_saying(&["declares nothing"]);
    let pruned = site.run(&["apply", "a.toml", "--prune"]).succeeded();
    assert_eq!(pruned, "delete queue \"old\" and its 2 messages\n");
    assert_eq!(site.queues(), ["audit", "audit-dead"]);
}

#[test]
fn sighup_applies_the_file_but_destroys_no_message() {
    let mut site = Site::new();
    site.write("a.toml", "queue = [{ name = 'empty' }, { name = 'full' }]");
    site.start(&["--config", "a.toml"]);
    site.run(&["queue", "create", "other"]).succeeded();
    site.store("#P2P/QUE/full", &["one"]);

    site.write("a.toml", "queue = [{ name = 'new' }]");
    site.broker().signal("HUP");
    site.broker().stderr.wait_for("keep queue \"full\"");
    site.broker().stderr.wait_for("reloaded");
    assert_eq!(site.queues(), ["full", "new", "other"]);
}

#[test]
fn a_bad_file_on_sighup_is_logged_and_changes_nothing() {
    let mut site = Site::new();
    site.write("a.toml", AUDIT);
    site.start(&["--config", "a.toml"]);
    for (text, words) in [
        (
            Some("[[queue]]\nname = 'b'\nmax_tll = 1"),
            "line 3, column 1: unknown field",
        ),
        (
            Some("queue = [{ name = 'b', dead_message_queue = 'b' }]"),
            "b -> b",
        ),
        (None, "No such file"),
    ] {
        match text {
            Some(text) => site.write("a.toml", text),
            None => fs::remove_file(site.path("a.toml")).unwrap(),
        }
        site.broker().signal("HUP");
        let line = site.broker().stderr.wait_for("nothing has changed");
        assert!(line.contains(words), "{line}");
        assert_eq!(site.queues(), ["audit", "audit-dead"]);
    }
}

#[test]
fn starting_without_the_file_removes_nothing() {
    let mut site = Site::new();
    site.write("a.toml", AUDIT);
    site.start(&["--config", "a.toml"]);
    site.restart(&[]);
    assert_eq!(site.queues(), ["audit", "audit-dead"]);
    site.write("a.toml", "");
    site.restart(&["--config", "a.toml"]);
    assert!(site.queues().is_empty());
}

#[test]
fn serve_does_not_start_with_resources_that_cannot_be_applied() {
    let site = Site::new();
    site.write(
        "a.toml",
        "queue = [{ name = 'a', dead_message_queue = 'b' }]",
    );
    let outcome = site.spawn_serve(&["--config", "a.toml"]).finish();
    assert!(!outcome.stderr.contains("listening"));
    outcome.failed_saying(&["a.toml", "would not exist"]);
}

#[test]
fn local_commands_get_into_a_closed_broker_by_its_token() {
    let mut site = Site::new();
    site.write(
        "a.toml",
        "[node]\nallow_anonymous = false\ndata_dir = 'kept'",
    );
    site.start(&["--config", "a.toml"]);
    site.run(&["export"])
        .failed_saying(&["admin token", "--data-dir"]);
    site.run(&["export", "--data-dir", "lost"])
        .failed_saying(&["lost/admin-token"]);
    site.run(&["export", "--data-dir", "kept"]).succeeded();

    let token = fs::read_to_string(site.path("kept/admin-token")).unwrap();
    site.run_with_token(&["export"], &token).succeeded();
    site.run_with_token(&["export", "--data-dir", "kept"], "stale")
        .failed_saying(&["not this broker's"]);

    site.write("a.toml", "[node]\nallow_anonymous = false");
    site.restart(&["--config", "a.toml"]);
    site.run(&["export"]).succeeded();
}

#[test]
fn a_server_that_cannot_be_administered_is_named_with_the_fix() {
    let site = Site::serving();
    let mqtt = site.mqtt();
    for url in [format!("mqtt://{mqtt}"), format!("http://{mqtt}")] {
        site.run(&["export", "--server", &url])
            .failed_saying(&[&url, "HTTP port"]);
    }
}
