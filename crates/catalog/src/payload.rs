//! Reading JSON payloads: against a schema, or for one value.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{PatternOptions, Validator};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// The largest payload that is read. Parsed, one can take a hundred times its size.
const MAX_BYTES: usize = 1 << 20;
/// Placing a fault among alternatives collects the faults of each, at every depth, so it is done
/// only for payloads within these bounds.
const PLACED_BYTES: usize = 16 << 10;
const PLACED_DEPTH: usize = 4;
/// A fault can repeat a key, which may be of any length.
const SHOWN_BYTES: usize = 512;

/// A compiled JSON Schema.
#[derive(Debug)]
pub(crate) struct Schema {
    validator: Validator,
    has_alternatives: bool,
}

impl Schema {
    /// Nothing that it refers to is fetched or read, since the library is built without the means.
    pub fn compile(text: &str) -> Result<Self, String> {
        let schema =
            serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
        // The other engine backtracks, by which a publisher could hold up a shard.
        let options = jsonschema::options().with_pattern_options(PatternOptions::regex());
        let has_alternatives = ["anyOf", "oneOf"].iter().any(|it| text.contains(it));
        options
            .build(&schema)
            .map(|validator| Self {
                validator,
                has_alternatives,
            })
            .map_err(|error| match error.instance_path().as_str() {
                "" if let ValidationErrorKind::Referencing(_) = error.kind()
                    && let Some((place, target)) = broken_reference(&schema, &schema) =>
                {
                    format!(
                        "at {place}, {target:?} is not within the schema, and nothing is fetched"
                    )
                }
                "" => error.to_string(),
                place => format!("at {place}, {error}"),
            })
    }

    /// The error names the field, and quotes none of the payload's values, since monitors get to read it.
    pub fn check(&self, payload: &[u8]) -> Result<(), String> {
        let json = &parse::<Value>(payload)?;
        if self.validator.is_valid(json) {
            return Ok(());
        } else if self.has_alternatives
            && (payload.len() > PLACED_BYTES || depth(json) > PLACED_DEPTH)
        {
            return Err(
                "the payload does not fit its schema, and is too large or deep to say where".into(),
            );
        }
        self.validator.validate(json).map_err(|error| {
            let mut fault = match error.instance_path().as_str() {
                "" => format!("in the payload, {}", error.masked()),
                place => format!("in the payload's field {place}, {}", error.masked()),
            };
            fault.truncate(fault.floor_char_boundary(SHOWN_BYTES));
            fault
        })
    }
}

fn depth(json: &Value) -> usize {
    let deepest = match json {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(entries) => entries.values().map(depth).max(),
        _ => None,
    };
    deepest.map_or(0, |it| it + 1)
}

/// The text, number or truth at a JSON pointer. A number keeps its spelling, which no float would.
pub(crate) fn scalar_at<'a>(
    payload: &'a [u8],
    pointer: &str,
) -> Result<Option<Cow<'a, str>>, String> {
    let mut json = parse::<&RawValue>(payload)?.get();
    for step in pointer.split('/').skip(1) {
        let step = step.replace("~1", "/").replace("~0", "~");
        let inner = match json.as_bytes()[0] {
            b'{' => parse::<BTreeMap<String, &RawValue>>(json.as_bytes())?.remove(&step),
            b'[' => {
                let items = parse::<Vec<&RawValue>>(json.as_bytes())?;
                step.parse()
                    .ok()
                    .and_then(|at: usize| items.get(at).copied())
            }
            _ => None,
        };
        json = inner.map_or("null", RawValue::get);
    }
    match json.as_bytes()[0] {
        b'n' => Ok(None),
        b'"' => parse(json.as_bytes()).map(Some),
        b'{' | b'[' => Err(format!("its field {pointer} is not text or a number")),
        _ => Ok(Some(json.into())),
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, String> {
    if json.len() > MAX_BYTES {
        return Err(format!(
            "the payload has over {MAX_BYTES} bytes, which is the most that is read"
        ));
    }
    serde_json::from_slice(json).map_err(|error| format!("the payload is not JSON: {error}"))
}

/// The place and target of a `$ref` that leads nowhere, which the library does not tell.
fn broken_reference<'a>(value: &'a Value, root: &Value) -> Option<(String, &'a str)> {
    let within = |key: &dyn Display, inner| {
        broken_reference(inner, root).map(|(place, target)| (format!("/{key}{place}"), target))
    };
    let resolves = |target: &str| match target.strip_prefix('#') {
        Some(pointer) if pointer.starts_with('/') => root
            .pointer(&percent_decode_str(pointer).decode_utf8_lossy())
            .is_some(),
        anchor => anchor.is_some(),
    };
    match value {
        Value::Object(all) => all.iter().find_map(|(key, inner)| match inner.as_str() {
            Some(target) if key == "$ref" && !resolves(target) => Some(("/$ref".into(), target)),
            _ => within(key, inner),
        }),
        Value::Array(all) => all
            .iter()
            .enumerate()
            .find_map(|(at, inner)| within(&at, inner)),
        _ => None,
    }
}
