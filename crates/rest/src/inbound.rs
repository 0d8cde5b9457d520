//! From headers and a body to a message.

use std::mem::discriminant;
use std::time::Duration;

use bumpalo::Bump;
use bumpalo::collections::Vec as BumpVec;
use http::{HeaderMap, HeaderName};
use topicmesh_message::{MAX_PROPERTIES, Message, Mode, Property};
use topicmesh_topic::Topic;

use crate::error::Error;
use crate::{escape, field, header, path, scalar};

/// The message that a request or a response carries. It is persistent unless it says otherwise.
/// Whatever cannot be borrowed is put in `arena`.
pub fn read_message<'a>(
    topic: Topic<'a>,
    headers: &'a HeaderMap,
    body: &'a [u8],
    arena: &'a Bump,
) -> Result<Message<'a>, Error> {
    let (mut mode, mut retain) = (None, None);
    let (mut properties, mut own) = (BumpVec::new_in(arena), BumpVec::new_in(arena));
    for (header, value) in headers {
        let (name, value) = (header.as_str(), value.as_bytes());
        let (property, is_repeated) = match name {
            header::DELIVERY_MODE => {
                let (given, mark) = field::mode(value, name)?;
                (mark, mode.replace(given).is_some())
            }
            header::RETAIN => (None, retain.replace(flag(value, name)?).is_some()),
            header::TRACEPARENT | header::TRACESTATE => {
                (Some(Property::User(name, verbatim(value, name)?)), false)
            }
            _ if name.starts_with(header::USER_PROPERTY) => {
                own.push((header, value));
                continue;
            }
            _ => {
                let property = standard_property(name, value, arena)?;
                let kind = property.as_ref().map(discriminant);
                let is_repeated = properties.iter().any(|it| Some(discriminant(it)) == kind);
                (property, is_repeated)
            }
        };
        if is_repeated {
            return Err(Error::Repeated(name.into()));
        }
        properties.extend(property);
    }
    if topicmesh_message::is_text(&properties, body) {
        properties.push(Property::Text(true));
    }
    if !own.is_empty() {
        read_user_properties(own, headers, &mut properties, arena)?;
    }
    Ok(field::message(
        topic,
        body,
        properties.into_bump_slice(),
        mode.unwrap_or(Mode::Persistent),
        retain.unwrap_or(false),
    ))
}

fn standard_property<'a>(
    name: &str,
    value: &'a [u8],
    arena: &'a Bump,
) -> Result<Option<Property<'a>>, Error> {
    let text = || escape::text_of(value, name, arena);
    let number = || str::from_utf8(value).ok()?.parse().ok();
    let millis = || number().ok_or_else(|| Error::value(name, "a whole number of milliseconds"));
    Ok(Some(match name {
        header::CONTENT_TYPE => Property::ContentType(verbatim(value, name)?),
        header::CONTENT_ENCODING => Property::ContentEncoding(verbatim(value, name)?),
        header::ESCAPED_CONTENT_TYPE => Property::ContentType(text()?),
        header::ESCAPED_CONTENT_ENCODING => Property::ContentEncoding(text()?),
        header::TIME_TO_LIVE => return Ok(field::time_to_live(millis()?)),
        header::MESSAGE_ID => Property::Label(text()?),
        header::CORRELATION_ID => Property::CorrelationId(escape::bytes_of(value, arena)),
        header::TIMESTAMP => Property::Timestamp(millis()?),
        header::REPLY_TO => Property::ReplyTo(path::read(value, header::REPLY_TO, arena)?),
        header::IDEMPOTENCY_KEY => field::idempotency_key(text()?, name)?,
        header::PRIORITY => field::priority(number(), name)?,
        header::PARTITION_KEY => Property::PartitionKey(text()?),
        header::DELAY => Property::Delay(Duration::from_millis(millis()?)),
        header::SUBJECT => Property::Subject(text()?),
        // Every message is eligible: its queue decides where it goes when it dies.
        header::DMQ_ELIGIBLE => return flag(value, name).map(|_| None),
        _ => return Ok(None),
    }))
}

/// Each name that is listed takes the first header that is left for it. The rest are lower-case.
fn read_user_properties<'a>(
    mut left: BumpVec<'a, (&'a HeaderName, &'a [u8])>,
    headers: &'a HeaderMap,
    properties: &mut BumpVec<'a, Property<'a>>,
    arena: &'a Bump,
) -> Result<(), Error> {
    let lists = headers.get_all(header::PROPERTY_NAMES).into_iter();
    let listed = lists.flat_map(|list| list.as_bytes().split(|&byte| byte == b','));
    for name in listed.take(MAX_PROPERTIES).map(<[u8]>::trim_ascii) {
        let wanted = escape::property_header(name);
        if let Some(at) = left.iter().position(|it| Some(it.0) == wanted.as_ref()) {
            let (header, value) = left.remove(at);
            properties.push(user_property(header, name, value, arena)?);
        }
    }
    for (header, value) in left {
        let name = &header.as_str().as_bytes()[header::USER_PROPERTY.len()..];
        properties.push(user_property(header, name, value, arena)?);
    }
    Ok(())
}

/// A `;` that is not followed by `type=` is part of the value.
fn user_property<'a>(
    header: &HeaderName,
    name: &'a [u8],
    value: &'a [u8],
    arena: &'a Bump,
) -> Result<Property<'a>, Error> {
    let (place, value) = (header.as_str(), verbatim(value, header.as_str())?);
    let typed = value.rsplit_once(';').and_then(|(value, parameter)| {
        let (key, kind) = parameter.split_once('=')?;
        let is_type = key.trim_ascii().eq_ignore_ascii_case("type");
        is_type.then(|| (value.trim_ascii_end(), kind.trim_ascii()))
    });
    let name = escape::text_of(name, place, arena)?;
    let text = |value: &'a str| escape::text_of(value.as_bytes(), place, arena);
    match typed {
        Some((value, kind)) => scalar::read(name, text(value)?, kind),
        None => Ok(Property::User(name, text(value)?)),
    }
}

fn verbatim<'a>(value: &'a [u8], place: &str) -> Result<&'a str, Error> {
    str::from_utf8(value).map_err(|_| Error::value(place, "UTF-8 text"))
}

fn flag(value: &[u8], place: &str) -> Result<bool, Error> {
    scalar::truth(value).ok_or_else(|| Error::value(place, "true or false"))
}
