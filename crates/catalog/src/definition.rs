//! An event with its fields' rules resolved, and the set of topics that it stands for.

use std::sync::Arc;

use hashbrown::HashMap;
use topicmesh_resource::{
    Domain, Event, EventState, LevelType, Part, Pattern, Piece, Resource, Root,
};
use topicmesh_topic::Level;

use crate::field::Field;
use crate::flaw::Flaw;
use crate::judgement::Publisher;
use crate::occurrence::Form;
use crate::pattern::Matcher;
use crate::payload::Schema;

/// An event, ready to be matched.
#[derive(Debug)]
pub struct Definition {
    /// As it was declared.
    pub event: Event,
    /// Its name, with `@` and its version unless that is the first.
    pub key: String,
    /// The position of its domain in the catalog, unless that is missing.
    pub domain: Option<usize>,
    /// Its levels.
    pub slots: Vec<Slot>,
    /// Its fields, in the template's order.
    pub fields: Vec<Field>,
    /// The number of its template among all that the broker has known.
    pub(crate) layout: u32,
    pub(crate) form: Form,
    pub(crate) schema: Option<Arc<Schema>>,
    /// Whether any message with one of its topics passes.
    pub(crate) is_plain: bool,
}

/// One level of a template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Slot {
    /// Exactly this.
    Literal(Box<str>),
    /// The field at this position.
    Field(usize),
    /// Text and fields, as the template has them.
    Mixed(Box<str>),
}

/// What many events have in common, so that it is compiled once.
#[derive(Default)]
pub(crate) struct Compiled {
    patterns: HashMap<Pattern, Result<Arc<Matcher>, String>>,
    pub schemas: HashMap<String, Result<Arc<Schema>, String>>,
}

/// What an event inherits from.
pub(crate) struct Heritage<'a> {
    pub root: &'a Root,
    pub scheme: &'a [Part],
    pub domain: Option<(usize, &'a Domain)>,
}

impl Definition {
    pub(crate) fn new(
        event: Event,
        layout: u32,
        heritage: &Heritage<'_>,
        compiled: &mut Compiled,
        flaws: &mut Vec<Flaw>,
    ) -> Self {
        let (mut slots, mut fields) = (Vec::new(), Vec::new());
        for (at, level) in event.topic.levels().enumerate() {
            let is_whole = Piece::all_of(level).count() == 1;
            slots.push(match level.contains('{') {
                false => Slot::Literal(level.into()),
                true if is_whole => Slot::Field(fields.len()),
                true => Slot::Mixed(level.into()),
            });
            for piece in Piece::all_of(level) {
                let Piece::Field(name) = piece else { continue };
                let rules = heritage.rules_of(&event, name, is_whole.then_some(at));
                let pattern = rules
                    .pattern
                    .as_ref()
                    .map(|it| compiled.pattern(it))
                    .transpose()
                    .unwrap_or_else(|why| {
                        flaws.push(Flaw::new(
                            "bad-pattern",
                            &event,
                            "levels",
                            format!("the pattern of {{{name}}} cannot be used: {why}"),
                            "simplify it",
                        ));
                        None
                    });
                fields.push(Field::new(name, at, rules, pattern));
            }
        }
        let schema = event.json_schema().map(|text| {
            compiled
                .schemas
                .entry_ref(text)
                .or_insert_with(|| Schema::compile(text).map(Arc::new))
                .clone()
        });
        let schema = schema.transpose().unwrap_or_else(|why| {
            let fix = "mend it, with all that it refers to inside it; for another language, set `schema_format`";
            flaws.push(Flaw::new("bad-schema", &event, "schema", format!("its JSON Schema cannot be used: {why}"), fix));
            None
        });
        let is_plain = schema.is_none()
            && event.state != EventState::Retired
            && fields
                .iter()
                .all(|it| Publisher::default().name_for(it).is_none());
        Self {
            is_plain,
            key: Resource::name(&event),
            form: Form::of(&event.layout()),
            domain: heritage.domain.map(|it| it.0),
            event,
            slots,
            fields,
            layout,
            schema,
        }
    }

    /// Whether it may no longer be published.
    #[inline]
    pub fn is_retired(&self) -> bool {
        self.event.state == EventState::Retired
    }

