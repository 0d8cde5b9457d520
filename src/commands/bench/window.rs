//! Holding each publisher back to what the subscribers have received.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::sync::Notify;

/// How far one publisher's messages have got.
pub struct Window {
    pub sent: AtomicU64,
    pub acknowledged: AtomicU64,
    /// For each subscriber, one past the latest message that it has seen. A lost message is
    /// passed over, so it does not shrink the window for the rest of the run.
    reached: Vec<AtomicU64>,
    moved: Notify,
}

impl Window {
    pub fn new(subscribers: u16) -> Self {
        Self {
            sent: AtomicU64::new(0),
            acknowledged: AtomicU64::new(0),
            reached: (0..subscribers).map(|_| AtomicU64::new(0)).collect(),
            moved: Notify::new(),
        }
    }

    pub fn reached_by(&self, subscriber: usize) -> u64 {
        self.reached[subscriber].load(Relaxed)
    }

    /// Takes effect on the publisher at the next [`announce`](Self::announce).
    pub fn advance(&self, subscriber: usize, reached: u64) {
        self.reached[subscriber].store(reached, Relaxed);
    }

    pub fn announce(&self) {
        self.moved.notify_one();
    }

    /// How far the slowest subscriber has got.
    pub fn reached_by_all(&self) -> u64 {
        self.reached
            .iter()
            .map(|it| it.load(Relaxed))
            .min()
            .unwrap_or(0)
    }

    /// Waits until every subscriber has got to `count`, and returns how far they are.
    pub async fn wait_for(&self, count: u64) -> u64 {
        loop {
            match self.reached_by_all() {
                reached if reached >= count => return reached,
                _ => self.moved.notified().await,
            }
        }
    }
}
