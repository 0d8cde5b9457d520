//! The work between commits: checkpoints, and giving back the space of dead messages.
//!
//! A segment can go once a checkpoint lies beyond it, Raft has no entry in it, and none of its
//! messages is live. Each member of a cluster does all this for itself.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use openraft::LogIdOptionExt;
use tokio::time::Instant;
use topicmesh_log::{DiskError, HEADER_BYTES, Log, Segment};
use topicmesh_spool::State;

use crate::StoreError;
use crate::bodies::Windows;
use crate::checkpoint::{self, Checkpoint, Header};
use crate::compaction::{Compaction, is_sparse};
use crate::parts::Parts;
use crate::raft::{Applied, LogId};
use crate::record::{Copies, Record};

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
/// The bytes of survivors that one step copies.
const COPY_BYTES: usize = 1 << 20;

const BUSY_SPARES: usize = 3;
const IDLE_SPARES: usize = 1;

type Written = Result<Checkpoint, DiskError>;

pub struct Upkeep {
    checkpoint: Checkpoint,
    writing: Option<JoinHandle<(Written, Instant)>>,
    resting_until: Option<Instant>,
    /// Bytes of log written, and freed, since the last checkpoint was begun.
    grown: u64,
    freed: u64,
    compaction: Compaction,
    /// The last entry that Raft was asked to purge.
    purging: Option<LogId>,
    /// When a step last found nothing to do, and the bytes committed since.
    rested_at: Option<Instant>,
    unsurveyed: u64,
}

impl Upkeep {
    pub fn new(checkpoint: Checkpoint, log: &Log) -> Self {
        let resume = checkpoint.header.resume;
        let sealed: u64 = log
            .sealed()
            .range(resume.segment..)
            .map(|(_, file)| file.size)
            .sum();
        Self {
            grown: (sealed + u64::from(log.end().offset)).saturating_sub(resume.offset.into()),
            checkpoint,
            writing: None,
            resting_until: None,
            freed: 0,
            compaction: Compaction::default(),
            purging: None,
            rested_at: None,
            unsurveyed: 0,
        }
    }

    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    pub fn note_frame(&mut self, payload_bytes: u64) {
        self.grown += payload_bytes + HEADER_BYTES as u64;
        self.unsurveyed += payload_bytes + HEADER_BYTES as u64;
    }

    pub fn forget_growth(&mut self) {
        (self.grown, self.freed) = (0, 0);
    }

    /// Waits for a checkpoint that is being written, whatever comes of it.
    pub fn abandon_checkpoint(&mut self) {
        if let Some(thread) = self.writing.take() {
            let _ = thread.join();
        }
    }

    /// An estimate. Most of the log is message bodies, which a checkpoint leaves out.
    pub fn next_checkpoint_bytes(&self) -> u64 {
        self.checkpoint.size + self.grown / 2
    }
}

impl Drop for Upkeep {
    /// The thread holds the directory's lock, which must not outlive the store.
    fn drop(&mut self) {
        self.abandon_checkpoint();
    }
}

impl Parts {
    /// Takes one short step, with nothing pending, and says when the next is due.
    pub fn step(
        &mut self,
        state: &mut State,
        windows: &mut Windows,
    ) -> Result<Option<Duration>, StoreError> {
        let interval = self.options.interval;
        self.hand_out_images(state);
        if self
            .upkeep
            .writing
            .as_ref()
            .is_some_and(JoinHandle::is_finished)
        {
            self.finish_checkpoint()?;
        }
        self.upkeep
            .resting_until
            .take_if(|end| *end <= Instant::now());
        // Looking at every segment after every commit would cost more than the commit.
        let pressing = if self.space.is_full() {
            self.options.headroom_bytes / 4
        } else {
            self.space.segment_bytes / 8
        };
        if let Some(rested) = self.upkeep.rested_at.map(|at| at.elapsed())
            && rested < interval
            && self.upkeep.unsurveyed < pressing
        {
            return Ok(Some(interval - rested));
        }
        // Often, because Raft reads all at once whatever a recovery has to leave to it.
        self.note_committed()?;
        if self.retire_dead_segment(state, windows)?
            || self.checkpoint_if_due(state)?
            || self.copy_survivors(state, windows)?
            || self.relieve_full_disk(state)?
        {
            self.upkeep.rested_at = None;
            return Ok(Some(Duration::ZERO));
        }

        let is_quiet = std::mem::take(&mut self.upkeep.unsurveyed) == 0;
        self.upkeep.rested_at = Some(Instant::now());
        if is_quiet {
            self.secure()?;
            windows.shrink();
            self.journal.forget_recent();
            self.journal.log.drop_spares(IDLE_SPARES)?;
            self.journal.log.write_watermark()?;
            self.space.measure(&self.journal.log)?;
        }
        // A peer can need an image at any time.
        let is_waiting = self.has_peers
            || self.upkeep.writing.is_some()
            || self.pins.any()
            || self.space.is_full();
        Ok((is_waiting || !is_quiet || self.upkeep.resting_until.is_some()).then_some(interval))
    }

