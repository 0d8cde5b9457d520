//! The configuration file, through `check` and `serve`.

use std::fs;

use tempfile::NamedTempFile;
use topicmesh_mqtt::Reason;

use crate::client::{Client, hello};
use crate::process::{Broker, Outcome, Process, topicmesh};

const EVERY_KEY: &str = r#"
[node]
name = "ottawa"
data_dir = "data"
allow_anonymous = true
shards = 2

[listen]
mqtt = "127.0.0.1:1883"
http = "[::1]:8080"
allowed_origins = ["https://app.example.com"]

[limits]
max_message_size = "1 KiB"
max_subscriptions = 100
max_topic_aliases = 8
max_subscriber_backlog = "8 MiB"
max_total_backlog = 100_000_000
slow_subscriber = "drop"
max_session_size = "64 MiB"
full_session = "reject"
connect_timeout = "5s"
max_keep_alive = "1m"
"#;

fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::with_suffix(".toml").unwrap();
    fs::write(&file, content).unwrap();
    file
}

fn run(arguments: &[&str], file: &NamedTempFile) -> Outcome {
    Process::spawn(topicmesh(arguments).arg(file.path())).finish()
}

/// A broker that is configured by `text`, but listens on free loopback ports.
pub fn serve(text: &str, arguments: &[&str]) -> Broker {
    let file = file(text);
    Broker::start_with(&[&["--config", file.path().to_str().unwrap()], arguments].concat())
}

#[test]
fn check_accepts_every_key_no_key_and_a_file_from_windows() {
    for text in [
        EVERY_KEY,
        "",
        &format!("\u{feff}{}", EVERY_KEY.replace('\n', "\r\n")),
    ] {
        assert!(
            run(&["check"], &file(text))
                .succeeded()
                .contains("is valid")
        );
    }
}

#[test]
fn the_file_takes_effect() {
    let broker = serve(EVERY_KEY, &[]);
    let mut client = Client::open(broker.mqtt);
    assert_eq!(
        client.greet(hello("")).properties.topic_alias_maximum(),
        Some(8)
    );
    client.subscribe("$SYS/client/reply-to");
    assert!(client.message().text().starts_with("$P2P/v:ottawa/"));
    client.publish("a", [0; 1025]);
    client.ends_with(Reason::PACKET_TOO_LARGE, "limit of 1024");
}

#[test]
fn a_mistake_gives_one_message_with_its_line_and_column() {
    let mistakes = [
        ("[nodes]", "1:2", "unknown field `nodes`"),
        ("[node]\nnmae = \"a\"", "2:1", "`name`"),
        ("[node]\nname = \"a\"\nname = \"b\"", "3:1", "duplicate"),
        ("[node]\nname = ottawa", "2:8", "quoted"),
        ("[node]\nname = \"a/b\"", "2:8", "letters, digits"),
        ("[node]\nshards = 0", "2:10", "nonzero"),
        ("[node]\nallow_anonymous = \"yes\"", "2:19", "boolean"),
        ("[listen]\nmqtt = \"1883\"", "2:8", "a host and a port"),
        (
            "[listen]\nallowed_origins = [\"*\"]",
            "2:",
            "https://app.example.com",
        ),
        ("[limits]\nmax_message_size = \"lots\"", "2:20", "64 MiB"),
        (
            "[limits]\nmax_message_size = \"1 GiB\"",
            "2:20",
            "at most 255",
        ),
        ("[limits]\nmax_total_backlog = -1", "2:21", "positive"),
        (
            "[limits]\nslow_subscriber = \"block\"",
            "2:19",
            "`disconnect` or `drop`",
        ),
        ("[limits]\nmax_keep_alive = \"1500ms\"", "2:18", "\"60s\""),
        (
            "[[user]]\nname = \"a\"\ncertificate = true\nconflate = \"2h\"",
            "1:1",
            "at most",
        ),
        ("[limits]\nconnect_timeout = \"10\"", "2:19", "\"10s\""),
    ];
    let serve = [
        "serve",
        "--mqtt",
        "127.0.0.1:0",
        "--amqp",
        "127.0.0.1:0",
        "--http",
        "127.0.0.1:0",
        "--config",
    ];
    for (text, place, words) in mistakes {
        let file = file(text);
        let place = format!("{}:{place}", file.path().display());
        for arguments in [&["check"][..], &serve] {
            let outcome = run(arguments, &file);
            assert_eq!(outcome.stderr.matches("Error").count(), 1, "{outcome:#?}");
            assert_eq!(outcome.failed_saying(&[&place, words]), "");
        }
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    let utf_16 = file(b"\xff\xfe[\0");
    let path = utf_16.path().to_str().unwrap().to_owned();
    run(&["check"], &utf_16).failed_saying(&[&path, "UTF-8"]);
    drop(utf_16);
    Process::spawn(&mut topicmesh(&["check", &path]))
        .finish()
        .failed_saying(&[&path, "No such file"]);
}

#[test]
fn any_listener_off_loopback_turns_anonymous_access_off_unless_it_is_asked_for() {
    for (listen, node, access) in [
        ("", "", "may do everything"),
        ("mqtt = \"[::1]:1883\"", "", "may do everything"),
        ("", "allow_anonymous = false", "anonymous access is off"),
        ("mqtt = \"0.0.0.0:1883\"", "", "--allow-anonymous"),
        ("http = \"[::]:8080\"", "", "--allow-anonymous"),
        ("amqp = \"0.0.0.0:5672\"", "", "--allow-anonymous"),
        (
            "mqtt = \"0.0.0.0:1883\"",
            "allow_anonymous = true",
            "may publish and subscribe",
        ),
    ] {
        let said = run(
            &["check"],
            &file(format!("[listen]\n{listen}\n[node]\n{node}")),
        )
        .succeeded();
        assert!(said.contains(access), "{listen} {node}: {said}");
    }
}
