//! What one filter of a SUBSCRIBE asks for.

use std::num::NonZeroU32;

use topicmesh_message::Mode;
use topicmesh_mqtt::{RetainHandling, SubscribeOptions, Version, Violation};
use topicmesh_resource::DEAD_MESSAGE_QUEUE;
use topicmesh_spool::StoredSubscription;
use topicmesh_topic::{Invalid, MQTT_QUEUE_PREFIX, Subscription, Syntax};

use crate::admission::names_dead_message_queue;
use crate::conflation::Pace;
use crate::refusal::Refusal;
use crate::routing::Grant;

#[derive(Clone)]
pub struct Wish<'a> {
    pub target: Target<'a>,
    pub grant: Grant,
    pub retain_handling: RetainHandling,
}

#[derive(Clone)]
pub enum Target<'a> {
    /// Messages for the client itself.
    Topics(Subscription<'a>),
    /// Messages by way of a queue that exists for this subscription: a share above QoS 0, or a
    /// subscription with a selector.
    Group(Subscription<'a>),
    /// The messages of a named queue.
    Queue(&'a str),
}

impl<'a> Wish<'a> {
    /// A filter that breaks the standard ends the connection. Any other is at worst refused.
    #[inline]
    pub fn parse(
        text: &'a str,
        options: SubscribeOptions,
        id: Option<NonZeroU32>,
        pace: Option<Pace>,
        has_selector: bool,
    ) -> Result<Result<Self, Refusal>, Violation> {
        let mut grant = Grant {
            id,
            mode: options.qos.into(),
            no_local: options.no_local,
            as_published: options.retain_as_published,
            pace,
        };
        let target = match text.strip_prefix(MQTT_QUEUE_PREFIX) {
            Some(name) if names_dead_message_queue(name) => Target::Queue(DEAD_MESSAGE_QUEUE),
            Some(name) if topicmesh_topic::forbidden_character(name).is_none() => {
                Target::Queue(name)
            }
            _ => match Subscription::parse(text, Syntax::Mqtt) {
                Ok(parsed) if parsed.share.is_some() && options.no_local => {
                    return Err(Violation::Protocol(
                        "No Local is set on a shared subscription",
                    ));
                }
                Ok(parsed) if has_selector || parsed.share.is_some() && grant.is_guaranteed() => {
                    Target::Group(parsed)
                }
                Ok(parsed) => Target::Topics(parsed),
                Err(invalid @ (Invalid::TooLong(_) | Invalid::TooDeep(_))) => {
                    return Ok(Err(Refusal::Filter(invalid)));
                }
                Err(invalid @ (Invalid::Empty | Invalid::ShareName))
                    if text.contains("$native/") =>
                {
                    return Ok(Err(Refusal::Filter(invalid)));
                }
                Err(invalid) => return Err(Violation::Filter(invalid)),
            },
        };
        if !matches!(target, Target::Topics(_)) {
            // A message that one consumer leaves unfinished goes to another, which QoS 2 forbids.
            grant.mode = grant.mode.min(Mode::Persistent);
        }
        Ok(Ok(Self {
            target,
            grant,
            retain_handling: options.retain_handling,
        }))
    }

    /// For a filter that has passed [`parse`](Self::parse) without a violation.
    pub fn of(stored: &'a StoredSubscription) -> Result<Self, Refusal> {
        let options = SubscribeOptions::from_byte(stored.options, Version::V5);
        let wish = options.and_then(|options| {
            Self::parse(
                &stored.text,
                options,
                NonZeroU32::new(stored.id),
                stored.conflation.map(Pace::at_least),
                !stored.selector.is_empty(),
            )
        });
        wish.expect("it was parsed before it was kept")
    }

    /// The same for two wishes exactly when one replaces the other.
    pub fn key(&self) -> String {
        match &self.target {
            Target::Topics(subscription) | Target::Group(subscription) => subscription.key(),
            Target::Queue(name) => format!("#queue/{name}"),
        }
    }
}
