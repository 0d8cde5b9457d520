//! The open store, as the spool uses it.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{self, Handle, Runtime};
use topicmesh_log::{Directory, Disk};
use topicmesh_spool::{Bodies, Location, State, Storage};

use crate::bodies::Windows;
use crate::cluster::{Lease, identity};
use crate::parts::{Parts, Shared};
use crate::raft::{Group, LeaderId};
use crate::recovery::{Reach, recover};
use crate::space::Room;
use crate::{Backup, Options, StoreError, format};

/// The durable home of one [`State`].
///
/// Every call blocks, and none may be made, nor the store dropped, inside an async runtime. Once a
/// call has failed, all later writes fail: the state may be ahead of the disk, and only opening the
/// store again tells what was kept.
pub struct Store {
    group: Group,
    leader: LeaderId,
    windows: Windows,
    /// The size up to which the pending entry is known to have room.
    admitted: u64,
    /// In a cluster, for how long this member may act as its leader.
    lease: Option<Lease>,
    host: Host,
}

/// Where Raft's tasks run.
#[derive(Clone)]
enum Host {
    /// A single node's runtime has no thread and no ticker. It turns only inside the calls here,
    /// so a commit costs no hand-over between threads and an idle store costs nothing.
    Caller(Arc<Runtime>),
    Member(Handle),
}

impl Store {
    /// Opens the store in a directory, creating both if need be, and recovers its state.
    pub fn open(directory: &Path) -> Result<(Self, State), StoreError> {
        Self::open_on(Arc::new(Directory::create(directory)?), Options::default())
    }

    /// Opens the store on any disk.
    pub fn open_on(disk: Arc<dyn Disk>, options: Options) -> Result<(Self, State), StoreError> {
        identity::refuse_member(&*disk)?;
        format::verify_or_begin(&*disk)?;
        let recovered = recover(&disk, Reach::Everything)?;
        if !recovered.is_single_node() {
            return Err(StoreError::Clustered(disk.path().into()));
        }
        let shared = Shared::open(disk, options, recovered, false)?;
        let runtime = runtime::Builder::new_current_thread().enable_time().build();
        let runtime = runtime.map_err(StoreError::stopped)?;
        let (group, leader) = runtime.block_on(Group::start_alone(shared))?;
        let state = group.shared.lock().machine.lend(leader);
        let store = Self::new(group, leader, None, Host::Caller(runtime.into()));
        Ok((store, state.expect("its first entry has been applied")))
    }

    /// The store of a member that has been elected. Called on the member's runtime.
    pub(crate) fn leading(group: Group, leader: LeaderId, lease: Lease) -> Self {
        Self::new(group, leader, Some(lease), Host::Member(Handle::current()))
    }

    fn new(group: Group, leader: LeaderId, lease: Option<Lease>, host: Host) -> Self {
        let windows = Windows::new(group.shared.lock().disk.clone());
        Self {
            group,
            leader,
            windows,
            admitted: 0,
            lease,
            host,
        }
    }

    /// Whether the pending entry may grow to this size with new messages. On a full disk it may
    /// not, until space is freed. Commands that only take messages out need not ask.
    pub fn has_room(&mut self, bytes: usize) -> bool {
        let bytes = bytes as u64;
        if bytes < self.admitted {
            return true;
        }
        let room = self.group.shared.attempt(|parts| {
            if parts.cramped_peers().any(|(_, room)| room == Room::Scarce) {
                return Ok(None);
            }
            parts.space.admit(&mut parts.journal.log, bytes)
        });
        let Ok(Some(room)) = room else { return false };
        self.admitted = room + 1;
        true
    }

    /// Whether [`Store::has_room`] has found the disk full or failing. [`Store::maintain`] is then
    /// due even if nothing has been committed: it frees what it can, or gives the error.
    pub fn is_refusing(&self) -> bool {
        self.group.shared.check().is_err() || self.group.shared.lock().space.is_full()
    }

    /// Writes the pending entry, if there is one, and returns once a majority has synced it.
    pub fn commit(&mut self, state: &mut State) -> Result<(), StoreError> {
        self.host.clone().block_on(self.replicate(state))
    }

    /// Takes one short step of checkpointing or reclaiming space. Call it with nothing pending:
    /// after commits, and when the time that it last returned has passed. On a full disk it goes on
    /// until there is room again, or nothing more to free.
    pub fn maintain(&mut self, state: &mut State) -> Result<Option<Duration>, StoreError> {
        self.host.clone().block_on(self.tend(state))
    }

    /// Captures what is committed, to be written out on another thread while the store goes on.
    pub fn backup(&mut self, state: &mut State) -> Result<Backup, StoreError> {
        self.commit(state)?;
        let Parts {
            disk,
            journal,
            upkeep,
            pins,
            ..
        } = &mut *self.group.shared.lock();
        Backup::capture(disk, &journal.log, upkeep.checkpoint(), state, pins)
    }

    /// Commits what is pending, and records that the log ends here.
    pub fn close(mut self, mut state: State) -> Result<(), StoreError> {
        self.commit(&mut state)?;
        self.group.shared.attempt(Parts::close)
    }

    pub(crate) async fn replicate(&mut self, state: &mut State) -> Result<(), StoreError> {
        self.admitted = 0;
        within(&self.lease, self.group.commit(state, self.leader)).await
    }

    pub(crate) async fn tend(&mut self, state: &mut State) -> Result<Option<Duration>, StoreError> {
        self.replicate(state).await?;
        let upkeep = self
            .group
            .maintain(|parts| parts.step(state, &mut self.windows));
        within(&self.lease, upkeep).await
    }
}

impl Host {
    fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        match self {
            Self::Caller(runtime) => runtime.block_on(work),
            Self::Member(runtime) => runtime.block_on(work),
        }
    }
}

/// Gives work up when the tenure ends, and ends the tenure if the work fails.
async fn within<T>(
    lease: &Option<Lease>,
    work: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let Some(Lease(tenure, _)) = lease else {
        return work.await;
    };
    tokio::select! {
        biased;
        () = tenure.ended() => Err(StoreError::Deposed),
        outcome = work => outcome.inspect_err(|_| tenure.end()),
    }
}

impl Bodies for Store {
    fn read(&mut self, location: Location) -> io::Result<&[u8]> {
        let body = self.group.shared.body(&mut self.windows, location);
        Ok(body.inspect_err(|_| self.lease.iter().for_each(|lease| lease.0.end()))?)
    }
}

impl Storage for Store {
    fn has_room(&mut self, bytes: usize) -> bool {
        Self::has_room(self, bytes)
    }
}
