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
use crate::{Bodies, Header, MessageId, Millis, QueueId, Stored, decode_content};

/// How many messages one page of a selective browse may pass over.
const BROWSE_STEP: usize = 4096;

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
        let mut page = Page {
            items: Vec::new(),
            next: None,
        };
        let Some(queue) = self.state.queue(id) else {
            return Ok(page);
        };
        let step = if selector.is_some() {
            BROWSE_STEP
        } else {
            limit.clamp(1, BROWSE_STEP)
        };
        let (entries, mut arena) = (queue.oldest(from, step + 1), Bump::new());
        for (looked, &entry) in entries.iter().enumerate() {
            if looked > 0 && (looked == step || page.items.len() >= limit || budget == 0) {
                page.next = Some(entries[looked - 1].id.0.to_string());
                break;
            }
            arena.reset();
            let body = self.state.body(entry.id, bodies)?;
            budget = budget.saturating_sub(body.len());
            let Stored { header, content } = Stored::decode(body)?;
            let (message, (failures, _)) =
                (decode_content(content, &arena)?, queue.failures(entry.id));
            if selector.is_some_and(|selector| !selects(selector, &message, &header, failures)) {
                continue;
            }
            page.items.push(QueuedMessage {
                message: describe(entry.id, &message, &header, queue.expiry(&header)),
                priority: header.priority,
                failed_deliveries: failures,
                set_aside: entry.lane.is_aside(),
                dead: header.dead.map(|dead| resource::DeadLetter {
                    reason: dead.reason.as_str().into(),
                    queue: dead.queue.into(),
                }),
            });
        }
        Ok(page)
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
