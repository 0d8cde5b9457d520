//! Finding the events that a topic may be, by its literal levels.

use arrayvec::ArrayVec;
use hashbrown::HashMap;
use topicmesh_topic::{MAX_LEVELS, Topic};

use crate::definition::{Definition, Slot};
use crate::field::is_same;
use crate::glance::Glance;

/// Up to this many edges are searched in turn, which is quicker than hashing.
const FEW_EDGES: usize = 6;
/// How many events are compared with a topic that is none, to say what is wrong with it.
const NEIGHBOURS: usize = 64;

#[derive(Debug)]
pub(crate) struct Tree {
    /// The first is the root, so 0 can stand for no node.
    nodes: Vec<Node>,
}

#[derive(Debug, Default)]
struct Node {
    few: Vec<(Box<str>, u32)>,
    many: HashMap<Box<str>, u32>,
    /// Where a level with a field leads.
    any: u32,
    /// The events that end here.
    leaves: Vec<Leaf>,
    /// Some of the events that end here or below.
    neighbours: Vec<u32>,
}

#[derive(Debug)]
struct Leaf {
    event: u32,
    /// The levels that have rules.
    checked: Vec<(usize, Glance)>,
}

/// A topic's levels, split once.
pub(crate) struct Levels<'a> {
    text: &'a str,
    /// Where each ends.
    ends: ArrayVec<u16, MAX_LEVELS>,
}

impl<'a> Levels<'a> {
    /// Looks at eight bytes at a time. Levels are too short for `memchr` to pay for its call.
    #[inline]
    pub fn split(&mut self, topic: Topic<'a>) {
        const ONES: u64 = u64::from_le_bytes([1; 8]);
        self.text = topic.as_str();
        let (words, tail) = self.text.as_bytes().as_chunks::<8>();
        for (at, word) in words.iter().enumerate() {
            // The top bit of each byte that was a slash, and of no other.
            let differs = u64::from_le_bytes(*word) ^ (ONES * u64::from(b'/'));
            let mut slashes =
                !(((differs & (ONES * 0x7f)) + ONES * 0x7f) | differs) & (ONES * 0x80);
            while slashes != 0 {
                self.ends
                    .push((at * 8) as u16 + (slashes.trailing_zeros() / 8) as u16);
                slashes &= slashes - 1;
            }
        }
        for (at, _) in tail.iter().enumerate().filter(|it| *it.1 == b'/') {
            self.ends.push((words.len() * 8 + at) as u16);
        }
        self.ends.push(self.text.len() as u16);
    }

    #[inline]
    pub fn empty() -> Self {
        Self {
            text: "",
            ends: ArrayVec::new(),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn get(&self, at: usize) -> &'a str {
        &self.text[self.start(at)..self.ends[at].into()]
    }

    /// The topic's bytes from a level on, and how many are that level's.
    #[inline]
    pub fn onward(&self, at: usize) -> (&'a [u8], usize) {
        let start = self.start(at);
        (
            &self.text.as_bytes()[start..],
            usize::from(self.ends[at]) - start,
        )
    }

    #[inline]
    fn start(&self, at: usize) -> usize {
        at.checked_sub(1)
            .map_or(0, |before| usize::from(self.ends[before]) + 1)
    }
}

impl Tree {
    pub fn new(events: &[Definition]) -> Self {
        let mut tree = Self {
            nodes: vec![Node::default()],
        };
        // Of two events with the same topics, one that is not retired comes first.
        let mut order = Vec::from_iter(0..events.len());
        order.sort_by_key(|&at| events[at].is_retired());
        order
            .into_iter()
            .for_each(|at| tree.insert(at as u32, &events[at]));
        tree
    }

    /// The position of the event that a topic is.
    #[inline]
    pub fn find(&self, levels: &Levels<'_>, events: &[Definition]) -> Option<usize> {
        self.find_from(0, 0, levels, events)
    }

    /// The positions of the events that a topic comes nearest to.
    pub fn neighbours(&self, levels: &Levels<'_>) -> impl Iterator<Item = usize> {
        let mut node = &self.nodes[0];
        let mut found = Vec::new();
        for at in 0..levels.len() {
            let (literal, any) = (node.child(levels.get(at)), node.any);
            if literal == 0 && any == 0 {
                break;
            } else if literal == 0 {
                // The topic may be meant for one of the literal edges instead.
                found.extend(&node.neighbours);
            } else if any != 0 {
                found.extend(&self.nodes[any as usize].neighbours);
            }
            node = &self.nodes[if literal == 0 { any } else { literal } as usize];
        }
        node.neighbours
            .iter()
            .chain(found)
            .map(|&event| event as usize)
    }

    fn find_from(
        &self,
        mut node: u32,
        from: usize,
        levels: &Levels<'_>,
        events: &[Definition],
    ) -> Option<usize> {
        for at in from..levels.len() {
            let here = &self.nodes[node as usize];
            let literal = if here.few.is_empty() {
                0
            } else {
                here.child(levels.get(at))
            };
            let any = if levels.start(at) == usize::from(levels.ends[at]) {
                0
            } else {
                here.any
            };
            node = match (literal, any) {
                (0, 0) => return None,
                (only, 0) | (0, only) => only,
                _ => match self.find_from(literal, at + 1, levels, events) {
                    Some(event) if !events[event].is_retired() => return Some(event),
                    retired => return self.find_from(any, at + 1, levels, events).or(retired),
                },
            };
        }
        let passes = |leaf: &&Leaf| {
            leaf.checked.iter().all(|(at, glance)| {
                glance.passes(levels, *at)
                    || events[leaf.event as usize].takes_at(*at, levels.get(*at))
            })
        };
        self.nodes[node as usize]
            .leaves
            .iter()
            .find(passes)
            .map(|leaf| leaf.event as usize)
    }

    fn insert(&mut self, event: u32, definition: &Definition) {
        let (mut node, mut checked) = (0, Vec::new());
        for (at, slot) in definition.slots.iter().enumerate() {
            let (new, here) = (self.nodes.len() as u32, &mut self.nodes[node]);
            here.note(event);
            let next = match (slot, definition.values_at(at).as_deref()) {
                (_, Some(&[only])) if definition.takes_at(at, only) => here.add_child(only, new),
                _ => {
                    checked.extend(
                        (!matches!(*slot, Slot::Field(it) if definition.fields[it].is_open()))
                            .then(|| (at, Glance::at(definition, at))),
                    );
                    here.any = if here.any == 0 { new } else { here.any };
                    here.any
                }
            };
            self.nodes.extend((next == new).then(Node::default));
            node = next as usize;
        }
        self.nodes[node].note(event);
        self.nodes[node].leaves.push(Leaf { event, checked });
    }
}

impl Node {
    #[inline]
    fn child(&self, level: &str) -> u32 {
        match self.many.is_empty() {
            true => self
                .few
                .iter()
                .find(|edge| is_same(&edge.0, level))
                .map_or(0, |edge| edge.1),
            false => self.many.get(level).copied().unwrap_or(0),
        }
    }

    fn add_child(&mut self, level: &str, new: u32) -> u32 {
        if let known @ 1.. = self.child(level) {
            return known;
        } else if self.few.len() < FEW_EDGES {
            self.few.push((level.into(), new));
            return new;
        } else if self.many.is_empty() {
            self.many.extend(self.few.iter().cloned());
        }
        self.many.insert(level.into(), new);
        new
    }

    fn note(&mut self, event: u32) {
        if self.neighbours.len() < NEIGHBOURS {
            self.neighbours.push(event);
        }
    }
}
