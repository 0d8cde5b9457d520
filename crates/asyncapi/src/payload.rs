//! The messages of a channel as an event's one content type and schema, and back.

use serde_json::{Value, json};
use topicmesh_resource::{Event, SchemaFormat};

use crate::EXTENSION;
use crate::channel::{Channel, Layers};
use crate::document::Node;
use crate::references::fragment;
use crate::report::Refusal;
use crate::schema::{self, DRAFT_7};

pub(crate) fn read(channel: &Channel<'_>, event: &mut Event) -> Result<(), Refusal> {
    let default = channel.node.at(0).get("defaultContentType");
    let types = Vec::from_iter(
        channel
            .messages
            .iter()
            .map(|it| it.get("contentType").or(default)),
    );
    let spelled = Vec::from_iter(types.iter().map(|it| it.and_then(Node::spelling)));
    if spelled.iter().all(|it| *it == spelled[0]) {
        event.content_type = types
            .iter()
            .flatten()
            .filter_map(|it| it.text())
            .reduce(|first, _| first);
    }
    if channel.messages.len() > 1 {
        channel
            .node
            .remark("changed: the messages of one address are now one event");
    }

    let schemas = Vec::from_iter(channel.messages.iter().filter_map(schema_of));
    let is_ours = channel.node.get(EXTENSION).is_some();
    let (format, content) = match schemas[..] {
        [] => return Ok(()),
        // A message with no schema may be anything, and so then may the event.
        _ if schemas.len() < channel.messages.len() => return Ok(()),
        [(format, only)] if only.str().is_some() => (format, only.text().unwrap_or_default()),
        _ => match schemas.iter().find(|it| it.0 != SchemaFormat::JsonSchema) {
            Some(&(format, node)) => (format, as_given(format, node)?),
            None => {
                let mut nodes = Vec::from_iter(schemas.iter().map(|it| it.1));
                nodes.dedup_by_key(|it| it.id);
                let mut schema = schema::extract(&nodes)?;
                if let Some(map) = schema.as_object_mut().filter(|_| !is_ours) {
                    map.entry("$schema").or_insert(DRAFT_7.into());
                }
                (SchemaFormat::JsonSchema, format!("{schema:#}\n"))
            }
        },
    };
    channel.node.spend(content.len());
    event.schema_content = Some(content);
    event.schema_format = Some(format).filter(|it| *it != SchemaFormat::JsonSchema);
    let is_other = |media: &String| !media.to_ascii_lowercase().contains("json");
    if !is_ours && format == SchemaFormat::JsonSchema && spelled.iter().flatten().any(is_other) {
        channel.node.remark(
            "changed: the JSON Schema of a payload that is not JSON is kept, and not enforced",
        );
        event.schema_format = Some(SchemaFormat::Other);
    }
    Ok(())
}

/// An event's schema, as the component with this name.
pub(crate) fn write(event: &Event, id: &str) -> Option<Value> {
    let text = event.schema_content.as_deref()?;
    let parsed = serde_json::from_str::<Value>(text).ok();
    let media = match event.schema_format.unwrap_or_default() {
        SchemaFormat::JsonSchema => {
            let home = fragment(["components", "schemas", id]);
            match parsed.and_then(|it| schema::embed(it, &home)) {
                Some(schema) => return Some(schema),
                None => "application/schema+json",
            }
        }
        SchemaFormat::Avro => match parsed.filter(|it| !it.is_string() && is_avro(it)) {
            Some(schema) => {
                return Some(
                    json!({"schemaFormat": "application/vnd.apache.avro+json;version=1.9.0", "schema": schema}),
                );
            }
            // With a version, readers would hold it to Avro's rules and refuse the whole document.
            None => "application/vnd.apache.avro+json",
        },
        SchemaFormat::Protobuf if text.contains("proto3") => {
            "application/vnd.google.protobuf;version=3"
        }
        SchemaFormat::Protobuf => "application/vnd.google.protobuf;version=2",
        SchemaFormat::Xml => "application/xml",
        SchemaFormat::Other => "text/plain",
    };
    Some(json!({"schemaFormat": media, "schema": text}))
}

fn schema_of<'a>(message: &Layers<'a>) -> Option<(SchemaFormat, Node<'a>)> {
    let payload = message.get("payload")?;
    let (media, schema) = match (payload.get("schemaFormat"), payload.get("schema")) {
        (media @ Some(_), Some(schema)) => (media, schema),
        _ => (message.get("schemaFormat"), payload),
    };
    let known = |media: &str| {
        let formats = [
            ("vnd.aai.asyncapi", SchemaFormat::JsonSchema),
            ("application/schema+", SchemaFormat::JsonSchema),
            ("avro", SchemaFormat::Avro),
            ("protobuf", SchemaFormat::Protobuf),
            ("xml", SchemaFormat::Xml),
            ("xsd", SchemaFormat::Xml),
            ("text/plain", SchemaFormat::Other),
        ];
        formats
            .iter()
            .find(|it| media.contains(it.0))
            .map(|it| it.1)
    };
    let format = media.map(|it| it.read(known).unwrap_or(SchemaFormat::Other));
    Some((format.unwrap_or_default(), schema))
}

fn as_given(format: SchemaFormat, node: Node<'_>) -> Result<String, Refusal> {
    let schema = match (node.text(), format) {
        (Some(text), _) => return Ok(text),
        // Such as OpenAPI's, which may be recursive.
        (None, SchemaFormat::Other) => schema::extract(&[node])?,
        (None, _) => node.json(true).inspect(|_| _ = node.take())?,
    };
    Ok(format!("{schema:#}\n"))
}

/// Whether it has the form of an Avro type. Documents in use hold some that do not.
fn is_avro(schema: &Value) -> bool {
    let is_word = |text: &str| {
        text.starts_with(|it: char| !it.is_ascii_digit())
            && text
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || it == '_')
    };
    let is_name = |name: &Value| name.as_str().is_some_and(|it| it.split('.').all(is_word));
    let all = |key: &str, test: &dyn Fn(&Value) -> bool| {
        schema[key].as_array().is_some_and(|it| it.iter().all(test))
    };
    match (schema, schema["type"].as_str()) {
        (Value::String(name), _) => {
            is_name(schema) && !["record", "enum", "array", "map", "fixed"].contains(&name.as_str())
        }
        (Value::Array(union), _) => !union.is_empty() && union.iter().all(is_avro),
        (_, Some("record")) => {
            is_name(&schema["name"])
                && all("fields", &|it| is_name(&it["name"]) && is_avro(&it["type"]))
        }
        (_, Some("enum")) => is_name(&schema["name"]) && all("symbols", &is_name),
        (_, Some("fixed")) => is_name(&schema["name"]) && schema["size"].is_u64(),
        (_, Some("array")) => is_avro(&schema["items"]),
        (_, Some("map")) => is_avro(&schema["values"]),
        (_, kind) => kind.is_some_and(|it| {
            [
                "null", "boolean", "int", "long", "float", "double", "bytes", "string",
            ]
            .contains(&it)
        }),
    }
}
