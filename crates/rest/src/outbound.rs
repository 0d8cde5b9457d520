//! From a message to headers.

use http::{HeaderMap, HeaderValue};
use topicmesh_message::{Message, Property, Retention};

use crate::{escape, field, header, path, scalar};

/// Adds all that a client may know of a message, bar its payload. No text of the message can
/// end a header, or name one outside `Solace-User-Property-`.
pub fn write_headers(message: &Message<'_>, headers: &mut HeaderMap) {
    headers.insert(header::TOPIC, text(message.topic.as_str()));
    let mode = HeaderValue::from_static(field::mode_name(message));
    headers.insert(header::DELIVERY_MODE, mode);
    if message.retention == Retention::Shown {
        headers.insert(header::RETAIN, HeaderValue::from_static("true"));
    }
    let is_typed = |it: &Property<'_>| matches!(it, Property::ContentType(_));
    if message.properties.contains(&Property::Text(true))
        && !message.properties.iter().any(is_typed)
    {
        let plain = HeaderValue::from_static("text/plain; charset=utf-8");
        headers.insert(header::CONTENT_TYPE, plain);
    }
    for (name, value) in message.properties.iter().filter_map(standard_header) {
        headers.insert(name, value);
    }
    write_user_properties(message.properties, headers);
}

fn standard_header(property: &Property<'_>) -> Option<(&'static str, HeaderValue)> {
    let content = |value, plain, escaped| match escape::verbatim(value) {
        Some(value) => (plain, value),
        None => (escaped, text(value)),
    };
    Some(match *property {
        Property::ContentType(name) => {
            content(name, header::CONTENT_TYPE, header::ESCAPED_CONTENT_TYPE)
        }
        Property::ContentEncoding(name) => content(
            name,
            header::CONTENT_ENCODING,
            header::ESCAPED_CONTENT_ENCODING,
        ),
        Property::TimeToLive(time) => (header::TIME_TO_LIVE, field::millis_to_live(time).into()),
        Property::ReplyTo(topic) => (header::REPLY_TO, escaped(&path::path_of(topic))),
        Property::CorrelationId(id) => (header::CORRELATION_ID, escaped(&escape::value(id))),
        Property::Label(id) => (header::MESSAGE_ID, text(id)),
        Property::Timestamp(millis) => (header::TIMESTAMP, millis.into()),
        Property::Subject(subject) => (header::SUBJECT, text(subject)),
        Property::Priority(priority) => (header::PRIORITY, u16::from(priority).into()),
        Property::PartitionKey(key) => (header::PARTITION_KEY, text(key)),
        Property::Delay(time) => (header::DELAY, field::millis(time).into()),
        Property::MessageId(key) => (header::IDEMPOTENCY_KEY, text(key)),
        Property::DeliveryCount(count) => (header::DELIVERY_COUNT, count.into()),
        Property::DeadReason(reason) => (header::DEAD_REASON, text(reason)),
        Property::DeadQueue(queue) => (header::DEAD_QUEUE, text(queue)),
        Property::Position(position) => (header::POSITION, position.into()),
        _ => return None,
    })
}

/// A header's name has no case, and `order%49d` would hide `orderId` from a consumer that looks
/// for it. So the header is in lower case, and a list beside it has the names as they were.
fn write_user_properties(properties: &[Property<'_>], headers: &mut HeaderMap) {
    let (mut names, mut is_changed) = (Vec::new(), false);
    for &property in properties {
        if let Some((name, value)) = trace_header(property) {
            headers.append(name, value);
            continue;
        }
        let (name, value) = match property {
            Property::User(name, value) | Property::Field(name, value) => {
                (escape::name(name), text(value))
            }
            Property::Typed(name, value) => {
                let (value, kind) = scalar::write(value);
                let typed = format!("{}; type={kind}", escape::value(value.as_bytes()));
                (escape::name(name), escaped(&typed))
            }
            _ => continue,
        };
        let header = escape::property_header(name.as_bytes()).expect("the name is escaped");
        is_changed |= header.as_str()[header::USER_PROPERTY.len()..] != name;
        headers.append(header, value);
        names.push(name);
    }
    if is_changed {
        headers.insert(header::PROPERTY_NAMES, escaped(&names.join(",")));
    }
}

fn trace_header(property: Property<'_>) -> Option<(&'static str, HeaderValue)> {
    let (name, value) = match property {
        Property::User(header::TRACEPARENT, value) => (header::TRACEPARENT, value),
        Property::User(header::TRACESTATE, value) => (header::TRACESTATE, value),
        _ => return None,
    };
    Some((name, escape::verbatim(value)?))
}

fn text(text: &str) -> HeaderValue {
    escaped(&escape::value(text.as_bytes()))
}

fn escaped(text: &str) -> HeaderValue {
    HeaderValue::from_str(text).expect("what is escaped is printable ASCII")
}
