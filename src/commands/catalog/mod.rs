//! The event catalog: its files, and how live traffic compares with them.

mod file;
mod lint;

/// Design, check and document an event catalog.
#[derive(clap::Subcommand)]
pub enum Catalog {
    Lint(lint::Lint),
}

impl Catalog {
    pub async fn run(self) -> miette::Result<()> {
        match self {
            Self::Lint(lint) => lint.run(),
        }
    }
}
