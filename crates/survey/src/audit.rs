//! Comparing traffic with a catalog.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use topicmesh_catalog::Catalog;
use topicmesh_resource::{EventState, LevelType};
use topicmesh_topic::Topic;

use crate::survey::Survey;

/// How many of the broker's reasons are kept, and how much of each.
const MAX_REASONS: usize = 50;
const MAX_REASON_BYTES: usize = 1024;

/// A tally of traffic against a catalog.
#[derive(Clone, Debug)]
pub struct Audit<'a> {
    catalog: &'a Catalog,
    /// By the event's key: its count, and the first of its topics.
    seen: HashMap<&'a str, (u64, String)>,
    outside: Survey,
    reserved: u64,
    violations: Violations,
    reasons: BTreeMap<String, u64>,
}

/// What an audit found. Its lists have the busiest first.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    /// How many messages were compared.
    pub messages: u64,
    /// How many more had reserved topics, which no catalog covers.
    pub reserved: u64,
    /// How many were no event.
    pub outside_messages: u64,
    /// Their templates. The counts fall short if the survey was full.
    pub outside: Vec<Outsider>,
    /// The retired events that were seen.
    pub retired: Vec<Usage>,
    /// The deprecated events that were seen.
    pub deprecated: Vec<Usage>,
    /// The other events that were seen.
    pub current: Vec<Usage>,
    /// The events that are not retired and were not seen.
    pub never_seen: Vec<String>,
    /// What the broker said, if its events were read.
    pub violations: Option<Violations>,
}

/// Traffic with one template, that is no event.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs, reason = "as in a `Shape`")]
pub struct Outsider {
    pub template: String,
    pub levels: BTreeMap<String, LevelType>,
    pub count: u64,
    pub example: String,
    /// Why the example is no event.
    pub reason: String,
}

/// The traffic of one event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Usage {
    /// Its name, with its version unless that is the first.
    pub event: String,
    /// How many messages.
    pub count: u64,
    /// The topic of one of them.
    pub example: String,
}

/// The broker's `CATALOG_VIOLATION` events.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Violations {
    /// How many were received. The broker limits their rate.
    pub count: u64,
    /// The broker's own count since it started, as of the last.
    pub broker_total: u64,
    /// The first few reasons.
    pub reasons: Vec<Violation>,
}

/// One of the broker's reasons.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Violation {
    /// As the broker gave it.
    pub detail: String,
    /// How often.
    pub count: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LogEvent {
    detail: String,
    total: u64,
}

impl<'a> Audit<'a> {
    /// The filters that attract what [`add_violation`](Self::add_violation) takes.
    pub const VIOLATIONS: [&'static str; 2] = [
        "#LOG/WARN/CLIENT/*/CATALOG_VIOLATION/>",
        "#LOG/WARN/SYSTEM/*/CATALOG_VIOLATION",
    ];

    /// One that has seen nothing.
    pub fn new(catalog: &'a Catalog) -> Self {
        Self {
            catalog,
            seen: HashMap::new(),
            outside: Survey::default(),
            reserved: 0,
            violations: Violations::default(),
            reasons: BTreeMap::new(),
        }
    }

    /// Counts one message.
    pub fn add(&mut self, topic: Topic<'_>) {
        match self.catalog.identify(topic) {
            Some(definition) => {
                let seen = self.seen.entry(&definition.key);
                seen.or_insert_with(|| (0, topic.as_str().into())).0 += 1;
            }
            None if topic.is_reserved() => self.reserved += 1,
            None => self.outside.add(topic),
        }
    }

    /// Counts one `CATALOG_VIOLATION`, given its payload.
    pub fn add_violation(&mut self, payload: &[u8]) {
        let LogEvent { mut detail, total } = serde_json::from_slice(payload).unwrap_or_default();
        self.violations.count += 1;
        self.violations.broker_total = self.violations.broker_total.max(total);
        detail.truncate(detail.floor_char_boundary(MAX_REASON_BYTES));
        if self.reasons.len() < MAX_REASONS || self.reasons.contains_key(&detail) {
            *self.reasons.entry(detail).or_default() += 1;
        }
    }

