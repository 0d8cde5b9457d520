//! The options that set a message's properties.

use std::time::Duration;

use topicmesh_client::Publication;

#[derive(clap::Args)]
#[command(next_help_heading = "Properties")]
pub struct Metadata {
    /// The payload's media type, such as application/json.
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    /// How long the message is worth delivering, such as 30s or 2h.
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    ttl: Option<Duration>,
    /// What ties an answer to its request.
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// From 0 to 9. Queues deliver higher priorities first [default: 4]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(..=9))]
    priority: Option<u8>,
    /// A partitioned queue gives messages with the same key to one consumer, in order.
    #[arg(long, value_name = "KEY")]
    partition_key: Option<String>,
    /// How long queues hold the message back, such as 30s or 2h.
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    delay: Option<Duration>,
    /// Identifies the message, so that it is stored once if it is sent again.
    #[arg(long)]
    id: Option<String>,
    /// A property of your own. May be repeated.
    #[arg(long = "property", value_name = "NAME=VALUE", value_parser = name_and_value)]
    properties: Vec<(String, String)>,
}

impl Metadata {
    pub fn publication<'a>(&'a self, topic: &'a str, payload: &'a [u8]) -> Publication<'a> {
        let mut publication = Publication::new(topic, payload);
        if let Some(name) = &self.content_type {
            publication = publication.content_type(name);
        }
        if let Some(time) = self.ttl {
            publication = publication.time_to_live(time);
        }
        if let Some(id) = &self.correlation_id {
            publication = publication.correlation_id(id);
        }
        if let Some(priority) = self.priority {
            publication = publication.priority(priority);
        }
        if let Some(key) = &self.partition_key {
            publication = publication.partition_key(key);
        }
        if let Some(time) = self.delay {
            publication = publication.delay(time);
        }
        if let Some(id) = &self.id {
            publication = publication.message_id(id);
        }
        for (name, value) in &self.properties {
            publication = publication.user_property(name, value);
        }
        publication
    }
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}
