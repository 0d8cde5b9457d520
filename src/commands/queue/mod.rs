//! The `queue` commands.

mod browse;
mod consume;
mod create;
mod status;

use reqwest::Method;
use topicmesh_resource::{Invalid, Purged, QueueSubscription, Redriven, check_queue_name};

use super::api::InVpn;
use super::printer::print_line;

/// Manage queues, and read their messages.
#[derive(clap::Subcommand)]
#[command(after_help = "Example:
  topicmesh queue create audit --subscribe 'customer/>'
  topicmesh queue consume audit")]
pub enum Queue {
    List(status::List),
    Show(status::Show),
    Create(Box<create::Create>),
    /// Add a subscription to a queue.
    #[command(after_help = "Example:\n  topicmesh queue subscribe audit 'orders/>'")]
    Subscribe(Subscription),
    /// Remove a subscription from a queue.
    #[command(after_help = "Example:\n  topicmesh queue unsubscribe audit 'orders/>'")]
    Unsubscribe(Subscription),
    /// Delete a queue, with its messages.
    #[command(after_help = "Example:\n  topicmesh queue delete audit")]
    Delete(Target),
    Consume(consume::Consume),
    Browse(browse::Browse),
    /// Delete a queue's messages.
    #[command(after_help = "Example:\n  topicmesh queue purge audit")]
    Purge(Target),
    /// Send the messages in a dead message queue back to the queues that they came from.
    #[command(after_help = "Example:\n  topicmesh queue redrive '#DEAD_MSG_QUEUE'")]
    Redrive(Target),
}

/// One queue on one broker.
#[derive(clap::Args)]
pub struct Target {
    /// The queue.
    #[arg(value_parser = existing_name)]
    name: String,
    #[command(flatten)]
    administrator: InVpn,
}

/// One subscription of one queue.
#[derive(clap::Args)]
pub struct Subscription {
    #[command(flatten)]
    queue: Target,
    /// Topics to attract, or with a leading `!` to leave out.
    filter: QueueSubscription,
}

/// Accepts the broker's own names too. Others are checked here, since a URL would drop a name
/// such as `..` and so refer to something else.
pub fn existing_name(name: &str) -> Result<String, Invalid> {
    if !name.starts_with('#') {
        check_queue_name(name)?;
    }
    Ok(name.into())
}

impl Queue {
    pub async fn run(self) -> miette::Result<()> {
        match self {
            Self::List(list) => list.run().await,
            Self::Show(show) => show.run().await,
            Self::Create(create) => create.run().await,
            Self::Subscribe(it) => it.change(Method::PUT, "has").await,
            Self::Unsubscribe(it) => it.change(Method::DELETE, "no longer has").await,
            Self::Delete(queue) => queue.delete().await,
            Self::Consume(consume) => consume.run().await,
            Self::Browse(browse) => browse.run().await,
            Self::Purge(queue) => queue.purge().await,
            Self::Redrive(queue) => queue.redrive().await,
        }
    }
}

impl Target {
    async fn delete(&self) -> miette::Result<()> {
        let (api, name) = (self.administrator.api()?, &self.name);
        api.send(api.request(Method::DELETE, &["queues", name]))
            .await?;
        print_line(format_args!("deleted queue {name:?}"))
    }

    async fn purge(&self) -> miette::Result<()> {
        let (api, name) = (self.administrator.api()?, &self.name);
        let request = api.request(Method::DELETE, &["queues", name, "messages"]);
        let purged = messages(api.ask::<Purged>(request).await?.messages);
        print_line(format_args!("deleted {purged} from {name:?}"))
    }

    async fn redrive(&self) -> miette::Result<()> {
        let (api, name) = (self.administrator.api()?, &self.name);
        let request = api.request(Method::POST, &["queues", name, "redrive"]);
        let Redriven { moved, left } = api.ask(request).await?;
        let moved = messages(moved);
        print_line(format_args!(
            "sent {moved} back, and left {left} in {name:?}"
        ))
    }
}

impl Subscription {
    async fn change(&self, method: Method, outcome: &str) -> miette::Result<()> {
        let (api, name, filter) = (
            self.queue.administrator.api()?,
            &self.queue.name,
            &self.filter,
        );
        let request = api.request(method, &["queues", name, "subscriptions"]);
        api.send(request.query(&[("filter", filter)])).await?;
        print_line(format_args!(
            "queue {name:?} {outcome} the subscription {filter}"
        ))
    }
}

fn messages(count: u64) -> String {
    format!("{count} message{}", if count == 1 { "" } else { "s" })
}
