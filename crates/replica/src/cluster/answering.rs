//! A peer's requests, from its greeting on.

use std::io;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use openraft::raft::AppendEntriesRequest;
use openraft::{EntryPayload, Raft};
use tokio::time::timeout;
use topicmesh_spool::State;

use super::card::Standing;
use super::line::{Line, SHORT_BYTES};
use super::protocol::{Greeting, Request, VERSION, Versioned};
use super::{Duplex, Member, SILENCE};
use crate::field::Field;
use crate::parts::Shared;
use crate::raft::{Applied, Group, Snapshot, Types, Vote};
use crate::record::{COMMANDS_OFFSET, Copies};
use crate::snapshot::Image;
use crate::space::Room;

/// A line whose caller has vanished is closed after this long. One that is only idle is dialled anew.
const IDLE: Duration = Duration::from_secs(600);
const DISK_FULL: &str = "its disk is full";

type Answer<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

impl Member {
    /// Serves a peer's connection until it ends. `is_certified` says whether the peer has proved
    /// that it is the member with some name.
    pub async fn answer(
        &self,
        stream: Box<dyn Duplex>,
        is_certified: impl Fn(&str) -> bool,
    ) -> io::Result<()> {
        let mut line = Line::new(stream);
        let Versioned(greeting) = timeout(SILENCE, line.receive(SHORT_BYTES)).await??;
        let greeting = greeting.map_err(|other| {
            format!("it speaks version {VERSION} of the members' protocol, not {other}")
        });
        let welcome = greeting.and_then(|greeting| self.welcome(greeting, is_certified));
        line.send(&welcome.as_ref().map(|_| self.card()).map_err(String::clone))
            .await?;
        let Ok(Some(group)) = welcome else {
            return Ok(());
        };
        // The parts of a snapshot's state that have come so far.
        let mut state = Vec::new();
        loop {
            let (raft, shared) = (&group.raft, &group.shared);
            match timeout(IDLE, line.receive(u32::MAX.into())).await?? {
                Request::Append(it) => reply(&mut line, append(&group, it).await).await,
                Request::Vote(it) => reply(&mut line, raft.vote(it).await).await,
                Request::PreVote(it) => reply(&mut line, raft.pre_vote(it).await).await,
                Request::HandOver(it) => {
                    reply(&mut line, raft.handle_transfer_leader(it).await.map(drop)).await
                }
                Request::Offer => {
                    let first = shared.lock().first_lacking();
                    state.clear();
                    reply(&mut line, first.map(|id| id.0).ok_or("it is busy")).await
                }
                Request::Bodies(bodies) => {
                    let shared = shared.clone();
                    let staging = move || -> Answer<()> {
                        let has_room = shared.attempt(|parts| parts.stage(Copies(&bodies)))?;
                        Ok(has_room.then_some(()).ok_or(DISK_FULL)?)
                    };
                    reply(&mut line, self.0.options.offload(staging).await).await
                }
                Request::State(part) => {
                    state.extend_from_slice(&part);
                    reply(&mut line, Answer::Ok(())).await
                }
                Request::Install(vote, applied) => {
                    let installing =
                        self.install(raft, shared, (vote, applied), mem::take(&mut state));
                    reply(&mut line, installing.await).await
                }
            }?;
        }
    }

    /// The group, if the caller means to speak to it. A refusal is for the caller to log.
    fn welcome(
        &self,
        greeting: Greeting,
        is_certified: impl Fn(&str) -> bool,
    ) -> Result<Option<Group>, String> {
        let (
            Greeting {
                card,
                callee: (name, id),
            },
            own_name,
        ) = (greeting, self.name());
        let (standing, group) = self.0.standing.lock().clone();
        if !is_certified(&card.name) {
            return Err(format!(
                "it finds that the certificate of {} is for another name",
                card.name
            ));
        }
        if name != **own_name {
            return Err(format!("the member at its address is {own_name}"));
        }
        let clusters = standing.cluster().zip(card.standing.cluster());
        if clusters.is_some_and(|(own, other)| own != other) {
            return Err("it is a member of another cluster".into());
        }
        self.0.was_reached.store(true, Relaxed);
        match (id, standing) {
            (None, _) => {
                self.note_caller(card);
                Ok(None)
            }
            (Some(id), Standing::Member { id: own, .. }) if id == own && clusters.is_some() => {
                Ok(group)
            }
            (Some(_), _) => Err("it does not have the store that it had".into()),
        }
    }

    async fn install(
        &self,
        raft: &Raft<Types, Shared>,
        shared: &Shared,
        (vote, applied): (Vote, Applied),
        state: Vec<u8>,
    ) -> Answer<Vote> {
        let shared = shared.clone();
        let decoding = self.0.options.offload(move || -> Answer<State> {
            if !shared.attempt(|parts| parts.fits_checkpoint(state.len() as u64))? {
                return Err(DISK_FULL.into());
            }
            let state = State::from_snapshot(&state)?;
            let is_whole = shared.lock().has_bodies_for(&state);
            Ok(is_whole.then_some(state).ok_or("it lacks some messages")?)
        });
        let image = Image {
            applied: applied.clone(),
            state: decoding.await?,
            _pin: Arc::default(),
        };
        let snapshot = Snapshot {
            meta: applied,
            snapshot: Box::pin(async { Ok(image) }),
        };
        Ok(raft.install_full_snapshot(vote, snapshot).await?.vote)
    }
}

async fn reply<T: Field>(line: &mut Line, answer: Result<T, impl ToString>) -> io::Result<()> {
    line.send(&answer.map_err(|cause| cause.to_string())).await
}

async fn append(group: &Group, request: AppendEntriesRequest<Types>) -> Answer<(impl Field, Room)> {
    let sizes = request.entries.iter().map(|entry| match &entry.payload {
        EntryPayload::Normal(commands) => COMMANDS_OFFSET + commands.0.len(),
        _ => COMMANDS_OFFSET,
    });
    let bytes = sizes.sum::<usize>() as u64;
    let room = group.shared.attempt(|parts| parts.make_way(bytes))?;
    if room == Room::None && bytes > 0 {
        return Err(DISK_FULL.into());
    }
    Ok((group.raft.append_entries(request).await?, room))
}
