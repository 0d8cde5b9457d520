//! Copying survivors out of sparse segments, so that disk use follows live bytes.

use std::collections::{BTreeMap, BTreeSet};

use topicmesh_log::Segment;
use topicmesh_spool::{MessageId, State};

/// Finding survivors means looking at every message, so one search serves this many segments.
const SEGMENTS_A_SEARCH: usize = 8;
const SURVIVORS_A_SEARCH: usize = 1 << 20;

#[derive(Default)]
pub struct Compaction {
    /// The messages still to copy, by the segment that they were found in. The next is last.
    survivors: BTreeMap<u32, Vec<MessageId>>,
    has_searched: bool,
    /// Segments with a message that cannot be read, which stay for a repair to look at.
    damaged: BTreeSet<u32>,
}

/// Whether copying what is live frees at least as much again.
pub fn is_sparse(segment: &Segment, state: &State) -> bool {
    state.live_bytes(segment.number) * 2 < segment.size
}

impl Compaction {
    /// The segment to empty next. New ones are chosen, sparsest first, only if together they waste
    /// more than is tolerated: a backlog that drains in order makes each sparse just before it dies.
    pub fn choose(
        &mut self,
        segments: impl Iterator<Item = Segment>,
        state: &State,
        tolerated: u64,
    ) -> Option<u32> {
        let live = |segment: &Segment| state.live_bytes(segment.number);
        if self.survivors.is_empty() {
            let mut sparse: Vec<Segment> = segments
                .filter(|segment| live(segment) > 0 && is_sparse(segment, state))
                .filter(|segment| !self.damaged.contains(&segment.number))
                .collect();
            if sparse
                .iter()
                .map(|segment| segment.size - live(segment))
                .sum::<u64>()
                <= tolerated
            {
                return None;
            }
            sparse.sort_by_key(live);
            let chosen = sparse.iter().take(SEGMENTS_A_SEARCH);
            self.survivors = chosen.map(|segment| (segment.number, Vec::new())).collect();
            self.has_searched = false;
        }
        self.survivors
            .keys()
            .copied()
            .min_by_key(|&segment| state.live_bytes(segment))
    }

    /// Lists the messages of the chosen segments, unless that has been done.
    pub fn find_survivors(&mut self, state: &State) {
        if std::mem::replace(&mut self.has_searched, true) {
            return;
        }
        let mut found = 0;
        for (id, location) in state.locations() {
            if let Some(survivors) = self.survivors.get_mut(&location.position.segment) {
                survivors.push(id);
                found += 1;
                if found == SURVIVORS_A_SEARCH {
                    break;
                }
            }
        }
        self.survivors
            .values_mut()
            .for_each(|survivors| survivors.reverse());
    }

    pub fn next_survivor(&mut self, segment: u32) -> Option<MessageId> {
        let next = self.survivors.get_mut(&segment)?.pop();
        if next.is_none() {
            self.survivors.remove(&segment);
        }
        next
    }

    pub fn skip_damaged(&mut self, segment: u32) {
        self.damaged.insert(segment);
        self.survivors.remove(&segment);
    }

    pub fn abandon(&mut self) {
        self.survivors.clear();
    }
}
