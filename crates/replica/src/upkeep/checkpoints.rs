//! When to write a checkpoint, and which entries it then frees Raft from.

use std::thread;

use openraft::LogIdOptionExt;
use tokio::time::Instant;
use topicmesh_spool::State;

use super::{Upkeep, Written};
use crate::StoreError;
use crate::checkpoint::{self, Header};
use crate::compaction::is_sparse;
use crate::parts::Parts;
use crate::raft::{Applied, LogId};

/// A checkpoint must be paid for by this many times its size in log written or freed.
const AMORTISATION: u64 = 4;
/// After a checkpoint that was written in the background, the next waits this many times as long
/// as that took, so that a large idle state costs a busy broker little.
const REST: u32 = 20;
/// Unless this many segments have filled, all of which a restart would replay.
const MOST_SEGMENTS_RESTING: u64 = 32;
/// Each entry since the checkpoint costs memory, so many small ones also call for another.
const MOST_ENTRIES: u64 = 100_000;
/// A member keeps the entries in this many segments before the head, so that a peer which is a
/// little behind needs no snapshot.
const RETAINED_SEGMENTS: u32 = 3;

impl Parts {
    /// The last entry that Raft should now let go of, unless it has been told.
    pub fn next_purge(&mut self) -> Option<LogId> {
        let (index, head) = (&self.journal.index, self.journal.log.end().segment);
        let mut count = index.count_before(
            self.upkeep
                .checkpoint
                .header
                .applied
                .last_log_id
                .next_index(),
        );
        if self.has_peers && !self.space.is_full() {
            let old = index
                .slots
                .partition_point(|it| it.frame.segment + RETAINED_SEGMENTS < head);
            count = old
                .max(count.saturating_sub(MOST_ENTRIES as usize))
                .min(count);
        }
        let last = Some(index.slots[count.checked_sub(1)?].id);
        last.filter(|_| std::mem::replace(&mut self.upkeep.purging, last) != last)
    }

    /// The header for a checkpoint that goes as far as `applied`.
    pub fn header(&self, applied: Applied) -> Header {
        let (index, end) = (&self.journal.index, self.journal.log.end());
        let unapplied = index.range(applied.last_log_id.next_index()..).next();
        Header {
            resume: unapplied.map_or(end, |slot| slot.frame),
            vote: index.vote,
            applied,
        }
    }

    /// Waits for the checkpoint that is being written, if there is one.
    pub fn finish_checkpoint(&mut self) -> Result<(), StoreError> {
        let Some(thread) = self.upkeep.writing.take() else {
            return Ok(());
        };
        let (written, rest_end) = thread
            .join()
            .map_err(|_| StoreError::stopped("a checkpoint panicked"))?;
        self.upkeep.resting_until = Some(rest_end);
        self.adopt(written).map(drop)
    }

    pub(super) fn checkpoint_if_due(&mut self, state: &mut State) -> Result<bool, StoreError> {
        // On a full disk acks must wait, or they could use up the headroom before space comes back.
        // A member waits without the lock, which its heartbeats need.
        let is_urgent = self.space.is_full() && !self.has_peers;
        if is_urgent {
            self.finish_checkpoint()?;
        }
        // A checkpoint would not know of the bodies that a snapshot has brought so far.
        if self.staged.is_needed(state)
            || self.upkeep.writing.is_some()
            || !self.is_checkpoint_due(state)
        {
            return Ok(false);
        }
        self.secure()?;
        let header = self.header(self.machine.applied.clone());
        let (disk, last) = (self.disk.clone(), self.upkeep.checkpoint.number);
        // The last one stays, for a repair to fall back on.
        let write = move |snapshot| {
            checkpoint::remove_before(&*disk, last)?;
            checkpoint::write(&*disk, last + 1, header.clone(), snapshot)
        };
        self.upkeep.forget_growth();
        if self.options.background_threads && !is_urgent {
            let snapshot = state.snapshot();
            let thread = thread::Builder::new()
                .name("checkpoint".into())
                .spawn(move || {
                    let (began, written) = (Instant::now(), write(snapshot));
                    (written, Instant::now() + began.elapsed() * REST)
                });
            self.upkeep.writing = Some(thread.map_err(StoreError::stopped)?);
            return Ok(true);
        }
        Ok(self.adopt(write(state.snapshot()))? || self.adopt(write(state.snapshot()))?)
    }

    fn is_checkpoint_due(&self, state: &State) -> bool {
        let Upkeep {
            checkpoint,
            grown,
            freed,
            ..
        } = &self.upkeep;
        let journal = &self.journal;
        let covered = journal
            .index
            .count_before(checkpoint.header.applied.last_log_id.next_index());
        // Entries that are not yet committed hold a new checkpoint back to where they begin.
        let resume = self.header(self.machine.applied.clone()).resume;
        if resume == checkpoint.header.resume {
            return false;
        }
        let unsettled = journal
            .log
            .sealed()
            .range(checkpoint.header.resume.segment..resume.segment);
        let sparse = unsettled
            .map(|(_, file)| file)
            .filter(|file| is_sparse(file, state));
        let freeable: u64 = sparse
            .map(|file| file.size - state.live_bytes(file.number))
            .sum();
        if self.space.is_full() {
            return freeable > 0;
        }
        if self.upkeep.resting_until.is_some()
            && *grown < MOST_SEGMENTS_RESTING * self.space.segment_bytes
        {
            return false;
        }
        let price = AMORTISATION * checkpoint.size;
        *grown >= price.max(self.space.segment_bytes)
            || freeable + freed > price
            || (journal.index.slots.len() - covered) as u64
                >= MOST_ENTRIES.max(checkpoint.size / 256)
    }

    /// Takes a finished checkpoint into use. If it did not fit, makes way for the next attempt.
    pub fn adopt(&mut self, written: Written) -> Result<bool, StoreError> {
        match written {
            Ok(checkpoint) => {
                self.upkeep.checkpoint = checkpoint;
                self.upkeep.rested_at = None;
                self.space.follow(&self.upkeep);
                Ok(true)
            }
            Err(error) if error.is_full() => {
                self.space.release(&mut self.journal.log)?;
                if self.has_peers {
                    (self.upkeep.rested_at, self.upkeep.unsurveyed) = (Some(Instant::now()), 0);
                }
                Ok(false)
            }
            Err(error) => Err(error.into()),
        }
    }
}
