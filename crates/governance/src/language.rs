//! The texts that a level can be, as a set that can be compared with another.

use std::cell::{OnceCell, RefCell};
use std::cmp::Ordering;
use std::rc::Rc;

use hashbrown::HashMap;
use regex_syntax::escape;
use regex_syntax::hir::HirKind;
use regex_syntax::hir::literal::Extractor;
use topicmesh_catalog::{Definition, Field, Slot};
use topicmesh_resource::{LevelKind, Piece};
use topicmesh_topic::Level;

pub use crate::automaton::Answer;
use crate::automaton::{Budget, Machine, search};

/// The work that one catalog's comparisons may take: about a second's.
const MAX_STEPS: usize = 40_000_000;
/// What building an automaton, or preparing a search, counts as.
const SETUP_STEPS: usize = 1_000;
/// The most texts that a level of several enumerations is spelled out as.
const MAX_LISTED: usize = 4_096;
const ANY_TEXT: &str = r"[^/\p{Cc}]+";

/// Every set that has been asked for, each held once.
pub struct Languages<'a> {
    known: RefCell<HashMap<Vec<Key<'a>>, Rc<Language<'a>>>>,
    machines: RefCell<HashMap<String, Option<Machine>>>,
    searched: RefCell<HashMap<(usize, usize), Answer>>,
    budget: Budget,
}

/// A set of texts.
pub struct Language<'a> {
    pub id: usize,
    /// All of them, if they are listed.
    pub listed: Option<Vec<String>>,
    /// What all of them start with, if they are not.
    pub lead: String,
    /// Something that all of them hold further on, if they are not.
    pub mark: Option<Vec<u8>>,
    source: Source<'a>,
    machines: OnceCell<Option<Vec<Machine>>>,
}

enum Source<'a> {
    Literal(String),
    Prefix(String),
    Field(&'a Field),
    Mixed(&'a Definition, usize, &'a str),
}

#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Text(String),
    Anything,
    Field(
        LevelKind,
        &'a [String],
        Option<&'a str>,
        [Option<u16>; 2],
        [u64; 2],
    ),
}

impl<'a> Languages<'a> {
    pub fn new() -> Self {
        Self {
            known: RefCell::default(),
            machines: RefCell::default(),
            searched: RefCell::default(),
            budget: Budget::new(MAX_STEPS),
        }
    }

