//! A member's life in its group: following, leading once, and handing over.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{Instant as _, ServerState};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};
use topicmesh_spool::State;

use super::card::{Card, Standing};
use super::status::is_heard;
use super::{HEARTBEAT, LEASE, Lease, Member, Metrics, Outlook, Reign, SILENCE, Tenure};
use crate::bodies::Windows;
use crate::parts::Parts;
use crate::raft::{Group, LeaderId};
use crate::{Store, StoreError};

const GLANCE: Duration = Duration::from_millis(25);

/// When a majority last confirmed that this member leads, if it does.
fn confirmed_at(metrics: &Metrics) -> Option<Instant> {
    let answered = metrics.last_quorum_acked.and_then(|at| {
        // In this order, so that a pause between the two makes it earlier and not later.
        let now = Instant::now();
        now.checked_sub(at.elapsed())
    });
    (is_alone(metrics).then(Instant::now).or(answered))
        .filter(|_| metrics.state == ServerState::Leader)
}

pub fn has_majority(metrics: &Metrics) -> bool {
    confirmed_at(metrics).is_some_and(|at| at.elapsed() < LEASE)
}

fn is_alone(metrics: &Metrics) -> bool {
    metrics.membership_config.voter_ids().eq([metrics.id])
}

fn is_voter(metrics: &Metrics) -> bool {
    let mut voters = metrics.committed_membership_config.voter_ids();
    voters.any(|id| id == metrics.id)
}

impl Member {
    /// Returns after one reign, or when the member is stopped or its store has failed.
    pub(super) async fn hold_office(
        &self,
        group: &Group,
        reigns: &mpsc::Sender<Reign>,
    ) -> Result<(), StoreError> {
        let serving = async {
            let (leader, state) = tokio::select! {
                biased;
                () = self.stopping() => return Ok(()),
                failure = keep_house(group) => return failure.map(|never| match never {}),
                elected = self.follow(group) => elected?,
            };
            let (tenure, (held, released)) = (Arc::new(Tenure::new()), oneshot::channel());
            let store = Store::leading(group.clone(), leader, Lease(tenure.clone(), held));
            self.announce(Outlook::Leading);
            let lending = async {
                _ = reigns
                    .send(Reign {
                        store,
                        state,
                        tenure: tenure.clone(),
                        member: self.clone(),
                    })
                    .await;
                _ = released.await;
            };
            tokio::select! {
                biased;
                never = self.guard(group, leader, &tenure) => match never {},
                () = lending => tenure.end(),
            }
            group.shared.check()
        };
        tokio::select! {
            biased;
            outcome = serving => outcome,
            never = self.steward(group) => match never {},
        }
    }

    /// Waits until this member may lead, and takes the state.
    async fn follow(&self, group: &Group) -> Result<(LeaderId, State), StoreError> {
        let mut changes = group.raft.server_metrics();
        loop {
            let metrics = group.metrics();
            group.fatal(metrics.running_state.clone())?;
            // One that can only call out could be elected, and no peer could pass it a client.
            let may_stand = is_alone(&metrics) || self.0.was_reached.load(Relaxed);
            if may_stand != group.raft.runtime_config().is_elect_enabled() {
                group.raft.runtime_config().elect(may_stand);
            }
            let (leader, seat) = (
                metrics.vote.leader_id,
                metrics.committed_membership_config.get_node(&metrics.id),
            );
            if has_majority(&metrics)
                && seat.is_some_and(|it| it.is_named())
                && is_voter(&metrics)
                && let Some(state) = group.shared.lock().machine.lend(leader)
            {
                return Ok((leader, state));
            }
            self.announce(self.outlook_of_follower(&metrics));
            // A new leader has only its first entry to wait for.
            let patience = if metrics.state == ServerState::Leader {
                GLANCE / 5
            } else {
                HEARTBEAT
            };
            sleep(GLANCE / 5).await;
            _ = timeout(patience, changes.changed()).await;
        }
    }

