use serde::{Deserialize, Serialize};
use topicmesh_topic::{Filter, MAX_LEVELS};
use utoipa::ToSchema;

use crate::spelling::{self, between};
use crate::{Invalid, Resource, ResourceKind, Span};

/// Handling by topic, for publishers that cannot ask for it themselves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// What identifies it. Without a name, its topics do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The VPN that it belongs to.
    #[serde(default = "spelling::default_vpn", deserialize_with = "spelling::vpn")]
    pub vpn: String,
    /// The topics that it applies to, in native syntax.
    #[serde(with = "crate::filters")]
    #[schema(value_type = Vec<String>)]
    pub topics: Vec<Filter<'static>>,
    /// The priority of their messages, from 0 to 9.
    #[serde(default, deserialize_with = "between::<_, _, 0, 9>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(maximum = 9)]
    pub priority: Option<u8>,
    /// How long their messages live.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Span>,
    /// Which level of the topic is the partition key, counting from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "between::<_, _, 1, { MAX_LEVELS as i64 }>")]
    #[schema(minimum = 1, maximum = 128)]
    pub partition_level: Option<u8>,
}

impl Resource for Policy {
    const KIND: ResourceKind = ResourceKind::Policy;

    /// Its name, or else its topics in any order.
    fn name(&self) -> String {
        crate::filters::name_or(self.name.as_deref(), &self.topics)
    }

    fn vpn(&self) -> &str {
        &self.vpn
    }

    fn check(&self) -> Result<(), Invalid> {
        let why = if self.topics.is_empty() {
            "it needs at least one filter in `topics`"
        } else if self.name.as_ref().is_some_and(String::is_empty) {
            "its `name` is empty; give one, or leave it out"
        } else if (self.priority, self.ttl, self.partition_level) == (None, None, None) {
            "it does nothing; set `priority`, `ttl` or `partition_level`"
        } else if self.ttl.is_some_and(|ttl| ttl.0.is_zero()) {
            "every message would expire at once; leave `ttl` out for no limit"
        } else {
            return Ok(());
        };
        self.refuse(Some(why))
    }
}
