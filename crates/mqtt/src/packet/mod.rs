//! The control packets (section 3). Fields carry the standard's names.
#![allow(missing_docs, reason = "the standard documents each field")]

mod connect;
mod publish;
mod subscribe;

pub use connect::{ConnAck, Connect, Disconnect, Will};
pub use publish::{Ack, AckKind, Publish, QoS};
pub use subscribe::{
    FilterList, Filters, RetainHandling, SubAck, Subscribe, SubscribeOptions, Unsubscribe,
};

use crate::error::Violation;
use crate::frame::Frame;
use crate::property::{Property, PropertyList};
use crate::wire::{MAX_FIELD_BYTES, Measure, Reader, Writer};

/// The packet layout in use on a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// MQTT 3.1.1, and 3.1, which differs only in its CONNECT and CONNACK.
    V3,
    /// MQTT 5.
    V5,
}

/// Any packet but AUTH, which needs an authentication method, and none is offered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet<'a> {
    Connect(Connect<'a>),
    ConnAck(ConnAck<'a>),
    Publish(Publish<'a>),
    Ack(Ack<'a>),
    Subscribe(Subscribe<'a>),
    SubAck(SubAck<'a>),
    Unsubscribe(Unsubscribe<'a>),
    UnsubAck(SubAck<'a>),
    PingReq,
    PingResp,
    Disconnect(Disconnect<'a>),
}

impl<'a> Packet<'a> {
    /// Checks a packet against the standard. A CONNECT states its own version.
    pub fn decode(frame: Frame<'a>, version: Version) -> Result<Self, Violation> {
        let mut reader = Reader(frame.body);
        let body = &mut reader;
        let packet = match frame.first_byte {
            0x10..=0x1f => return Connect::decode(frame).map(Self::Connect),
            0x30..=0x3f => return Publish::decode(frame, version).map(Self::Publish),
            0x20 => Self::ConnAck(ConnAck::read(body, version)?),
            0x40 => Self::Ack(Ack::read(AckKind::PubAck, body, version)?),
            0x50 => Self::Ack(Ack::read(AckKind::PubRec, body, version)?),
            0x62 => Self::Ack(Ack::read(AckKind::PubRel, body, version)?),
            0x70 => Self::Ack(Ack::read(AckKind::PubComp, body, version)?),
            0x82 => Self::Subscribe(Subscribe::read(body, version)?),
            0x90 => Self::SubAck(SubAck::read(body, version)?),
            0xa2 => Self::Unsubscribe(Unsubscribe::read(body, version)?),
            0xb0 if version == Version::V3 && frame.body.len() > 2 => {
                return Err(Violation::Malformed("bytes follow the last field"));
            }
            0xb0 => Self::UnsubAck(SubAck::read(body, version)?),
            0xc0 => Self::PingReq,
            0xd0 => Self::PingResp,
            0xe0 => Self::Disconnect(Disconnect::read(body, version)?),
            0xf0 => return Err(Violation::Protocol("AUTH without an authentication method")),
            _ => return Err(Violation::Malformed("reserved packet type or flags")),
        };
        reader.finish().map(|()| packet)
    }

    /// Appends the packet to `out`, leaving out what `version` has no room for.
    ///
    /// The caller keeps each field within [`MAX_FIELD_BYTES`] and the
    /// whole within [`MAX_PACKET_BYTES`](crate::MAX_PACKET_BYTES).
    pub fn encode(&self, version: Version, out: &mut Vec<u8>) {
        let mut body = Measure::default();
        self.write_body(version, &mut body);
        out.byte(self.first_byte());
        out.varint(body.0 as u32);
        self.write_body(version, out);
    }

    /// Like [`encode`](Self::encode), with `why` as the only property of a packet that can carry
    /// a Reason String.
    pub fn encode_explained(self, why: &str, version: Version, out: &mut Vec<u8>) {
        let why = &why[..why.floor_char_boundary(MAX_FIELD_BYTES)];
        let list = PropertyList::from_iter([Property::ReasonString(why)]);
        let mut packet = self;
        if let Packet::ConnAck(ConnAck { properties, .. })
        | Packet::Ack(Ack { properties, .. })
        | Packet::SubAck(SubAck { properties, .. })
        | Packet::UnsubAck(SubAck { properties, .. })
        | Packet::Disconnect(Disconnect { properties, .. }) = &mut packet
        {
            *properties = list.as_properties();
        }
        packet.encode(version, out);
    }

    fn first_byte(&self) -> u8 {
        match self {
            Self::Connect(_) => 0x10,
            Self::ConnAck(_) => 0x20,
            Self::Publish(publish) => publish.first_byte(),
            Self::Ack(ack) => ack.kind as u8,
            Self::Subscribe(_) => 0x82,
            Self::SubAck(_) => 0x90,
            Self::Unsubscribe(_) => 0xa2,
            Self::UnsubAck(_) => 0xb0,
            Self::PingReq => 0xc0,
            Self::PingResp => 0xd0,
            Self::Disconnect(_) => 0xe0,
        }
    }

    fn write_body(&self, version: Version, out: &mut impl Writer) {
        match self {
            Self::Connect(connect) => connect.write(out),
            Self::ConnAck(connack) => connack.write(version, out),
            Self::Publish(publish) => {
                publish.write_variable_header(version, out);
                out.raw(publish.payload);
            }
            Self::Ack(ack) => ack.write(version, out),
            Self::Subscribe(subscribe) => subscribe.write(version, out),
            Self::Unsubscribe(unsubscribe) => unsubscribe.write(version, out),
            Self::UnsubAck(unsuback) if version == Version::V3 => out.short(unsuback.id.get()),
            Self::SubAck(suback) | Self::UnsubAck(suback) => suback.write(version, out),
            Self::PingReq | Self::PingResp => {}
            Self::Disconnect(disconnect) => disconnect.write(version, out),
        }
    }
}
