//! What a change to a payload's schema means for those who write it and those who read it.
//!
//! Publishers break when a payload that was valid may no longer be. Subscribers break when they
//! can no longer count on a property or on its type. What cannot be told breaks everybody.

use std::collections::BTreeSet;

use serde_json::{Map, Value};
use topicmesh_resource::Event;

/// Keywords that no payload is held to.
const ANNOTATIONS: [&str; 9] = [
    "title",
    "description",
    "examples",
    "example",
    "default",
    "deprecated",
    "$comment",
    "readOnly",
    "writeOnly",
];
/// Under these, a schema that takes more can make the whole take less.
const NEGATING: [&str; 4] = ["not", "oneOf", "if", "maxContains"];
const TYPES: [&str; 6] = ["array", "boolean", "null", "number", "object", "string"];
static ANYTHING: Value = Value::Bool(true);

/// Whom a change breaks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Nobody,
    Publishers,
    Subscribers,
    Everybody,
}

type Effects = Vec<(Effect, String)>;

pub fn compare(old: &Event, new: &Event) -> Effects {
    let parse = |it: &Event| serde_json::from_str::<Value>(it.json_schema()?).ok();
    let is_same_format =
        old.schema_format.unwrap_or_default() == new.schema_format.unwrap_or_default();
    let only = |effect, what: &str| vec![(effect, what.into())];
    match (&old.schema_content, &new.schema_content) {
        (None, None) => Vec::new(),
        (None, Some(_)) => only(Effect::Publishers, "it now has a schema"),
        (Some(_), None) => only(Effect::Subscribers, "it no longer has a schema"),
        _ if !is_same_format => only(Effect::Everybody, "its schema is in another language"),
        (was, is) if was == is => Vec::new(),
        _ => match parse(old).zip(parse(new)) {
            None => only(
                Effect::Everybody,
                "its schema changed, and is not JSON Schema, so the effect is unknown",
            ),
            Some((was, is)) if was == is => Vec::new(),
            Some((was, is)) => match between(&was, &is, "") {
                found if found.is_empty() => only(
                    Effect::Nobody,
                    "its schema is reworded, and takes the same payloads",
                ),
                _ if refers_under_negation(&is, false) => only(
                    Effect::Everybody,
                    "its schema changed, and has a `$ref` under `not`, `oneOf` or `if`, so the effect is unknown",
                ),
                found => found,
            },
        },
    }
}

