//! AsyncAPI 2.x and 3.x into an event catalog, and a catalog out as AsyncAPI 3.
//!
//! There is no I/O here, so nothing that a document names is ever fetched or read.

mod bindings;
mod channel;
mod document;
mod domains;
mod event;
mod export;
mod import;
mod names;
mod operations;
mod parameter;
mod payload;
mod references;
mod report;
mod schema;
mod syntax;
mod tables;

pub use export::{Export, Unexportable, export};
pub use import::{Import, import};
pub use report::{Note, Place, Refusal};
pub use syntax::{MAX_BYTES, read_yaml};

/// The extension that holds what AsyncAPI has no field for.
const EXTENSION: &str = "x-topicmesh";
