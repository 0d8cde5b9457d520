//! The names in a client certificate.

use x509_parser::prelude::{AttributeTypeAndValue, FromDer, GeneralName, X509Certificate};

/// Whom a certificate was issued to. A name that is not UTF-8 or ASCII is left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subject {
    /// The common name (CN), if there is exactly one.
    pub common_name: Option<String>,
    /// Each organization (O).
    pub organizations: Vec<String>,
    /// Each organizational unit (OU).
    pub organizational_units: Vec<String>,
    /// The subject alternative names that are DNS names, URIs or e-mail addresses.
    pub alternative_names: Vec<String>,
}

impl Subject {
    /// Reads the names of a DER certificate, which the caller has verified.
    pub fn of_certificate(der: &[u8]) -> Option<Self> {
        let (_, certificate) = X509Certificate::from_der(der).ok()?;
        let subject = certificate.subject();
        let mut common_names = subject.iter_common_name();
        let alternatives = certificate.subject_alternative_name().ok()?;
        Some(Self {
            common_name: common_names
                .next()
                .filter(|_| common_names.next().is_none())
                .and_then(text),
            organizations: subject.iter_organization().filter_map(text).collect(),
            organizational_units: subject
                .iter_organizational_unit()
                .filter_map(text)
                .collect(),
            alternative_names: alternatives
                .iter()
                .flat_map(|extension| &extension.value.general_names)
                .filter_map(|name| match *name {
                    GeneralName::DNSName(name)
                    | GeneralName::URI(name)
                    | GeneralName::RFC822Name(name) => Some(name.to_owned()),
                    _ => None,
                })
                .collect(),
        })
    }
}

fn text(attribute: &AttributeTypeAndValue<'_>) -> Option<String> {
    attribute.as_str().ok().map(str::to_owned)
}
