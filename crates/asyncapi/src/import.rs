//! A document as a catalog.

use std::collections::{HashMap, HashSet};

use topicmesh_catalog::{Catalog, Declarations, Flaw};
use topicmesh_resource::{
    Application, DEFAULT_VPN, Event, Resource, ResourceKind, Resources, SchemaFormat, TopicTemplate,
};
use topicmesh_topic::Filter;

use crate::bindings::{Usage, widen};
use crate::channel::{Channel, Edition, channels};
use crate::document::{Document, Node};
use crate::domains::{self, Member};
use crate::event::{self, Namer, portal};
use crate::names::slug;
use crate::operations::Party;
use crate::parameter::INHERITED;
use crate::report::{Note, Refusal};
use crate::tables::{self, CARRIED};
use crate::{EXTENSION, references};

/// What a document came to.
#[derive(Debug)]
pub struct Import {
    /// Its catalog, queues and policies.
    pub resources: Resources,
    /// The same, as a file.
    pub toml: String,
    /// All that was left out or changed.
    pub notes: Vec<Note>,
}

/// Reads AsyncAPI 2.x or 3.x, as JSON or YAML.
pub fn import(bytes: &[u8]) -> Result<Import, Refusal> {
    let document = Document::parse(bytes)?;
    let root = document.root();
    let edition = Edition::of(root)?;
    references::resolve_all(root)?;
    let mut all = tables::overlay(Resources::default(), root, &CARRIED)?;
    let vpn = vpn_of(&all, root)?;

    let channels = channels(root, edition)?;
    let (mut namer, mut sources, mut usage) = (Namer::new(&channels), Vec::new(), Usage::default());
    for channel in &channels {
        match channel.address.parse::<TopicTemplate>() {
            Ok(topic) => {
                all.events
                    .push(event::read(channel, topic, &vpn, &mut namer)?);
                sources.push(channel);
            }
            Err(why) => match wildcards(channel.address).filter(|_| !channel.operations.is_empty())
            {
                Some(filter) => {
                    channel.node.remark("changed: an address with wildcards is now a filter of the application, and no event");
                    channel
                        .operations
                        .iter()
                        .try_for_each(|it| usage.add(it, filter.as_str(), &filter))?;
                }
                None => channel
                    .node
                    .leave(format_args!("a channel and its operations, since {why}")),
            },
        }
    }
    add_operations(&all.events, &sources, &mut usage)?;
    add_owners(root, &vpn, usage, &sources, &mut all)?;
    if all == Resources::default() {
        let place = root.child("channels").unwrap_or(root);
        let reasons = document
            .report()
            .into_iter()
            .filter(|it| it.what.starts_with("left out: a channel"));
        let mut refusal = place.refusal("there is nothing to import; the document needs `channels` with addresses that can be topics");
        refusal
            .0
            .extend(reasons.take(10).map(|it| (it.places[0].clone(), it.what)));
        return Err(refusal);
    }

    refuse_repeats(&all, root)?;
    let catalog = settle(&mut all, &vpn, &sources, root)?;
    compare_operations(root, &catalog, &sources, &all)?;
    root.visit()?;
    all.events
        .sort_by_cached_key(|it| (it.name.clone(), it.major()));
    let toml = tables::to_toml(&all).map_err(|why| root.refusal(why))?;
    Ok(Import {
        resources: all,
        toml,
        notes: document.report(),
    })
}

fn vpn_of(all: &Resources, root: Node<'_>) -> Result<String, Refusal> {
    let mut named = (all.vpns.iter().map(|it| it.name.as_str()))
        .chain(all.roots.iter().map(Resource::vpn))
        .chain(all.domains.iter().map(Resource::vpn))
        .chain(all.applications.iter().map(Resource::vpn))
        .chain(all.queues.iter().map(Resource::vpn))
        .chain(all.policies.iter().map(Resource::vpn));
    let vpn = named.next().unwrap_or(DEFAULT_VPN);
    match named.find(|it| *it != vpn) {
        Some(other) => Err(extension(root).refusal(format_args!(
            "its tables are of both VPN {vpn:?} and {other:?}; a document holds one"
        ))),
        None => Ok(vpn.into()),
    }
}

