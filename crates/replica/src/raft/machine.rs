//! The spool's state as Raft's state machine.

use std::io;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{Stream, TryStreamExt};
use openraft::RaftSnapshotBuilder;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias;
use topicmesh_log::Position;
use topicmesh_spool::{State, Undecodable};

use super::{Applied, Entry, LeaderId, LogId, StoredMembership, Types};
use crate::StoreError;
use crate::journal::content_of;
use crate::parts::{Parts, Shared};
use crate::record::{COMMANDS_OFFSET, Content, for_spool};
use crate::snapshot::Image;

/// Raft mostly wants to know only how far a snapshot goes, so the image is taken when awaited.
pub type SnapshotData = BoxFuture<'static, Result<Image, StoreError>>;
pub type Snapshot = alias::SnapshotOf<Types, SnapshotData>;

pub struct Machine {
    /// Away while the spool has it, and while a snapshot is being installed.
    pub state: Option<State>,
    pub applied: Applied,
    /// The leader whose spool has the state, and executes its commands as it decides them.
    lent_to: Option<LeaderId>,
}

impl Machine {
    pub fn new(state: State, applied: Applied) -> Self {
        Self {
            state: Some(state),
            applied,
            lent_to: None,
        }
    }

    /// Gives the state away for good, if `leader` has applied all that came before it.
    pub fn lend(&mut self, leader: LeaderId) -> Option<State> {
        self.applied
            .last_log_id
            .filter(|last| last.leader_id == leader)?;
        self.lent_to = Some(leader);
        self.state.take()
    }
}

/// Applies an entry, whose frame is given with the state. If its commands cannot all be decoded,
/// those before the fault still count.
pub fn apply(
    applied: &mut Applied,
    state: Option<(&mut State, Position)>,
    id: LogId,
    content: Content,
) -> Result<(), Undecodable> {
    applied.last_log_id = Some(id);
    match (content, state) {
        (Content::Membership(members), _) => {
            applied.last_membership = StoredMembership::new(Some(id), members);
        }
        (Content::Commands(commands), Some((state, frame))) => {
            let outcome = state.replay(commands);
            state.place(for_spool(frame.plus(COMMANDS_OFFSET)));
            outcome?;
        }
        _ => {}
    }
    Ok(())
}

impl Parts {
    /// Says whether the entry could be applied. A state that is lent cannot follow another leader.
    fn apply(&mut self, entry: &Entry) -> Result<bool, StoreError> {
        let (
            Machine {
                state,
                applied,
                lent_to,
            },
            id,
        ) = (&mut self.machine, entry.log_id);
        if lent_to.is_some_and(|leader| leader != id.leader_id) {
            return Ok(false);
        }
        let slot = self.journal.index.range(id.index..=id.index).next();
        let state = state.as_mut().zip(slot.map(|slot| slot.frame));
        apply(applied, state, id, content_of(entry)).map_err(StoreError::stopped)?;
        Ok(true)
    }
}

impl RaftStateMachine<Types> for Shared {
    type SnapshotData = SnapshotData;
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
            // Raft goes on voting and storing until the member starts again from its disk.
            while !self.attempt(|parts| parts.apply(&entry))? {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            match responder {
                Some(responder) => responder.send(()),
                // A follower may have much to apply, and must go on answering heartbeats.
                None => tokio::task::yield_now().await,
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, _: &Applied, image: SnapshotData) -> io::Result<()> {
        Ok(self.install(image.await?).await?)
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let snapshot = self.build_snapshot().await?;
        Ok(snapshot.meta.last_log_id.is_some().then_some(snapshot))
    }
}

impl RaftSnapshotBuilder<Types> for Shared {
    type SnapshotData = SnapshotData;

    /// The image may be of a later entry than `meta`, which only makes a follower skip some.
    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let meta = self.lock().machine.applied.clone();
        Ok(Snapshot {
            meta,
            snapshot: Box::pin(self.clone().image()),
        })
    }
}
