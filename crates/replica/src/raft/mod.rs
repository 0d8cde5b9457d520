//! The Raft group, of one node or of a cluster's members.

mod alone;
mod machine;
mod storage;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use openraft::errors::ClientWriteError;
use openraft::impls::ProgressResponder;
use openraft::network::NetSnapshot;
use openraft::type_config::alias;
use openraft::{Config, Raft, RaftNetworkFactory, SnapshotPolicy};
use topicmesh_spool::State;

pub use machine::{Machine, Snapshot, SnapshotData, apply};

use crate::StoreError;
use crate::parts::{Parts, Shared};
use crate::record::{COMMANDS_OFFSET, for_spool};

openraft::declare_raft_types!(pub Types: D = Commands, R = (), Node = Seat, AsyncRuntime = Runtime);

#[cfg(not(test))]
type Runtime = openraft::TokioRuntime;
/// Election timeouts follow from the simulation's seed.
#[cfg(test)]
pub type Runtime = openraft::rt::deterministic_rng::DeterministicRng<openraft::TokioRuntime>;

pub type Applied = alias::SnapshotMetaOf<Types>;
pub type Entry = alias::EntryOf<Types>;
pub type LeaderId = alias::LeaderIdOf<Types>;
pub type LogId = alias::LogIdOf<Types>;
pub type Membership = alias::MembershipOf<Types>;
pub type StoredMembership = alias::StoredMembershipOf<Types>;
pub type Vote = alias::VoteOf<Types>;

/// The number of a single node, which it keeps if it founds a cluster.
pub const FOUNDER: u64 = 1;

/// How soon to look again at a majority that is out of touch, or at an unfinished checkpoint.
const RETRY: Duration = Duration::from_millis(10);

pub fn sole_voter() -> Membership {
    BTreeMap::from([(FOUNDER, Seat::default())]).into()
}

/// Who has a number in the group. A node that is no cluster, or is still forming one, has no name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Seat {
    pub name: String,
    pub address: String,
    /// Whether the address came from `cluster add`, so that no stale file overrides it.
    pub was_added: bool,
}

impl Seat {
    pub fn is_named(&self) -> bool {
        !self.name.is_empty()
    }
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

#[derive(Clone)]
pub struct Group {
    pub raft: Raft<Types, Shared>,
    pub shared: Shared,
}

impl Group {
    /// Starts Raft's tasks. The founder of an empty log becomes its only voter.
    pub async fn start<N>(
        id: u64,
        config: Config,
        network: N,
        shared: Shared,
    ) -> Result<Self, StoreError>
    where
        N: RaftNetworkFactory<Types, Network: NetSnapshot<Types, SnapshotData = SnapshotData>>,
    {
        // Upkeep decides on checkpoints, and on what to purge.
        let config = Config {
            snapshot_policy: SnapshotPolicy::Never,
            max_in_snapshot_log_to_keep: u64::MAX,
            enable_leader_restore: Some(false),
            ..config
        };
        let config = config.validate().map_err(StoreError::stopped)?.into();
        let is_new = id == FOUNDER && shared.lock().journal.index.last().is_none();
        let raft = Raft::new(id, config, network, shared.clone(), shared.clone()).await;
        let raft = raft.map_err(|error| shared.fail(StoreError::stopped(error)))?;
        let group = Self { raft, shared };
        if is_new {
            group.fatal(group.raft.initialize(sole_voter()).await)?;
        }
        Ok(group)
    }

    /// Starts a node that is no cluster, and returns once it leads and has applied its whole log.
    pub async fn start_alone(shared: Shared) -> Result<(Self, LeaderId), StoreError> {
        let config = Config {
            enable_tick: false,
            ..Config::default()
        };
        let last = shared.lock().journal.index.last();
        let group = Self::start(FOUNDER, config, alone::NoPeers, shared).await?;
        if last.is_some() {
            group.fatal(group.raft.trigger().elect(false).await)?;
        }
        // A new leader's first entry is a blank one.
        let (blank, wait) = (last.map_or(0, |last| last.index) + 1, group.raft.wait(None));
        let elected = group.fatal(wait.applied_index_at_least(Some(blank), "election").await)?;
        Ok((group, elected.vote.leader_id))
    }

    /// Commits the pending entry, which `leader` has executed already.
    pub async fn commit(&self, state: &mut State, leader: LeaderId) -> Result<(), StoreError> {
        self.shared.check()?;
        if state.pending().is_empty() {
            return Ok(());
        }
        let commands = Commands(state.take_pending().into());
        let index = loop {
            let (responder, outcome) = ProgressResponder::complete_only();
            let write = self.raft.write(commands.clone()).with_leader(leader);
            self.fatal(write.responder(responder).await)?;
            match self.fatal(outcome.await)? {
                Ok(written) => break written.log_id.index,
                // Either it was not appended, or the term is over and no retry will be.
                Err(ClientWriteError::ForwardToLeader(_)) => tokio::time::sleep(RETRY).await,
                Err(_) => return Err(StoreError::Deposed),
            }
        };
        let mut parts = self.shared.lock();
        let slot = parts.journal.index.range(index..=index).next();
        state.place(for_spool(
            slot.ok_or(StoreError::Deposed)?.frame.plus(COMMANDS_OFFSET),
        ));
        if !parts.has_peers {
            parts.journal.forget_recent();
        }
        Ok(())
    }

    /// Takes one `step` of upkeep, or on a full disk as many as it takes to find room.
    pub async fn maintain(
        &self,
        mut step: impl FnMut(&mut Parts) -> Result<Option<Duration>, StoreError>,
    ) -> Result<Option<Duration>, StoreError> {
        loop {
            let pause = self.shared.attempt(&mut step)?;
            self.purge().await?;
            if self.shared.lock().is_freeing() {
                tokio::time::sleep(RETRY).await;
                continue;
            }
            // Freeing anything takes several steps. With a commit after each, a full disk could
            // run out of headroom first.
            if pause != Some(Duration::ZERO) || self.shared.attempt(Parts::regain_room)? {
                return Ok(pause);
            }
        }
    }

    /// Has Raft let go of the entries that upkeep no longer wants.
    async fn purge(&self) -> Result<(), StoreError> {
        let (Some(last), has_peers) = ({
            let mut parts = self.shared.lock();
            (parts.next_purge(), parts.has_peers)
        }) else {
            return Ok(());
        };
        let (trigger, wait) = (self.raft.trigger(), self.raft.wait(None));
        self.fatal(trigger.snapshot().await)?;
        self.fatal(
            wait.metrics(|it| it.snapshot >= Some(last), "snapshot")
                .await,
        )?;
        self.fatal(trigger.purge_log(last.index).await)?;
        // A slow peer can put a purge off.
        if !has_peers {
            self.fatal(wait.purged(Some(last), "purge").await)?;
        }
        Ok(())
    }

    /// Takes an error from Raft for the end of the store.
    pub fn fatal<T>(&self, outcome: Result<T, impl ToString>) -> Result<T, StoreError> {
        outcome.map_err(|error| self.shared.fail(StoreError::stopped(error)))
    }
}
