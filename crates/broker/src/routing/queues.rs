//! The subscriptions of queues and stored sessions. Only the spool's thread changes them.

use std::ops::Index;
use std::sync::Arc;

use hashbrown::HashMap;
use slab::Slab;
use topicmesh_message::VpnId;
use topicmesh_resource::QueueSubscription;
use topicmesh_spool::QueueId;
use topicmesh_topic::{Filter, Subscription};

use super::routes::{Destination, Grant, Routes};
use crate::client::{Client, InboxId};

/// Gives each queue a short number, so that an index entry stays small.
#[derive(Default)]
pub(super) struct Queues {
    slots: Slab<QueueRoute>,
    by_id: HashMap<QueueId, u32>,
    /// The inbox of each stored session, by client id.
    sessions: HashMap<Arc<str>, InboxId>,
    /// How many connected clients are subscribed to each queue, if any are.
    attendance: HashMap<QueueId, usize>,
}

pub(super) struct QueueRoute {
    pub id: QueueId,
    /// For a session, the slot of the client that is connected to it.
    pub client: Option<u32>,
}

impl Queues {
    pub fn is_attended(&self, id: QueueId) -> bool {
        self.attendance.contains_key(&id)
    }

    fn slot(&mut self, id: QueueId) -> u32 {
        *self
            .by_id
            .entry(id)
            .or_insert_with(|| self.slots.insert(QueueRoute { id, client: None }) as u32)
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
    pub fn set_queue(&mut self, id: QueueId, subscriptions: &[QueueSubscription]) {
        self.remove_queue(id);
        for QueueSubscription {
            filter,
            is_exception,
            ..
        } in subscriptions
        {
            let slot = self.queues.slot(id);
            let holder = if *is_exception {
                Destination::Exception(slot)
            } else {
                Destination::Queue(slot)
            };
            self.index_mut(VpnId::DEFAULT)
                .insert(filter, holder, Grant::default());
        }
    }

    /// Removes every subscription of a queue or a session.
    pub fn remove_queue(&mut self, id: QueueId) {
        if let Some(slot) = self.queues.by_id.remove(&id) {
            for holder in [
                Destination::Queue(slot),
                Destination::Exception(slot),
                Destination::Session(slot),
            ] {
                self.index_mut(VpnId::DEFAULT)
                    .remove_some(holder, usize::MAX);
            }
            self.queues.slots.remove(slot as usize);
        }
    }

    /// Has a client's subscription feed a queue of its own, or stops that.
    pub fn feed(&mut self, subscription: &Subscription<'_>, id: QueueId, is_fed: bool) {
        let (vpn, filter) = (VpnId::DEFAULT, &subscription.filter);
        match subscription.share {
            Some(name) => self.shares.set_queue(
                vpn,
                name,
                filter,
                is_fed.then_some(id),
                &mut self.indexes[vpn.0 as usize],
            ),
            None if is_fed => {
                let holder = Destination::Queue(self.queues.slot(id));
                self.index_mut(vpn).insert(filter, holder, Grant::default());
            }
            None => self.remove_queue(id),
        }
    }

    /// Notes that a client has begun to consume a queue, or has stopped.
    pub fn attend(&mut self, id: QueueId, has_come: bool) {
        let count = self.queues.attendance.entry(id).or_default();
        *count = if has_come { *count + 1 } else { *count - 1 };
        if *count == 0 {
            self.queues.attendance.remove(&id);
        }
    }

    /// The inbox of the stored session with this client id, if there is one.
    pub fn stored_inbox(&self, name: &str) -> Option<InboxId> {
        self.queues.sessions.get(name).copied()
    }

    /// Notes that a session with this client id is stored, or that it is no longer.
    pub fn set_stored(&mut self, name: &str, inbox: Option<InboxId>) {
        match inbox {
            Some(inbox) => self.queues.sessions.insert(name.into(), inbox),
            None => self.queues.sessions.remove(name),
        };
    }

    /// Says which client gets a session's direct messages.
    pub fn connect_session(&mut self, id: QueueId, client: Option<&Client>) {
        let slot = self.queues.slot(id);
        self.queues.slots[slot as usize].client = client.map(|client| client.slot);
    }

    /// Adds or replaces a subscription of a session, or without a grant removes it.
    pub fn subscribe_session(&mut self, id: QueueId, filter: &Filter<'_>, grant: Option<Grant>) {
        let holder = Destination::Session(self.queues.slot(id));
        match grant {
            Some(grant) => self.index_mut(VpnId::DEFAULT).insert(filter, holder, grant),
            None => self.index_mut(VpnId::DEFAULT).remove(filter, holder),
        };
    }
}
