//! For how long a leader may speak to clients.
//!
//! Commits are fenced by Raft. Deliveries, and answers that store nothing, are fenced by time: no
//! other member can be elected while a majority's last answers are fresh.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

use super::SILENCE;

/// One member's time as leader.
pub struct Tenure {
    began: Instant,
    /// In microseconds from the beginning.
    until: AtomicU64,
    is_over: watch::Sender<bool>,
    /// Held while either of those changes.
    turn: Mutex<()>,
    has_changed: Condvar,
}

/// The store's share of a tenure. Dropping it tells the member that the reign is over.
pub struct Lease(
    pub Arc<Tenure>,
    #[expect(dead_code, reason = "it acts by being dropped")] pub oneshot::Sender<()>,
);

impl Tenure {
    pub(super) fn new() -> Self {
        Self {
            began: Instant::now(),
            until: AtomicU64::new(0),
            is_over: watch::Sender::new(false),
            turn: Mutex::new(()),
            has_changed: Condvar::new(),
        }
    }

    /// Whether it is certain that no other member leads.
    #[inline]
    pub fn holds(&self) -> bool {
        self.began.elapsed() < Duration::from_micros(self.until.load(SeqCst))
    }

    /// Like [`holds`](Self::holds), but blocks while that is in doubt: for a second or so at most.
    #[inline]
    pub fn confirm(&self) -> bool {
        self.holds() || self.await_verdict()
    }

    /// Whether it will never hold again.
    pub fn is_over(&self) -> bool {
        *self.is_over.borrow()
    }

    /// Resolves once it [is over](Self::is_over).
    pub async fn ended(&self) {
        _ = self.is_over.subscribe().wait_for(|it| *it).await;
    }

    pub(super) fn extend(&self, until: Instant) {
        let _turn = self.turn.lock();
        if !self.is_over() {
            let span = until.saturating_duration_since(self.began);
            self.until.fetch_max(span.as_micros() as u64, SeqCst);
            self.has_changed.notify_all();
        }
    }

    pub(crate) fn end(&self) {
        let _turn = self.turn.lock();
        self.until.store(0, SeqCst);
        self.is_over.send_replace(true);
        self.has_changed.notify_all();
    }

    #[cold]
    fn await_verdict(&self) -> bool {
        let mut turn = self.turn.lock();
        while !self.holds() {
            if self.is_over() {
                return false;
            }
            // The member's own thread may be stuck on its disk.
            if self.has_changed.wait_for(&mut turn, SILENCE).timed_out() {
                drop(turn);
                self.end();
                return false;
            }
        }
        true
    }
}
