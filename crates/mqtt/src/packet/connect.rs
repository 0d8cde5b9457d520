//! The packets that begin and end a connection.

use super::{QoS, Version};
use crate::error::Violation;
use crate::frame::Frame;
use crate::property::{Properties, place};
use crate::reason::Reason;
use crate::wire::{Reader, Writer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Connect<'a> {
    pub version: Version,
    pub clean_start: bool,
    pub keep_alive: u16,
    pub properties: Properties<'a>,
    pub client_id: &'a str,
    pub will: Option<Will<'a>>,
    pub user_name: Option<&'a str>,
    pub password: Option<&'a [u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Will<'a> {
    pub qos: QoS,
    pub retain: bool,
    pub properties: Properties<'a>,
    pub topic: &'a str,
    pub payload: &'a [u8],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ConnAck<'a> {
    pub session_present: bool,
    pub reason: Reason,
    pub properties: Properties<'a>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Disconnect<'a> {
    pub reason: Reason,
    pub properties: Properties<'a>,
}

const RESERVED: u8 = 0x01;
const CLEAN_START: u8 = 0x02;
const WILL: u8 = 0x04;
const WILL_QOS: u8 = 0x18;
const WILL_RETAIN: u8 = 0x20;
const PASSWORD: u8 = 0x40;
const USER_NAME: u8 = 0x80;

const MQTT_3_1: &[u8] = b"MQIsdp";

/// MQTT 3.1.1's CONNACK return codes, by position.
const RETURN_CODES: [Reason; 6] = [
    Reason::SUCCESS,
    Reason::UNSUPPORTED_PROTOCOL_VERSION,
    Reason::CLIENT_IDENTIFIER_NOT_VALID,
    Reason::SERVER_UNAVAILABLE,
    Reason::BAD_USER_NAME_OR_PASSWORD,
    Reason::NOT_AUTHORIZED,
];
const SERVER_UNAVAILABLE: usize = 3;

impl<'a> Connect<'a> {
    /// The layout in which to refuse a CONNECT that did not decode, if it is MQTT at all.
    pub fn claimed_version(frame: Frame<'_>) -> Option<Version> {
        match read_protocol(&mut Reader(frame.body)).ok()? {
            (_, 3 | 4) => Some(Version::V3),
            _ => Some(Version::V5),
        }
    }

    /// Whether a CONNECT is in MQTT 3.1, whose CONNACK has no Session Present flag.
    pub fn is_mqtt_3_1(frame: Frame<'_>) -> bool {
        read_protocol(&mut Reader(frame.body)).is_ok_and(|(name, _)| name == MQTT_3_1)
    }

    pub(super) fn decode(frame: Frame<'a>) -> Result<Self, Violation> {
        let body = &mut Reader(frame.body);
        let (name, level) = read_protocol(body)?;
        let is_3_1 = name == MQTT_3_1;
        let version = match (is_3_1, level) {
            (true, 3) | (false, 4) => Version::V3,
            (false, 5) => Version::V5,
            _ => return Err(Violation::UnsupportedVersion(level)),
        };
        let flags = body.byte()?;
        let has = |flag| flags & flag != 0;
        // MQTT 3.1 leaves these bits unused, without requiring them to be 0.
        if !is_3_1 && (has(RESERVED) || frame.first_byte != 0x10) {
            return Err(Violation::Malformed("a reserved CONNECT flag is set"));
        }
        if !has(WILL) && has(WILL_QOS | WILL_RETAIN) {
            return Err(Violation::Malformed("will flags are set without a will"));
        }
        if version == Version::V3 && has(PASSWORD) && !has(USER_NAME) {
            return Err(Violation::Malformed("a password without a user name"));
        }
        let connect = Self {
            version,
            clean_start: has(CLEAN_START),
            keep_alive: body.short()?,
            properties: Properties::read(body, version, place::CONNECT)?,
            client_id: read_client_id(body, version)?,
            will: has(WILL)
                .then(|| Will::read(flags, body, version))
                .transpose()?,
            user_name: has(USER_NAME).then(|| body.string()).transpose()?,
            password: has(PASSWORD).then(|| body.binary()).transpose()?,
        };
        body.finish()?;
        let needs_id = is_3_1 || version == Version::V3 && !connect.clean_start;
        if needs_id && connect.client_id.is_empty() {
            return Err(Violation::ClientId);
        }
        let properties = connect.properties;
        if properties.authentication_data().is_some()
            && properties.authentication_method().is_none()
        {
            return Err(Violation::Protocol("authentication data without a method"));
        }
        Ok(connect)
    }

    pub(super) fn write(&self, out: &mut impl Writer) {
        let flag = |set: bool, flag: u8| if set { flag } else { 0 };
        let will_flags =
            |will: Will<'_>| WILL | (will.qos as u8) << 3 | flag(will.retain, WILL_RETAIN);
        out.string("MQTT");
        out.byte(if self.version == Version::V5 { 5 } else { 4 });
        out.byte(
            flag(self.clean_start, CLEAN_START)
                | self.will.map_or(0, will_flags)
                | flag(self.user_name.is_some(), USER_NAME)
                | flag(self.password.is_some(), PASSWORD),
        );
        out.short(self.keep_alive);
        self.properties.write(self.version, out);
        out.string(self.client_id);
        if let Some(will) = self.will {
            will.properties.write(self.version, out);
            out.string(will.topic);
            out.binary(will.payload);
        }
        let credentials = [self.user_name.map(str::as_bytes), self.password];
        credentials
            .into_iter()
            .flatten()
            .for_each(|field| out.binary(field));
    }
}

fn read_protocol<'a>(body: &mut Reader<'a>) -> Result<(&'a [u8], u8), Violation> {
    match body.binary()? {
        name @ (b"MQTT" | MQTT_3_1) => Ok((name, body.byte()?)),
        _ => Err(Violation::Malformed("the protocol name is not MQTT")),
    }
}

fn read_client_id<'a>(body: &mut Reader<'a>, version: Version) -> Result<&'a str, Violation> {
    let is_whole = { *body }.binary().is_ok();
    body.string().map_err(|violation| match version {
        Version::V5 if is_whole => Violation::ClientId,
        _ => violation,
    })
}