fn between(old: &Value, new: &Value, path: &str) -> Effects {
    let (mut found, empty) = (Effects::new(), Map::new());
    let say = |effect, what: &str| {
        (
            effect,
            format!(
                "in its schema, at {}, {what}",
                if path.is_empty() { "the top" } else { path }
            ),
        )
    };
    let (was, is) = match (old, new) {
        _ if old == new => return found,
        (Value::Bool(false), _) => return vec![say(Effect::Nobody, "more is allowed")],
        (_, Value::Bool(false)) => {
            return vec![say(Effect::Publishers, "nothing is allowed any more")];
        }
        _ => (
            old.as_object().unwrap_or(&empty),
            new.as_object().unwrap_or(&empty),
        ),
    };
    for key in BTreeSet::from_iter(was.keys().chain(is.keys())) {
        let (a, b, inner) = (was.get(key), is.get(key), format!("{path}/{key}"));
        let unknown = || {
            say(
                Effect::Everybody,
                &format!("`{key}` changed, with an effect that is unknown"),
            )
        };
        let bound = |is_tighter| match is_tighter {
            true => say(Effect::Publishers, &format!("`{key}` is stricter")),
            false => say(Effect::Nobody, &format!("`{key}` is looser")),
        };
        let number = |it: Option<&Value>, absent| it.map_or(Some(absent), Value::as_f64);
        let is_schema = |it: Option<&Value>| !it.is_some_and(Value::is_array);
        match &**key {
            key if a == b || ANNOTATIONS.contains(&key) || key.starts_with("x-") => {}
            _ if a
                .and_then(Value::as_f64)
                .is_some_and(|it| Some(it) == b.and_then(Value::as_f64)) => {}
            "type" => {
                let (a, b) = (types_of(was), types_of(is));
                found.extend(outside(&a, &b).map(|it| {
                    say(
                        Effect::Publishers,
                        &format!("the type {it} is no longer allowed"),
                    )
                }));
                found.extend(outside(&b, &a).map(|it| {
                    say(
                        Effect::Subscribers,
                        &format!("the type {it} is now allowed"),
                    )
                }));
            }
            "required" => {
                found.extend(
                    missing(b, a)
                        .map(|it| say(Effect::Publishers, &format!("{it} is now required"))),
                );
                found
                    .extend(missing(a, b).map(|it| {
                        say(Effect::Subscribers, &format!("{it} is no longer required"))
                    }));
            }
            "enum" if a.is_some() && b.is_some() => {
                found.extend(
                    missing(a, b)
                        .map(|it| say(Effect::Publishers, &format!("{it} is no longer allowed"))),
                );
                found.extend(
                    missing(b, a).map(|it| say(Effect::Nobody, &format!("{it} is now allowed"))),
                );
            }
            "enum" | "const" | "pattern" | "format" | "multipleOf"
                if a.is_none() || b.is_none() =>
            {
                found.push(bound(a.is_none()))
            }
            "uniqueItems" => found.push(bound(b == Some(&Value::Bool(true)))),
            "minimum" | "exclusiveMinimum" | "minLength" | "minItems" | "minProperties" => {
                let pair = number(a, f64::NEG_INFINITY).zip(number(b, f64::NEG_INFINITY));
                found.push(pair.map_or_else(unknown, |(a, b)| bound(b > a)));
            }
            "maximum" | "exclusiveMaximum" | "maxLength" | "maxItems" | "maxProperties" => {
                let pair = number(a, f64::INFINITY).zip(number(b, f64::INFINITY));
                found.push(pair.map_or_else(unknown, |(a, b)| bound(b < a)));
            }
            "items" | "additionalProperties" if is_schema(a) && is_schema(b) => {
                found.extend(between(
                    a.unwrap_or(&ANYTHING),
                    b.unwrap_or(&ANYTHING),
                    &inner,
                ));
            }
            "properties" | "$defs" | "definitions" => {
                let [a, b] = [a, b].map(|it| it.and_then(Value::as_object).unwrap_or(&empty));
                for name in BTreeSet::from_iter(a.keys().chain(b.keys())) {
                    let inner = format!("{inner}/{name}");
                    match (a.get(name), b.get(name)) {
                        (Some(a), Some(b)) => found.extend(between(a, b, &inner)),
                        // Whatever referred to it has changed too.
                        _ if key != "properties" => {}
                        (None, _)
                            if ["patternProperties", "unevaluatedProperties"]
                                .iter()
                                .any(|it| was.contains_key(*it)) =>
                        {
                            found.push(unknown())
                        }
                        (None, Some(b))
                            if let Some(rest) =
                                was.get("additionalProperties").filter(|it| it.is_object()) =>
                        {
                            found.extend(between(rest, b, &inner))
                        }
                        (None, _) => found.push(say(
                            Effect::Nobody,
                            &format!("the property {name:?} is new"),
                        )),
                        (_, None) => {
                            let is_open = is
                                .get("additionalProperties")
                                .is_none_or(|it| *it == ANYTHING);
                            found.push(say(
                                if is_open {
                                    Effect::Subscribers
                                } else {
                                    Effect::Everybody
                                },
                                &format!("the property {name:?} is removed"),
                            ));
                        }
                    }
                }
            }
            "allOf" | "anyOf" | "oneOf" | "prefixItems" | "items"
                if items(a).len() == items(b).len() && !is_schema(a) && !is_schema(b) =>
            {
                let pairs = items(a).iter().zip(items(b)).enumerate();
                let within = Vec::from_iter(
                    pairs.flat_map(|(at, (a, b))| between(a, b, &format!("{inner}/{at}"))),
                );
                found.extend(if key == "oneOf" && !within.is_empty() {
                    vec![unknown()]
                } else {
                    within
                });
            }
            _ => found.push(unknown()),
        }
    }
    found
}

fn items(list: Option<&Value>) -> &[Value] {
    list.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// The first of `these` that is not among `those`.
fn missing(these: Option<&Value>, those: Option<&Value>) -> Option<String> {
    let those = BTreeSet::from_iter(items(those).iter().map(Value::to_string));
    items(these)
        .iter()
        .map(Value::to_string)
        .find(|it| !those.contains(it))
}

/// Beside an enumeration, only the types of its values are allowed.
fn types_of(schema: &Map<String, Value>) -> Vec<&str> {
    let named = match schema.get("type") {
        None => TYPES.into(),
        Some(Value::String(one)) => vec![&**one],
        list => items(list).iter().filter_map(Value::as_str).collect(),
    };
    match schema.get("enum") {
        None => named,
        values => (items(values).iter().map(type_of))
            .filter(|it| outside(&[it], &named).is_none())
            .collect(),
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(it) if it.as_f64().is_some_and(|it| it.fract() != 0.0) => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn outside<'a>(these: &[&'a str], those: &[&str]) -> Option<&'a str> {
    these
        .iter()
        .copied()
        .find(|&it| !(those.contains(&it) || it == "integer" && those.contains(&"number")))
}

fn refers_under_negation(schema: &Value, is_under: bool) -> bool {
    match schema {
        Value::Array(all) => all.iter().any(|it| refers_under_negation(it, is_under)),
        Value::Object(all) => all.iter().any(|(key, it)| {
            is_under && key == "$ref"
                || refers_under_negation(it, is_under || NEGATING.contains(&&**key))
        }),
        _ => false,
    }
}
