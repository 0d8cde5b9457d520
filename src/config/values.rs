//! The kinds of value that the file and the command line share.

use std::fmt::Display;
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroU16;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use serde::de::{Deserialize, Deserializer, Error};
use topicmesh_broker::Limits;
use topicmesh_resource::Size;

/// A host and port to listen on.
#[derive(Clone, Copy, Debug)]
pub struct Address(pub SocketAddr);

#[derive(Debug)]
pub struct NodeName(pub String);

#[derive(Clone, Copy, Debug)]
pub struct MessageSize(pub usize);

#[derive(Clone, Copy, Debug)]
pub struct Timeout(pub Duration);

/// In seconds.
#[derive(Clone, Copy, Debug)]
pub struct KeepAlive(pub NonZeroU16);

/// A value that the file gives as text.
#[derive(Clone, Copy, Debug)]
pub struct Parsed<T>(pub T);

pub fn parse<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    deserializer: D,
) -> Result<T, D::Error> {
    String::deserialize(deserializer)?
        .parse()
        .map_err(Error::custom)
}

pub fn parse_some<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    parse(deserializer).map(Some)
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse(deserializer).map(Self)
    }
}

impl Address {
    pub fn is_loopback(&self) -> bool {
        self.0.ip().to_canonical().is_loopback()
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // IPv4 first, since `localhost` may list `::1` first and clients default to 127.0.0.1.
        let found = text
            .to_socket_addrs()
            .map(|all| all.min_by_key(SocketAddr::is_ipv6));
        found.ok().flatten().map(Self).ok_or_else(|| {
            format!(
                "{text:?} is not an address; give a host and a port, such as \"127.0.0.1:1883\""
            )
        })
    }
}

impl FromStr for NodeName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
        match (1..=64).contains(&text.len()) && text.chars().all(is_plain) {
            true => Ok(Self(text.into())),
            false => Err("a node name is 1 to 64 letters, digits, `-`, `_` or `.`"),
        }
    }
}

impl FromStr for Timeout {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let allowed = Duration::from_millis(1)..=Duration::from_secs(3600);
        let time = humantime::parse_duration(text)
            .ok()
            .filter(|time| allowed.contains(time));
        time.map(Self).ok_or_else(|| {
            format!("{text:?} is not a time from \"1ms\" to \"1h\", such as \"10s\"")
        })
    }
}

impl FromStr for KeepAlive {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time = humantime::parse_duration(text)
            .ok()
            .filter(|time| time.subsec_nanos() == 0);
        let seconds = time.and_then(|time| NonZeroU16::new(time.as_secs().try_into().ok()?));
        seconds.map(Self).ok_or_else(|| {
            format!("{text:?} is not a whole number of seconds from \"1s\" to \"65535s\", such as \"60s\"")
        })
    }
}

impl<'de> Deserialize<'de> for MessageSize {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Size::deserialize(deserializer)?.in_memory() {
            bytes @ ..=Limits::LARGEST_MESSAGE_SIZE => Ok(Self(bytes)),
            _ => Err(Error::custom(format_args!(
                "a message can be at most {}",
                ByteSize(Limits::LARGEST_MESSAGE_SIZE as u64)
            ))),
        }
    }
}
