//! What has changed between two editions of a file, and whom that breaks.

mod domains;
mod events;
mod queues;
mod schemas;

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::{HashMap, HashSet};
use serde::Serialize;
use topicmesh_catalog::{Catalog, Declarations, Flaw};
use topicmesh_resource::{Resource, ResourceKind, Resources};

use crate::index::Index;
use crate::uses::{Target, Use, uses};

/// A file, with its catalogs compiled.
pub struct Edition {
    resources: Resources,
    catalogs: Vec<Catalog>,
}

/// One difference.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    /// Whether something that worked may no longer.
    #[serde(rename = "breaking")]
    pub is_breaking: bool,
    /// The kind of table that changed.
    pub kind: ResourceKind,
    /// Its name.
    pub name: String,
    /// And its VPN.
    pub vpn: String,
    /// What changed.
    pub change: String,
    /// Those that the files declare and that it breaks.
    pub breaks: Vec<Party>,
}

/// Something that a change breaks.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Party {
    /// An application, a queue, an ACL, or another table with filters.
    pub kind: ResourceKind,
    /// Its name.
    pub name: String,
    /// The filter, event or queue that it relies on.
    pub through: String,
}

/// One VPN, before and after.
struct Comparison<'a> {
    old: &'a Catalog,
    new: &'a Catalog,
    before: Index<'a>,
    after: Index<'a>,
    /// What relied on the old catalog and will meet the new one, with what it stood for.
    users: Vec<User<'a>>,
    /// The applications that consume each queue.
    consumers: HashMap<&'a str, Vec<&'a str>>,
}

type User<'a> = (Use<'a>, Target);

/// Every change, by VPN.
pub fn diff(old: &Edition, new: &Edition) -> Vec<Change> {
    let (mut changes, mut old_uses, new_uses) =
        (Vec::new(), uses(&old.resources), uses(&new.resources));
    let [olds, news] = [old, new]
        .map(|it| BTreeMap::from_iter(it.catalogs.iter().map(|it| (&*it.root().vpn, it))));
    for &vpn in BTreeSet::from_iter(olds.keys().chain(news.keys())) {
        let empty = Catalog::new(Declarations::empty(vpn), &[]).0;
        let [before, after] = [&olds, &news].map(|it| it.get(vpn).copied().unwrap_or(&empty));
        // The broker's own tables change with the file, but an application runs on as it was built.
        let now = Vec::from_iter(new_uses.get(vpn).into_iter().flatten());
        let tables: HashSet<_> = now.iter().map(|it| (it.kind, &*it.name)).collect();
        let entries: HashSet<_> = now
            .iter()
            .map(|it| (it.kind, &*it.name, it.keys, &*it.text))
            .collect();
        let stays = |it: &Use<'_>| {
            it.kind == ResourceKind::Application
                || !tables.contains(&(it.kind, &*it.name))
                || entries.contains(&(it.kind, &*it.name, it.keys, &*it.text))
        };
        let filters = [
            queues::filters(old_uses.get(vpn).into_iter().flatten(), before),
            queues::filters(now.iter().copied(), after),
        ];
        let users = old_uses.remove(vpn).into_iter().flatten().filter(stays);
        let users = users
            .filter_map(|it| it.target(before).ok().map(|target| (it, target)))
            .collect();
        let mut consumers = HashMap::<_, Vec<_>>::new();
        for application in before.applications() {
            application
                .queues
                .iter()
                .for_each(|it| consumers.entry(&**it).or_default().push(&*application.name));
        }
        let comparison = Comparison {
            old: before,
            new: after,
            before: Index::new(before),
            after: Index::new(after),
            users,
            consumers,
        };
        domains::compare(&comparison, &mut changes);
        events::compare(&comparison, &mut changes);
        comparison.applications(&mut changes);
        let files = [&old.resources, &new.resources];
        queues::compare(&comparison, files, &filters, &mut changes);
    }
    changes
}

