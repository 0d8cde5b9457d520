//! Everything durable, and how commands change it.

mod caches;
mod digests;
mod queue;
mod session;
mod snapshot;
mod table;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{io, mem};

use hashbrown::HashMap;
use topicmesh_message::VpnId;
use topicmesh_resource::{Definitions, QueueKind};

pub use queue::Queue;
pub use session::{Session, session_name};
pub use snapshot::Snapshot;

use crate::codec::{Reader, Undecodable};
use crate::{Bodies, Command, Entry, Location, MessageId, Position, QueueId, Stored};
use digests::Digests;
use table::Table;
pub(crate) use values::Values;

/// Queues, sessions, resources, and where each stored message is.
#[derive(Clone, Default)]
pub struct State {
    durable: Durable,
    /// By number.
    vpns: Vec<Holdings>,
    digests: Digests,
    /// The commands executed since the last entry was taken.
    pending: Vec<u8>,
    /// The messages whose offsets count from the start of an entry that has not been placed.
    unplaced: Vec<MessageId>,
}

/// What one VPN has.
#[derive(Clone, Default)]
struct Holdings {
    queues: BTreeMap<Arc<str>, QueueId>,
    /// Those of them that are caches.
    caches: Vec<QueueId>,
    /// How often a last value has come or gone since the start.
    cache_changes: u64,
    /// The sum of their sizes.
    bytes: u64,
}

/// Copy-on-write throughout, so that a checkpoint can be written while the state moves on.
#[derive(Clone, Default)]
struct Durable {
    next_message: u64,
    next_queue: u64,
    table: Table,
    queues: HashMap<QueueId, Arc<Queue>>,
    sessions: HashMap<QueueId, Arc<Session>>,
    definitions: Arc<Definitions>,
    /// Which messages the caches of each VPN have for which topic, by its number.
    values: Vec<Arc<Values>>,
}

impl State {
    /// Adds a command to the pending entry, and applies it at once so that the next decision sees
    /// it. Nothing that follows from it may be shown to anyone until that entry is committed.
    #[inline]
    pub fn execute(&mut self, command: Command<'_>) {
        command.encode(&mut self.pending);
        self.apply(command, self.pending.len());
    }

    /// The entry that is being built.
    pub fn pending(&self) -> &[u8] {
        &self.pending
    }

    /// Takes the entry that was being built. [`place`](Self::place) must follow.
    pub fn take_pending(&mut self) -> Vec<u8> {
        let next = Vec::with_capacity(self.pending.len().min(1 << 20));
        mem::replace(&mut self.pending, next)
    }

    /// Applies an entry that was made elsewhere or earlier. [`place`](Self::place) must follow.
    pub fn replay(&mut self, entry: &[u8]) -> Result<(), Undecodable> {
        let mut reader = Reader(entry);
        while !reader.0.is_empty() {
            let command = Command::decode(&mut reader)?;
            self.apply(command, entry.len() - reader.0.len());
        }
        Ok(())
    }

    /// Says where the first byte of the entry that was last taken or replayed lies.
    pub fn place(&mut self, entry: Position) {
        for id in self.unplaced.drain(..) {
            self.durable.table.place(id, entry);
        }
    }

    /// The number for the next message.
    pub fn next_message_id(&self) -> MessageId {
        MessageId(self.durable.next_message)
    }

    /// The number for the next queue.
    pub fn next_queue_id(&self) -> QueueId {
        QueueId(self.durable.next_queue)
    }

    /// The queue with this number.
    #[inline]
    pub fn queue(&self, id: QueueId) -> Option<&Queue> {
        self.durable.queues.get(&id).map(|queue| &**queue)
    }

    /// The number of a VPN's queue with this name.
    pub fn queue_named(&self, vpn: VpnId, name: &str) -> Option<QueueId> {
        self.vpns.get(vpn.0 as usize)?.queues.get(name).copied()
    }

