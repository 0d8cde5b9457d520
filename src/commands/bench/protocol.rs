//! What a run needs of a protocol.

use std::env;

use miette::{Report, Result};

use super::Load;

pub const LOG_IN: &str = "log in with --user and TOPICMESH_PASSWORD";

/// A way to reach the broker.
pub trait Protocol {
    const NAME: &str;
    type Sender: Sender;
    type Receiver: Receiver;

    /// Connects the publisher with this index.
    async fn sender(&self, load: &Load, index: usize) -> Result<Self::Sender>;

    /// Connects a subscriber, and returns once its subscription is in force.
    async fn receiver(&self, load: &Load) -> Result<Self::Receiver>;
}

/// A publisher's connection.
pub trait Sender: Send + 'static {
    /// The message may stay in a buffer until the sender next has to wait.
    fn send(&mut self, payload: &[u8]) -> impl Future<Output = Result<()>> + Send;

    /// Waits until at most `keep` messages are unconfirmed, and returns how many are.
    fn settle(&mut self, keep: usize) -> impl Future<Output = Result<usize>> + Send;

    /// Does the connection's work until it is cancelled, or returns why the connection has ended.
    fn attend(&mut self) -> impl Future<Output = Report> + Send;

    fn close(self) -> impl Future<Output = Result<()>> + Send;
}

/// A subscriber's connection.
pub trait Receiver: Send + 'static {
    /// Waits for the broker, and then passes on and accepts each payload that has come, if any.
    fn receive(
        &mut self,
        take: impl FnMut(&[u8]) + Send,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Sends the acceptances that are still due, even after `receive` has been cancelled.
    fn close(self) -> impl Future<Output = Result<()>> + Send;
}

/// The user's password, or without a user a token.
pub fn password() -> Option<String> {
    let password = env::var("TOPICMESH_PASSWORD").ok();
    password.filter(|it| !it.is_empty())
}
