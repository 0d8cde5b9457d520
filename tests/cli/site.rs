//! A working directory in which brokers come and go, and commands run beside them.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::process::{Outcome, Process, topicmesh};

pub struct Site {
    broker: Option<Process>,
    mqtt: String,
    http: String,
    directory: TempDir,
    /// Where the broker is told to listen for MQTT, AMQP and HTTP.
    pub listen: [String; 3],
    /// Set for every command, and for the broker.
    pub environment: Vec<(&'static str, &'static str)>,
}

impl Site {
    pub fn new() -> Self {
        Self {
            broker: None,
            mqtt: String::new(),
            http: String::new(),
            directory: TempDir::new().unwrap(),
            listen: ["127.0.0.1:0"; 3].map(String::from),
            environment: Vec::new(),
        }
    }

    pub fn serving() -> Self {
        let mut site = Self::new();
        site.start(&[]);
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn spawn_serve(&self, arguments: &[&str]) -> Process {
        let [mqtt, amqp, http] = &self.listen;
        let mut serve = self.command(&["serve", "--mqtt", mqtt, "--amqp", amqp, "--http", http]);
        Process::spawn(serve.args(arguments))
    }

    pub fn start(&mut self, arguments: &[&str]) {
        let mut broker = self.spawn_serve(arguments);
        self.mqtt = broker.listening_for("MQTT").to_string();
        self.http = broker.listening_for("HTTP").to_string();
        self.broker = Some(broker);
    }

    /// Returns the broker's log.
    pub fn stop(&mut self) -> String {
        let broker = self.broker.take().unwrap();
        broker.signal("TERM");
        let outcome = broker.finish();
        assert!(outcome.status.success(), "{outcome:#?}");
        outcome.stderr
    }

    /// Ends the broker with SIGKILL.
    pub fn kill(&mut self) {
        self.broker = None;
    }

    pub fn restart(&mut self, arguments: &[&str]) {
        self.stop();
        self.start(arguments);
    }

    pub fn broker(&mut self) -> &mut Process {
        self.broker.as_mut().unwrap()
    }

    pub fn is_serving(&self) -> bool {
        self.broker.is_some()
    }

    pub fn mqtt(&self) -> &str {
        &self.mqtt
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = topicmesh(arguments);
        command.env("TOPICMESH_SERVER", format!("http://{}", self.http));
        command
            .current_dir(&self.directory)
            .envs(self.environment.clone());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        Process::spawn(&mut self.command(arguments)).finish()
    }

    pub fn run_with_token(&self, arguments: &[&str], token: &str) -> Outcome {
        Process::spawn(self.command(arguments).env("TOPICMESH_TOKEN", token)).finish()
    }

    /// Runs a command with `--json`, and reads each line that it prints.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Vec<Value> {
        let printed = self.run(&[arguments, &["--json"]].concat()).succeeded();
        let lines = printed.lines();
        lines
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Publishes persistent messages.
    #[track_caller]
    pub fn store(&self, topic: &str, payloads: &[impl AsRef<str>]) {
        let mut publisher =
            Process::spawn(&mut self.command(&["pub", topic, "--persistent", "--lines"]));
        for payload in payloads {
            publisher.write(format!("{}\n", payload.as_ref()));
        }
        publisher.finish().succeeded();
    }

    /// The names of the queues that somebody declared.
    #[track_caller]
    pub fn queues(&self) -> Vec<String> {
        let listed = self.json(&["queue", "list"]);
        let names = listed
            .iter()
            .map(|it| it["queue"]["name"].as_str().unwrap());
        names
            .filter(|name| !name.starts_with('#'))
            .map(String::from)
            .collect()
    }
}
