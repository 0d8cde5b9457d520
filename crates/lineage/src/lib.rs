//! Where messages came from: W3C trace context, spans for an OpenTelemetry collector, and the tree
//! of the events that share a trace id.

mod collector;
mod context;
mod export;
mod otlp;
mod span;
mod tree;

pub use collector::{Collector, Endpoint, InvalidCollector};
pub use context::{TraceContext, sample_of};
pub use export::{Exporter, Exporting, Recorder, Unsettled};
pub use span::{Operation, Span};
pub use tree::{Clues, InvalidTraceId, Place, TraceId, arrange};
