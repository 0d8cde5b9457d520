use std::path::PathBuf;

use miette::ensure;
use topicmesh_resource::DEFAULT_VPN;
use topicmesh_survey::{Draft, Survey};

use super::traffic::{Sampling, read_list};
use crate::commands::printer::print_line;
use crate::commands::server::Server;

/// Infer a catalog from live traffic or a list of topics, and print it as TOML.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  topicmesh catalog discover --duration 5m > catalog.toml
  topicmesh catalog discover topics.txt > catalog.toml")]
pub struct Discover {
    /// A file with one topic on each line, or `-` for standard input [default: live traffic]
    #[arg(value_name = "LIST")]
    topics: Option<PathBuf>,
    #[command(flatten)]
    sampling: Sampling,
    /// The VPN to write the catalog for. Live traffic is always that of the user's own.
    #[arg(long, value_name = "NAME", default_value = DEFAULT_VPN)]
    vpn: String,
    #[command(flatten)]
    server: Server,
}

impl Discover {
    pub fn run(self) -> miette::Result<()> {
        let mut survey = Survey::default();
        match &self.topics {
            Some(path) => read_list(path, &mut survey)?,
            None => drop(self.sampling.sample(&self.server, &mut survey)?),
        }
        let findings = survey.finish();
        ensure!(
            !findings.shapes.is_empty(),
            help = "sample for longer with --duration, widen --filter, or give a list of topics; \
                    those that start with `$` or `#` do not count",
            "there were no topics to infer a catalog from"
        );
        print_line(Draft::new(&findings, &self.vpn).to_string().trim_end())?;
        eprintln!(
            "messages: {}, events: {}, messages not covered: {}",
            findings.messages,
            findings.shapes.len(),
            findings.uncovered
        );
        Ok(())
    }
}
