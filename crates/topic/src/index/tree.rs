//! Filters as a tree of levels: nodes in one array, and labelled edges in one hash table.
//!
//! A node links directly to its wildcard children. Its prefix wildcards hang from a *hub* child as
//! labelled edges, so finding them takes one probe for each prefix length in use, however many
//! siblings there are.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::mem;
use std::num::NonZeroU32;

use compact_str::CompactString;
use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashTable};

use super::entries::Entries;
use super::is_sparse;
use crate::filter::Level;

#[derive(Debug)]
pub(super) struct Tree<E> {
    nodes: Vec<Node<E>>,
    vacant: Vec<NodeId>,
    edges: HashTable<Edge>,
    /// For each hub, how many of its prefixes have each length.
    prefix_lengths: HashMap<NodeId, BTreeMap<usize, u32>>,
    seed: RandomState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct NodeId(NonZeroU32);

/// One cache line, with entries of up to 16 bytes and a label of up to 24.
#[derive(Debug)]
#[repr(align(64))]
pub(super) struct Node<E> {
    /// `None` for the root and for vacant nodes.
    pub parent: Option<NodeId>,
    pub any: Option<NodeId>,
    pub rest: Option<NodeId>,
    pub hub: Option<NodeId>,
    pub labelled_children: u32,
    label: CompactString,
    pub entries: Entries<E>,
}

/// The hash is kept so that probing and resizing need not visit nodes.
#[derive(Clone, Copy, Debug)]
struct Edge {
    hash: EdgeHash,
    child: NodeId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct EdgeHash(u32);

/// Where compaction moved each node.
pub(super) struct Renumbering(Vec<NodeId>);

/// Picks one of a node's direct links.
type Link<E> = fn(&mut Node<E>) -> &mut Option<NodeId>;

pub(super) const ROOT: NodeId = NodeId(NonZeroU32::MIN);
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

impl<E> Tree<E> {
    pub fn new() -> Self {
        Self {
            nodes: vec![Node::new(None, "")],
            vacant: Vec::new(),
            edges: HashTable::new(),
            prefix_lengths: HashMap::new(),
            seed: RandomState::default(),
        }
    }

    #[inline]
    pub fn node(&self, id: NodeId) -> &Node<E> {
        &self.nodes[id.index()]
    }

    pub fn entries_mut(&mut self, id: NodeId) -> &mut Entries<E> {
        &mut self.node_mut(id).entries
    }

    #[inline]
    pub fn hash_label(&self, label: &[u8]) -> u64 {
        self.seed.hash_one(label)
    }

    /// In rising order.
    pub fn prefix_lengths(&self, hub: NodeId) -> impl Iterator<Item = usize> {
        self.prefix_lengths[&hub].keys().copied()
    }

    /// A child with this hash, found without visiting it. `None` is certain; a node is a guess.
    #[inline]
    pub fn likely_child(&self, hash: EdgeHash) -> Option<NodeId> {
        let edge = self.edges.find(hash.spread(), |edge| edge.hash == hash)?;
        Some(edge.child)
    }

    pub fn child(&self, parent: NodeId, label: &[u8]) -> Option<NodeId> {
        let hash = EdgeHash::new(parent, self.hash_label(label));
        let is_it = |edge: &Edge| edge.hash == hash && self.node(edge.child).is(parent, label);
        self.edges.find(hash.spread(), is_it).map(|edge| edge.child)
    }

    /// The node at the end of a filter, if it exists.
    pub fn find<'a>(&self, mut levels: impl Iterator<Item = Level<'a>>) -> Option<NodeId> {
        levels.try_fold(ROOT, |at, level| match level {
            Level::Literal(label) => self.child(at, label.as_bytes()),
            Level::Prefix(prefix) => self.child(self.node(at).hub?, prefix.as_bytes()),
            Level::Any => self.node(at).any,
            Level::Rest => self.node(at).rest,
        })
    }

    /// The filter that ends at a node.
    pub fn levels(&self, mut id: NodeId) -> Vec<Level<'_>> {
        let mut levels = Vec::new();
        while let Some(parent) = self.node(id).parent {
            let (above, label) = (self.node(parent), &*self.node(id).label);
            levels.extend(match Some(id) {
                link if link == above.hub => None,
                link if link == above.any => Some(Level::Any),
                link if link == above.rest => Some(Level::Rest),
                _ if self.prefix_lengths.contains_key(&parent) => Some(Level::Prefix(label)),
                _ => Some(Level::Literal(label)),
            });
            id = parent;
        }
        levels.reverse();
        levels
    }

