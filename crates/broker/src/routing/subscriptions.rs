//! An index of subscriptions, which may name topics or a catalog's events.
//!
//! Those by name are matched against an event's fields and never become filters over its topics,
//! so a change of template has nothing to update here.

use std::hash::Hash;
use std::iter;

use hashbrown::HashMap;
use topicmesh_catalog::{Catalog, Occurrence, Reference};
use topicmesh_message::Message;
use topicmesh_topic::{Filter, Index, Level, Topic, Walk};

use super::routes::Grant;

pub struct Subscriptions<K> {
    pub topics: Index<K, Grant>,
    /// For each event's name, one for each version that is asked for.
    events: HashMap<String, Vec<Branch<K>>>,
    /// Each holder's subscriptions by name, with their numbers.
    held: HashMap<K, HashMap<Box<str>, u64>>,
    by_name: usize,
    next_number: u64,
}

/// The subscriptions to one event, as filters whose levels are the values of `fields`. They start
/// and end with an empty level, so that no value is reserved and later fields may follow.
struct Branch<K> {
    version: Option<u32>,
    fields: Vec<Box<str>>,
    index: Index<u64, (K, Grant)>,
}

/// Working space for matching by name.
pub struct Naming<K> {
    walk: Walk,
    values: String,
    found: Vec<(K, Grant)>,
}

impl<K> Default for Subscriptions<K> {
    fn default() -> Self {
        Self {
            topics: Index::default(),
            events: HashMap::new(),
            held: HashMap::new(),
            by_name: 0,
            next_number: 0,
        }
    }
}

impl<K> Default for Naming<K> {
    fn default() -> Self {
        Self {
            walk: Walk::default(),
            values: String::new(),
            found: Vec::new(),
        }
    }
}

impl<K: Copy + Eq + Hash> Subscriptions<K> {
    /// Adds a subscription or replaces its grant, and says whether it is new.
    #[inline]
    pub fn insert(&mut self, filter: &Filter<'_>, holder: K, grant: Grant) -> bool {
        match filter.is_by_name() {
            false => self.topics.insert(filter, holder, grant).is_none(),
            true => self.insert_by_name(filter.as_str(), holder, grant),
        }
    }

    /// Says whether there was such a subscription.
    pub fn remove(&mut self, filter: &Filter<'_>, holder: K) -> bool {
        match filter.is_by_name() {
            false => self.topics.remove(filter, holder).is_some(),
            true => self.remove_by_name(filter.as_str(), holder),
        }
    }

    /// Removes up to `limit` of each kind of a holder's subscriptions, and says whether any remain.
    pub fn remove_some(&mut self, holder: K, limit: usize) -> bool {
        for text in Vec::from_iter(self.names_of(holder).take(limit).map(Box::<str>::from)) {
            self.remove_by_name(&text, holder);
        }
        self.topics.remove_some(holder, limit) || self.held.contains_key(&holder)
    }

    pub fn contains(&self, filter: &Filter<'_>, holder: K) -> bool {
        let by_name = || {
            self.held
                .get(&holder)
                .is_some_and(|it| it.contains_key(filter.as_str()))
        };
        self.topics.contains(filter, holder) || by_name()
    }

    #[inline]
    pub fn count(&self, holder: K) -> usize {
        self.topics.count(holder) + self.held.get(&holder).map_or(0, HashMap::len)
    }

    pub fn total(&self) -> usize {
        self.topics.total() + self.by_name
    }

    #[inline]
    pub fn has_names(&self) -> bool {
        self.by_name > 0
    }

    /// The text of every subscription by name.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.held.keys().flat_map(|&holder| self.names_of(holder))
    }

    /// The text of each of a holder's subscriptions by name.
    pub fn names_of(&self, holder: K) -> impl Iterator<Item = &str> {
        self.held
            .get(&holder)
            .into_iter()
            .flat_map(|it| it.keys().map(|text| &**text))
    }

    /// The subscriptions by name that attract a message.
    #[inline]
    pub fn naming<'a>(
        &self,
        message: &Message<'_>,
        catalog: Option<&Catalog>,
        naming: &'a mut Naming<K>,
    ) -> &'a [(K, Grant)] {
        if !self.has_names() {
            return &[];
        }
        naming.found.clear();
        if let Some(occurrence) = catalog.and_then(|it| it.occurrence(message)) {
            let branches = self.events.get(occurrence.name()).into_iter().flatten();
            branches
                .filter(|it| occurrence.is_version(it.version))
                .for_each(|it| it.find(&occurrence, naming));
        }
        &naming.found
    }

    fn insert_by_name(&mut self, text: &str, holder: K, grant: Grant) -> bool {
        let (is_new, number) = (!self.remove_by_name(text, holder), self.next_number);
        let Some(Ok(reference)) = Reference::of(text) else {
            return false;
        };
        self.held
            .entry(holder)
            .or_default()
            .insert(text.into(), number);
        (self.next_number, self.by_name) = (number + 1, self.by_name + 1);
        let branches = self.events.entry_ref(reference.name).or_default();
        let at = branches
            .iter()
            .position(|it| it.version == reference.version)
            .unwrap_or_else(|| {
                branches.push(Branch {
                    version: reference.version,
                    fields: Vec::new(),
                    index: Index::default(),
                });
                branches.len() - 1
            });
        if let Some(filter) = branches[at].filter(&reference) {
            branches[at].index.insert(&filter, number, (holder, grant));
        }
        is_new
    }

    fn remove_by_name(&mut self, text: &str, holder: K) -> bool {
        let Some(number) = self.held.get_mut(&holder).and_then(|it| it.remove(text)) else {
            return false;
        };
        self.by_name -= 1;
        self.held
            .entry(holder)
            .and_replace_entry_with(|_, it| (!it.is_empty()).then_some(it));
        if let Some(Ok(reference)) = Reference::of(text)
            && let Some(branches) = self.events.get_mut(reference.name)
        {
            branches.retain_mut(|branch| {
                branch.index.remove_some(number, 1);
                branch.index.total() > 0
            });
            if branches.is_empty() {
                self.events.remove(reference.name);
            }
        }
        true
    }
}

impl<K: Copy> Branch<K> {
    /// Gives each field that is new here the next level.
    fn filter(&mut self, reference: &Reference<'_>) -> Option<Filter<'static>> {
        let values: Vec<_> = reference.values().collect::<Result<_, _>>().ok()?;
        for &(name, _) in &values {
            if !self.fields.iter().any(|it| **it == *name) {
                self.fields.push(name.into());
            }
        }
        let levels = self.fields.iter().map(|field| {
            let value = values
                .iter()
                .find(|it| *it.0 == **field)
                .map_or("*", |it| &it.1);
            match value.strip_suffix('*') {
                Some("") => Level::Any,
                Some(prefix) => Level::Prefix(prefix),
                None => Level::Literal(value),
            }
        });
        let levels = iter::once(Level::Literal(""))
            .chain(levels)
            .chain([Level::Any, Level::Rest]);
        Filter::of_levels(&Vec::from_iter(levels))
    }

    fn find(
        &self,
        occurrence: &Occurrence<'_>,
        Naming {
            walk,
            values,
            found,
        }: &mut Naming<K>,
    ) {
        values.replace_range(.., "/");
        for field in &self.fields {
            values.extend([occurrence.field(field).unwrap_or_default(), "/"]);
        }
        if let Ok(values) = Topic::new(values) {
            let hits = self.index.matches(&[values], walk).flat_map(|hit| hit.1);
            found.extend(hits.map(|hit| hit.1));
        }
    }
}
