use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use miette::{Context, IntoDiagnostic};
use topicmesh_asyncapi::MAX_BYTES;

use crate::commands::printer::print_line;

/// How many places of each note are listed unless all are asked for.
const FEW_PLACES: usize = 2;

/// Print an AsyncAPI 2 or 3 document as a catalog in TOML. Needs no broker, and fetches nothing.
///
/// All that is left out or changed is reported on standard error.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  topicmesh catalog import asyncapi.yaml > catalog.toml")]
pub struct Import {
    /// The document, in JSON or YAML.
    file: PathBuf,
    /// List every place in the report, and not only the first few of each kind.
    #[arg(long)]
    all_places: bool,
}

impl Import {
    pub fn run(self) -> miette::Result<()> {
        let (name, mut bytes) = (self.file.display(), Vec::new());
        File::open(&self.file)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .into_diagnostic()
            .wrap_err_with(|| format!("cannot read {name}"))?;
        let import = topicmesh_asyncapi::import(&bytes)
            .map_err(|refusal| miette::miette!("{name} cannot be imported:\n{refusal}"))?;
        let most = if self.all_places {
            usize::MAX
        } else {
            FEW_PLACES
        };
        for note in &import.notes {
            eprintln!("{}", note.show(most));
        }
        print_line(format_args!("{}", import.toml.trim_end()))
    }
}
