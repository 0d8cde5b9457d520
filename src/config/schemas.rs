//! Reading the schema that an event's table points to.

use std::ffi::OsStr;
use std::fs;

use miette::miette;
use topicmesh_resource::{Event, SchemaFormat};

pub fn with_schema(event: &Event) -> miette::Result<Event> {
    let mut event = event.clone();
    let Some(path) = event.schema.take() else {
        return Ok(event);
    };
    let text = fs::read_to_string(&path).map_err(|error| {
        miette!(
            help = "`schema` names a UTF-8 file, beside the one that declares the event",
            "cannot read {}, the schema of event {:?}: {error}",
            path.display(),
            event.name
        )
    })?;
    event.schema_format = event
        .schema_format
        .or(match path.extension().and_then(OsStr::to_str) {
            Some("xsd") => Some(SchemaFormat::Xml),
            Some("avsc") => Some(SchemaFormat::Avro),
            Some("proto") => Some(SchemaFormat::Protobuf),
            _ => None,
        });
    event.schema_content = Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"));
    Ok(event)
}
