use std::path::PathBuf;

use miette::{IntoDiagnostic, ensure};
use topicmesh_governance::derive;

use super::file;
use crate::commands::printer::print_line;

/// Print the ACLs and queues that a catalog's applications need, as TOML. Needs no broker.
#[derive(clap::Args)]
#[command(after_help = "Example:
  topicmesh catalog derive catalog.toml > access.toml && topicmesh apply access.toml")]
pub struct Derive {
    /// The TOML file.
    file: PathBuf,
}

impl Derive {
    pub fn run(self) -> miette::Result<()> {
        let resources = file::resources(&self.file)?;
        let derived = derive(&file::catalogs(&self.file, &resources)?, &resources);
        ensure!(
            !resources.applications.is_empty(),
            help = "declare what each program publishes and subscribes to with [[application]]",
            "{} has no applications",
            self.file.display()
        );
        derived
            .notes
            .iter()
            .for_each(|note| eprintln!("warning: {note}"));
        print_line(
            toml::to_string_pretty(&derived)
                .into_diagnostic()?
                .trim_end(),
        )
    }
}
