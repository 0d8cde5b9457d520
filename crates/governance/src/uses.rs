//! Every place where a file refers to topics.

use hashbrown::HashMap;
use topicmesh_catalog::{Catalog, Interest, Named, Unresolved};
use topicmesh_resource::{Resource, ResourceKind, Resources, Variable};
use topicmesh_topic::{Filter, Level, Subscription, Syntax};

use crate::index::{Events, Index};

/// One item of a list of filters or events.
pub struct Use<'a> {
    pub kind: ResourceKind,
    /// The position of its table among those of its kind.
    pub table: usize,
    pub name: String,
    pub keys: &'static [&'static str],
    pub item: usize,
    pub role: Role,
    /// As it was written.
    pub text: String,
    /// Unless it takes a catalog to read it.
    filter: Option<&'a Filter<'static>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Publishes,
    Consumes,
    /// A queue's exception.
    LeavesOut,
    /// An ACL, policy, cache or replay log.
    Governs,
}

/// What a use stands for in one catalog.
pub struct Target {
    pub interest: Interest,
    has_variables: bool,
}

/// By VPN, with each table's together.
pub fn uses(all: &Resources) -> HashMap<&str, Vec<Use<'_>>> {
    use Role::*;
    let mut found = Found::default();
    for (at, it) in all.applications.iter().enumerate() {
        found.add(
            it,
            at,
            &["publishes"],
            it.publishes.iter().map(|it| (Publishes, it.clone(), None)),
        );
        found.add(
            it,
            at,
            &["subscribes"],
            it.subscribes.iter().map(|it| (Consumes, it.clone(), None)),
        );
    }
    for (at, queue) in all.queues.iter().enumerate() {
        let items = queue.subscriptions.iter().map(|it| {
            (
                if it.is_exception { LeavesOut } else { Consumes },
                it.to_string(),
                Some(&it.filter).filter(|it| !it.is_by_name()),
            )
        });
        found.add(queue, at, &["subscriptions"], items);
    }
    for (at, it) in all.acls.iter().enumerate() {
        found.filters(
            it,
            at,
            &["publish", "exceptions"],
            Governs,
            it.publish.exceptions.iter().map(|it| it.filter()),
        );
        found.filters(
            it,
            at,
            &["subscribe", "exceptions"],
            Governs,
            it.subscribe.exceptions.iter().map(|it| it.filter()),
        );
    }
    for (at, it) in all.users.iter().enumerate() {
        found.filters(
            it,
            at,
            &["subscriptions"],
            Consumes,
            it.terms().subscriptions.iter().map(|it| it.filter()),
        );
    }
    for (at, it) in all.groups.iter().enumerate() {
        found.filters(
            it,
            at,
            &["subscriptions"],
            Consumes,
            it.terms().subscriptions.iter().map(|it| it.filter()),
        );
    }
    for (at, it) in all.caches.iter().enumerate() {
        found.filters(it, at, &["topics"], Governs, it.topics.iter());
    }
    for (at, it) in all.replays.iter().enumerate() {
        found.filters(it, at, &["topics"], Governs, it.topics.iter());
    }
    for (at, it) in all.policies.iter().enumerate() {
        found.filters(it, at, &["topics"], Governs, it.topics.iter());
    }
    found.0
}

#[derive(Default)]
struct Found<'a>(HashMap<&'a str, Vec<Use<'a>>>);

impl<'a> Found<'a> {
    fn add<T: Resource>(
        &mut self,
        resource: &'a T,
        table: usize,
        keys: &'static [&'static str],
        items: impl Iterator<Item = (Role, String, Option<&'a Filter<'static>>)>,
    ) {
        let (kind, name) = (T::KIND, resource.name());
        let items = items.enumerate().map(|(item, (role, text, filter))| Use {
            kind,
            table,
            name: name.clone(),
            keys,
            item,
            role,
            text,
            filter,
        });
        self.0.entry(resource.vpn()).or_default().extend(items);
    }

    fn filters<T: Resource>(
        &mut self,
        resource: &'a T,
        table: usize,
        keys: &'static [&'static str],
        role: Role,
        filters: impl Iterator<Item = &'a Filter<'static>>,
    ) {
        self.add(
            resource,
            table,
            keys,
            filters.map(|it| (role, it.to_string(), Some(it))),
        );
    }
}

impl Use<'_> {
    pub fn target(&self, catalog: &Catalog) -> Result<Target, Unresolved> {
        use ResourceKind::*;
        let interest = match self.filter {
            Some(filter) => Interest::Filter(filter.clone()),
            None => {
                match catalog.interest(&self.text[usize::from(self.role == Role::LeavesOut)..])? {
                    Interest::Filter(filter) => {
                        let bare = Subscription::parse(filter.as_str(), Syntax::Native)
                            .map(|it| it.filter.into_owned());
                        Interest::Filter(bare.unwrap_or(filter))
                    }
                    named => named,
                }
            }
        };
        let has_variables = matches!(self.kind, Application | Acl | User | Group);
        Ok(Target {
            interest,
            has_variables,
        })
    }
}

impl Target {
    pub fn named(&self) -> Option<&Named> {
        match &self.interest {
            Interest::Event(named) => Some(named),
            Interest::Filter(_) => None,
        }
    }

    pub fn is_variable(&self, level: Level<'_>) -> bool {
        self.has_variables
            && matches!(level, Level::Literal(text) if Variable::named(text).is_some())
    }

    /// A client's name may be anything.
    pub fn levels(&self) -> Vec<Level<'_>> {
        let levels = self.interest.filter().levels();
        levels
            .map(|it| if self.is_variable(it) { Level::Any } else { it })
            .collect()
    }

    /// Those of `among` that it may reach.
    pub fn events(&self, index: &Index<'_>, among: &Events) -> Events {
        match self.named() {
            Some(named) => index
                .position(&named.event)
                .into_iter()
                .filter(|&it| among.contains(it))
                .collect(),
            None => index.matching(&self.levels(), among),
        }
    }
}
