//! Printing messages as they arrive, and accepting each only once it is written out.

use std::num::NonZeroU64;

use topicmesh_client::{Client, Message, Messages, Subscription};

use super::printer::{Layout, Printer};
use super::server::Explained;

#[derive(clap::Args)]
pub struct Reception {
    /// Stop after this many messages.
    #[arg(long, value_name = "N")]
    pub count: Option<NonZeroU64>,
    /// Print each message, with its properties, as a line of JSON.
    #[arg(long)]
    pub json: bool,
    /// Print payloads without their topics.
    #[arg(long, conflicts_with = "json")]
    payload_only: bool,
    /// Whether the message that says the client has caught up ends it, unprinted.
    #[arg(skip)]
    pub ends_when_caught_up: bool,
}

impl Reception {
    /// Goes on until `count` messages are printed, or nobody reads the output.
    ///
    /// Accepting makes the broker send more, so the last to be printed are left to the caller.
    pub async fn print(
        &self,
        client: &Client,
        messages: &mut Messages,
    ) -> miette::Result<Vec<Message>> {
        let mut printer = Printer::new(Layout::chosen(self.json, self.payload_only));
        let mut wanted = self.count.map_or(u64::MAX, NonZeroU64::get);
        let mut printed = Vec::new();
        while wanted > 0 {
            accept(client, printed.drain(..))?;
            let mut next = messages.recv().await.explained()?;
            while let Some(message) = next.take() {
                if self.ends_when_caught_up && message.topic() == Subscription::CAUGHT_UP {
                    wanted = 0;
                    break;
                }
                printer.add(&message);
                wanted -= 1;
                if message.is_persistent() {
                    printed.push(message);
                }
                if wanted > 0 && !printer.is_full() {
                    next = messages.try_recv();
                }
            }
            if !printer.flush().await? {
                return Ok(Vec::new());
            }
        }
        Ok(printed)
    }
}

pub fn accept(client: &Client, printed: impl IntoIterator<Item = Message>) -> miette::Result<()> {
    let mut printed = printed.into_iter();
    printed.try_for_each(|message| client.accept(&message).explained())
}
