//! SUBSCRIBE, UNSUBSCRIBE and their answers.

use std::num::NonZeroU16;

use super::{QoS, Version};
use crate::error::Violation;
use crate::property::{Properties, place};
use crate::reason::Reason;
use crate::wire::{Reader, Writer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subscribe<'a> {
    pub id: NonZeroU16,
    pub properties: Properties<'a>,
    pub filters: Filters<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unsubscribe<'a> {
    pub id: NonZeroU16,
    pub properties: Properties<'a>,
    pub filters: Filters<'a>,
}

/// A SUBACK or an UNSUBACK.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SubAck<'a> {
    pub id: NonZeroU16,
    pub properties: Properties<'a>,
    /// One [`Reason`] code for each filter. MQTT 3.1.1 gets every failure as `0x80`.
    pub reasons: &'a [u8],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SubscribeOptions {
    pub qos: QoS,
    pub no_local: bool,
    pub retain_as_published: bool,
    pub retain_handling: RetainHandling,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RetainHandling {
    #[default]
    Always = 0,
    IfNew = 1,
    Never = 2,
}

/// The filters of one request, still encoded. Each is UTF-8, but not yet checked as a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Filters<'a> {
    encoded: &'a [u8],
    has_options: bool,
}

/// Builds [`Filters`] for sending.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FilterList {
    encoded: Vec<u8>,
    has_options: bool,
}

impl<'a> Subscribe<'a> {
    pub(super) fn read(body: &mut Reader<'a>, version: Version) -> Result<Self, Violation> {
        Ok(Self {
            id: body.packet_id()?,
            properties: Properties::read(body, version, place::SUBSCRIBE)?,
            filters: Filters::read(body, version, true)?,
        })
    }

    pub(super) fn write(&self, version: Version, out: &mut impl Writer) {
        write_head(self.id, self.properties, version, out);
        out.raw(self.filters.encoded);
    }
}

impl<'a> Unsubscribe<'a> {
    pub(super) fn read(body: &mut Reader<'a>, version: Version) -> Result<Self, Violation> {
        Ok(Self {
            id: body.packet_id()?,
            properties: Properties::read(body, version, place::UNSUBSCRIBE)?,
            filters: Filters::read(body, version, false)?,
        })
    }

    pub(super) fn write(&self, version: Version, out: &mut impl Writer) {
        write_head(self.id, self.properties, version, out);
        out.raw(self.filters.encoded);
    }
}

impl<'a> SubAck<'a> {
    pub(super) fn read(body: &mut Reader<'a>, version: Version) -> Result<Self, Violation> {
        let answer = Self {
            id: body.packet_id()?,
            properties: Properties::read(body, version, place::ACK)?,
            reasons: std::mem::take(&mut body.0),
        };
        let is_return_code = |code: &u8| matches!(code, 0..=2 | 0x80);
        if version == Version::V3 && !answer.reasons.iter().all(is_return_code) {
            return Err(Violation::Malformed("unknown SUBACK return code"));
        }
        Ok(answer)
    }

    pub(super) fn write(&self, version: Version, out: &mut impl Writer) {
        write_head(self.id, self.properties, version, out);
        for &code in self.reasons {
            out.byte(match version {
                Version::V3 => code.min(Reason::UNSPECIFIED_ERROR.0),
                Version::V5 => code,
            });
        }
    }
}

fn write_head(id: NonZeroU16, properties: Properties<'_>, version: Version, out: &mut impl Writer) {
    out.short(id.get());
    properties.write(version, out);
}

impl SubscribeOptions {
    pub fn from_byte(byte: u8, version: Version) -> Result<Self, Violation> {
        let reserved = if version == Version::V5 { 0xc0 } else { 0xfc };
        if byte & reserved != 0 {
            return Err(Violation::Malformed(
                "a reserved subscription option is set",
            ));
        }
        Ok(Self {
            qos: QoS::from_bits(byte & 3)?,
            no_local: byte & 0x04 != 0,
            retain_as_published: byte & 0x08 != 0,
            retain_handling: match byte >> 4 {
                0 => RetainHandling::Always,
                1 => RetainHandling::IfNew,
                2 => RetainHandling::Never,
                _ => return Err(Violation::Protocol("retain handling is 3")),
            },
        })
    }

    pub fn to_byte(self) -> u8 {
        self.qos as u8
            | u8::from(self.no_local) << 2
            | u8::from(self.retain_as_published) << 3
            | (self.retain_handling as u8) << 4
    }
}

impl<'a> Filters<'a> {
    /// Each filter with its options, which are the defaults in an UNSUBSCRIBE.
    pub fn iter(self) -> impl Iterator<Item = (&'a str, SubscribeOptions)> {
        let mut reader = Reader(self.encoded);
        std::iter::from_fn(move || self.read_one(&mut reader, Version::V5).ok())
    }

    fn read(body: &mut Reader<'a>, version: Version, has_options: bool) -> Result<Self, Violation> {
        if body.is_empty() {
            return Err(Violation::Protocol("a request names no filter"));
        }
        let filters = Self {
            encoded: body.0,
            has_options,
        };
        while !body.is_empty() {
            filters.read_one(body, version)?;
        }
        Ok(filters)
    }

    fn read_one(
        self,
        reader: &mut Reader<'a>,
        version: Version,
    ) -> Result<(&'a str, SubscribeOptions), Violation> {
        let filter = reader.utf8()?;
        let options = if self.has_options { reader.byte()? } else { 0 };
        Ok((filter, SubscribeOptions::from_byte(options, version)?))
    }
}

impl FilterList {
    /// The filters of a SUBSCRIBE.
    pub fn to_subscribe<'a>(
        filters: impl IntoIterator<Item = (&'a str, SubscribeOptions)>,
    ) -> Self {
        let mut encoded = Vec::new();
        for (filter, options) in filters {
            encoded.string(filter);
            encoded.byte(options.to_byte());
        }
        Self {
            encoded,
            has_options: true,
        }
    }

    /// The filters of an UNSUBSCRIBE.
    pub fn to_unsubscribe<'a>(filters: impl IntoIterator<Item = &'a str>) -> Self {
        let mut encoded = Vec::new();
        filters
            .into_iter()
            .for_each(|filter| encoded.string(filter));
        Self {
            encoded,
            has_options: false,
        }
    }

    pub fn as_filters(&self) -> Filters<'_> {
        Filters {
            encoded: &self.encoded,
            has_options: self.has_options,
        }
    }
}
