//! The `cache` and `replay` commands.

use crate::process::Process;
use crate::site::Site;

const SERVE: [&str; 2] = ["--config", "history.toml"];

fn recording() -> Site {
    let mut site = Site::new();
    site.write(
        SERVE[1],
        "[[cache]]\ntopics = ['t/>']\n[[replay]]\ntopics = ['t/>']\n[[queue]]\nname = 'q'\n",
    );
    site.start(&SERVE);
    site.store("t/b", &["1", "2"]);
    site.store("t/a", &["3"]);
    site
}

#[test]
fn last_values_outlive_a_kill_and_are_read_and_deleted() {
    let mut site = recording();
    site.run(&["pub", "status", "up", "--retain", "--persistent"])
        .succeeded();
    site.kill();
    site.start(&SERVE);
    assert_eq!(
        site.run(&["cache", "get", ">"]).succeeded(),
        "status up\nt/a 3\nt/b 2\n"
    );
    assert_eq!(site.json(&["cache", "get", "t/b"])[0]["payload"], "2");
    assert_eq!(
        site.json(&["sub", "t/a", "--count", "1"])[0]["retained"],
        true
    );

    let mut live =
        Process::spawn(&mut site.command(&["sub", "t/>", "--no-snapshot", "--count", "1"]));
    live.stderr.wait_for("subscribed to");
    assert!(
        site.run(&["cache", "delete", "t/a"])
            .succeeded()
            .contains("of 1 topics")
    );
    assert_eq!(live.finish().succeeded(), "t/a \n");
    assert_eq!(
        site.run(&["cache", "get", "t/>", "--payload-only"])
            .succeeded(),
        "2\n"
    );
}

#[test]
fn a_replay_ends_with_the_log_or_follows_it() {
    let site = recording();
    assert_eq!(
        site.run(&["replay", "t/>", "--no-follow"]).succeeded(),
        "t/b 1\nt/b 2\nt/a 3\n"
    );
    let first = site.json(&["replay", "t/b", "--count", "1"]).remove(0);
    assert_eq!(first["properties"][0][0], "topicmesh-position");
    let position = first["properties"][0][1].as_str().unwrap();
    let mut following =
        Process::spawn(&mut site.command(&["replay", "t/b", "--since", position, "--count", "2"]));
    following.stdout.wait_for("t/b 2");
    site.store("t/b", &["4"]);
    assert_eq!(following.finish().succeeded(), "t/b 2\nt/b 4\n");
}

#[test]
fn a_replay_fills_a_queue() {
    let site = recording();
    assert!(
        site.run(&["replay", "t/b", "--into", "q"])
            .succeeded()
            .contains("added 2")
    );
    assert_eq!(
        site.json(&["replay", "t/>", "--into", "q"])[0]["present"],
        2
    );
    assert_eq!(
        site.run(&["queue", "browse", "q", "--payload-only"])
            .succeeded(),
        "1\n2\n3\n"
    );
}

#[test]
fn a_replay_that_cannot_be_had_fails_with_the_cause() {
    let site = recording();
    for target in [&["--no-follow"][..], &["--into", "q"]] {
        for (arguments, words) in [
            (["t/>", "--since", "1h"], "earliest"),
            (["other", "--since", "start"], "[[replay]]"),
            (["t/>", "--since", "soon"], "soon"),
        ] {
            site.run(&[&["replay"], &arguments[..], target].concat())
                .failed_saying(&[words]);
        }
    }
}

#[test]
fn an_export_declares_the_stores_as_they_are() {
    let site = recording();
    let exported = site.run(&["export"]).succeeded();
    assert!(
        exported.contains("[[cache]]")
            && exported.contains("[[replay]]")
            && !exported.contains("#cache"),
        "{exported}"
    );
    site.write("exported.toml", exported);
    site.run(&["apply", "exported.toml", "--prune"]).succeeded();
    assert_eq!(site.json(&["cache", "get", ">"]).len(), 2);
}
