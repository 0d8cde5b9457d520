//! Storing a message once, for all the queues that take it or for none.

use std::mem;
use std::sync::Arc;

use topicmesh_message::{Message, Mode, VpnId};
use topicmesh_resource::{OnFull, QueueKind, Size};
use xxhash_rust::xxh3::xxh3_64;

use super::policies::Handling;
use super::selection::selects;
use super::{Leader, Mishap, after};
use crate::{Command, Header, MessageId, Queue, QueueId, Storage, Stored};

/// The priority of a message that has none. Anything below it is low.
const DEFAULT_PRIORITY: u8 = 4;
/// What a command adds to a body, not counting its targets.
const COMMAND_BYTES: usize = 64;

/// A message, and the queues that attracted it.
#[derive(Clone, Copy)]
pub struct Publication<'a> {
    /// The message.
    pub message: &'a Message<'a>,
    /// The same, as [`encode_content`](crate::encode_content) gives it.
    pub content: &'a [u8],
    /// In rising order.
    pub targets: &'a [QueueId],
}

/// What became of a publication that was not refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Enqueued {
    /// It is on every queue that would take it.
    Stored {
        /// Clients' own queues that were full, and must now end so that they have no silent gap.
        overflowed: Vec<QueueId>,
    },
    /// A message with its topic and id is stored already, so this one must reach nobody.
    Repeat,
}

/// Why a guaranteed publication reached nobody.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Refused {
    #[error("queue {name} {obstacle}")]
    Queue { name: Arc<str>, obstacle: Obstacle },
    #[error("the broker's disk is full; consume or purge messages, or free some space")]
    DiskFull,
    #[error("the cache {0} is full; delete values, or raise its limits")]
    CacheFull(Arc<str>),
    #[error("the VPN's queues have reached its `max_spool` of {0}; consume or purge messages")]
    VpnFull(Size),
}

/// Why a queue does not take a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Obstacle {
    #[error("is shut: its ingress is off")]
    Shut,
    #[error("is full")]
    Full,
    #[error("is too deep to take low-priority messages")]
    LowPriority,
    #[error("has a selector that does not select this message")]
    NotSelected,
}

/// The bound on queues that belong to clients: sessions, subscriptions and temporary queues.
#[derive(Clone, Copy, Debug)]
pub struct SessionLimits {
    /// How many bytes one may hold.
    pub max_size: u64,
    /// Whether a full one refuses publishers, rather than ending.
    pub reject_when_full: bool,
}

impl Leader {
    /// Stores a publication. A direct one is never refused: it misses the queues that cannot take it.
    pub fn enqueue(
        &mut self,
        publication: Publication<'_>,
        storage: &mut impl Storage,
    ) -> Result<Enqueued, Refused> {
        let message = publication.message;
        let handling = self.policies.handling(self.state.definitions(), message);
        let digest = handling.digest(message);
        if digest.is_some_and(|digest| self.state.remembers(digest)) {
            return Ok(Enqueued::Repeat);
        }
        let header = self.prepare(&handling, publication.content);
        let (mut missed, overflowed) = self.choose_targets(publication, &header)?;
        let caching = self.choose_cache(publication, &mut missed)?;
        if !self.targets.is_empty()
            && let Some(shortage) = self.shortage(message.vpn, storage)
        {
            if message.mode != Mode::Direct {
                return Err(shortage);
            }
            missed.append(&mut self.targets);
        }
        missed
            .into_iter()
            .for_each(|queue| self.count(queue, Mishap::Discarded));
        let stored = (!self.targets.is_empty()).then(|| self.state.next_message_id());
        if stored.is_some() {
            digest
                .into_iter()
                .for_each(|digest| self.state.execute(Command::Remember(digest)));
            self.store(handling.partition_key);
            let is_temporary = |&id: &QueueId| {
                self.state
                    .queue(id)
                    .is_some_and(|it| it.kind == QueueKind::Temporary)
            };
            self.fleeting += u64::from(self.targets.iter().all(is_temporary));
        }
        self.update_cache(caching, message, stored);
        Ok(Enqueued::Stored { overflowed })
    }

    /// How many messages since the last call were only for temporary queues, which need no sync.
    pub fn take_fleeting(&mut self) -> u64 {
        mem::take(&mut self.fleeting)
    }

    /// The queues that took the message which has just been stored.
    pub fn last_targets(&self) -> &[QueueId] {
        &self.targets
    }

    /// Stores one subscriber's copy of a message that has been accepted already, so it is neither
    /// refused nor taken for a repeat. Says whether there was room.
    pub fn enqueue_copy(
        &mut self,
        message: &Message<'_>,
        content: &[u8],
        queue: QueueId,
        storage: &mut impl Storage,
    ) -> bool {
        let handling = self.policies.handling(self.state.definitions(), message);
        let header = self.prepare(
            &Handling {
                delay: None,
                ..handling
            },
            content,
        );
        let fits =
            self.aim_at(queue, &header, storage) && self.shortage(message.vpn, storage).is_none();
        if fits {
            self.store(None);
        }
        fits
    }

    /// Makes `queue` the only target of `self.body`, and says whether it and the disk have room.
    pub(super) fn aim_at(
        &mut self,
        queue: QueueId,
        header: &Header<'_>,
        storage: &mut impl Storage,
    ) -> bool {
        self.targets.clear();
        self.targets.push(queue);
        self.state
            .queue(queue)
            .is_some_and(|it| self.obstacle(queue, it, header).is_none())
            && self.has_room(storage)
    }

