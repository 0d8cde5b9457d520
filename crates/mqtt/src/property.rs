//! MQTT 5 properties (section 2.2.2), kept in their encoded form.

use crate::error::Violation;
use crate::packet::Version;
use crate::wire::{Reader, Writer};

/// The packets that a property may appear in.
pub(crate) mod place {
    pub const CONNECT: u16 = 1;
    pub const WILL: u16 = 1 << 1;
    pub const CONNACK: u16 = 1 << 2;
    pub const PUBLISH: u16 = 1 << 3;
    pub const ACK: u16 = 1 << 4;
    pub const SUBSCRIBE: u16 = 1 << 5;
    pub const UNSUBSCRIBE: u16 = 1 << 6;
    pub const DISCONNECT: u16 = 1 << 7;
    pub const MESSAGE: u16 = PUBLISH | WILL;
    pub const ANYWHERE: u16 = u16::MAX;
}
use place::*;

macro_rules! properties {
    ($($id:literal $name:ident $getter:ident: $codec:ident $type:ty, $places:expr;)*) => {
        /// One property, named as in the standard.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs)]
        pub enum Property<'a> {
            $($name($type),)*
        }

        impl<'a> Property<'a> {
            /// The property, its identifier, and where it may appear.
            fn read(reader: &mut Reader<'a>) -> Result<(Self, u32, u16), Violation> {
                match reader.varint()? {
                    $($id => Ok((Self::$name(reader.$codec()?), $id, $places)),)*
                    _ => Err(Violation::Malformed("unknown property")),
                }
            }

            pub(crate) fn write(self, out: &mut impl Writer) {
                match self {
                    $(Self::$name(value) => {
                        out.byte($id);
                        out.$codec(value);
                    })*
                }
            }
        }

        impl<'a> Properties<'a> {
            $(#[doc = concat!("The first [`Property::", stringify!($name), "`].")]
            pub fn $getter(self) -> Option<$type> {
                self.iter().find_map(|property| match property {
                    Property::$name(value) => Some(value),
                    _ => None,
                })
            })*
        }
    };
}

properties! {
    0x01 PayloadFormatIndicator payload_format_indicator: flag bool, MESSAGE;
    0x02 MessageExpiryInterval message_expiry_interval: long u32, MESSAGE;
    0x03 ContentType content_type: string &'a str, MESSAGE;
    0x08 ResponseTopic response_topic: string &'a str, MESSAGE;
    0x09 CorrelationData correlation_data: binary &'a [u8], MESSAGE;
    0x0B SubscriptionIdentifier subscription_identifier: varint u32, PUBLISH | SUBSCRIBE;
    0x11 SessionExpiryInterval session_expiry_interval: long u32, CONNECT | CONNACK | DISCONNECT;
    0x12 AssignedClientIdentifier assigned_client_identifier: string &'a str, CONNACK;
    0x13 ServerKeepAlive server_keep_alive: short u16, CONNACK;
    0x15 AuthenticationMethod authentication_method: string &'a str, CONNECT | CONNACK;
    0x16 AuthenticationData authentication_data: binary &'a [u8], CONNECT | CONNACK;
    0x17 RequestProblemInformation request_problem_information: flag bool, CONNECT;
    0x18 WillDelayInterval will_delay_interval: long u32, WILL;
    0x19 RequestResponseInformation request_response_information: flag bool, CONNECT;
    0x1A ResponseInformation response_information: string &'a str, CONNACK;
    0x1C ServerReference server_reference: string &'a str, CONNACK | DISCONNECT;
    0x1F ReasonString reason_string: string &'a str, CONNACK | ACK | DISCONNECT;
    0x21 ReceiveMaximum receive_maximum: short u16, CONNECT | CONNACK;
    0x22 TopicAliasMaximum topic_alias_maximum: short u16, CONNECT | CONNACK;
    0x23 TopicAlias topic_alias: short u16, PUBLISH;
    0x24 MaximumQoS maximum_qos: byte u8, CONNACK;
    0x25 RetainAvailable retain_available: flag bool, CONNACK;
    0x26 User user_property: pair (&'a str, &'a str), ANYWHERE;
    0x27 MaximumPacketSize maximum_packet_size: long u32, CONNECT | CONNACK;
    0x28 WildcardSubscriptionAvailable wildcard_subscription_available: flag bool, CONNACK;
    0x29 SubscriptionIdentifierAvailable subscription_identifier_available: flag bool, CONNACK;
    0x2A SharedSubscriptionAvailable shared_subscription_available: flag bool, CONNACK;
}

/// A packet's properties. Always empty in MQTT 3.1.1, where encoding leaves them out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Properties<'a>(&'a [u8]);

impl<'a> Properties<'a> {
    /// Whether there are none.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// The properties in the order in which they were sent.
    pub fn iter(self) -> impl Iterator<Item = Property<'a>> {
        let mut reader = Reader(self.0);
        std::iter::from_fn(move || Some(Property::read(&mut reader).ok()?.0))
    }

    #[inline]
    pub(crate) fn read(
        reader: &mut Reader<'a>,
        version: Version,
        place: u16,
    ) -> Result<Self, Violation> {
        if version == Version::V3 {
            return Ok(Self::default());
        }
        let length = reader.varint()?;
        let properties = Self(reader.take(length as usize)?);
        if !properties.is_empty() {
            properties.check(place)?;
        }
        Ok(properties)
    }

    #[inline]
    pub(crate) fn write(self, version: Version, out: &mut impl Writer) {
        if version == Version::V5 {
            out.varint(self.0.len() as u32);
            if !self.is_empty() {
                out.raw(self.0);
            }
        }
    }

    fn check(self, place: u16) -> Result<(), Violation> {
        let (mut reader, mut seen) = (Reader(self.0), 0_u64);
        while !reader.is_empty() {
            let (property, id, places) = Property::read(&mut reader)?;
            if places & place == 0 {
                return Err(Violation::Malformed(
                    "a property does not belong in this packet",
                ));
            }
            let may_repeat = match property {
                Property::SubscriptionIdentifier(0)
                | Property::ReceiveMaximum(0)
                | Property::MaximumPacketSize(0) => {
                    return Err(Violation::Protocol("a property that must be positive is 0"));
                }
                Property::SubscriptionIdentifier(_) => place == PUBLISH,
                Property::User(_) => true,
                _ => false,
            };
            if seen & 1 << id != 0 && !may_repeat {
                return Err(Violation::Protocol("a property appears twice"));
            }
            seen |= 1 << id;
        }
        Ok(())
    }
}

/// Builds [`Properties`] for sending.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PropertyList(Vec<u8>);

impl PropertyList {
    /// Adds a property at the end.
    pub fn push(&mut self, property: Property<'_>) {
        property.write(&mut self.0);
    }

    /// Empties the list and keeps its memory.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// What has been added so far.
    pub fn as_properties(&self) -> Properties<'_> {
        Properties(&self.0)
    }
}

impl<'a> FromIterator<Property<'a>> for PropertyList {
    fn from_iter<I: IntoIterator<Item = Property<'a>>>(properties: I) -> Self {
        let mut list = Self::default();
        properties
            .into_iter()
            .for_each(|property| list.push(property));
        list
    }
}

impl From<Properties<'_>> for PropertyList {
    fn from(properties: Properties<'_>) -> Self {
        Self(properties.0.to_vec())
    }
}
