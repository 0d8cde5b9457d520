//! A message as it is stored: a checksum, what the leader decided, and what the publisher sent.

use std::time::Duration;

use bumpalo::Bump;
use bumpalo::collections::Vec as BumpVec;
use topicmesh_message::{Message, Mode, Origin, Property, Retention, Sample, Scalar, VpnId};
use topicmesh_topic::Topic;

use crate::Millis;
use crate::codec::{Reader, Result, Writer, undecodable};

/// A stored message, decoded as far as its header.
#[derive(Clone, Copy, Debug)]
pub struct Stored<'a> {
    /// What the leader decided.
    pub header: Header<'a>,
    /// What the publisher sent, for [`decode_content`].
    pub content: &'a [u8],
}

/// What the leader decided about a message when it stored it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    /// When it was stored.
    pub stored_at: Millis,
    /// From the message or a policy.
    pub priority: u8,
    /// When its own time to live ends. A queue's `max_ttl` may end it sooner.
    pub expires_at: Option<Millis>,
    /// When its own delay ends.
    pub not_before: Option<Millis>,
    /// Set in a dead message queue.
    pub dead: Option<DeadLetter<'a>>,
}

/// How a message came to be in a dead message queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeadLetter<'a> {
    /// What happened to it.
    pub reason: DeadReason,
    /// The queue that it came from.
    pub queue: &'a str,
}

/// Why a message left its queue without being accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeadReason {
    /// Its time to live ended.
    Expired = 1,
    /// A consumer rejected it.
    Rejected = 2,
    /// It failed more often than the queue allows.
    RedeliveryLimit = 3,
}

impl Header<'_> {
    /// Its times and priority, which borrow nothing.
    #[inline]
    pub fn without_death(&self) -> Header<'static> {
        let Self {
            stored_at,
            priority,
            expires_at,
            not_before,
            ..
        } = *self;
        Header {
            stored_at,
            priority,
            expires_at,
            not_before,
            dead: None,
        }
    }
}

impl DeadReason {
    /// The word that consumers see.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Expired => "expired",
            Self::Rejected => "rejected",
            Self::RedeliveryLimit => "redelivery-limit",
        }
    }
}

impl<'a> Stored<'a> {
    /// Whether `body` matches the checksum that it starts with.
    pub fn is_intact(body: &[u8]) -> bool {
        body.split_first_chunk()
            .is_some_and(|(sum, rest)| u32::from_le_bytes(*sum) == crc32fast::hash(rest))
    }

    /// Decodes the header, without checking the checksum.
    #[inline]
    pub fn decode(body: &'a [u8]) -> Result<Self> {
        let mut reader = Reader(body.get(4..).unwrap_or_default());
        let (stored_at, priority) = (reader.number()?, reader.number()?);
        let (expires_at, not_before) = (reader.optional()?, reader.optional()?);
        let reason = match reader.number::<u8>()? {
            0 => None,
            1 => Some(DeadReason::Expired),
            2 => Some(DeadReason::Rejected),
            3 => Some(DeadReason::RedeliveryLimit),
            _ => return Err(undecodable("unknown reason for a dead message")),
        };
        let dead = reason.map(|reason| reader.text().map(|queue| DeadLetter { reason, queue }));
        let header = Header {
            stored_at,
            priority,
            expires_at,
            not_before,
            dead: dead.transpose()?,
        };
        Ok(Self {
            header,
            content: reader.0,
        })
    }

