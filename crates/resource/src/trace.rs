//! The events that share a trace id.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::StoredMessage;

/// What replay logs and caches keep of one trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Trace {
    /// The earliest first, and each followed by those beneath it.
    pub events: Vec<TracedEvent>,
    /// False if there are too many to show, or a log was deleted during the search.
    pub complete: bool,
}

/// One event of a trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TracedEvent {
    /// What was published, with at most 1 KiB of its payload.
    #[serde(flatten)]
    pub message: StoredMessage,
    /// The whole payload's size in bytes.
    pub size: u64,
    /// The span that made it, from its `traceparent`.
    pub span_id: Option<String>,
    /// The `id` of the earlier event that it names as its cause.
    pub caused_by: Option<u64>,
    /// 0 for the earliest event, under which hang all those that name no cause.
    pub depth: u32,
}
