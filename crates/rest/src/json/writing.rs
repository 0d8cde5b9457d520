use data_encoding::BASE64;
use serde::Serialize;
use topicmesh_message::{Message, Property, Retention};

use crate::{field, scalar};

/// Appends a message as a JSON object that holds no line break. `receipt` is what settles it.
pub fn write_json(message: &Message<'_>, receipt: Option<&str>, out: &mut Vec<u8>) {
    out.extend_from_slice(b"{\"topic\":");
    put(message.topic.as_str(), out);
    bytes("payload", message.payload, out);
    entry("delivery_mode", field::mode_name(message), out);
    if message.retention == Retention::Shown {
        entry("retain", true, out);
    }
    let (mut own, mut dead) = (Vec::new(), Dead::default());
    for &property in message.properties {
        match property {
            Property::ContentType(name) => entry("content_type", name, out),
            Property::ContentEncoding(name) => entry("content_encoding", name, out),
            Property::TimeToLive(time) => entry("ttl_ms", field::millis_to_live(time), out),
            Property::ReplyTo(topic) => entry("reply_to", topic.as_str(), out),
            Property::CorrelationId(id) => bytes("correlation_id", id, out),
            Property::Label(id) => entry("message_id", id, out),
            Property::Timestamp(millis) => entry("timestamp_ms", millis, out),
            Property::Subject(subject) => entry("subject", subject, out),
            Property::Priority(priority) => entry("priority", priority, out),
            Property::PartitionKey(key) => entry("partition_key", key, out),
            Property::Delay(time) => entry("delay_ms", field::millis(time), out),
            Property::MessageId(key) => entry("idempotency_key", key, out),
            Property::DeliveryCount(count) => entry("delivery_count", count, out),
            Property::Position(position) => entry("id", position, out),
            Property::DeadReason(reason) => dead.reason = Some(reason),
            Property::DeadQueue(queue) => dead.queue = Some(queue),
            Property::User(name, value) | Property::Field(name, value) => {
                own.push(Own::Text(name, value))
            }
            Property::Typed(name, value) => {
                let (value, kind) = scalar::write(value);
                own.push(Own::Typed(name, value, kind));
            }
            _ => {}
        }
    }
    entry("properties", own, out);
    if dead.reason.is_some() {
        entry("dead", dead, out);
    }
    if let Some(receipt) = receipt {
        entry("receipt", receipt, out);
    }
    out.push(b'}');
}

/// Values are strings whatever their type, since JSON's numbers hold neither 64 bits nor NaN.
#[derive(Serialize)]
#[serde(untagged)]
enum Own<'a> {
    Text(&'a str, &'a str),
    Typed(&'a str, String, &'static str),
}

#[derive(Default, Serialize)]
struct Dead<'a> {
    reason: Option<&'a str>,
    queue: Option<&'a str>,
}

fn bytes(key: &str, bytes: &[u8], out: &mut Vec<u8>) {
    match str::from_utf8(bytes) {
        Ok(text) => entry(key, text, out),
        Err(_) => entry(&format!("{key}_base64"), BASE64.encode(bytes), out),
    }
}

#[inline]
fn entry(key: &str, value: impl Serialize, out: &mut Vec<u8>) {
    out.extend_from_slice(b",\"");
    out.extend_from_slice(key.as_bytes());
    out.extend_from_slice(b"\":");
    put(value, out);
}

#[inline]
fn put(value: impl Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(out, &value).expect("strings and numbers serialise");
}
