//! One member of a cluster, from an empty directory to leading.
//!
//! | Module | What happens there |
//! |---|---|
//! | `survey`, `card` | It learns how its peers stand |
//! | `induction`, `identity` | It founds a cluster or joins one, and gets its number |
//! | `protocol`, `line`, `calling`, `answering` | Raft's requests and snapshots go to and fro |
//! | `office`, `tenure` | It follows, and if elected lends its store to a broker |
//! | `steward`, `status` | As leader, it gives votes to those that have caught up |

mod answering;
mod calling;
mod card;
pub mod identity;
mod induction;
mod line;
mod office;
mod protocol;
#[cfg(test)]
mod simulation;
mod status;
mod steward;
mod survey;
mod tenure;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use futures_util::future::BoxFuture;
use openraft::async_runtime::WatchReceiver;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use topicmesh_log::Disk;
use topicmesh_resource::{MemberAddress, MemberName};
use topicmesh_spool::State;

pub use steward::ChangeError;
pub use tenure::{Lease, Tenure};

use crate::raft::{Group, Seat, Types};
use crate::{Options, Store, StoreError};
use card::Standing;
use survey::Sightings;

type Metrics = openraft::RaftMetrics<Types>;

const HEARTBEAT: Duration = Duration::from_millis(100);
/// A follower gives no vote for the longer of these after hearing from its leader, and then waits
/// for a time between the two before it stands itself.
const ELECTION: [Duration; 2] = [Duration::from_millis(250), Duration::from_millis(550)];
/// For how long a majority's answer lets a leader act. It ends before any of them would vote for
/// another, with a margin for clocks that run at different rates.
const LEASE: Duration = Duration::from_millis(500);
/// A member that has not been heard for this long counts as away.
const SILENCE: Duration = Duration::from_millis(1500);

/// What a member's file says about its cluster.
#[derive(Clone, Debug)]
pub struct Charter {
    /// This member.
    pub name: MemberName,
    /// Those that the cluster forms from, and where each is reached.
    pub members: BTreeMap<MemberName, MemberAddress>,
}

/// A connection between two members.
pub trait Duplex: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Duplex for T {}

/// How a member reaches the others.
pub trait Network: Send + Sync {
    /// Connects to the member with this name, which is to pass the connection to [`Member::answer`].
    fn dial<'a>(
        &'a self,
        name: &'a str,
        address: &'a str,
    ) -> BoxFuture<'a, io::Result<Box<dyn Duplex>>>;
}

/// Who can serve a member's clients.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outlook {
    /// It can itself.
    Leading,
    /// Another can.
    Following {
        /// The leader's name.
        name: String,
        /// Where it is reached.
        address: String,
    },
    /// Nobody can, for this reason.
    Adrift(String),
}

/// What a member that has been elected needs to serve. The reign ends when the store is dropped,
/// which must follow the end of its tenure.
pub struct Reign {
    /// Its commits reach a majority.
    pub store: Store,
    /// All that was ever committed.
    pub state: State,
    /// For how long it may speak to clients.
    pub tenure: Arc<Tenure>,
    /// For administration.
    pub member: Member,
}

/// A handle to one member of a cluster.
#[derive(Clone)]
pub struct Member(Arc<Inner>);

struct Inner {
    charter: Charter,
    disk: Arc<dyn Disk>,
    options: Options,
    network: Arc<dyn Network>,
    /// With the group, once it is a member of one.
    standing: Mutex<(Standing, Option<Group>)>,
    sightings: Mutex<Sightings>,
    outlook: watch::Sender<Outlook>,
    /// Until when no new reason for being adrift is logged, and whether one is waiting.
    reticence: Mutex<(Instant, bool)>,
    /// The added members at whose given address nobody answered last time.
    moved: Mutex<BTreeSet<String>>,
    /// Whether any peer has got through to this member since it started.
    was_reached: AtomicBool,
    is_stopping: watch::Sender<bool>,
    /// Raft takes one change of members at a time.
    changing: tokio::sync::Mutex<()>,
}

impl Member {
    /// A member that does nothing until it is [run](Self::run).
    pub fn new(
        charter: Charter,
        disk: Arc<dyn Disk>,
        options: Options,
        network: Arc<dyn Network>,
    ) -> Self {
        Self(Arc::new(Inner {
            charter,
            disk,
            options,
            network,
            standing: Mutex::new((Standing::Starting, None)),
            sightings: Mutex::default(),
            outlook: watch::Sender::new(Outlook::Adrift("this member is starting".into())),
            reticence: Mutex::new((Instant::now() + SILENCE, false)),
            moved: Mutex::default(),
            was_reached: AtomicBool::new(false),
            is_stopping: watch::Sender::new(false),
            changing: tokio::sync::Mutex::new(()),
        }))
    }

