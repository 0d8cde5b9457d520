//! Looking at queues without changing them.

use std::io;
use std::time::{Duration, UNIX_EPOCH};

use bumpalo::Bump;
use topicmesh_message::{Message, Property, VpnId};
use topicmesh_resource::{
    self as resource, Page, QueueKind, QueueStatus, QueuedMessage, Size, StoredMessage,
};
use topicmesh_selector::Selector;
use topicmesh_topic::Filter;

use super::selection::selects;
use super::{Leader, Mishap};
use crate::{Bodies, Entry, Header, MessageId, Millis, QueueId, Stored, decode_content};

/// How many messages one page of a selective browse may pass over.
const BROWSE_STEP: usize = 4096;

/// How far somebody has browsed a queue.
pub struct Look {
    /// The queue.
    pub queue: QueueId,
    /// The first number that has not been looked at.
    pub from: MessageId,
    /// Which messages are wanted.
    pub selector: Option<Selector>,
}

/// A message that a [`Look`] has come to.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    /// Its place in the queue.
    pub entry: Entry,
    /// For [`Stored::decode`].
    pub body: &'a [u8],
    /// The same, decoded.
    pub stored: Stored<'a>,
    /// What was published.
    pub message: Message<'a>,
    /// How many of its deliveries have failed.
    pub failures: u32,
    /// When it expires on this queue.
    pub expires_at: Option<Millis>,
}

impl Leader {
    /// A queue's settings and figures.
    pub fn status(&self, id: QueueId) -> Option<QueueStatus> {
        let (queue, flows) = (
            self.state.queue(id)?,
            self.dispatches
                .get(&id)
                .map_or(&[][..], |dispatch| &dispatch.flows),
        );
        let count = |mishap| self.mishaps.get(&(id, mishap)).copied().unwrap_or(0);
        let mut settings = resource::Queue {
            name: queue.name.to_string(),
            vpn: self
                .state
                .definitions()
                .vpn_names()
                .nth(queue.vpn.0 as usize)?
                .into(),
            ..(*queue.settings).clone()
        };
        if !matches!(
            queue.kind,
            QueueKind::Administered | QueueKind::Cache | QueueKind::Replay
        ) {
            settings.max_size = Size(self.limits.max_size);
        }
        Some(QueueStatus {
            queue: settings,
            kind: queue.kind,
            messages: queue.len(),
            bytes: queue.bytes(),
            unacknowledged: flows.iter().map(|flow| u64::from(flow.unsettled)).sum(),
            set_aside: queue.set_aside_len(),
            consumers: flows.len() as u64,
            expired: count(Mishap::Expired),
            dead_lettered: count(Mishap::DeadLettered),
            discarded: count(Mishap::Discarded),
        })
    }

    /// Up to `limit` of a queue's messages, oldest first from number `from`, reading about
    /// `budget` bytes at most. The page's `next` is the number of the last one looked at.
    pub fn browse(
        &self,
        id: QueueId,
        from: MessageId,
        limit: usize,
        selector: Option<&Selector>,
        bodies: &mut impl Bodies,
        mut budget: usize,
    ) -> io::Result<Page<QueuedMessage>> {
        let (mut items, mut look) = (
            Vec::new(),
            Look {
                queue: id,
                from,
                selector: selector.cloned(),
            },
        );
        let has_more = self.look(&mut look, limit.max(1), bodies, &mut budget, |seen| {
            let Seen {
                entry,
                stored: Stored { header, .. },
                ..
            } = seen;
            items.push(QueuedMessage {
                message: describe(entry.id, &seen.message, &header, seen.expires_at),
                priority: header.priority,
                failed_deliveries: seen.failures,
                set_aside: entry.lane.is_aside(),
                dead: header.dead.map(|dead| resource::DeadLetter {
                    reason: dead.reason.as_str().into(),
                    queue: dead.queue.into(),
                }),
            });
            Ok(true)
        })?;
        let next = has_more.then(|| (look.from.0 - 1).to_string());
        Ok(Page { items, next })
    }

