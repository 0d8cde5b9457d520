//! Starting the built binary and reading what it prints. Every wait has a limit.

use std::fmt::Debug;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::SocketAddr;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// The binary with its streams piped, and none of the settings of whoever runs the tests.
pub fn topicmesh(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_topicmesh"));
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"TOPICMESH_") {
            command.env_remove(name);
        }
    }
    command.args(arguments).env("NO_COLOR", "1");
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// Tries until it succeeds, and fails with the last error if that takes too long.
#[track_caller]
pub fn eventually<T, E: Debug>(mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(error) => assert!(Instant::now() < deadline, "gave up waiting: {error:#?}"),
        }
        thread::sleep(Duration::from_millis(25));
    }
}

/// A running `topicmesh serve` on free loopback ports, with a data directory of its own.
pub struct Broker {
    pub mqtt: SocketAddr,
    pub http: SocketAddr,
    pub process: Process,
    pub data: TempDir,
}

impl Broker {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Adds `arguments` to those of `serve`.
    pub fn start_with(arguments: &[&str]) -> Self {
        let data = TempDir::new().unwrap();
        let mut serve = topicmesh(&[
            "serve",
            "--mqtt",
            "127.0.0.1:0",
            "--amqp",
            "127.0.0.1:0",
            "--http",
            "127.0.0.1:0",
        ]);
        let mut process = Process::spawn(serve.arg("--data-dir").arg(data.path()).args(arguments));
        let (mqtt, http) = (process.listening_for("MQTT"), process.listening_for("HTTP"));
        Self {
            mqtt,
            http,
            process,
            data,
        }
    }

    /// A client command that finds this broker by its HTTP port.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = topicmesh(arguments);
        command.env("TOPICMESH_SERVER", format!("http://{}", self.http));
        command
    }

    pub fn spawn(&self, arguments: &[&str]) -> Process {
        Process::spawn(&mut self.command(arguments))
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        self.spawn(arguments).finish()
    }

    /// Starts `sub`, and returns once its subscriptions are in place.
    pub fn subscribe(&self, arguments: &[&str]) -> Process {
        let mut process = Process::spawn(self.command(&["sub"]).args(arguments));
        process.stderr.wait_for("subscribed to");
        process
    }
}

/// A child process, which is killed if it is dropped.
pub struct Process {
    child: Child,
    stdin: Option<ChildStdin>,
    pub stdout: Lines,
    pub stderr: Lines,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (stdout, stderr) = (
            Lines::of(child.stdout.take()),
            Lines::of(child.stderr.take()),
        );
        Self {
            stdin: child.stdin.take(),
            child,
            stdout,
            stderr,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits for `serve` to log where it listens.
    pub fn listening_for(&mut self, protocol: &str) -> SocketAddr {
        let words = format!("listening for {protocol} on ");
        let line = self.stderr.wait_for(&words);
        line.split_once(&words).unwrap().1.trim().parse().unwrap()
    }

    pub fn write(&mut self, input: impl AsRef<[u8]>) {
        self.stdin
            .as_mut()
            .unwrap()
            .write_all(input.as_ref())
            .unwrap();
    }

    /// Sends a signal, named as for `kill -s`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Ends its input and waits for it to exit.
    pub fn finish(mut self) -> Outcome {
        self.stdin = None;
        self.wait()
    }

    /// Waits for it to exit while its input is still open.
    pub fn wait(&mut self) -> Outcome {
        let (stderr, stdout) = (self.stderr.all(), self.stdout.all());
        Outcome {
            status: self.child.wait().unwrap(),
            stdout,
            stderr,
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// One output stream. A thread drains it, so the process never blocks on a full pipe.
pub struct Lines {
    coming: Receiver<String>,
    seen: String,
}

impl Lines {
    fn of(stream: Option<impl Read + Send + 'static>) -> Self {
        let (lines, coming) = mpsc::channel();
        if let Some(mut stream) = stream.map(BufReader::new) {
            thread::spawn(move || {
                let mut line = Vec::new();
                while stream
                    .read_until(b'\n', &mut line)
                    .is_ok_and(|bytes| bytes > 0)
                {
                    let _ = lines.send(String::from_utf8_lossy(&line).into_owned());
                    line.clear();
                }
            });
        }
        Self {
            coming,
            seen: String::new(),
        }
    }

    /// Reads on to the next line that holds `text`.
    pub fn wait_for(&mut self, text: &str) -> String {
        let deadline = Instant::now() + PATIENCE;
        let found = std::iter::from_fn(|| self.next(deadline)).find(|line| line.contains(text));
        found.unwrap_or_else(|| panic!("the output ended without {text:?}:\n{}", self.seen))
    }

    /// All that has come, without waiting for more.
    pub fn so_far(&mut self) -> &str {
        self.seen.extend(self.coming.try_iter());
        &self.seen
    }

    fn all(&mut self) -> String {
        let deadline = Instant::now() + PATIENCE;
        while self.next(deadline).is_some() {}
        self.seen.clone()
    }

    fn next(&mut self, deadline: Instant) -> Option<String> {
        match self
            .coming
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            Err(RecvTimeoutError::Timeout) => panic!("gave up waiting after:\n{}", self.seen),
            line => line.ok().inspect(|line| self.seen += line),
        }
    }
}

/// How a process ended, with everything that it printed.
#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Standard output, if it succeeded.
    pub fn result(self) -> Result<String, Self> {
        if self.status.success() {
            return Ok(self.stdout);
        }
        Err(self)
    }

    /// Asserts success, and returns standard output.
    #[track_caller]
    pub fn succeeded(self) -> String {
        assert!(self.status.success(), "{self:#?}");
        self.stdout
    }

    /// Asserts an orderly failure whose message holds all of `texts`, and returns standard output.
    #[track_caller]
    pub fn failed_saying(self, texts: &[&str]) -> String {
        assert!(matches!(self.status.code(), Some(1 | 2)), "{self:#?}");
        for text in texts {
            assert!(
                self.stderr.contains(text),
                "no {text:?} in:\n{}",
                self.stderr
            );
        }
        self.stdout
    }
}
