//! A catalog's events as types, with no topic in sight.

use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;
use topicmesh_mqtt::extension::EVENT;
use topicmesh_topic::EVENT_PREFIX;

use crate::error::{Error, Result};
use crate::{Client, Message, Publication, Receipt, Subscription};

/// The JSON payload of an event in the broker's catalog.
///
/// ```no_run
/// # use serde::{Deserialize, Serialize};
/// # use topicmesh_client::{Event, Options, Subscription};
/// #[derive(Serialize, Deserialize)]
/// struct OrderPlaced { crates: u32 }
///
/// #[derive(Serialize, Deserialize)]
/// struct Place { area: String, store: u32 }
///
/// impl Event for OrderPlaced {
///     const NAME: &str = "order-placed";
///     type Fields = Place;
/// }
///
/// # async fn run() -> topicmesh_client::Result<()> {
/// let (client, mut messages) = Options::new().connect("mqtt://127.0.0.1").await?;
/// client.subscribe(Subscription::event::<OrderPlaced>().field("area", "ottawa")).await?;
/// let place = Place { area: "ottawa".into(), store: 7 };
/// client.publish_event(&place, &OrderPlaced { crates: 2 }).await?.await?;
/// while let Some(message) = messages.recv().await? {
///     if let Some((place, order)) = message.event::<OrderPlaced>()? {
///         println!("{} crates for store {}", order.crates, place.store);
///     }
/// }
/// # Ok(()) }
/// ```
pub trait Event: Serialize + DeserializeOwned {
    /// Its name in the catalog. With a version, as in `order-placed@2`, it means only that one.
    const NAME: &str;
    /// A struct of some or all of its topic's fields, or `()`. A field that is `None` is left to the broker.
    type Fields: Serialize + DeserializeOwned;
}

impl Client {
    /// Publishes an event as a persistent message. If the catalog refuses it, the receipt says why.
    pub async fn publish_event<E: Event>(&self, fields: &E::Fields, event: &E) -> Result<Receipt> {
        let payload = serde_json::to_vec(event).map_err(unfit::<E, _>("payload"))?;
        self.send_persistent(&Publication::event::<E>(fields, &payload)?)
            .await
    }
}

impl<'a> Publication<'a> {
    /// An event with a payload that is already encoded, to be given properties or sent as a direct message.
    pub fn event<E: Event>(
        fields: &E::Fields,
        payload: &'a (impl AsRef<[u8]> + ?Sized),
    ) -> Result<Self> {
        let mut publication = Self::new("", payload);
        publication.topic = format!(
            "{EVENT_PREFIX}{}?{}",
            E::NAME,
            query(fields).map_err(unfit::<E, _>("fields"))?
        )
        .into();
        Ok(publication)
    }
}

impl Subscription {
    /// Every message of an event, whatever topics it has now or later.
    pub fn event<E: Event>() -> Self {
        Self::mqtt(format!("{EVENT_PREFIX}{}", E::NAME))
    }

    /// Narrows an [`event`](Self::event) to one value of a field, or to a prefix that ends in `*`.
    pub fn field(mut self, name: &str, value: impl Display) -> Self {
        self.text
            .push(if self.text.contains('?') { '&' } else { '?' });
        self.text += &query(&[(name, value.to_string())]).expect("a pair of strings is a query");
        self
    }
}

impl Message {
    /// Its fields and payload, if it is this event. The broker says so only to a client that has
    /// subscribed to some event by name.
    pub fn event<E: Event>(&self) -> Result<Option<(E::Fields, E)>> {
        let (wanted, found) = (versioned(E::NAME), self.user_property(EVENT).map(versioned));
        if !found.is_some_and(|(name, version)| {
            name == wanted.0 && wanted.1.is_none_or(|it| it == version.unwrap_or("1"))
        }) {
            return Ok(None);
        }
        // A query's reader parses numbers from text, which is what fields are.
        let pairs =
            query(&Vec::from_iter(self.user_properties())).expect("pairs of strings are a query");
        let is_unit = size_of::<E::Fields>() == 0;
        let fields = serde_urlencoded::from_str(if is_unit { "" } else { &pairs })
            .map_err(unfit::<E, _>("fields"))?;
        let event = serde_json::from_slice(self.payload()).map_err(unfit::<E, _>("payload"))?;
        Ok(Some((fields, event)))
    }
}

fn versioned(event: &str) -> (&str, Option<&str>) {
    event
        .split_once('@')
        .map_or((event, None), |(name, version)| {
            (name, Some(version.trim_start_matches('v')))
        })
}

/// MQTT has no room for the `+` that a form writes for a space.
fn query(fields: &impl Serialize) -> std::result::Result<String, serde_urlencoded::ser::Error> {
    serde_urlencoded::to_string(fields).map(|it| it.replace('+', "%20"))
}

fn unfit<E: Event, C: Display>(part: &'static str) -> impl Fn(C) -> Error {
    move |cause| Error::Event {
        name: E::NAME,
        part,
        cause: cause.to_string(),
    }
}
