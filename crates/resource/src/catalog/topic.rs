//! Topics with named places: `orders/{group}/placed/v1/{order}`.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use topicmesh_topic::Topic;
use utoipa::ToSchema;

use crate::{Invalid, spelling};

/// The topics of an event. A field usually fills a level, and may be part of one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, ToSchema)]
#[schema(value_type = String, examples("orders/{group}/placed/v1/{order}"))]
pub struct TopicTemplate(Box<str>);

/// Part of a level of a template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    /// Exactly this.
    Text(&'a str),
    /// The value of the field with this name.
    Field(&'a str),
}

impl TopicTemplate {
    /// As it was written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Each level as it was written.
    pub fn levels(&self) -> impl Iterator<Item = &str> {
        self.0.split('/')
    }

    /// The names of its fields, in order.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        Piece::all_of(&self.0).filter_map(|piece| match piece {
            Piece::Field(name) => Some(name),
            Piece::Text(_) => None,
        })
    }
}

impl<'a> Piece<'a> {
    /// The pieces of some of a template's text.
    pub fn all_of(text: &'a str) -> impl Iterator<Item = Self> {
        let parts = text
            .split(['{', '}'])
            .enumerate()
            .filter(|(_, part)| !part.is_empty());
        parts.map(|(at, part)| {
            if at % 2 == 0 {
                Self::Text(part)
            } else {
                Self::Field(part)
            }
        })
    }

    /// Gives `found` each field's name and value in the `text` of a level, and says whether that
    /// fits. A field ends where the text after it first occurs.
    pub fn read<'t>(
        level: &'a str,
        mut text: &'t str,
        found: &mut impl FnMut(&'a str, &'t str),
    ) -> bool {
        let mut pieces = Self::all_of(level).peekable();
        while let Some(piece) = pieces.next() {
            let split = match piece {
                Self::Text(own) => text.strip_prefix(own).map(|rest| ("", rest)),
                Self::Field(_) => match (pieces.next(), pieces.peek()) {
                    (Some(Self::Text(last)), None) => {
                        text.strip_suffix(last).map(|value| (value, ""))
                    }
                    (Some(Self::Text(next)), _) => text.split_once(next),
                    _ => Some((text, "")),
                },
            };
            let Some((value, rest)) = split else {
                return false;
            };
            if let Self::Field(name) = piece {
                found(name, value);
            }
            text = rest;
        }
        text.is_empty()
    }
}

fn mistake(template: &TopicTemplate) -> Option<&'static str> {
    let (text, mut names) = (template.as_str(), HashSet::new());
    let braces = || text.bytes().filter(|byte| matches!(byte, b'{' | b'}'));
    let is_name = |name: &str| {
        name.len() <= 64
            && name
                .chars()
                .all(|c| c.is_alphanumeric() || matches!(c, '-' | '_' | '.'))
    };
    Some(if text != text.trim() {
        "it starts or ends with a space"
    } else if topicmesh_topic::is_reserved(text) {
        "topics that start with `$` or `#` are the broker's own"
    } else if braces().count() % 2 == 1 || !braces().zip(b"{}".iter().cycle()).all(|(a, &b)| a == b)
    {
        "each `{` needs its `}`, as in {area}"
    } else if text.contains("{}") || !template.fields().all(is_name) {
        "a field's name is 1 to 64 letters, digits, `-`, `_` or `.`"
    } else if text.contains("}{") {
        "two fields need some text between them"
    } else if !template.fields().all(|name| names.insert(name)) {
        "a field appears twice; give each its own name"
    } else if template
        .levels()
        .any(|level| matches!(level, "*" | ">" | "+" | "#"))
    {
        "a template has no wildcards; name the level instead, as in {area}"
    } else {
        return None;
    })
}

impl FromStr for TopicTemplate {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let refusal = |why: &dyn fmt::Display| Invalid::Template {
            text: text.into(),
            why: why.to_string(),
        };
        Topic::new(text).map_err(|why| refusal(&why))?;
        let template = Self(text.into());
        mistake(&template).map_or(Ok(template), |why| Err(refusal(&why)))
    }
}

impl fmt::Display for TopicTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for TopicTemplate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for TopicTemplate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        spelling::read(
            deserializer,
            "a template such as \"orders/{group}/placed/v1\"",
            str::parse,
        )
    }
}