    /// A VPN's queues in order of name, from the first whose name is not before `name`.
    pub fn queues_from(
        &self,
        vpn: VpnId,
        name: &str,
    ) -> impl Iterator<Item = (QueueId, &Queue)> + use<'_> {
        let named = self
            .vpns
            .get(vpn.0 as usize)
            .map(|vpn| vpn.queues.range(Arc::<str>::from(name)..));
        named
            .into_iter()
            .flatten()
            .map(|(_, &id)| (id, &*self.durable.queues[&id]))
    }

    /// Every queue, in order of VPN and name.
    pub fn queues(&self) -> impl Iterator<Item = (QueueId, &Queue)> {
        (0..self.vpns.len() as u32).flat_map(|vpn| self.queues_from(VpnId(vpn), ""))
    }

    /// The sum of the sizes of a VPN's queues.
    #[inline]
    pub fn spooled_bytes(&self, vpn: VpnId) -> u64 {
        self.vpns.get(vpn.0 as usize).map_or(0, |vpn| vpn.bytes)
    }

    /// The session that owns this queue.
    pub fn session(&self, id: QueueId) -> Option<&Session> {
        self.durable.sessions.get(&id).map(|session| &**session)
    }

    /// Every resource but the queues.
    #[inline]
    pub fn definitions(&self) -> &Arc<Definitions> {
        &self.durable.definitions
    }

    /// Whether this digest of a message id is among those remembered.
    pub fn remembers(&self, digest: [u8; 16]) -> bool {
        self.digests.contains(digest)
    }

    /// Where a message is, if any queue holds it.
    pub fn location(&self, id: MessageId) -> Option<Location> {
        self.durable.table.location(id)
    }

    /// Every stored message, in order of number.
    pub fn locations(&self) -> impl Iterator<Item = (MessageId, Location)> {
        self.locations_from(MessageId(0))
    }

    /// Like [`locations`](Self::locations), from number `first` on.
    pub fn locations_from(&self, first: MessageId) -> impl Iterator<Item = (MessageId, Location)> {
        self.durable.table.locations(first)
    }

    /// Says that a stored message's body is now at `position`. Each member of a cluster keeps
    /// bodies in places of its own, so this is no command.
    pub fn relocate(&mut self, id: MessageId, position: Position) {
        self.durable.table.relocate(id, position);
    }

    /// Whether nobody has left anything in it: no resource, session or message.
    pub fn is_pristine(&self) -> bool {
        // A first start makes the dead message queue.
        self.durable.queues.len() <= 1
            && self.locations().next().is_none()
            && **self.definitions() == Definitions::default()
    }

    /// How many bytes of a segment are bodies that some queue holds.
    pub fn live_bytes(&self, segment: u32) -> u64 {
        self.durable.table.live_bytes(segment)
    }

    /// The body of a message that some queue holds, from the pending entry or from the log.
    #[inline]
    pub fn body<'a>(
        &'a self,
        id: MessageId,
        bodies: &'a mut (impl Bodies + ?Sized),
    ) -> io::Result<&'a [u8]> {
        self.body_at(
            self.location(id).expect("a queued message has a location"),
            bodies,
        )
    }

    #[inline]
    pub(crate) fn body_at<'a>(
        &'a self,
        location: Location,
        bodies: &'a mut (impl Bodies + ?Sized),
    ) -> io::Result<&'a [u8]> {
        match location {
            Location {
                position: Position { segment: 0, offset },
                length,
            } => Ok(&self.pending[offset as usize..][..length as usize]),
            location => bodies.read(location),
        }
    }

    /// Drops a message that cannot be read, without a command, and names the queues that held it.
    pub fn forget(&mut self, id: MessageId) -> Vec<String> {
        let held = self
            .queues()
            .filter_map(|(number, queue)| Some((number, queue.find(id)?, queue.name.to_string())));
        let held: Vec<_> = held.collect();
        held.iter()
            .for_each(|&(queue, entry, _)| self.remove(queue, entry));
        held.into_iter().map(|(_, _, name)| name).collect()
    }

    /// For changes that are hints and need no command.
    pub(crate) fn queue_mut(&mut self, id: QueueId) -> Option<&mut Queue> {
        self.durable.queues.get_mut(&id).map(Arc::make_mut)
    }

    /// `end` is where the command ends within its entry, and so where its body does.
    #[inline]
    fn apply(&mut self, command: Command<'_>, end: usize) {
        match command {
            Command::Enqueue {
                id,
                targets,
                key,
                body,
            } => self.enqueue(id, &targets, key, body, end),
            Command::Link {
                queue,
                id,
                key,
                header,
            } => self.change_queue(queue, |queue, table| {
                if let Some(length) = queue.find(id).is_none().then(|| table.hold(id)).flatten() {
                    queue.push(id, length, key, &header, table);
                }
            }),
            Command::Cache {
                vpn,
                topic,
                id,
                depth,
            } => self.cache(vpn, topic, id, depth),
            Command::Uncache {
                vpn,
                topic,
                through,
            } => self.uncache(vpn, topic, through),
            Command::Trim { queue, floor } => {
                self.change_queue(queue, |queue, table| queue.trim(floor, table))
            }
            Command::Remove { queue, entry } => self.remove(queue, entry),
            Command::Offer { queue, entry } => self.change_queue(queue, |queue, _| {
                _ = queue.offered.insert(entry.lane, entry.id)
            }),
            Command::ForgetOffers { queue } => {
                self.change_queue(queue, |queue, _| queue.offered.clear())
            }
            Command::Fail {
                queue,
                entry,
                failures,
                retry_at,
            } => {
                self.change_queue(queue, |queue, _| queue.fail(entry, failures, retry_at));
            }
            Command::SetAside { queue, entry } => {
                self.change_queue(queue, |queue, _| queue.set_aside(entry))
            }
            Command::RestoreAside { queue } => {
                self.change_queue(queue, |queue, _| queue.restore_aside())
            }
            Command::Purge { queue } => self.change_queue(queue, Queue::purge),
            Command::PutQueue {
                queue,
                source,
                settings,
                ..
            } if let Some(existing) = self.queue_mut(queue) => {
                existing.reconfigure(source, settings);
            }
            Command::PutQueue {
                queue,
                vpn,
                kind,
                source,
                settings,
            } => {
                self.add_queue(
                    queue,
                    Queue::new(vpn, settings.name.as_str().into(), kind, source, settings),
                );
            }
            Command::DeleteQueue { queue } => self.delete_queue(queue),
            Command::Define(definitions) => self.durable.definitions = definitions,
            Command::Remember(digest) => self.digests.insert(digest),
            Command::CreateSession {
                queue,
                vpn,
                name,
                inbox,
            } => {
                self.add_queue(queue, session::queue_for(vpn, name));
                self.durable
                    .sessions
                    .insert(queue, Arc::new(Session::new(inbox)));
            }
            Command::SetExpiry { queue, .. }
            | Command::SetLogin { queue, .. }
            | Command::AwaitSnapshot { queue, .. }
            | Command::SetWill { queue, .. }
            | Command::Subscribe { queue, .. }
            | Command::Exchange { queue, .. } => {
                if let Some(session) = self.durable.sessions.get_mut(&queue) {
                    Arc::make_mut(session).apply(command);
                }
            }
        }
    }

    #[inline]
    fn enqueue(&mut self, id: MessageId, targets: &[QueueId], key: u32, body: &[u8], end: usize) {
        let Ok(Stored { header, .. }) = Stored::decode(body) else {
            return;
        };
        let (length, mut holders) = (body.len() as u32, 0);
        for &target in targets {
            self.change_queue(target, |queue, table| {
                queue.push(id, length, key, &header, table);
                holders += 1;
            });
        }
        self.durable.next_message = self.durable.next_message.max(id.0 + 1);
        if holders > 0 {
            self.durable
                .table
                .insert(id, end as u32 - length, length, holders);
            self.unplaced.push(id);
        }
    }

    #[inline]
    fn remove(&mut self, queue: QueueId, entry: Entry) {
        self.change_queue(queue, |queue, table| queue.remove(entry, table));
    }

    #[inline]
    fn change_queue(&mut self, id: QueueId, change: impl FnOnce(&mut Queue, &mut Table)) {
        if let Some(queue) = self.durable.queues.get_mut(&id) {
            let (queue, vpns) = (Arc::make_mut(queue), &mut self.vpns);
            let others = vpns[queue.vpn.0 as usize].bytes - queue.bytes();
            change(queue, &mut self.durable.table);
            vpns[queue.vpn.0 as usize].bytes = others + queue.bytes();
        }
    }

    fn add_queue(&mut self, id: QueueId, queue: Queue) {
        // Only after a repair can the name be taken: the deletion was in a part that was lost.
        if let Some(stale) = self.queue_named(queue.vpn, &queue.name) {
            self.delete_queue(stale);
        }
        self.durable.next_queue = self.durable.next_queue.max(id.0 + 1);
        let vpn = queue.vpn.0 as usize;
        self.vpns
            .resize_with(self.vpns.len().max(vpn + 1), Holdings::default);
        self.vpns[vpn]
            .caches
            .extend((queue.kind == QueueKind::Cache).then_some(id));
        self.vpns[vpn].queues.insert(queue.name.clone(), id);
        self.durable.queues.insert(id, Arc::new(queue));
    }

    fn delete_queue(&mut self, id: QueueId) {
        self.drop_cache(id);
        self.change_queue(id, Queue::purge);
        self.durable.sessions.remove(&id);
        if let Some(queue) = self.durable.queues.remove(&id) {
            self.vpns[queue.vpn.0 as usize].queues.remove(&queue.name);
        }
    }
}
