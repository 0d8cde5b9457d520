//! The open store.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use topicmesh_log::{Directory, Disk, Log};
use topicmesh_spool::{Bodies, Location, State, Storage};

use crate::backup::Pins;
use crate::bodies::Windows;
use crate::journal::Journal;
use crate::raft::Group;
use crate::recovery::{Recovered, recover};
use crate::space::Space;
use crate::upkeep::Upkeep;
use crate::{Backup, Options, StoreError, format};

/// An election writes a few votes and a blank entry.
const ELECTION_BYTES: u64 = 512;

/// The durable home of one [`State`].
///
/// Every call blocks, and none may be made, nor the store dropped, inside an async runtime. Once a
/// call has failed, all later writes fail: the state may be ahead of the disk, and only opening the
/// store again tells what was kept.
pub struct Store {
    pub(crate) upkeep: Upkeep,
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) options: Options,
    pub(crate) group: Group,
    pub(crate) space: Space,
    pub(crate) windows: Windows,
    pub(crate) pins: Pins,
    /// The size up to which the pending entry is known to have room.
    admitted: u64,
    failure: Option<StoreError>,
}

impl Store {
    /// Opens the store in a directory, creating both if need be, and recovers its state.
    pub fn open(directory: &Path) -> Result<(Self, State), StoreError> {
        Self::open_on(Arc::new(Directory::create(directory)?), Options::default())
    }

    /// Opens the store on any disk.
    pub fn open_on(disk: Arc<dyn Disk>, options: Options) -> Result<(Self, State), StoreError> {
        if !format::has_data(&*disk)? {
            format::write(&*disk)?;
        }
        format::verify(&*disk)?;
        let Recovered {
            checkpoint,
            scan,
            index,
            machine,
            faults,
        } = recover(&disk)?;
        if let Some(fault) = faults.into_iter().next() {
            return Err(StoreError::Damaged(fault));
        }
        let mut log = Log::resume(disk.clone(), scan)?;
        topicmesh_log::remove_unfinished(&*disk)?;
        let upkeep = Upkeep::new(checkpoint, &log);
        let mut space = Space::new(disk.clone(), options, &log)?;
        space.follow(&upkeep);
        space.insist(&mut log, ELECTION_BYTES)?;
        let (group, state) = Group::start(Journal::new(disk.clone(), log, index), machine)?;
        let (windows, pins) = (Windows::new(disk.clone()), Pins::default());
        let store = Self {
            upkeep,
            disk,
            options,
            group,
            space,
            windows,
            pins,
            admitted: 0,
            failure: None,
        };
        Ok((store, state))
    }

    /// Whether the pending entry may grow to this size with new messages. On a full disk it may
    /// not, until space is freed. Commands that only take messages out need not ask.
    pub fn has_room(&mut self, bytes: usize) -> bool {
        if self.failure.is_some() {
            return false;
        }
        let bytes = bytes as u64;
        if bytes < self.admitted {
            return true;
        }
        let admitted = self.space.admit(&mut self.group.parts().journal.log, bytes);
        match admitted {
            Ok(Some(room)) => self.admitted = room + 1,
            Ok(None) => return false,
            Err(error) => self.failure = Some(error.into()),
        }
        self.failure.is_none()
    }

    /// Whether [`Store::has_room`] has found the disk full or failing. [`Store::maintain`] is then
    /// due even if nothing has been committed: it frees what it can, or gives the error.
    pub fn is_refusing(&self) -> bool {
        self.failure.is_some() || self.space.is_full()
    }

    /// Writes the pending entry, if there is one, and returns once it is synced.
    pub fn commit(&mut self, state: &mut State) -> Result<(), StoreError> {
        self.unless_failed(|store| store.write_pending(state))
    }

    /// Takes one short step of checkpointing or reclaiming space, which may commit. Call it with
    /// nothing pending: after commits, and when the time that it last returned has passed. On a
    /// full disk it goes on until there is room again, or nothing more to free.
    pub fn maintain(&mut self, state: &mut State) -> Result<Option<Duration>, StoreError> {
        self.unless_failed(|store| {
            store.write_pending(state)?;
            loop {
                let pause = store.step(state)?;
                // Freeing anything takes several steps. With a commit after each, a full disk could
                // run out of headroom first.
                if pause != Some(Duration::ZERO)
                    || !store.space.is_full()
                    || store.space.recover(&mut store.group.parts().journal.log)?
                {
                    return Ok(pause);
                }
            }
        })
    }

    /// Captures what is committed, to be written out on another thread while the store goes on.
    pub fn backup(&mut self, state: &mut State) -> Result<Backup, StoreError> {
        self.commit(state)?;
        let log = &self.group.parts().journal.log;
        Backup::capture(
            &self.disk,
            log,
            self.upkeep.checkpoint(),
            state,
            &mut self.pins,
        )
    }

    /// Commits what is pending, and records that the log ends here.
    pub fn close(mut self, mut state: State) -> Result<(), StoreError> {
        self.commit(&mut state)?;
        self.finish_checkpoint()?;
        Ok(self.group.parts().journal.log.write_watermark()?)
    }

    pub(crate) fn write_pending(&mut self, state: &mut State) -> Result<(), StoreError> {
        let bytes = state.pending().len() as u64;
        self.admitted = 0;
        if bytes == 0 {
            return Ok(());
        }
        self.space
            .insist(&mut self.group.parts().journal.log, bytes)?;
        self.group.commit(state)?;
        self.upkeep.note_commit(bytes);
        self.space.follow(&self.upkeep);
        Ok(())
    }

    pub(crate) fn body(&mut self, location: Location) -> Result<&[u8], StoreError> {
        self.windows.body(location, |number| {
            self.group.parts().journal.log.segment(number)
        })
    }

    fn unless_failed<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let outcome = self.failure.take().map_or_else(|| work(self), Err);
        self.failure = outcome.as_ref().err().map(|error| match error {
            StoreError::Stopped(cause) => StoreError::stopped(cause),
            error => StoreError::stopped(error),
        });
        outcome
    }
}

impl Bodies for Store {
    fn read(&mut self, location: Location) -> io::Result<&[u8]> {
        self.body(location).map_err(io::Error::other)
    }
}

impl Storage for Store {
    fn has_room(&mut self, bytes: usize) -> bool {
        Self::has_room(self, bytes)
    }
}
