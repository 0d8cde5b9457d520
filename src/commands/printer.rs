//! Writing messages and results to standard output.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};

use data_encoding::BASE64;
use miette::miette;
use serde::Serialize;
use tokio::io::{AsyncWriteExt, Stdout};
use topicmesh_client::Message;
use topicmesh_resource::{QueuedMessage, StoredMessage};

const BATCH_BYTES: usize = 256 * 1024;

/// Each message takes one line, unless its payload holds line breaks.
#[derive(Clone, Copy)]
pub enum Layout {
    TopicAndPayload,
    Payload,
    Json,
}

impl Layout {
    pub fn chosen(json: bool, payload_only: bool) -> Self {
        match (json, payload_only) {
            (true, _) => Self::Json,
            (_, true) => Self::Payload,
            _ => Self::TopicAndPayload,
        }
    }
}

/// Gathers lines and writes them together. The writing is asynchronous, so the connection is kept
/// alive while whatever reads the output is paused.
pub struct Printer {
    layout: Layout,
    is_terminal: bool,
    lines: Vec<u8>,
    stdout: Stdout,
}

impl Printer {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            is_terminal: io::stdout().is_terminal(),
            lines: Vec::new(),
            stdout: tokio::io::stdout(),
        }
    }

    pub fn add(&mut self, message: &Message) {
        self.add_line(message.topic(), message.payload(), || Json::of(message));
    }

    pub fn add_queued(&mut self, queued: &QueuedMessage) {
        self.add_line(&queued.message.topic, &queued.message.payload, || queued);
    }

    pub fn add_stored(&mut self, message: &StoredMessage) {
        self.add_line(&message.topic, &message.payload, || message);
    }

    fn add_line<T: Serialize>(&mut self, topic: &str, payload: &[u8], json: impl FnOnce() -> T) {
        let start = self.lines.len();
        match self.layout {
            Layout::TopicAndPayload => {
                self.lines.extend_from_slice(topic.as_bytes());
                self.lines.push(b' ');
                self.lines.extend_from_slice(payload);
            }
            Layout::Payload => self.lines.extend_from_slice(payload),
            Layout::Json => serde_json::to_writer(&mut self.lines, &json())
                .expect("strings and numbers can be written to memory"),
        }
        if self.is_terminal {
            let line = self.lines.split_off(start);
            escape_for_terminal(&line, &mut self.lines);
        }
        self.lines.push(b'\n');
    }

    pub fn is_full(&self) -> bool {
        self.lines.len() >= BATCH_BYTES
    }

    /// Writes what has been added. Returns `false` if nobody reads the output any more.
    pub async fn flush(&mut self) -> miette::Result<bool> {
        let written = self.stdout.write_all(&self.lines).await;
        self.lines.clear();
        is_still_read(written.and(self.stdout.flush().await))
    }
}

/// Like `println!`, but without its panic when the output is closed or full.
pub fn print_line(line: impl Display) -> miette::Result<()> {
    is_still_read(writeln!(io::stdout(), "{line}")).map(drop)
}

/// Like [`print_line`], for a line that holds text from a message.
pub fn print_harmless(line: &str) -> miette::Result<()> {
    let mut escaped = Vec::new();
    escape_for_terminal(line.as_bytes(), &mut escaped);
    print_line(String::from_utf8_lossy(&escaped))
}

/// A closed pipe is how `head` says that it has seen enough, so it is no failure.
pub fn is_still_read(written: io::Result<()>) -> miette::Result<bool> {
    match written {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(miette!("cannot write to standard output: {error}")),
    }
}

/// Spells out whatever a terminal might obey. The spelling is JSON's, so JSON stays valid.
fn escape_for_terminal(text: &[u8], out: &mut Vec<u8>) {
    for chunk in text.utf8_chunks() {
        for c in chunk.valid().chars() {
            let _ = match c.is_control() && !matches!(c, '\n' | '\t') {
                true => write!(out, "\\u{:04x}", u32::from(c)),
                false => write!(out, "{c}"),
            };
        }
        out.extend(chunk.invalid().escape_ascii());
    }
}

#[derive(Serialize)]
struct Json<'a> {
    topic: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ttl_seconds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply_to: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    correlation_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    correlation_id_base64: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    properties: Vec<(&'a str, &'a str)>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    persistent: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    retained: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    redelivered: bool,
}

impl<'a> Json<'a> {
    fn of(message: &'a Message) -> Self {
        let text_or_base64 = |bytes: &'a [u8]| match str::from_utf8(bytes) {
            Ok(text) => (Some(text), None),
            Err(_) => (None, Some(BASE64.encode(bytes))),
        };
        let (payload, payload_base64) = text_or_base64(message.payload());
        let (correlation_id, correlation_id_base64) = message
            .correlation_id()
            .map(text_or_base64)
            .unwrap_or_default();
        Self {
            topic: message.topic(),
            payload,
            payload_base64,
            content_type: message.content_type(),
            ttl_seconds: message.time_to_live().map(|time| time.as_secs()),
            reply_to: message.reply_to(),
            correlation_id,
            correlation_id_base64,
            properties: message.user_properties().collect(),
            persistent: message.is_persistent(),
            retained: message.is_retained(),
            redelivered: message.is_redelivered(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_is_sent_no_control_sequence() {
        let mut shown = Vec::new();
        escape_for_terminal(b"\x1b[2J \xc2\x9b \x9b \r\x7f\tcaf\xc3\xa9\n", &mut shown);
        assert_eq!(
            String::from_utf8(shown).unwrap(),
            "\\u001b[2J \\u009b \\x9b \\u000d\\u007f\tcafé\n"
        );
    }
}