    pub fn of_level(&self, definition: &'a Definition, at: usize) -> Rc<Language<'a>> {
        match &definition.slots[at] {
            Slot::Literal(text) => self.of_filter(Level::Literal(text)),
            &Slot::Field(field) => self.of_field(&definition.fields[field]),
            Slot::Mixed(level) => {
                let keys = pieces(definition, level)
                    .map(|it| it.map_or_else(|text| Key::Text(text.into()), Key::of));
                self.intern(keys.collect(), || Source::Mixed(definition, at, level))
            }
        }
    }

    pub fn of_field(&self, field: &'a Field) -> Rc<Language<'a>> {
        self.intern(vec![Key::of(field)], || Source::Field(field))
    }

    pub fn of_filter(&self, level: Level<'_>) -> Rc<Language<'a>> {
        let lead = match level {
            Level::Literal(text) => {
                return self.intern(vec![Key::Text(text.into())], || {
                    Source::Literal(text.into())
                });
            }
            Level::Prefix(lead) => lead,
            Level::Any | Level::Rest => "",
        };
        self.intern(vec![Key::Text(lead.into()), Key::Anything], || {
            Source::Prefix(lead.into())
        })
    }

    /// A text that is in both.
    pub fn common(&self, a: &Language<'a>, b: &Language<'a>) -> Answer {
        let (a, b) = if a.size() <= b.size() { (a, b) } else { (b, a) };
        if let Some(texts) = &a.listed {
            return example(texts.iter().find(|it| b.takes(it)));
        } else if a.is_plainly_apart_from(b) {
            return Answer::None;
        }
        let is_in_both = |text: &str| a.takes(text) && b.takes(text);
        let find = || {
            self.budget.spend(SETUP_STEPS)?;
            let machines = [self.machines_of(a)?, self.machines_of(b)?].concat();
            // Counting characters multiplies the states, and seldom changes the answer.
            let rough = machines
                .iter()
                .filter(|it| !matches!(it, Machine::Length(..)));
            Some(
                match search(&Vec::from_iter(rough.cloned()), None, &self.budget) {
                    Answer::Example(text) if !is_in_both(&text) => {
                        confirmed(search(&machines, None, &self.budget), is_in_both)
                    }
                    answer => answer,
                },
            )
        };
        let mut searched = self.searched.borrow_mut();
        let answer = searched.entry((a.id.min(b.id), a.id.max(b.id)));
        answer
            .or_insert_with(|| find().unwrap_or(Answer::Unknown))
            .clone()
    }

    /// Whether the two may have a text in common. Once the budget is spent, this is not answered.
    pub fn may_meet(&self, a: &Language<'a>, b: &Language<'a>) -> Option<bool> {
        let listed = [a, b].into_iter().filter_map(|it| it.listed.as_ref());
        self.budget
            .spend(4 + listed.map(Vec::len).min().unwrap_or(0))?;
        Some(self.common(a, b) != Answer::None)
    }

    /// A text that is in `a`, and not in `b`.
    pub fn beyond(&self, a: &Language<'a>, b: &Language<'a>) -> Answer {
        let find = || {
            self.budget.spend(SETUP_STEPS)?;
            Some(search(
                self.machines_of(a)?,
                Some(self.machines_of(b)?),
                &self.budget,
            ))
        };
        match &a.listed {
            _ if a.id == b.id => Answer::None,
            Some(texts) => example(texts.iter().find(|it| !b.takes(it))),
            None => match find().unwrap_or(Answer::Unknown) {
                Answer::None if matches!(b.source, Source::Mixed(..)) => Answer::Unknown,
                answer => confirmed(answer, |text| a.takes(text) && !b.takes(text)),
            },
        }
    }

    fn intern(&self, key: Vec<Key<'a>>, source: impl FnOnce() -> Source<'a>) -> Rc<Language<'a>> {
        let mut known = self.known.borrow_mut();
        let id = known.len();
        known
            .entry(key)
            .or_insert_with(|| Language::new(id, source()).into())
            .clone()
    }

    /// Together they accept its texts, and for a level of several pieces perhaps more.
    fn machines_of<'l>(&self, language: &'l Language<'a>) -> Option<&'l [Machine]> {
        let build = || {
            let (mut patterns, mut machines) = (vec![ANY_TEXT.to_string()], Vec::new());
            match &language.source {
                Source::Literal(text) => patterns.push(escape(text)),
                Source::Prefix(lead) => patterns.push(escape(lead) + ".*"),
                Source::Field(field) => {
                    patterns.extend(FACETS[..3].iter().filter_map(|facet| facet(field)));
                    let (least, most) = field.range();
                    let bounds = [(least, Ordering::Less), (most, Ordering::Greater)];
                    let bounds = bounds.into_iter().filter(|it| it.0.is_finite());
                    machines
                        .extend(bounds.map(|(bound, forbidden)| Machine::bound(bound, forbidden)));
                    machines.push(Machine::Length(
                        field.rules.min_length.unwrap_or(1),
                        field.rules.max_length,
                    ));
                }
                Source::Mixed(definition, _, level) => patterns.extend(FACETS.map(|facet| {
                    String::from_iter(pieces(definition, level).map(|piece| {
                        // An anchor would mean something else in the middle of a level.
                        let inner = |field| facet(field).filter(|it| !has_look_around(it));
                        piece.map_or_else(escape, |it| {
                            format!("(?:{})", inner(it).as_deref().unwrap_or(".+"))
                        })
                    }))
                })),
            }
            let mut compiled = self.machines.borrow_mut();
            let patterns = patterns.into_iter().map(|pattern| {
                let machine = compiled.entry(pattern).or_insert_with_key(|it| {
                    self.budget
                        .spend(SETUP_STEPS)
                        .and_then(|()| Machine::pattern(it))
                });
                machine.clone()
            });
            patterns.chain(machines.into_iter().map(Some)).collect()
        };
        language.machines.get_or_init(build).as_deref()
    }
}

/// A field's rules as patterns, each of which a value must match.
const FACETS: [fn(&Field) -> Option<String>; 4] = [
    |field| {
        let values = Vec::from_iter(field.rules.values.iter().map(|it| escape(it)));
        (!values.is_empty()).then(|| values.join("|"))
    },
    |field| Some(field.rules.pattern.as_ref()?.as_str().into()),
    |field| match field.rules.kind {
        LevelKind::Text => None,
        LevelKind::Integer => Some("-?[0-9]+".into()),
        LevelKind::Uuid => Some("[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}".into()),
        _ => Some(r"-?[0-9]+(\.[0-9]+)?".into()),
    },
    |field| {
        let most = field
            .rules
            .max_length
            .map_or(String::new(), |it| it.to_string());
        Some(format!(
            ".{{{},{most}}}",
            field.rules.min_length.unwrap_or(1)
        ))
    },
];

impl<'a> Language<'a> {
    fn new(id: usize, source: Source<'a>) -> Self {
        let (listed, lead) = match &source {
            Source::Literal(text) => (Some(vec![text.clone()]), String::new()),
            Source::Prefix(lead) => (None, lead.clone()),
            Source::Field(field) if field.rules.values.is_empty() => (None, lead_of(field)),
            Source::Field(field) => (Some(field.rules.values.clone()), String::new()),
            Source::Mixed(definition, _, level) => {
                let first = pieces(definition, level).next();
                (
                    spell_out(definition, level),
                    first.map_or_else(String::new, |it| it.map_or_else(Into::into, lead_of)),
                )
            }
        };
        let mut language = Self {
            id,
            listed: None,
            lead,
            mark: marks_of(&source).into_iter().max_by_key(Vec::len),
            source,
            machines: OnceCell::new(),
        };
        language.listed =
            listed.map(|all| all.into_iter().filter(|it| language.takes(it)).collect());
        language
    }

    pub fn takes(&self, text: &str) -> bool {
        match &self.source {
            Source::Literal(own) => own == text,
            Source::Prefix(lead) => text.starts_with(lead),
            Source::Field(field) => field.takes(text),
            Source::Mixed(definition, at, _) => definition.takes_at(*at, text),
        }
    }

    /// Whether it is a list, or all that starts with its lead.
    pub fn is_simple(&self) -> bool {
        match self.source {
            Source::Prefix(_) => true,
            _ => self.listed.is_some(),
        }
    }

    fn size(&self) -> usize {
        self.listed.as_ref().map_or(usize::MAX, Vec::len)
    }

    fn is_plainly_apart_from(&self, other: &Self) -> bool {
        let (Source::Field(a), Source::Field(b)) = (&self.source, &other.source) else {
            return false;
        };
        let is_below = |a: &Field, b: &Field| {
            a.range().1 < b.range().0
                || a.rules
                    .max_length
                    .is_some_and(|most| Some(most) < b.rules.min_length)
        };
        is_below(a, b) || is_below(b, a)
    }
}

impl<'a> Key<'a> {
    fn of(field: &'a Field) -> Self {
        let (rules, (least, most)) = (&field.rules, field.range());
        let pattern = rules.pattern.as_ref().map(|it| it.as_str());
        Self::Field(
            rules.kind,
            &rules.values,
            pattern,
            [rules.min_length, rules.max_length],
            [least, most].map(f64::to_bits),
        )
    }
}

/// Each field of a level, or else the text between them.
pub fn pieces<'a>(
    definition: &'a Definition,
    level: &'a str,
) -> impl Iterator<Item = Result<&'a Field, &'a str>> {
    Piece::all_of(level).map(|piece| match piece {
        Piece::Text(text) => Err(text),
        Piece::Field(name) => definition.field(name).ok_or(name),
    })
}

fn spell_out(definition: &Definition, level: &str) -> Option<Vec<String>> {
    pieces(definition, level).try_fold(vec![String::new()], |starts, piece| {
        let ends = piece.map_or_else(
            |text| vec![text],
            |it| it.rules.values.iter().map(String::as_str).collect(),
        );
        let all = starts
            .iter()
            .flat_map(|start| ends.iter().map(move |end| format!("{start}{end}")));
        (1..=MAX_LISTED)
            .contains(&(starts.len() * ends.len()))
            .then(|| all.collect())
    })
}

fn lead_of(field: &Field) -> String {
    let find = || {
        let starts = Extractor::new()
            .limit_class(1)
            .extract(&regex_syntax::parse(field.rules.pattern.as_ref()?.as_str()).ok()?);
        Some(
            starts
                .longest_common_prefix()?
                .utf8_chunks()
                .next()?
                .valid()
                .into(),
        )
    };
    find().unwrap_or_default()
}

fn marks_of(source: &Source<'_>) -> Vec<Vec<u8>> {
    let of_field = |field: &Field| {
        let pattern = regex_syntax::parse(field.rules.pattern.as_ref()?.as_str()).ok()?;
        let HirKind::Concat(parts) = pattern.kind() else {
            return None;
        };
        let texts = parts[1..].iter().filter_map(|it| match it.kind() {
            HirKind::Literal(text) => Some(text.0.to_vec()),
            _ => None,
        });
        Some(texts.collect())
    };
    match source {
        Source::Field(field) => of_field(field).unwrap_or_default(),
        Source::Mixed(definition, _, level) => (pieces(definition, level).skip(1))
            .filter_map(|it| Some(it.err()?.into()))
            .collect(),
        _ => Vec::new(),
    }
}

fn has_look_around(pattern: &str) -> bool {
    !regex_syntax::parse(pattern).is_ok_and(|it| it.properties().look_set().is_empty())
}

fn example(text: Option<&String>) -> Answer {
    text.cloned().map_or(Answer::None, Answer::Example)
}

/// The broker's own tests have the last word on an example.
fn confirmed(answer: Answer, is_right: impl Fn(&str) -> bool) -> Answer {
    match answer {
        Answer::Example(text) if !is_right(&text) => Answer::Unknown,
        answer => answer,
    }
}
