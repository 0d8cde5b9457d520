//! Messages that have been read from the socket but not yet by the program.

use std::collections::VecDeque;
use std::{fmt, vec};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::message::Message;

/// The messages of all of a client's subscriptions, in the broker's order.
///
/// See [the rule for receiving](crate#receiving). Once this is dropped, messages are discarded.
pub struct Messages {
    client: Client,
    batch: vec::IntoIter<Message>,
}

/// Messages cross between tasks a socket read at a time, so that none costs a lock.
#[derive(Default)]
pub(crate) struct Backlog {
    batches: VecDeque<(Vec<Message>, usize)>,
    bytes: usize,
    pub is_unwanted: bool,
}

impl Messages {
    pub(crate) fn new(client: Client) -> Self {
        let batch = Vec::new().into_iter();
        Self { client, batch }
    }

    /// Waits for the next message. Cancelling it loses none.
    ///
    /// It waits through a reconnection. When the client has ended, it yields what had arrived and then the cause, or `None`
    /// after [`Client::disconnect`].
    pub async fn recv(&mut self) -> Result<Option<Message>> {
        if let Some(message) = self.batch.next() {
            return Ok(Some(message));
        }
        match self.client.link().next_batch().await {
            Ok(batch) => self.batch = batch.into_iter(),
            Err(Error::Closed) => return Ok(None),
            Err(error) => return Err(error),
        }
        Ok(self.batch.next())
    }

    /// The next message, if it has already arrived.
    #[inline]
    pub fn try_recv(&mut self) -> Option<Message> {
        if self.batch.len() == 0 {
            self.batch = self.client.link().try_next_batch()?.into_iter();
        }
        self.batch.next()
    }
}

impl Drop for Messages {
    fn drop(&mut self) {
        self.client.link().discard_messages();
    }
}

impl fmt::Debug for Messages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Messages").finish_non_exhaustive()
    }
}

impl Backlog {
    /// Adds messages that keep `buffer_bytes` of read buffers alive.
    pub fn push(&mut self, messages: Vec<Message>, buffer_bytes: usize) {
        if !self.is_unwanted && !messages.is_empty() {
            let bytes = buffer_bytes + messages.capacity() * size_of::<Message>();
            self.bytes += bytes;
            self.batches.push_back((messages, bytes));
        }
    }

    /// The oldest batch, which is never empty.
    pub fn pop(&mut self) -> Option<Vec<Message>> {
        let (messages, bytes) = self.batches.pop_front()?;
        self.bytes -= bytes;
        Some(messages)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