    /// The node at the end of a filter, made if need be.
    pub fn grow<'a>(&mut self, levels: impl Iterator<Item = Level<'a>>) -> NodeId {
        levels.fold(ROOT, |at, level| match level {
            Level::Literal(label) => self.grow_labelled(at, label),
            Level::Prefix(prefix) => {
                let hub = self.grow_linked(at, |node| &mut node.hub);
                self.prefix_lengths.entry(hub).or_default();
                self.grow_labelled(hub, prefix)
            }
            Level::Any => self.grow_linked(at, |node| &mut node.any),
            Level::Rest => self.grow_linked(at, |node| &mut node.rest),
        })
    }

    /// Frees `id` and its ancestors, for as long as nothing else needs them.
    pub fn prune(&mut self, mut id: NodeId) {
        while let Some(parent) = self.node(id).parent.filter(|_| self.node(id).is_bare()) {
            let freed = mem::replace(self.node_mut(id), Node::new(None, ""));
            let link = self
                .node_mut(parent)
                .links()
                .find(|link| **link == Some(id));
            match link {
                Some(link) => *link = None,
                None => self.remove_edge(parent, &freed.label, id),
            }
            self.vacant.push(id);
            id = parent;
        }
    }

    /// Once most nodes are vacant, moves the rest together and frees the space.
    pub fn compact_if_sparse(&mut self) -> Option<Renumbering> {
        let live = self.nodes.len() - self.vacant.len();
        if !is_sparse(live, self.nodes.len()) {
            return None;
        }
        let old = mem::replace(&mut self.nodes, Vec::with_capacity(live));
        let mut moves = Renumbering(Vec::with_capacity(old.len()));
        for node in old {
            moves.0.push(NodeId::at(self.nodes.len()));
            if node.parent.is_some() || self.nodes.is_empty() {
                self.nodes.push(node);
            }
        }
        for node in &mut self.nodes {
            node.parent = node.parent.map(|id| moves.of(id));
            node.links().flatten().for_each(|id| *id = moves.of(*id));
        }
        self.vacant = Vec::new();
        let hubs = self.prefix_lengths.drain();
        self.prefix_lengths = hubs
            .map(|(hub, lengths)| (moves.of(hub), lengths))
            .collect();
        for edge in mem::take(&mut self.edges) {
            self.insert_edge(moves.of(edge.child));
        }
        Some(moves)
    }

    pub fn table_bytes(&self) -> usize {
        self.nodes.capacity() * size_of::<Node<E>>()
            + self.vacant.capacity() * size_of::<NodeId>()
            + self.edges.allocation_size()
            + self.prefix_lengths.allocation_size()
    }

    fn node_mut(&mut self, id: NodeId) -> &mut Node<E> {
        &mut self.nodes[id.index()]
    }

    fn grow_linked(&mut self, parent: NodeId, link: Link<E>) -> NodeId {
        link(self.node_mut(parent)).unwrap_or_else(|| {
            let child = self.add_node(parent, "");
            *link(self.node_mut(parent)).insert(child)
        })
    }

    fn grow_labelled(&mut self, parent: NodeId, label: &str) -> NodeId {
        self.child(parent, label.as_bytes()).unwrap_or_else(|| {
            let child = self.add_node(parent, label);
            self.insert_edge(child);
            self.node_mut(parent).labelled_children += 1;
            if let Some(lengths) = self.prefix_lengths.get_mut(&parent) {
                *lengths.entry(label.len()).or_default() += 1;
            }
            child
        })
    }

    fn add_node(&mut self, parent: NodeId, label: &str) -> NodeId {
        let node = Node::new(Some(parent), label);
        if let Some(id) = self.vacant.pop() {
            *self.node_mut(id) = node;
            return id;
        }
        self.nodes.push(node);
        NodeId::at(self.nodes.len() - 1)
    }

    fn insert_edge(&mut self, child: NodeId) {
        let node = self.node(child);
        let parent = node.parent.expect("the root is no edge's child");
        let hash = EdgeHash::new(parent, self.hash_label(node.label.as_bytes()));
        let edge = Edge { hash, child };
        self.edges
            .insert_unique(hash.spread(), edge, |edge| edge.hash.spread());
    }

    fn remove_edge(&mut self, parent: NodeId, label: &str, child: NodeId) {
        let hash = EdgeHash::new(parent, self.hash_label(label.as_bytes()));
        let edge = self
            .edges
            .find_entry(hash.spread(), |edge| edge.child == child);
        edge.expect("a node that is not linked has an edge")
            .remove();
        self.node_mut(parent).labelled_children -= 1;
        if let Some(lengths) = self.prefix_lengths.get_mut(&parent) {
            match lengths.get_mut(&label.len()) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(lengths.remove(&label.len())),
            }
            if lengths.is_empty() {
                self.prefix_lengths.remove(&parent);
            }
        }
    }
}

impl<E> Node<E> {
    fn new(parent: Option<NodeId>, label: &str) -> Self {
        Self {
            parent,
            any: None,
            rest: None,
            hub: None,
            labelled_children: 0,
            label: label.into(),
            entries: Entries::None,
        }
    }

    #[inline]
    pub fn is(&self, parent: NodeId, label: &[u8]) -> bool {
        self.parent == Some(parent) && self.label.as_bytes() == label
    }

    fn is_bare(&self) -> bool {
        let linked = self.any.or(self.rest).or(self.hub);
        self.entries.is_empty() && self.labelled_children == 0 && linked.is_none()
    }

    fn links(&mut self) -> impl Iterator<Item = &mut Option<NodeId>> + use<'_, E> {
        [&mut self.any, &mut self.rest, &mut self.hub].into_iter()
    }
}

impl NodeId {
    fn at(index: usize) -> Self {
        let number = u32::try_from(index + 1).ok().and_then(NonZeroU32::new);
        Self(number.expect("memory runs out before 2^32 nodes"))
    }

    #[inline]
    fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

impl EdgeHash {
    #[inline]
    pub fn new(parent: NodeId, label_hash: u64) -> Self {
        let mixed = (label_hash ^ u64::from(parent.0.get())).wrapping_mul(GOLDEN_RATIO);
        Self((mixed >> 32) as u32)
    }

    /// The table reads both ends of a 64-bit hash.
    #[inline]
    fn spread(self) -> u64 {
        u64::from(self.0).wrapping_mul(GOLDEN_RATIO)
    }
}

impl Renumbering {
    pub fn of(&self, old: NodeId) -> NodeId {
        self.0[old.index()]
    }
}
