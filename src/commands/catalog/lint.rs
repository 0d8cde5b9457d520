use std::path::PathBuf;

use miette::{IntoDiagnostic, ensure};
use serde::Serialize;
use topicmesh_governance::{Finding, Severity, lint};

use super::file;
use crate::commands::printer::print_harmless;
use crate::config::read_text;

/// Find mistakes in a catalog's design. Errors fail the command, and warnings do not. Needs no broker.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  topicmesh catalog lint catalog.toml
  topicmesh catalog lint catalog.toml --json")]
pub struct Lint {
    /// The TOML file.
    file: PathBuf,
    /// Print each finding as a line of JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Located<'a> {
    file: &'a str,
    #[serde(flatten)]
    finding: &'a Finding,
}

impl Lint {
    pub fn run(self) -> miette::Result<()> {
        let (text, file) = (read_text(&self.file)?, &*self.file.to_string_lossy());
        let resources = file::resources_in(&self.file, &text)?;
        file::require_catalog(&self.file, &resources)?;
        let findings = lint(&resources, &text);
        for finding in &findings {
            let Finding {
                line,
                severity,
                rule,
                kind,
                name,
                reason,
                fix,
                ..
            } = finding;
            print_harmless(&match self.json {
                true => serde_json::to_string(&Located { file, finding }).into_diagnostic()?,
                false => format!(
                    "{file}:{line}: {severity}[{rule}]: {kind} {name:?}: {reason}\n  fix: {fix}"
                ),
            })?;
        }
        let errors = findings
            .iter()
            .filter(|it| it.severity == Severity::Error)
            .count();
        let counts = format!(
            "events: {}, errors: {errors}, warnings: {}",
            resources.events.len(),
            findings.len() - errors
        );
        ensure!(errors == 0, "{file} fails ({counts})");
        match self.json {
            true => Ok(()),
            false => print_harmless(&format!("{file} passes ({counts})")),
        }
    }
}