    /// Whether the disk is full, and a checkpoint that will free some of it is being written.
    pub fn is_freeing(&self) -> bool {
        self.space.is_full() && self.upkeep.writing.is_some()
    }

    /// Whether the disk has room, or has it again.
    pub fn regain_room(&mut self) -> Result<bool, DiskError> {
        Ok(!self.space.is_full() || self.space.recover(&mut self.journal.log)?)
    }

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

    /// Makes sure that a crash cannot bring back an earlier state than the present one.
    pub fn secure(&mut self) -> Result<(), DiskError> {
        self.note_committed()?;
        self.journal.log.sync()
    }

    fn note_committed(&mut self) -> Result<(), DiskError> {
        let applied = self.machine.applied.last_log_id.index();
        if let Some(index) =
            applied.filter(|_| self.has_peers && applied > self.journal.index.committed)
        {
            self.write(&Record::Committed(index))?;
        }
        Ok(())
    }

    /// Finishes what is under way, and records that the log ends here.
    pub fn close(&mut self) -> Result<(), StoreError> {
        self.finish_checkpoint()?;
        self.secure()?;
        Ok(self.journal.log.write_watermark()?)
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

    /// The sealed segments that neither recovery, Raft nor a backup would read.
    fn settled(&self) -> std::ops::Range<u32> {
        let resume = self.upkeep.checkpoint.header.resume;
        let first_entry = self
            .journal
            .index
            .slots
            .front()
            .map_or(resume, |it| it.frame);
        let end = resume.min(first_entry).segment;
        self.pins.first_unpinned().min(end)..end
    }

    fn retire_dead_segment(
        &mut self,
        state: &State,
        windows: &mut Windows,
    ) -> Result<bool, StoreError> {
        let mut settled = self.journal.log.sealed().range(self.settled());
        let Some((_, &dead)) = settled.find(|(number, _)| state.live_bytes(**number) == 0) else {
            return Ok(false);
        };
        self.secure()?;
        let is_reusable = !self.space.is_full() && dead.size <= 2 * self.space.segment_bytes;
        windows.close(dead.number);
        self.journal
            .log
            .retire(dead.number, if is_reusable { BUSY_SPARES } else { 0 })?;
        self.upkeep.freed += dead.size;
        Ok(true)
    }

    fn checkpoint_if_due(&mut self, state: &mut State) -> Result<bool, StoreError> {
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

    fn copy_survivors(
        &mut self,
        state: &mut State,
        windows: &mut Windows,
    ) -> Result<bool, StoreError> {
        let Some(segment) = self.segment_to_empty(state)? else {
            return Ok(false);
        };
        let mut copies = Vec::new();
        while copies.len() < COPY_BYTES
            && let Some(id) = self.upkeep.compaction.next_survivor(segment)
        {
            let Some(location) = state.location(id) else {
                continue;
            };
            match windows.body(location, |number| self.journal.log.segment(number)) {
                Ok(body) => Copies::add(id, body, &mut copies),
                // Its peers have a sound copy.
                Err(error) if self.has_peers => return Err(error),
                Err(error) => {
                    tracing::error!("{error}");
                    self.upkeep.compaction.skip_damaged(segment);
                }
            }
        }
        if !copies.is_empty() {
            let frame = self.write(&Record::Copies(Copies(&copies)))?;
            Copies(&copies)
                .placed(frame)
                .for_each(|(id, position)| state.relocate(id, position));
        }
        Ok(true)
    }

    /// Copying frees nothing until a whole segment is empty, so all its survivors must fit.
    fn segment_to_empty(&mut self, state: &State) -> Result<Option<u32>, DiskError> {
        let (settled, log) = (self.settled(), &mut self.journal.log);
        let tolerated = if self.space.is_full() {
            0
        } else {
            self.space.segment_bytes * 3 / 2
        };
        let settled = log.sealed().range(settled).map(|(_, segment)| *segment);
        let compaction = &mut self.upkeep.compaction;
        let Some(segment) = compaction.choose(settled, state, tolerated) else {
            return Ok(None);
        };
        if !self.space.fits_survivors(log, state.live_bytes(segment))? {
            compaction.abandon();
            return Ok(None);
        }
        compaction.find_survivors(state);
        Ok(Some(segment))
    }

    /// With nothing else left to free, a head that is mostly dead is sealed, to be freed in turn.
    fn relieve_full_disk(&mut self, state: &State) -> Result<bool, DiskError> {
        if self.regain_room()? {
            return Ok(false);
        }
        let log = &mut self.journal.log;
        let is_worth_it =
            |head: Segment| head.size >= self.options.headroom_bytes / 2 && is_sparse(&head, state);
        Ok(log.segment(log.end().segment).is_some_and(is_worth_it) && self.space.seal(log)?)
    }
}
