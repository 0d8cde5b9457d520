//! Publishing a response as the reply to its request.

use std::error::Error;
use std::fmt;

use bumpalo::Bump;
use reqwest::Response;
use topicmesh_broker::Admin;
use topicmesh_message::{Message, Property, Retention};
use topicmesh_topic::{Filter, Topic};

use crate::endpoint::{discard, read_body};

/// Whoever gave a message a reply address.
pub struct Requester {
    address: String,
    correlation_id: Option<Vec<u8>>,
}

impl Requester {
    pub fn of(request: &Message<'_>) -> Option<Self> {
        let (mut address, mut correlation_id, mut label) = (None, None, None);
        for property in request.properties {
            match *property {
                Property::ReplyTo(topic) => address = Some(topic.as_str()),
                Property::CorrelationId(id) => correlation_id = Some(id),
                Property::Label(id) => label = Some(id.as_bytes()),
                _ => {}
            }
        }
        Some(Self {
            address: address?.into(),
            // A JMS requester that sets none looks for its message's id.
            correlation_id: correlation_id.or(label).map(Into::into),
        })
    }

    /// The reply is published with the broker's rights, and the requester's are no longer known.
    /// So it goes only to an inbox, or where the administrator has `allowed`.
    pub async fn answer(
        &self,
        mut response: Response,
        allowed: &[Filter<'_>],
        limit: usize,
        admin: &Admin,
    ) -> Result<(), Box<dyn Error + Send + Sync>> {
        let topic = Topic::new(&self.address)?;
        if !self.has_inbox() && !allowed.iter().any(|filter| filter.matches(topic)) {
            discard(response).await;
            return Err("it is neither an inbox nor in `reply_topics`".into());
        }
        let body = read_body(&mut response, limit).await?;
        let published = {
            let arena = Bump::new();
            let reply = topicmesh_rest::read_message(topic, response.headers(), &body, &arena)?;
            // An endpoint that echoes its headers must not set off a reply to the reply.
            let properties: Vec<_> = (reply.properties.iter().copied())
                .filter(|it| !matches!(it, Property::ReplyTo(_) | Property::CorrelationId(_)))
                .chain(self.correlation_id.as_deref().map(Property::CorrelationId))
                .collect();
            admin.publish(&[Message {
                properties: &properties,
                retention: Retention::None,
                ..reply
            }])
        };
        Ok(published.await?)
    }

    fn has_inbox(&self) -> bool {
        self.address.starts_with("#P2P/v:")
    }
}

/// An inbox's topic is private, since whoever knows it can send to it.
impl fmt::Display for Requester {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.has_inbox() {
            true => f.write_str("an inbox"),
            false => write!(f, "{:?}", self.address),
        }
    }
}
