//! A channel's parameters as the types of an event's fields, and back.

use serde_json::{Value, json};
use topicmesh_resource::{LevelKind, LevelType, Pattern, Supply};

use crate::EXTENSION;
use crate::document::Node;
use crate::references::{pointer, unescape};
use crate::report::Refusal;
use crate::tables::{overlay, to_json};

/// Marks a parameter whose rules are its domain's or the root's, and are repeated for other tools.
pub(crate) const INHERITED: &str = "x-topicmesh-inherited";
const HEADER: &str = "$message.header#";
const PAYLOAD: &str = "$message.payload#";
const EXTENDED: [&str; 7] = [
    "type",
    "pattern",
    "min_length",
    "max_length",
    "minimum",
    "maximum",
    "from",
];

pub(crate) fn read(parameter: Node<'_>) -> Result<LevelType, Refusal> {
    parameter.open();
    // AsyncAPI 2 has a schema, and 3 has a few of its keywords in the parameter itself.
    let get = |key| {
        parameter
            .get(key)
            .or_else(|| parameter.get("schema")?.get(key))
    };
    let kind = get("type").and_then(|it| {
        it.read(|name| match name {
            "string" => Some(LevelKind::Text),
            "integer" => Some(LevelKind::Integer),
            "number" => Some(LevelKind::Number),
            _ => None,
        })
    });
    let uuid =
        get("format").and_then(|it| it.read(|name| (name == "uuid").then_some(LevelKind::Uuid)));
    let kind = uuid.or(kind).unwrap_or_default();
    let length = |key| get(key)?.read(|it| it.parse().ok());
    let bound = |key| {
        get(key)
            .filter(|_| matches!(kind, LevelKind::Integer | LevelKind::Number))?
            .read(|it| it.parse().ok())
    };
    let listed = get("const")
        .map(|it| vec![it])
        .or(get("enum").map(Node::children))
        .unwrap_or_default();
    listed.iter().try_for_each(|it| it.visit())?;
    // Topics are matched as text, and how a number was spelled is not known any more.
    for it in listed
        .iter()
        .filter(|it| it.scalar().is_some_and(Value::is_f64))
    {
        it.remark("changed: a number among a parameter's values has its shortest spelling, as 1 for 1.0; quote it to keep its own");
    }
    let rules = LevelType {
        kind,
        values: listed.into_iter().filter_map(Node::text).collect(),
        pattern: get("pattern").and_then(pattern),
        min_length: length("minLength"),
        max_length: length("maxLength"),
        minimum: bound("minimum"),
        maximum: bound("maximum"),
        from: get("location").and_then(|it| it.read(supply)),
        default: get("default").and_then(Node::text),
        description: get("description").and_then(Node::text),
    };
    overlay(rules, parameter, &EXTENDED)
}

pub(crate) fn write(rules: &LevelType, is_inherited: bool) -> Value {
    let mut parameter = json!({});
    let location = match &rules.from {
        Some(Supply::Payload(pointer)) => Some(format!("{PAYLOAD}{pointer}")),
        Some(Supply::Property(name)) => Some(format!("{HEADER}{}", pointer([name.as_str()]))),
        _ => None,
    };
    for (key, value) in to_json(rules) {
        match (key.as_str(), &location) {
            ("values", _) => parameter["enum"] = value,
            ("from", Some(location)) => parameter["location"] = location.as_str().into(),
            ("default" | "description", _) => parameter[key] = value,
            _ => parameter[EXTENSION][key] = value,
        }
    }
    if is_inherited {
        parameter[INHERITED] = true.into();
    }
    parameter
}

/// A JSON Schema's pattern may match anywhere in a value, and ours must match all of it.
fn pattern(node: Node<'_>) -> Option<Pattern> {
    let text = node.text()?;
    let whole = match text.strip_prefix('^').and_then(|it| it.strip_suffix('$')) {
        Some(inner) if !inner.contains('|') && !inner.ends_with('\\') => inner.into(),
        _ => format!(".*(?:{text}).*"),
    };
    let parsed = text.parse::<Pattern>().and_then(|_| whole.parse());
    parsed
        .inspect_err(|why| node.leave(format_args!("a pattern; {why}")))
        .ok()
}

fn supply(location: &str) -> Option<Supply> {
    match location.strip_prefix(PAYLOAD) {
        Some(pointer) => pointer
            .starts_with('/')
            .then(|| Supply::Payload(pointer.into())),
        None => {
            let name = location.strip_prefix(HEADER)?.strip_prefix('/')?;
            (!name.is_empty() && !name.contains('/')).then(|| Supply::Property(unescape(name)))
        }
    }
}
