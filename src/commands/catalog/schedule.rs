use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use miette::miette;
use topicmesh_schedule::{Schedule as Document, csv, html, markdown};

use super::file;
use crate::commands::printer::is_still_read;

/// Write a file's catalog as a Topic Schedule, with a diagram of who sends what to whom.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  topicmesh catalog schedule catalog.toml > SCHEDULE.md
  topicmesh catalog schedule catalog.toml --output schedule.html")]
pub struct Schedule {
    /// The configuration file.
    file: PathBuf,
    /// [default: as the extension of --output says, or else markdown]
    #[arg(long)]
    format: Option<Format>,
    /// Write to this file instead of standard output.
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    #[value(alias = "md")]
    Markdown,
    #[value(alias = "htm")]
    Html,
    Csv,
}

impl Schedule {
    pub fn run(self) -> miette::Result<()> {
        let format = match (self.format, &self.output) {
            (None, Some(path)) => Format::of(path)?,
            (format, _) => format.unwrap_or(Format::Markdown),
        };
        let resources = file::resources(&self.file)?;
        let catalogs = file::catalogs(&self.file, &resources)?;
        let all = Vec::from_iter(
            catalogs
                .iter()
                .map(|it| Document::new(it, &resources.queues)),
        );
        match &self.output {
            None => is_still_read(format.write(&all, io::stdout().lock())).map(drop),
            Some(path) => File::create(path)
                .and_then(|file| format.write(&all, file))
                .map_err(|error| miette!("cannot write {}: {error}", path.display())),
        }
    }
}

impl Format {
    fn of(path: &Path) -> miette::Result<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        Self::from_str(&extension, true).map_err(|_| {
            miette!(
                help = "end it in .md, .html or .csv, or give --format",
                "the name {} does not say which format to write",
                path.display()
            )
        })
    }

    fn write(self, schedules: &[Document<'_>], out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        match self {
            Self::Markdown => write!(out, "{}", markdown(schedules))?,
            Self::Html => write!(out, "{}", html(schedules))?,
            Self::Csv => csv(schedules, &mut out)?,
        }
        out.flush()
    }
}
