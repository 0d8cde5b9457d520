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
    /// Whether checkpoints and other slow work get threads. If not, whoever needs them waits.
    pub background_threads: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            segment_bytes: 64 << 20,
            headroom_bytes: 1 << 20,
            interval: Duration::from_millis(100),
            background_threads: true,
        }
    }
}

impl Options {
    /// Does slow work without holding up Raft's other tasks.
    pub(crate) async fn offload<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        match self.background_threads {
            true => tokio::task::spawn_blocking(work)
                .await
                .expect("it does not panic"),
            false => work(),
        }
    }
}
