//! Who gets a message: its matching subscriptions, boiled down to clients and queues.

use std::sync::Arc;

use topicmesh_message::Origin;
use topicmesh_spool::QueueId;
use topicmesh_topic::Topic;

use super::routes::{Destination, Grant, Routes};
use super::shares::Member;
use crate::client::Client;

/// How many members of a share are tried in search of one that is keeping up.
const MEMBERS_TRIED: usize = 8;

#[derive(Default)]
pub(super) struct Audience {
    /// The entries for one client's overlapping subscriptions all come before any shared one.
    pub recipients: Vec<Recipient>,
    /// In rising order.
    pub queues: Vec<QueueId>,
    /// Dealt anew for each message.
    pub shares: Vec<u32>,
    /// Whether one of `queues` is a cache or a replay log.
    pub has_store: bool,
    exceptions: Vec<QueueId>,
    sessions: Vec<(u32, Grant)>,
    /// Whose turn it is in each share. Every shard rotates by itself, so none writes shared state.
    rotation: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Recipient {
    pub slot: u32,
    pub grant: Grant,
    pub shared: bool,
}

impl Audience {
    /// Starts afresh from the subscriptions that match a message from the client in `publisher`.
    #[inline]
    pub fn gather<'a>(
        &mut self,
        routes: &Routes,
        subscriptions: impl Iterator<Item = &'a (Destination, Grant)>,
        origin: Origin,
    ) {
        self.recipients.clear();
        self.queues.clear();
        self.shares.clear();
        self.has_store = false;
        let is_own = |slot: Option<u32>| {
            slot.is_some_and(|slot| origin.session() == Some(routes.clients[slot as usize].session))
        };
        for &(destination, grant) in subscriptions {
            match destination {
                Destination::Client(slot) | Destination::Interim(slot)
                    if grant.no_local && is_own(Some(slot)) => {}
                Destination::Client(slot)
                | Destination::Interim(slot)
                | Destination::ManagedClient(slot) => self.recipients.push(Recipient {
                    slot,
                    grant,
                    shared: false,
                }),
                Destination::Session(queue)
                    if grant.no_local && is_own(routes.queues[queue].client) => {}
                Destination::Session(queue) | Destination::ManagedSession(queue) => {
                    self.sessions.push((queue, grant))
                }
                Destination::Queue(queue) => self.queues.push(routes.queues[queue].id),
                Destination::Store(queue) => {
                    self.queues.push(routes.queues[queue].id);
                    self.has_store = true;
                }
                Destination::Exception(queue) => self.exceptions.push(routes.queues[queue].id),
                Destination::Share(group) => self.shares.push(group),
            }
        }
        if !(self.queues.is_empty() && self.sessions.is_empty() && self.exceptions.is_empty()) {
            self.settle_queues(routes);
        }
    }

    /// Each recipient's client and grant, and whether it gets its copy as a member of a share.
    #[inline]
    pub fn clients<'a>(
        &'a self,
        routes: &'a Routes,
    ) -> impl Iterator<Item = (&'a Arc<Client>, Grant, bool)> {
        let recipients = self.recipients.iter();
        recipients.map(|it| (&routes.clients[it.slot as usize], it.grant, it.shared))
    }

    /// Adds one member of each share to `recipients`, or its queue to `queues`.
    pub fn deal(&mut self, routes: &Routes, topic: Topic<'_>) {
        for &group in &self.shares {
            if self.rotation.len() <= group as usize {
                self.rotation.resize(group as usize + 1, 0);
            }
            let (turn, group) = (
                &mut self.rotation[group as usize],
                routes.shares.group(group),
            );
            // Messages wait for absent members only while nobody else is there to take them.
            let takes_part =
                |queue| group.members.is_empty() || routes.queues.is_attended(queue, topic);
            let hands = group.members.len() + usize::from(group.queue.is_some_and(takes_part));
            let client = |at: usize| Some(&routes.clients[group.members.get(at)?.slot as usize]);
            let may_have =
                |&at: &usize| client(at).is_none_or(|it| it.clearance.may_receive(topic));
            let candidates = (0..hands)
                .map(|step| (*turn + step) % hands)
                .filter(may_have);
            let lag = |&at: &usize| client(at).map_or(0, |client| client.outlet.lag());
            let chosen = candidates.take(MEMBERS_TRIED).min_by_key(lag);
            // If nobody here may have it, an absent member may. Otherwise it is counted as
            // withheld where it ends up.
            let chosen = chosen.unwrap_or(group.queue.map_or(0, |_| group.members.len()));
            *turn = chosen + 1;
            match group.members.get(chosen) {
                Some(&Member { slot, grant }) => self.recipients.push(Recipient {
                    slot,
                    grant,
                    shared: true,
                }),
                None => self.queues.extend(group.queue),
            }
        }
        self.queues.sort_unstable();
    }

    /// A stored session gets a message through its queue, unless only QoS 0 subscriptions match.
    fn settle_queues(&mut self, routes: &Routes) {
        self.sessions.sort_unstable_by_key(|&(queue, _)| queue);
        for matched in self.sessions.chunk_by(|a, b| a.0 == b.0) {
            let session = &routes.queues[matched[0].0];
            if matched.iter().any(|(_, grant)| grant.is_guaranteed()) {
                self.queues.push(session.id);
            } else if let Some(slot) = session.client {
                self.recipients
                    .extend(matched.iter().map(|&(_, grant)| Recipient {
                        slot,
                        grant,
                        shared: false,
                    }));
            }
        }
        self.exceptions.sort_unstable();
        self.queues
            .retain(|queue| self.exceptions.binary_search(queue).is_err());
        self.queues.sort_unstable();
        self.queues.dedup();
        self.sessions.clear();
        self.exceptions.clear();
    }
}
