//! What a check or a repair found.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;
use topicmesh_log::{Disk, Position, Segment};

/// What a check or a repair found.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// The messages that were read back whole.
    pub messages: u64,
    /// The size of those messages.
    pub bytes: u64,
    /// Each place that is damaged.
    pub faults: Vec<Fault>,
    /// The messages that are known to be stored and cannot be read.
    pub lost: Vec<LostMessage>,
    /// Where a repair put the damaged files.
    pub set_aside: Vec<PathBuf>,
    /// Whether the faults have been repaired.
    pub repaired: bool,
}

/// A damaged place in a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Fault {
    /// The file.
    pub file: PathBuf,
    /// The first byte that cannot be trusted.
    pub offset: u64,
    /// What is wrong there.
    pub problem: String,
}

/// A message whose body cannot be read.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct LostMessage {
    /// Its number.
    pub id: u64,
    /// The queues that held it.
    pub queues: Vec<String>,
}

impl Report {
    /// Whether the store can be used now: it had no fault, or has been repaired.
    pub fn is_sound(&self) -> bool {
        self.faults.is_empty() || self.repaired
    }
}

impl Fault {
    pub(crate) fn in_segment(
        disk: &dyn Disk,
        segment: Option<Segment>,
        at: Position,
        problem: &str,
    ) -> Self {
        let name = segment.map_or_else(|| Segment::name_of_missing(at.segment), |file| file.name());
        Self {
            file: disk.path().join(name),
            offset: at.offset.into(),
            problem: problem.into(),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} is damaged at offset {}: {}",
            self.file.display(),
            self.offset,
            self.problem
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for fault in &self.faults {
            writeln!(f, "{fault}")?;
        }
        for LostMessage { id, queues } in &self.lost {
            writeln!(f, "message {id} is lost from [{}]", queues.join(", "))?;
        }
        for path in &self.set_aside {
            writeln!(f, "set aside: {}", path.display())?;
        }
        let verdict = match (self.faults.is_empty(), self.repaired) {
            (true, _) => "The store is sound",
            (false, true) => "The store is repaired",
            (false, false) => "The store is damaged, and needs `topicmesh store repair`",
        };
        write!(
            f,
            "{verdict}. Readable messages: {} ({} bytes).",
            self.messages, self.bytes
        )
    }
}
