use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use topicmesh_credential::PublicKey;
use url::{Host, Url};
use utoipa::ToSchema;

use crate::{Invalid, Resource, ResourceKind, spelling};

/// Somebody whose JSON Web Tokens log clients in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Issuer {
    /// What users and groups refer to it by. Names are unique across VPNs.
    #[serde(deserialize_with = "spelling::name")]
    pub name: String,
    /// The VPN whose users and groups may refer to it.
    #[serde(default = "spelling::default_vpn", deserialize_with = "spelling::vpn")]
    pub vpn: String,
    /// What a token's `iss` must be.
    pub issuer: String,
    /// What a token's `aud` must hold.
    pub audience: String,
    /// Where its keys are published.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub jwks_url: Option<Url>,
    /// Its one key, as PEM.
    #[serde(default, with = "pem", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub public_key: Option<PublicKey>,
    /// In a file only: the path of that PEM, from the file's directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(ignore, value_type = Option<String>)]
    pub public_key_file: Option<PathBuf>,
    /// The claim that is the user's name.
    #[serde(default = "subject")]
    pub username_claim: String,
}

fn subject() -> String {
    "sub".into()
}

impl Resource for Issuer {
    const KIND: ResourceKind = ResourceKind::Issuer;

    fn name(&self) -> String {
        self.name.clone()
    }

    fn vpn(&self) -> &str {
        &self.vpn
    }

    fn check(&self) -> Result<(), Invalid> {
        self.refuse(match (&self.jwks_url, &self.public_key, &self.public_key_file) {
            _ if self.issuer.is_empty() || self.audience.is_empty() => {
                Some("`issuer` and `audience` cannot be empty")
            }
            (Some(url), None, None) if !is_trustworthy(url) => Some(
                "`jwks_url` must be https, unless it is on loopback, and hold no user or password",
            ),
            (Some(_), None, None) | (None, Some(_), None) | (None, None, Some(_)) => None,
            _ => Some("it needs one of `jwks_url`, `public_key` and `public_key_file`"),
        })
    }

    /// It makes the broker fetch a URL, and could claim another VPN's tokens.
    fn reaches_further(&self) -> bool {
        true
    }
}

pub(crate) fn is_trustworthy(url: &Url) -> bool {
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    (url.scheme() == "https" || url.scheme() == "http" && is_loopback)
        && url.username().is_empty()
        && url.password().is_none()
}

mod pem {
    use serde::{Deserializer, Serialize, Serializer};
    use topicmesh_credential::PublicKey;

    pub fn serialize<S: Serializer>(key: &Option<PublicKey>, to: S) -> Result<S::Ok, S::Error> {
        key.as_ref().map(PublicKey::as_str).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<PublicKey>, D::Error> {
        crate::spelling::read(from, "a public key as PEM", str::parse).map(Some)
    }
}
