//! What a field of a topic may hold, and where its value comes from.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use topicmesh_topic::forbidden_character;
use utoipa::ToSchema;

use crate::spelling;

/// The rules for one field. A value is never empty, and must pass all that are set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LevelType {
    /// What kind of text it is.
    #[serde(rename = "type")]
    #[serde(default, skip_serializing_if = "spelling::is_default")]
    pub kind: LevelKind,
    /// The only values that it may have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
    /// A regular expression that all of it must match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pattern: Option<Pattern>,
    /// The fewest characters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_length: Option<u16>,
    /// The most characters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_length: Option<u16>,
    /// The least number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub minimum: Option<f64>,
    /// The greatest number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub maximum: Option<f64>,
    /// Where `$event/` takes its value, if not from the query or the property of its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, examples("user", "client-id", "property:region", "payload:/order/id"))]
    pub from: Option<Supply>,
    /// Its value when `$event/` finds no other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<String>,
    /// For people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// What kind of text a field is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LevelKind {
    /// Any.
    #[default]
    Text,
    /// Digits, with an optional `-`.
    Integer,
    /// The same, with an optional fraction.
    Number,
    /// A number from -90 to 90.
    Latitude,
    /// A number from -180 to 180.
    #[serde(alias = "coordinate")]
    Longitude,
    /// 36 characters, with hyphens.
    Uuid,
}

/// A valid regular expression.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, ToSchema)]
pub struct Pattern(String);

/// Where a field's value comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Supply {
    /// `user`: who is logged in. No publisher may give another value.
    User,
    /// `client-id`, likewise.
    ClientId,
    /// `property:NAME`
    Property(String),
    /// `payload:POINTER`, a JSON pointer.
    Payload(String),
}

impl LevelType {
    pub(super) fn fault(&self) -> Option<&'static str> {
        let is_no_level = |text: &String| {
            text.is_empty() || text.contains('/') || forbidden_character(text).is_some()
        };
        let bounds = || self.minimum.into_iter().chain(self.maximum);
        Some(
            if self.values.iter().chain(&self.default).any(is_no_level) {
                "a level's value is not empty, and holds no `/` and no control character"
            } else if self.min_length.unwrap_or(1) > self.max_length.unwrap_or(u16::MAX) {
                "a level's `max_length` is 0, or less than its `min_length`"
            } else if bounds().next().is_some()
                && matches!(self.kind, LevelKind::Text | LevelKind::Uuid)
            {
                "`minimum` and `maximum` need a level whose `type` is a number"
            } else if !(bounds().all(f64::is_finite) && bounds().is_sorted()) {
                "a level's `minimum` and `maximum` must be finite, and in that order"
            } else {
                return None;
            },
        )
    }
}

impl fmt::Display for LevelKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Pattern {
    /// As it was written.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let why = match regex_syntax::parse(text) {
            Ok(_) => return Ok(Self(text.into())),
            Err(regex_syntax::Error::Parse(error)) => error.kind().to_string(),
            Err(error) => error.to_string(),
        };
        Err(format!(
            "this is not a regular expression that can be used: {why}"
        ))
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        spelling::read(deserializer, "a regular expression", str::parse)
    }
}

impl FromStr for Supply {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text.split_once(':') {
            None if text == "user" => Self::User,
            None if text == "client-id" => Self::ClientId,
            Some(("property", name)) if !name.is_empty() => Self::Property(name.into()),
            Some(("payload", pointer)) if pointer.starts_with('/') => Self::Payload(pointer.into()),
            _ => {
                return Err(
                    "write \"user\", \"client-id\", \"property:NAME\", or \"payload:\" and a JSON pointer such as /order/id",
                );
            }
        })
    }
}

impl fmt::Display for Supply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User => f.write_str("user"),
            Self::ClientId => f.write_str("client-id"),
            Self::Property(name) => write!(f, "property:{name}"),
            Self::Payload(pointer) => write!(f, "payload:{pointer}"),
        }
    }
}

impl Serialize for Supply {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Supply {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        spelling::read(deserializer, "where a value comes from", str::parse)
    }
}
