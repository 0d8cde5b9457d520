use std::borrow::Cow;
use std::time::Duration;

use topicmesh_mqtt::{Property, PropertyList, extension};

use crate::error::{Error, Result};
use crate::spelling::{NATIVE_QUEUE, binary, mqtt_topic, seconds, string};

/// A message to send, with its properties. It borrows everything and is checked when sent.
///
/// ```
/// # use std::time::Duration;
/// # use topicmesh_client::Publication;
/// let order = Publication::new("orders/beer/placed", r#"{"crates": 2}"#)
///     .content_type("application/json")
///     .time_to_live(Duration::from_secs(60))
///     .user_property("region", "ottawa");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Publication<'a> {
    pub(crate) topic: Cow<'a, str>,
    pub(crate) payload: &'a [u8],
    pub(crate) retain: bool,
    pub(crate) correlation_id: Option<&'a [u8]>,
    content_type: Option<&'a str>,
    time_to_live: Option<Duration>,
    reply_to: Option<&'a str>,
    priority: Option<u8>,
    delay: Option<Duration>,
    user_properties: Vec<(&'a str, &'a str)>,
}

impl<'a> Publication<'a> {
    /// A message for a topic.
    #[inline]
    pub fn new(topic: &'a str, payload: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self {
            topic: Cow::Borrowed(topic),
            payload: payload.as_ref(),
            retain: false,
            correlation_id: None,
            content_type: None,
            time_to_live: None,
            reply_to: None,
            priority: None,
            delay: None,
            user_properties: Vec::new(),
        }
    }

    /// A message for one queue, whatever that subscribes to. Its topic is `#P2P/QUE/NAME`.
    pub fn to_queue(name: &str, payload: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self {
            topic: Cow::Owned(format!("{NATIVE_QUEUE}{name}")),
            ..Self::new("", payload)
        }
    }

    /// Whether the broker keeps it for later subscribers, as the topic's last value.
    pub fn retain(mut self, retain: bool) -> Self {
        self.retain = retain;
        self
    }

    /// The payload's media type.
    pub fn content_type(mut self, name: &'a str) -> Self {
        self.content_type = Some(name);
        self
    }

    /// How long it is worth delivering, rounded up to whole seconds.
    pub fn time_to_live(mut self, time: Duration) -> Self {
        self.time_to_live = Some(time);
        self
    }

    /// Where answers go. [`Client::request`](crate::Client::request) sets this itself.
    pub fn reply_to(mut self, topic: &'a str) -> Self {
        self.reply_to = Some(topic);
        self
    }

    /// What ties an answer to its request.
    pub fn correlation_id(mut self, id: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.correlation_id = Some(id.as_ref());
        self
    }

    /// From 0 to 9. Queues deliver higher priorities first, and the default is 4.
    pub fn priority(mut self, priority: u8) -> Self {
        self.priority = Some(priority);
        self
    }

    /// A partitioned queue gives messages with the same key to one consumer, in order.
    pub fn partition_key(self, key: &'a str) -> Self {
        self.user_property(extension::PARTITION_KEY, key)
    }

    /// How long queues hold it back, rounded up to whole milliseconds.
    pub fn delay(mut self, time: Duration) -> Self {
        self.delay = Some(time);
        self
    }

    /// Identifies the message, so that it is stored once if it is sent again.
    pub fn message_id(self, id: &'a str) -> Self {
        self.user_property(extension::MESSAGE_ID, id)
    }

    /// Adds a name and value of the application's own. Names may repeat.
    pub fn user_property(mut self, name: &'a str, value: &'a str) -> Self {
        self.user_properties.push((name, value));
        self
    }

    #[inline]
    pub(crate) fn properties(&self) -> Result<PropertyList> {
        let mut list = PropertyList::default();
        if let Some(name) = self.content_type {
            list.push(Property::ContentType(string("content type", name)?));
        }
        if let Some(time) = self.time_to_live {
            list.push(Property::MessageExpiryInterval(seconds(time)));
        }
        if let Some(topic) = self.reply_to {
            list.push(Property::ResponseTopic(&mqtt_topic(topic)?));
        }
        if let Some(id) = self.correlation_id {
            list.push(Property::CorrelationData(binary("correlation id", id)?));
        }
        if let Some(priority) = self.priority {
            if priority > 9 {
                let (name, problem) = ("priority", "it is not from 0 to 9");
                return Err(Error::Field { name, problem });
            }
            list.push(Property::User((extension::PRIORITY, &priority.to_string())));
        }
        if let Some(time) = self.delay {
            let milliseconds = time.as_nanos().div_ceil(1_000_000).to_string();
            list.push(Property::User((extension::DELAY, &milliseconds)));
        }
        for (name, value) in &self.user_properties {
            let name = string("user property's name", name)?;
            list.push(Property::User((name, string("user property", value)?)));
        }
        Ok(list)
    }
}
