//! From a protocol-neutral message to the PUBLISH that one client receives.

use std::borrow::Cow;
use std::fmt::{Display, Write};
use std::hash::BuildHasher;
use std::num::NonZeroU16;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use topicmesh_message::{self as message, Message, Origin, Retention};
use topicmesh_topic::{Topic, forbidden_character, has_mqtt_wildcard};

use crate::extension;
use crate::frame::MAX_PACKET_BYTES;
use crate::packet::{Connect, Packet, Publish, QoS, Version};
use crate::property::{Property, PropertyList};

/// The bytes that a Topic Alias property adds to a packet, if both length fields grow too.
const ALIAS_OVERHEAD: usize = 5;

/// What a broker remembers in order to write PUBLISH packets for one client.
#[derive(Debug)]
pub struct Outbound {
    version: Version,
    packet_limit: usize,
    wants_problem_information: bool,
    aliases: Option<Box<Aliases>>,
}

/// A message is over the client's Maximum Packet Size, and must not be sent (section 3.1.2.11.4).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooLarge;

/// What a delivery above QoS 0 asks its client to acknowledge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    /// 1 or 2.
    pub qos: QoS,
    /// The packet identifier.
    pub id: NonZeroU16,
    /// Whether the client may have had the message before.
    pub duplicate: bool,
}

/// Working space that any number of [`Outbound`]s can share, so that none allocates.
#[derive(Debug, Default)]
pub struct Scratch {
    properties: PropertyList,
    topic: String,
}

impl Outbound {
    /// For the client that sent `connect`, using at most `alias_limit` of its topic aliases.
    pub fn new(connect: &Connect<'_>, alias_limit: u16) -> Self {
        let properties = connect.properties;
        let aliases = properties
            .topic_alias_maximum()
            .unwrap_or(0)
            .min(alias_limit);
        let packet_limit = properties.maximum_packet_size().unwrap_or(u32::MAX) as usize;
        Self {
            version: connect.version,
            packet_limit: packet_limit.min(MAX_PACKET_BYTES),
            wants_problem_information: properties.request_problem_information() != Some(false),
            aliases: (aliases > 0).then(|| Box::new(Aliases::new(aliases))),
        }
    }

    /// For a client whose CONNECT named `version` and could not be read any further.
    pub fn unknown(version: Version) -> Self {
        Self {
            version,
            packet_limit: MAX_PACKET_BYTES,
            wants_problem_information: true,
            aliases: None,
        }
    }

    /// The version that the client speaks.
    #[inline]
    pub fn version(&self) -> Version {
        self.version
    }

    /// Whether a direct message is the same bytes for this client as for any other of its version.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.aliases.is_none() && self.packet_limit == MAX_PACKET_BYTES
    }

    /// Appends `packet`, unless it is larger than the client takes.
    pub fn encode(&self, packet: Packet<'_>, out: &mut Vec<u8>) -> Result<(), TooLarge> {
        self.within_limit(out, |out| packet.encode(self.version, out))
    }

    /// Appends an answer or a DISCONNECT, with `why` as its Reason String if the client takes one.
    pub fn encode_explained(&self, packet: Packet<'_>, why: &str, out: &mut Vec<u8>) {
        let always_allowed = matches!(packet, Packet::ConnAck(_) | Packet::Disconnect(_));
        let explain = |out: &mut Vec<u8>| packet.encode_explained(why, self.version, out);
        if !(always_allowed || self.wants_problem_information)
            || self.within_limit(out, explain).is_err()
        {
            let _ = self.encode(packet, out);
        }
    }

    fn within_limit(
        &self,
        out: &mut Vec<u8>,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> Result<(), TooLarge> {
        let start = out.len();
        write(out);
        if out.len() - start > self.packet_limit {
            out.truncate(start);
            return Err(TooLarge);
        }
        Ok(())
    }

    /// Appends the PUBLISH for `message` up to its payload, which the caller must send next.
    #[inline]
    pub fn encode_head(
        &mut self,
        message: &Message<'_>,
        receipt: Option<Receipt>,
        subscription_ids: &[u32],
        scratch: &mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<(), TooLarge> {
        let Scratch { properties, topic } = scratch;
        properties.clear();
        if self.version == Version::V5 {
            for &property in message.properties {
                if let Some(property) = mqtt_property(property, topic) {
                    match message.origin {
                        Origin::Mqtt(_) => properties.push(property),
                        _ => push_escaped(property, properties),
                    }
                }
            }
            for &id in subscription_ids {
                properties.push(Property::SubscriptionIdentifier(id));
            }
        }
        let topic = match message.origin {
            _ if message.topic.is_reserved() => mqtt_spelling(message.topic, topic),
            Origin::Mqtt(_) => message.topic.as_str(),
            _ if has_mqtt_wildcard(message.topic.as_str()) => mqtt_spelling(message.topic, topic),
            _ => message.topic.as_str(),
        };
        let plain = Publish {
            duplicate: receipt.is_some_and(|receipt| receipt.duplicate),
            qos: receipt.map_or(QoS::AtMostOnce, |receipt| receipt.qos),
            id: receipt.map(|receipt| receipt.id),
            retain: message.retention == Retention::Shown,
            topic,
            payload: message.payload,
            ..Publish::default()
        };
        let mut publish = Publish {
            properties: properties.as_properties(),
            ..plain
        };
        let spare = self
            .packet_limit
            .checked_sub(publish.encoded_len(self.version));
        if spare.ok_or(TooLarge)? >= ALIAS_OVERHEAD
            && let Some(aliases) = &mut self.aliases
        {
            let (alias, is_known) = aliases.assign(topic);
            properties.push(Property::TopicAlias(alias));
            publish = Publish {
                topic: if is_known { "" } else { topic },
                properties: properties.as_properties(),
                ..plain
            };
        }
        publish.encode_head(self.version, out);
        Ok(())
    }
}

fn mqtt_property<'a>(
    property: message::Property<'a>,
    spelling: &'a mut String,
) -> Option<Property<'a>> {
    Some(match property {
        message::Property::Sampled(_)
        | message::Property::Event(_)
        | message::Property::NonPersistent
        | message::Property::Wrapping(..)
        | message::Property::Original(_) => return None,
        message::Property::User(name, _) | message::Property::Typed(name, _)
            if extension::is_set_by_broker(name) =>
        {
            return None;
        }
        message::Property::Typed(name, value) => numeric(name, value, spelling),
        message::Property::Timestamp(time) => numeric(extension::TIMESTAMP, time, spelling),
        message::Property::Label(label) => Property::User((extension::LABEL, label)),
        message::Property::Subject(subject) => Property::User((extension::SUBJECT, subject)),
        message::Property::ContentEncoding(name) => {
            Property::User((extension::CONTENT_ENCODING, name))
        }
        message::Property::Text(text) => Property::PayloadFormatIndicator(text),
        message::Property::ContentType(name) => Property::ContentType(name),
        message::Property::CorrelationId(id) => Property::CorrelationData(id),
        message::Property::User(name, value) | message::Property::Field(name, value) => {
            Property::User((name, value))
        }
        message::Property::ReplyTo(topic) => {
            Property::ResponseTopic(mqtt_spelling(topic, spelling))
        }
        message::Property::Priority(priority) => numeric(extension::PRIORITY, priority, spelling),
        message::Property::Delay(time) => numeric(extension::DELAY, time.as_millis(), spelling),
        message::Property::DeliveryCount(count) => {
            numeric(extension::DELIVERY_COUNT, count, spelling)
        }
        message::Property::Position(number) => numeric(extension::POSITION, number, spelling),
        message::Property::PartitionKey(key) => Property::User((extension::PARTITION_KEY, key)),
        message::Property::MessageId(id) => Property::User((extension::MESSAGE_ID, id)),
        message::Property::DeadReason(reason) => Property::User((extension::DEAD_REASON, reason)),
        message::Property::DeadQueue(queue) => Property::User((extension::DEAD_QUEUE, queue)),
        message::Property::TimeToLive(time) => {
            let seconds = time.as_millis().div_ceil(1000);
            Property::MessageExpiryInterval(seconds.try_into().unwrap_or(u32::MAX))
        }
    })
}

