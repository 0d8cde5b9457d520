use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;

use miette::{IntoDiagnostic, WrapErr};

use super::printer::print_line;
use crate::config::DEFAULT_DATA_DIR;

/// Make a data directory from a backup. It needs no broker.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  topicmesh restore monday.tar --data-dir restored")]
pub struct Restore {
    /// A file that `topicmesh backup` wrote.
    file: PathBuf,
    /// The directory to fill. It must be new or empty.
    #[arg(long, value_name = "DIR", default_value = DEFAULT_DATA_DIR)]
    data_dir: PathBuf,
}

impl Restore {
    pub fn run(self) -> miette::Result<()> {
        let (file, directory) = (self.file.display(), self.data_dir.display());
        let backup = File::open(&self.file)
            .into_diagnostic()
            .wrap_err_with(|| format!("cannot read {file}"))?;
        topicmesh_replica::restore(BufReader::new(backup), &self.data_dir)
            .into_diagnostic()
            .wrap_err_with(|| format!("cannot restore {file}"))?;
        print_line(format_args!(
            "restored {file}; start it with `topicmesh serve --data-dir {directory}`"
        ))
    }
}