fn extension(root: Node<'_>) -> Node<'_> {
    root.get(EXTENSION).unwrap_or(root)
}

/// An address in Solace's or MQTT's syntax that is a filter.
fn wildcards(address: &str) -> Option<Filter<'static>> {
    let levels = Vec::from_iter(address.split('/').map(|level| match level {
        "+" => "*",
        "#" => ">",
        other => other,
    }));
    let is_wild = levels.iter().any(|it| matches!(*it, "*" | ">"));
    let filter = Filter::native(&widen(&levels.join("/"))).ok()?.into_owned();
    (is_wild && !filter.is_reserved()).then_some(filter)
}

fn add_operations(
    events: &[Event],
    sources: &[&Channel<'_>],
    usage: &mut Usage,
) -> Result<(), Refusal> {
    let mut versions = HashMap::<_, usize>::new();
    events
        .iter()
        .for_each(|it| *versions.entry(&it.name).or_default() += 1);
    for (event, channel) in events
        .iter()
        .zip(sources)
        .filter(|it| !it.1.operations.is_empty())
    {
        let entry = match versions[&event.name] {
            1 => event.name.clone(),
            _ => format!("{}@{}", event.name, event.major().unwrap_or(1)),
        };
        let filter = widen(channel.address);
        let filter = Filter::native(&filter)
            .map_err(|why| channel.node.refusal(why))?
            .into_owned();
        channel
            .operations
            .iter()
            .try_for_each(|it| usage.add(it, &entry, &filter))?;
    }
    Ok(())
}

/// Declares the application that the document tells of, and domains for the events without one.
fn add_owners(
    root: Node<'_>,
    vpn: &str,
    usage: Usage,
    sources: &[&Channel<'_>],
    all: &mut Resources,
) -> Result<(), Refusal> {
    let info = |key| root.get("info")?.get(key);
    let contact = || info("contact")?.get("name")?.text();
    if root.get(EXTENSION).is_some() {
        // An export makes these from its tables.
        for node in ["title", "version", "description"]
            .into_iter()
            .filter_map(info)
        {
            let made = crate::export::info(all, vpn, true)[node.key()].take();
            let whole = crate::export::info(all, vpn, false)[node.key()].take();
            if [Some(&made), Some(&whole)].contains(&node.scalar()) {
                node.take();
            }
        }
    }
    if !usage.is_empty() {
        let name = info("title")
            .and_then(|it| it.read(slug))
            .unwrap_or("application".into());
        let application = Application {
            vpn: vpn.into(),
            owner: contact().or_else(|| info("x-ep-application-domain-name")?.text()),
            description: info("description").and_then(Node::text),
            ..Application::named(&name)
        };
        usage.declare(application, all);
    }
    let declared = all.domains.iter();
    let mut members = Vec::new();
    for (event, channel) in all
        .events
        .iter_mut()
        .zip(sources)
        .filter(|it| it.0.domain.is_empty())
    {
        // A channel that somebody added to an export belongs where its address is.
        let filter = widen(channel.address);
        let holders = declared
            .clone()
            .filter(|it| Filter::native(&filter).is_ok_and(|filter| it.contains(&filter)));
        match holders.max_by_key(|it| it.prefix.filter().as_str().len()) {
            Some(domain) => event.domain.clone_from(&domain.name),
            None => {
                let label = portal(channel, "x-ep-application-domain-name").and_then(Node::text);
                members.push(Member {
                    event,
                    channel: channel.node,
                    label,
                });
            }
        }
    }
    if members.is_empty() {
        return Ok(());
    }
    let owner = contact()
        .or_else(|| info("title")?.text())
        .unwrap_or("unknown".into());
    domains::assign(members, &owner, &mut all.domains)
}

fn refuse_repeats(all: &Resources, root: Node<'_>) -> Result<(), Refusal> {
    fn names<T: Resource>(tables: &[T]) -> impl Iterator<Item = String> {
        tables
            .iter()
            .map(|it| format!("{} {:?}", T::KIND, it.name()))
    }
    let mut names = names(&all.vpns)
        .chain(names(&all.roots))
        .chain(names(&all.domains))
        .chain(names(&all.events))
        .chain(names(&all.applications))
        .chain(names(&all.queues))
        .chain(names(&all.policies));
    let mut seen = HashSet::new();
    match names.find(|it| !seen.insert(it.clone())) {
        Some(name) => Err(extension(root).refusal(format_args!(
            "{name} is declared twice; rename or remove one"
        ))),
        None => Ok(()),
    }
}

/// Compiles the catalog as a broker will, and gives up what a broker would refuse.
fn settle(
    all: &mut Resources,
    vpn: &str,
    sources: &[&Channel<'_>],
    root: Node<'_>,
) -> Result<Catalog, Refusal> {
    let compile = |all: &Resources| {
        Catalog::new(
            Declarations::in_file(all)
                .remove(vpn)
                .unwrap_or_else(|| Declarations::empty(vpn)),
            &[],
        )
    };
    let mut inherited = Vec::new();
    for (at, (event, channel)) in all.events.iter_mut().zip(sources).enumerate() {
        for parameter in channel.node.members("parameters") {
            if parameter.follow().get(INHERITED).map(Node::take).is_some() {
                inherited.extend(
                    event
                        .levels
                        .remove_entry(parameter.key())
                        .map(|it| (at, it)),
                );
            }
        }
    }
    let (mut catalog, mut flaws) = compile(all);
    // One that was edited since the export is now the event's own.
    inherited.retain(|(at, (name, rules))| {
        catalog.events()[*at]
            .field(name)
            .is_some_and(|it| it.rules != *rules)
    });
    if !inherited.is_empty() {
        for (at, level) in inherited {
            all.events[at].levels.extend([level]);
        }
        (catalog, flaws) = compile(all);
    }
    let positions = HashMap::<_, _>::from_iter(
        catalog
            .events()
            .iter()
            .zip(0..)
            .map(|(it, at)| (&it.key, at)),
    );
    for flaw in flaws {
        let Flaw {
            rule,
            kind,
            name,
            reason,
            ..
        } = &flaw;
        let Some(&at) = positions.get(name).filter(|_| *kind == ResourceKind::Event) else {
            return Err(extension(root).refusal(flaw));
        };
        let (event, node): (&mut Event, _) = (&mut all.events[at], sources[at].node);
        if *rule != "bad-schema" {
            return Err(node.refusal(flaw));
        }
        node.remark(format_args!(
            "changed: a schema is kept and not enforced, since {reason}"
        ));
        event.schema_format = Some(SchemaFormat::Other);
    }
    Ok(catalog)
}

/// An export's operations repeat its tables, so one that says something else is reported.
fn compare_operations(
    root: Node<'_>,
    catalog: &Catalog,
    sources: &[&Channel<'_>],
    all: &Resources,
) -> Result<(), Refusal> {
    let parties = Party::all(catalog, all);
    let events =
        HashMap::<_, _>::from_iter(sources.iter().map(|it| it.node.id).zip(catalog.events()));
    for operation in root.members("operations") {
        let Some(extension) = operation.follow().get(EXTENSION) else {
            continue;
        };
        let written = operation.json(false)?;
        let derived = || {
            let (party, channel) = (
                parties.get(extension.get("application")?.str()?)?,
                operation.get("channel")?,
            );
            party
                .operations(events.get(&channel.id)?, channel.key())
                .find(|it| it.1 == written)
        };
        if derived().is_some() {
            operation.take();
        } else {
            operation.leave(format_args!(
                "an operation that differs from the tables under /{EXTENSION}, which prevail"
            ));
        }
    }
    Ok(())
}
