//! Reading the schema that an event's table points to.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use miette::miette;
use topicmesh_resource::{Event, SchemaFormat};

const MAX_BYTES: u64 = 16 << 20;

/// A file that several events share is read once.
pub fn with_schemas(events: &[Event]) -> miette::Result<Vec<Event>> {
    let (mut texts, mut events) = (HashMap::<_, String>::new(), events.to_vec());
    for event in &mut events {
        let Some(path) = event.schema.take() else {
            continue;
        };
        let extension = path
            .extension()
            .and_then(|it| it.to_str())
            .map(str::to_ascii_lowercase);
        event.schema_format = event.schema_format.or(match extension.as_deref() {
            Some("xsd") => Some(SchemaFormat::Xml),
            Some("avsc") => Some(SchemaFormat::Avro),
            Some("proto") => Some(SchemaFormat::Protobuf),
            _ => None,
        });
        let is_yaml = matches!(extension.as_deref(), Some("yaml" | "yml"))
            && event.schema_format.unwrap_or_default() == SchemaFormat::JsonSchema;
        event.schema_content = Some(match texts.entry((path.clone(), is_yaml)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(load(&path, is_yaml, &event.name)?).clone(),
        });
    }
    Ok(events)
}

fn load(path: &Path, is_yaml: bool, event: &str) -> miette::Result<String> {
    let file = path.display();
    let text = read(path).map_err(|error| {
        miette!(
            help = "`schema` names a UTF-8 file, beside the one that declares the event",
            "cannot read {file}, the schema of event {event:?}: {error}"
        )
    })?;
    if !is_yaml {
        return Ok(text);
    }
    let schema = topicmesh_asyncapi::read_yaml(text.as_bytes());
    schema.map(|it| it.to_string()).map_err(|error| {
        miette!(
            help = "write one YAML document, at most 64 deep, with `$ref` for what repeats",
            "cannot use {file}, the schema of event {event:?}: {error}"
        )
    })
}

fn read(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?.take(MAX_BYTES + 1);
    match io::read_to_string(&mut file) {
        _ if file.limit() == 0 => Err(io::Error::other("it is larger than 16 MiB")),
        text => Ok(text?.trim_start_matches('\u{feff}').replace("\r\n", "\n")),
    }
}