/// Other protocols allow characters in properties that would make an MQTT client disconnect.
fn push_escaped(property: Property<'_>, list: &mut PropertyList) {
    match property {
        Property::User((name, value)) => list.push(Property::User((&escape(name), &escape(value)))),
        Property::ContentType(name) => list.push(Property::ContentType(&escape(name))),
        _ => list.push(property),
    }
}

/// The result fits a field, since only portable properties are admitted.
fn escape(text: &str) -> Cow<'_, str> {
    if forbidden_character(text).is_none() {
        return text.into();
    }
    let mut escaped = String::new();
    for character in text.split_inclusive(|_| true) {
        match forbidden_character(character) {
            None => escaped += character,
            Some(_) => character
                .bytes()
                .for_each(|byte| _ = write!(escaped, "%{byte:02X}")),
        }
    }
    escaped.into()
}

fn numeric<'a>(name: &'a str, number: impl Display, buffer: &'a mut String) -> Property<'a> {
    buffer.clear();
    let _ = write!(buffer, "{number}");
    Property::User((name, buffer))
}

fn mqtt_spelling<'a>(topic: Topic<'_>, buffer: &'a mut String) -> &'a str {
    buffer.clear();
    topic.spell_for_mqtt(buffer);
    buffer
}

/// The aliases that a client has been told. When all are taken the oldest is reused, so topics
/// that never repeat cannot shut out those that do.
#[derive(Debug)]
struct Aliases {
    limit: usize,
    topics: Vec<String>,
    slots: HashTable<usize>,
    oldest: usize,
    seed: RandomState,
}

impl Aliases {
    fn new(limit: u16) -> Self {
        Self {
            limit: limit.into(),
            topics: Vec::new(),
            slots: HashTable::new(),
            oldest: 0,
            seed: RandomState::default(),
        }
    }

    /// The alias for `topic`, and whether the client already knows it.
    fn assign(&mut self, topic: &str) -> (u16, bool) {
        let hash = self.seed.hash_one(topic);
        if let Some(&slot) = self.slots.find(hash, |&slot| self.topics[slot] == topic) {
            return (slot as u16 + 1, true);
        }
        let slot = self.oldest;
        self.oldest = (slot + 1) % self.limit;
        if slot == self.topics.len() {
            self.topics.push(String::new());
        }
        let hash_of = |topic: &str| self.seed.hash_one(topic);
        if let Ok(replaced) = self
            .slots
            .find_entry(hash_of(&self.topics[slot]), |&old| old == slot)
        {
            replaced.remove();
        }
        topic.clone_into(&mut self.topics[slot]);
        self.slots
            .insert_unique(hash, slot, |&slot| hash_of(&self.topics[slot]));
        (slot as u16 + 1, false)
    }
}
