//! Who sends and who receives each event of a catalog.

use std::fmt;

use hashbrown::HashMap;
use topicmesh_catalog::{Catalog, Definition, Field, Interest};
use topicmesh_resource::{LevelKind, Queue};
use topicmesh_topic::Filter;

use crate::postings::{Postings, levels_of};

/// One VPN's schedule.
#[derive(Debug)]
pub struct Schedule<'a> {
    pub(crate) catalog: &'a Catalog,
    /// By domain, and then as declared.
    pub(crate) lines: Vec<Line<'a>>,
}

#[derive(Debug)]
pub(crate) struct Line<'a> {
    pub definition: &'a Definition,
    pub publishers: Vec<&'a str>,
    pub consumers: Vec<Consumer<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Consumer<'a> {
    Direct(&'a str),
    /// An application and its queue.
    Queued(&'a str, &'a str),
    /// A queue that no application is known to read.
    Queue(&'a str),
}

struct Finder<'a> {
    catalog: &'a Catalog,
    postings: Postings<'a>,
    by_key: HashMap<&'a str, usize>,
}

impl<'a> Schedule<'a> {
    /// Queues of other VPNs are passed over.
    pub fn new(catalog: &'a Catalog, queues: &'a [Queue]) -> Self {
        let events = catalog.events();
        let finder = Finder {
            catalog,
            postings: Postings::new(events),
            by_key: events.iter().map(|it| &*it.key).zip(0..).collect(),
        };
        let mut lines = Vec::from_iter(events.iter().map(|definition| Line {
            definition,
            publishers: Vec::new(),
            consumers: Vec::new(),
        }));
        let mut readers = HashMap::<&str, Vec<&str>>::new();
        for application in catalog.applications() {
            let name = &*application.name;
            for at in finder.of_entries(&application.publishes) {
                lines[at].publishers.push(name);
            }
            for at in finder.of_entries(&application.subscribes) {
                lines[at].consumers.push(Consumer::Direct(name));
            }
            for queue in &application.queues {
                readers.entry(queue).or_default().push(name);
            }
        }
        for queue in queues.iter().filter(|it| it.vpn == catalog.root().vpn) {
            let consumers = match readers.get(&*queue.name) {
                Some(all) => Vec::from_iter(all.iter().map(|it| Consumer::Queued(it, &queue.name))),
                None => vec![Consumer::Queue(&queue.name)],
            };
            for at in finder.of_queue(queue) {
                lines[at].consumers.extend(&consumers);
            }
        }
        lines.sort_by_key(|line| line.definition.domain);
        Self { catalog, lines }
    }
}

impl Finder<'_> {
    fn of_entries(&self, entries: &[String]) -> Vec<usize> {
        let interests = entries.iter().flat_map(|it| self.catalog.interest(it));
        distinct(interests.flat_map(|it| self.of_interest(&it)))
    }

    fn of_interest(&self, interest: &Interest) -> Vec<usize> {
        match interest {
            Interest::Event(named) => Vec::from_iter(self.by_key.get(&*named.event).copied()),
            Interest::Filter(filter) => self.postings.matching(&levels_of(filter)),
        }
    }

    fn of_queue(&self, queue: &Queue) -> Vec<usize> {
        let (mut wanted, mut barred) = (Vec::new(), Vec::<Filter<'_>>::new());
        let own = queue.user_subscriptions.iter().map(|it| &it.subscription);
        for subscription in queue.subscriptions.iter().chain(own) {
            let interest = self.catalog.interest_in(&subscription.filter).ok();
            match subscription.is_exception {
                true => barred.extend(interest.map(|it| it.filter().clone())),
                false => wanted.extend(interest),
            }
        }
        wanted.retain(|it| !barred.iter().any(|bar| bar.contains(it.filter())));
        let mut found = distinct(wanted.iter().flat_map(|it| self.of_interest(it)));
        let events = self.catalog.events();
        found.retain(|&at| !barred.iter().any(|bar| events[at].is_within(bar.levels())));
        found
    }
}

fn distinct(positions: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut all = Vec::from_iter(positions);
    all.sort_unstable();
    all.dedup();
    all
}

impl Line<'_> {
    pub fn version(&self) -> String {
        let event = &self.definition.event;
        let declared = event.version.as_ref().map(ToString::to_string);
        (declared.or_else(|| Some(event.major()?.to_string()))).unwrap_or_default()
    }

    /// Its first catalog entries, and a note of how many more there are.
    pub fn entries(&self, most: usize) -> (Vec<String>, Option<String>) {
        let all = self.definition.entries().filter(|it| !it.is_empty());
        let left = all.size_hint().1.unwrap_or(usize::MAX);
        let note = match left {
            usize::MAX => Some("and very many more".into()),
            count => (count > most).then(|| format!("and {} more", count - most)),
        };
        (all.take(most).collect(), note)
    }
}

impl fmt::Display for Consumer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Direct(application) => f.write_str(application),
            Self::Queued(application, queue) => write!(f, "{application} (queue {queue})"),
            Self::Queue(queue) => write!(f, "queue {queue}"),
        }
    }
}

/// A field's type in words, with at most this many of its values.
pub(crate) fn type_of(field: &Field, most: usize) -> String {
    let rules = &field.rules;
    let mut parts = vec![match &rules.values[..] {
        [] => rules.kind.to_string(),
        all if all.len() <= most => format!("one of {}", all.join(", ")),
        all => format!(
            "one of {} and {} more",
            all[..most].join(", "),
            all.len() - most
        ),
    }];
    if !rules.values.is_empty() && rules.kind != LevelKind::Text {
        parts.push(rules.kind.to_string());
    }
    parts.extend(
        rules
            .pattern
            .iter()
            .map(|it| format!("matching {}", it.as_str())),
    );
    parts.extend(match (rules.min_length, rules.max_length) {
        (Some(least), Some(most)) if least == most => Some(format!("{most} characters")),
        (Some(least), Some(most)) => Some(format!("{least} to {most} characters")),
        (Some(least), None) => Some(format!("at least {least} characters")),
        (None, most) => most.map(|most| format!("at most {most} characters")),
    });
    parts.extend(rules.minimum.map(|it| format!("at least {it}")));
    parts.extend(rules.maximum.map(|it| format!("at most {it}")));
    parts.extend(rules.from.iter().map(|it| format!("from {it}")));
    parts.extend(rules.default.iter().map(|it| format!("by default {it}")));
    parts.join("; ")
}
