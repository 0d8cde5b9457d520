//! An async client for topicmesh and other MQTT 5 brokers, over TCP or WebSocket, with or without TLS.
//!
//! ```no_run
//! use topicmesh_client::Options;
//!
//! # async fn run() -> topicmesh_client::Result<()> {
//! let (client, mut messages) = Options::new().connect("mqtt://127.0.0.1:1883").await?;
//! client.subscribe("orders/*/placed/>").await?;
//! client.publish("orders/beer/placed/v1/ottawa", "two crates").await?;
//! if let Some(message) = messages.recv().await? {
//!     println!("{}: {} bytes", message.topic(), message.payload().len());
//! }
//! client.disconnect().await
//! # }
//! ```
//!
//! Topics and filters are in native spelling, unless made with [`Subscription::mqtt`].
//!
//! # Sending
//!
//! Publishing appends to a buffer, and a background task writes whatever has gathered there in
//! one system call. A publish waits only if the buffer is full. [`Client::flush`] and
//! [`Client::disconnect`] return once the broker has read everything.
//!
//! # Receiving
//!
//! The client reads 1 MiB ahead of [`Messages::recv`] and then stops, which pushes back on the
//! broker. But the broker's answers arrive behind its messages, so stopping would deadlock a
//! program that awaits an answer before it takes the next message. Hence the rule:
//!
//! **While any call waits for the broker, the client reads on and holds the messages for you. If
//! they pass [`Options::backlog_limit`], the connection ends with [`Error::Backlog`].**
//!
//! Nothing is dropped in silence, and what was held can still be received. A program that wants
//! no messages can drop its [`Messages`].
//!
//! # Losing the connection
//!
//! The client reconnects by itself, to any of its addresses, for up to
//! [`Options::reconnect_timeout`], and calls wait meanwhile. It makes its subscriptions again, and
//! sends unanswered persistent messages again in their order. So those arrive at least once, and a
//! [`Publication::message_id`] has them stored only once. Direct messages may be missed:
//! [`Options::on_change`] tells of every gap.
//!
//! It does not reconnect after an ending that was meant, such as a take-over or revoked access.
//! Once it has ended, every call returns the cause.

mod address;
mod backlog;
mod client;
mod dialer;
mod driver;
mod error;
mod event;
mod handshake;
mod link;
mod message;
mod options;
mod outbox;
mod publication;
mod recovery;
mod request;
mod roster;
mod settlement;
mod spelling;
mod subscription;
mod transport;

pub use backlog::Messages;
pub use client::Client;
pub use error::{Error, Result, Verdict};
pub use event::Event;
pub use link::Receipt;
pub use message::{DeadLetter, Message};
pub use options::Options;
pub use publication::Publication;
pub use recovery::Change;
pub use subscription::Subscription;
pub use topicmesh_mqtt::Reason;
