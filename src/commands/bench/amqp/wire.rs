//! Buffered bytes to and from the broker.

use std::io;
use std::time::Duration;

use miette::{Report, Result, miette};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::time::{Interval, MissedTickBehavior, interval};
use topicmesh_amqp::frame::HEARTBEAT;

const READ_BYTES: usize = 128 << 10;

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub struct Wire {
    reader: ReadHalf<Box<dyn Duplex>>,
    writer: WriteHalf<Box<dyn Duplex>>,
    pub input: Vec<u8>,
    /// Whole frames. It is emptied once all of it has gone.
    pub output: Vec<u8>,
    written: usize,
    beats: Option<Interval>,
}

impl Wire {
    pub fn new(stream: Box<dyn Duplex>) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        Self {
            reader,
            writer,
            input: Vec::new(),
            output: Vec::new(),
            written: 0,
            beats: None,
        }
    }

    pub fn beat_every(&mut self, time: Duration) {
        let beats = self.beats.insert(interval(time));
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
    }

    /// Writes or reads once. It reads while it cannot write, so neither end can block the other.
    /// Cancelling it loses nothing.
    pub async fn exchange(&mut self) -> Result<()> {
        let is_writing = !self.output.is_empty();
        let write = async {
            while self.written < self.output.len() {
                match self.writer.write(&self.output[self.written..]).await? {
                    0 => return Err(io::ErrorKind::WriteZero.into()),
                    count => self.written += count,
                }
            }
            self.writer.flush().await
        };
        let beat = async { Some(self.beats.as_mut()?.tick().await) };
        self.input.reserve(READ_BYTES);
        tokio::select! {
            biased;
            // After a failed write, the read may still find the broker's reason.
            Ok(()) = write, if is_writing => {
                self.output.clear();
                self.written = 0;
            }
            Some(_) = beat => self.output.extend(HEARTBEAT),
            count = self.reader.read_buf(&mut self.input) => if count.map_err(lost)? == 0 {
                return Err(lost(io::Error::other("the broker closed it without giving a reason")));
            },
        }
        Ok(())
    }
}

fn lost(error: io::Error) -> Report {
    miette!(
        help = "check that the broker is running, and that --server is its AMQP port",
        "the connection was lost: {}",
        topicmesh_tls::explain(&error).unwrap_or_else(|| error.to_string())
    )
}
