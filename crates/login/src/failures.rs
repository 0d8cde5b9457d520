//! Counts recent failures, and paces the sources that have too many.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::digest::Digest;
use crate::table::Table;
use crate::{Denial, lock};

const SOURCES: usize = 65_536;
const PACE: Duration = Duration::from_millis(125);
/// Half a minute of turns. Were the line short, a few guessers could keep it full and so lock out
/// the right password.
const LONGEST_LINE: usize = 240;

/// An address, or a name at an address.
#[derive(Clone, Copy)]
pub(crate) struct Source(Digest);

impl Source {
    pub fn address(peer: IpAddr) -> Self {
        Self::name(peer, "")
    }

    pub fn name(peer: IpAddr, user: &str) -> Self {
        Self(match peer.to_canonical() {
            IpAddr::V4(address) => Digest::of(&[&address.octets(), user.as_bytes()]),
            // One host commonly has a whole /64.
            IpAddr::V6(address) => Digest::of(&[&address.octets()[..8], user.as_bytes()]),
        })
    }
}

/// A leaky bucket for each source. It holds twice the limit, which bounds how long a source that
/// has stopped failing stays suspect.
pub(crate) struct Failures {
    records: Mutex<Table<Record>>,
    limit: u32,
    /// How long it takes to forget one failure.
    leak: Duration,
}

struct Record {
    empty_at: Instant,
    last_guess: Option<Digest>,
    /// Tokio's mutex is fair, and a dropped waiter leaves its queue.
    line: Arc<tokio::sync::Mutex<()>>,
}

impl Failures {
    pub fn new(limit: u32, leak: Duration) -> Self {
        Self {
            records: Mutex::new(Table::new(SOURCES, leak * 2 * limit)),
            limit,
            leak,
        }
    }

    pub fn count(&self, source: Source) {
        self.add(source, None);
    }

    /// Counts a guess unless it repeats the last one, and says whether it did.
    pub fn count_if_new(&self, source: Source, guess: Digest) -> bool {
        self.add(source, Some(guess))
    }

    pub fn is_suspect(&self, source: Source) -> bool {
        self.line_if_suspect(source).is_some()
    }

    /// Returns at once, unless the source is suspect.
    pub async fn wait_turn(&self, source: Source) -> Result<(), Denial> {
        if let Some(line) = self.line_if_suspect(source) {
            if Arc::strong_count(&line) > LONGEST_LINE {
                return Err(Denial::Busy);
            }
            let _front = line.lock().await;
            sleep(PACE).await;
        }
        Ok(())
    }

    fn line_if_suspect(&self, source: Source) -> Option<Arc<tokio::sync::Mutex<()>>> {
        let mut records = lock(&self.records);
        let record = records.get(&source.0)?;
        (record.empty_at > Instant::now() + self.leak * (self.limit - 1))
            .then(|| record.line.clone())
    }

    fn add(&self, source: Source, guess: Option<Digest>) -> bool {
        let now = Instant::now();
        let mut records = lock(&self.records);
        let Some(record) = records.get(&source.0) else {
            records.insert(
                source.0,
                Record {
                    empty_at: now + self.leak,
                    last_guess: guess,
                    line: Arc::default(),
                },
            );
            return true;
        };
        if guess.is_some() && guess == record.last_guess {
            return false;
        }
        record.last_guess = guess.or(record.last_guess);
        record.empty_at =
            (record.empty_at.max(now) + self.leak).min(now + self.leak * 2 * self.limit);
        true
    }
}
