//! The root schema: the rules for all of a VPN's domains.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Enforcement, LevelType, Waivers, waiver_fault};
use crate::{Invalid, Resource, ResourceKind, spelling};

/// The names that are an environment's unless a catalog lists its own.
const ENVIRONMENTS: [&str; 12] = [
    "dev",
    "development",
    "test",
    "qa",
    "uat",
    "sit",
    "stage",
    "staging",
    "sandbox",
    "preprod",
    "prod",
    "production",
];

/// A `[[catalog]]` table. A VPN has at most one, and without one has these defaults.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Root {
    /// The VPN that it belongs to.
    #[serde(default = "spelling::default_vpn", deserialize_with = "spelling::vpn")]
    pub vpn: String,
    /// For people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The form of every topic.
    #[serde(default, skip_serializing_if = "spelling::is_default")]
    pub preset: Preset,
    /// A form of one's own, instead of a preset.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Part>,
    /// The most levels of an event's topic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_levels: Option<u8>,
    /// The most bytes of an event's topic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_length: Option<u16>,
    /// The names that no level may have, in any case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environments: Option<Vec<String>>,
    /// What happens to a topic that is in no domain. By default, nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enforce: Option<Enforcement>,
    /// The types of fields that neither their event nor its domain gives one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub levels: BTreeMap<String, LevelType>,
    /// The lint rules that do not apply to it, each with the reason.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub waive: Waivers,
}

/// A well-known form of topics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    /// Domain/ObjectType/Verb/Version/Locality/SourceID/ObjectID. Any part may be left out or
    /// take several levels.
    #[default]
    DomainObjectVerb,
    /// Type/Source/Group/Id, of which the last three have at most 20, 20 and 36 characters.
    TypeSourceGroupId,
    /// Root/Component/Partition, and any number of parameters.
    RootComponentPartition,
}

/// One part of the form of topics.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Part {
    /// What it says. Lint looks for a verb and a version if parts have those names.
    pub name: String,
    /// The most characters of its level.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_length: Option<u16>,
    /// Whether it takes any number of levels, even none, rather than exactly one.
    #[serde(default, skip_serializing_if = "spelling::is_default")]
    pub any_number: bool,
}

impl Root {
    /// Every default.
    pub fn of_vpn(vpn: &str) -> Self {
        Self {
            vpn: vpn.into(),
            description: None,
            preset: Preset::default(),
            parts: Vec::new(),
            max_levels: None,
            max_length: None,
            environments: None,
            enforce: None,
            levels: BTreeMap::new(),
            waive: Waivers::new(),
        }
    }

    /// Its own parts, or else its preset's.
    pub fn scheme(&self) -> Vec<Part> {
        let one = |name: &str, max_length| Part {
            name: name.into(),
            max_length,
            any_number: false,
        };
        let many = |name: &str| Part {
            any_number: true,
            ..one(name, None)
        };
        match self.preset {
            _ if !self.parts.is_empty() => self.parts.clone(),
            Preset::DomainObjectVerb => {
                let rest = [
                    "object-type",
                    "verb",
                    "version",
                    "locality",
                    "source-id",
                    "object-id",
                ];
                [one("domain", None)]
                    .into_iter()
                    .chain(rest.map(many))
                    .collect()
            }
            Preset::TypeSourceGroupId => vec![
                one("type", None),
                one("source", Some(20)),
                one("group", Some(20)),
                one("id", Some(36)),
            ],
            Preset::RootComponentPartition => vec![
                one("root", None),
                one("component", None),
                one("partition", None),
                many("parameters"),
            ],
        }
    }

    /// Whether a word names an environment.
    pub fn is_environment(&self, word: &str) -> bool {
        match &self.environments {
            Some(names) => names.iter().any(|name| name.eq_ignore_ascii_case(word)),
            None => ENVIRONMENTS
                .iter()
                .any(|name| name.eq_ignore_ascii_case(word)),
        }
    }
}

impl Resource for Root {
    const KIND: ResourceKind = ResourceKind::Catalog;

    fn name(&self) -> String {
        self.vpn.clone()
    }

    fn vpn(&self) -> &str {
        &self.vpn
    }

    fn check(&self) -> Result<(), Invalid> {
        let mut unplaced = self
            .parts
            .iter()
            .skip_while(|part| !part.any_number)
            .skip(1);
        self.refuse(if !self.parts.is_empty() && self.preset != Preset::default() {
            Some("it has both a `preset` and `parts`; keep one")
        } else if unplaced.any(|part| part.max_length.is_some()) {
            Some("a part that follows one with `any_number` has no fixed place, so it can have no `max_length`")
        } else {
            waiver_fault(&self.waive).or(self.levels.values().find_map(LevelType::fault))
        })
    }
}
