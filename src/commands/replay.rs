use miette::WrapErr;
use reqwest::Method;
use topicmesh_client::{Options, Subscription};
use topicmesh_resource::{Replayed, Since};

use super::api::InVpn;
use super::printer::print_line;
use super::reception::Reception;
use super::server::{Explained, Reconnection};
use super::subscribe::warn_of_mqtt_syntax;

/// Print what the replay log has for a filter and then what follows, or add it to a queue.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  topicmesh replay 'orders/*/*/v1/*/1234' --no-follow
  topicmesh replay 'orders/>' --since 15m --into rebuild")]
pub struct Replay {
    /// Which topics. Quote it, or the shell will act on `*` and `>`.
    filter: String,
    /// `start`, a time such as 2027-01-04T09:30:00Z, an age such as 15m, or the position of a
    /// message to go on after.
    #[arg(long, value_name = "TIME", default_value = "start")]
    since: Since,
    /// Add the messages to this queue, which keeps what it has.
    #[arg(long, value_name = "QUEUE", value_parser = super::queue::existing_name)]
    #[arg(conflicts_with_all = ["no_follow", "count", "payload_only"])]
    into: Option<String>,
    /// Stop at the end of the log.
    #[arg(long)]
    no_follow: bool,
    #[command(flatten)]
    reception: Reception,
    #[command(flatten)]
    connection: InVpn,
    #[command(flatten)]
    reconnection: Reconnection,
}

impl Replay {
    pub async fn run(mut self) -> miette::Result<()> {
        warn_of_mqtt_syntax(&self.filter);
        if let Some(queue) = &self.into {
            return self.fill(queue).await;
        }
        let server = self.connection.into_server()?.with(self.reconnection);
        let (client, mut messages) = server.connect(Options::new()).await?;
        if self.no_follow {
            client
                .subscribe(Subscription::CAUGHT_UP)
                .await
                .explained()?;
            self.reception.ends_when_caught_up = true;
        }
        let replay = Subscription::native(&self.filter).replay(self.since.to_string());
        let subscribed = client.subscribe(replay).await.explained();
        subscribed.wrap_err_with(|| format!("cannot replay {:?}", self.filter))?;
        self.reception.print(&client, &mut messages).await.map(drop)
    }

    async fn fill(&self, queue: &str) -> miette::Result<()> {
        let api = self.connection.api()?;
        let request = api.request(Method::POST, &["queues", queue, "replay"]);
        let request =
            request.query(&[("filter", &self.filter), ("since", &self.since.to_string())]);
        let replayed: Replayed = api.ask(request).await?;
        let Replayed {
            added,
            present,
            skipped,
        } = replayed;
        match self.reception.json {
            true => print_line(serde_json::json!(replayed)),
            false => print_line(format_args!(
                "added {added} to queue {queue:?}; it had {present} already, and {skipped} were skipped"
            )),
        }
    }
}
