use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::spelling::{self, between};
use crate::{Invalid, Resource, ResourceKind, Size, Span};

/// A topic space with queues and users of its own. A quota that is left out has no limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Vpn {
    /// Up to 64 letters, digits, `-`, `_` and `.`.
    #[serde(deserialize_with = "spelling::vpn")]
    pub name: String,
    /// How many clients may be connected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "between::<_, _, 0, { u32::MAX as i64 }>")]
    pub max_connections: Option<u32>,
    /// How many subscriptions its clients, sessions and queues may have together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "between::<_, _, 0, { u32::MAX as i64 }>")]
    pub max_subscriptions: Option<u32>,
    /// How much its queues and sessions may hold together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_spool: Option<Size>,
    /// How many messages its clients may publish in a second.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "between::<_, _, 1, 100_000_000>")]
    pub max_publish_rate: Option<u32>,
    /// How much its retained messages that no cache covers may take. 5 GiB if it is left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_retained: Option<Size>,
    /// How long those stay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retained_ttl: Option<Span>,
}

impl Resource for Vpn {
    const KIND: ResourceKind = ResourceKind::Vpn;

    fn name(&self) -> String {
        self.name.clone()
    }

    fn vpn(&self) -> &str {
        &self.name
    }

    fn check(&self) -> Result<(), Invalid> {
        let is_instant = self.retained_ttl.is_some_and(|time| time.0.is_zero());
        self.refuse(
            is_instant.then_some("it would retain nothing; leave `retained_ttl` out for no limit"),
        )
    }

    fn reaches_further(&self) -> bool {
        true
    }
}
