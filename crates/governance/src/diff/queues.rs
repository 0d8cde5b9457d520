//! Changes to queues, which break the applications that consume them by attracting less.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use topicmesh_catalog::{Catalog, Definition};
use topicmesh_resource::{EventState, Queue, ResourceKind, Resources};
use topicmesh_topic::Level;

use super::events::choices;
use super::{Change, Comparison, Pair, changed_keys, pairs};
use crate::index::{Events, Index};
use crate::uses::{Role, Target, Use};

/// Each queue's subscriptions, or its exceptions.
pub type Filters = HashMap<(String, Role), Vec<Target>>;

pub fn filters<'u>(uses: impl Iterator<Item = &'u Use<'u>>, catalog: &Catalog) -> Filters {
    let mut all = Filters::new();
    for it in uses.filter(|it| it.kind == ResourceKind::Queue) {
        let targets = all.entry((it.name.clone(), it.role)).or_default();
        targets.extend(it.target(catalog));
    }
    all
}

pub fn compare(
    all: &Comparison<'_>,
    files: [&Resources; 2],
    filters: &[Filters; 2],
    changes: &mut Vec<Change>,
) {
    let is_here = |it: &&Queue| it.vpn == all.old.root().vpn;
    let [olds, news] = files.map(|it| Vec::from_iter(it.queues.iter().filter(is_here).cloned()));
    let loss = |queue: &Queue, what: String| {
        let breaks = Vec::from_iter(all.consumers_of(&queue.name));
        Change::new(queue, !breaks.is_empty(), what, breaks)
    };
    for pair in pairs(&olds, &news) {
        match pair {
            Pair::Added(it) => changes.push(Change::compatible(it, "it is new")),
            Pair::Removed(it) => changes.push(loss(it, "it is removed".into())),
            Pair::Changed(old, new) => {
                let (mut judged, is_rewired) = (Vec::new(), old.subscriptions != new.subscriptions);
                if is_rewired && let Some(lost) = lost(all, &new.name, filters) {
                    judged.push("subscriptions");
                    let what = format!("it may attract less of event {:?}", lost.key);
                    changes.push(loss(new, what));
                }
                let rest = changed_keys(old, new, &judged);
                changes.extend(rest.map(|what| Change::compatible(new, what)));
            }
        }
    }
}

/// A released event of which a queue may miss messages that it got. A deprecated one may be left.
fn lost<'a>(all: &Comparison<'a>, queue: &str, filters: &[Filters; 2]) -> Option<&'a Definition> {
    let [[wanted, barred], [wants, bars]] = filters.each_ref().map(|it| {
        [Role::Consumes, Role::LeavesOut]
            .map(|role| it.get(&(queue.into(), role)).map_or(&[][..], Vec::as_slice))
    });
    let reached = wanted.iter().fold(Events::new(), |events, it| {
        events | it.events(&all.before, &all.before.live)
    });
    let is_lost = |&was: &u32| {
        let old = all.before.event(was);
        // An event that is withdrawn is a change of its own.
        let successor = all.after.position(&old.key);
        let Some(is) = successor.filter(|&it| all.after.live.contains(it)) else {
            return false;
        };
        let [wanted, barred] = [wanted, barred].map(|it| asked(&all.before, was, it));
        let [wants, bars] = [wants, bars].map(|it| asked(&all.after, is, it));
        let is_among = |it: &Asked<'_>, others: &[Asked<'_>]| others.iter().any(|o| holds(o, it));
        let mut got = wanted.iter().filter(|it| !is_among(it, &barred)).peekable();
        old.event.state == EventState::Released
            && got.peek().is_some()
            && (got.any(|it| !is_among(it, &wants)) || bars.iter().any(|it| !is_among(it, &barred)))
    };
    reached.iter().find(is_lost).map(|it| all.before.event(it))
}

/// What one filter asks of an event's levels, wherever in its template they are.
type Asked<'a> = BTreeMap<&'a str, Level<'a>>;

fn asked<'a>(index: &'a Index<'_>, event: u32, targets: &'a [Target]) -> Vec<Asked<'a>> {
    let only = Events::from([event]);
    let reaching = targets
        .iter()
        .filter(|it| !it.events(index, &only).is_empty());
    reaching.map(|it| choices(index.event(event), it)).collect()
}

fn holds(wide: &Asked<'_>, narrow: &Asked<'_>) -> bool {
    wide.iter()
        .all(|(key, wide)| match (wide, narrow.get(key)) {
            (Level::Prefix(lead), Some(Level::Prefix(text) | Level::Literal(text))) => {
                text.starts_with(lead)
            }
            (wide, narrow) => Some(wide) == narrow,
        })
}
