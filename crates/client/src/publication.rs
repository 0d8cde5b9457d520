use std::time::Duration;

use topicmesh_mqtt::{Property, PropertyList};

use crate::error::Result;
use crate::spelling::{binary, mqtt_topic, seconds, string};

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
    pub(crate) topic: &'a str,
    pub(crate) payload: &'a [u8],
    pub(crate) retain: bool,
    pub(crate) correlation_id: Option<&'a [u8]>,
    content_type: Option<&'a str>,
    time_to_live: Option<Duration>,
    reply_to: Option<&'a str>,
    user_properties: Vec<(&'a str, &'a str)>,
}

impl<'a> Publication<'a> {
    /// A message for a topic, or for a queue as `#P2P/QUE/NAME`.
    #[inline]
    pub fn new(topic: &'a str, payload: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self {
            topic,
            payload: payload.as_ref(),
            retain: false,
            correlation_id: None,
            content_type: None,
            time_to_live: None,
            reply_to: None,
            user_properties: Vec::new(),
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
        for (name, value) in &self.user_properties {
            let name = string("user property's name", name)?;
            list.push(Property::User((name, string("user property", value)?)));
        }
        Ok(list)
    }
}
