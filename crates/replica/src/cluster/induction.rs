//! From a data directory to a running group: carrying on, founding, joining, or being repaired.

use std::sync::Arc;

use openraft::{Config, StepDownPolicy};
use tokio::time::sleep;
use topicmesh_log::{Disk, DiskError, watermark};

use super::calling::Peers;
use super::card::{Card, Standing};
use super::identity::{self, Identity};
use super::{ELECTION, HEARTBEAT, Member, Outlook, SILENCE};
use crate::parts::Shared;
use crate::raft::{FOUNDER, Group};
use crate::recovery::{Reach, Recovered, recover};
use crate::repair::{examine, name_aside};
use crate::{StoreError, format};

/// What a data directory holds.
enum Found {
    Member(Identity, Box<Recovered>),
    Other(Standing),
}

/// What a member with no place yet does about its peers.
enum Step {
    Found,
    Join(u64),
    Wait(String),
}

impl Member {
    /// Unless the store `is_trusted`, every message in it is read first.
    pub(super) async fn induct(&self, is_trusted: bool) -> Result<Group, StoreError> {
        let (disk, options) = (self.0.disk.clone(), self.0.options);
        let (member, name) = (self.clone(), self.name().to_string());
        let (Identity { cluster, id, .. }, recovered) =
            match options.offload(move || member.inspect(is_trusted)).await? {
                Found::Member(identity, recovered) => (identity, *recovered),
                Found::Other(standing) => {
                    let (cluster, id) = self.await_place(standing).await?;
                    let (identity, disk) = (Identity { name, cluster, id }, disk.clone());
                    let enrolling =
                        move || enrol(&disk, standing, &identity).map(|it| (identity, it));
                    options.offload(enrolling).await?
                }
            };
        let shared = Shared::open(disk, options, recovered, true)?;
        let peers = Peers {
            member: self.clone(),
            shared: shared.clone(),
        };
        let group = Group::start(id, config(), peers, shared).await?;
        *self.0.standing.lock() = (Standing::Member { cluster, id }, Some(group.clone()));
        Ok(group)
    }

    fn inspect(&self, is_trusted: bool) -> Result<Found, StoreError> {
        let (disk, has_data) = (&self.0.disk, format::has_data(&*self.0.disk)?);
        if !has_data {
            return Ok(Found::Other(Standing::Blank));
        }
        let has_format = match format::verify(&**disk) {
            Err(StoreError::NotAStore(_)) => false,
            outcome => outcome.map(|()| true)?,
        };
        if !identity::exists(&**disk)? {
            if !has_format {
                return Ok(self.damaged(None, "its `format` file cannot be read"));
            }
            let (recovered, report) = examine(disk, Reach::Everything)?;
            return match report.faults.into_iter().next() {
                _ if !recovered.is_single_node() => {
                    Ok(self.damaged(None, "its `member` file is missing"))
                }
                Some(fault) => Err(StoreError::Damaged(fault)),
                None if recovered.state.is_pristine() => Ok(Found::Other(Standing::Blank)),
                None => Ok(Found::Other(Standing::Single)),
            };
        }
        let Some(identity) = Identity::read(&**disk)? else {
            return Ok(self.damaged(None, "its `member` file cannot be read"));
        };
        if identity.name != **self.name() {
            return Err(StoreError::Misfit(format!(
                "{} is the data directory of member {}, not of {}; check --data-dir and `member` under [cluster]",
                disk.path().display(),
                identity.name,
                self.name()
            )));
        }
        let cluster = Some(identity.cluster);
        if !has_format {
            return Ok(self.damaged(cluster, "its `format` file cannot be read"));
        }
        let (faults, recovered) = match is_trusted {
            true => recover(disk, Reach::Committed).map(|it| (it.faults.clone(), it))?,
            false => examine(disk, Reach::Committed).map(|(it, report)| (report.faults, it))?,
        };
        Ok(match faults.first() {
            Some(fault) => self.damaged(cluster, fault),
            // It has promised nothing, or else has lost its whole log.
            None if recovered.index.vote.is_none() => Found::Other(Standing::Blank),
            None => Found::Member(identity, recovered.into()),
        })
    }

    fn damaged(&self, cluster: Option<u64>, fault: impl ToString) -> Found {
        let directory = self.0.disk.path().display();
        tracing::error!(
            "the store in {directory} cannot be used: {}",
            fault.to_string()
        );
        Found::Other(Standing::Damaged(cluster))
    }

