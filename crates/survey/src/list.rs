//! A list of topics, one a line, as people save them.

use topicmesh_topic::{Invalid, MAX_BYTES, Topic};

/// The most that a reader need take of one line: a topic, a byte-order mark and a CRLF.
pub const MAX_LINE_BYTES: usize = MAX_BYTES + 5;

/// Reads the lines of one list, in order.
#[derive(Debug, Default)]
pub struct List {
    lines: u64,
}

/// A line that is no topic.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum BadLine {
    #[error("line {0} is not UTF-8")]
    Encoding(u64),
    #[error("line {0} has more than {MAX_BYTES} bytes, the limit for a topic")]
    TooLong(u64),
    #[error("line {0} is not a topic: {1}")]
    Invalid(u64, Invalid),
}

impl List {
    /// The topic on the next line, unless that is blank. Space around it is dropped.
    pub fn read<'a>(&mut self, line: &'a [u8]) -> Result<Option<Topic<'a>>, BadLine> {
        self.lines += 1;
        if line.len() >= MAX_LINE_BYTES && !line.ends_with(b"\n") {
            return Err(BadLine::TooLong(self.lines));
        }
        let text = str::from_utf8(line).map_err(|_| BadLine::Encoding(self.lines))?;
        // Lists that were joined have a mark in the middle.
        let text = Some(text.trim_start_matches('\u{feff}').trim()).filter(|it| !it.is_empty());
        let topic = text.map(Topic::new).transpose();
        topic.map_err(|why| BadLine::Invalid(self.lines, why))
    }
}
