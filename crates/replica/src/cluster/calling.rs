//! Raft's requests on their way to a peer.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use tokio::time::{Instant, sleep};
use topicmesh_spool::MessageId;

use super::line::Line;
use super::protocol::Request;
use super::{HEARTBEAT, Member, SILENCE};
use crate::field::Field;
use crate::parts::Shared;
use crate::raft::{Seat, Snapshot, SnapshotData, Types, Vote};
use crate::space::Room;

/// How long a peer may take over something that it writes to its disk.
const WRITING: Duration = Duration::from_secs(3);
/// How long it may take to make a checkpoint of a snapshot.
const INSTALLING: Duration = Duration::from_secs(120);
const PART_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Peers {
    pub member: Member,
    pub shared: Shared,
}

/// Raft makes one for each purpose, so a heartbeat never waits behind entries.
pub struct Peer {
    own: Peers,
    id: u64,
    seat: Seat,
    line: Option<Line>,
}

impl RaftNetworkFactory<Types> for Peers {
    type Network = Peer;

    async fn new_client(&mut self, id: u64, seat: &Seat) -> Peer {
        Peer {
            own: self.clone(),
            id,
            seat: seat.clone(),
            line: None,
        }
    }
}

impl Peer {
    /// The line is put back only after a whole exchange, so one that is given up is never reused.
    async fn ask<T: Field>(&mut self, request: Request, patience: Duration) -> io::Result<T> {
        let mut line = match self.line.take() {
            Some(line) => line,
            None => self.own.member.greet(&self.seat, Some(self.id)).await?.0,
        };
        let answer = line.ask(&request, patience).await?;
        self.line = Some(line);
        Ok(answer)
    }

    fn note_cramped(&self, room: Room) {
        let mut parts = self.own.shared.lock();
        let is_news = !parts.cramped_peers().any(|it| it == (self.id, room));
        parts
            .cramped_peers
            .insert(self.id, (room, Instant::now() + 5 * HEARTBEAT));
        let outcome = match room {
            Room::Scarce => "new messages are refused until it has room or is stopped",
            _ => "it cannot catch up; give it more room, or an empty data directory",
        };
        if is_news {
            tracing::warn!("member {} has a full disk, so {outcome}", self.seat.name);
        }
    }

    async fn send_snapshot(&mut self, vote: Vote, image: SnapshotData) -> io::Result<Vote> {
        let mut next = MessageId(self.ask(Request::Offer, WRITING).await?);
        let (image, options) = (Arc::new(image.await?), self.own.member.0.options);
        tracing::info!(
            "sending {} a snapshot, with the messages from number {}",
            self.seat.name,
            next.0
        );
        loop {
            let (image, shared) = (image.clone(), self.own.shared.clone());
            let bodies;
            (bodies, next) = options
                .offload(move || (image.bodies(&mut next, &shared), next))
                .await;
            match bodies? {
                bodies if bodies.is_empty() => break,
                bodies => {
                    self.ask::<()>(Request::Bodies(bodies.into()), WRITING)
                        .await?
                }
            }
        }
        let (snapshot, mut encoded) = (image.state.snapshot(), Vec::new());
        let encoded = options.offload(move || snapshot.write(&mut encoded).map(|()| encoded));
        for part in encoded.await?.chunks(PART_BYTES) {
            self.ask::<()>(Request::State(Bytes::copy_from_slice(part)), WRITING)
                .await?;
        }
        self.ask(Request::Install(vote, image.applied.clone()), INSTALLING)
            .await
    }
}

fn unreachable<E: From<Unreachable<Types>>>(error: io::Error) -> E {
    Unreachable::new(&error).into()
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = SnapshotData;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let patience = if request.entries.is_empty() {
            SILENCE
        } else {
            WRITING
        };
        let answer = self.ask(Request::Append(request), patience).await;
        let (outcome, room): (_, Room) = answer.map_err(unreachable::<RPCError<_>>)?;
        if room != Room::Enough {
            self.note_cramped(room);
        }
        Ok(outcome)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask(Request::Vote(request), WRITING)
            .await
            .map_err(unreachable)
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask(Request::PreVote(request), SILENCE)
            .await
            .map_err(unreachable)
    }

    /// The leader sees the outcome by who is elected.
    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        self.ask(Request::HandOver(request), WRITING)
            .await
            .map(Ok)
            .map_err(unreachable)
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let sending = async {
            let sent = self.send_snapshot(vote, snapshot.snapshot).await;
            // Each attempt takes an image, and a peer that has answered will not soon say otherwise.
            if let Err(error) = &sent
                && error.kind() == ErrorKind::PermissionDenied
            {
                sleep(SILENCE).await;
            }
            sent
        };
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            sent = sending => sent.map(SnapshotResponse::new).map_err(unreachable),
        }
    }
}
