//! The work between commits: checkpoints, and giving back the space of dead messages.
//!
//! A segment can go once a checkpoint lies beyond it and none of its messages is live. Both facts
//! are durable by then, because upkeep runs with nothing pending.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use topicmesh_log::{DiskError, Log, Segment};
use topicmesh_spool::{Command, State};

use crate::checkpoint::{self, Checkpoint, Header};
use crate::compaction::{Compaction, is_sparse};
use crate::record::COMMANDS_OFFSET;
use crate::{Store, StoreError};

/// A checkpoint must be paid for by this many times its size in log written or freed.
const AMORTISATION: u64 = 4;

/// After a checkpoint that was written in the background, the next waits this many times as long
/// as that took, so that a large idle state costs a busy broker little.
const REST: u32 = 20;
/// Unless this many segments have filled, all of which a restart would replay.
const MOST_SEGMENTS_RESTING: u64 = 32;

/// Each entry since the checkpoint costs memory, so many small ones also call for another.
const MOST_ENTRIES: u64 = 100_000;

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
            rested_at: None,
            unsurveyed: 0,
        }
    }

    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    pub fn note_commit(&mut self, bytes: u64) {
        self.grown += bytes + COMMANDS_OFFSET as u64;
        self.unsurveyed += bytes + COMMANDS_OFFSET as u64;
    }

    /// An estimate. Most of the log is message bodies, which a checkpoint leaves out.
    pub fn next_checkpoint_bytes(&self) -> u64 {
        self.checkpoint.size + self.grown / 2
    }
}

impl Drop for Upkeep {
    /// The thread holds the directory's lock, which must not outlive the store.
    fn drop(&mut self) {
        if let Some(thread) = self.writing.take() {
            let _ = thread.join();
        }
    }
}

impl Store {
    pub(crate) fn step(&mut self, state: &mut State) -> Result<Option<Duration>, StoreError> {
        let interval = self.options.interval;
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
        if self.retire_dead_segment(state)?
            || self.checkpoint_if_due(state)?
            || self.copy_survivors(state)?
            || self.relieve_full_disk(state)?
        {
            self.upkeep.rested_at = None;
            return Ok(Some(Duration::ZERO));
        }

        let is_quiet = std::mem::take(&mut self.upkeep.unsurveyed) == 0;
        self.upkeep.rested_at = Some(Instant::now());
        let log = &mut self.group.parts().journal.log;
        if is_quiet {
            self.windows.shrink();
            log.drop_spares(IDLE_SPARES)?;
            log.write_watermark()?;
            self.space.measure(log)?;
        }
        let is_waiting = self.upkeep.writing.is_some() || self.pins.any() || self.space.is_full();
        Ok((is_waiting || !is_quiet || self.upkeep.resting_until.is_some()).then_some(interval))
    }

    /// Waits for the checkpoint that is being written, if there is one.
    pub(crate) fn finish_checkpoint(&mut self) -> Result<(), StoreError> {
        let Some(thread) = self.upkeep.writing.take() else {
            return Ok(());
        };
        let (written, rest_end) = thread
            .join()
            .map_err(|_| StoreError::stopped("a checkpoint panicked"))?;
        self.upkeep.resting_until = Some(rest_end);
        self.adopt(written).map(drop)
    }

    /// The sealed segments that recovery would not replay and no backup is reading.
    fn settled<'a>(&self, log: &'a Log) -> impl Iterator<Item = Segment> + use<'a> {
        let (first, end) = (
            self.pins.first_unpinned(),
            self.upkeep.checkpoint.header.resume.segment,
        );
        log.sealed()
            .range(first.min(end)..end)
            .map(|(_, segment)| *segment)
    }

    fn retire_dead_segment(&mut self, state: &State) -> Result<bool, StoreError> {
        let log = &mut self.group.parts().journal.log;
        let Some(dead) = self
            .settled(log)
            .find(|file| state.live_bytes(file.number) == 0)
        else {
            return Ok(false);
        };
        let is_reusable = !self.space.is_full() && dead.size <= 2 * self.space.segment_bytes;
        self.windows.close(dead.number);
        log.retire(dead.number, if is_reusable { BUSY_SPARES } else { 0 })?;
        self.upkeep.freed += dead.size;
        Ok(true)
    }

    fn checkpoint_if_due(&mut self, state: &mut State) -> Result<bool, StoreError> {
        if self.space.is_full() {
            self.finish_checkpoint()?;
        }
        if self.upkeep.writing.is_some() || !self.is_checkpoint_due(state) {
            return Ok(false);
        }
        let header = {
            let parts = self.group.parts();
            let (resume, vote) = (parts.journal.log.end(), parts.journal.index.vote);
            Header {
                resume,
                vote,
                applied: parts.machine.applied.clone(),
            }
        };
        let (disk, last) = (self.disk.clone(), self.upkeep.checkpoint.number);
        // The last one stays, for a repair to fall back on.
        let write = move |snapshot| {
            checkpoint::remove_before(&*disk, last)?;
            checkpoint::write(&*disk, last + 1, header.clone(), snapshot)
        };
        (self.upkeep.grown, self.upkeep.freed) = (0, 0);
        // On a full disk acks must wait, or they could use up the headroom before space comes back.
        if self.options.background_checkpoints && !self.space.is_full() {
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
        let journal = &self.group.parts().journal;
        let unsettled = journal
            .log
            .sealed()
            .range(checkpoint.header.resume.segment..);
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
            || journal.index.slots.len() as u64 >= MOST_ENTRIES.max(checkpoint.size / 256)
    }

    /// Takes a finished checkpoint into use. If it did not fit, makes way for the next attempt.
    fn adopt(&mut self, written: Written) -> Result<bool, StoreError> {
        match written {
            Ok(checkpoint) => {
                self.group
                    .adopt_checkpoint(checkpoint.header.applied.clone())?;
                self.upkeep.checkpoint = checkpoint;
                self.upkeep.rested_at = None;
                self.space.follow(&self.upkeep);
                Ok(true)
            }
            Err(error) if error.is_full() => {
                self.space.release(&mut self.group.parts().journal.log)?;
                Ok(false)
            }
            Err(error) => Err(error.into()),
        }
    }

    fn copy_survivors(&mut self, state: &mut State) -> Result<bool, StoreError> {
        let Some(segment) = self.segment_to_empty(state)? else {
            return Ok(false);
        };
        while state.pending().len() < COPY_BYTES
            && let Some(id) = self.upkeep.compaction.next_survivor(segment)
        {
            let Some(location) = state.location(id) else {
                continue;
            };
            match self.body(location) {
                Ok(body) => {
                    state.execute(Command::Relocate { id, body });
                }
                Err(error) => {
                    tracing::error!("{error}");
                    self.upkeep.compaction.skip_damaged(segment);
                }
            }
        }
        self.write_pending(state)?;
        Ok(true)
    }

    /// Copying frees nothing until a whole segment is empty, so all its survivors must fit.
    fn segment_to_empty(&mut self, state: &State) -> Result<Option<u32>, DiskError> {
        let log = &mut self.group.parts().journal.log;
        let tolerated = if self.space.is_full() {
            0
        } else {
            self.space.segment_bytes * 3 / 2
        };
        let settled = self.settled(log);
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
        let log = &mut self.group.parts().journal.log;
        if !self.space.is_full() || self.space.recover(log)? {
            return Ok(false);
        }
        let is_worth_it =
            |head: Segment| head.size >= self.options.headroom_bytes / 2 && is_sparse(&head, state);
        Ok(log.segment(log.end().segment).is_some_and(is_worth_it) && self.space.seal(log)?)
    }
}
