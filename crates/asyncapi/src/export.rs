//! A catalog as an AsyncAPI 3 document.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Map, Value, json};
use topicmesh_catalog::{Catalog, Declarations, Flaw, Interest};
use topicmesh_resource::{Resource, Resources};

use crate::event;
use crate::names::{Names, identifier};
use crate::operations::Party;
use crate::tables::{self, CARRIED};

/// A document, and what its file has that it does not.
#[derive(Debug)]
pub struct Export {
    document: Document,
    /// Each as a line for people.
    pub notes: Vec<String>,
}

/// Why there is no document.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Unexportable {
    #[error("the file has no catalog; declare a [[domain]] and an [[event]]")]
    NoCatalog,
    #[error("a document holds one VPN's catalog; choose one of {} with --vpn", .0.join(", "))]
    WhichVpn(Vec<String>),
    #[error("VPN {vpn:?} has no application named {name:?}; it has: {}", known.join(", "))]
    NoApplication {
        vpn: String,
        name: String,
        known: Vec<String>,
    },
    #[error(transparent)]
    Flawed(Box<Flaw>),
    #[error("the document cannot be written: {0}")]
    Unwritable(String),
}

#[derive(Debug, Serialize)]
struct Document {
    asyncapi: &'static str,
    info: Value,
    channels: Map<String, Value>,
    operations: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    components: Option<Value>,
    #[serde(rename = "x-topicmesh")]
    tables: Map<String, Value>,
}

/// The catalog of a VPN, or of the only one with any; or the part of it that one application uses.
pub fn export(
    file: &Resources,
    vpn: Option<&str>,
    application: Option<&str>,
) -> Result<Export, Unexportable> {
    let mut catalogs = Declarations::in_file(file);
    let vpns = Vec::from_iter(catalogs.keys().cloned());
    let vpn = match (vpn, &vpns[..]) {
        (_, []) => return Err(Unexportable::NoCatalog),
        (Some(vpn), _) => vpn,
        (None, [only]) => only,
        (None, _) => return Err(Unexportable::WhichVpn(vpns)),
    };
    let declarations = catalogs
        .remove(vpn)
        .ok_or_else(|| Unexportable::WhichVpn(vpns.clone()))?;
    let (catalog, flaws) = Catalog::new(declarations, &[]);
    if let Some(flaw) = flaws.into_iter().next() {
        return Err(Unexportable::Flawed(flaw.into()));
    }
    let mut kept = Resources {
        vpns: file
            .vpns
            .iter()
            .filter(|it| it.name == vpn)
            .cloned()
            .collect(),
        roots: within(&file.roots, vpn),
        domains: within(&file.domains, vpn),
        applications: within(&file.applications, vpn),
        queues: within(&file.queues, vpn),
        policies: within(&file.policies, vpn),
        ..Resources::default()
    };
    if let Some(name) = application {
        narrow(&mut kept, vpn, name)?;
    }

    let (parties, mut events) = (
        Party::all(&catalog, &kept),
        Vec::from_iter(catalog.events()),
    );
    events.sort_by_key(|it| &it.key);
    let (mut channels, mut operations, mut schemas) = (Map::new(), Map::new(), Map::new());
    let (mut channel_ids, mut operation_ids, mut notes) =
        (Names::default(), Names::default(), Vec::new());
    // A queue cannot be applied without the events that it names, even as exceptions.
    let subscriptions = kept.queues.iter().flat_map(|it| &it.subscriptions);
    let named =
        BTreeSet::from_iter(
            subscriptions.filter_map(|it| match catalog.interest_in(&it.filter) {
                Ok(Interest::Event(named)) => Some(named.event),
                _ => None,
            }),
        );
    for definition in events {
        let id = &channel_ids.claim(&identifier(&definition.key.replace('@', "-v")));
        let before = operations.len();
        for (name, party) in &parties {
            for (action, operation) in party.operations(definition, id) {
                operations.insert(
                    operation_ids.claim(&identifier(&format!("{name}-{action}-{id}"))),
                    operation,
                );
            }
        }
        if application.is_some() && operations.len() == before && !named.contains(&definition.key) {
            continue;
        }
        let (channel, schema) = event::write(definition, id);
        if schema.as_ref().is_some_and(|it| {
            it["schemaFormat"] == "application/schema+json"
                || it["schemaFormat"] == "application/vnd.apache.avro+json"
        }) {
            notes.push(format!("changed: the schema of event {:?} is given as text, since AsyncAPI tools would misread or refuse it", definition.key));
        }
        channels.insert(id.clone(), channel);
        schemas.extend(schema.map(|it| (id.clone(), it)));
    }
    let tables = tables::extension(&kept);
    let count = |tables: Option<&Value>| tables.and_then(Value::as_array).map_or(0, Vec::len);
    for (kind, all) in tables::to_json(file) {
        let (carried, why) = match kind.as_str() {
            "event" => (channels.len(), OF_OTHERS),
            kind if CARRIED.contains(&kind) => (count(tables.get(kind)), OF_OTHERS),
            _ => (0, "which AsyncAPI has no place for"),
        };
        let left = count(Some(&all)) - carried;
        notes.extend((left > 0).then(|| format!("left out: {left} of [[{kind}]], {why}")));
    }
    let document = Document {
        asyncapi: "3.0.0",
        info: info(&kept, vpn, application.is_some()),
        channels,
        operations,
        components: (!schemas.is_empty()).then(|| json!({"schemas": schemas})),
        tables,
    };
    Ok(Export { document, notes })
}

