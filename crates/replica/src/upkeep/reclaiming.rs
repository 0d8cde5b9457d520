//! Giving back the space of dead messages.
//!
//! A segment can go once a checkpoint lies beyond it, Raft has no entry in it, and none of its
//! messages is live.

use topicmesh_log::{DiskError, Segment};
use topicmesh_spool::State;

use crate::StoreError;
use crate::bodies::Windows;
use crate::compaction::is_sparse;
use crate::parts::Parts;
use crate::record::{Copies, Record};

/// The bytes of survivors that one step copies.
const COPY_BYTES: usize = 1 << 20;
const BUSY_SPARES: usize = 3;

impl Parts {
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

    pub(super) fn retire_dead_segment(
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

    pub(super) fn copy_survivors(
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
    pub(super) fn relieve_full_disk(&mut self, state: &State) -> Result<bool, DiskError> {
        if self.regain_room()? {
            return Ok(false);
        }
        let log = &mut self.journal.log;
        let is_worth_it =
            |head: Segment| head.size >= self.options.headroom_bytes / 2 && is_sparse(&head, state);
        Ok(log.segment(log.end().segment).is_some_and(is_worth_it) && self.space.seal(log)?)
    }
}
