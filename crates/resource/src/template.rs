//! Filters in which a level can stand for one of a client's names.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use topicmesh_topic::{Filter, MQTT_QUEUE_PREFIX, QUEUE_PREFIX};
use utoipa::ToSchema;

use crate::{Invalid, spelling};

/// A native filter whose levels may be `$client-username` or `$client-id`.
#[derive(Clone, Debug, PartialEq, Eq, ToSchema)]
#[schema(value_type = String, examples("vehicle/$client-username/>"))]
pub struct Template(Filter<'static>);

/// A name that is put into a [`Template`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variable {
    /// `$client-username`
    User,
    /// `$client-id`
    ClientId,
}

impl Variable {
    /// The variable that a level of a template stands for, if any.
    pub fn named(level: &str) -> Option<Self> {
        match level {
            "$client-username" => Some(Self::User),
            "$client-id" => Some(Self::ClientId),
            _ => None,
        }
    }
}

impl Template {
    /// The filter, with each variable as a literal level.
    pub fn filter(&self) -> &Filter<'static> {
        &self.0
    }
}

/// Each of these is a valid filter, but would bar nothing of what its author meant.
fn mistake(text: &str) -> Option<&'static str> {
    let mut levels = text.split('/');
    let keyword = text.strip_prefix(['#', '$']).unwrap_or_default();
    Some(if text.starts_with('!') {
        "only a queue's subscriptions take `!`"
    } else if text != text.trim() {
        "it starts or ends with a space"
    } else if ["share/", "noexport/", "native/"]
        .iter()
        .any(|prefix| keyword.starts_with(prefix))
    {
        "give the filter without its prefix; share names have the `share` rule"
    } else if text.starts_with(topicmesh_topic::EVENT_PREFIX) {
        "give the event's topics here, and not its name"
    } else if levels.clone().any(|level| matches!(level, "+" | "#")) {
        "`+` and `#` are MQTT's wildcards; write `*` for one level and `>` for the rest"
    } else if text.contains(">/") || text.ends_with('>') && levels.clone().next_back() != Some(">")
    {
        "`>` is a wildcard only as the whole last level"
    } else if levels.any(|level| level.contains("$client") && Variable::named(level).is_none()) {
        "the variables are `$client-username` and `$client-id`, and each fills a whole level"
    } else {
        return None;
    })
}

impl FromStr for Template {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let refusal = |why: &dyn fmt::Display| Invalid::Template {
            text: text.into(),
            why: why.to_string(),
        };
        if let Some(why) = mistake(text) {
            return Err(refusal(&why));
        }
        let aliased = text.strip_prefix(MQTT_QUEUE_PREFIX);
        let native = aliased.map_or_else(|| text.into(), |name| [QUEUE_PREFIX, name].concat());
        let filter = Filter::native(&native).map_err(|why| refusal(&why))?;
        Ok(Self(filter.into_owned()))
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for Template {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        spelling::read(deserializer, "a filter such as \"orders/>\"", str::parse)
    }
}
