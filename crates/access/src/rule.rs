//! One rule of a profile, applied to topics and to filters.

use topicmesh_resource::{Rule, Stance, Template};
use topicmesh_topic::{Filter, Level, Topic, algebra};

use crate::matcher::{Matcher, WIDTH};
use crate::names::Names;

pub struct TopicRule {
    /// Whether its exceptions bar, because its default allows.
    is_barring: bool,
    exceptions: Vec<Template>,
    matchers: Vec<Matcher>,
}

/// How much of what a subscription matches may be received.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// All of it.
    Whole,
    /// Some topics must be withheld.
    Part,
}

/// What decided: an exception, or else the default.
pub type Decider<'a> = Option<&'a Template>;

impl TopicRule {
    pub fn new(rule: &Rule<Template>) -> Self {
        Self {
            is_barring: rule.default == Stance::Allow,
            exceptions: rule.exceptions.clone(),
            matchers: rule.exceptions.chunks(WIDTH).map(Matcher::new).collect(),
        }
    }

    pub fn allows_everything(&self) -> bool {
        self.is_barring && self.exceptions.is_empty()
    }

    /// Whether an exception is a lone wildcard.
    pub fn has_catch_all(&self) -> bool {
        self.exceptions
            .iter()
            .any(|it| matches!(it.filter().as_str(), "*" | ">"))
    }

    #[inline]
    pub fn allows(&self, topic: Topic<'_>, names: Names<'_>) -> bool {
        self.find(topic, names).is_some() != self.is_barring
    }

    pub fn decider(&self, topic: Topic<'_>, names: Names<'_>) -> Decider<'_> {
        self.find(topic, names).map(|at| &self.exceptions[at])
    }

    pub fn judge(&self, filter: &Filter<'_>, names: Names<'_>) -> Result<Reach, Decider<'_>> {
        let asked: Vec<_> = filter.levels().collect();
        let within = |asked: &[Level<'_>]| {
            let mut exceptions = self.exceptions.iter();
            exceptions.find(|it| algebra::contains(self.levels(it, names), asked.iter().copied()))
        };
        let overlaps = |it| algebra::overlaps(self.levels(it, names), asked.iter().copied());
        match (self.is_barring, within(&asked), &asked[..]) {
            (true, barring @ Some(_), _) => Err(barring),
            (true, None, _) if self.exceptions.iter().any(overlaps) => Ok(Reach::Part),
            (true, None, _) | (false, Some(_), _) => Ok(Reach::Whole),
            // MQTT clients cannot write `>`, and their `#` matches the parent topic too.
            (false, None, [fixed @ .., Level::Rest]) => {
                let below = [fixed, &[Level::Any, Level::Rest]].concat();
                within(&below).map(|_| Reach::Part).ok_or(None)
            }
            (false, None, _) => Err(None),
        }
    }

    #[inline]
    fn find(&self, topic: Topic<'_>, names: Names<'_>) -> Option<usize> {
        self.matchers
            .iter()
            .enumerate()
            .find_map(|(block, matcher)| {
                Some(block * WIDTH + matcher.find(topic, names, self.is_barring)?)
            })
    }

    /// An exception for one client. From a variable that stands for nothing, it bars everything
    /// or allows nothing.
    fn levels<'a>(
        &self,
        exception: &'a Template,
        names: Names<'a>,
    ) -> impl Iterator<Item = Level<'a>> {
        const NO_LEVEL: Level<'_> = Level::Literal("/");
        let void = if self.is_barring {
            Level::Rest
        } else {
            NO_LEVEL
        };
        names
            .fill(exception)
            .map(move |level| level.unwrap_or(void))
    }
}