    /// The topic, without decoding the rest.
    #[inline]
    pub fn topic(&self) -> Result<Topic<'a>> {
        let mut reader = Reader(self.content);
        let (_flags, _vpn): (u8, u32) = (reader.number()?, reader.number()?);
        Topic::new(reader.text()?).map_err(undecodable)
    }

    /// Replaces `body` with the encoding.
    #[inline]
    pub fn encode(&self, body: &mut Vec<u8>) {
        let header = &self.header;
        body.clear();
        body.extend([0; 4]);
        body.number(header.stored_at);
        body.number(header.priority);
        body.optional(header.expires_at);
        body.optional(header.not_before);
        body.number(header.dead.map_or(0, |dead| dead.reason as u8));
        if let Some(dead) = header.dead {
            body.text(dead.queue);
        }
        body.extend_from_slice(self.content);
        let sum = crc32fast::hash(&body[4..]);
        body[..4].copy_from_slice(&sum.to_le_bytes());
    }

    /// The message as a consumer gets it at `now`, after `failures` earlier deliveries.
    #[inline]
    pub fn message(&self, failures: u32, now: Millis, arena: &'a Bump) -> Result<Message<'a>> {
        let (mut message, header) = (decode_content(self.content, arena)?, &self.header);
        if failures == 0 && header.dead.is_none() && header.expires_at.is_none() {
            return Ok(message);
        }
        let sent = message.properties.iter().copied();
        let sent = sent.filter(|property| !matches!(property, Property::TimeToLive(_)));
        let left = header
            .expires_at
            .map(|end| Duration::from_millis(end.saturating_sub(now)));
        let mut properties = BumpVec::from_iter_in(
            left.map(Property::TimeToLive).into_iter().chain(sent),
            arena,
        );
        properties
            .extend((failures > 0).then(|| Property::DeliveryCount(failures.saturating_add(1))));
        if let Some(DeadLetter { reason, queue }) = header.dead {
            properties.extend([
                Property::DeadReason(reason.as_str()),
                Property::DeadQueue(queue),
            ]);
        }
        message.properties = properties.into_bump_slice();
        Ok(message)
    }
}

/// Appends what a publisher sent, in the form in which it is stored.
#[inline]
pub fn encode_content(message: &Message<'_>, out: &mut Vec<u8>) {
    out.number(message.mode as u8 | (message.retention as u8) << 2);
    out.number(message.vpn.0);
    out.text(message.topic.as_str());
    for &property in message.properties {
        encode_property(property, out);
    }
    out.push(END_OF_PROPERTIES);
    out.extend_from_slice(message.payload);
}

/// The reverse of [`encode_content`], with [`Origin::Spool`] as the origin.
#[inline]
pub fn decode_content<'a>(content: &'a [u8], arena: &'a Bump) -> Result<Message<'a>> {
    let mut reader = Reader(content);
    let flags: u8 = reader.number()?;
    let flags = Mode::from_number(flags & 3).zip(Retention::from_number(flags >> 2));
    let (mode, retention) = flags.ok_or_else(|| undecodable("unknown mode"))?;
    let vpn = VpnId(reader.number()?);
    let topic = Topic::new(reader.text()?).map_err(undecodable)?;
    let mut properties = BumpVec::new_in(arena);
    while let Some(property) = decode_property(&mut reader)? {
        properties.push(property);
    }
    let properties = properties.into_bump_slice();
    Ok(Message {
        topic,
        payload: reader.0,
        properties,
        mode,
        retention,
        vpn,
        origin: Origin::Spool,
    })
}

const END_OF_PROPERTIES: u8 = 0;

