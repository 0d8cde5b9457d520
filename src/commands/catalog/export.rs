use std::path::PathBuf;

use miette::{Context, IntoDiagnostic};

use super::file;
use crate::commands::printer::print_line;

/// Print a catalog as an AsyncAPI 3 document. Needs no broker.
///
/// All that is left out is reported on standard error.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  topicmesh catalog export catalog.toml --application billing > asyncapi.yaml"
)]
pub struct Export {
    /// The TOML file.
    file: PathBuf,
    /// Whose catalog, if the file has several.
    #[arg(long, value_name = "NAME")]
    vpn: Option<String>,
    /// Only this application, with its events and queues.
    #[arg(long, value_name = "NAME")]
    application: Option<String>,
    /// Print JSON instead of YAML.
    #[arg(long)]
    json: bool,
}

impl Export {
    pub fn run(self) -> miette::Result<()> {
        let resources = file::resources(&self.file)?;
        let (vpn, application) = (self.vpn.as_deref(), self.application.as_deref());
        let export = topicmesh_asyncapi::export(&resources, vpn, application)
            .into_diagnostic()
            .wrap_err_with(|| format!("{} cannot be exported", self.file.display()))?;
        let text = if self.json {
            export.json()
        } else {
            export.yaml()
        }
        .into_diagnostic()?;
        for note in &export.notes {
            eprintln!("{note}");
        }
        print_line(format_args!("{}", text.strip_suffix('\n').unwrap_or(&text)))
    }
}
