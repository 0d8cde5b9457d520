//! The cluster as its leader sees it.

use std::collections::BTreeSet;

use openraft::{Instant, LogIdOptionExt};
use topicmesh_resource::{ClusterStatus, MemberRole, MemberStatus};

use super::card::Standing;
use super::{Member, Metrics, SILENCE};
use crate::raft::Seat;

/// A follower of a busy leader is always a few entries behind.
const TOLERATED_LAG: u64 = 100;

/// Whether the leader has had an answer from this number lately.
pub fn is_heard(metrics: &Metrics, id: u64) -> bool {
    let heard_at = metrics.heartbeat.as_ref().and_then(|all| *all.get(&id)?);
    id == metrics.id || heard_at.is_some_and(|at| at.elapsed() < SILENCE)
}

/// How many entries this number is known to have.
pub fn matched(metrics: &Metrics, id: u64) -> u64 {
    metrics
        .replication
        .as_ref()
        .and_then(|all| *all.get(&id)?)
        .next_index()
}

impl Member {
    /// Only a leader knows.
    pub fn status(&self) -> Option<ClusterStatus> {
        let metrics = self.metrics().filter(|it| it.replication.is_some())?;
        let seats = self.roster(Some(&metrics));
        let members = seats
            .iter()
            .map(|seat| self.status_of(seat, &metrics))
            .collect();
        Some(ClusterStatus {
            leader: self.name().to_string(),
            members,
        })
    }

    /// The names of the members that this one, as leader, has lately had an answer from.
    pub fn heard(&self) -> BTreeSet<String> {
        let Some(metrics) = self.metrics() else {
            return BTreeSet::new();
        };
        let heard = metrics
            .membership_config
            .nodes()
            .filter(|(id, _)| is_heard(&metrics, **id));
        heard.map(|(_, seat)| seat.name.clone()).collect()
    }

    fn status_of(&self, seat: &Seat, metrics: &Metrics) -> MemberStatus {
        let members = &metrics.committed_membership_config;
        let ids = metrics
            .membership_config
            .nodes()
            .filter(|it| it.1.name == seat.name)
            .map(|it| *it.0);
        let id = ids
            .max_by_key(|&id| is_heard(metrics, id))
            .unwrap_or_default();
        let is_voter = members
            .get_joint_config()
            .iter()
            .all(|voters| voters.contains(&id));
        let role = match id == metrics.id {
            true => MemberRole::Leader,
            false if is_voter => MemberRole::Follower,
            false => MemberRole::Joining,
        };
        let lag = match role {
            MemberRole::Leader => 0,
            _ => metrics
                .local_committed
                .next_index()
                .saturating_sub(matched(metrics, id)),
        };
        let is_full = self
            .group()
            .is_some_and(|it| it.shared.lock().cramped_peers().any(|it| it.0 == id));
        let problem = match self.0.sightings.lock().get(&seat.name) {
            _ if is_full => Some("has a full disk".into()),
            _ if is_heard(metrics, id) => {
                (!is_voter || lag > TOLERATED_LAG).then(|| "is catching up".into())
            }
            Some(Err(problem)) => Some(problem.clone()),
            Some(Ok(card)) if !matches!(card.standing, Standing::Member { .. }) => {
                Some(card.standing.describe().into())
            }
            None if !is_voter => Some("is catching up".into()),
            _ => Some("does not answer".into()),
        };
        MemberStatus {
            name: seat.name.clone(),
            address: self.address_of(seat).into(),
            role,
            lag,
            problem,
        }
    }
}
