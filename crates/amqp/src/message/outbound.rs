//! From a protocol-neutral message to what an AMQP client receives.

use std::borrow::Cow;

use hashbrown::HashSet;
use percent_encoding::{CONTROLS, utf8_percent_encode};
use topicmesh_message::{Message, Mode, Property, Scalar};
use topicmesh_topic::Topic;

use super::{JMS_DESTINATION, JMS_REPLY_TO, id};
use crate::address::{jms_kind, spell};
use crate::composite::{
    APPLICATION_PROPERTIES, DATA, Header, MESSAGE_ANNOTATIONS, Properties, VALUE,
};
use crate::field::{Compound, Encode, Symbol, Timestamp, begin_bytes, describe};
use crate::value::{Value, code};

const TOPIC: &str = "x-opt-topic";
const DEAD_REASON: &str = "x-opt-dead-reason";
const DEAD_QUEUE: &str = "x-opt-dead-queue";

/// What a message's properties say about the parts that each delivery makes anew.
#[derive(Default)]
struct Facts<'a> {
    header: Header,
    expires_at: Option<Timestamp>,
    reply_to: Option<Topic<'a>>,
    dead_reason: Option<&'a str>,
    dead_queue: Option<&'a str>,
    has_fields: bool,
    /// What its AMQP publisher sent: up to the payload, the payload, and after it.
    sent: Option<[&'a [u8]; 3]>,
}

/// Appends the start of a message, and returns the two pieces that must follow.
#[inline]
pub fn write_head<'a>(message: &Message<'a>, now: u64, out: &mut Vec<u8>) -> [&'a [u8]; 2] {
    let facts = Facts::of(message, now);
    facts.header.encode(out);
    let Some([mut rest, payload, footer]) = facts.sent else {
        facts.write_annotations(message.topic, Value::NULL, out);
        write_bare(message, &facts, out);
        return [message.payload, &[]];
    };
    let annotations = take_section(MESSAGE_ANNOTATIONS, &mut rest);
    facts.write_annotations(message.topic, annotations.unwrap_or_default(), out);
    if (facts.expires_at.is_some() || facts.dead_reason.is_some())
        && let Some(section) = take_section(Properties::CODE, &mut rest)
    {
        match Properties::read(section) {
            // JMS would throw away a dead or redriven message for the expiry of its first life.
            Ok(sent)
                if sent
                    .absolute_expiry_time
                    .is_some_and(|end| facts.dead_reason.is_some() || end.0 <= now as i64) =>
            {
                Properties {
                    absolute_expiry_time: facts.expires_at,
                    ..sent
                }
                .encode(out);
            }
            _ => section.encode(out),
        }
    }
    if facts.has_fields {
        take_section(Properties::CODE, &mut rest).inspect(|section| section.encode(out));
        let sent = take_section(APPLICATION_PROPERTIES, &mut rest);
        write_application_properties(message.properties, Some(sent.unwrap_or_default()), out);
    }
    if payload.is_empty() {
        return [rest, footer];
    }
    out.extend_from_slice(rest);
    [payload, footer]
}

impl<'a> Facts<'a> {
    #[inline]
    fn of(message: &Message<'a>, now: u64) -> Self {
        let mut facts = Self::default();
        facts.header.durable = Some(message.mode != Mode::Direct);
        for &property in message.properties {
            match property {
                Property::NonPersistent => facts.header.durable = Some(false),
                Property::Priority(priority) => facts.header.priority = Some(priority),
                Property::DeliveryCount(count) => {
                    facts.header.delivery_count = Some(count.saturating_sub(1))
                }
                Property::TimeToLive(left) => {
                    // Clients take 0 to mean for ever.
                    let millis = left.as_millis().max(1);
                    facts.header.ttl = millis.try_into().ok();
                    facts.expires_at = (millis + u128::from(now)).try_into().ok().map(Timestamp);
                }
                Property::ReplyTo(topic) => facts.reply_to = Some(topic),
                Property::DeadReason(reason) => facts.dead_reason = Some(reason),
                Property::DeadQueue(queue) => facts.dead_queue = Some(queue),
                Property::Field(..) => facts.has_fields = true,
                Property::Wrapping(before, after) => {
                    facts.sent = Some([before, message.payload, after])
                }
                Property::Original(sections) => facts.sent = Some([sections, &[], &[]]),
                _ => {}
            }
        }
        facts
    }

