//! A [`Message`](topicmesh_message::Message) as HTTP carries it, both ways: one message as a body
//! with the headers of Solace's REST messaging, or any number as lines of JSON.
//!
//! What only the broker may say of a message, such as its delivery count, is written but never
//! read. So a consumer can publish a message again as it got it, and nobody can forge those.

mod error;
mod escape;
mod field;
pub mod header;
mod inbound;
mod json;
mod outbound;
mod path;
mod scalar;

pub use error::Error;
pub use inbound::read_message;
pub use json::{read_json, write_json};
pub use outbound::write_headers;
pub use path::{is_destination, names_event, path_of, topic_at, with_fields};
