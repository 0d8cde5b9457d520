//! Which domain a topic is in, and whether domains and events keep to their own.

use hashbrown::HashMap;
use topicmesh_resource::Domain;
use topicmesh_topic::algebra::{contains, overlaps};
use topicmesh_topic::{Level, Topic};

use crate::definition::Definition;
use crate::flaw::Flaw;

#[derive(Debug)]
pub(crate) struct Domains {
    pub all: Vec<Domain>,
    by_name: HashMap<String, usize>,
    by_first_level: HashMap<Box<str>, Vec<usize>>,
    /// Those whose first level is a wildcard.
    wild: Vec<usize>,
    /// For each, the domains that lie within it.
    inner: Vec<Vec<usize>>,
}

impl Domains {
    pub fn new(all: Vec<Domain>, flaws: &mut Vec<Flaw>) -> Self {
        let by_name = all
            .iter()
            .enumerate()
            .map(|(at, it)| (it.name.clone(), at))
            .collect();
        let (mut by_first_level, mut wild) = (HashMap::<Box<str>, Vec<_>>::new(), Vec::new());
        for (at, domain) in all.iter().enumerate() {
            match domain.territory().next() {
                Some(Level::Literal(level)) => {
                    by_first_level.entry(level.into()).or_default().push(at)
                }
                _ => wild.push(at),
            }
        }
        let mut domains = Self {
            inner: vec![Vec::new(); all.len()],
            all,
            by_name,
            by_first_level,
            wild,
        };
        (0..domains.all.len()).for_each(|at| domains.place(at, flaws));
        domains
    }

    pub fn named(&self, name: &str) -> Option<(usize, &Domain)> {
        self.by_name.get(name).map(|&at| (at, &self.all[at]))
    }

    /// The position of the innermost domain that holds all of a filter, given as its levels.
    pub fn holding<'a, I: Iterator<Item = Level<'a>>>(
        &'a self,
        levels: impl Fn() -> I,
    ) -> Option<usize> {
        let holders = self
            .near(levels().next())
            .filter(|&at| contains(self.all[at].territory(), levels()));
        holders.reduce(|outer, next| {
            if self.inner[outer].contains(&next) {
                next
            } else {
                outer
            }
        })
    }

    #[inline]
    pub fn of(&self, topic: Topic<'_>) -> Option<usize> {
        self.holding(|| topic.levels().map(Level::Literal))
    }

    pub fn check(&self, definition: &Definition, flaws: &mut Vec<Flaw>) {
        let (event, mut add) = (&definition.event, |it| flaws.push(it));
        let Some(at) = definition.domain else {
            let reason = format!("its VPN has no domain named {:?}", event.domain);
            return add(Flaw::new(
                "unknown-domain",
                event,
                "domain",
                reason,
                "declare it with [[domain]]",
            ));
        };
        let (domain, mut others) = (
            &self.all[at],
            self.inner[at].iter().map(|&it| &self.all[it]),
        );
        if !definition.is_within(domain.territory()) {
            let reason = format!(
                "its topics are not all under {}, the prefix of domain {:?}",
                domain.prefix, domain.name
            );
            add(Flaw::new(
                "outside-domain",
                event,
                "topic",
                reason,
                "start it with that prefix, or move it to the domain that has its own",
            ));
        } else if let Some(other) = others.find(|it| definition.may_match(it.territory())) {
            let reason = format!(
                "it can have topics under {}, which belongs to domain {:?}",
                other.prefix, other.name
            );
            add(Flaw::new(
                "outside-domain",
                event,
                "topic",
                reason,
                "limit the `values` of that level, or move the event to that domain",
            ));
        }
    }

    /// The domains that may overlap a filter with this first level.
    fn near(&self, first: Option<Level<'_>>) -> impl Iterator<Item = usize> + use<'_> {
        let alike = match first {
            Some(Level::Literal(level)) => self.by_first_level.get(level),
            _ => None,
        };
        alike.into_iter().flatten().chain(&self.wild).copied()
    }

    /// Notes which domains one lies within. The innermost of them must have delegated to it.
    fn place(&mut self, at: usize, flaws: &mut Vec<Flaw>) {
        let domain = &self.all[at];
        for (item, name) in domain
            .delegates
            .iter()
            .enumerate()
            .filter(|it| self.named(it.1).is_none())
        {
            let flaw = Flaw::new(
                "unknown-domain",
                domain,
                "delegates",
                format!("its VPN has no domain named {name:?}"),
                "declare it, or take it off the list",
            );
            flaws.push(flaw.at_item(item));
        }
        let holds = |a: usize, b: usize| contains(self.all[a].territory(), self.all[b].territory());
        let met = self
            .near(domain.territory().next())
            .filter(|&it| it != at && overlaps(self.all[it].territory(), domain.territory()));
        let (outer, rivals): (Vec<_>, Vec<_>) = met
            .filter(|&it| holds(it, at) || !holds(at, it))
            .partition(|&it| !holds(at, it) && holds(it, at));
        // Two that are alike find each other, and one report is enough.
        if let Some(&rival) = rivals
            .iter()
            .find(|&&it| it < at || self.wild.contains(&it) && !self.wild.contains(&at))
        {
            let reason = format!(
                "its prefix overlaps that of domain {:?}",
                self.all[rival].name
            );
            flaws.push(Flaw::new(
                "overlapping-domains",
                domain,
                "prefix",
                reason,
                "give each a prefix of its own",
            ));
        }
        let parent = outer
            .iter()
            .copied()
            .reduce(|a, b| if holds(a, b) { b } else { a })
            .map(|it| &self.all[it]);
        if let Some(parent) = parent.filter(|it| !it.delegates.contains(&domain.name)) {
            let reason = format!(
                "its prefix is within that of domain {:?}, which {} owns",
                parent.name, parent.owner
            );
            flaws.push(Flaw::new(
                "overlapping-domains",
                domain,
                "prefix",
                reason,
                format!("add {:?} to that domain's `delegates`", domain.name),
            ));
        }
        outer.into_iter().for_each(|it| self.inner[it].push(at));
    }
}
