//! The spool's state as Raft's state machine.

use std::{io, mem};

use futures_util::{Stream, TryStreamExt};
use openraft::RaftSnapshotBuilder;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias;
use topicmesh_spool::{Position, State, Undecodable};

use super::{Applied, LogId, Parts, Shared, StoredMembership, Types};
use crate::StoreError;
use crate::journal::{Index, content_of};
use crate::record::{COMMANDS_OFFSET, Content};

/// Raft learns only how far a checkpoint goes, as it has no peer to send one to.
pub type Snapshot = alias::SnapshotOf<Types, ()>;

#[derive(Default)]
pub struct Machine {
    /// The real state during start-up and a commit, and an empty stand-in at other times.
    pub state: State,
    pub applied: Applied,
    pub checkpointed: Applied,
    /// The next commands are this leader's own, which it executed as it decided them.
    executed: bool,
}

impl Machine {
    pub fn new(state: State, applied: Applied) -> Self {
        Self {
            state,
            checkpointed: applied.clone(),
            applied,
            executed: false,
        }
    }

    pub fn borrow_executed(&mut self, state: &mut State) {
        mem::swap(&mut self.state, state);
        self.executed = true;
    }

    pub fn give_back(&mut self, state: &mut State) {
        mem::swap(&mut self.state, state);
    }

    /// Applies an entry. If its commands cannot all be decoded, those before the fault still count.
    pub fn apply(&mut self, id: LogId, content: Content, index: &Index) -> Result<(), Undecodable> {
        self.applied.last_log_id = Some(id);
        match content {
            Content::Blank => Ok(()),
            Content::Membership(members) => {
                self.applied.last_membership = StoredMembership::new(Some(id), members);
                Ok(())
            }
            Content::Commands(commands) => {
                let slot = index
                    .range(id.index..)
                    .next()
                    .ok_or_else(|| Undecodable(format!("entry {} is not in the log", id.index)))?;
                let executed = mem::take(&mut self.executed);
                let outcome = if executed {
                    Ok(())
                } else {
                    self.state.replay(commands)
                };
                let at = slot.frame.plus(COMMANDS_OFFSET);
                self.state.place(Position {
                    segment: at.segment,
                    offset: at.offset,
                });
                outcome
            }
        }
    }
}

impl RaftStateMachine<Types> for Shared {
    type SnapshotData = ();
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        let applied = self.lock().machine.applied.clone();
        Ok((applied.last_log_id, applied.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.attempt(
                |Parts {
                     journal, machine, ..
                 }| {
                    machine
                        .apply(entry.log_id, content_of(&entry), &journal.index)
                        .map_err(StoreError::stopped)
                },
            )?;
            if let Some(responder) = responder {
                responder.send(());
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, _: &Applied, (): ()) -> io::Result<()> {
        Err(io::Error::other(
            "a sole voter takes no snapshot from another node",
        ))
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let snapshot = self.build_snapshot().await?;
        Ok(snapshot.meta.last_log_id.is_some().then_some(snapshot))
    }
}

impl RaftSnapshotBuilder<Types> for Shared {
    type SnapshotData = ();

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        Ok(Snapshot {
            meta: self.lock().machine.checkpointed.clone(),
            snapshot: (),
        })
    }
}
