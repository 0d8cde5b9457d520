//! A file's catalogs, read with no broker and no environment variables.

use std::path::Path;

use miette::{Report, ensure, miette};
use topicmesh_catalog::{Catalog, Declarations, Flaw};
use topicmesh_resource::Resources;

use crate::config::{Config, read_text};

/// All that a file declares, with its schemas read in.
pub fn resources(path: &Path) -> miette::Result<Resources> {
    resources_in(path, &read_text(path)?)
}

/// Like [`resources`], for a file that has been read.
pub fn resources_in(path: &Path, text: &str) -> miette::Result<Resources> {
    Config::parse(path, text)?.resources_with(|_| Some("?".into()))
}

/// Each VPN's catalog, by name. Refuses a file that has none, or one with a flaw.
pub fn catalogs(path: &Path, resources: &Resources) -> miette::Result<Vec<Catalog>> {
    require_catalog(path, resources)?;
    compile(path, resources)
}

pub fn require_catalog(path: &Path, all: &Resources) -> miette::Result<()> {
    ensure!(
        all.roots.len() + all.domains.len() + all.events.len() + all.applications.len() > 0,
        help = "declare [[domain]] and [[event]] tables",
        "{} has no catalog",
        path.display()
    );
    Ok(())
}

/// Like [`catalogs`], for a file that may have none.
pub fn compile(path: &Path, resources: &Resources) -> miette::Result<Vec<Catalog>> {
    let compile = |declarations| {
        let (catalog, flaws) = Catalog::new(declarations, &[]);
        flaws
            .first()
            .map_or(Ok(catalog), |it| Err(refusal(path, it)))
    };
    Declarations::in_file(resources)
        .into_values()
        .map(compile)
        .collect()
}

pub fn refusal(path: &Path, flaw: &Flaw) -> Report {
    let file = path.display();
    miette!(
        help = format!("`topicmesh catalog lint {file}` lists all that is wrong"),
        "{file} is not valid: {flaw}"
    )
}