impl<'a> Will<'a> {
    fn read(flags: u8, body: &mut Reader<'a>, version: Version) -> Result<Self, Violation> {
        Ok(Self {
            qos: QoS::from_bits((flags & WILL_QOS) >> 3)?,
            retain: flags & WILL_RETAIN != 0,
            properties: Properties::read(body, version, place::WILL)?,
            topic: body.string()?,
            payload: body.binary()?,
        })
    }
}

impl<'a> ConnAck<'a> {
    pub(super) fn read(body: &mut Reader<'a>, version: Version) -> Result<Self, Violation> {
        let (session_present, code) = (body.flag()?, body.byte()?);
        // A broker that lacks MQTT 5 refuses it in the older layout.
        let version = if body.is_empty() {
            Version::V3
        } else {
            version
        };
        let reason = match version {
            Version::V3 => RETURN_CODES.get(usize::from(code)).copied(),
            Version::V5 => Some(Reason(code)),
        };
        Ok(Self {
            session_present,
            reason: reason.ok_or(Violation::Malformed("unknown CONNACK return code"))?,
            properties: Properties::read(body, version, place::CONNACK)?,
        })
    }

    pub(super) fn write(&self, version: Version, out: &mut impl Writer) {
        let return_code = RETURN_CODES.iter().position(|&code| code == self.reason);
        out.flag(self.session_present);
        out.byte(match version {
            Version::V3 => return_code.unwrap_or(SERVER_UNAVAILABLE) as u8,
            Version::V5 => self.reason.0,
        });
        self.properties.write(version, out);
    }
}

impl<'a> Disconnect<'a> {
    pub(super) fn read(body: &mut Reader<'a>, version: Version) -> Result<Self, Violation> {
        let (reason, properties) = read_outcome(body, version, place::DISCONNECT)?;
        Ok(Self { reason, properties })
    }

    pub(super) fn write(&self, version: Version, out: &mut impl Writer) {
        write_outcome(self.reason, self.properties, version, out);
    }
}

/// A reason code and then properties, either of which MQTT 5 lets the sender leave off the end.
#[inline]
pub(super) fn read_outcome<'a>(
    body: &mut Reader<'a>,
    version: Version,
    place: u16,
) -> Result<(Reason, Properties<'a>), Violation> {
    if version == Version::V3 || body.is_empty() {
        return Ok(Default::default());
    }
    let reason = Reason(body.byte()?);
    let properties = (!body.is_empty()).then(|| Properties::read(body, version, place));
    Ok((reason, properties.transpose()?.unwrap_or_default()))
}

#[inline]
pub(super) fn write_outcome(
    reason: Reason,
    properties: Properties<'_>,
    version: Version,
    out: &mut impl Writer,
) {
    if version == Version::V5 && (reason != Reason::SUCCESS || !properties.is_empty()) {
        out.byte(reason.0);
        if !properties.is_empty() {
            properties.write(version, out);
        }
    }
}
