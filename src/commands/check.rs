use std::path::PathBuf;

use miette::{IntoDiagnostic, WrapErr};
use topicmesh_resource::{Existing, Source, plan};

use super::printer::print_line;
use crate::config::Config;

/// Check a configuration file, with its queues, policies and TLS files, without starting a broker.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  topicmesh check topicmesh.toml")]
pub struct Check {
    /// The TOML file.
    file: PathBuf,
}

impl Check {
    pub fn run(self) -> miette::Result<()> {
        let (config, file) = (Config::load(&self.file)?, self.file.display());
        config.credentials()?;
        let resources = config.resources();
        plan(&Existing::default(), &resources, Source::File, false)
            .into_diagnostic()
            .wrap_err_with(|| format!("{file} is not valid"))?;
        print_line(format_args!(
            "{file} is valid (queues: {}, policies: {}); {}",
            resources.queues.len(),
            resources.policies.len(),
            config.describe_access()
        ))
    }
}
