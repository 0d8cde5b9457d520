//! Who gets disk space. New messages are refused while there is still enough to take old ones out.
//!
//! Two things are held back from them: headroom at the end of the log, for acks and purges, and a
//! reserve file, which is given up when a checkpoint, a copy of survivors or more acks need it.

use std::sync::Arc;
use std::time::Instant;

use topicmesh_log::{Disk, DiskError, HEADER_BYTES, Log};

use crate::error::fitted;
use crate::record::COMMANDS_OFFSET;
use crate::upkeep::Upkeep;
use crate::{Options, checkpoint};

const RESERVE: &str = "reserve";

/// Space comes back a segment at a time, so a volume should hold at least this many.
const FEWEST_SEGMENTS: u64 = 16;

/// How a follower's disk stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Room {
    Enough,
    /// It keeps up on its reserve, so the leader takes no new messages.
    Scarce,
    /// It has fallen behind. Acknowledgements cannot reach it, so the leader goes on without it.
    None,
}

pub struct Space {
    disk: Arc<dyn Disk>,
    options: Options,
    /// The head is sealed once it passes this size.
    pub segment_bytes: u64,
    /// The number of the checkpoint in use, and the size that the next may have.
    checkpoint: u64,
    checkpoint_bytes: u64,
    sealed_bytes: u64,
    reserved: u64,
    /// When the disk was last found full, unless space has been found since.
    full_at: Option<Instant>,
}

impl Space {
    pub fn new(disk: Arc<dyn Disk>, options: Options, log: &Log) -> Result<Self, DiskError> {
        let exists = disk.list()?.iter().any(|name| name == RESERVE);
        let reserved = if exists {
            disk.open(RESERVE)?.size()?
        } else {
            0
        };
        let mut space = Self {
            disk,
            options,
            segment_bytes: 0,
            checkpoint: 0,
            checkpoint_bytes: 0,
            sealed_bytes: 0,
            reserved,
            full_at: None,
        };
        space.measure(log)?;
        Ok(space)
    }

    pub fn follow(&mut self, upkeep: &Upkeep) {
        self.checkpoint = upkeep.checkpoint().number;
        self.checkpoint_bytes = upkeep.next_checkpoint_bytes();
    }

    pub fn is_full(&self) -> bool {
        self.full_at.is_some()
    }

    /// Fits the segments and the reserve to the volume and to what is stored.
    pub fn measure(&mut self, log: &Log) -> Result<(), DiskError> {
        self.sealed_bytes = log.sealed().values().map(|segment| segment.size).sum();
        let held = self.sealed_bytes + u64::from(log.end().offset) + self.reserved;
        let share = self.disk.available()?.saturating_add(held) / FEWEST_SEGMENTS;
        self.segment_bytes = share
            .max(self.options.headroom_bytes)
            .min(self.options.segment_bytes);
        let wanted = self.wanted_reserve(log);
        if self.reserved > 2 * wanted {
            self.disk.create(RESERVE)?.truncate(wanted)?;
            self.reserved = wanted;
        }
        Ok(())
    }

    /// Seeks room for an entry with new messages. Returns the largest that now fits, if this does.
    pub fn admit(&mut self, log: &mut Log, bytes: u64) -> Result<Option<u64>, DiskError> {
        let held_back = COMMANDS_OFFSET as u64 + self.options.headroom_bytes;
        let needed = bytes.saturating_add(held_back);
        if log.room() < needed || self.reserved < self.wanted_reserve(log) || self.is_sealable(log)
        {
            if self
                .full_at
                .is_some_and(|at| at.elapsed() < self.options.interval)
            {
                return Ok(None);
            }
            if !self.claim(log, needed)? {
                return Ok(None);
            }
        }
        Ok(Some(log.room() - held_back))
    }

    /// Tries to get back what a full disk took, so that the store no longer counts as full.
    pub fn recover(&mut self, log: &mut Log) -> Result<bool, DiskError> {
        self.claim(log, 2 * self.options.headroom_bytes)
    }

