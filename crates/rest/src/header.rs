//! The names of headers. Those that start with `Topicmesh-` carry what Solace has no header for.

#![allow(missing_docs, reason = "docs/http.md has the table")]

pub const DELIVERY_MODE: &str = "solace-delivery-mode";
pub const TIME_TO_LIVE: &str = "solace-time-to-live-in-ms";
pub const DMQ_ELIGIBLE: &str = "solace-dmq-eligible";
pub const MESSAGE_ID: &str = "solace-message-id";
pub const CORRELATION_ID: &str = "solace-correlation-id";
pub const TIMESTAMP: &str = "solace-timestamp";
pub const REPLY_TO: &str = "solace-reply-to-destination";
pub const REPLY_WAIT: &str = "solace-reply-wait-time-in-ms";
/// Followed by the property's name.
pub const USER_PROPERTY: &str = "solace-user-property-";

pub const CONTENT_TYPE: &str = "content-type";
pub const CONTENT_ENCODING: &str = "content-encoding";
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";
pub const TRACEPARENT: &str = "traceparent";
pub const TRACESTATE: &str = "tracestate";

pub const TOPIC: &str = "topicmesh-topic";
pub const PRIORITY: &str = "topicmesh-priority";
pub const PARTITION_KEY: &str = "topicmesh-partition-key";
pub const DELAY: &str = "topicmesh-delay-in-ms";
pub const RETAIN: &str = "topicmesh-retain";
pub const SUBJECT: &str = "topicmesh-subject";
pub const DELIVERY_COUNT: &str = "topicmesh-delivery-count";
pub const DEAD_REASON: &str = "topicmesh-dead-reason";
pub const DEAD_QUEUE: &str = "topicmesh-dead-queue";
pub const POSITION: &str = "topicmesh-position";
/// The user properties' names, in order and in their own case, which header names do not keep.
pub const PROPERTY_NAMES: &str = "topicmesh-property-names";
/// Percent-encoded, in place of a `Content-Type` that is not printable ASCII.
pub const ESCAPED_CONTENT_TYPE: &str = "topicmesh-content-type";
/// Likewise for `Content-Encoding`.
pub const ESCAPED_CONTENT_ENCODING: &str = "topicmesh-content-encoding";
