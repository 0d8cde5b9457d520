//! What the leaders have been told is committed, and what each new one must therefore find.

use std::collections::BTreeMap;
use std::time::Duration;

use topicmesh_resource::ClusterStatus;
use topicmesh_spool::{Bodies, MessageId, State, Stored};

use super::host::Order;

/// The queue's messages, each as the number that its content is made from.
pub type Contents = BTreeMap<MessageId, u64>;

#[derive(Default)]
pub struct History {
    pub reigns: u64,
    pub leader: &'static str,
    pub acknowledged: Contents,
    /// What the latest leader is waiting to hear about.
    pub proposed: Option<Contents>,
    /// What each reign began with.
    inherited: Vec<Contents>,
    /// The latest leader's view, and when it had it.
    pub status: Option<(Duration, ClusterStatus)>,
    /// What the leader is to do: change the members, keep about so many messages, or rest.
    pub order: Option<Order>,
    pub backlog: usize,
    pub is_idle: bool,
}

pub fn content(n: u64) -> Vec<u8> {
    n.to_le_bytes().repeat(1 + n as usize % 150)
}

/// Reads every message, and checks its bytes.
pub fn read(state: &State, bodies: &mut impl Bodies) -> Contents {
    let number = |(id, location)| {
        let stored = Stored::decode(bodies.read(location).unwrap())
            .unwrap()
            .content;
        let n = u64::from_le_bytes(*stored.first_chunk().unwrap());
        assert_eq!(stored, content(n));
        (id, n)
    };
    state.locations().map(number).collect()
}

impl History {
    /// Returns the reign's number.
    pub fn begin_reign(&mut self, leader: &'static str, found: Contents) -> u64 {
        let proposed = self.proposed.take();
        assert!(
            found == self.acknowledged || Some(&found) == proposed.as_ref(),
            "{leader} leads without what was committed"
        );
        self.inherited.push(found.clone());
        (self.reigns, self.leader, self.acknowledged) = (self.reigns + 1, leader, found);
        self.reigns
    }

    pub fn acknowledge(&mut self, reign: u64, contents: &Contents) {
        match self.inherited.get(reign as usize) {
            Some(successors) => assert!(successors == contents, "a deposed leader committed"),
            None => (self.acknowledged, self.proposed) = (contents.clone(), None),
        }
    }

    pub fn is_healthy_since(&self, time: Duration) -> bool {
        // By then a leader has noticed anybody who has gone.
        let fresh = self
            .status
            .as_ref()
            .filter(|(at, _)| *at > time + 2 * crate::cluster::SILENCE);
        self.order.is_none()
            && fresh.is_some_and(|(_, it)| it.members.iter().all(|it| it.problem.is_none()))
    }
}