const OF_OTHERS: &str = "for other VPNs or applications";

impl Export {
    /// The document as YAML.
    pub fn yaml(&self) -> Result<String, Unexportable> {
        serde_saphyr::to_string(&self.document)
            .map_err(|why| Unexportable::Unwritable(why.to_string()))
    }

    /// The document as JSON.
    pub fn json(&self) -> Result<String, Unexportable> {
        let text = serde_json::to_string_pretty(&self.document);
        text.map(|it| it + "\n")
            .map_err(|why| Unexportable::Unwritable(why.to_string()))
    }
}

/// What heads the document of a VPN, or of its one application.
pub(crate) fn info(all: &Resources, vpn: &str, is_of_application: bool) -> Value {
    let (title, description) = match all.applications.first().filter(|_| is_of_application) {
        Some(application) => (application.name.clone(), application.description.as_ref()),
        None => (
            format!("Events of VPN {vpn}"),
            all.roots.first().and_then(|it| it.description.as_ref()),
        ),
    };
    // AsyncAPI requires a version, and only a catalog's events have one.
    let mut info = json!({"title": title, "version": "1.0.0"});
    if let Some(description) = description {
        info["description"] = description.as_str().into();
    }
    info
}

fn within<T: Resource>(tables: &[T], vpn: &str) -> Vec<T> {
    tables
        .iter()
        .filter(|it| it.vpn() == vpn)
        .cloned()
        .collect()
}

/// Keeps one application, its queues, and those that their dead messages go to.
fn narrow(all: &mut Resources, vpn: &str, name: &str) -> Result<(), Unexportable> {
    let known = Vec::from_iter(all.applications.iter().map(|it| it.name.clone()));
    all.applications.retain(|it| it.name == name);
    let Some(application) = all.applications.first() else {
        return Err(Unexportable::NoApplication {
            vpn: vpn.into(),
            name: name.into(),
            known,
        });
    };
    let (mut open, mut wanted) = (application.queues.clone(), BTreeSet::new());
    while let Some(name) = open.pop() {
        let queue = all.queues.iter().find(|it| it.name == name);
        if wanted.insert(name) {
            open.extend(queue.and_then(|it| it.dead_message_queue.clone()));
        }
    }
    all.queues.retain(|it| wanted.contains(&it.name));
    Ok(())
}
