//! From what an AMQP client sent to a protocol-neutral message.

use std::time::Duration;

use bumpalo::Bump;
use bumpalo::collections::Vec as BumpVec;
use topicmesh_message::{
    MAX_PRIORITY, MAX_PROPERTIES, MAX_PROPERTY_BYTES, Message, Mode, Origin, Property, Retention,
    VpnId, is_text,
};
use topicmesh_topic::Topic;

use super::json::{Json, Sequence, render};
use super::sections::Sections;
use super::{JMS_DESTINATION, JMS_REPLY_TO, id};
use crate::address::Address;
use crate::composite::{DATA, VALUE};
use crate::fault::{Fault, INVALID_FIELD, Result, UNAUTHORIZED_ACCESS};
use crate::field::{Symbol, Timestamp};
use crate::value::{Value, code};

/// The application property whose value a retry is recognised by. Clients often reuse `message-id`.
const DEDUPLICATION_ID: &str = "topicmesh-message-id";

/// What is known of a message besides its bytes.
#[derive(Clone, Copy, Debug)]
pub struct Envelope<'a, 'u> {
    /// Its link's target. Without one, the message says where it goes.
    pub target: Option<Topic<'a>>,
    /// Whether its sender wants no answer.
    pub is_settled: bool,
    /// Who is logged in, and is the only one whom it may claim to be from.
    pub user: Option<&'u str>,
    /// Milliseconds since the Unix epoch.
    pub now: u64,
    /// The largest payload.
    pub max_size: usize,
    /// Its sender's VPN.
    pub vpn: VpnId,
    /// Its sender's connection.
    pub origin: Origin,
}

/// What the annotations say that the broker acts on.
#[derive(Default)]
struct Notes {
    goes_to_topic: bool,
    replies_to_topic: bool,
    delay: u64,
}

/// Whatever cannot be borrowed from the sections is put in `arena`.
#[inline]
pub fn read_message<'a>(
    sections: &Sections<'a>,
    envelope: &Envelope<'a, '_>,
    arena: &'a Bump,
) -> Result<Message<'a>> {
    let (
        Sections {
            header,
            properties: standard,
            ..
        },
        now,
    ) = (sections, envelope.now);
    if standard
        .user_id
        .zip(envelope.user)
        .is_some_and(|(claim, user)| !claim.is_empty() && claim != user.as_bytes())
    {
        return Err(Fault::new(
            UNAUTHORIZED_ACCESS,
            "a message's user-id is not the user who is logged in",
        ));
    }
    let notes = Notes::read(sections.annotations, now)?;
    let topic = match (envelope.target, standard.to) {
        (Some(target), _) => target,
        (None, Some(to)) => Address::parse(to, notes.goes_to_topic).topic(arena)?,
        (None, None) => {
            return Err(Fault::new(
                INVALID_FIELD,
                "a link without a target needs `to` in each message",
            ));
        }
    };
    let (payload, mut properties) = read_body(sections, envelope.max_size, arena)?;
    // An answer promises storage, so a message that is to get one is guaranteed.
    let is_durable = header.durable == Some(true);
    let mode = if is_durable || !envelope.is_settled {
        Mode::Persistent
    } else {
        Mode::Direct
    };
    let time = |field: Option<Timestamp>| {
        field
            .and_then(|it| u64::try_from(it.0).ok())
            .filter(|&it| it > 0)
    };
    let ttl = header.ttl.filter(|&ttl| ttl > 0).map(u64::from);
    let ttl = ttl.or(time(standard.absolute_expiry_time).map(|end| end.saturating_sub(now)));
    let reply_to = standard
        .reply_to
        .filter(|it| !it.is_empty())
        .map(|it| Address::parse(it, notes.replies_to_topic).topic(arena));
    let correlation_id = standard
        .correlation_id
        .binary()
        .or_else(|| id::to_text(standard.correlation_id, arena).map(str::as_bytes));
    let symbol = |field: Option<Symbol<'a>>| field.map(|it| it.0).filter(|it| !it.is_empty());
    let mut add = |property: Option<Property<'a>>| properties.extend(property);
    add((mode == Mode::Persistent && !is_durable).then_some(Property::NonPersistent));
    add(header
        .priority
        .map(|it| Property::Priority(it.min(MAX_PRIORITY))));
    add(ttl.map(|it| Property::TimeToLive(Duration::from_millis(it))));
    add((notes.delay > 0).then(|| Property::Delay(Duration::from_millis(notes.delay))));
    add(reply_to.transpose()?.map(Property::ReplyTo));
    add(correlation_id.map(Property::CorrelationId));
    add(id::to_text(standard.message_id, arena).map(Property::Label));
    add(standard.subject.map(Property::Subject));
    add(symbol(standard.content_type).map(Property::ContentType));
    add(symbol(standard.content_encoding).map(Property::ContentEncoding));
    add(time(standard.creation_time).map(Property::Timestamp));
    add(standard.group_id.map(Property::PartitionKey));
    if sections.first_body.binary().is_some() && is_text(&properties, payload) {
        properties.push(Property::Text(true));
    }
    // One too many is enough to have it refused.
    for entry in sections
        .application_properties
        .entries()?
        .take(MAX_PROPERTIES + 1)
    {
        properties.push(application_property(entry?, arena)?);
    }
    Ok(Message {
        topic,
        payload,
        properties: properties.into_bump_slice(),
        mode,
        retention: Retention::None,
        vpn: envelope.vpn,
        origin: envelope.origin,
    })
}

