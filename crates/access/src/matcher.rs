//! Matching a topic against many templates at once.
//!
//! Each template is a bit. Every level of the topic clears the bits of those that it does not fit,
//! with at most one lookup for literals, so there is no backtracking and a hundred templates cost
//! little more than one.

use hashbrown::HashMap;
use topicmesh_resource::{Template, Variable};
use topicmesh_topic::{Level, Topic};

use crate::names::Names;

type Mask = u128;

/// As many templates as one [`Matcher`] takes.
pub const WIDTH: usize = Mask::BITS as usize;

pub struct Matcher {
    steps: Vec<Step>,
}

/// What the templates ask of the level at one depth.
#[derive(Default)]
struct Step {
    /// `>`
    rest: Mask,
    /// `*`
    any: Mask,
    variables: [Mask; 2],
    literal: Mask,
    literals: HashMap<Box<[u8]>, Mask>,
    prefixed: Mask,
    prefixes: HashMap<Box<[u8]>, Mask>,
    /// In rising order.
    prefix_lengths: Vec<usize>,
    /// Those that have no further level.
    last: Mask,
}

impl Matcher {
    pub fn new(templates: &[Template]) -> Self {
        let mut steps = Vec::<Step>::new();
        for (position, template) in templates.iter().enumerate() {
            let levels: Vec<_> = template.filter().levels().collect();
            let (fixed, bit) = (
                levels.strip_suffix(&[Level::Any, Level::Rest]),
                1 << position,
            );
            let last = fixed.map_or(levels.len() - 1, <[_]>::len);
            steps.resize_with(steps.len().max(last + 1), Step::default);
            for (step, &level) in steps.iter_mut().zip(fixed.unwrap_or(&levels)) {
                step.add(level, bit);
            }
            match fixed {
                Some(_) => steps[last].rest |= bit,
                None => steps[last].last |= bit,
            }
        }
        Self { steps }
    }

    /// The position of a template that matches. With `is_barring`, a variable that stands for
    /// nothing matches all that follows it.
    #[inline]
    pub fn find(&self, topic: Topic<'_>, names: Names<'_>, is_barring: bool) -> Option<usize> {
        let (mut unread, mut alive) = (topic.as_str().as_bytes(), Mask::MAX);
        let mut wild = if topic.is_reserved() { 0 } else { Mask::MAX };
        let first = |mask: Mask| (mask != 0).then(|| mask.trailing_zeros() as usize);
        for (depth, step) in self.steps.iter().enumerate() {
            if let found @ Some(_) = first(alive & wild & step.rest) {
                return found;
            }
            let end = unread.iter().position(|&byte| byte == b'/');
            let level = &unread[..end.unwrap_or(unread.len())];
            let mut fitting = wild & step.any | step.labelled(level, alive);
            for variable in [Variable::User, Variable::ClientId] {
                let asking = alive & step.variables[variable as usize];
                match (asking != 0).then(|| names.get(variable, depth)) {
                    Some(Some(name)) if name.as_bytes() == level => fitting |= asking,
                    Some(None) if is_barring => return first(asking),
                    _ => {}
                }
            }
            alive &= fitting;
            match end {
                Some(end) if alive != 0 => (unread, wild) = (&unread[end + 1..], Mask::MAX),
                _ => return first(alive & step.last),
            }
        }
        None
    }
}

impl Step {
    fn add(&mut self, level: Level<'_>, bit: Mask) {
        match level {
            Level::Literal(text) if let Some(variable) = Variable::named(text) => {
                self.variables[variable as usize] |= bit;
            }
            Level::Literal(text) => {
                self.literal |= bit;
                *self.literals.entry(text.as_bytes().into()).or_default() |= bit;
            }
            Level::Prefix(text) => {
                self.prefixed |= bit;
                *self.prefixes.entry(text.as_bytes().into()).or_default() |= bit;
                if let Err(at) = self.prefix_lengths.binary_search(&text.len()) {
                    self.prefix_lengths.insert(at, text.len());
                }
            }
            Level::Any => self.any |= bit,
            Level::Rest => unreachable!("native syntax has it only as part of `>`"),
        }
    }

    /// Those whose literal or prefix fits `level`. Nothing is looked up unless one is `alive`.
    #[inline]
    fn labelled(&self, level: &[u8], alive: Mask) -> Mask {
        let mut fitting = 0;
        if alive & self.literal != 0 {
            fitting = self.literals.get(level).copied().unwrap_or(0);
        }
        if alive & self.prefixed != 0 {
            let prefixes = self
                .prefix_lengths
                .iter()
                .map_while(|&length| level.get(..length));
            for prefix in prefixes {
                fitting |= self.prefixes.get(prefix).copied().unwrap_or(0);
            }
        }
        fitting
    }
}
