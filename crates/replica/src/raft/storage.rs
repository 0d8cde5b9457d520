//! The journal as Raft's log storage.

use std::fmt::Debug;
use std::ops::RangeBounds;
use std::{io, mem};

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};

use super::{Entry, LogId, Types, Vote};
use crate::journal::content_of;
use crate::parts::{Parts, Shared};
use crate::record::Record;

/// About how much of the log is read at a time for a member that is behind.
const READ_BYTES: u32 = 2 << 20;

impl RaftLogStorage<Types> for Shared {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let index = &self.lock().journal.index;
        Ok(LogState {
            last_purged_log_id: index.purged,
            last_log_id: index.last(),
        })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        Ok(self.attempt(|parts| parts.write_and_sync(&Record::Vote(*vote)))?)
    }

    /// A member syncs in the background, so that its peers get the entries meanwhile.
    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
    {
        self.attempt(|parts| {
            for entry in entries {
                parts.write(&Record::Entry(entry.log_id, content_of(&entry)))?;
                parts.journal.remember(entry);
            }
            if !(parts.has_peers && parts.options.background_threads) {
                return parts
                    .journal
                    .log
                    .sync()
                    .map(|()| flushed.io_completed(Ok(())));
            }
            let begin = || {
                let shared = self.clone();
                tokio::task::spawn_blocking(move || shared.sync_until_nobody_waits());
                Vec::new()
            };
            parts.awaiting_sync.get_or_insert_with(begin).push(flushed);
            Ok(())
        })?;
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        Ok(self.attempt(|parts| parts.write_and_sync(&Record::Truncate(last.next_index())))?)
    }

    /// The checkpoint already records this. Files go later, when no message needs them.
    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.lock().journal.index.purge(last);
        Ok(())
    }
}

impl Shared {
    fn sync_until_nobody_waits(&self) {
        loop {
            let mut parts = self.lock();
            parts.awaiting_sync.take_if(|waiting| waiting.is_empty());
            let Some(waiting) = parts.awaiting_sync.as_mut().map(mem::take) else {
                return;
            };
            let flush = parts.journal.log.flush();
            drop(parts);
            let end = flush.run();
            let outcome = self.attempt(|parts| parts.journal.log.note_synced(end?));
            for flushed in waiting {
                flushed.io_completed(outcome.clone().map_err(Into::into));
            }
        }
    }
}

impl RaftLogReader<Types> for Shared {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        Ok(self.attempt(|Parts { journal, .. }| journal.entries(journal.index.range(range)))?)
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let mut left = READ_BYTES;
        Ok(self.attempt(|Parts { journal, .. }| {
            journal.entries(journal.index.range(start..end).take_while(|slot| {
                let after = left.saturating_sub(slot.length);
                mem::replace(&mut left, after) > 0
            }))
        })?)
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.lock().journal.index.vote)
    }
}
