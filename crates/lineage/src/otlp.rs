//! OTLP's JSON encoding: ids are hexadecimal, enumerations are numbers, and 64-bit numbers are text.

use std::time::{SystemTime, UNIX_EPOCH};

use data_encoding::HEXLOWER;
use serde_json::{Value, json};

use crate::span::{Operation, Span};

const SYSTEM: &str = "topicmesh";
const SAMPLED: u8 = 1;
const STATUS_ERROR: u8 = 2;

enum Kind {
    Internal = 1,
    Server = 2,
    Producer = 4,
    Consumer = 5,
}

/// An `ExportTraceServiceRequest`.
pub fn request(node: &str, spans: &[Span]) -> Vec<u8> {
    let version = env!("CARGO_PKG_VERSION");
    let mut request = json!({"resourceSpans": [{
        "resource": {"attributes": [
            text("service.name", SYSTEM),
            text("service.version", version),
            text("service.instance.id", node),
        ]},
        "scopeSpans": [{"scope": {"name": SYSTEM, "version": version}}],
    }]});
    request["resourceSpans"][0]["scopeSpans"][0]["spans"] = spans.iter().map(encode).collect();
    request.to_string().into_bytes()
}

/// How many spans an `ExportTraceServiceResponse` rejects, if any, and why.
pub fn rejected(response: &[u8]) -> Option<(u64, String)> {
    let partial = &serde_json::from_slice::<Value>(response).ok()?["partialSuccess"];
    let count = &partial["rejectedSpans"];
    let count = count.as_u64().or_else(|| count.as_str()?.parse().ok())?;
    let why = partial["errorMessage"].as_str().unwrap_or_default();
    (count > 0).then(|| (count, why[..why.floor_char_boundary(256)].into()))
}

fn encode(span: &Span) -> Value {
    let (name, operation_type, kind) = match span.operation {
        Operation::Receive => ("receive", Some("receive"), Kind::Consumer),
        Operation::Enqueue => ("enqueue", None, Kind::Internal),
        Operation::Deliver => ("deliver", Some("send"), Kind::Producer),
        Operation::Settle => ("settle", Some("settle"), Kind::Server),
    };
    let size = span.body_size.to_string();
    let mut attributes = vec![
        text("messaging.system", SYSTEM),
        text("messaging.operation.name", name),
        text("messaging.destination.template", &span.template),
        json!({"key": "messaging.message.body.size", "value": {"intValue": size}}),
    ];
    attributes.extend(operation_type.map(|it| text("messaging.operation.type", it)));
    attributes.extend(span.attributes.iter().map(|(key, value)| text(key, value)));
    let mut encoded = json!({
        "traceId": HEXLOWER.encode(&span.trace),
        "spanId": HEXLOWER.encode(&span.id),
        "flags": SAMPLED,
        "name": format!("{name} {}", span.template),
        "kind": kind as u8,
        "startTimeUnixNano": nanoseconds(span.start),
        "endTimeUnixNano": nanoseconds(span.end),
    });
    encoded["attributes"] = attributes.into();
    if let Some(parent) = span.parent {
        encoded["parentSpanId"] = HEXLOWER.encode(&parent).into();
    }
    if !span.state.is_empty() {
        encoded["traceState"] = span.state.as_str().into();
    }
    if let Some(failure) = &span.failure {
        encoded["status"] = json!({"code": STATUS_ERROR, "message": failure});
    }
    encoded
}

fn text(key: &str, value: &str) -> Value {
    json!({"key": key, "value": {"stringValue": value}})
}

fn nanoseconds(time: SystemTime) -> String {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since.as_nanos().to_string()
}
