use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use topicmesh_topic::{Filter, Level};
use utoipa::ToSchema;

use super::{Enforcement, LevelType, Waivers, waiver_fault};
use crate::{Invalid, Resource, ResourceKind, Template, spelling};

/// A team's part of the topic space.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Domain {
    /// What events know it by.
    #[serde(deserialize_with = "spelling::name")]
    pub name: String,
    /// The VPN that it belongs to.
    #[serde(default = "spelling::default_vpn", deserialize_with = "spelling::vpn")]
    pub vpn: String,
    /// The team that it belongs to.
    pub owner: String,
    /// For people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The first levels of its topics, which may be `*` or end in one.
    pub prefix: Template,
    /// The domains that may have prefixes within this one's. It may not define topics there itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delegates: Vec<String>,
    /// What happens to a message under its prefix that is none of its events.
    #[serde(default = "reject")]
    pub enforce: Enforcement,
    /// Whether `enforce` also holds payloads to their events' JSON Schemas.
    #[serde(default = "yes", skip_serializing_if = "Clone::clone")]
    pub check_payloads: bool,
    /// The types of fields that their events give none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub levels: BTreeMap<String, LevelType>,
    /// The lint rules that do not apply to it, each with the reason.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub waive: Waivers,
}

impl Domain {
    /// A domain with every default.
    pub fn new(name: &str, owner: &str, prefix: Template) -> Self {
        Self {
            name: name.into(),
            vpn: spelling::default_vpn(),
            owner: owner.into(),
            description: None,
            prefix,
            delegates: Vec::new(),
            enforce: reject(),
            check_payloads: yes(),
            levels: BTreeMap::new(),
            waive: Waivers::new(),
        }
    }

    /// Its prefix and all below it, as the levels of a filter.
    pub fn territory(&self) -> impl Iterator<Item = Level<'_>> {
        self.prefix.filter().levels().chain([Level::Rest])
    }

    /// Whether all that a filter matches is in its territory.
    pub fn contains(&self, filter: &Filter<'_>) -> bool {
        topicmesh_topic::algebra::contains(self.territory(), filter.levels())
    }
}

impl Resource for Domain {
    const KIND: ResourceKind = ResourceKind::Domain;

    fn name(&self) -> String {
        self.name.clone()
    }

    fn vpn(&self) -> &str {
        &self.vpn
    }

    fn check(&self) -> Result<(), Invalid> {
        let prefix = self.prefix.filter().as_str();
        self.refuse(if prefix.ends_with(['>', '/']) || prefix.contains(['{', '}']) || prefix.contains("$client") {
            Some("its `prefix` is only the first levels, such as \"orders\" or \"acme/orders\", with no field, `>` or last `/`")
        } else if self.prefix.filter().is_reserved() {
            Some("topics that start with `$` or `#` are the broker's own")
        } else if self.owner.trim().is_empty() {
            Some("it needs an `owner`: the team that answers for it")
        } else {
            waiver_fault(&self.waive).or(self.levels.values().find_map(LevelType::fault))
        })
    }
}

fn reject() -> Enforcement {
    Enforcement::Reject
}

fn yes() -> bool {
    true
}
