//! The leader's changes to who is a member.
//!
//! Every newcomer begins without a vote, and gets one when it has caught up. If it bears the name of
//! a voter, which has then lost its store, it takes that one's vote in the same change.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;

use openraft::{ChangeMembers, LogIdOptionExt};
use tokio::time::{Instant, sleep};
use topicmesh_resource::{MAX_MEMBERS, NewMember};

use super::card::{Card, Standing};
use super::office::has_majority;
use super::status::{is_heard, matched};
use super::survey::describe;
use super::{HEARTBEAT, Member, Metrics, SILENCE};
use crate::raft::{Group, Seat};

type Change = ChangeMembers<u64, Seat>;

/// Why the members are as they were.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum ChangeError {
    #[error("the cluster has no member {0}")]
    Unknown(String),
    #[error("{0}")]
    Refused(String),
    #[error("the leader changed meanwhile; see `topicmesh cluster status` for what came of it")]
    Interrupted,
}

impl Member {
    pub(super) async fn steward(&self, group: &Group) -> Infallible {
        // Whoever has all that the log held a moment ago is keeping up.
        let mut goal = u64::MAX;
        loop {
            sleep(HEARTBEAT).await;
            let _turn = self.0.changing.lock().await;
            let metrics = group.metrics();
            let change = has_majority(&metrics).then(|| {
                self.admission(&metrics)
                    .or_else(|| self.promotion(&metrics, goal))
            });
            if let Some((change, news)) = change.flatten()
                && group.raft.change_membership(change, false).await.is_ok()
            {
                tracing::info!("{news}");
            }
            goal = metrics.local_committed.next_index();
        }
    }

    /// Takes in a member that has come back under a new number.
    fn admission(&self, metrics: &Metrics) -> Option<(Change, String)> {
        let (members, roster) = (&metrics.membership_config, self.roster(Some(metrics)));
        self.cards().into_iter().find_map(|card| {
            let Standing::Member { id, .. } = card.standing else {
                return None;
            };
            let seat = roster
                .iter()
                .find(|it| it.name == card.name && members.get_node(&id).is_none())?;
            let learners = members.membership().non_write_voter_ids();
            let earlier =
                learners.filter(|id| members.get_node(id).is_some_and(|it| it.name == seat.name));
            let change = Change::Batch(vec![
                Change::RemoveNodes(earlier.collect()),
                Change::AddNodes([(id, seat.clone())].into()),
            ]);
            Some((change, format!("member {} is joining", seat.name)))
        })
    }

    fn promotion(&self, metrics: &Metrics, goal: u64) -> Option<(Change, String)> {
        let members = metrics.membership_config.membership();
        if let [_, voters] = &members.get_joint_config()[..] {
            let news = "finished the last leader's change of members".into();
            return Some((Change::ReplaceAllVoters(voters.clone()), news));
        }
        let name_of = |id: &u64| members.get_node(id).map(|seat| &*seat.name);
        let mut ready = members
            .non_write_voter_ids()
            .filter(|&id| is_heard(metrics, id) && matched(metrics, id) >= goal);
        if name_of(&metrics.id) != Some("") {
            let id = ready.next()?;
            let others = members
                .voter_ids()
                .filter(|other| name_of(other) != name_of(&id));
            let news = format!("member {} has caught up, and votes", name_of(&id)?);
            return Some((Change::ReplaceAllVoters(others.chain([id]).collect()), news));
        }
        // The founder gets its name, and so may serve, with the change that makes all of them voters.
        let (voters, roster): (BTreeSet<_>, _) =
            (ready.chain([metrics.id]).collect(), self.roster(None));
        let own = roster
            .iter()
            .find(|seat| seat.name == **self.name())?
            .clone();
        (voters.len() == roster.len()).then(|| {
            let naming = Change::SetNodes(BTreeMap::from([(metrics.id, own)]));
            (
                Change::Batch(vec![naming, Change::ReplaceAllVoters(voters)]),
                "the cluster has formed".into(),
            )
        })
    }

    /// Takes in a member that is running, and has no data or was in this cluster before.
    pub async fn add(&self, NewMember { name, address }: NewMember) -> Result<(), ChangeError> {
        let seat = Seat {
            name: name.to_string(),
            address: address.to_string(),
            was_added: true,
        };
        self.check_vacancy(&seat)?;
        let id = self.enlist(&seat).await.map_err(|problem| ChangeError::Refused(format!(
            "cannot add {name} at {address}, which {problem}; start it with an empty data directory, and with the present members and itself as its `members`"
        )))?;
        let _turn = self.0.changing.lock().await;
        self.check_vacancy(&seat)?;
        self.change(Change::AddNodes([(id, seat)].into())).await
    }

    /// Takes a member out, unless the rest would be without a majority.
    pub async fn remove(&self, name: &str) -> Result<(), ChangeError> {
        let _turn = self.0.changing.lock().await;
        let metrics = self.metrics().ok_or(ChangeError::Interrupted)?;
        let members = &metrics.membership_config;
        let named = members.nodes().filter(|(_, seat)| seat.name == name);
        let ids: BTreeSet<_> = named.map(|(id, _)| *id).collect();
        let (leaving, staying): (BTreeSet<_>, BTreeSet<_>) =
            members.voter_ids().partition(|id| ids.contains(id));
        let heard = staying.iter().filter(|&&id| is_heard(&metrics, id)).count();
        if ids.is_empty() {
            return Err(ChangeError::Unknown(name.into()));
        }
        if 2 * heard <= staying.len() {
            return Err(ChangeError::Refused(match staying.len() {
                0 => format!("{name} is the only member with a vote; add another first"),
                left => format!(
                    "without {name}, only {heard} of {left} members would answer, which is no majority; bring the others back or remove those first"
                ),
            }));
        }
        let learners = Change::RemoveNodes(&ids - &leaving);
        self.change(Change::Batch(vec![
            learners,
            Change::ReplaceAllVoters(staying),
        ]))
        .await
    }

    fn check_vacancy(&self, seat: &Seat) -> Result<(), ChangeError> {
        let roster = self.roster(self.metrics().as_ref());
        Err(ChangeError::Refused(match roster.len() {
            _ if roster.iter().any(|it| it.name == seat.name) => format!(
                "{} is a member already; one that has lost its data rejoins by itself, and one that moves is removed first",
                seat.name
            ),
            MAX_MEMBERS.. => format!("a cluster can have at most {MAX_MEMBERS} members"),
            _ => return Ok(()),
        }))
    }

    /// The number that a newcomer draws once it has seen this leader.
    async fn enlist(&self, seat: &Seat) -> Result<u64, String> {
        let deadline = Instant::now() + 2 * SILENCE;
        loop {
            // Only the address that was given will do.
            self.0.moved.lock().remove(&seat.name);
            let greeted = self.greet(seat, None).await;
            match greeted.map_err(describe)?.1 {
                Card {
                    standing: Standing::Member { id, .. },
                    ..
                } => return Ok(id),
                card if Instant::now() > deadline => return Err(card.standing.describe().into()),
                _ => sleep(HEARTBEAT).await,
            }
        }
    }

    async fn change(&self, change: Change) -> Result<(), ChangeError> {
        let group = self.group().ok_or(ChangeError::Interrupted)?;
        let changed = group.raft.change_membership(change, false).await;
        changed.map(drop).map_err(|_| ChangeError::Interrupted)
    }
}
