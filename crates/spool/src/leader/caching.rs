//! Which messages become last values, and the queues that caches and replay logs imply.

use std::io;

use hashbrown::HashSet;
use topicmesh_message::{Message, Mode, Retention, VpnId};
use topicmesh_resource::{self as resource, Cache, Definitions, QueueKind, Source, Vpn};

use super::{Leader, Mishap, Publication, Refused};
use crate::{Command, Floor, MessageId, Queue, QueueId, Storage, Stored};

/// What a message does to the last value of its topic.
#[derive(Clone, Copy)]
pub(super) enum Caching {
    Nothing,
    /// It becomes the newest of so many, if it is stored.
    Keep(u16),
    /// It makes the old ones stale, and is not kept itself.
    Clear,
}

impl Leader {
    /// Adds the cache that is to hold the message in `self.body` to `self.targets`. Where caches
    /// overlap, that is the oldest.
    #[inline]
    pub(super) fn choose_cache(
        &mut self,
        publication: Publication<'_>,
        missed: &mut Vec<QueueId>,
    ) -> Result<Caching, Refused> {
        let (message, mut targets) = (publication.message, publication.targets.iter().copied());
        let is_cache = |id: &QueueId| {
            self.state
                .queue(*id)
                .is_some_and(|it| it.kind == QueueKind::Cache)
        };
        let is_asked =
            message.retention == Retention::Asked && message.topic.first_level() != "#P2P";
        if is_asked && message.payload.is_empty() {
            return Ok(Caching::Clear);
        }
        let declared =
            (self.targets.len() < publication.targets.len()).then(|| targets.find(is_cache));
        let id = match declared.flatten() {
            Some(id) => id,
            None if is_asked => self.retained_queue(message.vpn),
            None => return Ok(Caching::Nothing),
        };
        let cache = self.state.queue(id).expect("it was just found");
        match self.fitting_depth(id, cache, message) {
            Some(depth) => {
                self.targets
                    .insert(self.targets.partition_point(|&other| other < id), id);
                Ok(Caching::Keep(depth))
            }
            None if message.mode == Mode::Direct => {
                missed.push(id);
                Ok(Caching::Clear)
            }
            None => Err(Refused::CacheFull(cache.name.clone())),
        }
    }

    #[inline]
    pub(super) fn update_cache(
        &mut self,
        caching: Caching,
        message: &Message<'_>,
        stored: Option<MessageId>,
    ) {
        let (vpn, topic) = (message.vpn, message.topic.as_str());
        match (caching, stored) {
            (Caching::Nothing, _) => {}
            (Caching::Keep(depth), Some(id)) => self.state.execute(Command::Cache {
                vpn,
                topic,
                id,
                depth,
            }),
            _ => {
                if let Some(&through) = self.state.history(vpn, topic).last() {
                    self.state.execute(Command::Uncache {
                        vpn,
                        topic,
                        through,
                    });
                }
            }
        }
    }

    /// The older values of its topic go with it, or one of them would pass for current.
    pub(super) fn expire_value(
        &mut self,
        cache: QueueId,
        through: MessageId,
        storage: &mut impl Storage,
    ) -> io::Result<()> {
        let topic = Stored::decode(self.state.body(through, storage)?)?
            .topic()?
            .to_string();
        let queue = self.state.queue(cache).expect("it has this entry");
        let (vpn, topic, entry) = (queue.vpn, topic.as_str(), queue.find(through));
        self.state.execute(Command::Uncache {
            vpn,
            topic,
            through,
        });
        // Only after a repair can a cache hold a message that its topic does not lead to.
        if let Some(entry) = entry.filter(|&it| {
            self.state
                .queue(cache)
                .is_some_and(|cache| cache.contains(it))
        }) {
            self.state.execute(Command::Remove {
                queue: cache,
                entry,
            });
        }
        self.count(cache, Mishap::Expired);
        Ok(())
    }

