//! The message ids that publishers gave most recently, by which a retry is recognised.

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashSet;

/// At least this many are remembered.
const REMEMBERED: usize = 1_000_000;
const CHUNK: usize = 4096;

pub(super) type Chunks = VecDeque<Arc<Vec<[u8; 16]>>>;

#[derive(Clone, Default)]
pub(super) struct Digests {
    /// Oldest first.
    pub chunks: Chunks,
    all: HashSet<[u8; 16]>,
}

impl Digests {
    pub fn contains(&self, digest: [u8; 16]) -> bool {
        self.all.contains(&digest)
    }

    pub fn insert(&mut self, digest: [u8; 16]) {
        self.all.insert(digest);
        match self.chunks.back_mut().filter(|newest| newest.len() < CHUNK) {
            Some(newest) => Arc::make_mut(newest).push(digest),
            None => self.chunks.push_back(Arc::new(vec![digest])),
        }
        if self.all.len() >= REMEMBERED + CHUNK
            && let Some(oldest) = self.chunks.pop_front()
        {
            oldest.iter().for_each(|digest| _ = self.all.remove(digest));
        }
    }
}
