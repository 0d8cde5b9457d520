//! The subscriptions of queues and stored sessions. Only the spool's thread changes them.

use std::ops::Index;
use std::sync::Arc;

use hashbrown::HashMap;
use slab::Slab;
use topicmesh_message::VpnId;
use topicmesh_resource::QueueSubscription;
use topicmesh_spool::QueueId;
use topicmesh_topic::{Filter, Subscription, Topic};

use super::routes::{Destination, Grant, Routes};
use crate::client::{Client, InboxId, Owner};

/// Gives each queue a short number, so that an index entry stays small.
#[derive(Default)]
pub(super) struct Queues {
    slots: Slab<QueueRoute>,
    by_id: HashMap<QueueId, u32>,
    /// The inbox of each stored session.
    sessions: HashMap<Owner, InboxId>,
    /// The connected clients that are subscribed to each queue, by slot, if any are.
    attendance: HashMap<QueueId, HashMap<u32, Arc<Client>>>,
}

pub(super) struct QueueRoute {
    pub id: QueueId,
    vpn: VpnId,
    /// For a session, the slot of the client that is connected to it.
    pub client: Option<u32>,
}

impl Queues {
    /// Whether a connected client that may receive `topic` is subscribed to a queue.
    pub fn is_attended(&self, id: QueueId, topic: Topic<'_>) -> bool {
        let present = self.attendance.get(&id);
        present.is_some_and(|it| it.values().any(|it| it.clearance.may_receive(topic)))
    }

    fn slot(&mut self, vpn: VpnId, id: QueueId) -> u32 {
        *self.by_id.entry(id).or_insert_with(|| {
            self.slots.insert(QueueRoute {
                id,
                vpn,
                client: None,
            }) as u32
        })
    }
}

impl Index<u32> for Queues {
    type Output = QueueRoute;

    #[inline]
    fn index(&self, slot: u32) -> &QueueRoute {
        &self.slots[slot as usize]
    }
}

impl Routes {
    /// Replaces what a queue attracts.
    pub fn set_queue<'a>(
        &mut self,
        vpn: VpnId,
        id: QueueId,
        is_store: bool,
        subscriptions: impl Iterator<Item = &'a QueueSubscription>,
    ) {
        self.remove_queue(id);
        for QueueSubscription {
            filter,
            is_exception,
            ..
        } in subscriptions
        {
            let slot = self.queues.slot(vpn, id);
            let holder = if *is_exception {
                Destination::Exception(slot)
            } else if is_store {
                Destination::Store(slot)
            } else {
                Destination::Queue(slot)
            };
            self.index_mut(vpn).insert(filter, holder, Grant::default());
        }
    }

    /// Removes every subscription of a queue or a session.
    pub fn remove_queue(&mut self, id: QueueId) {
        if let Some(slot) = self.queues.by_id.remove(&id) {
            let vpn = self.queues[slot].vpn;
            for holder in [
                Destination::Queue(slot),
                Destination::Exception(slot),
                Destination::Session(slot),
                Destination::Store(slot),
                Destination::ManagedSession(slot),
            ] {
                self.index_mut(vpn).remove_some(holder, usize::MAX);
            }
            self.queues.slots.remove(slot as usize);
        }
    }

    /// Has a client's subscription feed a queue of its own, or stops that.
    pub fn feed(&mut self, vpn: VpnId, subscription: &Subscription<'_>, id: QueueId, is_fed: bool) {
        let filter = &subscription.filter;
        match subscription.share {
            Some(name) => self.shares.set_queue(
                vpn,
                name,
                filter,
                is_fed.then_some(id),
                &mut self.spaces.get_mut(vpn).index,
            ),
            None if is_fed => {
                let holder = Destination::Queue(self.queues.slot(vpn, id));
                self.index_mut(vpn).insert(filter, holder, Grant::default());
            }
            None => self.remove_queue(id),
        }
    }

    /// Notes that a share's queue has gained or lost a session besides its first.
    pub fn count_share_member(&mut self, vpn: VpnId, has_come: bool) {
        self.shares.count_member(vpn, has_come);
    }

    /// Notes that a client has begun to consume a queue, or has stopped.
    pub fn attend(&mut self, id: QueueId, client: &Arc<Client>, has_come: bool) {
        let present = self.queues.attendance.entry(id).or_default();
        match has_come {
            true => present.insert(client.slot, client.clone()),
            false => present.remove(&client.slot),
        };
        if present.is_empty() {
            self.queues.attendance.remove(&id);
        }
    }

    /// The inbox of the stored session that belongs to `owner`, if there is one.
    pub fn stored_inbox(&self, owner: &Owner) -> Option<InboxId> {
        self.queues.sessions.get(owner).copied()
    }

    /// Notes that a session is stored for `owner`, or that it is no longer.
    pub fn set_stored(&mut self, owner: Owner, inbox: Option<InboxId>) {
        match inbox {
            Some(inbox) => self.queues.sessions.insert(owner, inbox),
            None => self.queues.sessions.remove(&owner),
        };
    }

    /// Says which client gets a session's direct messages.
    pub fn connect_session(&mut self, vpn: VpnId, id: QueueId, client: Option<&Client>) {
        let slot = self.queues.slot(vpn, id);
        self.queues.slots[slot as usize].client = client.map(|client| client.slot);
    }

    /// Replaces the subscriptions that an administrator has attached to a session's user.
    pub fn manage_session(
        &mut self,
        vpn: VpnId,
        id: QueueId,
        filters: impl Iterator<Item = Filter<'static>>,
    ) {
        let holder = Destination::ManagedSession(self.queues.slot(vpn, id));
        self.manage(vpn, holder, filters);
    }

    /// Adds or replaces a subscription of a session, or without a grant removes it.
    pub fn subscribe_session(
        &mut self,
        vpn: VpnId,
        id: QueueId,
        filter: &Filter<'_>,
        grant: Option<Grant>,
    ) {
        let holder = Destination::Session(self.queues.slot(vpn, id));
        match grant {
            Some(grant) => self.index_mut(vpn).insert(filter, holder, grant),
            None => self.index_mut(vpn).remove(filter, holder),
        };
    }
}
