//! A filter as a set of topics: membership, containment and overlap.
//!
//! The limits on a topic's size play no part here: every filter is taken to match something.

use crate::filter::{Filter, Level};
use crate::text::is_reserved;
use crate::topic::Topic;

impl Filter<'_> {
    /// Whether this filter matches `topic`.
    pub fn matches(&self, topic: Topic<'_>) -> bool {
        contains(self.levels(), topic.levels().map(Level::Literal))
    }

    /// Whether every topic that `inner` matches is matched by this filter too.
    pub fn contains(&self, inner: &Filter<'_>) -> bool {
        contains(self.levels(), inner.levels())
    }

    /// Whether some topic is matched by both filters.
    pub fn overlaps(&self, other: &Filter<'_>) -> bool {
        overlaps(self.levels(), other.levels())
    }
}

/// [`Filter::overlaps`], for filters that are given as their levels.
pub fn overlaps<'a>(
    left: impl Iterator<Item = Level<'a>>,
    right: impl Iterator<Item = Level<'a>>,
) -> bool {
    // Two levels are either nested or disjoint, so overlap is containment one way or the other.
    pairs(left, right)
        .find_map(|(first, pair)| match pair {
            (Some(Level::Rest), _) | (_, Some(Level::Rest)) => Some(true),
            (Some(a), Some(b)) if covers(a, b, first) || covers(b, a, first) => None,
            _ => Some(false),
        })
        .unwrap_or(true)
}

/// [`Filter::contains`], for filters that are given as their levels.
pub fn contains<'a>(
    outer: impl Iterator<Item = Level<'a>>,
    inner: impl Iterator<Item = Level<'a>>,
) -> bool {
    pairs(outer, inner)
        .find_map(|(first, pair)| match pair {
            (Some(Level::Rest), _) => Some(true),
            (Some(outer), Some(inner)) if covers(outer, inner, first) => None,
            _ => Some(false),
        })
        .unwrap_or(true)
}

fn covers(outer: Level<'_>, inner: Level<'_>, first: bool) -> bool {
    match (outer, inner) {
        (Level::Any, Level::Literal(text) | Level::Prefix(text)) => !(first && is_reserved(text)),
        (Level::Prefix(prefix), Level::Literal(text) | Level::Prefix(text)) => {
            text.starts_with(prefix)
        }
        _ => outer == inner,
    }
}

/// The levels side by side until both have run out, each pair marked if it is the first.
fn pairs<T>(
    mut left: impl Iterator<Item = T>,
    mut right: impl Iterator<Item = T>,
) -> impl Iterator<Item = (bool, (Option<T>, Option<T>))> {
    (0..)
        .map(move |depth| (depth == 0, (left.next(), right.next())))
        .take_while(|(_, (left, right))| left.is_some() || right.is_some())
}
