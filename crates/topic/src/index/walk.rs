//! Matching several topics at once, one level at a time.
//!
//! A large index does not fit in cache, and one topic's walk is a chain of dependent misses.
//! Each pass here is a short loop over independent steps, so the processor overlaps their misses.

use std::hint::black_box;
use std::mem;

use super::Index;
use super::tree::{EdgeHash, NodeId, ROOT, Tree};
use crate::filter::Filter;
use crate::topic::Topic;

/// Working space for [`Index::matches`]. Reusing one makes matching free of allocation.
#[derive(Debug, Default)]
pub struct Walk {
    cursors: Vec<Cursor>,
    frontier: Vec<Step>,
    next: Vec<Step>,
    probes: Vec<Probe>,
    hits: Vec<Step>,
}

/// The level of one topic that the walk has reached.
#[derive(Clone, Copy, Debug)]
struct Cursor {
    depth: u32,
    start: usize,
    end: usize,
    hash: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
struct Step {
    topic: u32,
    node: NodeId,
}

/// A search for the child of `from.node` whose label is `length` bytes of the current level.
#[derive(Clone, Copy, Debug)]
struct Probe {
    from: Step,
    length: u32,
    hash: EdgeHash,
    guess: Option<NodeId>,
}

impl Walk {
    /// As many topics as are worth passing together.
    pub const BATCH: usize = 32;
}

impl<K, V> Index<K, V> {
    /// The subscriptions that match each of `topics`, with that topic's position, in topic order.
    pub fn matches<'a>(
        &'a self,
        topics: &[Topic<'_>],
        walk: &'a mut Walk,
    ) -> impl Iterator<Item = (usize, &'a [(K, V)])> + use<'a, K, V> {
        walk.run(&self.tree, topics);
        walk.hits.iter().map(|hit| {
            (
                hit.topic as usize,
                self.tree.node(hit.node).entries.as_slice(),
            )
        })
    }

    /// Like [`matches`](Self::matches) for one topic, with the filter of each set of subscriptions.
    pub fn explain(&self, topic: Topic<'_>) -> Vec<(Filter<'static>, &[(K, V)])> {
        let mut walk = Walk::default();
        walk.run(&self.tree, &[topic]);
        let explained = walk.hits.iter().filter_map(|hit| {
            let filter = Filter::of_levels(&self.tree.levels(hit.node))?;
            Some((filter, self.tree.node(hit.node).entries.as_slice()))
        });
        explained.collect()
    }
}

impl Walk {
    fn run<E>(&mut self, tree: &Tree<E>, topics: &[Topic<'_>]) {
        self.hits.clear();
        self.cursors.clear();
        self.cursors
            .extend(topics.iter().map(|&topic| Cursor::at(topic, 0, 0)));
        let roots = (0..topics.len() as u32).map(|topic| Step { topic, node: ROOT });
        self.frontier.extend(roots);
        let mut depth = 0;
        while !self.frontier.is_empty() {
            self.branch(tree, topics, depth);
            for probe in &mut self.probes {
                probe.guess = tree.likely_child(probe.hash);
            }
            let guesses = self.probes.iter().filter_map(|probe| probe.guess);
            preload(tree, guesses.chain(self.next.iter().map(|step| step.node)));
            self.confirm(tree, topics);
            mem::swap(&mut self.frontier, &mut self.next);
            depth += 1;
        }
        preload(tree, self.hits.iter().map(|hit| hit.node));
        self.hits.sort_unstable_by_key(|hit| hit.topic);
    }

    /// Records what matches at the frontier, follows its wildcards, and queues its probes.
    fn branch<E>(&mut self, tree: &Tree<E>, topics: &[Topic<'_>], depth: u32) {
        for step in self.frontier.drain(..) {
            let (node, topic) = (tree.node(step.node), topics[step.topic as usize]);
            let to = |node| Step { node, ..step };
            self.hits.extend(node.rest.map(to));
            let cursor = &mut self.cursors[step.topic as usize];
            if cursor.depth < depth {
                if cursor.end == topic.as_str().len() {
                    if !node.entries.is_empty() {
                        self.hits.push(step);
                    }
                    continue;
                }
                *cursor = Cursor::at(topic, cursor.end + 1, depth);
            }
            if depth > 0 || !topic.is_reserved() {
                self.next.extend(node.any.map(to));
            }
            let level = &topic.as_str().as_bytes()[cursor.start..cursor.end];
            if node.labelled_children > 0 {
                let hash = *cursor.hash.get_or_insert_with(|| tree.hash_label(level));
                self.probes.push(Probe::new(step, level.len(), hash));
            }
            if let Some(hub) = node.hub {
                let prefixes = tree
                    .prefix_lengths(hub)
                    .map_while(|length| level.get(..length));
                let probe =
                    |prefix: &[u8]| Probe::new(to(hub), prefix.len(), tree.hash_label(prefix));
                self.probes.extend(prefixes.map(probe));
            }
        }
    }

    /// Compares each guess with the topic's bytes, and searches in full if hashes collided.
    fn confirm<E>(&mut self, tree: &Tree<E>, topics: &[Topic<'_>]) {
        for probe in self.probes.drain(..) {
            let Some(guess) = probe.guess else { continue };
            let Step {
                topic,
                node: parent,
            } = probe.from;
            let start = self.cursors[topic as usize].start;
            let label =
                &topics[topic as usize].as_str().as_bytes()[start..][..probe.length as usize];
            let child = match tree.node(guess).is(parent, label) {
                true => Some(guess),
                false => tree.child(parent, label),
            };
            self.next.extend(child.map(|node| Step { topic, node }));
        }
    }
}

impl Cursor {
    #[inline]
    fn at(topic: Topic<'_>, start: usize, depth: u32) -> Self {
        let rest = &topic.as_str().as_bytes()[start..];
        Self {
            depth,
            start,
            end: start + memchr::memchr(b'/', rest).unwrap_or(rest.len()),
            hash: None,
        }
    }
}

impl Probe {
    #[inline]
    fn new(from: Step, length: usize, label_hash: u64) -> Self {
        Self {
            from,
            length: length as u32,
            hash: EdgeHash::new(from.node, label_hash),
            guess: None,
        }
    }
}

/// Brings nodes into cache with loads that depend on nothing, so they all run at once.
fn preload<E>(tree: &Tree<E>, nodes: impl Iterator<Item = NodeId>) {
    black_box(nodes.fold(0, |sum, id| sum ^ tree.node(id).labelled_children));
}
