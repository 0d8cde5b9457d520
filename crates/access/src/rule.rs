//! One rule of a profile, applied to topics and to filters.

use topicmesh_resource::{Rule, Stance, Template};
use topicmesh_topic::{Filter, Level, Topic};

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
        let (is_barring, blocks) = (rule.default == Stance::Allow, rule.exceptions.chunks(WIDTH));
        Self {
            is_barring,
            exceptions: rule.exceptions.clone(),
            matchers: blocks
                .map(|block| Matcher::new(block, is_barring))
                .collect(),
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
        self.find(|matcher| matcher.find(topic, names)).is_some() != self.is_barring
    }

    pub fn decider(&self, topic: Topic<'_>, names: Names<'_>) -> Decider<'_> {
        self.find(|matcher| matcher.find(topic, names))
    }

    pub fn judge(&self, filter: &Filter<'_>, names: Names<'_>) -> Result<Reach, Decider<'_>> {
        let asked: Vec<_> = filter.levels().collect();
        let within = |asked: &[Level<'_>]| self.find(|matcher| matcher.find_around(asked, names));
        let overlaps = |matcher: &Matcher| matcher.may_overlap(&asked, names);
        match (self.is_barring, within(&asked), &asked[..]) {
            (true, barring @ Some(_), _) => Err(barring),
            (true, None, _) if self.matchers.iter().any(overlaps) => Ok(Reach::Part),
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
    fn find(&self, search: impl Fn(&Matcher) -> Option<usize>) -> Decider<'_> {
        let mut blocks = self.matchers.iter().enumerate();
        blocks.find_map(|(block, matcher)| Some(&self.exceptions[block * WIDTH + search(matcher)?]))
    }
}