    /// The publisher's annotations keep their exact types, by which JMS tells kinds of message.
    #[inline]
    fn write_annotations(&self, topic: Topic<'_>, sent: Value<'_>, out: &mut Vec<u8>) {
        describe(MESSAGE_ANNOTATIONS, out);
        let (mut map, mut kinds) = (
            Compound::map(out),
            [
                (JMS_DESTINATION, Some(topic)),
                (JMS_REPLY_TO, self.reply_to),
            ],
        );
        for (key, value) in sent.entries().into_iter().flatten().flatten() {
            match key.text() {
                Some(TOPIC | DEAD_REASON | DEAD_QUEUE) => continue,
                Some(JMS_DESTINATION) => kinds[0].1 = None,
                Some(JMS_REPLY_TO) => kinds[1].1 = None,
                _ => {}
            }
            map.entry(&key, &value);
        }
        for (key, topic) in kinds {
            topic
                .into_iter()
                .for_each(|topic| map.entry(&Symbol(key), &Scalar::I8(jms_kind(topic))));
        }
        for (key, text) in [
            (TOPIC, Some(topic.as_str())),
            (DEAD_REASON, self.dead_reason),
            (DEAD_QUEUE, self.dead_queue),
        ] {
            text.iter().for_each(|text| map.entry(&Symbol(key), text));
        }
        map.finish();
    }
}

/// Appends the bare message, up to its payload, of one that came by another protocol.
fn write_bare(message: &Message<'_>, facts: &Facts<'_>, out: &mut Vec<u8>) {
    let (to, reply_to) = (
        spell(message.topic).concat(),
        facts.reply_to.map(|it| spell(it).concat()),
    );
    let mut standard = Properties {
        to: Some(&to),
        reply_to: reply_to.as_deref(),
        absolute_expiry_time: facts.expires_at,
        ..Properties::default()
    };
    let (mut message_id, mut correlation_id, mut content_type, mut content_encoding) =
        (None, None, None, None);
    let (mut is_text, mut has_own) = (false, false);
    // A symbol is ASCII.
    let symbol = |text| Some(Cow::from(utf8_percent_encode(text, CONTROLS)));
    for &property in message.properties {
        match property {
            Property::Label(label) => message_id = Some(label),
            Property::MessageId(id) => message_id = message_id.or(Some(id)),
            Property::CorrelationId(id) => correlation_id = Some(id::from_bytes(id)),
            Property::ContentType(name) => content_type = symbol(name),
            Property::ContentEncoding(name) => content_encoding = symbol(name),
            Property::Subject(subject) => standard.subject = Some(subject),
            Property::PartitionKey(key) => standard.group_id = Some(key),
            Property::Timestamp(time) => {
                standard.creation_time = time.try_into().ok().map(Timestamp)
            }
            Property::Text(claim) => is_text = claim && str::from_utf8(message.payload).is_ok(),
            Property::User(..) | Property::Typed(..) | Property::Field(..) => has_own = true,
            _ => {}
        }
    }
    let message_id = message_id.map(|id| id::from_bytes(id.as_bytes()));
    Properties {
        message_id: message_id.as_ref().map_or(Value::NULL, |id| id.value()),
        correlation_id: correlation_id.as_ref().map_or(Value::NULL, |id| id.value()),
        content_type: content_type.as_deref().map(Symbol),
        content_encoding: content_encoding.as_deref().map(Symbol),
        ..standard
    }
    .encode(out);
    if has_own {
        write_application_properties(message.properties, None, out);
    }
    describe(if is_text { VALUE } else { DATA }, out);
    begin_bytes(
        if is_text { code::STRING } else { code::BINARY },
        message.payload.len(),
        out,
    );
}

/// A map has each key once, so of several properties with one name the first counts, as for selectors.
/// What an AMQP publisher `sent` keeps its types, and only an event's fields are added to it.
fn write_application_properties(
    properties: &[Property<'_>],
    sent: Option<Value<'_>>,
    out: &mut Vec<u8>,
) {
    describe(APPLICATION_PROPERTIES, out);
    let (mut map, mut names) = (Compound::map(out), HashSet::new());
    for &property in properties {
        match property {
            Property::Field(name, text) if names.insert(name) => map.entry(&name, &text),
            _ if sent.is_some() => {}
            Property::User(name, text) if names.insert(name) => map.entry(&name, &text),
            Property::Typed(name, value) if names.insert(name) => map.entry(&name, &value),
            _ => {}
        }
    }
    for (key, value) in sent
        .into_iter()
        .flat_map(|it| it.entries())
        .flatten()
        .flatten()
    {
        if key.text().is_none_or(|name| !names.contains(name)) {
            map.entry(&key, &value);
        }
    }
    map.finish();
}

#[inline]
fn take_section<'a>(kind: u64, rest: &mut &'a [u8]) -> Option<Value<'a>> {
    let mut after = *rest;
    // Spares the error of reading a body that stops short of its payload.
    if after.is_empty() || matches!(*after, [0, 0x53, code, ..] if u64::from(code) != kind) {
        return None;
    }
    let section = Value::read(&mut after)
        .ok()
        .filter(|it| it.descriptor == Some(kind))?;
    *rest = after;
    Some(section)
}