    /// The field with this name.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| *field.name == *name)
    }

    /// All that the level at a position can be, if that is a list.
    pub fn values_at(&self, at: usize) -> Option<Vec<&str>> {
        match &self.slots[at] {
            Slot::Literal(text) => Some(vec![text]),
            &Slot::Field(field) => Some(&self.fields[field].rules.values)
                .filter(|it| !it.is_empty())
                .map(|it| it.iter().map(String::as_str).collect()),
            Slot::Mixed(_) => None,
        }
    }

    /// How many levels its root has: those up to its version, while they are literal or enumerated.
    pub fn root_length(&self) -> usize {
        let end = self
            .event
            .version_level()
            .map_or(self.slots.len(), |at| at + 1);
        (0..end)
            .take_while(|&at| self.values_at(at).is_some())
            .count()
    }

    /// Its catalog entries: its root, for each choice of values. There may be very many.
    pub fn entries(&self) -> impl Iterator<Item = String> {
        let choices = Vec::from_iter((0..self.root_length()).filter_map(|at| self.values_at(at)));
        let count = choices
            .iter()
            .fold(1_usize, |count, it| count.saturating_mul(it.len()));
        (0..count).map(move |mut number| {
            let mut levels = Vec::from_iter(choices.iter().rev().map(|values| {
                let value = values[number % values.len()];
                number /= values.len();
                value
            }));
            levels.reverse();
            levels.join("/")
        })
    }

    /// Whether the level at a position can be this text.
    #[inline]
    pub fn takes_at(&self, at: usize, text: &str) -> bool {
        match &self.slots[at] {
            Slot::Literal(own) => **own == *text,
            &Slot::Field(field) => self.fields[field].takes(text),
            Slot::Mixed(level) => {
                let mut are_taken = true;
                Piece::read(level, text, &mut |name, value| {
                    are_taken &= self.field(name).is_some_and(|it| it.takes(value))
                }) && are_taken
            }
        }
    }

    /// Whether the level at a position may be matched by one of a filter's.
    pub fn may_be_at(&self, at: usize, level: Level<'_>) -> bool {
        match (level, &self.slots[at]) {
            (Level::Any | Level::Rest, _) => true,
            (Level::Literal(text), _) => self.takes_at(at, text),
            (Level::Prefix(prefix), Slot::Literal(own)) => own.starts_with(prefix),
            (Level::Prefix(prefix), &Slot::Field(field)) => {
                self.fields[field].may_start_with(prefix)
            }
            (Level::Prefix(prefix), Slot::Mixed(own)) => {
                let lead = leading_text(own);
                lead.starts_with(prefix) || prefix.starts_with(lead)
            }
        }
    }

    /// Whether a filter, given as its levels, may match one of its topics. A no is certain.
    pub fn may_match<'a>(&self, filter: impl Iterator<Item = Level<'a>>) -> bool {
        self.meets(filter, |at, level| self.may_be_at(at, level))
    }

    /// Whether a filter, given as its levels, matches all of its topics.
    pub fn is_within<'a>(&self, filter: impl Iterator<Item = Level<'a>>) -> bool {
        self.meets(filter, |at, level| {
            match (level, self.values_at(at), &self.slots[at]) {
                (Level::Any | Level::Rest, ..) => true,
                (Level::Literal(text), Some(values), _) => values.iter().all(|it| *it == text),
                (Level::Prefix(prefix), Some(values), _) => {
                    values.iter().all(|it| it.starts_with(prefix))
                }
                (Level::Prefix(prefix), None, Slot::Mixed(own)) => {
                    leading_text(own).starts_with(prefix)
                }
                _ => false,
            }
        })
    }

    fn meets<'a>(
        &self,
        mut filter: impl Iterator<Item = Level<'a>>,
        test: impl Fn(usize, Level<'a>) -> bool,
    ) -> bool {
        for at in 0..self.slots.len() {
            match filter.next() {
                Some(Level::Rest) => return true,
                Some(level) if test(at, level) => {}
                _ => return false,
            }
        }
        matches!(filter.next(), None | Some(Level::Rest))
    }
}

impl Heritage<'_> {
    /// `level` is the field's position, if it fills a level.
    fn rules_of(&self, event: &Event, name: &str, level: Option<usize>) -> LevelType {
        let tables = [&event.levels]
            .into_iter()
            .chain(self.domain.map(|it| &it.1.levels))
            .chain([&self.root.levels]);
        let mut rules = tables
            .into_iter()
            .find_map(|it| it.get(name))
            .cloned()
            .unwrap_or_else(|| LevelType {
                values: Vec::from_iter(
                    event
                        .major()
                        .filter(|_| name == "version")
                        .map(|major| format!("v{major}")),
                ),
                ..LevelType::default()
            });
        if let Some(most) = level.and_then(|at| part_at(self.scheme, at)?.max_length) {
            rules.max_length = Some(rules.max_length.map_or(most, |own| own.min(most)));
        }
        rules
    }
}

impl Compiled {
    fn pattern(&mut self, pattern: &Pattern) -> Result<Arc<Matcher>, String> {
        let compile = || Matcher::new(pattern.as_str()).map(Arc::new);
        self.patterns
            .entry(pattern.clone())
            .or_insert_with(compile)
            .clone()
    }
}

/// The part of a scheme that a level is, as far as positions tell.
pub fn part_at(scheme: &[Part], at: usize) -> Option<&Part> {
    let fixed = scheme.iter().take_while(|part| !part.any_number).count();
    scheme.get(at.min(fixed))
}

fn leading_text(level: &str) -> &str {
    level.split('{').next().unwrap_or_default()
}
