use std::num::NonZeroU16;

use miette::WrapErr;
use topicmesh_client::{Options, Subscription};

use crate::commands::reception::{Reception, accept};
use crate::commands::server::{Explained, Server};

/// Print a queue's messages, and remove each one once it is printed.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  topicmesh queue consume audit --json >> audit.jsonl
  topicmesh queue consume orders --count 1 --selector \"region = 'ottawa'\"")]
pub struct Consume {
    /// The queue.
    #[arg(value_parser = super::existing_name)]
    name: String,
    /// Take only the messages that this JMS selector selects.
    #[arg(long)]
    selector: Option<String>,
    #[command(flatten)]
    reception: Reception,
    #[command(flatten)]
    server: Server,
}

impl Consume {
    /// A message that is delivered and not accepted counts as failed. So with `--count` the broker
    /// may send only one at a time, and is told to stop before the last is accepted.
    pub async fn run(self) -> miette::Result<()> {
        let options = match self.reception.count {
            Some(_) => Options::new().receive_maximum(NonZeroU16::MIN),
            None => Options::new(),
        };
        let (client, mut messages) = self.server.connect(options).await?;
        let queue = Subscription::queue(&self.name);
        let selected = self
            .selector
            .iter()
            .fold(queue.clone(), Subscription::selector);
        let subscribed = client.subscribe(selected).await.explained();
        subscribed.wrap_err_with(|| format!("cannot consume {:?}", self.name))?;
        eprintln!("consuming {}", self.name);

        let last = self.reception.print(&client, &mut messages).await?;
        client.unsubscribe(queue).await.explained()?;
        accept(&client, last)?;
        client.disconnect().await.explained()
    }
}
