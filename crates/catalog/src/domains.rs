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
    /// A tree of the literal levels that prefixes start with. The first is the root.
    nodes: Vec<Node>,
    /// For each, the domains that lie within it.
    inner: Vec<Vec<usize>>,
}

#[derive(Debug, Default)]
struct Node {
    children: HashMap<Box<str>, usize>,
    /// Those whose literal levels end here.
    domains: Vec<usize>,
}

impl Domains {
    pub fn new(all: Vec<Domain>, flaws: &mut Vec<Flaw>) -> Self {
        let by_name = all
            .iter()
            .enumerate()
            .map(|(at, it)| (it.name.clone(), at))
            .collect();
        let mut nodes = vec![Node::default()];
        for (at, domain) in all.iter().enumerate() {
            let mut node = 0;
            for level in literal_start(domain.territory()) {
                let new = nodes.len();
                node = *nodes[node].children.entry(level.into()).or_insert(new);
                nodes.extend((node == new).then(Node::default));
            }
            nodes[node].domains.push(at);
        }
        let mut domains = Self {
            inner: vec![Vec::new(); all.len()],
            all,
            by_name,
            nodes,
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
            .near(levels())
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

    /// The domains whose prefixes start with some or all of the literal levels that a filter does.
    fn near<'a>(&self, levels: impl Iterator<Item = Level<'a>>) -> impl Iterator<Item = usize> {
        let mut start = literal_start(levels);
        let path = std::iter::successors(self.nodes.first(), move |node| {
            Some(&self.nodes[*node.children.get(start.next()?)?])
        });
        path.flat_map(|node| node.domains.iter().copied())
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
            .near(domain.territory())
            .filter(|&it| it != at && overlaps(self.all[it].territory(), domain.territory()));
        let (outer, rivals): (Vec<_>, Vec<_>) = met
            .filter(|&it| holds(it, at) || !holds(at, it))
            .partition(|&it| !holds(at, it) && holds(it, at));
        let depth = |it: usize| literal_start(self.all[it].territory()).count();
        // Two that are alike find each other, and one report is enough.
        if let Some(&rival) = rivals.iter().find(|&&it| it < at || depth(it) < depth(at)) {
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

fn literal_start<'a>(levels: impl Iterator<Item = Level<'a>>) -> impl Iterator<Item = &'a str> {
    levels.map_while(|level| match level {
        Level::Literal(text) => Some(text),
        _ => None,
    })
}
