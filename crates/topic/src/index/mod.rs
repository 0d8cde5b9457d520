//! The subscription index: which of many filters match a topic.

mod entries;
mod tree;
mod walk;

use std::hash::Hash;

use hashbrown::HashMap;

use crate::filter::Filter;
use tree::{NodeId, Tree};
pub use walk::Walk;

/// A set of subscriptions, each a filter with a holder `K` and a value `V`.
///
/// A holder has at most one subscription for each set of topics, whichever syntax named it.
/// Every change takes amortised time in proportion to the filter's length, and memory follows
/// the live subscriptions. Matching stores nothing.
#[derive(Debug)]
pub struct Index<K, V> {
    tree: Tree<(K, V)>,
    /// For each holder, the nodes that it subscribes at and its position among their entries.
    holdings: HashMap<K, HashMap<NodeId, u32>>,
    total: usize,
}

impl<K, V> Default for Index<K, V> {
    fn default() -> Self {
        Self {
            tree: Tree::new(),
            holdings: HashMap::new(),
            total: 0,
        }
    }
}

impl<K: Copy + Eq + Hash, V> Index<K, V> {
    /// Adds a subscription, and returns the value of the one that it replaces.
    pub fn insert(&mut self, filter: &Filter<'_>, holder: K, value: V) -> Option<V> {
        let node = self.tree.grow(filter.levels());
        let entries = self.tree.entries_mut(node);
        let end = entries.as_slice().len() as u32;
        let holding = self.holdings.entry(holder).or_default();
        let position = *holding.entry(node).or_insert(end);
        if position == end {
            entries.push((holder, value));
            self.total += 1;
            return None;
        }
        let (_, old) = &mut entries.as_mut_slice()[position as usize];
        Some(std::mem::replace(old, value))
    }

    /// Whether `holder` subscribes to `filter`.
    pub fn contains(&self, filter: &Filter<'_>, holder: K) -> bool {
        let found = self
            .holdings
            .get(&holder)
            .zip(self.tree.find(filter.levels()));
        found.is_some_and(|(holding, node)| holding.contains_key(&node))
    }

    /// How many subscriptions `holder` has.
    pub fn count(&self, holder: K) -> usize {
        self.holdings.get(&holder).map_or(0, HashMap::len)
    }

    /// How many subscriptions all holders have.
    pub fn total(&self) -> usize {
        self.total
    }

    /// Removes a subscription, and returns its value.
    pub fn remove(&mut self, filter: &Filter<'_>, holder: K) -> Option<V> {
        let node = self.tree.find(filter.levels())?;
        let position = self.holdings.get_mut(&holder)?.remove(&node)?;
        let value = self.remove_entry(node, position);
        self.release_memory(holder);
        Some(value)
    }

    /// Removes up to `limit` of a holder's subscriptions, and says whether any remain.
    pub fn remove_some(&mut self, holder: K, limit: usize) -> bool {
        let Some(holding) = self.holdings.get_mut(&holder) else {
            return false;
        };
        let doomed: Vec<_> = holding.extract_if(|_, _| true).take(limit).collect();
        for (node, position) in doomed {
            self.remove_entry(node, position);
        }
        self.release_memory(holder);
        self.count(holder) > 0
    }

    /// The bytes held by the index's tables, which are nearly all of its memory.
    pub fn table_bytes(&self) -> usize {
        let holdings = self.holdings.values().map(HashMap::allocation_size);
        self.tree.table_bytes() + self.holdings.allocation_size() + holdings.sum::<usize>()
    }

    fn remove_entry(&mut self, node: NodeId, position: u32) -> V {
        let entries = self.tree.entries_mut(node);
        let (_, value) = entries.swap_remove(position as usize);
        if let Some((moved, _)) = entries.as_slice().get(position as usize)
            && let Some(holding) = self.holdings.get_mut(moved)
        {
            holding.insert(node, position);
        }
        self.tree.prune(node);
        self.total -= 1;
        value
    }

    fn release_memory(&mut self, holder: K) {
        match self.holdings.get_mut(&holder) {
            Some(holding) if !holding.is_empty() => shrink_if_sparse(holding),
            _ => {
                self.holdings.remove(&holder);
                shrink_if_sparse(&mut self.holdings);
            }
        }
        if let Some(renumbering) = self.tree.compact_if_sparse() {
            for holding in self.holdings.values_mut() {
                let moved = |(node, position)| (renumbering.of(node), position);
                *holding = holding.drain().map(moved).collect();
            }
        }
    }
}

/// Shrinking only below a quarter full keeps churn at one size from resizing back and forth.
fn is_sparse(len: usize, capacity: usize) -> bool {
    capacity > 64 && len < capacity / 4
}

fn shrink_if_sparse<K: Eq + Hash, V>(map: &mut HashMap<K, V>) {
    if is_sparse(map.len(), map.capacity()) {
        map.shrink_to_fit();
    }
}
