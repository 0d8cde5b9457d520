//! What is wrong with a file's catalogs, and where.

mod case;
mod clashes;
mod filters;
mod limits;
mod lines;
mod naming;
mod report;
mod tense;

use std::fmt;

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use serde::Serialize;
use topicmesh_catalog::{Catalog, Declarations};
use topicmesh_resource::{DEFAULT_VPN, Resource, ResourceKind, Resources};

use crate::index::Index;
use crate::uses::uses;
use lines::Lines;
use report::{Place, Report};

/// One thing that is wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// The line of the key or list item, from 1.
    pub line: usize,
    /// Whether it fails the lint.
    pub severity: Severity,
    /// What `waive` knows it by.
    pub rule: &'static str,
    /// The kind of table that it is in.
    pub kind: ResourceKind,
    /// That table's name.
    pub name: String,
    /// And its VPN.
    pub vpn: String,
    /// What is wrong.
    pub reason: String,
    /// What to do about it.
    pub fix: String,
}

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs, reason = "the names say it")]
pub enum Severity {
    Error,
    Warning,
}

/// The findings that are not waived, by line. `resources` are those that `toml` declares.
pub fn lint(resources: &Resources, toml: &str) -> Vec<Finding> {
    let mut tables = Tables::default();
    tables.number(&resources.vpns);
    tables.number(&resources.acls);
    tables.number(&resources.issuers);
    tables.number(&resources.users);
    tables.number(&resources.groups);
    tables.number(&resources.queues);
    tables.number(&resources.policies);
    tables.number(&resources.caches);
    tables.number(&resources.replays);
    tables.number(&resources.webhooks);
    // A second table of a name would only be reported again under other rules.
    let distinct = Resources {
        roots: tables.distinct(&resources.roots),
        domains: tables.distinct(&resources.domains),
        events: tables.distinct(&resources.events),
        applications: tables.distinct(&resources.applications),
        ..Resources::default()
    };
    let (mut found, mut uses) = (std::mem::take(&mut tables.duplicates), uses(resources));
    for (vpn, declarations) in Declarations::in_file(&distinct) {
        let (catalog, flaws) = Catalog::new(declarations, &[]);
        let (index, mut report) = (Index::new(&catalog), Report::new(&catalog, &tables));
        flaws.into_iter().for_each(|it| report.add_flaw(it));
        if !resources.vpns.is_empty()
            && vpn != DEFAULT_VPN
            && tables.position(ResourceKind::Vpn, "", &vpn).is_none()
        {
            add_stray_vpn(&mut report);
        }
        naming::check(&index, &mut report);
        case::check(&index, &mut report);
        limits::check(&index, &mut report);
        clashes::check(&index, &mut report);
        filters::check(&index, &uses.remove(&*vpn).unwrap_or_default(), &mut report);
        found.extend(report.finish());
    }
    if found.is_empty() {
        return Vec::new();
    }
    let lines = Lines::new(toml);
    let mut findings = Vec::from_iter(found.into_iter().map(|(place, it)| Finding {
        line: lines.of(&place),
        ..it
    }));
    findings.sort_by_key(|it| it.line);
    findings
}

/// A misspelled VPN would give a table a catalog of its own.
fn add_stray_vpn(report: &mut Report<'_>) {
    let (catalog, keys) = (report.catalog, &["vpn"]);
    let place = (catalog.domains().first().map(|it| Place::of(it, keys)))
        .or(catalog.events().first().map(|it| Place::of_event(it, keys)))
        .or(catalog.applications().first().map(|it| Place::of(it, keys)))
        .unwrap_or(Place::of(catalog.root(), keys));
    let reason = format!(
        "this file declares VPNs, and none named {:?}",
        catalog.root().vpn
    );
    report.add(
        "unknown-name",
        place,
        reason,
        "declare it with [[vpn]], or correct the name",
    );
}

/// Where each table is among those of its kind, by its VPN and name.
#[derive(Default)]
struct Tables {
    positions: HashMap<(ResourceKind, String, String), usize>,
    duplicates: Vec<(Place, Finding)>,
}

impl Tables {
    fn position(&self, kind: ResourceKind, vpn: &str, name: &str) -> Option<usize> {
        let vpn = if kind.is_named_within_vpn() { vpn } else { "" };
        self.positions
            .get(&(kind, vpn.into(), name.into()))
            .copied()
    }

    fn distinct<T: Resource>(&mut self, all: &[T]) -> Vec<T> {
        self.number(all).into_iter().cloned().collect()
    }

    /// Returns the first of each name.
    fn number<'a, T: Resource>(&mut self, all: &'a [T]) -> Vec<&'a T> {
        let mut first = Vec::new();
        for (at, it) in all.iter().enumerate() {
            let vpn = if T::KIND.is_named_within_vpn() {
                it.vpn()
            } else {
                ""
            };
            if let Entry::Vacant(entry) = self.positions.entry((T::KIND, vpn.into(), it.name())) {
                entry.insert(at);
                first.push(it);
                continue;
            }
            let place = Place {
                table: Some(at),
                ..Place::of(it, &["name"])
            };
            let finding = place.finding(
                "duplicate",
                it.vpn(),
                "it is declared twice".into(),
                "merge the two, or give each its own name".into(),
            );
            self.duplicates.push((place, finding));
        }
        first
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
