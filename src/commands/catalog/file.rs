//! A file's catalogs, read with no broker and no environment variables.

use std::path::Path;

use miette::{bail, miette};
use topicmesh_catalog::{Catalog, Declarations};
use topicmesh_resource::Resources;

use crate::config::Config;

/// All that a file declares, with its schemas read in.
pub fn resources(path: &Path) -> miette::Result<Resources> {
    Config::load(path)?.resources_with(|_| Some("?".into()))
}

/// Each VPN's catalog, by name. Refuses a file that has none, or one with a flaw.
pub fn catalogs(path: &Path, resources: &Resources) -> miette::Result<Vec<Catalog>> {
    let (all, file) = (Declarations::in_file(resources), path.display());
    if all.is_empty() {
        bail!(
            help = "declare [[domain]] and [[event]] tables",
            "{file} has no catalog"
        );
    }
    let compile = |declarations| match Catalog::new(declarations, &[]) {
        (catalog, flaws) if flaws.is_empty() => Ok(catalog),
        (_, flaws) => Err(miette!(
            help = format!("`topicmesh catalog lint {file}` lists all that is wrong"),
            "{file} is not valid: {}",
            flaws[0]
        )),
    };
    all.into_values().map(compile).collect()
}
