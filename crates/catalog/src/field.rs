//! A field of an event's topic, and the values that it takes.

use std::fmt;
use std::sync::Arc;

use hashbrown::HashSet;
use topicmesh_resource::{LevelKind, LevelType};

use crate::pattern::Matcher;

/// Up to this many values are searched in turn, which is quicker than hashing.
const FEW_VALUES: usize = 8;
/// How many values a message lists.
const SHOWN_VALUES: usize = 12;

/// A named place in a template.
#[derive(Clone, Debug)]
pub struct Field {
    /// Its name.
    pub name: Box<str>,
    /// Its rules, with what it inherits from its domain and the root schema.
    pub rules: LevelType,
    /// The position of the level that it is in.
    pub level: usize,
    pub(crate) pattern: Option<Arc<Matcher>>,
    many_values: HashSet<Box<str>>,
}

/// The rule that a value breaks.
#[derive(Clone, Copy)]
enum Broken {
    Empty,
    Values,
    Length,
    Kind,
    Range,
    Pattern,
}

impl Field {
    pub(crate) fn new(
        name: &str,
        level: usize,
        rules: LevelType,
        pattern: Option<Arc<Matcher>>,
    ) -> Self {
        let many = rules
            .values
            .iter()
            .filter(|_| rules.values.len() > FEW_VALUES);
        Self {
            name: name.into(),
            level,
            pattern,
            many_values: many.map(|it| it.as_str().into()).collect(),
            rules,
        }
    }

    /// Whether it takes a value, which must be within one level.
    #[inline]
    pub fn takes(&self, value: &str) -> bool {
        self.broken_by(value).is_none()
    }

    /// Whether it takes every value that is not empty.
    pub fn is_open(&self) -> bool {
        let LevelType {
            kind,
            values,
            pattern,
            min_length,
            max_length,
            ..
        } = &self.rules;
        *kind == LevelKind::Text
            && values.is_empty()
            && pattern.is_none()
            && min_length.or(*max_length).is_none()
    }

    /// Whether it may take a value that starts so. A pattern is assumed to allow one.
    pub fn may_start_with(&self, prefix: &str) -> bool {
        let rules = &self.rules;
        if !rules.values.is_empty() {
            return rules.values.iter().any(|value| value.starts_with(prefix));
        }
        rules
            .max_length
            .is_none_or(|most| prefix.chars().count() <= most.into())
            && match rules.kind {
                LevelKind::Text => true,
                LevelKind::Uuid => prefix.len() <= UUID_SHAPE.len() && starts_uuid(prefix),
                kind => is_number(&format!("{prefix}0"), kind),
            }
    }

    /// Why it does not take a value, if it does not, as in "is not one of beer, scotch".
    pub fn objection(&self, value: &str) -> Option<impl fmt::Display> {
        let (broken, rules) = (self.broken_by(value)?, &self.rules);
        Some(fmt::from_fn(move |f| match broken {
            Broken::Empty => f.write_str("is empty"),
            Broken::Values if rules.values.len() > SHOWN_VALUES => {
                write!(f, "is not one of its {} values", rules.values.len())
            }
            Broken::Values => write!(f, "is not one of {}", rules.values.join(", ")),
            Broken::Length => match (rules.min_length, rules.max_length) {
                (Some(least), Some(most)) => {
                    write!(f, "does not have {least} to {most} characters")
                }
                (_, Some(most)) => write!(f, "has more than {most} characters"),
                (least, None) => write!(f, "has fewer than {} characters", least.unwrap_or(1)),
            },
            Broken::Kind => write!(f, "is not of the type {}", rules.kind),
            Broken::Range => match self.range() {
                (least, f64::INFINITY) => write!(f, "is below {least}"),
                (f64::NEG_INFINITY, most) => write!(f, "is above {most}"),
                (least, most) => write!(f, "is not from {least} to {most}"),
            },
            Broken::Pattern => write!(
                f,
                "does not match {}",
                rules.pattern.as_ref().map_or("", |it| it.as_str())
            ),
        }))
    }

    /// The least and the greatest number that it takes.
    pub fn range(&self) -> (f64, f64) {
        let widest = match self.rules.kind {
            LevelKind::Latitude => 90.0,
            LevelKind::Longitude => 180.0,
            _ => f64::INFINITY,
        };
        (
            self.rules.minimum.map_or(-widest, |it| it.max(-widest)),
            self.rules.maximum.map_or(widest, |it| it.min(widest)),
        )
    }

    #[inline]
    fn broken_by(&self, value: &str) -> Option<Broken> {
        let rules = &self.rules;
        let is_listed = || match rules.values.len() {
            0 => true,
            1..=FEW_VALUES => rules.values.iter().any(|it| is_same(it, value)),
            _ => self.many_values.contains(value),
        };
        // Characters are counted only when the bytes leave it open.
        let length = || value.chars().count();
        Some(if value.is_empty() {
            Broken::Empty
        } else if !is_listed() {
            Broken::Values
        } else if rules
            .max_length
            .map(usize::from)
            .is_some_and(|most| value.len() > most && length() > most)
            || rules
                .min_length
                .is_some_and(|least| length() < least.into())
        {
            Broken::Length
        } else if let Some(broken) = (rules.kind != LevelKind::Text)
            .then(|| self.kind_broken_by(value))
            .flatten()
        {
            broken
        } else if self.pattern.as_ref().is_some_and(|it| !it.matches(value)) {
            Broken::Pattern
        } else {
            return None;
        })
    }

    fn kind_broken_by(&self, value: &str) -> Option<Broken> {
        match (self.rules.kind, self.range()) {
            (kind, _) if !is_of_kind(value, kind) => Some(Broken::Kind),
            (_, (f64::NEG_INFINITY, f64::INFINITY)) => None,
            (_, (least, most)) => (!value.parse().is_ok_and(|it| (least..=most).contains(&it)))
                .then_some(Broken::Range),
        }
    }
}

/// Whether a value is spelled as a kind asks, whatever its range.
#[inline]
pub fn is_of_kind(value: &str, kind: LevelKind) -> bool {
    match kind {
        LevelKind::Text => true,
        LevelKind::Uuid => value.len() == UUID_SHAPE.len() && starts_uuid(value),
        _ => is_number(value, kind),
    }
}

const UUID_SHAPE: &[u8] = b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

/// Levels are short, so a loop that ends at the first difference beats a call to `memcmp`.
#[inline]
pub(crate) fn is_same(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.bytes().zip(b.bytes()).all(|(a, b)| a == b)
}

fn starts_uuid(text: &str) -> bool {
    text.bytes().zip(UUID_SHAPE).all(|(byte, &shape)| {
        if shape == b'-' {
            byte == b'-'
        } else {
            byte.is_ascii_hexdigit()
        }
    })
}

/// Only plain decimals count, since subscriptions match numbers as text.
#[inline]
fn is_number(text: &str, kind: LevelKind) -> bool {
    let unsigned = text
        .as_bytes()
        .strip_prefix(b"-")
        .unwrap_or(text.as_bytes());
    let whole = unsigned.iter().take_while(|it| it.is_ascii_digit()).count();
    whole > 0
        && match &unsigned[whole..] {
            [] => true,
            [b'.', fraction @ ..] => {
                kind != LevelKind::Integer
                    && !fraction.is_empty()
                    && fraction.iter().all(u8::is_ascii_digit)
            }
            _ => false,
        }
}
