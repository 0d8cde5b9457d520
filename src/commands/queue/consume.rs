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
    /// A message that is delivered and not accepted counts as failed, so with `--count` the queue
    /// gets credit for no more than will be printed.
    pub async fn run(self) -> miette::Result<()> {
        let (client, mut messages) = self.server.connect(Options::new()).await?;
        let mut queue = Subscription::queue(&self.name);
        if let Some(selector) = &self.selector {
            queue = queue.selector(selector);
        }
        if let Some(count) = self.reception.count {
            queue = queue.credit(count.get());
        }
        let subscribed = client.subscribe(queue).await.explained();
        subscribed.wrap_err_with(|| format!("cannot consume {:?}", self.name))?;
        eprintln!("consuming {}", self.name);

        accept(&client, self.reception.print(&client, &mut messages).await?)?;
        client.disconnect().await.explained()
    }
}
