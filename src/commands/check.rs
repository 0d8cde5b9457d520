use std::path::PathBuf;

use crate::config::Config;

/// Check a configuration file without starting a broker.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  topicmesh check topicmesh.toml")]
pub struct Check {
    /// The TOML file.
    file: PathBuf,
}

impl Check {
    pub fn run(self) -> miette::Result<()> {
        let config = Config::load(&self.file)?;
        println!(
            "{} is valid; {}",
            self.file.display(),
            config.describe_access()
        );
        Ok(())
    }
}
