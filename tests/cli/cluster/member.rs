//! One member: its process, its files, and what a client can ask of it.

use std::fmt::Write;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::{fs, io, thread};

use data_encoding::BASE64;
use serde_json::Value;

use super::request::{self, LOCALHOST, Response};
use crate::process::{Outcome, eventually};
use crate::site::Site;

pub const FILE: &str = "member.toml";
pub const DATA: &str = "topicmesh-data";

pub struct Member {
    pub name: &'static str,
    pub site: Site,
    pub mqtt: SocketAddr,
    pub amqp: SocketAddr,
    pub http: SocketAddr,
    /// Where it listens for the other members.
    pub address: SocketAddr,
    /// Of its processes that have ended.
    log: String,
}

impl Member {
    pub fn new(name: &'static str, [mqtt, amqp, http, address]: [SocketAddr; 4]) -> Self {
        let mut site = Site::new();
        site.listen = [mqtt, amqp, http].map(|it| it.to_string());
        Self {
            name,
            site,
            mqtt,
            amqp,
            http,
            address,
            log: String::new(),
        }
    }

    pub fn start(&mut self) {
        self.site.start(&["--config", FILE]);
    }

    /// Serves its data directory as a single node.
    pub fn start_alone(&mut self) {
        self.site.start(&[]);
    }

    pub fn stop(&mut self) {
        let outcome = self.end("TERM");
        assert!(outcome.status.success(), "{}: {outcome:#?}", self.name);
    }

    pub fn kill(&mut self) {
        self.end("KILL");
    }

    pub fn signal(&mut self, name: &str) {
        let (member, process) = (self.name, self.site.broker());
        assert!(!process.has_exited(), "{member} has exited by itself");
        process.signal(name);
    }

    fn end(&mut self, signal: &str) -> Outcome {
        self.signal(signal);
        let outcome = self.site.broker().wait();
        self.site.kill();
        writeln!(self.log, "{}-- SIG{signal}", outcome.stderr).unwrap();
        assert!(!outcome.stderr.contains("panicked"), "{}", self.name);
        outcome
    }

    pub fn wipe(&self) {
        fs::remove_dir_all(self.site.path(DATA)).unwrap();
    }

    /// The files of its data directory whose names hold `text`, in order of name.
    pub fn files(&self, text: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.site.path(DATA)).unwrap().flatten();
        let entries = entries.filter(|it| it.file_name().to_str().unwrap().contains(text));
        let mut paths: Vec<_> = entries.map(|it| it.path()).collect();
        paths.sort();
        paths
    }

    /// Whether its log has this payload, not counting what has been set aside.
    pub fn has_on_disk(&self, payload: &str) -> bool {
        let mut segments = self.files(".log");
        segments.retain(|it| it.extension().unwrap() == "log");
        let mut contents = segments.iter().flat_map(fs::read);
        contents.any(|bytes| memchr::memmem::find(&bytes, payload.as_bytes()).is_some())
    }

    /// All that its processes have logged.
    pub fn log(&mut self) -> String {
        let mut log = self.log.clone();
        if self.site.is_serving() {
            log += self.site.broker().stderr.so_far();
        }
        log
    }

    /// The answer of `/readyz`.
    pub fn readiness(&self) -> io::Result<Response> {
        request::get(self.http, "/readyz")
    }

    /// Sends a request with this member's own admin token.
    pub fn request(&self, line: &str, headers: &[&str], body: &str) -> io::Result<Response> {
        let token = fs::read_to_string(self.site.path(DATA).join("admin-token"))?;
        let login = format!("Authorization: Bearer {}", token.trim());
        let socket = request::dial(LOCALHOST, self.http)?;
        request::send(socket, line, &[headers, &[&login]].concat(), body)
    }

    /// Publishes over HTTP as a user, from a chosen address.
    #[track_caller]
    pub fn post_as(&self, from: IpAddr, user: &str, password: &str, topic: &str) -> Response {
        let login = BASE64.encode(format!("{user}:{password}").as_bytes());
        let login = format!("Authorization: Basic {login}");
        let line = format!("POST /TOPIC/{topic}");
        eventually(|| {
            request::send(request::dial(from, self.http)?, &line, &[&login], "")?.decided()
        })
    }

    /// The cluster, as a client of this member sees it.
    pub fn status(&self) -> io::Result<Value> {
        let response = self.request("GET /api/v1/cluster", &[], "")?.having(200)?;
        Ok(serde_json::from_str(&response.body)?)
    }

    /// Stores each payload once, however many tries that takes.
    #[track_caller]
    pub fn store(&self, topic: &str, payloads: &[impl AsRef<str>]) {
        for payload in payloads.iter().map(AsRef::as_ref) {
            let line = format!("POST /TOPIC/{topic}");
            let key = format!("Idempotency-Key: {payload}");
            let response = eventually(|| self.request(&line, &[&key], payload)?.decided());
            response.having(200).unwrap();
        }
    }

    /// Runs a command until it succeeds, and returns what it printed.
    #[track_caller]
    pub fn insist(&self, arguments: &[&str]) -> String {
        eventually(|| self.site.run(arguments).result())
    }

    #[track_caller]
    pub fn browse(&self, queue: &str) -> Vec<String> {
        let printed = self.insist(&["queue", "browse", queue, "--payload-only"]);
        printed.lines().map(String::from).collect()
    }
}

impl Drop for Member {
    /// A failed test shows the end of each log, and leaves all of it in a file.
    fn drop(&mut self) {
        if !thread::panicking() {
            return;
        }
        let (log, test) = (self.log(), thread::current());
        let test = test.name().and_then(|it| it.rsplit(':').next());
        let name = format!("{}-{}.log", test.unwrap_or_default(), self.name);
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let _ = fs::write(&path, &log);
        let lines: Vec<_> = log.lines().collect();
        let end = lines[lines.len().saturating_sub(25)..].join("\n");
        eprintln!("\nThe end of {}:\n{end}", path.display());
    }
}
