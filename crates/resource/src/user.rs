use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};
use topicmesh_credential::PasswordHash;
use utoipa::ToSchema;

use crate::account::account;
use crate::subscription::is_private;
use crate::{Invalid, Resource, ResourceKind, Span, Template, spelling};

/// The most that conflation may put between two deliveries of a topic.
pub const LONGEST_CONFLATION: Duration = Duration::from_secs(3600);

account! {
    /// Somebody who can log in. Names are unique across VPNs.
    pub struct User {
        /// What it logs in as.
        pub name: String,
        ..Terms,
        /// From `topicmesh password`.
        #[serde(default, with = "hash", skip_serializing_if = "Option::is_none")]
        #[schema(value_type = Option<String>, write_only)]
        pub password_hash: Option<PasswordHash>,
        /// In a file only: the environment variable that holds the password.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(ignore)]
        pub password_env: Option<String>,
        /// In the API only: a password, of which the broker keeps a hash.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(value_type = Option<String>, write_only)]
        pub password: Option<Password>,
        /// Whether the password that it has on the broker stays. An export sets this instead of a hash.
        #[serde(default, skip_serializing_if = "spelling::is_default")]
        pub keep_password: bool,
        /// Whether a client certificate with its name logs it in.
        #[serde(default, skip_serializing_if = "spelling::is_default")]
        pub certificate: bool,
        /// The issuer whose tokens with its name log it in.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub issuer: Option<String>,
    }
}

/// A password on its way to being hashed, or a secret that a webhook sends.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Password(pub String);

/// What a user may do besides messaging. Each role includes those before it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// What the permissions of queues allow.
    #[default]
    Client,
    /// Reading events, settings and figures.
    Monitor,
    /// Everything.
    Admin,
}

/// What a user, or each member of a group, is given.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "they are explained on `User`")]
pub struct Terms<'a> {
    pub vpn: &'a str,
    pub acl: Option<&'a str>,
    pub role: Role,
    pub is_confined: bool,
    pub subscriptions: &'a [Template],
    pub conflation: Option<Duration>,
}

/// Who logged in, in a form that can be stored and looked up again within a VPN.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Login {
    /// The name that was proved.
    #[schema(value_type = String)]
    pub user: Arc<str>,
    /// The group that let it in, unless it is a `[[user]]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub group: Option<Arc<str>>,
}

impl Resource for User {
    const KIND: ResourceKind = ResourceKind::User;

    fn name(&self) -> String {
        self.name.clone()
    }

    fn vpn(&self) -> &str {
        &self.vpn
    }

    fn check(&self) -> Result<(), Invalid> {
        let passwords = [
            self.password_hash.is_some(),
            self.password_env.is_some(),
            self.password.is_some(),
            self.keep_password,
        ];
        self.refuse(
            match passwords.into_iter().filter(|&is_given| is_given).count() {
                0 if !self.certificate && self.issuer.is_none() => Some(
                    "it could never log in; give it `password_hash`, `password_env`, \
                 `certificate = true` or `issuer`",
                ),
                2.. => Some("its password is given in more than one way; keep one"),
                _ if self.password.as_ref().is_some_and(|it| it.0.is_empty()) => {
                    Some("its password is empty")
                }
                _ => self.terms().fault(),
            },
        )
    }

    /// All VPNs share the client CA.
    fn reaches_further(&self) -> bool {
        self.certificate || self.terms().reach_further()
    }
}

impl Terms<'_> {
    pub(crate) fn fault(&self) -> Option<&'static str> {
        if self.conflation > Some(LONGEST_CONFLATION) {
            return Some("`conflate` can be at most \"1h\"");
        }
        let is_private = self.subscriptions.iter().any(|it| is_private(it.filter()));
        is_private.then_some(
            "topics under `#P2P/` are private to one queue or client; remove that subscription",
        )
    }

    pub(crate) fn reach_further(&self) -> bool {
        self.role > Role::Client && !self.is_confined
    }
}

impl Login {
    /// Whether `text` can name a user, or any other resource of access control.
    pub fn is_name(text: &str) -> bool {
        (1..=256).contains(&text.len())
            && text == text.trim()
            && topicmesh_topic::forbidden_character(text).is_none()
    }
}

impl<'de> Deserialize<'de> for Password {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        spelling::secret(from).map(Self)
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password(..)")
    }
}

mod hash {
    use serde::{Deserializer, Serialize, Serializer};
    use topicmesh_credential::PasswordHash;

    pub fn serialize<S: Serializer>(hash: &Option<PasswordHash>, to: S) -> Result<S::Ok, S::Error> {
        hash.as_ref().map(PasswordHash::as_str).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<PasswordHash>, D::Error> {
        let hash = crate::spelling::secret(from)?.parse();
        hash.map(Some).map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
