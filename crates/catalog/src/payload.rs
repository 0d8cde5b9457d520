//! Payloads against JSON Schemas.

use std::cell::OnceCell;
use std::fmt::Display;

use jsonschema::Validator;
use jsonschema::error::ValidationErrorKind;
use percent_encoding::percent_decode_str;
use serde_json::Value;

/// A compiled JSON Schema.
#[derive(Debug)]
pub(crate) struct Schema(Validator);

/// A payload, which is parsed at most once, and only if it has to be.
pub(crate) struct Payload<'a> {
    bytes: &'a [u8],
    json: OnceCell<Result<Value, String>>,
}

impl Schema {
    /// Nothing that it refers to is fetched or read, since the library is built without the means.
    pub fn compile(text: &str) -> Result<Self, String> {
        let schema =
            serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
        jsonschema::validator_for(&schema)
            .map(Self)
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

    /// The error names the field, and quotes nothing of the payload, since monitors get to read it.
    pub fn check(&self, payload: &Payload<'_>) -> Result<(), String> {
        let json = payload.json()?;
        if self.0.is_valid(json) {
            return Ok(());
        }
        self.0
            .validate(json)
            .map_err(|error| match error.instance_path().as_str() {
                "" => format!("in the payload, {}", error.masked()),
                place => format!("in the payload's field {place}, {}", error.masked()),
            })
    }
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

impl<'a> Payload<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            json: OnceCell::new(),
        }
    }

    pub fn json(&self) -> Result<&Value, String> {
        let parse = || {
            serde_json::from_slice(self.bytes)
                .map_err(|error| format!("the payload is not JSON: {error}"))
        };
        self.json.get_or_init(parse).as_ref().map_err(Clone::clone)
    }
}