    /// Shows `visit` a queue's next messages, oldest first, until it has taken `limit` of them or
    /// the budget is spent. Says whether there are more.
    pub fn look(
        &self,
        look: &mut Look,
        mut limit: usize,
        bodies: &mut impl Bodies,
        budget: &mut usize,
        mut visit: impl FnMut(Seen<'_>) -> io::Result<bool>,
    ) -> io::Result<bool> {
        let Some(queue) = self.state.queue(look.queue) else {
            return Ok(false);
        };
        let step = match look.selector {
            Some(_) => BROWSE_STEP,
            None => limit.clamp(1, BROWSE_STEP),
        };
        let mut arena = Bump::new();
        for (looked, entry) in queue.oldest(look.from, step + 1).into_iter().enumerate() {
            if looked > 0 && (looked == step || limit == 0 || *budget == 0) {
                return Ok(true);
            }
            arena.reset();
            look.from = MessageId(entry.id.0 + 1);
            let body = self.state.body(entry.id, bodies)?;
            *budget = budget.saturating_sub(body.len());
            let (stored, (failures, _)) = (Stored::decode(body)?, queue.failures(entry.id));
            let (message, expires_at) = (
                decode_content(stored.content, &arena)?,
                queue.expiry(&stored.header),
            );
            if look
                .selector
                .as_ref()
                .is_none_or(|it| selects(it, &message, &stored.header, failures))
                && visit(Seen {
                    entry,
                    body,
                    stored,
                    message,
                    failures,
                    expires_at,
                })?
            {
                limit -= 1;
            }
        }
        Ok(false)
    }

    /// Some of the topics that have last values and match a filter, from the topic `from` on. Also
    /// returns where to go on, unless these are the last.
    pub fn cached_topics(
        &self,
        vpn: VpnId,
        filter: &Filter<'_>,
        from: Vec<u8>,
    ) -> (Vec<String>, Option<Vec<u8>>) {
        let mut topics = Vec::new();
        let next = self.state.values(vpn).and_then(|values| {
            values.scan(filter, from, BROWSE_STEP, |leaf, slots| {
                topics.extend(slots.filter_map(|at| String::from_utf8(leaf.topic(at)).ok()));
            })
        });
        topics.dedup();
        (topics, next)
    }

    /// A topic's last values, oldest first.
    pub fn cached(
        &self,
        vpn: VpnId,
        topic: &str,
        bodies: &mut impl Bodies,
    ) -> io::Result<Vec<StoredMessage>> {
        let (mut values, arena) = (Vec::new(), Bump::new());
        for &id in self.state.history(vpn, topic) {
            let Some((_, cache)) = self.state.cache_of(vpn, id) else {
                continue;
            };
            let Stored { header, content } = Stored::decode(self.state.body(id, bodies)?)?;
            match cache.expiry(&header) {
                Some(expiry) if expiry < self.now => values.clear(),
                expiry => values.push(describe(
                    id,
                    &decode_content(content, &arena)?,
                    &header,
                    expiry,
                )),
            }
        }
        Ok(values)
    }
}

/// A message as the API shows it.
pub fn describe(
    id: MessageId,
    message: &Message<'_>,
    header: &Header<'_>,
    expiry: Option<Millis>,
) -> StoredMessage {
    let mut item = StoredMessage {
        id: id.0,
        topic: message.topic.to_string(),
        payload: message.payload.to_vec(),
        stored_at: time(header.stored_at),
        expires_at: expiry.map(time),
        content_type: None,
        properties: Vec::new(),
    };
    for &property in message.properties {
        match property {
            Property::ContentType(name) => item.content_type = Some(name.into()),
            Property::User(name, value) => item.properties.push((name.into(), value.into())),
            Property::Typed(name, value) => item.properties.push((name.into(), value.to_string())),
            _ => {}
        }
    }
    item
}

fn time(millis: Millis) -> std::time::SystemTime {
    /// The last day that RFC 3339 can write.
    const YEAR_9999: Millis = 253_402_214_400_000;
    UNIX_EPOCH + Duration::from_millis(millis.min(YEAR_9999))
}
