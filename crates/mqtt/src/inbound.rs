//! From a client's PUBLISH to a protocol-neutral message.

use std::time::Duration;

use bumpalo::Bump;
use bumpalo::collections::{String as BumpString, Vec as BumpVec};
use topicmesh_message::{
    self as message, MAX_PROPERTIES, Message, Origin, Retention, SessionId, VpnId,
};
use topicmesh_topic::Topic;

use crate::error::Violation;
use crate::extension;
use crate::packet::Publish;
use crate::property::Property;

/// What a broker remembers in order to understand one client's PUBLISH packets.
#[derive(Debug)]
pub struct Inbound {
    vpn: VpnId,
    session: SessionId,
    alias_limit: u16,
    /// The topic of each alias, from alias 1. Empty until the client sets it.
    aliases: Vec<String>,
}

impl Inbound {
    /// For a client that was told it may use topic aliases up to `alias_limit`.
    pub fn new(vpn: VpnId, session: SessionId, alias_limit: u16) -> Self {
        Self {
            vpn,
            session,
            alias_limit,
            aliases: Vec::new(),
        }
    }

    /// Checks the topics in `publish` and makes them native. Whatever cannot be borrowed from the
    /// packet is put in `arena`.
    #[inline]
    pub fn message<'a>(
        &mut self,
        publish: &Publish<'a>,
        arena: &'a Bump,
    ) -> Result<Message<'a>, Violation> {
        let (topic, properties) = match publish.properties.is_empty() {
            true => (publish.topic, &[][..]),
            false => self.read_properties(publish, arena)?,
        };
        Ok(Message {
            topic: native_topic(topic, arena)?,
            payload: publish.payload,
            properties,
            mode: publish.qos.into(),
            retention: if publish.retain {
                Retention::Asked
            } else {
                Retention::None
            },
            vpn: self.vpn,
            origin: Origin::Mqtt(self.session),
        })
    }

    fn read_properties<'a>(
        &mut self,
        publish: &Publish<'a>,
        arena: &'a Bump,
    ) -> Result<(&'a str, &'a [message::Property<'a>]), Violation> {
        let (mut topic, mut neutral) = (publish.topic, BumpVec::new_in(arena));
        for property in publish.properties.iter() {
            if neutral.len() == MAX_PROPERTIES {
                return Err(Violation::Property(
                    "a message may have at most 1,024 properties",
                ));
            }
            neutral.push(match property {
                Property::PayloadFormatIndicator(text) => message::Property::Text(text),
                Property::ContentType(name) => message::Property::ContentType(name),
                Property::CorrelationData(id) => message::Property::CorrelationId(id),
                Property::User((name, value)) => match extension::read(name, value)? {
                    Some(property) => property,
                    None => continue,
                },
                Property::ResponseTopic(text) => {
                    message::Property::ReplyTo(native_topic(text, arena)?)
                }
                Property::MessageExpiryInterval(seconds) => {
                    message::Property::TimeToLive(Duration::from_secs(seconds.into()))
                }
                Property::TopicAlias(alias) => {
                    topic = self.resolve(alias, topic, arena)?;
                    continue;
                }
                Property::SubscriptionIdentifier(_) => {
                    return Err(Violation::Protocol(
                        "a client sent a subscription identifier",
                    ));
                }
                _ => continue,
            });
        }
        Ok((topic, neutral.into_bump_slice()))
    }

    /// Section 3.3.2.3.4: a topic sets the alias, and an empty topic uses it.
    fn resolve<'a>(
        &mut self,
        alias: u16,
        topic: &'a str,
        arena: &'a Bump,
    ) -> Result<&'a str, Violation> {
        let limit = self.alias_limit;
        if !(1..=limit).contains(&alias) {
            return Err(Violation::Alias { alias, limit });
        }
        let slot = usize::from(alias) - 1;
        if topic.is_empty() {
            let known = self.aliases.get(slot).filter(|topic| !topic.is_empty());
            let known = known.ok_or(Violation::Protocol(
                "a topic alias is used before it is set",
            ))?;
            // Copied, because the next packet may set the alias anew before this one is routed.
            return Ok(arena.alloc_str(known));
        }
        if self.aliases.len() <= slot {
            self.aliases.resize(slot + 1, String::new());
        }
        topic.clone_into(&mut self.aliases[slot]);
        Ok(topic)
    }
}

#[inline]
fn native_topic<'a>(text: &'a str, arena: &'a Bump) -> Result<Topic<'a>, Violation> {
    let keep = |parts: &[&str]| {
        let mut joined = BumpString::new_in(arena);
        joined.extend(parts.iter().copied());
        joined.into_bump_str()
    };
    Topic::from_mqtt(text, keep).map_err(Violation::Topic)
}