    /// `has_read_log` says whether violations would have been seen. To go on, call this on a clone.
    pub fn finish(mut self, has_read_log: bool) -> Report {
        let (findings, catalog) = (self.outside.finish(), self.catalog);
        let outside = findings.shapes.into_iter().map(|shape| Outsider {
            reason: Topic::new(&shape.example).map_or(String::new(), |it| catalog.diagnose(it)),
            template: shape.template.to_string(),
            levels: shape.levels,
            count: shape.count,
            example: shape.example,
        });
        let reasons = self.reasons.into_iter();
        self.violations.reasons = reasons
            .map(|(detail, count)| Violation { detail, count })
            .collect();
        self.violations.reasons.sort_by_key(|it| Reverse(it.count));
        let mut report = Report {
            messages: findings.messages + self.seen.values().map(|it| it.0).sum::<u64>(),
            reserved: self.reserved,
            outside_messages: findings.messages,
            outside: outside.collect(),
            retired: Vec::new(),
            deprecated: Vec::new(),
            current: Vec::new(),
            never_seen: Vec::new(),
            violations: has_read_log.then_some(self.violations),
        };
        for definition in catalog.events() {
            let event = definition.key.clone();
            let list = match definition.event.state {
                EventState::Retired => &mut report.retired,
                EventState::Deprecated => &mut report.deprecated,
                EventState::Draft | EventState::Released => &mut report.current,
            };
            match self.seen.remove(&*event) {
                Some((count, example)) => list.push(Usage {
                    event,
                    count,
                    example,
                }),
                None if definition.is_retired() => {}
                None => report.never_seen.push(event),
            }
        }
        report.outside.sort_by_key(|it| Reverse(it.count));
        for list in [
            &mut report.retired,
            &mut report.deprecated,
            &mut report.current,
        ] {
            list.sort_by_key(|it| Reverse(it.count));
        }
        report
    }
}

impl Report {
    /// Whether nothing was outside the catalog, retired, or a violation to the broker.
    pub fn is_clean(&self) -> bool {
        self.outside_messages == 0
            && self.retired.is_empty()
            && self.violations.as_ref().is_none_or(|it| it.count == 0)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let events = self.retired.len() + self.deprecated.len() + self.current.len();
        write!(
            f,
            "messages: {}, outside the catalog: {}, events seen: {events}, never seen: {}",
            self.messages,
            self.outside_messages,
            self.never_seen.len()
        )?;
        if self.outside_messages > 0 {
            write!(f, "\n\nOutside the catalog")?;
        }
        for it in &self.outside {
            write!(
                f,
                "\n{:>9}  {}\n{:11}{}",
                it.count, it.template, "", it.reason
            )?;
        }
        let unfolded = self.outside_messages - self.outside.iter().map(|it| it.count).sum::<u64>();
        if unfolded > 0 {
            write!(f, "\n{unfolded:>9}  others, too varied to fold")?;
        }
        for (state, list) in [("Retired", &self.retired), ("Deprecated", &self.deprecated)] {
            if !list.is_empty() {
                write!(f, "\n\n{state}, and still in use")?;
            }
            for it in list {
                write!(f, "\n{:>9}  {}, such as {}", it.count, it.event, it.example)?;
            }
        }
        if let Some(all) = self.violations.as_ref().filter(|it| it.count > 0) {
            let (count, total) = (all.count, all.broker_total);
            write!(
                f,
                "\n\nViolations that the broker reported: {count} ({total} since it started)"
            )?;
            for it in &all.reasons {
                write!(f, "\n{:>9}  {}", it.count, it.detail)?;
            }
        }
        if !self.never_seen.is_empty() {
            write!(f, "\n\nNever seen")?;
        }
        let mut unseen = self.never_seen.iter();
        unseen.try_for_each(|event| write!(f, "\n{:11}{event}", ""))
    }
}
