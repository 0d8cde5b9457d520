use topicmesh_mqtt::{QoS, SubscribeOptions};
use topicmesh_topic::Syntax;

use crate::error::Result;
use crate::spelling::{MQTT_QUEUE, mqtt_filter};

/// A filter with its options. A plain string converts into one in native syntax.
///
/// ```
/// # use topicmesh_client::Subscription;
/// let shared = Subscription::native("#share/packers/orders/*/placed/>");
/// let kept = Subscription::mqtt("orders/+/placed/#").persistent(true);
/// let audit = Subscription::queue("audit");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Subscription {
    text: String,
    syntax: Syntax,
    pub(crate) options: SubscribeOptions,
}

impl Subscription {
    /// `*` is one level, `abc*` a level with that prefix, and a last `>` one or more levels.
    ///
    /// A filter with a prefix wildcard, or with a literal `+` or `#`, matches only on topicmesh.
    /// All others work with any broker.
    pub fn native(filter: impl Into<String>) -> Self {
        Self {
            text: filter.into(),
            syntax: Syntax::Native,
            options: SubscribeOptions::default(),
        }
    }

    /// `+` is one level, and a last `#` zero or more levels. It is sent as it is written.
    pub fn mqtt(filter: impl Into<String>) -> Self {
        Self {
            syntax: Syntax::Mqtt,
            ..Self::native(filter)
        }
    }

    /// Consumes a queue. Its messages keep their own topics, and each must be settled.
    pub fn queue(name: &str) -> Self {
        Self::mqtt(format!("{MQTT_QUEUE}{name}")).persistent(true)
    }

    /// Whether persistent messages arrive as such (QoS 1), each to be settled with
    /// [`Client::accept`](crate::Client::accept) or [`Client::reject`](crate::Client::reject).
    pub fn persistent(mut self, persistent: bool) -> Self {
        self.options.qos = match persistent {
            true => QoS::AtLeastOnce,
            false => QoS::AtMostOnce,
        };
        self
    }

    /// Whether to leave out what this client publishes itself.
    pub fn no_local(mut self, no_local: bool) -> Self {
        self.options.no_local = no_local;
        self
    }

    pub(crate) fn mqtt_filter(&self) -> Result<String> {
        mqtt_filter(&self.text, self.syntax)
    }
}

impl<T: AsRef<str>> From<T> for Subscription {
    fn from(filter: T) -> Self {
        Self::native(filter.as_ref())
    }
}
