//! Matching a topic or a filter against many templates at once.
//!
//! Each template is a bit. Every level of the topic clears the bits of those that it does not fit,
//! with at most one lookup for literals, so there is no backtracking and a hundred templates cost
//! little more than one.

use topicmesh_resource::{Template, Variable};
use topicmesh_topic::{Level, Topic, is_reserved};

use crate::labels::{Label, Labels};
use crate::names::Names;

type Mask = u128;

/// As many templates as one [`Matcher`] takes.
pub const WIDTH: usize = Mask::BITS as usize;

pub struct Matcher {
    steps: Vec<Step>,
    all: Mask,
    /// Whether a variable that stands for nothing matches all that follows it, or else nothing.
    is_barring: bool,
}

/// What the templates ask of the level at one depth.
#[derive(Default)]
struct Step {
    /// `>`
    rest: Mask,
    /// `*`
    any: Mask,
    variables: Vec<(Variable, Mask)>,
    literal: Mask,
    literals: Labels<Mask>,
    prefixed: Mask,
    prefixes: Labels<Mask>,
    /// In rising order.
    prefix_lengths: Vec<usize>,
    /// Those that have no further level.
    last: Mask,
}

impl Matcher {
    pub fn new(templates: &[Template], is_barring: bool) -> Self {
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
        let all = Mask::MAX >> (WIDTH - templates.len());
        Self {
            steps,
            all,
            is_barring,
        }
    }

    /// The position of a template that matches a topic.
    #[inline]
    pub fn find(&self, topic: Topic<'_>, names: Names<'_>) -> Option<usize> {
        let (mut unread, mut alive) = (topic.as_str().as_bytes(), self.all);
        let mut wild = if topic.is_reserved() { 0 } else { Mask::MAX };
        for (depth, step) in self.steps.iter().enumerate() {
            let settled = alive & (wild & step.rest | self.void(step, depth, alive, names));
            if settled != 0 {
                return first(settled);
            }
            let level = Label::first(unread);
            alive &= wild & step.any | step.spelling(level, depth, alive, names);
            match unread.get(level.bytes.len() + 1..) {
                Some(rest) if alive != 0 => (unread, wild) = (rest, Mask::MAX),
                _ => return first(alive & step.last),
            }
        }
        None
    }

    /// The position of a template that matches every topic of a filter.
    pub fn find_around(&self, filter: &[Level<'_>], names: Names<'_>) -> Option<usize> {
        self.follow(filter, names, false)
    }

    /// Whether a template may match some topic of a filter. If not, surely none does.
    pub fn may_overlap(&self, filter: &[Level<'_>], names: Names<'_>) -> bool {
        self.follow(filter, names, true).is_some()
    }

    /// With `is_lenient`, a wildcard of the filter fits whatever a template has in its place.
    fn follow(&self, filter: &[Level<'_>], names: Names<'_>, is_lenient: bool) -> Option<usize> {
        let (mut alive, mut ended) = (self.all, 0);
        for (depth, &level) in filter.iter().enumerate() {
            if level == Level::Rest {
                return first(alive | ended).filter(|_| is_lenient);
            }
            let step = self.steps.get(depth)?;
            let is_hidden = matches!(level, Level::Literal(it) | Level::Prefix(it) if depth == 0 && is_reserved(it));
            let wild = if is_hidden { 0 } else { Mask::MAX };
            let settled = alive & (wild & step.rest | self.void(step, depth, alive, names));
            if settled != 0 {
                return first(settled);
            }
            alive &= wild & step.any
                | match level {
                    Level::Literal(text) => {
                        step.spelling(Label::first(text.as_bytes()), depth, alive, names)
                    }
                    _ if is_lenient => !step.rest,
                    Level::Prefix(text) => step.prefixing(Label::first(text.as_bytes()), alive),
                    Level::Any | Level::Rest => 0,
                };
            (alive, ended) = (alive & !step.last, alive & step.last);
        }
        first(ended)
    }

    /// The barring templates whose variable at this step stands for nothing.
    #[inline]
    fn void(&self, step: &Step, depth: usize, alive: Mask, names: Names<'_>) -> Mask {
        let asking = step.variables_asked(alive).filter(|_| self.is_barring);
        asking
            .filter(|&(variable, _)| names.get(variable, depth).is_none())
            .fold(0, |all, (_, mask)| all | mask)
    }
}

#[inline]
fn first(mask: Mask) -> Option<usize> {
    (mask != 0).then(|| mask.trailing_zeros() as usize)
}

impl Step {
    fn add(&mut self, level: Level<'_>, bit: Mask) {
        match level {
            Level::Literal(text) if let Some(variable) = Variable::named(text) => {
                match self.variables.iter_mut().find(|known| known.0 == variable) {
                    Some((_, mask)) => *mask |= bit,
                    None => self.variables.push((variable, bit)),
                }
            }
            Level::Literal(text) => {
                self.literal |= bit;
                *self.literals.entry(Label::first(text.as_bytes())) |= bit;
            }
            Level::Prefix(text) => {
                self.prefixed |= bit;
                *self.prefixes.entry(Label::first(text.as_bytes())) |= bit;
                if let Err(at) = self.prefix_lengths.binary_search(&text.len()) {
                    self.prefix_lengths.insert(at, text.len());
                }
            }
            Level::Any => self.any |= bit,
            Level::Rest => unreachable!("native syntax has it only as part of `>`"),
        }
    }

    /// Those whose literal, prefix or variable fits `level`. Nothing is looked up for the dead.
    #[inline]
    fn spelling(&self, level: Label<'_>, depth: usize, alive: Mask, names: Names<'_>) -> Mask {
        let mut fitting = self.prefixing(level, alive);
        if alive & self.literal != 0 {
            fitting |= self.literals.get(level);
        }
        for (variable, mask) in self.variables_asked(alive) {
            if names
                .get(variable, depth)
                .is_some_and(|name| name.as_bytes() == level.bytes)
            {
                fitting |= mask;
            }
        }
        fitting
    }

    #[inline]
    fn prefixing(&self, level: Label<'_>, alive: Mask) -> Mask {
        if alive & self.prefixed == 0 {
            return 0;
        }
        let lengths = self
            .prefix_lengths
            .iter()
            .take_while(|&&length| length <= level.bytes.len());
        lengths.fold(0, |all, &length| {
            all | self.prefixes.get(level.prefix(length))
        })
    }

    #[inline]
    fn variables_asked(&self, alive: Mask) -> impl Iterator<Item = (Variable, Mask)> {
        self.variables
            .iter()
            .copied()
            .filter(move |&(_, mask)| alive & mask != 0)
    }
}
