//! Three members, and the network between them.

use std::ops::{Index, IndexMut};
use std::time::{Duration, Instant};
use std::{array, io, thread};

use serde_json::Value;

use super::member::{FILE, Member};
use super::network::Network;
use crate::process::eventually;

pub const ALL: [usize; 3] = [0, 1, 2];
const NAMES: [&str; 3] = ["a", "b", "c"];
pub const ORDERS: &str =
    "[[queue]]\nname = 'orders'\nsubscriptions = ['orders']\npermission = 'consume'\n";
/// What must never happen is watched for this long, which is time for a few elections.
const VIGIL: Duration = Duration::from_secs(3);

pub struct Cluster {
    pub members: [Member; 3],
    pub network: Network,
}

/// The two members that are not `member`.
pub fn others(member: usize) -> [usize; 2] {
    [(member + 1) % 3, (member + 2) % 3]
}

impl Cluster {
    /// Writes each member's file, which ends with `more`, and starts nobody.
    pub fn new(more: &str) -> Self {
        let mut network = Network::new();
        let members = ALL.map(|at| {
            let ports = array::from_fn(|port| network.host.port(at * 4 + port));
            Member::new(NAMES[at], ports)
        });
        for from in ALL {
            for to in ALL {
                network.join(from, to, members[to].address);
            }
        }
        let cluster = Self { members, network };
        for member in ALL {
            cluster.configure(member, &ALL, more);
        }
        cluster
    }

    #[track_caller]
    pub fn formed(more: &str) -> Self {
        let mut cluster = Self::new(more);
        cluster.start();
        cluster
    }

    /// Writes a member's file. `more` goes on from the `[cluster]` table.
    pub fn configure(&self, member: usize, members: &[usize], more: &str) {
        let entry = |&to: &usize| format!("{} = '{}'", NAMES[to], self.network.address(member, to));
        let members: Vec<_> = members.iter().map(entry).collect();
        let Member { name, address, .. } = self[member];
        let file = format!(
            "[cluster]\nmember = '{name}'\nlisten = '{address}'\nmembers = {{ {} }}\n{more}",
            members.join(", ")
        );
        self[member].site.write(FILE, file);
    }

    /// Starts every member that is not running, and waits until all are ready.
    #[track_caller]
    pub fn start(&mut self) {
        let stopped = self.members.iter_mut().filter(|it| !it.site.is_serving());
        stopped.for_each(Member::start);
        self.leader_of(&ALL);
    }

    #[track_caller]
    pub fn leader(&self) -> usize {
        self.leader_of(&ALL)
    }

    /// Waits until these members are ready and agree that one of them leads.
    #[track_caller]
    pub fn leader_of(&self, members: &[usize]) -> usize {
        eventually(|| {
            let mut named = Vec::new();
            for &member in members {
                self[member].readiness()?.having(200)?;
                named.push(self[member].status()?["leader"].take());
            }
            let leads = |&member: &usize| named.iter().all(|name| name == NAMES[member]);
            let leader = members.iter().copied().find(leads);
            leader.ok_or_else(|| io::Error::other(format!("{members:?} follow {named:?}")))
        })
    }

    /// Waits until the status that `asked` gives for `member` passes `test`, and returns it.
    #[track_caller]
    pub fn wait_for_status(
        &self,
        asked: usize,
        member: usize,
        test: impl Fn(&Value) -> bool,
    ) -> Value {
        eventually(|| {
            let status = self[asked].status()?;
            let mut listed = status["members"].as_array().unwrap().iter();
            let found = listed.find(|it| it["name"] == NAMES[member] && test(it));
            (found.cloned()).ok_or_else(|| io::Error::other(status.to_string()))
        })
    }

    /// Asserts that none of these members becomes ready.
    #[track_caller]
    pub fn stays_unready(&self, members: &[usize]) {
        let end = Instant::now() + VIGIL;
        while Instant::now() < end {
            for &member in members {
                let response = self[member].readiness().unwrap();
                assert_eq!(response.status, 503, "{}: {response:?}", NAMES[member]);
            }
            thread::sleep(Duration::from_millis(50));
        }
    }
}

impl Index<usize> for Cluster {
    type Output = Member;

    fn index(&self, member: usize) -> &Member {
        &self.members[member]
    }
}

impl IndexMut<usize> for Cluster {
    fn index_mut(&mut self, member: usize) -> &mut Member {
        &mut self.members[member]
    }
}
