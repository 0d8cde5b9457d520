use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use topicmesh_topic::Filter;
use utoipa::ToSchema;

use crate::{Invalid, Queue, Resource, ResourceKind, Size, Span, filters, spelling};

/// Keeps every message of its topics, until it is among the oldest beyond a bound.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Replay {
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
    /// How much it keeps.
    #[serde(default = "Queue::default_size")]
    pub max_size: Size,
    /// How long it keeps a message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_age: Option<Span>,
}

/// Where a replay begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Since {
    /// With the oldest message that is kept.
    #[default]
    Start,
    /// With the first message that was stored at this time or later.
    Time(SystemTime),
    /// This long ago.
    Age(Duration),
    /// After the message with this number.
    After(u64),
}

impl Replay {
    /// The queue that holds its messages.
    pub fn queue(&self) -> Queue {
        Queue {
            max_size: self.max_size,
            max_ttl: self.max_age,
            ..Queue::holding(self, &self.topics)
        }
    }
}

impl Resource for Replay {
    const KIND: ResourceKind = ResourceKind::Replay;

    fn name(&self) -> String {
        filters::name_or(self.name.as_deref(), &self.topics)
    }

    fn vpn(&self) -> &str {
        &self.vpn
    }

    fn check(&self) -> Result<(), Invalid> {
        let is_instant = self.max_age.is_some_and(|time| time.0.is_zero());
        let instant =
            is_instant.then_some("it would keep nothing; leave `max_age` out for no limit");
        self.refuse(filters::fault(self.name.as_deref(), &self.topics).or(instant))
    }
}

impl FromStr for Since {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let time = || {
            text.parse::<jiff::Timestamp>()
                .ok()
                .map(|it| Self::Time(it.into()))
        };
        let age = || text.parse::<Span>().ok().map(|it| Self::Age(it.0));
        let since = match text {
            "start" => Some(Self::Start),
            _ => text
                .parse()
                .ok()
                .map(Self::After)
                .or_else(time)
                .or_else(age),
        };
        since.ok_or_else(|| Invalid::Since(text.chars().take(64).collect()))
    }
}

impl fmt::Display for Since {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Start => f.write_str("start"),
            Self::Time(time) => jiff::Timestamp::try_from(time)
                .unwrap_or(jiff::Timestamp::MAX)
                .fmt(f),
            Self::Age(age) => Span(age).fmt(f),
            Self::After(number) => number.fmt(f),
        }
    }
}

impl Serialize for Since {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Since {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        spelling::read(deserializer, "the start of a replay", str::parse)
    }
}
