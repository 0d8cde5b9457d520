//! The ACLs and queues that let each application do what it declares, and little else.

use hashbrown::HashSet;
use serde::Serialize;
use topicmesh_catalog::{Catalog, Definition, EVENT_PREFIX, Named, Slot};
use topicmesh_resource::{
    Piece, Resource, ResourceKind, Resources, Stance, Supply, Template, check_queue_name,
};
use topicmesh_topic::Level;

use crate::index::Index;
use crate::uses::{Role, Target, Use, uses};

/// The most exceptions that one entry of `publishes` becomes.
const MAX_EXCEPTIONS: usize = 256;

/// What follows from the applications. It serializes as the tables of a file.
#[derive(Debug, Default, Serialize)]
pub struct Derived {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    acl: Vec<Acl>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    queue: Vec<Queue>,
    /// Where more is granted than was declared, and what was left out.
    #[serde(skip)]
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
struct Acl {
    name: String,
    vpn: String,
    publish: Rule,
    subscribe: Rule,
}

#[derive(Debug, Default, Serialize)]
struct Rule {
    default: Stance,
    exceptions: Vec<String>,
}

#[derive(Debug, Serialize)]
struct Queue {
    name: String,
    vpn: String,
    owner: String,
    subscriptions: Vec<String>,
}

/// For each application, an ACL and, if it subscribes to anything, a queue, both under its name.
pub fn derive(catalogs: &[Catalog], resources: &Resources) -> Derived {
    let (mut derived, all) = (Derived::default(), uses(resources));
    let (queues, acls) = (names(&resources.queues), names(&resources.acls));
    for catalog in catalogs {
        let (index, vpn) = (Index::new(catalog), &*catalog.root().vpn);
        let mut entries = all
            .get(vpn)
            .into_iter()
            .flatten()
            .filter(|it| it.kind == ResourceKind::Application)
            .peekable();
        for application in catalog.applications() {
            let (name, mut notes) = (&application.name, Vec::new());
            let (mut publish, mut subscribe, mut subscriptions) =
                (Rule::default(), Rule::default(), Vec::new());
            while let Some(entry) = entries.next_if(|it| it.name == *name) {
                let Ok(target) = entry.target(catalog) else {
                    continue;
                };
                let granted = grants(&index, entry, &target, &mut notes);
                if entry.role == Role::Publishes {
                    publish.exceptions.extend(granted);
                } else if !granted.is_empty() {
                    subscribe.exceptions.extend(granted);
                    subscriptions.extend(subscription(entry, &target, &mut notes));
                }
            }
            for list in [
                &mut publish.exceptions,
                &mut subscribe.exceptions,
                &mut subscriptions,
            ] {
                let mut seen = HashSet::new();
                list.retain(|it| seen.insert(it.clone()));
            }
            if acls.contains(&(vpn, name.clone())) {
                notes.push(
                    "the file has an ACL of this name, which the derived one would replace".into(),
                );
            }
            derived.acl.push(Acl {
                name: name.clone(),
                vpn: vpn.into(),
                publish,
                subscribe,
            });
            match check_queue_name(name) {
                _ if subscriptions.is_empty() => {}
                _ if queues.contains(&(vpn, name.clone())) => {
                    notes.push("no queue is derived, since the file has one of this name".into())
                }
                Err(why) => notes.push(format!("no queue is derived, since {why}")),
                Ok(()) => derived.queue.push(Queue {
                    name: name.clone(),
                    vpn: vpn.into(),
                    owner: name.clone(),
                    subscriptions,
                }),
            }
            derived
                .notes
                .extend(notes.iter().map(|it| format!("application {name:?}: {it}")));
        }
    }
    derived
}

fn names<T: Resource>(all: &[T]) -> HashSet<(&str, String)> {
    all.iter().map(|it| (it.vpn(), it.name())).collect()
}

/// The exceptions that admit one entry.
fn grants(
    index: &Index<'_>,
    entry: &Use<'_>,
    target: &Target,
    notes: &mut Vec<String>,
) -> Vec<String> {
    let event = target.named().and_then(|it| index.position(&it.event));
    let filter = target.interest.filter();
    let granted = match target.named().zip(event) {
        Some((_, event)) if index.retired.contains(event) => {
            notes.push(format!("{} is retired, so it is left out", entry.text));
            return Vec::new();
        }
        Some((named, event)) if entry.role == Role::Publishes => expand(index, event, named, notes),
        // The broker admits a subscription only if one exception holds all of its filter.
        Some(_) => vec![Vec::from_iter(filter.levels().map(|it| spell(it, notes))).join("/")],
        None => vec![filter.to_string()],
    };
    let (mut valid, mut others) = (Vec::new(), None);
    for text in granted {
        match text.parse::<Template>() {
            Err(why) => notes.push(format!("{} is left out, since {why}", entry.text)),
            Ok(template) => {
                let is_variable = |it: &Level<'_>| target.is_variable(*it);
                let levels = Vec::from_iter(
                    template
                        .filter()
                        .levels()
                        .map(|it| if is_variable(&it) { Level::Any } else { it }),
                );
                others = others.or_else(|| {
                    index
                        .matching(&levels, &index.live)
                        .iter()
                        .find(|&it| event.is_some_and(|own| own != it))
                });
                valid.push(text);
            }
        }
    }
    notes.extend(others.map(|it| {
        format!(
            "what admits {} also admits topics of event {:?}",
            entry.text,
            index.event(it).key
        )
    }));
    valid
}

/// A filter for each choice of enumerated values, from the left and as far as the bound allows.
fn expand(index: &Index<'_>, event: u32, named: &Named, notes: &mut Vec<String>) -> Vec<String> {
    let (definition, mut filters) = (index.event(event), vec![Vec::new()]);
    for (at, (level, language)) in named
        .filter
        .levels()
        .zip(&index.levels[event as usize])
        .enumerate()
    {
        let is_chosen = |text: &&String| {
            let (own, mut is_chosen) = (definition.event.topic.levels().nth(at), true);
            Piece::read(own.unwrap_or_default(), text, &mut |name, value| {
                is_chosen &= named.allows(name, value)
            });
            is_chosen
        };
        let listed = language
            .listed
            .as_ref()
            .map(|all| Vec::from_iter(all.iter().filter(is_chosen)));
        let choices = match (
            variable(definition, at).filter(|_| !matches!(level, Level::Literal(_))),
            listed,
        ) {
            (Some(variable), _) => vec![variable.into()],
            (_, Some(texts)) if texts.len() * filters.len() <= MAX_EXCEPTIONS => texts
                .iter()
                .map(|it| spell(Level::Literal(it), notes))
                .collect(),
            (_, listed) => {
                notes.extend(listed.map(|_| {
                    format!(
                        "level {} of {} has too many values to list",
                        at + 1,
                        named.event
                    )
                }));
                vec![spell(level, notes)]
            }
        };
        filters = filters
            .iter()
            .flat_map(|start| {
                choices
                    .iter()
                    .map(|it| [&start[..], std::slice::from_ref(it)].concat())
            })
            .collect();
    }
    filters
        .iter()
        .map(|levels: &Vec<String>| levels.join("/"))
        .collect()
}

fn variable(definition: &Definition, at: usize) -> Option<&'static str> {
    let Slot::Field(field) = definition.slots[at] else {
        return None;
    };
    match definition.fields[field].rules.from {
        Some(Supply::User) => Some("$client-username"),
        Some(Supply::ClientId) => Some("$client-id"),
        _ => None,
    }
}

