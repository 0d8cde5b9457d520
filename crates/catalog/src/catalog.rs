use hashbrown::HashMap;
use topicmesh_resource::{Application, Domain, Event, EventState, Layout, Part, Root};
use topicmesh_topic::{EVENT_PREFIX, Filter, Topic};

use crate::declarations::Declarations;
use crate::definition::{Compiled, Definition, Heritage};
use crate::domains::Domains;
use crate::flaw::Flaw;
use crate::naming::{Named, Unresolved};
use crate::occurrence::Form;
use crate::reference::Reference;
use crate::tree::{Levels, Tree};

/// One VPN's catalog.
#[derive(Debug)]
pub struct Catalog {
    root: Root,
    scheme: Vec<Part>,
    pub(crate) domains: Domains,
    pub(crate) events: Vec<Definition>,
    applications: Vec<Application>,
    /// Each name's versions, the one that the bare name means first.
    by_name: HashMap<String, Vec<usize>>,
    pub(crate) tree: Tree,
    /// Every template that its events have had, by number.
    pub(crate) layouts: HashMap<u32, Form>,
}

/// What an entry of an application's `publishes` or `subscribes` stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Interest {
    /// Topics.
    Filter(Filter<'static>),
    /// An event.
    Event(Named),
}

impl Catalog {
    /// Compiles as much as it can. `layouts` are the broker's, and a file needs none.
    pub fn new(declarations: Declarations, layouts: &[Layout]) -> (Self, Vec<Flaw>) {
        let (
            Declarations {
                root,
                domains,
                events,
                applications,
            },
            mut flaws,
        ) = (declarations, Vec::new());
        let (domains, scheme, mut compiled) = (
            Domains::new(domains, &mut flaws),
            root.scheme(),
            Compiled::default(),
        );
        let layouts = layouts.iter().zip(0..).filter(|it| it.0.vpn == root.vpn);
        let numbers: HashMap<&Layout, u32> = layouts.collect();
        let define = |event: Event| {
            let heritage = Heritage {
                root: &root,
                scheme: &scheme,
                domain: domains.named(&event.domain),
            };
            let layout = numbers.get(&event.layout()).copied().unwrap_or(u32::MAX);
            let definition = Definition::new(event, layout, &heritage, &mut compiled, &mut flaws);
            domains.check(&definition, &mut flaws);
            definition
        };
        let events = Vec::from_iter(events.into_iter().map(define));
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (at, definition) in events.iter().enumerate() {
            by_name
                .entry(definition.event.name.clone())
                .or_default()
                .push(at);
        }
        // The oldest in service, so that adding a version moves no client to it unasked.
        by_name.values_mut().for_each(|it| {
            it.sort_by_key(|&at| {
                let event = &events[at].event;
                (
                    events[at].is_retired(),
                    event.state == EventState::Draft,
                    event.major(),
                )
            })
        });
        let layouts = numbers
            .into_iter()
            .map(|(layout, number)| (number, Form::of(layout)))
            .collect();
        let catalog = Self {
            tree: Tree::new(&events),
            root,
            scheme,
            domains,
            events,
            applications,
            by_name,
            layouts,
        };
        catalog
            .applications
            .iter()
            .for_each(|it| catalog.check_application(it, &mut flaws));
        (catalog, flaws)
    }

    /// Whether it was made from these.
    pub fn is_of(&self, declarations: &Declarations) -> bool {
        (&self.root, &self.domains.all, &self.applications)
            == (
                &declarations.root,
                &declarations.domains,
                &declarations.applications,
            )
            && self
                .events
                .iter()
                .map(|it| &it.event)
                .eq(&declarations.events)
    }

    /// The rules for all of its domains.
    pub fn root(&self) -> &Root {
        &self.root
    }

    /// The parts of its root schema.
    pub fn scheme(&self) -> &[Part] {
        &self.scheme
    }

    /// In the order of their declaration.
    pub fn domains(&self) -> &[Domain] {
        &self.domains.all
    }

    /// In the order of their declaration.
    pub fn events(&self) -> &[Definition] {
        &self.events
    }

    /// In the order of their declaration.
    pub fn applications(&self) -> &[Application] {
        &self.applications
    }

    /// The event that a topic is, even if it is retired.
    #[inline]
    pub fn identify(&self, topic: Topic<'_>) -> Option<&Definition> {
        let mut levels = Levels::empty();
        levels.split(topic);
        self.tree
            .find(&levels, &self.events)
            .map(|at| &self.events[at])
            .filter(|_| !topic.is_reserved())
    }

    /// The innermost domain that a topic is in.
    pub fn domain_of(&self, topic: Topic<'_>) -> Option<&Domain> {
        self.domains.of(topic).map(|at| &self.domains.all[at])
    }

    /// The innermost domain that holds all that a filter matches.
    pub fn domain_holding(&self, filter: &Filter<'_>) -> Option<&Domain> {
        self.domains
            .holding(|| filter.levels())
            .map(|at| &self.domains.all[at])
    }

    /// The event that a reference names, even if it is retired.
    #[inline]
    pub fn find(&self, reference: &Reference<'_>) -> Result<&Definition, Unresolved> {
        let mut versions = self
            .by_name
            .get(reference.name)
            .into_iter()
            .flatten()
            .map(|&at| &self.events[at]);
        let found = versions.find(|it| {
            reference
                .version
                .is_none_or(|version| it.event.major().unwrap_or(1) == version)
        });
        found.ok_or_else(|| Unresolved::unknown(reference))
    }

    /// Reads an entry of an application. A bare word is an event if one has that name.
    pub fn interest(&self, entry: &str) -> Result<Interest, Unresolved> {
        let is_name = |text: &str| {
            !text.contains('/') && (text.contains(['?', '@']) || self.by_name.contains_key(text))
        };
        match entry
            .strip_prefix(EVENT_PREFIX)
            .or(Some(entry).filter(|it| is_name(it)))
        {
            Some(reference) => self
                .select(&Reference::parse(reference)?)
                .map(Interest::Event),
            None => match Filter::native(entry) {
                Ok(filter) => Ok(Interest::Filter(filter.into_owned())),
                Err(why) => Err(Unresolved::invalid(format_args!(
                    "it is not a filter: {why}"
                ))),
            },
        }
    }

    /// Reads a subscription, which may name an event.
    pub fn interest_in(&self, filter: &Filter<'_>) -> Result<Interest, Unresolved> {
        match Reference::of(filter.as_str()) {
            Some(reference) => self.select(&reference?).map(Interest::Event),
            None => Ok(Interest::Filter(filter.clone().into_owned())),
        }
    }

    fn check_application(&self, application: &Application, flaws: &mut Vec<Flaw>) {
        for (key, entries) in [
            ("publishes", &application.publishes),
            ("subscribes", &application.subscribes),
        ] {
            for (item, entry) in entries.iter().enumerate() {
                if let Err(why) = self.interest(entry) {
                    let fix = "write a filter, or an event's name with values for its own fields";
                    flaws.push(
                        Flaw::new(
                            "unknown-event",
                            application,
                            key,
                            format!("{entry:?} names nothing: {why}"),
                            fix,
                        )
                        .at_item(item),
                    );
                }
            }
        }
    }
}

impl Interest {
    /// The topics that it reaches, which for an event may be more than the event's.
    pub fn filter(&self) -> &Filter<'static> {
        match self {
            Self::Filter(filter) => filter,
            Self::Event(named) => &named.filter,
        }
    }
}
