use std::num::NonZeroU16;
use std::time::Duration;

use topicmesh_mqtt::{FilterList, Packet, Properties, Subscribe, Unsubscribe, Version};
use topicmesh_mqtt::{Property, PropertyList, QoS, RetainHandling, SubscribeOptions, extension};
use topicmesh_topic::Syntax;

use crate::error::Result;
use crate::spelling::{mqtt_filter, mqtt_queue, string};

/// A filter with its options. A plain string converts into one in native syntax.
///
/// ```
/// # use topicmesh_client::Subscription;
/// let shared = Subscription::native("#share/packers/orders/*/placed/>");
/// let kept = Subscription::mqtt("orders/+/placed/#").persistent(true);
/// let audit = Subscription::queue("audit").selector("region = 'ottawa'");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Subscription {
    pub(crate) text: String,
    syntax: Syntax,
    selector: Option<String>,
    is_temporary: bool,
    pub(crate) credit: Option<u64>,
    pub(crate) replay: Option<String>,
    conflation: Option<Duration>,
    pub(crate) options: SubscribeOptions,
}

impl Subscription {
    /// Subscribe to this first, and a message on it marks the end of each snapshot and replay.
    pub const CAUGHT_UP: &str = extension::CAUGHT_UP;

    /// `*` is one level, `abc*` a level with that prefix, and a last `>` one or more levels.
    ///
    /// A filter with a prefix wildcard, or with a literal `+` or `#`, matches only on topicmesh.
    /// All others work with any broker.
    pub fn native(filter: impl Into<String>) -> Self {
        Self {
            text: filter.into(),
            syntax: Syntax::Native,
            selector: None,
            is_temporary: false,
            credit: None,
            replay: None,
            conflation: None,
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
        Self::mqtt(mqtt_queue(name)).persistent(true)
    }

    /// Creates a queue that lasts only as long as this connection, and consumes it.
    pub fn temporary_queue(name: &str) -> Self {
        Self {
            is_temporary: true,
            ..Self::queue(name)
        }
    }

    /// Takes only the messages that this JMS selector selects. A queue keeps the others.
    pub fn selector(mut self, selector: impl Into<String>) -> Self {
        self.selector = Some(selector.into());
        self
    }

    /// Has a queue deliver only this many messages. Subscribe again for more.
    pub fn credit(mut self, messages: u64) -> Self {
        self.credit = Some(messages);
        self
    }

    /// Whether persistent messages arrive as such (QoS 1), each to be settled with
    /// [`Client::accept`](crate::Client::accept) or its like.
    pub fn persistent(mut self, persistent: bool) -> Self {
        self.options.qos = match persistent {
            true => QoS::AtLeastOnce,
            false => QoS::AtMostOnce,
        };
        self
    }

    /// Whether to begin with the last values of the topics that match. That is the default.
    pub fn snapshot(mut self, snapshot: bool) -> Self {
        self.options.retain_handling = if snapshot {
            RetainHandling::Always
        } else {
            RetainHandling::Never
        };
        self
    }

    /// Begins in the replay log instead: at `start`, an RFC 3339 time, an age such as `15m`, or after
    /// the position that a replayed message carries as `topicmesh-position`.
    pub fn replay(mut self, since: impl Into<String>) -> Self {
        self.replay = Some(since.into());
        self
    }

    /// Takes only the newest message of each topic, with at least `interval` (up to an hour) between
    /// two. Zero leaves messages out only while this client is behind. Persistent and shared
    /// subscriptions are never conflated.
    pub fn conflate(mut self, interval: Duration) -> Self {
        self.conflation = Some(interval);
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

    /// Whether making it again depends on which messages it has had.
    pub(crate) fn is_counted(&self) -> bool {
        self.credit.is_some() || self.replay.is_some()
    }

    /// Appends the SUBSCRIBE. If it is counted, its messages will carry `number`.
    pub(crate) fn encode(
        &self,
        id: NonZeroU16,
        filter: &str,
        number: u32,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let list = FilterList::to_subscribe([(filter, self.options)]);
        let mut properties = self.properties()?;
        if self.is_counted() {
            properties.push(Property::SubscriptionIdentifier(number));
        }
        let subscribe = Subscribe {
            id,
            properties: properties.as_properties(),
            filters: list.as_filters(),
        };
        Packet::Subscribe(subscribe).encode(Version::V5, out);
        Ok(())
    }

    fn properties(&self) -> Result<PropertyList> {
        let mut list = PropertyList::default();
        if let Some(selector) = &self.selector {
            let selector = string("selector", selector)?;
            list.push(Property::User((extension::SELECTOR, selector)));
        }
        if self.is_temporary {
            list.push(Property::User((extension::TEMPORARY, "true")));
        }
        if let Some(credit) = self.credit {
            list.push(Property::User((extension::CREDIT, &credit.to_string())));
        }
        if let Some(interval) = self.conflation {
            let millis = interval.as_nanos().div_ceil(1_000_000);
            list.push(Property::User((
                extension::CONFLATE,
                &format!("{millis}ms"),
            )));
        }
        if let Some(since) = &self.replay {
            list.push(Property::User((
                extension::REPLAY,
                string("start of a replay", since)?,
            )));
        }
        Ok(list)
    }
}

pub(crate) fn encode_unsubscribe(id: NonZeroU16, filter: &str, out: &mut Vec<u8>) {
    let list = FilterList::to_unsubscribe([filter]);
    let unsubscribe = Unsubscribe {
        id,
        properties: Properties::default(),
        filters: list.as_filters(),
    };
    Packet::Unsubscribe(unsubscribe).encode(Version::V5, out);
}

impl<T: AsRef<str>> From<T> for Subscription {
    fn from(filter: T) -> Self {
        Self::native(filter.as_ref())
    }
}
