use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use topicmesh_topic::{Filter, Level, Syntax};
use utoipa::ToSchema;

use crate::{Invalid, Login, spelling};

/// Topics that a queue attracts, or with a leading `!` topics that it leaves out.
///
/// Users write native syntax. A queue that the broker made for a client can have any filter, so
/// two prefixes spell the rest: `#mqtt/FILTER` for MQTT syntax, and `#native/FILTER` for one whose
/// first characters would be read as a prefix.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct QueueSubscription {
    /// Which topics.
    pub filter: Filter<'static>,
    /// Whether they are kept out, whatever else matches them.
    pub is_exception: bool,
}

const MQTT: &str = "#mqtt/";
const NATIVE: &str = "#native/";
const PREFIXES: [&str; 5] = ["!", "#share/", "#noexport/", MQTT, NATIVE];

/// A queue's subscription that a user added with the permission `modify`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UserSubscription {
    /// Which topics.
    #[schema(value_type = String)]
    pub subscription: QueueSubscription,
    /// Who added it.
    pub by: Login,
}

/// Whether a filter reaches into queues' own topics or clients' inboxes.
pub(crate) fn is_private(filter: &Filter<'_>) -> bool {
    match filter.levels().next() {
        Some(Level::Literal(level)) => level == "#P2P",
        Some(Level::Prefix(prefix)) => "#P2P".starts_with(prefix),
        _ => false,
    }
}

impl FromStr for QueueSubscription {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let refusal = |why: String| Invalid::Subscription {
            text: text.into(),
            why,
        };
        let excepted = text.strip_prefix('!');
        let rest = excepted.unwrap_or(text);
        let filter = if let Some(filter) = rest.strip_prefix(MQTT) {
            Filter::mqtt(filter)
        } else if let Some(filter) = rest.strip_prefix(NATIVE) {
            Filter::native(filter)
        } else if rest.starts_with("#share/") {
            let fix = "a queue cannot use `#share/`; make it non-exclusive instead";
            return Err(refusal(fix.into()));
        } else if rest.starts_with("#noexport/") {
            return Err(refusal("a queue cannot use `#noexport/`".into()));
        } else {
            Filter::native(rest)
        };
        Ok(Self {
            filter: filter.map_err(|why| refusal(why.to_string()))?.into_owned(),
            is_exception: excepted.is_some(),
        })
    }
}

impl fmt::Display for QueueSubscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let exception = if self.is_exception { "!" } else { "" };
        let starts_with = |prefix| self.filter.as_str().starts_with(prefix);
        let syntax = match self.filter.syntax() {
            Syntax::Native if PREFIXES.into_iter().any(starts_with) => NATIVE,
            Syntax::Native => "",
            Syntax::Mqtt => MQTT,
        };
        write!(f, "{exception}{syntax}{}", self.filter)
    }
}

impl Serialize for QueueSubscription {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for QueueSubscription {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        spelling::read(deserializer, "a filter such as \"orders/>\"", str::parse)
    }
}
