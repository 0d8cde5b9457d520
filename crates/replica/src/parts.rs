//! What an open store consists of, behind the lock that Raft's tasks and the spool share.

use std::collections::BTreeMap;
use std::sync::Arc;

use openraft::storage::IOFlushed;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;
use tokio::time::Instant;
use topicmesh_log::{Disk, DiskError, Log, Position};
use topicmesh_spool::{Location, State};

use crate::backup::Pins;
use crate::bodies::Windows;
use crate::error::fitted;
use crate::journal::Journal;
use crate::raft::{Machine, Types};
use crate::record::Record;
use crate::recovery::Recovered;
use crate::snapshot::{Image, Staged};
use crate::space::{Room, Space};
use crate::upkeep::Upkeep;
use crate::{Options, StoreError};

pub struct Parts {
    pub disk: Arc<dyn Disk>,
    pub options: Options,
    /// Whether this is the store of a cluster's member.
    pub has_peers: bool,
    pub journal: Journal,
    pub machine: Machine,
    pub space: Space,
    pub upkeep: Upkeep,
    pub pins: Pins,
    pub staged: Staged,
    /// Who is waiting for the state to be between two entries.
    pub awaiting_image: Vec<oneshot::Sender<Image>>,
    /// The appends that wait for the next sync, while one is running in the background.
    pub awaiting_sync: Option<Vec<IOFlushed<Types>>>,
    /// How this member's disk took the last entries from its leader.
    pub room: Room,
    /// What peers have said of theirs, and until when that counts.
    pub cramped_peers: BTreeMap<u64, (Room, Instant)>,
    /// Once this is set, nothing more is written.
    failure: Option<StoreError>,
}

/// Raft's log storage and its state machine.
#[derive(Clone)]
pub struct Shared(Arc<Mutex<Parts>>);

impl Parts {
    /// Writes a record, which is not durable before the log is synced.
    pub fn write(&mut self, record: &Record) -> Result<Position, DiskError> {
        let (head, rest) = record.encode();
        let length = head.len() + rest.len();
        self.space.insist(&mut self.journal.log, length as u64)?;
        let frame = self.journal.log.append(&[&head, rest])?;
        self.journal.index.note(record, frame, length);
        self.upkeep.note_frame(length as u64);
        self.space.follow(&self.upkeep);
        Ok(frame)
    }

    /// The peers that have just said that their disks are full.
    pub fn cramped_peers(&mut self) -> impl Iterator<Item = (u64, Room)> {
        self.cramped_peers
            .retain(|_, (_, until)| Instant::now() < *until);
        self.cramped_peers
            .iter()
            .map(|(&id, &(room, _))| (id, room))
    }

    /// Finds room for entries from the leader. With none, says how the disk stands.
    pub fn make_way(&mut self, bytes: u64) -> Result<Room, DiskError> {
        let (space, log) = (&mut self.space, &mut self.journal.log);
        // Votes and commits must always find room.
        let margin = self.options.headroom_bytes / 8;
        let fits = match bytes {
            0 => self.room != Room::None,
            _ => space.admit(log, bytes)?.is_some() || fitted(space.insist(log, bytes + margin))?,
        };
        self.room = match (fits, space.is_full()) {
            (true, false) => Room::Enough,
            (true, true) => Room::Scarce,
            (false, _) => Room::None,
        };
        Ok(self.room)
    }

    /// Does some work with the state, unless it is away.
    pub fn with_state<T>(&mut self, work: impl FnOnce(&mut Self, &mut State) -> T) -> Option<T> {
        let mut state = self.machine.state.take()?;
        let outcome = work(self, &mut state);
        self.machine.state = Some(state);
        Some(outcome)
    }

    pub fn write_and_sync(&mut self, record: &Record) -> Result<(), DiskError> {
        self.write(record)?;
        self.journal.log.sync()
    }
}

impl Shared {
    /// Carries on from a recovery, unless that found damage.
    pub fn open(
        disk: Arc<dyn Disk>,
        options: Options,
        recovered: Recovered,
        has_peers: bool,
    ) -> Result<Self, StoreError> {
        let Recovered {
            checkpoint,
            scan,
            index,
            applied,
            state,
            staged,
            faults,
        } = recovered;
        if let Some(fault) = faults.into_iter().next() {
            return Err(StoreError::Damaged(fault));
        }
        let log = Log::resume(disk.clone(), scan)?;
        topicmesh_log::remove_unfinished(&*disk)?;
        let upkeep = Upkeep::new(checkpoint, &log);
        let mut space = Space::new(disk.clone(), options, &log)?;
        space.follow(&upkeep);
        Ok(Self(Arc::new(Mutex::new(Parts {
            journal: Journal::new(disk.clone(), log, index),
            machine: Machine::new(state, applied),
            disk,
            options,
            has_peers,
            space,
            upkeep,
            pins: Pins::default(),
            staged,
            awaiting_image: Vec::new(),
            awaiting_sync: None,
            room: Room::Enough,
            cramped_peers: BTreeMap::new(),
            failure: None,
        }))))
    }

    pub fn lock(&self) -> MutexGuard<'_, Parts> {
        self.0.lock()
    }

    /// Does work that changes the store, unless earlier work has failed.
    pub fn attempt<T, E: Into<StoreError>>(
        &self,
        work: impl FnOnce(&mut Parts) -> Result<T, E>,
    ) -> Result<T, StoreError> {
        let mut parts = self.lock();
        if let Some(failure) = &parts.failure {
            return Err(failure.clone());
        }
        work(&mut parts).map_err(|error| parts.failure.insert(error.into()).clone())
    }

    /// A message's body. A member that cannot read one gives up its part, to be repaired.
    pub fn body<'a>(
        &self,
        windows: &'a mut Windows,
        location: Location,
    ) -> Result<&'a [u8], StoreError> {
        let body = windows.body(location, |number| self.lock().journal.log.segment(number));
        body.map_err(|error| {
            let has_peers = self.lock().has_peers;
            if has_peers { self.fail(error) } else { error }
        })
    }

    pub fn check(&self) -> Result<(), StoreError> {
        self.lock().failure.clone().map_or(Ok(()), Err)
    }

    /// Closes the store for whichever of Raft's tasks are still about.
    pub fn close(&self) -> Result<(), StoreError> {
        let closed = self.attempt(Parts::close);
        self.fail(StoreError::Deposed);
        let mut parts = self.lock();
        parts.awaiting_image.clear();
        parts.upkeep.abandon_checkpoint();
        closed
    }

    /// Ends all writing, and returns the first cause. Raft passes errors on only as text.
    pub fn fail(&self, error: StoreError) -> StoreError {
        self.lock().failure.get_or_insert(error).clone()
    }
}
