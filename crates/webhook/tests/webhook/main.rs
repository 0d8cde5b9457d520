//! Webhooks of a real broker, calling servers on loopback.

mod changes;
mod failures;
mod mock;
mod node;
mod replies;
mod requests;
