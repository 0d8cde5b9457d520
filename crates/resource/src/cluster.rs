//! A cluster as the API shows it.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The most members that a cluster can have.
pub const MAX_MEMBERS: usize = 7;

/// A member's name, which is a DNS label so that a certificate can hold it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct MemberName(String);

/// The host and port at which the others reach a member. It is looked up each time it is used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct MemberAddress(String);

/// A member that is to join.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMember {
    /// The `member` of its file.
    #[schema(value_type = String)]
    pub name: MemberName,
    /// Where the others reach it, as HOST:PORT.
    #[schema(value_type = String)]
    pub address: MemberAddress,
}

/// A cluster as its leader sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ClusterStatus {
    /// The name of the member that serves.
    pub leader: String,
    /// In order of name.
    pub members: Vec<MemberStatus>,
}

/// One member as the leader sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct MemberStatus {
    /// Its name.
    pub name: String,
    /// Where the leader reaches it.
    pub address: String,
    /// Its part in the cluster.
    pub role: MemberRole,
    /// How many committed log entries it lacks.
    pub lag: u64,
    /// Why the cluster could not rely on it now.
    pub problem: Option<String>,
}

/// A member's part in its cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MemberRole {
    /// It serves every client.
    Leader,
    /// It votes, keeps a copy, and relays its clients.
    Follower,
    /// It is catching up, and has no vote yet.
    Joining,
}

impl fmt::Display for MemberRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for MemberName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        let is_label = text.chars().all(is_plain) && text.trim_matches('-') == text;
        match is_label && (1..=63).contains(&text.len()) {
            true => Ok(Self(text.into())),
            false => Err(format!(
                "{text:?} cannot be a member's name; use 1 to 63 lower-case letters and digits, \
                 with `-` between them"
            )),
        }
    }
}

impl FromStr for MemberAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_host = |host: &str| {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            (1..=253).contains(&host.len()) && host.chars().all(is_plain)
        };
        let is_valid = match (text.parse::<std::net::SocketAddr>(), text.split_once(':')) {
            (Ok(address), _) => address.port() != 0 && !address.ip().is_unspecified(),
            (_, Some((host, port))) => {
                is_host(host) && port.parse::<std::num::NonZeroU16>().is_ok()
            }
            _ => false,
        };
        is_valid.then(|| Self(text.into())).ok_or_else(|| {
            format!(
                "{text:?} is not an address at which the other members can reach one; give a host \
                 and a port, such as \"10.0.0.7:7001\""
            )
        })
    }
}

impl MemberAddress {
    /// Whether it can only mean this machine.
    pub fn is_loopback(&self) -> bool {
        let address = self.0.parse::<std::net::SocketAddr>();
        self.0.starts_with("localhost:")
            || address.is_ok_and(|it| it.ip().to_canonical().is_loopback())
    }
}

macro_rules! text {
    ($($name:ident)*) => {$(
        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self)
            }
        }
    )*};
}

text!(MemberName MemberAddress);
