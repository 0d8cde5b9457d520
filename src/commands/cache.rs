//! The `cache` commands.

use miette::{IntoDiagnostic, WrapErr, ensure};
use reqwest::Method;
use topicmesh_resource::Uncached;

use super::api::InVpn;
use super::printer::{Layout, Printer, print_line};
use super::subscribe::warn_of_mqtt_syntax;

/// Read and delete last values, cached or retained.
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  topicmesh cache get 'Trade/venue1/>'")]
pub enum Cache {
    /// Print the last values of the topics that match, in order of topic.
    #[command(after_help = "Example:\n  topicmesh cache get 'Trade/*/book7/>' --json")]
    Get {
        /// Print each value, with its properties, as a line of JSON.
        #[arg(long)]
        json: bool,
        /// Print payloads without their topics.
        #[arg(long, conflicts_with = "json")]
        payload_only: bool,
        #[command(flatten)]
        topics: Topics,
    },
    /// Delete the last values of the topics that match. Subscribers get an empty message for each.
    #[command(after_help = "Example:\n  topicmesh cache delete 'Trade/venue1/>'")]
    Delete(Topics),
}

#[derive(clap::Args)]
pub struct Topics {
    /// Which topics. Quote it, or the shell will act on `*` and `>`.
    filter: String,
    #[command(flatten)]
    connection: InVpn,
}

impl Cache {
    pub async fn run(self) -> miette::Result<()> {
        let (Self::Get { topics, .. } | Self::Delete(topics)) = &self;
        warn_of_mqtt_syntax(&topics.filter);
        match self {
            Self::Get {
                json,
                payload_only,
                topics,
            } => topics.print(Layout::chosen(json, payload_only)).await,
            Self::Delete(topics) => topics.delete().await,
        }
    }
}

impl Topics {
    async fn print(&self, layout: Layout) -> miette::Result<()> {
        let api = self.connection.api()?;
        let request = api.request_at_root(Method::GET, &["cache"]);
        let mut response = api.send(request.query(&[("filter", &self.filter)])).await?;
        let (mut printer, mut unread) = (Printer::new(layout), Vec::new());
        while let Some(chunk) = response
            .chunk()
            .await
            .into_diagnostic()
            .wrap_err("the snapshot was cut short")?
        {
            unread.extend_from_slice(&chunk);
            let Some(last) = memchr::memrchr(b'\n', &chunk) else {
                continue;
            };
            let whole = unread.len() - chunk.len() + last + 1;
            for value in serde_json::Deserializer::from_slice(&unread[..whole]).into_iter() {
                printer.add_stored(&value.into_diagnostic()?);
            }
            unread.drain(..whole);
            if !printer.flush().await? {
                break;
            }
        }
        Ok(())
    }

    async fn delete(&self) -> miette::Result<()> {
        let api = self.connection.api()?;
        let request = api
            .request(Method::DELETE, &["cache"])
            .query(&[("filter", &self.filter)]);
        let Uncached { deleted, refused } = api.ask(request).await?;
        print_line(format_args!("deleted the last values of {deleted} topics"))?;
        ensure!(
            refused == 0,
            "{refused} topics keep their values, because this user may not publish there"
        );
        Ok(())
    }
}