    /// Makes the queues of caches and replay logs agree with the definitions.
    pub(super) fn define_stores(&mut self, definitions: &Definitions) {
        let caches = definitions
            .caches
            .iter()
            .map(|(it, _)| (QueueKind::Cache, it.queue()));
        let logs = definitions
            .replays
            .iter()
            .map(|(it, _)| (QueueKind::Replay, it.queue()));
        let mut wanted = HashSet::new();
        for (kind, settings) in caches.chain(logs) {
            let vpn = definitions.vpn_id(&settings.vpn).expect("its VPN exists");
            wanted.insert(self.put_store(vpn, kind, settings));
        }
        let stores = self.state.queues().filter(|(_, it)| it.kind.is_store());
        let others = stores.filter(|(id, _)| !wanted.contains(id));
        let others: Vec<_> = others
            .map(|(id, it)| (id, it.vpn, &*it.name == Cache::RETAINED))
            .collect();
        for (id, vpn, is_retained) in others {
            match is_retained {
                true => _ = self.put_store(vpn, QueueKind::Cache, self.retained_settings(vpn)),
                false => _ = self.delete_queue(id),
            }
        }
    }

    /// How many messages a topic may keep with the one in `self.body`, if that fits. In a full cache
    /// it can still take the place of an older one of its topic.
    #[inline]
    fn fitting_depth(&self, id: QueueId, cache: &Queue, message: &Message<'_>) -> Option<u16> {
        let (settings, depth) = (&cache.settings, self.policies.depth(&cache.name, cache.vpn));
        let (length, max_size) = (self.body.len() as u64, settings.max_size.0);
        let (messages, bytes) = self.pledge.to(id);
        let (messages, bytes) = (cache.len() + messages, cache.bytes() + bytes);
        if bytes + length <= max_size && settings.max_messages.is_none_or(|most| messages < most) {
            return Some(depth);
        }
        let history = self.state.history(message.vpn, message.topic.as_str());
        let oldest = *history.first()?;
        let freed = self
            .state
            .location(oldest)
            .map_or(0, |it| u64::from(it.length));
        let is_here = self.state.cache_of(message.vpn, oldest)?.0 == id;
        // One value that has grown may take the cache past its size, but no second one.
        let fits =
            length <= freed || bytes <= max_size && length <= max_size || self.pledge.is_given;
        (is_here && fits).then(|| depth.min(history.len() as u16))
    }

    fn retained_queue(&mut self, vpn: VpnId) -> QueueId {
        let existing = self.state.queue_named(vpn, Cache::RETAINED);
        existing
            .unwrap_or_else(|| self.put_store(vpn, QueueKind::Cache, self.retained_settings(vpn)))
    }

    fn retained_settings(&self, vpn: VpnId) -> resource::Queue {
        let definitions = self.state.definitions();
        let name = definitions
            .vpn_names()
            .nth(vpn.0 as usize)
            .unwrap_or_default()
            .into();
        let declared = definitions.vpns.iter().find(|(it, _)| it.name == name);
        Cache::retained(&declared.map_or(
            Vpn {
                name,
                ..Vpn::default()
            },
            |(it, _)| it.clone(),
        ))
    }

    fn put_store(&mut self, vpn: VpnId, kind: QueueKind, settings: resource::Queue) -> QueueId {
        let existing = self.state.queue_named(vpn, &settings.name);
        let is_current = |id: &QueueId| {
            self.state
                .queue(*id)
                .is_some_and(|it| *it.settings == settings)
        };
        if let Some(queue) = existing.filter(is_current) {
            return queue;
        }
        let queue = self.put_queue(vpn, kind, Source::Api, settings);
        if kind == QueueKind::Replay {
            if existing.is_none() {
                let floor = Floor {
                    id: self.state.next_message_id(),
                    time: self.now,
                };
                self.state.execute(Command::Trim { queue, floor });
            }
            self.arm(queue, self.now);
        }
        queue
    }
}
