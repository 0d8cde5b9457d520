//! `queue list` and `queue show`.

use std::iter;

use bytesize::ByteSize;
use miette::IntoDiagnostic;
use reqwest::Method;
use topicmesh_resource::{Page, QueueStatus};

use super::Target;
use crate::commands::api::InVpn;
use crate::commands::printer::print_line;

/// List queues, with how much they hold.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  topicmesh queue list --all")]
pub struct List {
    /// Include the queues that the broker keeps for clients' sessions and subscriptions.
    #[arg(long)]
    all: bool,
    /// Print each queue, with its settings, as a line of JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    administrator: InVpn,
}

/// Print a queue's counts and settings.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  topicmesh queue show audit")]
pub struct Show {
    /// Print JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    queue: Target,
}

const HEADINGS: [&str; 5] = ["NAME", "MESSAGES", "SIZE", "UNACKNOWLEDGED", "CONSUMERS"];
type Row = [String; HEADINGS.len()];

impl List {
    pub async fn run(self) -> miette::Result<()> {
        let api = self.administrator.api()?;
        let (mut rows, mut after) = (vec![HEADINGS.map(String::from)], None);
        loop {
            let request = (api.request(Method::GET, &["queues"]))
                .query(&[("all", self.all)])
                .query(&[("after", after)]);
            let page: Page<QueueStatus> = api.ask(request).await?;
            for status in page.items {
                match self.json {
                    true => print_line(serde_json::to_string(&status).into_diagnostic()?)?,
                    false => rows.push(row(status)),
                }
            }
            after = page.next;
            if after.is_none() {
                return if self.json {
                    Ok(())
                } else {
                    print_table(&rows)
                };
            }
        }
    }
}

fn row(status: QueueStatus) -> Row {
    [
        status.queue.name,
        status.messages.to_string(),
        ByteSize(status.bytes).to_string(),
        status.unacknowledged.to_string(),
        status.consumers.to_string(),
    ]
}

/// Names go to the left, and numbers to the right.
fn print_table(rows: &[Row]) -> miette::Result<()> {
    let widest = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let [name_width, widths @ ..]: [usize; HEADINGS.len()] =
        std::array::from_fn(|column| widest(column).unwrap_or(0));
    rows.iter().try_for_each(|[name, numbers @ ..]| {
        let numbers = iter::zip(numbers, widths).map(|(cell, width)| format!("  {cell:>width$}"));
        let numbers: String = numbers.collect();
        print_line(format_args!("{name:name_width$}{numbers}"))
    })
}

impl Show {
    pub async fn run(self) -> miette::Result<()> {
        let api = self.queue.administrator.api()?;
        let request = api.request(Method::GET, &["queues", &self.queue.name]);
        let status: QueueStatus = api.ask(request).await?;
        let text = match self.json {
            true => serde_json::to_string(&status).into_diagnostic()?,
            false => toml::to_string(&status).into_diagnostic()?,
        };
        print_line(text.trim_end())
    }
}
