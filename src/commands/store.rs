use std::path::PathBuf;

use miette::{IntoDiagnostic, ensure};
use topicmesh_replica::Report;

use super::printer::print_line;
use crate::config::DEFAULT_DATA_DIR;

/// Check or repair the data directory of a broker that is not running.
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  topicmesh store check --data-dir /var/lib/topicmesh")]
pub enum Store {
    /// Read everything, and name any damage by file and offset. It changes nothing.
    #[command(after_help = "Example:\n  topicmesh store check --data-dir /var/lib/topicmesh")]
    Check(Inspection),
    /// Set damaged data aside so that the broker can start, and list what was lost.
    #[command(after_help = "Example:\n  topicmesh store repair --data-dir /var/lib/topicmesh")]
    Repair(Inspection),
}

#[derive(clap::Args)]
pub struct Inspection {
    /// The data directory.
    #[arg(long, value_name = "DIR", default_value = DEFAULT_DATA_DIR)]
    data_dir: PathBuf,
    /// Print the report as JSON.
    #[arg(long)]
    json: bool,
}

impl Store {
    pub fn run(self) -> miette::Result<()> {
        match self {
            Self::Check(inspection) => inspection.check(),
            Self::Repair(inspection) => inspection.repair(),
        }
    }
}

impl Inspection {
    fn check(&self) -> miette::Result<()> {
        let report = topicmesh_replica::check(&self.data_dir).into_diagnostic()?;
        self.print(&report)?;
        let directory = self.data_dir.display();
        ensure!(
            report.is_sound(),
            help =
                format!("restore a backup, or run `topicmesh store repair --data-dir {directory}`"),
            "{directory} is damaged"
        );
        Ok(())
    }

    fn repair(&self) -> miette::Result<()> {
        self.print(&topicmesh_replica::repair(&self.data_dir).into_diagnostic()?)
    }

    fn print(&self, report: &Report) -> miette::Result<()> {
        match self.json {
            true => print_line(serde_json::to_string(report).into_diagnostic()?),
            false => print_line(report.to_string().trim_end()),
        }
    }
}
