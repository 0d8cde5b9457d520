use miette::IntoDiagnostic;
use reqwest::Method;
use serde::Serialize;
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use topicmesh_resource::{Access, OnFull, Permission, QueueSubscription, Size, Span};
use topicmesh_selector::Selector;

use crate::commands::api::InVpn;
use crate::commands::printer::print_line;

/// Create a queue. To change one, use `apply`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  topicmesh queue create audit --subscribe 'customer/>' --subscribe '!customer/*/heartbeat'
  topicmesh queue create jobs --access non-exclusive --max-redeliveries 5")]
pub struct Create {
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    administrator: InVpn,
}

/// Named as in a `[[queue]]` table, so that the broker checks them and fills in its defaults.
#[derive(clap::Args, Serialize)]
struct Settings {
    /// Up to 200 characters, which may include `/`.
    name: String,
    /// Topics to attract, or with a leading `!` to leave out. May be repeated.
    #[arg(long = "subscribe", value_name = "FILTER")]
    subscriptions: Vec<QueueSubscription>,
    /// Store only the messages that this JMS selector selects.
    #[arg(long, value_parser = |text: &str| Selector::parse(text).map(|it| it.to_string()))]
    selector: Option<String>,
    /// exclusive (the default) or non-exclusive.
    #[arg(long, value_parser = keyword::<Access>)]
    access: Option<Access>,
    /// Share the queue between consumers, keeping order by key.
    #[arg(long, value_name = "N")]
    partitions: Option<u16>,
    /// The user who may do everything with it.
    #[arg(long, value_name = "USER")]
    owner: Option<String>,
    /// For all but the owner and admins: none (the default), browse, consume, modify or delete.
    #[arg(long, value_parser = keyword::<Permission>)]
    permission: Option<Permission>,
    /// Take no messages yet.
    #[arg(long = "no-ingress", action = clap::ArgAction::SetFalse)]
    ingress: bool,
    /// Deliver no messages yet.
    #[arg(long = "no-egress", action = clap::ArgAction::SetFalse)]
    egress: bool,
    /// Keep only the newest message.
    #[arg(long)]
    last_value: bool,
    /// It is full at this size [default: 5 GiB]
    #[arg(long, value_name = "SIZE")]
    max_size: Option<Size>,
    /// It is full at this many messages.
    #[arg(long, value_name = "N")]
    max_messages: Option<u64>,
    /// When it is full: reject (the default) the publish, or discard this queue's copy.
    #[arg(long, value_name = "ACTION", value_parser = keyword::<OnFull>)]
    on_full: Option<OnFull>,
    /// At this depth, refuse priorities below 4.
    #[arg(long, value_name = "N")]
    low_priority_limit: Option<u64>,
    /// Messages expire after this long, such as 30s or 2h.
    #[arg(long, value_name = "TIME")]
    max_ttl: Option<Span>,
    /// Hold each message back this long.
    #[arg(long, value_name = "TIME")]
    delivery_delay: Option<Span>,
    /// Give up on a message after this many redeliveries.
    #[arg(long, value_name = "N")]
    max_redeliveries: Option<u32>,
    /// The wait before the first redelivery. It doubles each time.
    #[arg(long, value_name = "TIME")]
    redelivery_delay: Option<Span>,
    /// The longest wait before a redelivery [default: 1m]
    #[arg(long, value_name = "TIME")]
    max_redelivery_delay: Option<Span>,
    /// Where dead and expired messages go.
    #[arg(long, value_name = "QUEUE")]
    dead_message_queue: Option<String>,
    /// How many messages each consumer may hold unsettled [default: 1000]
    #[arg(long, value_name = "N")]
    max_unacknowledged: Option<u32>,
}

fn keyword<T: DeserializeOwned>(text: &str) -> Result<T, value::Error> {
    T::deserialize(text.into_deserializer())
}

impl Create {
    pub async fn run(self) -> miette::Result<()> {
        // TOML has no null, so this leaves out what was not given.
        let given = toml::Table::try_from(&self.settings).into_diagnostic()?;
        let api = self.administrator.api()?;
        api.send(api.request(Method::POST, &["queues"]).json(&given))
            .await?;
        print_line(format_args!("created queue {:?}", self.settings.name))
    }
}
