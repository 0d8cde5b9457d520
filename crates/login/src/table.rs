//! A map that is bounded and forgets.

use std::time::Duration;

use hashlink::LruCache;
use tokio::time::Instant;

use crate::digest::Digest;

/// More than one, so that a table shrinks after a burst.
const SWEPT_PER_USE: usize = 2;

/// Forgets an entry that has not been used for `idle`, and the least recently used when full.
pub(crate) struct Table<V> {
    entries: LruCache<Digest, (Instant, V)>,
    idle: Duration,
}

impl<V> Table<V> {
    pub fn new(capacity: usize, idle: Duration) -> Self {
        Self {
            entries: LruCache::new(capacity),
            idle,
        }
    }

    pub fn get(&mut self, key: &Digest) -> Option<&mut V> {
        let now = self.sweep();
        if now - self.entries.peek(key)?.0 >= self.idle {
            self.entries.remove(key);
        }
        let (used, value) = self.entries.get_mut(key)?;
        *used = now;
        Some(value)
    }

    pub fn insert(&mut self, key: Digest, value: V) {
        let now = self.sweep();
        self.entries.insert(key, (now, value));
    }

    fn sweep(&mut self) -> Instant {
        let now = Instant::now();
        for _ in 0..SWEPT_PER_USE {
            if self
                .entries
                .iter()
                .next()
                .is_some_and(|(_, (used, _))| now - *used >= self.idle)
            {
                self.entries.remove_lru();
            }
        }
        now
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDLE: Duration = Duration::from_secs(60);

    fn key(number: u8) -> Digest {
        Digest::of(&[&[number]])
    }

    #[test]
    fn a_full_table_forgets_the_least_recently_used() {
        let mut table = Table::new(2, IDLE);
        table.insert(key(1), ());
        table.insert(key(2), ());
        table.get(&key(1));
        table.insert(key(3), ());
        assert_eq!(
            [1, 2, 3].map(|n| table.get(&key(n)).is_some()),
            [true, false, true]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn idle_entries_go_as_the_table_is_used() {
        let mut table = Table::new(100, IDLE);
        (0..10).for_each(|n| table.insert(key(n), ()));
        tokio::time::advance(IDLE).await;
        assert!((0..5).all(|_| table.get(&key(9)).is_none()));
        assert!(table.entries.is_empty());
    }
}
