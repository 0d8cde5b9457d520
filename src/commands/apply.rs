use std::path::PathBuf;

use miette::{IntoDiagnostic, WrapErr, ensure};
use reqwest::Method;
use topicmesh_resource::{Applied, Resources};

use super::api::Administrator;
use super::printer::print_line;
use crate::config::Config;

/// Create and update a running broker's resources from a file, all or nothing.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  topicmesh apply queues.toml
  topicmesh apply queues.toml --prune --dry-run")]
pub struct Apply {
    /// A TOML file. Only its `[[...]]` tables are sent.
    file: PathBuf,
    /// Say what would change, and change nothing.
    #[arg(long)]
    dry_run: bool,
    /// Also delete every resource that is not in the file, with its stored messages.
    #[arg(long)]
    prune: bool,
    /// Print each change as a line of JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    administrator: Administrator,
}

impl Apply {
    pub async fn run(self) -> miette::Result<()> {
        let resources = Config::load(&self.file)?.resources()?;
        // An empty file is what a failed `export > FILE` leaves behind.
        ensure!(
            !self.prune || resources != Resources::default(),
            help = "if that is what you want, declare only the queue \"#DEAD_MSG_QUEUE\"",
            "{} declares nothing, so --prune would delete every resource and message",
            self.file.display()
        );
        let api = self.administrator.api()?;
        let request = (api.request(Method::POST, &["apply"]))
            .query(&[("dry_run", self.dry_run), ("prune", self.prune)])
            .json(&resources);
        let refused = || format!("cannot apply {}", self.file.display());
        let Applied { changes, warnings } = api.ask(request).await.wrap_err_with(refused)?;
        for change in &changes {
            match self.json {
                true => print_line(serde_json::to_string(change).into_diagnostic()?)?,
                false => print_line(change)?,
            }
        }
        warnings
            .iter()
            .for_each(|warning| eprintln!("warning: {warning}"));
        if changes.is_empty() {
            eprintln!("nothing to change");
        } else if self.dry_run {
            eprintln!("this was a dry run, so nothing has changed");
        }
        Ok(())
    }
}
