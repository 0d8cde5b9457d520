//! What a session holds besides its queue.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use topicmesh_message::VpnId;
use topicmesh_resource::{self as resource, Login, QueueKind, Source};
use topicmesh_topic::escape_level;

use super::queue::Queue;
use crate::{Command, Exchange, MessageId, Millis, QueueId, StoredSubscription};

/// The name of a session's queue. Two users' sessions are apart, whatever their client ids.
pub fn session_name(user: Option<&str>, client_id: &str) -> String {
    match user {
        None => format!("#session/{client_id}"),
        Some(user) => format!("#session:{}/{client_id}", escape_level(user)),
    }
}

/// A client's state that can outlast its connection.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Session {
    /// Who last logged in to it, unless it is anonymous.
    pub login: Option<Login>,
    /// The unguessable part of its inbox topic.
    pub inbox: [u8; 16],
    /// For how many seconds it outlasts a connection. `u32::MAX` is for ever.
    pub expiry: u32,
    /// When its last connection ended, unless that was still open at the last entry.
    pub left_at: Option<Millis>,
    /// Its will: how long after the connection ends it is due, and its content.
    pub will: Option<(Millis, Box<[u8]>)>,
    /// Its subscriptions, by key.
    pub subscriptions: BTreeMap<Box<str>, StoredSubscription>,
    /// The keys of the subscriptions whose snapshots are unfinished.
    pub owed_snapshots: BTreeSet<Box<str>>,
    /// The identifiers of QoS 2 publishes that the client has not released.
    pub received: BTreeSet<u16>,
    /// QoS 2 deliveries that await PUBREC, with their identifiers.
    pub assigned: BTreeMap<MessageId, u16>,
    /// The identifiers of QoS 2 deliveries that await PUBCOMP.
    pub released: BTreeSet<u16>,
}

pub(super) fn queue_for(vpn: VpnId, name: &str) -> Queue {
    static SETTINGS: LazyLock<Arc<resource::Queue>> = LazyLock::new(|| {
        // The client's Receive Maximum is the only window.
        Arc::new(resource::Queue {
            max_unacknowledged: u16::MAX.into(),
            ..resource::Queue::named("#session")
        })
    });
    Queue::new(
        vpn,
        name.into(),
        QueueKind::Session,
        Source::Api,
        SETTINGS.clone(),
    )
}

impl Session {
    pub(super) fn new(inbox: [u8; 16]) -> Self {
        Self {
            inbox,
            ..Self::default()
        }
    }

    /// When it ends, unless it is connected or lasts for ever.
    pub fn expires_at(&self) -> Option<Millis> {
        let left_at = self.left_at.filter(|_| self.expiry != u32::MAX)?;
        Some(left_at + Millis::from(self.expiry) * 1000)
    }

    /// When its will fires, unless it is connected or has none.
    pub fn will_due_at(&self) -> Option<Millis> {
        Some(self.left_at?.saturating_add(self.will.as_ref()?.0))
    }

    pub(super) fn apply(&mut self, command: Command<'_>) {
        match command {
            Command::SetExpiry {
                seconds, left_at, ..
            } => (self.expiry, self.left_at) = (seconds, left_at),
            Command::SetWill { will, .. } => {
                self.will = will.map(|(delay, content)| (delay, content.into()))
            }
            Command::Subscribe {
                key,
                subscription: Some(subscription),
                ..
            } => {
                self.subscriptions.insert(key.into(), subscription);
            }
            Command::Subscribe {
                key,
                subscription: None,
                ..
            } => _ = self.subscriptions.remove(key),
            Command::AwaitSnapshot {
                filter,
                is_owed: true,
                ..
            } => _ = self.owed_snapshots.insert(filter.into()),
            Command::AwaitSnapshot { filter, .. } => _ = self.owed_snapshots.remove(filter),
            Command::SetLogin { login, .. } => self.login = Some(login),
            Command::Exchange { packet, step, .. } => self.exchange(packet, step),
            _ => unreachable!("not a command for a session"),
        }
    }

    /// The commands that rebuild it after `CreateSession`.
    pub(super) fn commands(&self, queue: QueueId) -> impl Iterator<Item = Command<'_>> {
        let will = self
            .will
            .as_ref()
            .map(|(delay, content)| (*delay, &**content));
        let subscriptions =
            self.subscriptions
                .iter()
                .map(move |(key, stored)| Command::Subscribe {
                    queue,
                    key,
                    subscription: Some(stored.clone()),
                });
        let steps = (self
            .received
            .iter()
            .map(|&packet| (packet, Exchange::Received)))
        .chain(
            self.released
                .iter()
                .map(|&packet| (packet, Exchange::Released)),
        )
        .chain(
            self.assigned
                .iter()
                .map(|(&id, &packet)| (packet, Exchange::Assigned(id))),
        );
        [
            Command::SetExpiry {
                queue,
                seconds: self.expiry,
                left_at: self.left_at,
            },
            Command::SetWill { queue, will },
        ]
        .into_iter()
        .chain(
            self.login
                .clone()
                .map(|login| Command::SetLogin { queue, login }),
        )
        .chain(subscriptions)
        .chain(
            self.owed_snapshots
                .iter()
                .map(move |filter| Command::AwaitSnapshot {
                    queue,
                    filter,
                    is_owed: true,
                }),
        )
        .chain(steps.map(move |(packet, step)| Command::Exchange {
            queue,
            packet,
            step,
        }))
    }

    fn exchange(&mut self, packet: u16, step: Exchange) {
        match step {
            Exchange::Received => _ = self.received.insert(packet),
            Exchange::Forgotten => _ = self.received.remove(&packet),
            Exchange::Assigned(id) => {
                // Its PUBCOMP has come, or the identifier would not be free.
                self.released.remove(&packet);
                self.assigned.insert(id, packet);
            }
            Exchange::Released => {
                // Clients answer in order, so this is nearly always the first.
                self.assigned
                    .extract_if(.., |_, assigned| *assigned == packet)
                    .next();
                self.released.insert(packet);
            }
            Exchange::Completed => _ = self.released.remove(&packet),
        }
    }
}