impl Notes {
    #[inline]
    fn read(annotations: Value<'_>, now: u64) -> Result<Self> {
        let mut notes = Self::default();
        for entry in annotations.entries()? {
            let (key, value) = entry?;
            let is_topic = || matches!(value.integer(), Some(1 | 3));
            match key.text() {
                Some(JMS_DESTINATION) => notes.goes_to_topic = is_topic(),
                Some(JMS_REPLY_TO) => notes.replies_to_topic = is_topic(),
                Some(name @ ("x-opt-delivery-time" | "x-opt-delivery-delay")) => {
                    let not_a_time = || {
                        Fault::new(
                            INVALID_FIELD,
                            format_args!("{name} must be a whole number of milliseconds"),
                        )
                    };
                    let millis = value
                        .integer::<i64>()
                        .ok_or_else(not_a_time)?
                        .max(0)
                        .unsigned_abs();
                    notes.delay =
                        millis.saturating_sub(if name.ends_with("time") { now } else { 0 });
                }
                _ => {}
            }
        }
        Ok(notes)
    }
}

/// The payload, and the properties that say what it is.
#[inline]
fn read_body<'a>(
    sections: &Sections<'a>,
    limit: usize,
    arena: &'a Bump,
) -> Result<(&'a [u8], BumpVec<'a, Property<'a>>)> {
    let (
        Sections {
            first_body: body,
            lasting,
            footer,
            ..
        },
        mut properties,
    ) = (*sections, BumpVec::with_capacity_in(4, arena));
    let content_type = sections
        .properties
        .content_type
        .map(|it| it.0)
        .filter(|it| !it.is_empty());
    let is_plain = body.is(code::BINARY) || body.is_text() || body.code == code::NULL;
    let payload = if is_plain && sections.body.len() <= body.encoded.len() {
        properties.push(Property::Wrapping(
            &lasting[..lasting.len() - footer.len() - body.data.len()],
            footer,
        ));
        body.data
    } else {
        properties.push(Property::Original(lasting));
        match body.descriptor {
            Some(DATA) => {
                let mut joined = BumpVec::with_capacity_in(sections.body.len(), arena);
                sections
                    .body_sections()
                    .for_each(|it| joined.extend_from_slice_copy(it.data));
                joined.into_bump_slice()
            }
            kind => {
                properties.extend(
                    content_type
                        .is_none()
                        .then_some(Property::ContentType("application/json")),
                );
                match kind {
                    Some(VALUE) => render(&Json(body), limit, arena)?,
                    _ => render(&Sequence(sections), limit, arena)?,
                }
            }
        }
    };
    properties.extend(
        (body.binary().is_none() && body.code != code::NULL).then_some(Property::Text(true)),
    );
    Ok((payload, properties))
}

fn application_property<'a>(
    (key, value): (Value<'a>, Value<'a>),
    arena: &'a Bump,
) -> Result<Property<'a>> {
    let name = key.text().ok_or_else(|| {
        Fault::new(
            INVALID_FIELD,
            "an application property's name is not a string",
        )
    })?;
    Ok(match (value.text(), value.scalar()) {
        (Some(id), _) if name == DEDUPLICATION_ID && !id.is_empty() => Property::MessageId(id),
        (Some(text), _) => Property::User(name, text),
        (_, Some(scalar)) => Property::Typed(name, scalar),
        _ => {
            let json = str::from_utf8(render(&Json(value), MAX_PROPERTY_BYTES, arena)?)
                .unwrap_or_default();
            // A UUID and Base64 need no escapes, so they are what is between the quotes.
            Property::User(name, json.trim_matches('"'))
        }
    })
}
