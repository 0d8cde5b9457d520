//! The Raft group, which has one voter.
//!
//! Its runtime has no thread and no ticker. It turns only inside the calls here, so a commit costs
//! no hand-over between threads and an idle store costs nothing.

mod machine;
mod network;
mod storage;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, io, mem};

use bytes::Bytes;
use openraft::type_config::alias;
use openraft::{BasicNode, Config, Raft, SnapshotPolicy};
use tokio::runtime::{self, Runtime};
use topicmesh_spool::State;
use tracing::{Dispatch, dispatcher};

pub use machine::Machine;

use crate::StoreError;
use crate::journal::Journal;

openraft::declare_raft_types!(pub Types: D = Commands, R = ());

pub type Applied = alias::SnapshotMetaOf<Types>;
pub type Entry = alias::EntryOf<Types>;
pub type LeaderId = alias::LeaderIdOf<Types>;
pub type LogId = alias::LogIdOf<Types>;
pub type Membership = alias::MembershipOf<Types>;
pub type StoredMembership = alias::StoredMembershipOf<Types>;
pub type Vote = alias::VoteOf<Types>;

pub const THIS_NODE: u64 = 1;

pub fn sole_voter() -> Membership {
    BTreeMap::from([(THIS_NODE, BasicNode::default())]).into()
}

/// One batch of the spool's commands.
#[derive(Clone)]
pub struct Commands(pub Bytes);

impl fmt::Display for Commands {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes of commands", self.0.len())
    }
}

impl fmt::Debug for Commands {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What Raft's tasks and the store share. They take turns on one thread, so nobody ever waits.
pub struct Parts {
    pub journal: Journal,
    pub machine: Machine,
    /// Raft passes errors on as text, so the original is kept here.
    failure: Option<StoreError>,
}

/// Raft's log storage and its state machine.
#[derive(Clone)]
struct Shared(Arc<Mutex<Parts>>);

impl Shared {
    fn new(journal: Journal, machine: Machine) -> Self {
        Self(Arc::new(Mutex::new(Parts {
            journal,
            machine,
            failure: None,
        })))
    }

    fn lock(&self) -> MutexGuard<'_, Parts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn attempt<T, E: Into<StoreError>>(
        &self,
        work: impl FnOnce(&mut Parts) -> Result<T, E>,
    ) -> io::Result<T> {
        let mut parts = self.lock();
        work(&mut parts).map_err(|error| {
            io::Error::other(parts.failure.get_or_insert(error.into()).to_string())
        })
    }

    fn explain(&self, error: impl ToString) -> StoreError {
        self.lock()
            .failure
            .take()
            .unwrap_or_else(|| StoreError::stopped(error))
    }
}

pub struct Group {
    raft: Raft<Types, Shared>,
    shared: Shared,
    runtime: Runtime,
}

impl Group {
    /// Returns once this node leads and has applied its whole log.
    pub fn start(journal: Journal, machine: Machine) -> Result<(Self, State), StoreError> {
        let runtime = runtime::Builder::new_current_thread().enable_time().build();
        let runtime = runtime.map_err(StoreError::stopped)?;
        let shared = Shared::new(journal, machine);
        let raft = turn(&runtime, lead(&shared)).map_err(|error| shared.explain(error))?;
        let state = mem::take(&mut shared.lock().machine.state);
        Ok((
            Self {
                raft,
                shared,
                runtime,
            },
            state,
        ))
    }

    pub fn parts(&self) -> MutexGuard<'_, Parts> {
        self.shared.lock()
    }

    /// Commits the pending entry, lending the state to Raft until it is applied.
    pub fn commit(&self, state: &mut State) -> Result<(), StoreError> {
        let commands = Commands(state.take_pending().into());
        self.parts().machine.borrow_executed(state);
        let written = turn(&self.runtime, self.raft.client_write(commands));
        let mut parts = self.parts();
        parts.machine.give_back(state);
        parts.journal.in_flight = None;
        drop(parts);
        written
            .map(drop)
            .map_err(|error| self.shared.explain(error))
    }

    /// Makes a checkpoint Raft's snapshot, so that it purges the entries that are in it.
    pub fn adopt_checkpoint(&self, applied: Applied) -> Result<(), StoreError> {
        let last = applied.last_log_id;
        if self.parts().journal.index.purged == last {
            return Ok(());
        }
        self.parts().machine.checkpointed = applied;
        let purged = turn(&self.runtime, async {
            self.raft.trigger().snapshot().await?;
            self.raft.wait(None).purged(last, "purge").await?;
            Ok(())
        });
        purged.map_err(|error: AnyError| self.shared.explain(error))
    }
}

/// Raft narrates every election and purge, and repeats errors that it also returns. Neither tells
/// the operator of a sole voter anything, so its log is dropped.
fn turn<T>(runtime: &Runtime, work: impl Future<Output = T>) -> T {
    dispatcher::with_default(&Dispatch::none(), || runtime.block_on(work))
}

type AnyError = Box<dyn std::error::Error>;

async fn lead(shared: &Shared) -> Result<Raft<Types, Shared>, AnyError> {
    let config = Config {
        enable_tick: false,
        enable_leader_restore: Some(false),
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: 0,
        ..Config::default()
    };
    let config = Arc::new(config.validate()?);
    let last = shared.lock().journal.index.last();
    let raft = Raft::new(
        THIS_NODE,
        config,
        network::NoPeers,
        shared.clone(),
        shared.clone(),
    )
    .await?;
    match last {
        None => raft.initialize(sole_voter()).await?,
        Some(_) => raft.trigger().elect(false).await?,
    }
    // A new leader's first entry is a blank one.
    let blank = last.map_or(0, |last| last.index) + 1;
    raft.wait(None)
        .applied_index_at_least(Some(blank), "election")
        .await?;
    Ok(raft)
}
