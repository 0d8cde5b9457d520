//! A connection that carries one request and its answer at a time, each after its length.

use std::io::{self, ErrorKind};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use super::card::Card;
use super::protocol::{Greeting, Versioned};
use super::{Duplex, Member, SILENCE};
use crate::field::Field;
use crate::raft::Seat;

/// The most that is read from somebody who has not been greeted, and the most that an answer takes.
pub const SHORT_BYTES: u64 = 64 << 10;
/// A buffer that has grown beyond this is not kept, and a declared length reserves no more.
const KEPT_BYTES: usize = 8 << 20;
/// A request gets a second longer for each of this many bytes.
const SLOWEST_RATE: usize = 1 << 20;
const LENGTH_BYTES: usize = size_of::<u64>();

pub struct Line {
    stream: BufReader<Box<dyn Duplex>>,
    buffer: Vec<u8>,
}

impl Line {
    pub fn new(stream: Box<dyn Duplex>) -> Self {
        Self {
            stream: BufReader::new(stream),
            buffer: Vec::new(),
        }
    }

    pub async fn send(&mut self, value: &impl Field) -> io::Result<()> {
        self.encode(value);
        self.write().await
    }

    pub async fn receive<T: Field>(&mut self, limit: u64) -> io::Result<T> {
        let unreadable = || io::Error::new(ErrorKind::InvalidData, "it is no member's port");
        let length = self.stream.read_u64_le().await?;
        if length > limit {
            return Err(unreadable());
        }
        self.clear();
        self.buffer.reserve(KEPT_BYTES.min(length as usize));
        let mut frame = (&mut self.stream).take(length);
        while frame.limit() > 0 {
            if frame.read_buf(&mut self.buffer).await? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        T::take(&mut &self.buffer[..]).ok_or_else(unreadable)
    }

    /// After an error the line is of no more use.
    pub async fn ask<T: Field>(
        &mut self,
        request: &impl Field,
        patience: Duration,
    ) -> io::Result<T> {
        self.encode(request);
        let patience = patience + Duration::from_secs((self.buffer.len() / SLOWEST_RATE) as u64);
        let exchange = timeout(patience, async {
            self.write().await?;
            self.receive::<Result<T, String>>(SHORT_BYTES).await
        });
        let answer = exchange.await.map_err(|_| silent())??;
        answer.map_err(|reason| io::Error::new(ErrorKind::PermissionDenied, reason))
    }

    fn encode(&mut self, value: &impl Field) {
        self.clear();
        self.buffer.extend([0; LENGTH_BYTES]);
        value.put(&mut self.buffer);
        let length = (self.buffer.len() - LENGTH_BYTES) as u64;
        self.buffer[..LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
    }

    async fn write(&mut self) -> io::Result<()> {
        self.stream.write_all(&self.buffer).await?;
        self.stream.flush().await
    }

    fn clear(&mut self) {
        self.buffer.clear();
        self.buffer.shrink_to(KEPT_BYTES);
    }
}

impl Member {
    /// Connects to a peer and exchanges cards. With its number, the line can carry Raft's requests.
    pub(super) async fn greet(&self, seat: &Seat, id: Option<u64>) -> io::Result<(Line, Card)> {
        let address = self.address_of(seat);
        let dialled = timeout(SILENCE, self.0.network.dial(&seat.name, address)).await;
        let dialled = dialled.unwrap_or_else(|_| Err(silent()));
        let mut line =
            Line::new(dialled.inspect_err(|_| self.note_unreachable(&seat.name, address))?);
        let greeting = Greeting {
            card: self.card(),
            callee: (seat.name.clone(), id),
        };
        let card = line.ask(&Versioned(Ok(greeting)), SILENCE).await?;
        Ok((line, card))
    }
}

fn silent() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "it does not answer")
}
