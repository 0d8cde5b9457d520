//! Where last values may be, so that subscriptions elsewhere need not ask the spool.

use hashbrown::HashSet;
use topicmesh_topic::{Filter, Level};

/// Past this many, values may be anywhere.
const MOST: usize = 4096;

/// First levels of topics. One is added before a message under it can become a last value, and is
/// never removed.
#[derive(Default)]
pub struct Roots(HashSet<Box<str>>);

impl Roots {
    #[inline]
    pub fn contains(&self, level: &str) -> bool {
        self.0.len() > MOST || self.0.contains(level)
    }

    pub fn insert(&mut self, level: &str) {
        if !self.contains(level) {
            self.0.insert(level.into());
        }
    }

    #[inline]
    pub fn may_match(&self, filter: &Filter<'_>) -> bool {
        !self.0.is_empty()
            && match filter.levels().next() {
                Some(Level::Literal(level)) => self.contains(level),
                _ => true,
            }
    }
}
