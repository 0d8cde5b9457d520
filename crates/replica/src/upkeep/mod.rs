//! The work between commits, which each member of a cluster does for itself.

mod checkpoints;
mod reclaiming;

use std::thread::JoinHandle;
use std::time::Duration;

use openraft::LogIdOptionExt;
use tokio::time::Instant;
use topicmesh_log::{DiskError, HEADER_BYTES, Log};
use topicmesh_spool::State;

use crate::StoreError;
use crate::bodies::Windows;
use crate::checkpoint::Checkpoint;
use crate::compaction::Compaction;
use crate::parts::Parts;
use crate::raft::LogId;
use crate::record::Record;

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
}
