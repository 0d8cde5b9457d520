//! Which messages are the last values of which topics.
//!
//! Topics are kept in order, so a filter's matches are found by seeking from one to the next, in
//! time that follows their number. A value takes 12 bytes, and what is particular to its topic.

mod leaf;
mod seek;

use std::collections::BTreeMap;
use std::ops::{Bound, Range};
use std::sync::Arc;

use topicmesh_topic::Filter;

use crate::MessageId;
use crate::codec::{Reader, Result};
pub use leaf::Leaf;
use leaf::Value;
use seek::Verdict;

/// A leaf is split above the first size, and joined to a neighbour below the second.
const LARGEST: usize = 128;
const SMALLEST: usize = 24;

/// Each leaf is under a key that no earlier leaf's topic reaches. The first has the empty key.
#[derive(Clone, Default)]
pub struct Values(BTreeMap<Arc<[u8]>, Arc<Leaf>>);

impl Values {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn history(&self, topic: &str) -> &[MessageId] {
        let found = self.0.range::<[u8], _>(up_to(topic.as_bytes())).next_back();
        found.map_or(&[], |(_, leaf)| &leaf.ids[leaf.find(topic.as_bytes())])
    }

    /// Adds a topic's newest message. If it had `depth` already, the oldest makes way.
    #[inline]
    pub fn push(&mut self, topic: &str, id: MessageId, depth: usize) -> Option<MessageId> {
        let topic = topic.as_bytes();
        let Some((key, leaf)) = self.0.range_mut::<[u8], _>(up_to(topic)).next_back() else {
            self.insert(None, &[(topic.into(), id)]);
            return None;
        };
        let leaf = Arc::make_mut(leaf);
        let slots = leaf.find(topic);
        if slots.len() >= depth.max(1) {
            let oldest = std::mem::replace(&mut leaf.ids[slots.start], id);
            leaf.ids[slots].rotate_left(1);
            return Some(oldest);
        }
        leaf.insert(slots.end, topic, id);
        if leaf.len() > LARGEST && leaf.suffix(0) != leaf.suffix(leaf.len() - 1) {
            let (key, values) = (key.clone(), leaf.values().collect::<Vec<_>>());
            self.insert(Some(key), &values);
        }
        None
    }

    pub fn pop_oldest(&mut self, topic: &str) -> Option<MessageId> {
        let (key, leaf) = self
            .0
            .range_mut::<[u8], _>(up_to(topic.as_bytes()))
            .next_back()?;
        let at = leaf.find(topic.as_bytes()).next()?;
        let id = Arc::make_mut(leaf).remove(at);
        if leaf.len() < SMALLEST {
            let key = key.clone();
            self.join_to_neighbour(&key);
        }
        Some(id)
    }

    /// Removes each message that `is_lost`, and the older ones of its topic, which would otherwise
    /// pass for current. Returns those older ones.
    pub fn remove_topics(&mut self, is_lost: impl Fn(MessageId) -> bool) -> Vec<MessageId> {
        let (mut others, mut kept) = (Vec::new(), Vec::<Value>::new());
        for leaf in std::mem::take(&mut self.0).into_values() {
            for (topic, id) in leaf.values() {
                if !is_lost(id) {
                    kept.push((topic, id));
                    continue;
                }
                while let Some((_, older)) = kept.pop_if(|last| last.0 == topic) {
                    others.push(older);
                }
            }
            if kept.len() >= SMALLEST {
                self.append(Leaf::of(&std::mem::take(&mut kept)));
            }
        }
        self.append(Leaf::of(&kept));
        others
    }