/// One level of an exception. Text that an ACL would read as syntax is cut back to a prefix.
fn spell(level: Level<'_>, notes: &mut Vec<String>) -> String {
    let (Level::Literal(text) | Level::Prefix(text)) = level else {
        return "*".into();
    };
    let is_syntax =
        text.ends_with(['*', '>']) || text.contains("$client") || matches!(text, "+" | "#");
    if is_syntax {
        let lead = text
            .split(['*', '>', '$', '+', '#'])
            .next()
            .unwrap_or_default();
        notes.push(format!(
            "an ACL cannot spell the level {text:?}, so {lead}* stands for it"
        ));
        return format!("{lead}*");
    }
    format!(
        "{text}{}",
        if matches!(level, Level::Prefix(_)) {
            "*"
        } else {
            ""
        }
    )
}

/// An event stays a name, so that the queue follows a change to its template.
fn subscription(entry: &Use<'_>, target: &Target, notes: &mut Vec<String>) -> Option<String> {
    if target.named().is_some() {
        return Some([EVENT_PREFIX, entry.text.trim_start_matches(EVENT_PREFIX)].concat());
    } else if target
        .interest
        .filter()
        .levels()
        .any(|it| target.is_variable(it))
    {
        notes.push(format!(
            "{} differs for each client, so its queue does not have it",
            entry.text
        ));
        return None;
    }
    Some(target.interest.filter().to_string())
}
