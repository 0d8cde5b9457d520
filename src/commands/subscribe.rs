use std::time::Duration;

use miette::WrapErr;
use topicmesh_client::{Options, Subscription};
use topicmesh_resource::{LONGEST_CONFLATION, Span};

use super::reception::{Reception, accept};
use super::server::{Explained, Server};

/// Print the messages whose topics match.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  topicmesh sub 'orders/*/placed/>'
  topicmesh sub 'prices/>' --conflate 500ms
  topicmesh sub '#LOG/>' --json --count 10")]
pub struct Subscribe {
    /// `*` is one level, `abc*` a level with that prefix, and a last `>` one or more levels.
    /// Quote them, or the shell will act on them.
    #[arg(value_name = "FILTER", required = true)]
    filters: Vec<String>,
    #[command(flatten)]
    reception: Reception,
    /// Read the filters as MQTT's, with `+` and `#`.
    #[arg(long)]
    mqtt_syntax: bool,
    /// Acknowledge each persistent message once it is printed (QoS 1).
    #[arg(long)]
    persistent: bool,
    /// Leave out the last values that the broker has kept.
    #[arg(long)]
    no_snapshot: bool,
    /// Print only the newest message of each topic, at most this often. With 0, leave messages out
    /// only while the output is behind.
    #[arg(long, value_name = "TIME", value_parser = interval, conflicts_with = "persistent")]
    conflate: Option<Duration>,
    /// The session's name [default: made up by the broker]
    #[arg(long, value_name = "ID", help_heading = "Connection")]
    client_id: Option<String>,
    /// Resume the session, and have the broker keep it for this long after a connection ends.
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    #[arg(requires = "client_id", help_heading = "Connection")]
    session_expiry: Option<Duration>,
    #[command(flatten)]
    server: Server,
}

impl Subscribe {
    pub async fn run(self) -> miette::Result<()> {
        let options = Options::new()
            .client_id(self.client_id.clone().unwrap_or_default())
            .clean_start(self.session_expiry.is_none())
            .session_expiry(self.session_expiry.unwrap_or_default());
        let (client, mut messages) = self.server.connect(options).await?;
        for filter in &self.filters {
            let mut subscription = self
                .subscription(filter)
                .persistent(self.persistent)
                .snapshot(!self.no_snapshot);
            if let Some(interval) = self.conflate {
                subscription = subscription.conflate(interval);
            }
            let subscribed = client.subscribe(subscription).await.explained();
            subscribed.wrap_err_with(|| format!("cannot subscribe to {filter:?}"))?;
        }
        eprintln!("subscribed to {}", self.filters.join(" and "));
        accept(&client, self.reception.print(&client, &mut messages).await?)?;
        let ended = client.disconnect().await;
        // Everything asked for has been printed. Only acknowledgements could still be lost.
        if self.persistent {
            ended.explained()
        } else {
            Ok(())
        }
    }

    fn subscription(&self, filter: &str) -> Subscription {
        if self.mqtt_syntax {
            return Subscription::mqtt(filter);
        }
        warn_of_mqtt_syntax(filter);
        Subscription::native(filter)
    }
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    match text.parse() {
        Ok(Span(time)) if time <= LONGEST_CONFLATION => Ok(time),
        _ => Err("give a time from 0 to 1h, such as 100ms"),
    }
}

pub fn warn_of_mqtt_syntax(filter: &str) {
    if filter.starts_with("$share/") || filter.split('/').any(|level| matches!(level, "+" | "#")) {
        eprintln!(
            "warning: {filter:?} looks like an MQTT filter, but `+`, `#` and `$share` are plain text here; \
             write `*`, `>` and `#share`, or give `sub` --mqtt-syntax"
        );
    }
}