    /// Finds room for a record that must be written, in the reserve if need be.
    pub fn insist(&mut self, log: &mut Log, bytes: u64) -> Result<(), DiskError> {
        let needed = bytes + HEADER_BYTES as u64;
        if self.is_sealable(log) && !self.is_full() && !fitted(self.roll(log, needed))? {
            self.note_full(log)?;
        }
        if !fitted(log.make_room(needed))? {
            self.release(log)?;
            log.make_room(needed)?;
        }
        Ok(())
    }

    /// Whether survivors of this size can be copied to the log and still leave the headroom.
    pub fn fits_survivors(&mut self, log: &mut Log, bytes: u64) -> Result<bool, DiskError> {
        let needed = bytes + self.options.headroom_bytes;
        if log.room() >= needed {
            return Ok(true);
        }
        if self.disk.available()? + self.reserved < needed - log.room() + self.checkpoint_bytes {
            return Ok(false);
        }
        self.with_reserve(log, |_, log| log.make_room(needed))
    }

    /// Seals the head early, so that what is dead in it can be freed.
    pub fn seal(&mut self, log: &mut Log) -> Result<bool, DiskError> {
        self.with_reserve(log, |space, log| space.roll(log, 0))
    }

    /// Gives up everything on the disk that the store can do without.
    pub fn release(&mut self, log: &mut Log) -> Result<(), DiskError> {
        self.note_full(log)?;
        self.reserved = 0;
        self.disk.remove(RESERVE)?;
        // Some file systems hand freed blocks out again only once the removal is durable.
        self.disk.sync()
    }

    fn with_reserve(
        &mut self,
        log: &mut Log,
        attempt: impl Fn(&mut Self, &mut Log) -> Result<(), DiskError>,
    ) -> Result<bool, DiskError> {
        if fitted(attempt(self, log))? {
            return Ok(true);
        }
        self.release(log)?;
        fitted(attempt(self, log))
    }

    /// Fills the reserve and makes room in the log, and notes whether that found the disk full.
    fn claim(&mut self, log: &mut Log, room: u64) -> Result<bool, DiskError> {
        if !fitted(self.allocate(log, room))? {
            self.note_full(log)?;
            if !fitted(self.allocate(log, room))? {
                return Ok(false);
            }
        }
        self.full_at = None;
        Ok(true)
    }

    fn allocate(&mut self, log: &mut Log, room: u64) -> Result<(), DiskError> {
        let wanted = self.wanted_reserve(log);
        if self.reserved < wanted {
            let reserve = self.disk.create(RESERVE)?;
            reserve.allocate(wanted)?;
            // A crash must not keep the messages that were let in and lose the means to free them.
            reserve.sync()?;
            self.disk.sync()?;
            self.reserved = wanted;
        }
        if self.is_sealable(log) {
            self.roll(log, room)?;
        }
        if log.room() < room {
            // In steps, so that most entries find their room waiting.
            log.make_room(room.saturating_add(self.options.headroom_bytes))?;
        }
        Ok(())
    }

    fn note_full(&mut self, log: &mut Log) -> Result<(), DiskError> {
        self.full_at = Some(Instant::now());
        log.drop_spares(0)?;
        checkpoint::remove_before(&*self.disk, self.checkpoint)
    }

    fn roll(&mut self, log: &mut Log, room: u64) -> Result<(), DiskError> {
        log.roll(room.saturating_add(self.options.headroom_bytes))?;
        self.measure(log)
    }

    fn is_sealable(&self, log: &Log) -> bool {
        u64::from(log.end().offset) >= self.segment_bytes
    }

    /// Enough for a checkpoint, a new head, and the survivors of a half-dead segment.
    fn wanted_reserve(&self, log: &Log) -> u64 {
        let stored = self.sealed_bytes + u64::from(log.end().offset);
        let step = self.options.headroom_bytes.max(1);
        (self.checkpoint_bytes + stored.min(self.segment_bytes) / 2).next_multiple_of(step) + step
    }
}
