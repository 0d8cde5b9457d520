use std::ffi::OsString;
use std::time::Duration;

use topicmesh_client::Options;

use super::metadata::Metadata;
use super::printer::{Layout, Printer};
use super::server::{Explained, Server};

/// Publish a request and print the first reply.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  topicmesh request stock/beer/count ottawa --timeout 2s")]
pub struct Request {
    /// The topic that a responder subscribes to.
    topic: String,
    /// The request's body.
    #[arg(allow_negative_numbers = true)]
    payload: OsString,
    /// How long to wait for the reply.
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Print the reply, with its properties, as a line of JSON.
    #[arg(long)]
    json: bool,
    /// A topic under which to take the reply, for a broker that gives its clients no inbox.
    #[arg(long, value_name = "TOPIC")]
    inbox: Option<String>,
    #[command(flatten)]
    metadata: Metadata,
    #[command(flatten)]
    server: Server,
}

impl Request {
    pub async fn run(self) -> miette::Result<()> {
        let options = self.inbox.iter().fold(Options::new(), Options::inbox);
        let (client, _) = self.server.connect(options).await?;
        let request = self
            .metadata
            .publication(&self.topic, self.payload.as_encoded_bytes());
        let reply = client.request(&request, self.timeout).await.explained()?;
        let mut printer = Printer::new(if self.json {
            Layout::Json
        } else {
            Layout::Payload
        });
        printer.add(&reply);
        printer.flush().await?;
        // The reply proves that the request was read, so how the connection ends is no matter.
        let _ = client.disconnect().await;
        Ok(())
    }
}
