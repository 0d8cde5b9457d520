//! Which rows have one template. Level by level, the rows are parted by their values there, and
//! values are put together again when the rest of their topics look alike.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem;

use hashbrown::HashMap;

use crate::column::MAX_VALUES;
use crate::evidence::Evidence;
use crate::row::{Frame, Row};

/// A level with more kinds of continuation than this is open.
const MAX_BRANCHES: usize = 256;
/// Up to this many first levels are each a domain, however alike they are.
const MAX_DOMAINS: usize = 100;
/// So few words that each is taken to mean something.
const FEW_WORDS: usize = 4;

struct Branch<'a> {
    evidence: Evidence<'a>,
    /// Positions among the groups.
    members: Vec<usize>,
}

/// One row for each template, by frame.
pub(crate) fn fold(rows: impl Iterator<Item = Row>) -> Vec<Vec<Row>> {
    let mut frames = BTreeMap::<Frame, Vec<Row>>::new();
    rows.for_each(|row| frames.entry(row.frame()).or_default().push(row));
    Vec::from_iter(frames.into_values().map(|rows| {
        let (mut pending, mut folded) = (vec![(0, rows)], Vec::new());
        while let Some((at, rows)) = pending.pop() {
            if rows.len() > 1 && at < rows[0].columns.len() {
                pending.extend(part(rows, at).into_iter().map(|rows| (at + 1, rows)));
            } else {
                folded.extend(rows.into_iter().reduce(|mut all, row| {
                    all.absorb(row);
                    all
                }));
            }
        }
        folded
    }))
}

fn part(rows: Vec<Row>, at: usize) -> Vec<Vec<Row>> {
    let mut groups = by_value(rows, at);
    if groups.len() == 1 || at == 0 && groups.len() <= MAX_DOMAINS {
        return groups;
    }
    let branches = branches(&groups, at).unwrap_or_else(|| vec![(0..groups.len()).collect()]);
    let gather = |members: Vec<usize>| {
        Vec::from_iter(
            members
                .into_iter()
                .flat_map(|it| mem::take(&mut groups[it])),
        )
    };
    branches.into_iter().map(gather).collect()
}

/// Rows that share a word go together, and so do all that are open. The busiest come first.
fn by_value(rows: Vec<Row>, at: usize) -> Vec<Vec<Row>> {
    let (mut owners, mut parents) = (HashMap::new(), Vec::from_iter(0..rows.len()));
    for (own, row) in rows.iter().enumerate() {
        let column = &row.columns[at];
        let words = column.words.iter().map(|word| Some(&*word.0));
        for word in words.chain(column.is_open().then_some(None)) {
            let first = *owners.entry(word).or_insert(own);
            let (a, b) = (root(&mut parents, first), root(&mut parents, own));
            parents[a.max(b)] = a.min(b);
        }
    }
    drop(owners);
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (own, row) in rows.into_iter().enumerate() {
        groups.entry(root(&mut parents, own)).or_default().push(row);
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_cached_key(|rows| Reverse(rows.iter().map(Row::count).sum::<u64>()));
    groups
}

fn root(parents: &mut [usize], mut at: usize) -> usize {
    while parents[at] != at {
        parents[at] = parents[parents[at]];
        at = parents[at];
    }
    at
}

/// The groups that belong together, or `None` if there are too many kinds.
fn branches(groups: &[Vec<Row>], at: usize) -> Option<Vec<Vec<usize>>> {
    let model = &groups[0][0];
    let is_vocabulary =
        |level| model.is_root(level) || model.version.is_none() && groups.len() <= FEW_WORDS;
    let mut branches = Vec::<Branch<'_>>::new();
    for (own, rows) in groups.iter().enumerate() {
        let new = Branch {
            evidence: Evidence::of(rows, at),
            members: vec![own],
        };
        let is_alike = |it: &Branch<'_>| {
            !it.evidence.contrasts(&new.evidence, is_vocabulary)
                && !it.evidence.differs(&new.evidence)
        };
        match branches.iter().position(is_alike) {
            Some(found) => branches[found].absorb(new),
            None if branches.len() == MAX_BRANCHES => return None,
            None => branches.push(new),
        }
    }
    // Open branches could not be told apart at this level, so a later one must do it.
    let (open, listed): (Vec<_>, Vec<_>) = branches.into_iter().partition(|it| {
        let is_open = |&group: &usize| groups[group][0].columns[at].is_open();
        it.members.len() > MAX_VALUES || it.members.iter().any(is_open)
    });
    let open = Vec::from_iter(open.into_iter().flat_map(|it| it.members));
    let all = listed.into_iter().map(|it| it.members).chain([open]);
    Some(all.filter(|members| !members.is_empty()).collect())
}

impl Branch<'_> {
    fn absorb(&mut self, other: Self) {
        self.evidence.absorb(other.evidence);
        self.members.extend(other.members);
    }
}