    fn outlook_of_follower(&self, metrics: &Metrics) -> Outlook {
        let members = &metrics.membership_config;
        let is_in_touch = metrics
            .last_leader_contact
            .is_some_and(|at| at.elapsed() < SILENCE);
        let leader = metrics
            .current_leader
            .filter(|_| is_in_touch)
            .map(|id| members.get_node(&id));
        let is_left_out =
            |card: &Card| card.leads && !card.roster.contains(&self.name().to_string());
        let reason = match leader {
            Some(Some(seat)) if seat.is_named() => {
                let address = self.address_of(seat).into();
                return Outlook::Following {
                    name: seat.name.clone(),
                    address,
                };
            }
            Some(_) => "this member is catching up".into(),
            None if has_majority(metrics) && members.nodes().any(|(_, seat)| !seat.is_named()) => {
                "the cluster is forming, and waits for all its members to catch up".into()
            }
            None if metrics.state == ServerState::Leader && is_voter(metrics) => {
                "this member is about to lead".into()
            }
            None if self.cards().iter().any(is_left_out) => format!(
                "the cluster has no member {0}; to add this one, run `topicmesh cluster add {0} ADDRESS`",
                self.name()
            ),
            None if !self.0.was_reached.load(Relaxed) && self.cards().iter().any(|it| it.leads) => {
    "the leader does not reach this member; check its address in `topicmesh cluster status`".into()
}
None => "this member knows of no leader, which takes a majority".to_owned(),
        };
        Outlook::Adrift(reason + &self.describe_peers())
    }

    /// Extends a tenure while a majority answers, and ends it when there is reason to.
    async fn guard(&self, group: &Group, leader: LeaderId, tenure: &Tenure) -> Infallible {
        let (mut last_confirmed, mut seated_at) = (Instant::now(), Instant::now());
        let reason = loop {
            let metrics = group.metrics();
            if metrics.running_state.is_err() || tenure.is_over() {
                break "this member's store has stopped";
            }
            if metrics.vote.leader_id != leader {
                break "another member is being elected";
            }
            last_confirmed = confirmed_at(&metrics)
                .inspect(|&at| tenure.extend(at + LEASE))
                .unwrap_or(last_confirmed);
            if last_confirmed.elapsed() > SILENCE {
                break "this member has lost touch with the majority";
            }
            // Whoever removed it gets the answer first.
            match is_voter(&metrics) {
                true => seated_at = Instant::now(),
                false if seated_at.elapsed() > 2 * HEARTBEAT => {
                    break "this member has been removed";
                }
                false => {}
            }
            sleep(GLANCE).await;
        };
        tenure.end();
        self.announce(Outlook::Adrift(reason.into()));
        std::future::pending().await
    }

    /// Hands over if this member still leads, and then lets nothing more touch the disk.
    pub(super) async fn leave(
        &self,
        group: Group,
        outcome: Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        if !matches!(*self.0.outlook.borrow(), Outlook::Adrift(_)) {
            self.0
                .outlook
                .send_replace(Outlook::Adrift("this member is stepping down".into()));
        }
        let metrics = group.metrics();
        let heirs = metrics
            .membership_config
            .voter_ids()
            .filter(|&id| id != metrics.id && is_heard(&metrics, id));
        let heir = heirs.max_by_key(|id| metrics.replication.as_ref().and_then(|it| it.get(id)));
        if let Some(heir) = heir.filter(|_| metrics.state == ServerState::Leader) {
            _ = group.raft.trigger().transfer_leader(heir).await;
            // The heir may need this member for its majority, until it has committed an entry.
            let is_done = |it: &Metrics| match is_voter(&metrics) {
                true => it
                    .local_committed
                    .is_some_and(|last| last.leader_id != metrics.vote.leader_id),
                false => it.vote != metrics.vote,
            };
            _ = group
                .raft
                .wait(Some(LEASE))
                .metrics(is_done, "hand-over")
                .await;
        }
        *self.0.standing.lock() = (Standing::Starting, None);
        _ = group.raft.shutdown().await;
        let closing = self.0.options.offload(move || group.shared.close());
        outcome.and(closing.await)
    }
}

/// A follower's upkeep. A leader's spool does its own.
async fn keep_house(group: &Group) -> Result<Infallible, StoreError> {
    let mut windows = Windows::new(group.shared.lock().disk.clone());
    loop {
        let step = |parts: &mut Parts| {
            let pause = parts.with_state(|parts, state| parts.step(state, &mut windows));
            pause.unwrap_or(Ok(None))
        };
        let pause = group.maintain(step).await?;
        sleep(pause.unwrap_or(HEARTBEAT).min(HEARTBEAT)).await;
    }
}
