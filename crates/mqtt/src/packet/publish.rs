//! PUBLISH and its four acknowledgements.

use std::num::NonZeroU16;

use topicmesh_message::Mode;

use super::Version;
use super::connect::{read_outcome, write_outcome};
use crate::error::Violation;
use crate::frame::Frame;
use crate::property::{Properties, place};
use crate::reason::Reason;
use crate::wire::{Measure, Reader, Writer, varint_len};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum QoS {
    #[default]
    AtMostOnce = 0,
    AtLeastOnce = 1,
    ExactlyOnce = 2,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Publish<'a> {
    pub duplicate: bool,
    pub qos: QoS,
    pub retain: bool,
    /// UTF-8, but not yet checked as a topic. Empty when an alias stands in for it.
    pub topic: &'a str,
    /// Present exactly when `qos` is above 0.
    pub id: Option<NonZeroU16>,
    pub properties: Properties<'a>,
    pub payload: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ack<'a> {
    pub kind: AckKind,
    pub id: NonZeroU16,
    pub reason: Reason,
    pub properties: Properties<'a>,
}

/// Each has its packet's first byte as its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AckKind {
    PubAck = 0x40,
    PubRec = 0x50,
    PubRel = 0x62,
    PubComp = 0x70,
}

const RETAIN: u8 = 0x01;
const DUPLICATE: u8 = 0x08;

impl QoS {
    #[inline]
    pub fn from_bits(bits: u8) -> Result<Self, Violation> {
        match bits {
            0 => Ok(Self::AtMostOnce),
            1 => Ok(Self::AtLeastOnce),
            2 => Ok(Self::ExactlyOnce),
            _ => Err(Violation::Malformed("QoS is above 2")),
        }
    }
}

impl From<QoS> for Mode {
    #[inline]
    fn from(qos: QoS) -> Self {
        match qos {
            QoS::AtMostOnce => Self::Direct,
            QoS::AtLeastOnce => Self::Persistent,
            QoS::ExactlyOnce => Self::ExactlyOnce,
        }
    }
}

impl From<Mode> for QoS {
    #[inline]
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Direct => Self::AtMostOnce,
            Mode::Persistent => Self::AtLeastOnce,
            Mode::ExactlyOnce => Self::ExactlyOnce,
        }
    }
}

impl<'a> Publish<'a> {
    /// Decodes a frame for which [`Frame::is_publish`] holds.
    #[inline]
    pub fn decode(frame: Frame<'a>, version: Version) -> Result<Self, Violation> {
        let body = &mut Reader(frame.body);
        let qos = QoS::from_bits(frame.first_byte >> 1 & 3)?;
        let duplicate = frame.first_byte & DUPLICATE != 0;
        if duplicate && qos == QoS::AtMostOnce {
            return Err(Violation::Malformed("DUP is set at QoS 0"));
        }
        Ok(Self {
            duplicate,
            qos,
            retain: frame.first_byte & RETAIN != 0,
            topic: body.utf8()?,
            id: (qos > QoS::AtMostOnce)
                .then(|| body.packet_id())
                .transpose()?,
            properties: Properties::read(body, version, place::PUBLISH)?,
            payload: body.0,
        })
    }

    /// The size of the whole packet.
    #[inline]
    pub fn encoded_len(&self, version: Version) -> usize {
        let remaining = self.remaining_len(version);
        1 + varint_len(remaining) + remaining
    }

    /// Appends everything but the payload, which the caller may then send from where it lies.
    #[inline]
    pub fn encode_head(&self, version: Version, out: &mut Vec<u8>) {
        out.byte(self.first_byte());
        out.varint(self.remaining_len(version) as u32);
        self.write_variable_header(version, out);
    }

    #[inline]
    pub(super) fn first_byte(&self) -> u8 {
        0x30 | (u8::from(self.duplicate) * DUPLICATE)
            | (self.qos as u8) << 1
            | u8::from(self.retain)
    }

    #[inline]
    pub(super) fn write_variable_header(&self, version: Version, out: &mut impl Writer) {
        out.string(self.topic);
        if let Some(id) = self.id {
            out.short(id.get());
        }
        self.properties.write(version, out);
    }

    #[inline]
    fn remaining_len(&self, version: Version) -> usize {
        let mut length = Measure(self.payload.len());
        self.write_variable_header(version, &mut length);
        length.0
    }
}

impl AckKind {
    /// Whether the standard allows this reason code in this packet.
    #[inline]
    pub fn can_carry(self, reason: Reason) -> bool {
        match self {
            Self::PubAck | Self::PubRec => matches!(
                reason.0,
                0 | 0x10 | 0x80 | 0x83 | 0x87 | 0x90 | 0x91 | 0x97 | 0x99
            ),
            Self::PubRel | Self::PubComp => matches!(reason.0, 0 | 0x92),
        }
    }
}

impl<'a> Ack<'a> {
    /// An acknowledgement without properties.
    pub fn new(kind: AckKind, id: NonZeroU16, reason: Reason) -> Self {
        let properties = Properties::default();
        Self {
            kind,
            id,
            reason,
            properties,
        }
    }

    #[inline]
    pub(super) fn read(
        kind: AckKind,
        body: &mut Reader<'a>,
        version: Version,
    ) -> Result<Self, Violation> {
        let id = body.packet_id()?;
        let (reason, properties) = read_outcome(body, version, place::ACK)?;
        if !kind.can_carry(reason) {
            return Err(Violation::Protocol(
                "this packet cannot carry that reason code",
            ));
        }
        Ok(Self {
            kind,
            id,
            reason,
            properties,
        })
    }

    #[inline]
    pub(super) fn write(&self, version: Version, out: &mut impl Writer) {
        out.short(self.id.get());
        write_outcome(self.reason, self.properties, version, out);
    }
}