fn encode_property(property: Property<'_>, out: &mut Vec<u8>) {
    let millis = |time: Duration| u64::try_from(time.as_millis()).unwrap_or(u64::MAX);
    let mut put = |tag: u8, number: Option<u64>, fields: &[&[u8]]| {
        out.push(tag);
        number.into_iter().for_each(|number| out.number(number));
        fields.iter().for_each(|field| out.bytes(field));
    };
    match property {
        Property::Text(is_text) => put(1, Some(is_text.into()), &[]),
        Property::ContentType(name) => put(2, None, &[name.as_bytes()]),
        Property::TimeToLive(time) => put(3, Some(millis(time)), &[]),
        Property::ReplyTo(topic) => put(4, None, &[topic.as_str().as_bytes()]),
        Property::CorrelationId(id) => put(5, None, &[id]),
        Property::User(name, value) => put(6, None, &[name.as_bytes(), value.as_bytes()]),
        Property::Priority(priority) => put(7, Some(priority.into()), &[]),
        Property::PartitionKey(key) => put(8, None, &[key.as_bytes()]),
        Property::Delay(time) => put(9, Some(millis(time)), &[]),
        Property::MessageId(id) => put(10, None, &[id.as_bytes()]),
        Property::Sampled(sample) => put(12, None, &[&sample.trace, &sample.parent]),
        Property::Position(number) => put(11, Some(number), &[]),
        Property::Typed(name, value) => {
            let (kind, bits) = value.to_parts();
            put(13, Some(bits), &[name.as_bytes(), &[kind]]);
        }
        Property::Label(label) => put(14, None, &[label.as_bytes()]),
        Property::Timestamp(time) => put(15, Some(time), &[]),
        Property::Subject(subject) => put(16, None, &[subject.as_bytes()]),
        Property::ContentEncoding(name) => put(17, None, &[name.as_bytes()]),
        Property::NonPersistent => put(18, None, &[]),
        Property::Wrapping(before, after) => put(19, None, &[before, after]),
        Property::Original(sections) => put(20, None, &[sections]),
        Property::Event(number) => put(24, Some(number.into()), &[]),
        Property::Field(name, value) => put(25, None, &[name.as_bytes(), value.as_bytes()]),
        Property::DeliveryCount(count) => put(21, Some(count.into()), &[]),
        Property::DeadReason(reason) => put(22, None, &[reason.as_bytes()]),
        Property::DeadQueue(queue) => put(23, None, &[queue.as_bytes()]),
    }
}

#[inline]
fn decode_property<'a>(reader: &mut Reader<'a>) -> Result<Option<Property<'a>>> {
    Ok(Some(match reader.number()? {
        END_OF_PROPERTIES => return Ok(None),
        1 => Property::Text(reader.number::<u8>()? == 1),
        2 => Property::ContentType(reader.text()?),
        3 => Property::TimeToLive(Duration::from_millis(reader.number()?)),
        4 => Property::ReplyTo(Topic::new(reader.text()?).map_err(undecodable)?),
        5 => Property::CorrelationId(reader.bytes()?),
        6 => Property::User(reader.text()?, reader.text()?),
        7 => Property::Priority(reader.number()?),
        8 => Property::PartitionKey(reader.text()?),
        9 => Property::Delay(Duration::from_millis(reader.number()?)),
        10 => Property::MessageId(reader.text()?),
        12 => Property::Sampled(Sample {
            trace: reader.bytes()?.try_into().map_err(undecodable)?,
            parent: reader.bytes()?.try_into().map_err(undecodable)?,
        }),
        11 => Property::Position(reader.number()?),
        13 => {
            let (bits, name, [kind]) = (reader.number()?, reader.text()?, reader.array()?);
            let value = Scalar::from_parts(kind, bits);
            Property::Typed(
                name,
                value.ok_or_else(|| undecodable("unknown type of property"))?,
            )
        }
        14 => Property::Label(reader.text()?),
        15 => Property::Timestamp(reader.number()?),
        16 => Property::Subject(reader.text()?),
        17 => Property::ContentEncoding(reader.text()?),
        18 => Property::NonPersistent,
        19 => Property::Wrapping(reader.bytes()?, reader.bytes()?),
        20 => Property::Original(reader.bytes()?),
        24 => Property::Event(reader.number()?),
        25 => Property::Field(reader.text()?, reader.text()?),
        21 => Property::DeliveryCount(reader.number()?),
        22 => Property::DeadReason(reader.text()?),
        23 => Property::DeadQueue(reader.text()?),
        _ => return Err(undecodable("unknown property")),
    }))
}
