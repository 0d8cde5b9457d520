//! The events that a filter may match, found without trying them all.

use std::collections::BTreeMap;
use std::ops::Bound;

use topicmesh_catalog::Definition;
use topicmesh_topic::{Filter, Level};

pub(crate) struct Postings<'a> {
    events: &'a [Definition],
    levels: Vec<Place<'a>>,
}

/// The events that reach one position.
#[derive(Default)]
struct Place<'a> {
    by_value: BTreeMap<&'a str, Vec<usize>>,
    open: Vec<usize>,
}

impl<'a> Postings<'a> {
    pub fn new(events: &'a [Definition]) -> Self {
        let depth = events.iter().map(|it| it.slots.len()).max().unwrap_or(0);
        let mut levels = Vec::from_iter((0..depth).map(|_| Place::default()));
        for (event, definition) in events.iter().enumerate() {
            for (at, place) in levels.iter_mut().enumerate().take(definition.slots.len()) {
                let values = definition.values_at(at);
                place.open.extend(values.is_none().then_some(event));
                for value in values.into_iter().flatten() {
                    place.by_value.entry(value).or_default().push(event);
                }
            }
        }
        Self { events, levels }
    }

    /// Their positions, of which some may repeat. Only those that its rarest level allows are tried.
    pub fn matching(&self, filter: &[Level<'_>]) -> Vec<usize> {
        let choices = filter.iter().zip(&self.levels);
        let rarest = choices
            .filter_map(|(&level, place)| place.allowed_by(level))
            .min_by_key(|lists| lists.iter().map(|it| it.len()).sum::<usize>());
        let mut found = rarest.map_or_else(|| (0..self.events.len()).collect(), |it| it.concat());
        found.retain(|&at| self.events[at].may_match(filter.iter().copied()));
        found
    }
}

impl Place<'_> {
    fn allowed_by(&self, level: Level<'_>) -> Option<Vec<&[usize]>> {
        let (Level::Literal(text) | Level::Prefix(text)) = level else {
            return None;
        };
        let is_prefix = matches!(level, Level::Prefix(_));
        let from = (Bound::Included(text), Bound::Unbounded);
        let listed = (self.by_value.range::<str, _>(from))
            .take_while(|it| *it.0 == text || is_prefix && it.0.starts_with(text));
        Some(listed.map(|it| &it.1[..]).chain([&self.open[..]]).collect())
    }
}

/// A filter's levels, where a client's own name may be anything.
pub(crate) fn levels_of<'a>(filter: &'a Filter<'_>) -> Vec<Level<'a>> {
    let widen = |level| match level {
        Level::Literal(text) if topicmesh_resource::Variable::named(text).is_some() => Level::Any,
        level => level,
    };
    filter.levels().map(widen).collect()
}
