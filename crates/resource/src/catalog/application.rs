use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Waivers, waiver_fault};
use crate::{Invalid, Resource, ResourceKind, spelling};

/// A program, and what it sends and receives.
///
/// Each entry is a native filter, or an event as `$event/NAME?field=value`. The `$event/` may be left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Application {
    /// What identifies it, and names what is derived from it.
    #[serde(deserialize_with = "spelling::name")]
    pub name: String,
    /// The VPN that it belongs to.
    #[serde(default = "spelling::default_vpn", deserialize_with = "spelling::vpn")]
    pub vpn: String,
    /// The team that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// For people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// What it publishes.
    #[serde(default)]
    pub publishes: Vec<String>,
    /// What it subscribes to.
    #[serde(default)]
    pub subscribes: Vec<String>,
    /// The queues that it consumes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub queues: Vec<String>,
    /// The lint rules that do not apply to it, each with the reason.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub waive: Waivers,
}

impl Application {
    /// An application that does nothing yet.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            vpn: spelling::default_vpn(),
            owner: None,
            description: None,
            publishes: Vec::new(),
            subscribes: Vec::new(),
            queues: Vec::new(),
            waive: Waivers::new(),
        }
    }
}

impl Resource for Application {
    const KIND: ResourceKind = ResourceKind::Application;

    fn name(&self) -> String {
        self.name.clone()
    }

    fn vpn(&self) -> &str {
        &self.vpn
    }

    fn check(&self) -> Result<(), Invalid> {
        self.queues
            .iter()
            .try_for_each(|name| crate::check_queue_name(name))?;
        self.refuse(waiver_fault(&self.waive))
    }
}
