//! A catalog's tables as they are written: in the extension, and as TOML.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use toml_edit::{DocumentMut, Item};
use topicmesh_resource::{DEFAULT_VPN, Queue, Resources};

use crate::EXTENSION;
use crate::document::Node;
use crate::report::Refusal;

/// The tables that a document may declare. Users, ACLs and the like never come from one.
pub(crate) const CARRIED: [&str; 6] =
    ["vpn", "catalog", "domain", "application", "queue", "policy"];

pub(crate) fn to_json(table: &impl Serialize) -> Map<String, Value> {
    match serde_json::to_value(table) {
        Ok(Value::Object(map)) => map,
        _ => Map::new(),
    }
}

/// `base`, with these keys as the extension of `node` has them.
pub(crate) fn overlay<T: Serialize + DeserializeOwned>(
    base: T,
    node: Node<'_>,
    keys: &[&str],
) -> Result<T, Refusal> {
    let Some(extension) = node.get(EXTENSION) else {
        return Ok(base);
    };
    let mut table = to_json(&base);
    for value in keys.iter().filter_map(|key| extension.child(key)) {
        value.take();
        table.insert(value.key().into(), value.json(false)?);
    }
    serde_json::from_value(table.into()).map_err(|why| extension.refusal(why))
}

/// The extension at the top of an export.
pub(crate) fn extension(all: &Resources) -> Map<String, Value> {
    let (mut tables, default) = (to_json(all), to_json(&Queue::default()));
    tables.retain(|key, _| CARRIED.contains(&key.as_str()));
    let queues = tables.get_mut("queue").and_then(Value::as_array_mut);
    for queue in queues
        .into_iter()
        .flatten()
        .filter_map(Value::as_object_mut)
    {
        queue.retain(|key, value| default.get(key) != Some(value));
    }
    tables
}

/// As a person would write them, without what goes without saying.
pub(crate) fn to_toml(all: &Resources) -> Result<String, Box<dyn std::error::Error>> {
    let mut file: DocumentMut = toml::to_string_pretty(all)?.parse()?;
    let queue: DocumentMut = toml::to_string_pretty(&Queue::default())?.parse()?;
    for (kind, tables) in file.iter_mut() {
        for table in tables
            .as_array_of_tables_mut()
            .into_iter()
            .flat_map(|it| it.iter_mut())
        {
            table.retain(|key, value| {
                let is_default = kind == "queue"
                    && queue.get(key).map(Item::to_string) == Some(value.to_string());
                !(is_default || key == "vpn" && value.as_str() == Some(DEFAULT_VPN))
            });
        }
    }
    Ok(file.to_string())
}