    /// Takes part in the cluster until it is [stopped](Self::stop) or its disk fails.
    ///
    /// A leader's state may be ahead of what was committed. So after each reign the member starts
    /// again from its disk, just as after a crash.
    pub async fn run(&self, reigns: mpsc::Sender<Reign>) -> Result<(), StoreError> {
        let taking_part = async {
            let mut is_trusted = false;
            loop {
                let group = tokio::select! {
                    biased;
                    () = self.stopping() => return Ok(()),
                    group = self.induct(is_trusted) => group?,
                };
                let outcome = self.hold_office(&group, &reigns).await;
                is_trusted = match self.leave(group, outcome).await {
                    Ok(()) | Err(StoreError::Deposed) => true,
                    Err(StoreError::Damaged(_)) => false,
                    Err(error) => return Err(error),
                };
            }
        };
        tokio::select! {
            biased;
            outcome = taking_part => outcome,
            never = self.survey() => match never {},
        }
    }

    /// Has [`run`](Self::run) hand over and return, once any reign's store has been dropped.
    pub fn stop(&self) {
        self.0.is_stopping.send_replace(true);
    }

    /// Who can serve this member's clients, now and at each change.
    pub fn outlook(&self) -> watch::Receiver<Outlook> {
        self.0.outlook.subscribe()
    }

    /// This member's name.
    pub fn name(&self) -> &MemberName {
        &self.0.charter.name
    }

    async fn stopping(&self) {
        _ = self.0.is_stopping.subscribe().wait_for(|it| *it).await;
    }

    fn group(&self) -> Option<Group> {
        self.0.standing.lock().1.clone()
    }

    fn metrics(&self) -> Option<Metrics> {
        self.group().map(|group| group.metrics())
    }

    /// A file may know a better way to a peer than the founder's did. Against `cluster add` it is
    /// more likely stale, and is tried second.
    fn address_of<'a>(&'a self, seat: &'a Seat) -> &'a str {
        let is_file_first = !seat.was_added || self.0.moved.lock().contains(&seat.name);
        let mut members = self.0.charter.members.iter();
        let in_file = members.find(|(name, _)| ***name == seat.name && is_file_first);
        in_file.map_or(&seat.address, |(_, address)| address)
    }

    /// Says that a peer could not be reached at an address, so that any other is tried next.
    pub fn note_unreachable(&self, name: &str, address: &str) {
        let mut members = self.0.charter.members.iter();
        match members.find(|(known, _)| ***known == *name) {
            Some((_, in_file)) if **in_file != *address => self.0.moved.lock().insert(name.into()),
            _ => self.0.moved.lock().remove(name),
        };
    }

    /// The cluster's members, or the file's until it is known that a cluster has formed.
    fn roster(&self, metrics: Option<&Metrics>) -> Vec<Seat> {
        let seats = metrics
            .into_iter()
            .flat_map(|it| it.membership_config.nodes());
        let mut seats: Vec<_> = seats.map(|(_, seat)| seat.clone()).collect();
        if seats.is_empty() || !seats.iter().all(Seat::is_named) {
            let members = self.0.charter.members.iter();
            seats = Vec::from_iter(members.map(|(name, address)| Seat {
                name: name.to_string(),
                address: address.to_string(),
                was_added: false,
            }));
        }
        // One that is being replaced has two numbers.
        seats.sort_by(|a, b| a.name.cmp(&b.name));
        seats.dedup_by(|a, b| a.name == b.name);
        seats
    }

    /// Logs each change, but for reasons that pass as quickly as an election does, or keep changing.
    fn announce(&self, outlook: Outlook) {
        let before = self.0.outlook.borrow().clone();
        let (quiet_until, is_unlogged) = &mut *self.0.reticence.lock();
        if outlook != before {
            self.0.outlook.send_replace(outlook.clone());
            *is_unlogged = true;
        }
        let is_adrift = |it: &Outlook| matches!(it, Outlook::Adrift(_));
        if !*is_unlogged
            || is_adrift(&before) && is_adrift(&outlook) && Instant::now() < *quiet_until
        {
            return;
        }
        let pause = if is_adrift(&before) && is_adrift(&outlook) {
            10 * SILENCE
        } else {
            SILENCE
        };
        (*quiet_until, *is_unlogged) = (Instant::now() + pause, false);
        match outlook {
            Outlook::Leading => tracing::info!("this member leads the cluster"),
            Outlook::Following { name, .. } => tracing::info!("this member follows {name}"),
            Outlook::Adrift(reason) => tracing::warn!("not serving: {reason}"),
        }
    }
}

impl Group {
    fn metrics(&self) -> Metrics {
        self.raft.metrics().borrow_watched().clone()
    }
}
