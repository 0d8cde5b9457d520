//! The `topics` of a resource.

use serde::{Deserialize, Deserializer, Serializer};
use topicmesh_topic::{EVENT_PREFIX, Filter};

pub(crate) const MQTT_WILDCARDS: &str =
    "`+` and `#` are MQTT's wildcards; write `*` for one level and `>` for the rest";

struct Native(Filter<'static>);

impl<'de> Deserialize<'de> for Native {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        crate::spelling::read(from, "a filter such as \"orders/>\"", |text| {
            if text.starts_with('!') {
                return Err(format!(
                    "{text:?} is an exception, which only a queue can have"
                ));
            }
            if text.starts_with(EVENT_PREFIX) {
                return Err(format!("{text:?} names an event; give its topics here"));
            }
            let filter = Filter::native(text).map(|filter| Self(filter.into_owned()));
            filter.map_err(|why| format!("{text:?} is not a filter: {why}"))
        })
    }
}

/// Writes them as a list of text.
pub fn serialize<S: Serializer>(filters: &[Filter<'_>], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(filters.iter().map(Filter::as_str))
}

/// Reads a list of filters in native syntax.
pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Filter<'static>>, D::Error> {
    let filters = Vec::<Native>::deserialize(from)?;
    Ok(filters.into_iter().map(|filter| filter.0).collect())
}

/// What identifies a resource: its name, or else its topics in any order.
pub fn name_or(name: Option<&str>, topics: &[Filter<'_>]) -> String {
    name.map(Into::into).unwrap_or_else(|| {
        let mut topics: Vec<_> = topics.iter().map(Filter::as_str).collect();
        topics.sort_unstable();
        topics.join(", ")
    })
}

/// What is wrong with the name and topics of a resource that stores messages.
pub fn fault(name: Option<&str>, topics: &[Filter<'_>]) -> Option<&'static str> {
    Some(if topics.is_empty() {
        "it needs at least one filter in `topics`"
    } else if name.is_some_and(|name| !crate::Login::is_name(name)) {
        "a name has 1 to 256 bytes, no control characters, and no space at either end"
    } else if topics.iter().any(crate::subscription::is_private) {
        "topics under `#P2P/` are private to one queue or client; remove that filter"
    } else if topics.iter().any(has_mqtt_wildcard) {
        MQTT_WILDCARDS
    } else {
        return None;
    })
}

pub(crate) fn has_mqtt_wildcard(filter: &Filter<'_>) -> bool {
    let mut levels = filter.as_str().split('/');
    levels.any(|level| matches!(level, "+" | "#"))
}
