//! `examples/cluster/run.sh`, and the commands that it suggests.

use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::network::Host;
use crate::process::{Process, eventually};

const BINARY: &str = env!("CARGO_BIN_EXE_topicmesh");
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/cluster/run.sh");

/// Lets the script end its members even if the test fails.
struct Example(Process);

impl Drop for Example {
    fn drop(&mut self) {
        if !self.0.has_exited() {
            self.0.signal("TERM");
            self.0.wait();
        }
    }
}

fn spawn(command: &mut Command, directory: &Path) -> Process {
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap());
    command.env("TMPDIR", directory).current_dir(directory);
    Process::spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()))
}

#[test]
fn the_example_does_what_it_suggests_and_leaves_nothing_behind() {
    let (host, directory) = (Host::claim(), TempDir::new().unwrap());
    let (ip, directory) = (host.port(0).ip(), directory.path());
    // A shell cannot catch a signal that it inherits as ignored, as background jobs do SIGINT.
    let mut script = Command::new("env");
    script.args([
        "--default-signal=INT",
        &format!("CLUSTER_HOST={ip}"),
        SCRIPT,
        BINARY,
    ]);
    let mut example = Example(spawn(&mut script, directory));
    example.0.stdout.wait_for("Ctrl-C");
    let printed = example.0.stdout.so_far().to_owned();
    let words = printed.split_whitespace();
    let addresses: Vec<SocketAddr> = words.filter_map(|it| it.parse().ok()).collect();
    assert_eq!(addresses.len(), 9, "{printed}");
    assert!(addresses.iter().all(|it| TcpStream::connect(it).is_ok()));

    let mut last = String::new();
    for line in printed.lines().filter_map(|it| it.strip_prefix("    ")) {
        let mut shell = Command::new("bash");
        shell.args(["-c", line]);
        last = eventually(|| spawn(&mut shell, directory).finish().result());
    }
    assert!(last.contains("two crates"), "{last}");

    example.0.signal("INT");
    example.0.wait().succeeded();
    assert!(addresses.iter().all(|it| TcpStream::connect(it).is_err()));
    assert_eq!(directory.read_dir().unwrap().count(), 0);
}
