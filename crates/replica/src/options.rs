//! The sizes and times of a store.

use std::time::Duration;

/// The sizes and times of a store. None of them affects the format on disk.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// A segment is sealed once it passes this size, or a smaller one on a small volume.
    pub segment_bytes: u64,
    /// The room at the end of the log that new messages must leave for acks and purges.
    pub headroom_bytes: u64,
    /// How often a busy store looks for space to reclaim, and a full one for space to use.
    pub interval: Duration,
    /// Whether checkpoints get a thread. If not, [`maintain`](crate::Store::maintain) writes them.
    pub background_checkpoints: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            segment_bytes: 64 << 20,
            headroom_bytes: 1 << 20,
            interval: Duration::from_millis(100),
            background_checkpoints: true,
        }
    }
}
