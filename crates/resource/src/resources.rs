use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use crate::spelling::checked;
use crate::{
    Acl, Application, Cache, Domain, Event, Group, Invalid, Issuer, Policy, Queue, Replay,
    ResourceKind, Root, User, Vpn, Webhook,
};

/// What the `[[...]]` tables of a file declare.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "the types say it")]
pub struct Resources {
    #[serde(
        rename = "vpn",
        deserialize_with = "checked",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub vpns: Vec<Vpn>,
    #[serde(
        rename = "acl",
        deserialize_with = "checked",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub acls: Vec<Acl>,
    #[serde(
        rename = "issuer",
        deserialize_with = "checked",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub issuers: Vec<Issuer>,
    #[serde(
        rename = "user",
        deserialize_with = "checked",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub users: Vec<User>,
    #[serde(
        rename = "group",
        deserialize_with = "checked",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub groups: Vec<Group>,
    #[serde(
        rename = "queue",
        deserialize_with = "checked",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub queues: Vec<Queue>,
    #[serde(
        rename = "policy",
        deserialize_with = "checked",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub policies: Vec<Policy>,
    #[serde(
        rename = "cache",
        deserialize_with = "checked",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub caches: Vec<Cache>,
    #[serde(
        rename = "replay",
        deserialize_with = "checked",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub replays: Vec<Replay>,
    #[serde(
        rename = "webhook",
        deserialize_with = "checked",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub webhooks: Vec<Webhook>,
    #[serde(
        rename = "catalog",
        deserialize_with = "checked",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub roots: Vec<Root>,
    #[serde(
        rename = "domain",
        deserialize_with = "checked",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub domains: Vec<Domain>,
    #[serde(
        rename = "event",
        deserialize_with = "checked",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub events: Vec<Event>,
    #[serde(
        rename = "application",
        deserialize_with = "checked",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub applications: Vec<Application>,
}

/// One `[[...]]` table.
pub trait Resource: Clone + PartialEq + Serialize {
    /// Which table.
    const KIND: ResourceKind;

    /// What tells it from others of its kind.
    fn name(&self) -> String;

    /// The VPN that it belongs to.
    fn vpn(&self) -> &str;

    /// Its rules, beyond those of its fields.
    fn check(&self) -> Result<(), Invalid>;

    /// Whether it has effects beyond its VPN.
    fn reaches_further(&self) -> bool {
        false
    }

    /// Whether an administrator who is confined to the VPN `scope`, or to none, may change it.
    fn is_within(&self, scope: Option<&str>) -> bool {
        scope.is_none_or(|vpn| vpn == self.vpn() && !self.reaches_further())
    }

    /// The outcome of a check that found `fault`.
    fn refuse(&self, fault: Option<&'static str>) -> Result<(), Invalid> {
        fault.map_or(Ok(()), |why| {
            let (kind, name) = (Self::KIND, self.name());
            Err(Invalid::Resource { kind, name, why })
        })
    }
}

impl Resources {
    /// Reads and checks the tables of one kind, for a file that holds more than resources.
    pub fn read_tables<'de, D, T>(from: D) -> Result<Vec<T>, D::Error>
    where
        D: Deserializer<'de>,
        T: Resource + Deserialize<'de>,
    {
        checked(from)
    }
}
