//! The connections that are behind, and the broker-wide cap on what they hold.

use std::collections::BinaryHeap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hashbrown::HashMap;
use parking_lot::Mutex;

use super::Outlet;
use crate::ending::Ending;
use crate::node::Node;
use crate::settings::{Limits, SlowSubscriber};

#[derive(Default)]
pub struct Laggards {
    /// The memory in all backlogs and held by conflation, with a common payload counted once.
    pub(super) total: Arc<AtomicUsize>,
    /// By address in memory.
    outlets: Mutex<HashMap<usize, Arc<Outlet>>>,
}

impl Laggards {
    pub(super) fn note(&self, outlet: &Arc<Outlet>, is_behind: bool) {
        let key = Arc::as_ptr(outlet).addr();
        match is_behind {
            true => self.outlets.lock().insert(key, outlet.clone()),
            false => self.outlets.lock().remove(&key),
        };
    }

    /// Replaces one figure in the total by another.
    pub(super) fn recount(&self, old: usize, new: usize) {
        self.total.fetch_add(new.wrapping_sub(old), Relaxed);
    }

    #[inline]
    pub(super) fn should_drop(&self, behind: usize, limits: &Limits) -> bool {
        behind > 0
            && limits.slow_subscriber == SlowSubscriber::Drop
            && (behind >= limits.max_subscriber_backlog
                || self.total.load(Relaxed) >= limits.max_total_backlog)
    }

    /// While the cap is exceeded, cuts off whoever is furthest behind.
    pub(super) fn enforce_cap(&self, node: &Node) {
        let limit = node.settings.limits.max_total_backlog;
        let cutoff = node.settings.limits.cutoff(limit);
        if self.total.load(Relaxed) <= cutoff {
            return;
        }
        let outlets: Vec<_> = self.outlets.lock().values().cloned().collect();
        let ranked = outlets
            .iter()
            .enumerate()
            .map(|(at, outlet)| (outlet.weight(), at));
        let mut ranked: BinaryHeap<_> = ranked.collect();
        // Going a little under the cap spares the next write another ranking.
        while self.total.load(Relaxed) > cutoff - cutoff / 16
            && let Some((1.., at)) = ranked.pop()
        {
            let outlet = &outlets[at];
            if outlet.is_open() {
                outlet.request_end(node, Ending::Slowest { limit });
                ranked.push((outlet.weight(), at));
            } else {
                // What it still needs in order to be told the reason is itself the largest.
                outlet.abandon(node);
            }
        }
    }
}
