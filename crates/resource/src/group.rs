use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::account::account;
use crate::{Invalid, Resource, ResourceKind, Role, Span, Template, Terms, spelling};

account! {
    /// Everybody whose certificate or token fits, so that they need no `[[user]]` each.
    pub struct Group {
        /// What identifies it.
        pub name: String,
        ..Terms,
        /// What its members' client certificates say.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub certificate: Option<CertificatePattern>,
        /// The issuer of its members' tokens.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub issuer: Option<String>,
        /// What each of these claims of a token must be, or hold.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        pub claims: BTreeMap<String, serde_json::Value>,
    }
}

/// Each field that is given must be in the certificate. A last `*` stands for any ending.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CertificatePattern {
    /// The subject's CN.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub common_name: Option<String>,
    /// An O of the subject.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub organization: Option<String>,
    /// An OU of the subject.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub organizational_unit: Option<String>,
    /// A DNS name, URI or e-mail address among the subject's alternative names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alternative_name: Option<String>,
}

impl Resource for Group {
    const KIND: ResourceKind = ResourceKind::Group;

    fn name(&self) -> String {
        self.name.clone()
    }

    fn vpn(&self) -> &str {
        &self.vpn
    }

    fn check(&self) -> Result<(), Invalid> {
        let is_plain = |it: &serde_json::Value| it.is_string() || it.is_number() || it.is_boolean();
        self.refuse(match (&self.certificate, &self.issuer) {
            (None, None) | (Some(_), Some(_)) => Some("it needs either `certificate` or `issuer`"),
            (Some(_), None) if !self.claims.is_empty() => Some("only tokens have `claims`"),
            _ if !self.claims.values().all(is_plain) => Some(
                "a claim's value is text, a number or a boolean; put the name of a nested claim \
                 in quotes, as in \"realm_access.roles\"",
            ),
            _ => self.terms().fault(),
        })
    }

    /// All VPNs share the client CA.
    fn reaches_further(&self) -> bool {
        self.certificate.is_some() || self.terms().reach_further()
    }
}