    /// Shows `visit` the slots that a filter matches, in order and from the topic `from` on, each
    /// topic's together. It stops after about `steps` slots, and returns
    /// where to go on unless it has come to the end.
    pub fn scan(
        &self,
        filter: &Filter<'_>,
        mut from: Vec<u8>,
        mut steps: usize,
        mut visit: impl FnMut(&Leaf, Range<usize>),
    ) -> Option<Vec<u8>> {
        const SEEK_STEPS: usize = 8;
        let (filter, mut topic) = (filter.levels().collect::<Vec<_>>(), Vec::new());
        'seeking: loop {
            let (key, _) = self.0.range::<[u8], _>(up_to(&from)).next_back()?;
            let leaves = self
                .0
                .range::<[u8], _>((Bound::Included(&**key), Bound::Unbounded));
            for (_, leaf) in leaves {
                let mut at = leaf.find(&from).start;
                while at < leaf.len() {
                    topic.clear();
                    topic.extend(leaf.prefix.iter().chain(leaf.suffix(at)));
                    if steps == 0 {
                        return Some(topic);
                    }
                    let same =
                        (at..leaf.len()).take_while(|&it| leaf.suffix(it) == leaf.suffix(at));
                    let mut slots = at..at + same.count();
                    match seek::judge(&filter, str::from_utf8(&topic).unwrap_or_default()) {
                        Verdict::Match(decisive) => {
                            if decisive <= leaf.prefix.len() {
                                slots.end = leaf.len();
                            }
                            visit(leaf, slots.clone());
                        }
                        Verdict::Miss => {}
                        Verdict::Seek(next) => {
                            (from, steps) = (next, steps.saturating_sub(SEEK_STEPS));
                            continue 'seeking;
                        }
                        Verdict::End => return None,
                    }
                    (at, steps) = (slots.end, steps.saturating_sub(slots.len()));
                }
            }
            return None;
        }
    }

    /// The first level of each topic, with repeats.
    pub fn first_levels(&self) -> impl Iterator<Item = String> {
        self.0.values().flat_map(|leaf| {
            let different = if leaf.prefix.contains(&b'/') {
                1
            } else {
                leaf.len()
            };
            (0..different).map(|at| {
                let topic = leaf.topic(at);
                String::from_utf8_lossy(
                    topic.split(|&byte| byte == b'/').next().unwrap_or_default(),
                )
                .into()
            })
        })
    }

    pub fn into_leaves(self) -> impl Iterator<Item = Arc<Leaf>> {
        self.0.into_values()
    }

    /// Leaves must come in order.
    pub fn decode_leaf(&mut self, from: &mut Reader<'_>) -> Result<()> {
        Leaf::decode(from).map(|leaf| self.append(leaf))
    }

    fn append(&mut self, leaf: Leaf) {
        if leaf.len() > 0 {
            let key = if self.is_empty() {
                Vec::new()
            } else {
                leaf.topic(0)
            };
            self.0.insert(key.into(), leaf.into());
        }
    }

    /// Puts `values` under `key`, in two leaves if they are many. A topic is never parted.
    fn insert(&mut self, key: Option<Arc<[u8]>>, values: &[Value]) {
        let borders = (1..values.len()).filter(|&at| values[at - 1].0 != values[at].0);
        let border = borders.min_by_key(|at| at.abs_diff(values.len() / 2));
        let (left, right) = values.split_at(
            border
                .filter(|_| values.len() > LARGEST)
                .unwrap_or(values.len()),
        );
        if !left.is_empty() {
            self.0
                .insert(key.unwrap_or_default(), Leaf::of(left).into());
        }
        if let Some((first, _)) = right.first() {
            self.0.insert(first[..].into(), Leaf::of(right).into());
        }
    }

    fn join_to_neighbour(&mut self, key: &[u8]) {
        let before = self
            .0
            .range::<[u8], _>((Bound::Unbounded, Bound::Excluded(key)))
            .next_back();
        let first = before.map_or_else(Arc::default, |(key, _)| key.clone());
        let pair = self
            .0
            .range::<[u8], _>((Bound::Included(&*first), Bound::Unbounded))
            .take(2);
        let keys: Vec<_> = pair.map(|(key, _)| key.clone()).collect();
        let leaves: Vec<_> = keys.iter().filter_map(|key| self.0.remove(key)).collect();
        let values: Vec<_> = leaves.iter().flat_map(|leaf| leaf.values()).collect();
        self.insert(Some(first), &values);
    }
}

#[inline]
fn up_to(topic: &[u8]) -> (Bound<&[u8]>, Bound<&[u8]>) {
    (Bound::Unbounded, Bound::Included(topic))
}
