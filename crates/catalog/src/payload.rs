//! Payloads against JSON Schemas.

use std::cell::OnceCell;

use jsonschema::Validator;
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
