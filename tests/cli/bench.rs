//! `bench` over each protocol.

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::process::{Outcome, Process, topicmesh};

const PASSWORD: &str = "open sesame";
const CONFIG: &str = "
[limits]
max_message_size = '4 MiB'

[listen]
mqtt = '127.0.0.1:0'
amqp = '127.0.0.1:0'
http = '127.0.0.1:0'
amqps = '127.0.0.1:0'
https = '127.0.0.1:0'

[tls]
certificate = 'server.pem'
key = 'server.key'

[[queue]]
name = 'work/eu'

[[queue]]
name = 'shut'
ingress = false
";
const ANN: &str = "[[user]]\nname = 'ann'\npassword_env = 'ANNS_PASSWORD'\n";

/// A broker, and the options that aim `bench` at it by each protocol.
struct Target {
    mqtt: String,
    amqp: String,
    http: String,
    amqps: String,
    https: String,
    _process: Process,
    directory: TempDir,
}

impl Target {
    fn start(more: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let spawn = |arguments: &[&str]| {
            let mut command = topicmesh(arguments);
            Process::spawn(
                command
                    .current_dir(&directory)
                    .env("ANNS_PASSWORD", PASSWORD),
            )
        };
        for kind in ["ca", "server"] {
            spawn(&["cert", "--dir", ".", kind]).finish().succeeded();
        }
        fs::write(
            directory.path().join("broker.toml"),
            [CONFIG, more].concat(),
        )
        .unwrap();
        let mut process = spawn(&["serve", "--config", "broker.toml"]);
        let mut at = |name| process.listening_for(name);
        Self {
            mqtt: format!("--server mqtt://{}", at("MQTT")),
            amqp: format!("--server amqp://{}", at("AMQP")),
            http: format!("--http --server http://{}", at("HTTP")),
            amqps: format!("--ca ca.pem --server amqps://{}", at("AMQPS")),
            https: format!("--ca ca.pem --http --server https://{}", at("HTTPS")),
            _process: process,
            directory,
        }
    }

    fn bench(&self, way: &str, options: &str) -> Outcome {
        self.bench_with_password("", way, options)
    }

    fn bench_with_password(&self, password: &str, way: &str, options: &str) -> Outcome {
        let mut command = topicmesh(&["bench", "--json", "--timeout", "20s"]);
        command.args(way.split(' ')).args(options.split(' '));
        command.env("TOPICMESH_PASSWORD", password);
        Process::spawn(command.current_dir(&self.directory)).finish()
    }
}

/// Published, delivered, lost and unexpected.
#[track_caller]
fn counts(outcome: Outcome) -> [u64; 4] {
    let report: Value = serde_json::from_str(&outcome.succeeded()).unwrap();
    ["published", "delivered", "lost", "unexpected"].map(|name| report[name].as_u64().unwrap())
}

#[test]
fn every_subscriber_gets_every_message_by_each_protocol() {
    let target = Target::start("");
    for way in [&target.mqtt, &target.amqp, &target.http] {
        for mode in ["", " --persistent"] {
            let options = format!("--publishers 3 --subscribers 2 --count 300 --threads 2{mode}");
            let outcome = target.bench(way, &options);
            assert_eq!(counts(outcome), [300, 600, 0, 0], "{way}{mode}");
        }
    }
}

#[test]
fn a_run_through_a_queue_leaves_nothing_for_the_next() {
    let target = Target::start("");
    for way in [&target.mqtt, &target.amqp, &target.http, &target.mqtt] {
        let outcome = target.bench(way, "--queue work/eu --publishers 4 --count 200");
        assert_eq!(counts(outcome), [200, 200, 0, 0], "{way}");
    }
}

#[test]
fn what_another_run_left_in_a_queue_is_no_delivery() {
    let target = Target::start("");
    let unread = "--persistent --count 5 --target queue://work/eu --source topic://elsewhere";
    let mut command = topicmesh(&["bench", "--timeout", "1s"]);
    command.args(target.amqp.split(' ')).args(unread.split(' '));
    let outcome = Process::spawn(&mut command).finish();
    outcome.failed_saying(&["nothing arrived"]);
    let outcome = target.bench(&target.amqp, "--queue work/eu --count 10");
    assert_eq!(counts(outcome), [10, 10, 0, 5]);
}

#[test]
fn amqp_outlasts_its_first_credit_in_both_directions() {
    let target = Target::start("");
    let outcome = target.bench(&target.amqp, "--count 70000 --in-flight 20000 --size 16");
    assert_eq!(counts(outcome), [70_000, 70_000, 0, 0]);
}

#[test]
fn a_message_may_be_larger_than_a_frame_or_a_read() {
    let target = Target::start("");
    for way in [&target.amqp, &target.http] {
        let outcome = target.bench(way, "--persistent --count 3 --size 2500KiB");
        assert_eq!(counts(outcome), [3, 3, 0, 0], "{way}");
    }
}

#[test]
fn it_logs_in_over_tls() {
    let target = Target::start(ANN);
    for way in [&target.amqps, &target.https] {
        let run = |password| target.bench_with_password(password, way, "--user ann --count 50");
        assert_eq!(counts(run(PASSWORD)), [50, 50, 0, 0], "{way}");
        run("wrong").failed_saying(&["TOPICMESH_PASSWORD"]);
    }
}

#[test]
fn a_refusal_ends_the_run_with_the_brokers_reason() {
    let target = Target::start("");
    for way in [&target.mqtt, &target.amqp, &target.http] {
        for queue in ["missing", "shut"] {
            let outcome = target.bench(way, &format!("--queue {queue} --count 5"));
            outcome.failed_saying(&[queue]);
        }
    }
    let outcome = target.bench(&target.amqp, "--size 9MiB");
    outcome.failed_saying(&["limit", "--size"]);
}

#[test]
fn options_for_another_protocol_are_refused() {
    let target = Target::start("");
    let outcome = target.bench(&target.mqtt, "--target a --source a");
    outcome.failed_saying(&["are for AMQP"]);
    let outcome = target.bench(&target.amqp, "--http");
    outcome.failed_saying(&["HTTP port"]);
    let outcome = target.bench("--server amqp://ann:secret@127.0.0.1:1", "--count 1");
    assert!(!outcome.stderr.contains("secret"));
    outcome.failed_saying(&["--user"]);
}
