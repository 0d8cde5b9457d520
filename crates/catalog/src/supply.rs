//! Where a field of an event that is published by name gets its value.

use std::borrow::Cow;

use topicmesh_message::{Message, Property};
use topicmesh_resource::Supply;

use crate::field::Field;
use crate::judgement::Publisher;
use crate::payload::scalar_at;

/// A field's value. What the publisher's name or the payload says is binding, so the query may only agree.
#[inline]
pub(crate) fn supply<'a>(
    field: &'a Field,
    given: Option<Cow<'a, str>>,
    message: &Message<'a>,
    publisher: Publisher<'a>,
) -> Result<Cow<'a, str>, String> {
    let (name, rules) = (&*field.name, &field.rules);
    let found = match (publisher.name_for(field), &rules.from) {
        (Some((own, what)), _) => Some(
            own.ok_or_else(|| format!("{{{name}}} is the publisher's {what}, and it has none"))?
                .into(),
        ),
        (_, Some(Supply::Payload(pointer))) if !message.payload.is_empty() => {
            scalar_at(message.payload, pointer)
                .map_err(|why| format!("{{{name}}} comes from the payload, but {why}"))?
        }
        _ => None,
    };
    let property = match &rules.from {
        Some(Supply::Property(other)) => other,
        _ => name,
    };
    let otherwise = || {
        let sent = message.properties.iter().find_map(|&it| match it {
            Property::User(key, text) if key == property => Some(text.into()),
            Property::Typed(key, value) if key == property => Some(value.to_string().into()),
            _ => None,
        });
        sent.or(rules
            .default
            .as_ref()
            .or(rules.values.first().filter(|_| rules.values.len() == 1))
            .map(Cow::from))
    };
    match (found, given) {
        (Some(found), Some(given)) if found != given => Err(format!("{{{name}}} comes from {}, and the query gives another value", rules.from.as_ref().map(Supply::to_string).unwrap_or_default())),
        (found, given) => found.or(given).or_else(otherwise).ok_or_else(|| match &rules.from {
            Some(Supply::Payload(pointer)) => format!("{{{name}}} has no value; the payload needs the field {pointer}"),
            _ => format!("{{{name}}} has no value; add `{name}=` to the query, or the property {property}"),
        }),
    }
}
