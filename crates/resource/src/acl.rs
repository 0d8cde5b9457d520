use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use crate::{Invalid, Resource, ResourceKind, Template, spelling};

/// A profile of what clients may do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Acl {
    /// What users and groups refer to it by.
    #[serde(deserialize_with = "spelling::name")]
    pub name: String,
    /// The VPN that it belongs to.
    #[serde(default = "spelling::default_vpn", deserialize_with = "spelling::vpn")]
    pub vpn: String,
    /// Which addresses clients may come from. Left out, any.
    #[serde(default = "Rule::everything")]
    pub connect: Rule<Network>,
    /// Which topics they may publish. Left out, none.
    #[serde(default)]
    pub publish: Rule<Template>,
    /// Which topics they may receive. Left out, none.
    #[serde(default)]
    pub subscribe: Rule<Template>,
    /// Which names they may give shared subscriptions. Left out, any.
    #[serde(default = "Rule::everything")]
    pub share: Rule<Template>,
}

/// A default, which any exception that matches inverts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule<T> {
    /// What holds where no exception matches.
    #[serde(default)]
    pub default: Stance,
    /// In any order.
    #[serde(default = "Vec::new")]
    pub exceptions: Vec<T>,
}

/// Whether something may be done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs, reason = "the names say it")]
pub enum Stance {
    Allow,
    #[default]
    Disallow,
}

/// An IP address, or a range of them in CIDR notation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ToSchema)]
#[schema(value_type = String, examples("10.0.0.0/8"))]
pub struct Network(IpNet);

impl<T> Rule<T> {
    /// Allows everything.
    pub fn everything() -> Self {
        Self {
            default: Stance::Allow,
            exceptions: Vec::new(),
        }
    }
}

impl<T> Default for Rule<T> {
    /// Allows nothing.
    fn default() -> Self {
        Self {
            default: Stance::Disallow,
            exceptions: Vec::new(),
        }
    }
}

impl Resource for Acl {
    const KIND: ResourceKind = ResourceKind::Acl;

    fn name(&self) -> String {
        self.name.clone()
    }

    fn vpn(&self) -> &str {
        &self.vpn
    }

    fn check(&self) -> Result<(), Invalid> {
        let is_deep = |name: &Template| name.filter().as_str().contains('/');
        let why = "a share's name is one level, so no exception in `share` can hold a `/`";
        self.refuse(self.share.exceptions.iter().any(is_deep).then_some(why))
    }
}

impl Network {
    /// An IPv4 client of an IPv6 listener counts under both of its addresses.
    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.contains(&address) || self.0.contains(&address.to_canonical())
    }
}

impl FromStr for Network {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let network = text
            .parse()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network.map(Self).map_err(|_| Invalid::Network(text.into()))
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for Network {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Network {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        spelling::read(deserializer, "a network such as \"10.0.0.0/8\"", str::parse)
    }
}
