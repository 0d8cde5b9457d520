//! Which events can have a topic in common with a filter, or with another event.
//!
//! Each position has its events by the texts that they can have there, so a question is a few
//! intersections of sets. Patterns are compared only for the events that are left after those.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};
use std::rc::Rc;

use hashbrown::HashMap;
use roaring::{MultiOps, RoaringBitmap};
use topicmesh_catalog::{Catalog, Definition};
use topicmesh_topic::{Level, MAX_LEVELS, is_reserved};

use crate::language::{Language, Languages};

/// Positions in a catalog's list of events.
pub type Events = RoaringBitmap;

/// How many bytes of a mark are looked up.
const MAX_MARK: usize = 16;

pub struct Index<'a> {
    pub languages: Languages<'a>,
    /// Each event's levels.
    pub levels: Vec<Vec<Rc<Language<'a>>>>,
    /// Those that are not retired.
    pub live: Events,
    pub retired: Events,
    events: &'a [Definition],
    by_key: HashMap<&'a str, u32>,
    /// By their number of levels.
    exactly: Vec<Events>,
    at_least: Vec<Events>,
    columns: Vec<Column>,
}

#[derive(Default)]
struct Column {
    by_language: HashMap<usize, Events>,
    /// The languages that list each text.
    by_text: BTreeMap<String, Vec<usize>>,
    /// The events whose level is no list, by what it starts with.
    by_lead: BTreeMap<String, Events>,
    /// Those of them whose level must hold a text further on, by that text's length and itself.
    by_mark: BTreeMap<usize, HashMap<Vec<u8>, Events>>,
    marked: Events,
    unlisted: Events,
    /// What `near` has found, by language.
    found: RefCell<HashMap<usize, Rc<Events>>>,
}

