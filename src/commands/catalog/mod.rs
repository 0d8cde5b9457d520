//! The event catalog: its files, and how live traffic compares with them.

mod audit;
mod derive;
mod diff;
mod discover;
mod export;
pub mod file;
mod import;
mod lint;
mod schedule;
mod traffic;

/// Design, check and document an event catalog.
#[derive(clap::Subcommand)]
#[command(after_help = "Example:
  topicmesh catalog lint catalog.toml
  topicmesh apply catalog.toml")]
pub enum Catalog {
    Lint(lint::Lint),
    Schedule(schedule::Schedule),
    Discover(discover::Discover),
    Audit(audit::Audit),
    Diff(diff::Diff),
    Derive(derive::Derive),
    Import(import::Import),
    Export(export::Export),
}

impl Catalog {
    pub async fn run(self) -> miette::Result<()> {
        match self {
            Self::Lint(lint) => lint.run(),
            Self::Schedule(schedule) => schedule.run(),
            Self::Discover(discover) => discover.run(),
            Self::Audit(audit) => audit.run().await,
            Self::Diff(diff) => diff.run(),
            Self::Derive(derive) => derive.run(),
            Self::Import(import) => import.run(),
            Self::Export(export) => export.run(),
        }
    }
}
