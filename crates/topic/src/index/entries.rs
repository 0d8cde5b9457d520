use std::{mem, slice};

use super::is_sparse;

/// The subscriptions at one node. Most nodes have at most one, which then costs no cache miss.
#[derive(Debug, Default)]
pub(super) enum Entries<E> {
    #[default]
    None,
    One(E),
    #[allow(clippy::box_collection, reason = "keeps a node within a cache line")]
    Many(Box<Vec<E>>),
}

impl<E> Entries<E> {
    #[inline]
    pub fn as_slice(&self) -> &[E] {
        match self {
            Self::None => &[],
            Self::One(entry) => slice::from_ref(entry),
            Self::Many(entries) => entries,
        }
    }

    pub fn as_mut_slice(&mut self) -> &mut [E] {
        match self {
            Self::None => &mut [],
            Self::One(entry) => slice::from_mut(entry),
            Self::Many(entries) => entries,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::None)
    }

    pub fn push(&mut self, entry: E) {
        *self = match mem::take(self) {
            Self::None => Self::One(entry),
            Self::One(first) => Self::Many(Box::new(vec![first, entry])),
            Self::Many(mut entries) => {
                entries.push(entry);
                Self::Many(entries)
            }
        };
    }

    /// Removes the entry at `position`, which must exist, and moves the last one there.
    pub fn swap_remove(&mut self, position: usize) -> E {
        match mem::take(self) {
            Self::None => unreachable!("a holding names a node without entries"),
            Self::One(entry) => entry,
            Self::Many(mut entries) => {
                let entry = entries.swap_remove(position);
                if is_sparse(entries.len(), entries.capacity()) {
                    entries.shrink_to_fit();
                }
                if !entries.is_empty() {
                    *self = Self::Many(entries);
                }
                entry
            }
        }
    }
}
