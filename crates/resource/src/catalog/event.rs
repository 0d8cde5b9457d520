use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use topicmesh_topic::forbidden_character;
use utoipa::ToSchema;

use super::{Layout, LevelType, TopicTemplate, Waivers, waiver_fault};
use crate::{Invalid, Resource, ResourceKind, spelling};

/// One kind of message, in one version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Event {
    /// What clients and applications know it by. Its versions share it.
    #[serde(deserialize_with = "spelling::name")]
    pub name: String,
    /// The VPN that it belongs to.
    #[serde(default = "spelling::default_vpn", deserialize_with = "spelling::vpn")]
    pub vpn: String,
    /// The domain that defines it.
    pub domain: String,
    /// For people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Its topics.
    pub topic: TopicTemplate,
    /// Without one, a level such as `v2` says. It also fills a field named `version`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
    /// Where it is in its life.
    #[serde(default, skip_serializing_if = "spelling::is_default")]
    pub state: EventState,
    /// The media type of its payloads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    /// A file with the schema of its payloads. Only a file can have this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub schema: Option<PathBuf>,
    /// The language of the schema. By default its file's name says, or else it is JSON Schema.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema_format: Option<SchemaFormat>,
    /// The schema itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema_content: Option<String>,
    /// The types of its fields.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub levels: BTreeMap<String, LevelType>,
    /// The lint rules that do not apply to it, each with the reason.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub waive: Waivers,
}

/// A number, or text that starts with one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(
    untagged,
    expecting = "a version is a whole number, or text such as \"1.2.0\""
)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Version {
    Number(u32),
    Text(String),
}

/// Where an event is in its life.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum EventState {
    /// It may be published, and may still change in any way.
    Draft,
    /// Others rely on it.
    #[default]
    Released,
    /// It may be published, and its users should move on.
    Deprecated,
    /// It may no longer be published.
    Retired,
}

/// The language of a schema. Only JSON Schema is enforced, and the others are kept as given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs, reason = "the names say it")]
pub enum SchemaFormat {
    #[default]
    JsonSchema,
    Xml,
    Avro,
    Protobuf,
    Other,
}

impl Event {
    /// An event with every default.
    pub fn new(name: &str, domain: &str, topic: TopicTemplate) -> Self {
        Self {
            name: name.into(),
            vpn: spelling::default_vpn(),
            domain: domain.into(),
            description: None,
            topic,
            version: None,
            state: EventState::default(),
            content_type: None,
            schema: None,
            schema_format: None,
            schema_content: None,
            levels: BTreeMap::new(),
            waive: Waivers::new(),
        }
    }

    /// The position of the level that holds its version: one such as `v2`, or `{version}`.
    pub fn version_level(&self) -> Option<usize> {
        self.topic
            .levels()
            .position(|level| level == "{version}" || major_in_level(level).is_some())
    }

    /// The first number of its version, if it has one.
    pub fn major(&self) -> Option<u32> {
        match &self.version {
            Some(version) => version.major(),
            None => self.topic.levels().find_map(major_in_level),
        }
    }

    /// Its template, as messages are marked with it.
    pub fn layout(&self) -> Layout {
        Layout {
            vpn: self.vpn.clone(),
            event: Resource::name(self),
            topic: self.topic.clone(),
        }
    }

    /// Its schema, if that is one that can be enforced.
    pub fn json_schema(&self) -> Option<&str> {
        self.schema_content
            .as_deref()
            .filter(|_| self.schema_format.unwrap_or_default() == SchemaFormat::JsonSchema)
    }
}

impl Version {
    /// Its first number.
    pub fn major(&self) -> Option<u32> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(text) => text
                .trim_start_matches(['v', 'V'])
                .split(['.', '-'])
                .next()?
                .parse()
                .ok(),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for EventState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Resource for Event {
    const KIND: ResourceKind = ResourceKind::Event;

    /// Its name, and for any version but the first `@` and that.
    fn name(&self) -> String {
        match self.major() {
            None | Some(1) => self.name.clone(),
            Some(major) => format!("{}@{major}", self.name),
        }
    }

    fn vpn(&self) -> &str {
        &self.vpn
    }

    fn check(&self) -> Result<(), Invalid> {
        let is_unused = |name: &String| self.topic.fields().all(|field| field != name);
        self.refuse(
            if self
                .name
                .contains(['/', '?', '@', '&', '%', '+', '#', '*', '>'])
                || forbidden_character(&self.name).is_some()
            {
                Some("its name goes after `$event/`, so it holds none of / ? @ & % + # * >")
            } else if self
                .version
                .as_ref()
                .is_some_and(|version| version.major().is_none())
            {
                Some("its `version` must start with a number, as in 2 or \"2.1.0\"")
            } else if self.levels.keys().any(is_unused) {
                Some("`levels` names a field that its `topic` does not have")
            } else if self.schema.is_some() && self.schema_content.is_some() {
                Some("it has one schema; keep `schema` or `schema_content`")
            } else if self
                .content_type
                .as_ref()
                .is_some_and(|it| it.len() > 256 || forbidden_character(it).is_some())
            {
                Some("its `content_type` is not a media type")
            } else {
                waiver_fault(&self.waive).or(self.levels.values().find_map(LevelType::fault))
            },
        )
    }
}

fn major_in_level(level: &str) -> Option<u32> {
    let digits = level.strip_prefix(['v', 'V'])?;
    let is_version = digits
        .bytes()
        .all(|byte| byte.is_ascii_digit() || byte == b'.');
    digits
        .split('.')
        .next()
        .filter(|_| is_version)?
        .parse()
        .ok()
}
