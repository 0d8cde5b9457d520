use std::path::PathBuf;

use super::file;
use crate::commands::printer::print_line;

/// Check a catalog's design. Needs no broker.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  topicmesh catalog lint catalog.toml")]
pub struct Lint {
    /// The TOML file.
    file: PathBuf,
}

impl Lint {
    pub fn run(self) -> miette::Result<()> {
        file::catalogs(&self.file, &file::resources(&self.file)?)?;
        print_line(format_args!("{}: no errors", self.file.display()))
    }
}