    /// The cluster's number, and this member's in it.
    async fn await_place(&self, standing: Standing) -> Result<(u64, u64), StoreError> {
        self.0.standing.lock().0 = standing;
        self.0.sightings.lock().clear();
        // Its file may be from before its cluster grew, whose leader will then be calling.
        if standing == Standing::Blank && self.0.charter.members.len() == 1 {
            sleep(SILENCE + 5 * HEARTBEAT).await;
        }
        loop {
            match self.next_step(standing, &self.cards()) {
                Ok(Step::Found) => return Ok((fastrand::u64(..), FOUNDER)),
                Ok(Step::Join(cluster)) => return Ok((cluster, fastrand::u64(FOUNDER + 1..))),
                Ok(Step::Wait(reason)) => {
                    self.announce(Outlook::Adrift(reason + &self.describe_peers()))
                }
                Err(misfit) => {
                    // Long enough for the others to see the same.
                    sleep(5 * HEARTBEAT).await;
                    return Err(StoreError::Misfit(misfit));
                }
            }
            sleep(HEARTBEAT / 2).await;
        }
    }

    fn next_step(&self, standing: Standing, peers: &[Card]) -> Result<Step, String> {
        let (own, directory) = (self.card(), self.0.disk.path().display());
        let with = |is_so: fn(Standing) -> bool| peers.iter().find(|it| is_so(it.standing));
        let (single, member) = (
            with(|it| it == Standing::Single),
            with(|it| matches!(it, Standing::Member { .. } | Standing::Damaged(_))),
        );
        let mut leaders = peers
            .iter()
            .filter(|it| it.leads)
            .filter_map(|it| it.standing.cluster());
        let led = leaders.find(|&cluster| standing.cluster().is_none_or(|own| own == cluster));
        let differs = peers.iter().find(|it| it.roster != own.roster);
        let is_complete =
            peers.len() + 1 == own.roster.len() && with(|it| it == Standing::Starting).is_none();
        Ok(match (standing, single, member) {
            (Standing::Single, Some(other), _) => return Err(format!(
                "{directory} has data, and so has member {}, but a cluster can form from only one store; empty the data directory of one of them",
                other.name
            )),
            (Standing::Single, _, Some(other)) if other.standing.cluster().is_some() => return Err(format!(
                "{directory} has the data of a single node, but member {} is in a cluster already; to join that cluster, start with an empty data directory",
                other.name
            )),
            _ if let Some(cluster) = led => Step::Join(cluster),
            (Standing::Damaged(_), ..) => Step::Wait(
                "this member's store is damaged, and will be repaired once other members have a leader; if they cannot, run `topicmesh cluster recover` on a sound member, or failing that on this one".into(),
            ),
            (_, _, Some(_)) => Step::Wait("this member waits for the others to have a leader; if most have lost their data, see `topicmesh cluster recover`".into()),
            _ if let Some(other) = differs => Step::Wait(format!(
                "the cluster cannot form, as the `members` of {} have other names", other.name
            )),
            (Standing::Single, ..) if is_complete => Step::Found,
            (_, None, _) if is_complete && own.roster[0] == own.name => Step::Found,
            _ => Step::Wait("the cluster has yet to form, which takes all its members".into()),
        })
    }
}

/// Makes a directory a member's. Only a founder keeps what it had.
fn enrol(
    disk: &Arc<dyn Disk>,
    standing: Standing,
    identity: &Identity,
) -> Result<Recovered, StoreError> {
    if standing != Standing::Single {
        clear(&**disk, standing != Standing::Blank)?;
    }
    identity.write(&**disk)?;
    format::verify_or_begin(&**disk)?;
    recover(disk, Reach::Committed)
}

/// Sets a damaged store aside. One with nothing in it is deleted.
fn clear(disk: &dyn Disk, is_damaged: bool) -> Result<(), DiskError> {
    let mut names = disk.list()?;
    names.retain(|name| format::is_data(name) || name == watermark::NAME);
    // Without its `format` file, what an interruption leaves cannot pass for a whole store.
    names.sort_by_key(|name| name != format::NAME);
    for name in &names {
        match is_damaged {
            true => disk.rename(name, &name_aside(disk, name)?)?,
            false => disk.remove(name)?,
        }
        disk.sync()?;
    }
    if is_damaged {
        let directory = disk.path().display();
        tracing::warn!(
            "copying the store from the leader; the old files are {directory}/*.damaged, which you may delete"
        );
    }
    Ok(())
}

fn config() -> Config {
    let [election_timeout_min, election_timeout_max] = ELECTION.map(|it| it.as_millis() as u64);
    Config {
        election_timeout_min,
        election_timeout_max,
        heartbeat_interval: HEARTBEAT.as_millis() as u64,
        backoff: Some("100ms 100ms 100ms".into()),
        enable_elect: false,
        enable_pre_vote: Some(true),
        // A hand-over must wait until the broker has stopped.
        removed_leader_step_down: StepDownPolicy::Never,
        // Otherwise one member that was put back from an old copy would stop each leader in turn.
        allow_log_reversion: Some(true),
        ..Config::default()
    }
}