    /// Encodes a new message into `self.body`.
    #[inline]
    pub(super) fn prepare(&mut self, handling: &Handling<'_>, content: &[u8]) -> Header<'static> {
        let header = Header {
            stored_at: self.now,
            priority: handling.priority.unwrap_or(DEFAULT_PRIORITY),
            expires_at: handling.ttl.map(|ttl| after(self.now, ttl)),
            not_before: handling.delay.map(|delay| after(self.now, delay)),
            dead: None,
        };
        Stored { header, content }.encode(&mut self.body);
        header
    }

    /// Puts the queues that take the message in `self.targets`, and returns those that miss it
    /// and those that it overflows.
    pub(super) fn choose_targets(
        &mut self,
        publication: Publication<'_>,
        header: &Header<'_>,
    ) -> Result<(Vec<QueueId>, Vec<QueueId>), Refused> {
        let (message, mut missed, mut overflowed) = (publication.message, Vec::new(), Vec::new());
        self.targets.clear();
        for &id in publication.targets {
            let Some(queue) = self.state.queue(id) else {
                continue;
            };
            if queue.kind.is_store() {
                self.targets
                    .extend((queue.kind == QueueKind::Replay).then_some(id));
                continue;
            }
            let selector = queue.settings.selector.as_ref();
            let obstacle = match selector.is_none_or(|it| selects(it, message, header, 0)) {
                true => self.obstacle(id, queue, header),
                // Its sender named this queue, and must not be told that the message is there.
                false if message.topic.queue_name().is_some() => Some(Obstacle::NotSelected),
                false => continue,
            };
            let Some(obstacle) = obstacle else {
                self.targets.push(id);
                continue;
            };
            let discards = queue.settings.on_full == OnFull::Discard
                && matches!(obstacle, Obstacle::Full | Obstacle::LowPriority);
            if queue.kind != QueueKind::Administered && !self.limits.reject_when_full {
                overflowed.push(id);
            } else if discards || message.mode == Mode::Direct {
                missed.push(id);
            } else {
                return Err(Refused::Queue {
                    name: queue.name.clone(),
                    obstacle,
                });
            }
        }
        Ok((missed, overflowed))
    }

    /// What keeps `queue` from taking the message in `self.body`.
    #[inline]
    pub(super) fn obstacle(
        &self,
        id: QueueId,
        queue: &Queue,
        header: &Header<'_>,
    ) -> Option<Obstacle> {
        let settings = &*queue.settings;
        let (len, bytes) = if settings.last_value {
            (0, 0)
        } else {
            let (messages, bytes) = self.pledge.to(id);
            (queue.len() + messages, queue.bytes() + bytes)
        };
        let max_size = match queue.kind {
            QueueKind::Administered => settings.max_size.0,
            _ => self.limits.max_size,
        };
        let is_at = |limit: Option<u64>| limit.is_some_and(|limit| len >= limit);
        if !settings.ingress {
            Some(Obstacle::Shut)
        } else if bytes + self.body.len() as u64 > max_size || is_at(settings.max_messages) {
            Some(Obstacle::Full)
        } else if header.priority < DEFAULT_PRIORITY && is_at(settings.low_priority_limit) {
            Some(Obstacle::LowPriority)
        } else {
            None
        }
    }

    /// What keeps a new message in `self.body` from going on `self.targets`.
    #[inline]
    pub(super) fn shortage(&self, vpn: VpnId, storage: &mut impl Storage) -> Option<Refused> {
        let after = || {
            self.state.spooled_bytes(vpn)
                + self.pledge.spooled
                + (self.body.len() * self.targets.len()) as u64
        };
        let exceeded = self
            .policies
            .max_spool(vpn)
            .filter(|quota| after() > quota.0);
        exceeded
            .map(Refused::VpnFull)
            .or_else(|| (!self.has_room(storage)).then_some(Refused::DiskFull))
    }

    #[inline]
    fn has_room(&self, storage: &mut impl Storage) -> bool {
        storage.has_room(self.state.pending().len() + self.pledge.logged + self.command_bytes())
    }

    /// The most that storing `self.body` adds to the pending entry.
    #[inline]
    pub(super) fn command_bytes(&self) -> usize {
        self.body.len() + self.targets.len() * 4 + COMMAND_BYTES
    }

    /// Puts `self.body` on `self.targets`.
    #[inline]
    pub(super) fn store(&mut self, partition_key: Option<&str>) {
        let (id, targets) = (self.state.next_message_id(), mem::take(&mut self.targets));
        let key = partition_hash(partition_key, id);
        self.state.execute(Command::Enqueue {
            id,
            targets: targets.as_slice().into(),
            key,
            body: &self.body,
        });
        targets.iter().for_each(|&queue| self.touch(queue));
        self.targets = targets;
    }
}

/// Without a key the number is hashed, since a queue may get only every second one.
#[inline]
pub(super) fn partition_hash(key: Option<&str>, id: MessageId) -> u32 {
    let number = id.0.to_le_bytes();
    // 1,000 partitions need few bits.
    xxh3_64(key.map_or(&number[..], str::as_bytes)) as u32 % (1 << 21)
}
