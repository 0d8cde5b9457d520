//! A catalog for what a survey found, and its TOML.

use std::collections::BTreeMap;
use std::fmt;

use hashbrown::{HashMap, HashSet};
use toml::Value;
use topicmesh_catalog::{Catalog, Declarations};
use topicmesh_resource::{DEFAULT_VPN, Domain, Enforcement, Event, Resource};

use crate::column::is_version;
use crate::fields::Shape;
use crate::survey::Findings;

const ANY: &str = "*";
const OWNER: &str = "unassigned";
const MAX_NAME_CHARACTERS: usize = 48;

/// A catalog that only warns. It displays as a file that `apply` takes.
#[derive(Clone, Debug)]
pub struct Draft<'a> {
    /// One for each first level.
    pub domains: Vec<Domain>,
    /// One for each shape, in the same order.
    pub events: Vec<Event>,
    findings: &'a Findings,
}

/// Gives each thing a name of its own.
#[derive(Default)]
struct Names {
    taken: HashSet<(String, u32)>,
    suffixes: HashMap<(String, u32), usize>,
}

impl<'a> Draft<'a> {
    /// For the VPN with this name.
    pub fn new(findings: &'a Findings, vpn: &str) -> Self {
        let nested = Self::with_domains(findings, vpn, domain_of);
        let declarations = Declarations {
            domains: nested.domains.clone(),
            events: nested.events.clone(),
            ..Declarations::empty(vpn)
        };
        match Catalog::new(declarations, &[]).1.is_empty() {
            true => nested,
            // An open first level reaches into the other domains.
            false => Self::with_domains(findings, vpn, |_| None),
        }
    }

    /// A shape that `domain_of` gives no domain goes into that of any first level.
    fn with_domains(
        findings: &'a Findings,
        vpn: &str,
        domain_of: fn(&Shape) -> Option<Domain>,
    ) -> Self {
        let (mut domains, mut events) = (BTreeMap::new(), Vec::new());
        let (mut domain_names, mut event_names) = (Names::default(), Names::default());
        for shape in &findings.shapes {
            let domain = domain_of(shape)
                .or_else(|| domain_with(ANY))
                .expect("`*` is a prefix");
            let prefix = domain.prefix.to_string();
            let domain = domains.entry(prefix).or_insert_with_key(|prefix| Domain {
                name: domain_names.take([&**prefix].into_iter(), "all", 1),
                vpn: vpn.into(),
                ..domain
            });
            let mut event = Event::new("", &domain.name, shape.template.clone());
            let levels = shape.template.levels();
            let words = levels.filter(|it| !it.starts_with('{') && !is_version(it));
            event.name = event_names.take(words, "event", event.major().unwrap_or(1));
            (event.vpn, event.levels) = (vpn.into(), shape.levels.clone());
            events.push(event);
        }
        let inner = domains.iter().filter(|it| it.0 != ANY);
        let inner = Vec::from_iter(inner.map(|it| it.1.name.clone()));
        if let Some(outer) = domains.get_mut(ANY) {
            outer.delegates = inner;
        }
        Self {
            domains: domains.into_values().collect(),
            events,
            findings,
        }
    }
}

fn domain_of(shape: &Shape) -> Option<Domain> {
    match shape.template.levels().next()? {
        "" => domain_with("/*"),
        first if first.ends_with('*') => None,
        first => domain_with(first),
    }
}

fn domain_with(prefix: &str) -> Option<Domain> {
    let mut domain = Domain::new("unnamed", OWNER, prefix.parse().ok()?);
    domain.enforce = Enforcement::Warn;
    domain.check().is_ok().then_some(domain)
}

impl Names {
    /// Versions of an event share a name.
    fn take<'a>(&mut self, texts: impl Iterator<Item = &'a str>, or: &str, version: u32) -> String {
        let words = texts.flat_map(|text| text.split(|c: char| !c.is_alphanumeric()));
        let whole = Vec::from_iter(words.filter(|it| !it.is_empty())).join("-");
        let base = match whole.is_empty() {
            true => or.into(),
            false => String::from_iter(whole.to_lowercase().chars().take(MAX_NAME_CHARACTERS)),
        };
        let suffix = self.suffixes.entry((base.clone(), version)).or_insert(1);
        let mut name = base.clone();
        while !self.taken.insert((name.clone(), version)) {
            *suffix += 1;
            name = format!("{base}-{suffix}");
        }
        name
    }
}

impl fmt::Display for Draft<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Findings {
            shapes,
            messages,
            uncovered,
        } = self.findings;
        writeln!(
            f,
            "# Inferred from a sample. Messages: {messages}. Not covered: {uncovered}."
        )?;
        writeln!(
            f,
            "# Name the owners, events and fields, and complete the lists of values."
        )?;
        let key = |f: &mut fmt::Formatter<'_>, key: &str, text: &str| {
            writeln!(f, "{key} = {}", Value::from(text))
        };
        let header = |f: &mut fmt::Formatter<'_>, table: &str, name: &str, vpn: &str| {
            writeln!(f, "[[{table}]]")?;
            key(f, "name", name)?;
            if vpn == DEFAULT_VPN {
                Ok(())
            } else {
                key(f, "vpn", vpn)
            }
        };
        if let Some(domain) = self.domains.first().filter(|it| it.vpn != DEFAULT_VPN) {
            writeln!(
                f,
                "\n# Leave this table out if the VPN is declared elsewhere."
            )?;
            header(f, "vpn", &domain.vpn, DEFAULT_VPN)?;
        }
        for domain in &self.domains {
            writeln!(f)?;
            header(f, "domain", &domain.name, &domain.vpn)?;
            key(f, "owner", &domain.owner)?;
            key(f, "prefix", domain.prefix.filter().as_str())?;
            if !domain.delegates.is_empty() {
                writeln!(f, "delegates = {}", Value::from(domain.delegates.clone()))?;
            }
            key(f, "enforce", "warn")?;
        }
        for (event, shape) in self.events.iter().zip(shapes) {
            // A topic has no line break, so it cannot leave the comment.
            writeln!(f, "\n# Seen: {}, such as {}", shape.count, shape.example)?;
            header(f, "event", &event.name, &event.vpn)?;
            key(f, "domain", &event.domain)?;
            key(f, "topic", event.topic.as_str())?;
            for name in event.topic.fields() {
                let rules = Value::try_from(&event.levels[name]).map_err(|_| fmt::Error)?;
                writeln!(f, "levels.{name} = {rules}")?;
            }
        }
        Ok(())
    }
}
