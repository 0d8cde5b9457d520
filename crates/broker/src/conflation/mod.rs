//! Giving a reader the newest value of each topic, at a pace that it can take.
//!
//! Conflation only leaves messages out. On each topic, those that remain keep the order that they
//! would have had, because a held value goes out before anything that is not conflated.

mod pace;
mod sending;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use hashbrown::HashMap;
use topicmesh_message::Message;
use topicmesh_spool::encode_content;
use topicmesh_topic::{Filter, Topic};

pub use pace::Pace;

/// About what the two tables take for one topic, beside its name and value.
const TOPIC_BYTES: usize = 256;
/// Past this many comparisons, unsubscribing lets every value go rather than stall the shard.
const MOST_COMPARISONS: usize = 1 << 16;

/// One client's topics that have a value waiting, or were delivered too lately for another.
#[derive(Default)]
pub struct Conflation {
    topics: HashMap<Arc<str>, Slot>,
    /// Every topic, by when it may next be delivered.
    schedule: BTreeMap<Place, Arc<str>>,
    places_given: u64,
    bytes: usize,
    /// Filters that the client has unsubscribed from, and is about to be told so.
    ended: Vec<Filter<'static>>,
    /// When the client's shard is to begin a delivery.
    pub alarm: Option<Instant>,
}

/// The number keeps topics that are due together in the order in which they came.
type Place = (Instant, u64);

struct Slot {
    place: Place,
    sent_at: Option<Instant>,
    value: Option<Value>,
}

/// A held message.
struct Value {
    content: Vec<u8>,
    subscription_ids: Box<[u32]>,
    since: Instant,
    pace: Pace,
}

impl Conflation {
    /// Has the next delivery send what is held for subscriptions that have ended.
    pub fn unsubscribed(&mut self, filters: &[Filter<'static>]) {
        self.ended.extend_from_slice(filters);
    }

    fn has_ended(&self, topic: Topic<'_>) -> bool {
        self.ended.len() > MOST_COMPARISONS.isqrt()
            || self.ended.iter().any(|filter| filter.matches(topic))
    }

    fn knows(&self, topic: &str) -> bool {
        self.topics.contains_key(topic)
    }

    fn has_value(&self, topic: &str) -> bool {
        self.topics.get(topic).is_some_and(|it| it.value.is_some())
    }

    fn next_due(&self) -> Option<Instant> {
        self.schedule.first_key_value().map(|(place, _)| place.0)
    }

    /// Makes a message its topic's value, and says whether it replaced one.
    fn hold(&mut self, message: &Message<'_>, ids: &[u32], pace: Pace, now: Instant) -> bool {
        let topic = message.topic.as_str();
        let replaced = self.take(topic);
        let is_replacement = replaced.is_some();
        let mut content = replaced.map(|old| old.content).unwrap_or_default();
        content.clear();
        content.reserve_exact(topic.len() + message.payload.len() + 16);
        encode_content(message, &mut content);
        content.shrink_to(content.len() + 32);
        let value = Value {
            content,
            subscription_ids: ids.into(),
            since: now,
            pace,
        };
        self.bytes += value.bytes();
        let due = self.topics.get(topic).map_or(now, |slot| {
            slot.sent_at.map_or(slot.place.0, |at| at + pace.time())
        });
        self.place(topic, due).value = Some(value);
        is_replacement
    }

    fn take(&mut self, topic: &str) -> Option<Value> {
        let value = self.topics.get_mut(topic)?.value.take()?;
        self.bytes -= value.bytes();
        Some(value)
    }

    /// Takes the next value whose time has come, and counts it as delivered.
    fn take_due(&mut self, now: Instant) -> Option<Value> {
        loop {
            let first = self.schedule.first_key_value();
            let topic = first.filter(|(place, _)| place.0 <= now)?.1.clone();
            let Some(value) = self.take(&topic) else {
                self.forget(&topic);
                continue;
            };
            self.delivered(&topic, value.pace, now);
            return Some(value);
        }
    }

    /// The topics with a value that one of `filters` may have attracted, in their turn.
    fn held_for(&self, filters: &[Filter<'_>]) -> Vec<Arc<str>> {
        let takes_all = filters.len().saturating_mul(self.topics.len()) > MOST_COMPARISONS;
        let is_matched = |topic| filters.iter().any(|filter| filter.matches(topic));
        let topics = self.schedule.values();
        topics
            .filter(|topic| takes_all || Topic::new(topic).is_ok_and(is_matched))
            .filter(|topic| self.has_value(topic))
            .cloned()
            .collect()
    }

    /// Begins the wait of a topic that has no value.
    fn delivered(&mut self, topic: &str, pace: Pace, now: Instant) {
        match pace.time() {
            time if time.is_zero() => self.forget(topic),
            time => self.place(topic, now + time).sent_at = Some(now),
        }
    }

    fn place(&mut self, topic: &str, due: Instant) -> &mut Slot {
        let known = self.topics.get(topic).map(|slot| slot.place);
        if known.is_none_or(|place| place.0 != due) {
            self.places_given += 1;
            let place = (due, self.places_given);
            let name = known.and_then(|old| self.schedule.remove(&old));
            let name = name.unwrap_or_else(|| {
                self.bytes += TOPIC_BYTES + topic.len();
                topic.into()
            });
            self.schedule.insert(place, name.clone());
            let new = Slot {
                place,
                sent_at: None,
                value: None,
            };
            self.topics.entry(name).or_insert(new).place = place;
        }
        self.topics.get_mut(topic).expect("it has a place")
    }

    fn forget(&mut self, topic: &str) {
        if let Some(slot) = self.topics.remove(topic) {
            self.schedule.remove(&slot.place);
            self.bytes -= TOPIC_BYTES + topic.len();
        }
        if self.topics.capacity() > 64 + 8 * self.topics.len() {
            self.topics.shrink_to_fit();
        }
    }
}

impl Value {
    fn bytes(&self) -> usize {
        self.content.capacity() + size_of_val(&*self.subscription_ids)
    }
}
