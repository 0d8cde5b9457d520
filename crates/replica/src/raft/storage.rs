//! The journal as Raft's log storage. Every write is synced before it returns.

use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};

use super::{Entry, LogId, Parts, Shared, Types, Vote};
use crate::record::Record;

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
        self.attempt(|parts| parts.journal.record(&Record::Vote(*vote)))
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
    {
        self.attempt(|parts| parts.journal.append(entries))?;
        flushed.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.attempt(|parts| parts.journal.record(&Record::Truncate(last.next_index())))
    }

    /// The checkpoint already records this. Files go later, when no message needs them.
    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.lock().journal.index.purge(last);
        Ok(())
    }
}

impl RaftLogReader<Types> for Shared {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.attempt(|Parts { journal, .. }| {
            journal
                .index
                .range(range)
                .map(|slot| journal.entry(slot))
                .collect()
        })
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.lock().journal.index.vote)
    }
}
