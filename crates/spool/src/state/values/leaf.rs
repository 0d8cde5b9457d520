//! A few neighbouring topics, packed together without the start that they share.

use std::ops::Range;
use std::sync::Arc;

use crate::MessageId;
use crate::codec::{Reader, Result, Writer, undecodable};

/// A topic and one of its messages.
pub type Value = (Vec<u8>, MessageId);

/// Slots in order of topic. Those of one topic are in order of message.
#[derive(Clone, Default)]
pub struct Leaf {
    pub prefix: Box<[u8]>,
    /// Shared with a checkpoint for as long as only the messages change.
    suffixes: Arc<Suffixes>,
    pub ids: Vec<MessageId>,
}

/// What follows the prefix in each slot.
#[derive(Clone, Default)]
struct Suffixes {
    bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl Leaf {
    /// `values` must be in order.
    pub fn of(values: &[Value]) -> Self {
        let (Some((first, _)), Some((last, _))) = (values.first(), values.last()) else {
            return Self::default();
        };
        let shared = first.iter().zip(last).take_while(|(a, b)| a == b).count();
        let mut bytes = Vec::with_capacity(values.iter().map(|it| it.0.len() - shared).sum());
        let ends = values.iter().map(|(topic, _)| {
            bytes.extend_from_slice(&topic[shared..]);
            bytes.len() as u32
        });
        let ends = ends.collect();
        Self {
            prefix: first[..shared].into(),
            suffixes: Arc::new(Suffixes { bytes, ends }),
            ids: values.iter().map(|it| it.1).collect(),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn values(&self) -> impl Iterator<Item = Value> {
        (0..self.len()).map(|at| (self.topic(at), self.ids[at]))
    }

    pub fn topic(&self, at: usize) -> Vec<u8> {
        [&self.prefix, self.suffix(at)].concat()
    }

    #[inline]
    pub fn suffix(&self, at: usize) -> &[u8] {
        &self.suffixes.bytes[self.start(at)..self.suffixes.ends[at] as usize]
    }

    /// The slots of a topic. If it has none, where they would be.
    #[inline]
    pub fn find(&self, topic: &[u8]) -> Range<usize> {
        let Some(suffix) = topic.strip_prefix(&*self.prefix) else {
            let at = if *topic < *self.prefix { 0 } else { self.len() };
            return at..at;
        };
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            match self.suffix(middle) < suffix {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        let same = (low..self.len()).take_while(|&at| self.suffix(at) == suffix);
        low..low + same.count()
    }

    pub fn insert(&mut self, at: usize, topic: &[u8], id: MessageId) {
        let Some(suffix) = topic.strip_prefix(&*self.prefix).filter(|_| self.len() > 0) else {
            let mut values: Vec<_> = self.values().collect();
            values.insert(at, (topic.into(), id));
            *self = Self::of(&values);
            return;
        };
        let start = self.start(at);
        let Suffixes { bytes, ends } = Arc::make_mut(&mut self.suffixes);
        make_room(bytes, suffix.len());
        make_room(ends, 1);
        make_room(&mut self.ids, 1);
        bytes.splice(start..start, suffix.iter().copied());
        ends.insert(at, start as u32);
        ends[at..]
            .iter_mut()
            .for_each(|end| *end += suffix.len() as u32);
        self.ids.insert(at, id);
    }

    pub fn remove(&mut self, at: usize) -> MessageId {
        let start = self.start(at);
        let Suffixes { bytes, ends } = Arc::make_mut(&mut self.suffixes);
        let length = bytes.drain(start..ends.remove(at) as usize).len();
        ends[at..].iter_mut().for_each(|end| *end -= length as u32);
        self.ids.remove(at)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.bytes(&self.prefix);
        out.bytes(&self.suffixes.bytes);
        for at in 0..self.len() {
            out.number(self.suffix(at).len() as u64);
            out.number(self.ids[at].0);
        }
    }

    pub fn decode(from: &mut Reader<'_>) -> Result<Self> {
        let (prefix, bytes) = (from.bytes()?.into(), from.bytes()?.to_vec());
        let (mut ends, mut ids, mut end) = (Vec::new(), Vec::new(), 0_u32);
        while !from.0.is_empty() {
            end = end.saturating_add(from.number()?);
            ends.push(end);
            ids.push(MessageId(from.number()?));
        }
        if ids.is_empty() || end as usize != bytes.len() {
            return Err(undecodable("a cache's topics do not add up"));
        }
        ends.shrink_to_fit();
        ids.shrink_to_fit();
        let suffixes = Arc::new(Suffixes { bytes, ends });
        Ok(Self {
            prefix,
            suffixes,
            ids,
        })
    }

    #[inline]
    fn start(&self, at: usize) -> usize {
        at.checked_sub(1)
            .map_or(0, |before| self.suffixes.ends[before] as usize)
    }
}

/// Grows by an eighth, since doubling would leave too much of a large cache's memory unused.
fn make_room<T>(items: &mut Vec<T>, more: usize) {
    if items.capacity() - items.len() < more {
        items.reserve_exact(more.max(items.len() / 8));
    }
}
