use serde::{Deserialize, Serialize};
use topicmesh_topic::Filter;
use utoipa::ToSchema;

use crate::spelling::{self, between};
use crate::{Invalid, Queue, Resource, ResourceKind, Size, Span, Vpn, filters};

/// Keeps the newest messages of each of its topics, for subscribers that come later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Cache {
    /// What identifies it. Without a name, its topics do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The VPN that it belongs to.
    #[serde(default = "spelling::default_vpn", deserialize_with = "spelling::vpn")]
    pub vpn: String,
    /// The topics that it keeps, in native syntax.
    #[serde(with = "filters")]
    #[schema(value_type = Vec<String>)]
    pub topics: Vec<Filter<'static>>,
    /// How many messages of each topic.
    #[serde(default = "one", deserialize_with = "between::<_, _, 1, 1000>")]
    #[schema(minimum = 1, maximum = 1000)]
    pub depth: u16,
    /// It is full at this size.
    #[serde(default = "Queue::default_size")]
    pub max_size: Size,
    /// It is full at this many messages.
    #[serde(
        default = "most_values",
        deserialize_with = "between::<_, _, 1, { i64::MAX }>"
    )]
    pub max_values: u64,
    /// How long a message stays, unless it expires sooner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Span>,
}

fn one() -> u16 {
    1
}

/// Every value takes memory, however small it is.
fn most_values() -> u64 {
    10_000_000
}

impl Cache {
    /// The name of the queue with a VPN's retained messages that no cache covers.
    pub const RETAINED: &str = "#retained";

    /// The queue that holds its messages.
    pub fn queue(&self) -> Queue {
        Queue {
            max_size: self.max_size,
            max_messages: Some(self.max_values),
            max_ttl: self.ttl,
            ..Queue::holding(self, &self.topics)
        }
    }

    /// The queue [`RETAINED`](Self::RETAINED) of a VPN.
    pub fn retained(vpn: &Vpn) -> Queue {
        Queue {
            vpn: vpn.name.clone(),
            max_size: vpn.max_retained.unwrap_or_else(Queue::default_size),
            max_messages: Some(most_values()),
            max_ttl: vpn.retained_ttl,
            ..Queue::named(Self::RETAINED)
        }
    }
}

impl Resource for Cache {
    const KIND: ResourceKind = ResourceKind::Cache;

    fn name(&self) -> String {
        filters::name_or(self.name.as_deref(), &self.topics)
    }

    fn vpn(&self) -> &str {
        &self.vpn
    }

    fn check(&self) -> Result<(), Invalid> {
        let is_instant = self.ttl.is_some_and(|time| time.0.is_zero());
        let instant = is_instant.then_some("it would keep nothing; leave `ttl` out for no limit");
        self.refuse(filters::fault(self.name.as_deref(), &self.topics).or(instant))
    }
}
