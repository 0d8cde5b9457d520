use std::time::Duration;

/// The start of each payload.
pub struct Stamp {
    /// Since the start of the run.
    pub sent: Duration,
    /// Counts through the whole run. The publishers take numbers in turn, so it also tells which
    /// one sent the message, and how many that one had sent before.
    pub number: u64,
}

impl Stamp {
    pub const BYTES: usize = 16;

    /// The number is masked with the run's id, so that what another run has left in a queue
    /// reads as far out of range.
    pub fn write(&self, run: u64, payload: &mut [u8]) {
        payload[..8].copy_from_slice(&(self.sent.as_nanos() as u64).to_le_bytes());
        payload[8..Self::BYTES].copy_from_slice(&(self.number ^ run).to_le_bytes());
    }

    pub fn read(run: u64, payload: &[u8]) -> Option<Self> {
        let (sent, rest) = payload.split_first_chunk()?;
        Some(Self {
            sent: Duration::from_nanos(u64::from_le_bytes(*sent)),
            number: u64::from_le_bytes(*rest.first_chunk()?) ^ run,
        })
    }
}
