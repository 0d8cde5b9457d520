use std::num::NonZeroU64;

use reqwest::Method;
use topicmesh_resource::{Page, QueuedMessage};

use super::Target;
use crate::commands::printer::{Layout, Printer};

const PAGE: u64 = 1000;

/// Print a queue's messages, oldest first, and leave them there.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  topicmesh queue browse '#DEAD_MSG_QUEUE' --count 10 --json")]
pub struct Browse {
    /// Stop after this many messages.
    #[arg(long, value_name = "N")]
    count: Option<NonZeroU64>,
    /// Print only the messages that this JMS selector selects.
    #[arg(long)]
    selector: Option<String>,
    /// Print each message, with its properties and history, as a line of JSON.
    #[arg(long)]
    json: bool,
    /// Print payloads without their topics.
    #[arg(long, conflicts_with = "json")]
    payload_only: bool,
    #[command(flatten)]
    queue: Target,
}

impl Browse {
    pub async fn run(self) -> miette::Result<()> {
        let api = self.queue.administrator.api()?;
        let mut printer = Printer::new(Layout::chosen(self.json, self.payload_only));
        let mut wanted = self.count.map_or(u64::MAX, NonZeroU64::get);
        let mut after = None;
        loop {
            let request = (api.request(Method::GET, &["queues", &self.queue.name, "messages"]))
                .query(&[("limit", wanted.min(PAGE))])
                .query(&[("after", &after), ("selector", &self.selector)]);
            let page: Page<QueuedMessage> = api.ask(request).await?;
            for message in &page.items {
                printer.add_queued(message);
            }
            wanted = wanted.saturating_sub(page.items.len() as u64);
            after = page.next;
            if !printer.flush().await? || wanted == 0 || after.is_none() {
                return Ok(());
            }
        }
    }
}
