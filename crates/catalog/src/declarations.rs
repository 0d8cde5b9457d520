use std::collections::BTreeMap;

use topicmesh_resource::{Application, Definitions, Domain, Event, Resource, Resources, Root};

/// The tables of one VPN's catalog.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the types say it")]
pub struct Declarations {
    pub root: Root,
    pub domains: Vec<Domain>,
    pub events: Vec<Event>,
    pub applications: Vec<Application>,
}

impl Declarations {
    /// A catalog with nothing in it.
    pub fn empty(vpn: &str) -> Self {
        Self {
            root: Root::of_vpn(vpn),
            domains: Vec::new(),
            events: Vec::new(),
            applications: Vec::new(),
        }
    }

    /// Those of each VPN that a file has any for.
    pub fn in_file(all: &Resources) -> BTreeMap<String, Self> {
        Self::by_vpn(
            all.roots.iter(),
            all.domains.iter(),
            all.events.iter(),
            all.applications.iter(),
        )
    }

    /// Those of each VPN that a broker has any for.
    pub fn in_broker(all: &Definitions) -> BTreeMap<String, Self> {
        fn bare<T, U>(declared: &[(T, U)]) -> impl Iterator<Item = &T> {
            declared.iter().map(|it| &it.0)
        }
        Self::by_vpn(
            bare(&all.roots),
            bare(&all.domains),
            bare(&all.events),
            bare(&all.applications),
        )
    }

    fn by_vpn<'a>(
        roots: impl Iterator<Item = &'a Root>,
        domains: impl Iterator<Item = &'a Domain>,
        events: impl Iterator<Item = &'a Event>,
        applications: impl Iterator<Item = &'a Application>,
    ) -> BTreeMap<String, Self> {
        fn of<'m>(
            all: &'m mut BTreeMap<String, Declarations>,
            resource: &impl Resource,
        ) -> &'m mut Declarations {
            all.entry(resource.vpn().into())
                .or_insert_with_key(|vpn| Declarations::empty(vpn))
        }
        let mut all = BTreeMap::new();
        roots.for_each(|it| of(&mut all, it).root = it.clone());
        domains.for_each(|it| of(&mut all, it).domains.push(it.clone()));
        events.for_each(|it| of(&mut all, it).events.push(it.clone()));
        applications.for_each(|it| of(&mut all, it).applications.push(it.clone()));
        all
    }
}
