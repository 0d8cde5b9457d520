//! Whether a certificate or a token puts its holder in a group.

use serde_json::Value;
use topicmesh_credential::{Subject, Token};
use topicmesh_resource::{CertificatePattern, Group};

/// The name that a certificate proves: its common name, or else its first alternative name.
pub fn name_in(subject: &Subject) -> Option<&str> {
    let names = subject.common_name.iter().chain(&subject.alternative_names);
    names.map(String::as_str).next()
}

pub fn certifies(pattern: &CertificatePattern, subject: &Subject) -> bool {
    let fields = [
        (&pattern.common_name, subject.common_name.as_slice()),
        (&pattern.organization, &subject.organizations),
        (&pattern.organizational_unit, &subject.organizational_units),
        (&pattern.alternative_name, &subject.alternative_names),
    ];
    let fits = |wanted: &str, value: &str| match wanted.strip_suffix('*') {
        Some(prefix) => value.starts_with(prefix),
        None => value == wanted,
    };
    fields.into_iter().all(|(wanted, values)| {
        wanted
            .as_ref()
            .is_none_or(|wanted| values.iter().any(|value| fits(wanted, value)))
    })
}

pub fn attests(group: &Group, token: &Token) -> bool {
    let holds = |(name, wanted): (&String, &Value)| match claim(token, name) {
        Some(Value::Array(values)) => values.contains(wanted),
        // These are lists in one string (RFC 8693, section 4.2).
        Some(Value::String(scopes)) if matches!(&**name, "scope" | "scp") => {
            scopes.split(' ').any(|scope| wanted == scope)
        }
        value => value == Some(wanted),
    };
    group.issuer.as_deref() == Some(&token.issuer) && group.claims.iter().all(holds)
}

/// A claim by its name, or else by a path with dots.
pub fn claim<'a>(token: &'a Token, name: &str) -> Option<&'a Value> {
    token.claims.get(name).or_else(|| {
        let mut path = name.split('.');
        let outermost = token.claims.get(path.next()?)?;
        path.try_fold(outermost, Value::get)
    })
}