impl Edition {
    /// Refuses any flaw but a name that means nothing, which is what a breaking change leaves behind.
    pub fn new(resources: Resources) -> Result<Self, Box<Flaw>> {
        let compile = |declarations| {
            let (catalog, flaws) = Catalog::new(declarations, &[]);
            let flaw = flaws.into_iter().find(|it| it.rule != "unknown-event");
            flaw.map_or(Ok(catalog), |it| Err(Box::new(it)))
        };
        let catalogs = Declarations::in_file(&resources)
            .into_values()
            .map(compile)
            .collect::<Result<_, _>>()?;
        Ok(Self {
            resources,
            catalogs,
        })
    }
}

impl<'a> Comparison<'a> {
    /// The tables of these, and the applications that consume the queues among them.
    fn parties<'u>(&self, users: impl IntoIterator<Item = &'u User<'a>>) -> Vec<Party>
    where
        'a: 'u,
    {
        let (mut parties, mut seen) = (Vec::new(), HashSet::new());
        for (it, _) in users
            .into_iter()
            .filter(|it| seen.insert((it.0.kind, it.0.table)))
        {
            parties.push(Party {
                kind: it.kind,
                name: it.name.clone(),
                through: it.text.clone(),
            });
            if it.kind == ResourceKind::Queue {
                parties.extend(self.consumers_of(&it.name));
            }
        }
        parties
    }

    fn consumers_of(&self, queue: &str) -> impl Iterator<Item = Party> {
        let names = self.consumers.get(queue).into_iter().flatten();
        names.map(move |&name| Party {
            kind: ResourceKind::Application,
            name: name.into(),
            through: format!("queue {queue}"),
        })
    }

    fn applications(&self, changes: &mut Vec<Change>) {
        for pair in pairs(self.old.applications(), self.new.applications()) {
            changes.push(match pair {
                Pair::Added(it) => Change::compatible(it, "it is new"),
                Pair::Removed(it) => Change::compatible(it, "it is removed"),
                Pair::Changed(old, new) => {
                    Change::compatible(new, changed_keys(old, new, &[]).unwrap_or_default())
                }
            });
        }
    }
}

impl Change {
    fn new<T: Resource>(
        of: &T,
        is_breaking: bool,
        change: impl Into<String>,
        breaks: Vec<Party>,
    ) -> Self {
        Self {
            is_breaking,
            kind: T::KIND,
            name: of.name(),
            vpn: of.vpn().into(),
            change: change.into(),
            breaks,
        }
    }

    fn compatible(of: &impl Resource, change: impl Into<String>) -> Self {
        Self::new(of, false, change, Vec::new())
    }
}

enum Pair<'a, T> {
    Added(&'a T),
    Removed(&'a T),
    Changed(&'a T, &'a T),
}

fn pairs<'a, T: Resource>(old: &'a [T], new: &'a [T]) -> Vec<Pair<'a, T>> {
    let [before, after] =
        [old, new].map(|all| HashMap::<_, _>::from_iter(all.iter().map(|it| (it.name(), it))));
    let removed = old
        .iter()
        .filter(|it| !after.contains_key(&it.name()))
        .map(Pair::Removed);
    let others = new.iter().filter_map(|it| match before.get(&it.name()) {
        None => Some(Pair::Added(it)),
        Some(&old) => (old != it).then_some(Pair::Changed(old, it)),
    });
    removed.chain(others).collect()
}

/// Says which keys differ, but for those that are judged on their own.
fn changed_keys<T: Serialize>(old: &T, new: &T, judged: &[&str]) -> Option<String> {
    let [old, new] = [old, new].map(|it| serde_json::to_value(it).unwrap_or_default());
    let keys = BTreeSet::from_iter(
        [&old, &new]
            .into_iter()
            .filter_map(|it| it.as_object())
            .flat_map(|it| it.keys()),
    );
    let keys = keys
        .into_iter()
        .filter(|&key| old.get(key) != new.get(key) && !judged.contains(&&**key));
    let keys = Vec::from_iter(keys.map(|it| format!("`{it}`")));
    (!keys.is_empty()).then(|| format!("its {} changed", keys.join(", ")))
}
