use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, ensure};
use topicmesh_governance::{Change, Edition, diff};
use topicmesh_resource::DEFAULT_VPN;

use super::file;
use crate::commands::printer::print_harmless;

/// Class each change to a catalog as compatible or breaking. A breaking one fails the command. Needs no broker.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  topicmesh catalog diff released/catalog.toml catalog.toml")]
pub struct Diff {
    /// The TOML file that is in use.
    old: PathBuf,
    /// The one that is to replace it.
    new: PathBuf,
    /// Print each change as a line of JSON.
    #[arg(long)]
    json: bool,
}

impl Diff {
    pub fn run(self) -> miette::Result<()> {
        let changes = diff(&edition(&self.old)?, &edition(&self.new)?);
        for change in &changes {
            print_harmless(&match self.json {
                true => serde_json::to_string(change).into_diagnostic()?,
                false => describe(change),
            })?;
        }
        let breaking = changes.iter().filter(|it| it.is_breaking).count();
        let summary = format!(
            "with {} (changes: {}, breaking: {breaking})",
            self.old.display(),
            changes.len()
        );
        ensure!(
            breaking == 0,
            help = "add a new version of the event beside the old one, and deprecate that",
            "{} is not compatible {summary}",
            self.new.display()
        );
        match self.json {
            true => Ok(()),
            false => print_harmless(&format!("{} is compatible {summary}", self.new.display())),
        }
    }
}

fn edition(path: &Path) -> miette::Result<Edition> {
    Edition::new(file::resources(path)?).map_err(|flaw| file::refusal(path, &flaw))
}

fn describe(change: &Change) -> String {
    let class = if change.is_breaking {
        "breaking"
    } else {
        "compatible"
    };
    let mut text = format!("{class}: {} {:?}", change.kind, change.name);
    if change.vpn != DEFAULT_VPN {
        text += &format!(" in VPN {:?}", change.vpn);
    }
    text += &format!(": {}", change.change);
    text.extend(change.breaks.iter().map(|it| {
        format!(
            "\n  breaks {} {:?}, through {}",
            it.kind, it.name, it.through
        )
    }));
    text
}