impl<'a> Index<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        let mut index = Self {
            languages: Languages::new(),
            levels: Vec::new(),
            live: Events::new(),
            retired: Events::new(),
            events: catalog.events(),
            by_key: HashMap::new(),
            exactly: vec![Events::new(); MAX_LEVELS + 2],
            at_least: vec![Events::new(); MAX_LEVELS + 2],
            columns: (0..=MAX_LEVELS).map(|_| Column::default()).collect(),
        };
        for (definition, event) in catalog.events().iter().zip(0..) {
            let count = definition.slots.len();
            let levels =
                Vec::from_iter((0..count).map(|at| index.languages.of_level(definition, at)));
            index
                .columns
                .iter_mut()
                .zip(&levels)
                .for_each(|(column, it)| column.add(event, it));
            index.levels.push(levels);
            index.by_key.insert(&definition.key, event);
            index.exactly[count].insert(event);
            index.at_least[..=count]
                .iter_mut()
                .for_each(|it| _ = it.insert(event));
            if definition.is_retired() {
                &mut index.retired
            } else {
                &mut index.live
            }
            .insert(event);
        }
        index
    }

    pub fn event(&self, at: u32) -> &'a Definition {
        &self.events[at as usize]
    }

    pub fn position(&self, key: &str) -> Option<u32> {
        self.by_key.get(key).copied()
    }

    /// Those of `among` that a filter may match.
    pub fn matching(&self, filter: &[Level<'_>], among: &Events) -> Events {
        let (fixed, lengths) = match filter {
            [Level::Literal(first) | Level::Prefix(first), ..] if is_reserved(first) => {
                return Events::new();
            }
            [fixed @ .., Level::Rest] => (fixed, &self.at_least),
            _ => (filter, &self.exactly),
        };
        let asked = fixed.iter().enumerate().filter(|it| *it.1 != Level::Any);
        let asked = Vec::from_iter(asked.map(|(at, &level)| (at, self.languages.of_filter(level))));
        self.refine(&asked, self.near(&asked, [among, &lengths[fixed.len()]]))
    }

    /// The events before one that may have a topic in common with it, retired ones aside.
    pub fn rivals(&self, event: u32) -> Events {
        let asked = Vec::from_iter(self.levels[event as usize].iter().cloned().enumerate());
        let mut near = self.near(&asked, [&self.live, &self.exactly[asked.len()]]);
        near.remove_range(event..);
        self.refine(&asked, near)
    }

    fn near(&self, asked: &[(usize, Rc<Language<'a>>)], among: [&Events; 2]) -> Events {
        let telling = asked
            .iter()
            .filter(|(_, it)| it.listed.is_some() || !it.lead.is_empty());
        let found = Vec::from_iter(telling.map(|(at, language)| self.columns[*at].near(language)));
        let mut sets = Vec::from_iter(found.iter().map(|it| &**it).chain(among));
        sets.sort_by_key(|it| it.len());
        sets[1..]
            .iter()
            .fold(sets[0].clone(), |left, &set| left & set)
    }

    /// Events with the same rules for a level stand or fall together.
    fn refine(&self, asked: &[(usize, Rc<Language<'a>>)], mut left: Events) -> Events {
        for (at, language) in asked {
            let column = &self.columns[*at];
            let mut unsure = if language.is_simple() {
                &left & &column.unlisted
            } else {
                left.clone()
            };
            while let Some(event) = unsure.min() {
                let own = &self.levels[event as usize][*at];
                let alike = &column.by_language[&own.id];
                match self.languages.may_meet(own, language) {
                    None => return left,
                    Some(false) => remove(&mut left, alike),
                    Some(true) => {}
                }
                remove(&mut unsure, alike);
            }
        }
        left
    }
}

impl Column {
    fn add(&mut self, event: u32, language: &Language<'_>) {
        let alike = self.by_language.entry(language.id).or_default();
        match &language.listed {
            Some(texts) if alike.is_empty() => {
                texts.iter().for_each(|it| {
                    self.by_text
                        .entry(it.clone())
                        .or_default()
                        .push(language.id)
                });
            }
            Some(_) => {}
            None => {
                self.by_lead
                    .entry(language.lead.clone())
                    .or_default()
                    .insert(event);
                self.unlisted.insert(event);
                if let Some(mark) = &language.mark {
                    let mark = &mark[mark.len().saturating_sub(MAX_MARK)..];
                    let marks = self.by_mark.entry(mark.len()).or_default();
                    marks.entry(mark.into()).or_default().insert(event);
                    self.marked.insert(event);
                }
            }
        }
        alike.insert(event);
    }

    /// The events that may have one of a language's texts here, as far as lists, leads and marks tell.
    fn near(&self, language: &Language<'_>) -> Rc<Events> {
        let find = || {
            let (mut ids, mut sets) = (Vec::<usize>::new(), Vec::new());
            if language.listed.is_none() {
                ids.extend(starting(&self.by_text, &language.lead).flatten());
                sets.extend(starting(&self.by_lead, &language.lead));
            }
            let mut leads = BTreeMap::new();
            for text in language
                .listed
                .as_deref()
                .unwrap_or(std::slice::from_ref(&language.lead))
            {
                ids.extend(self.by_text.get(text).into_iter().flatten());
                leads.extend(
                    (0..=text.len()).filter_map(|end| self.by_lead.get_key_value(text.get(..end)?)),
                );
            }
            ids.sort_unstable();
            ids.dedup();
            sets.extend(
                ids.iter()
                    .map(|id| &self.by_language[id])
                    .chain(leads.into_values()),
            );
            let mut near = sets.union();
            if let Some(texts) = &language.listed {
                near -= &self.marked - texts.iter().flat_map(|it| self.marked_in(it)).union();
            }
            Rc::new(near)
        };
        self.found
            .borrow_mut()
            .entry(language.id)
            .or_insert_with(find)
            .clone()
    }

    /// The events whose mark a text holds.
    fn marked_in(&self, text: &str) -> impl Iterator<Item = &Events> {
        self.by_mark.iter().flat_map(move |(&length, marks)| {
            (text.as_bytes().windows(length)).filter_map(|it| marks.get(it))
        })
    }
}

fn starting<'m, T>(map: &'m BTreeMap<String, T>, lead: &'m str) -> impl Iterator<Item = &'m T> {
    let from = map.range::<str, _>((Included(lead), Unbounded));
    from.take_while(move |it| it.0.starts_with(lead))
        .map(|it| it.1)
}

/// Subtracting a set reads all of both, which for one event would be most of the work.
fn remove(from: &mut Events, these: &Events) {
    match these.min() {
        Some(only) if these.len() == 1 => _ = from.remove(only),
        _ => *from -= these,
    }
}
