use std::path::PathBuf;

use miette::{IntoDiagnostic, ensure, miette};
use reqwest::Method;
use topicmesh_catalog::{Catalog, Declarations};
use topicmesh_resource::Resources;

use super::file;
use super::traffic::{Sampling, read_list};
use crate::commands::api::Administrator;
use crate::commands::printer::print_harmless;

/// Compare traffic with a catalog: what is outside it, never seen, deprecated or retired.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  topicmesh catalog audit --duration 5m
  topicmesh catalog audit catalog.toml --topics topics.txt --check")]
pub struct Audit {
    /// The file with the catalog [default: the broker's own catalog]
    file: Option<PathBuf>,
    /// A file with one topic on each line, or `-` for standard input [default: live traffic]
    #[arg(long, value_name = "LIST")]
    topics: Option<PathBuf>,
    #[command(flatten)]
    sampling: Sampling,
    /// Whose catalog, if there are several. Live traffic is always that of the user's own VPN.
    #[arg(long, value_name = "NAME")]
    vpn: Option<String>,
    /// Fail if anything is outside the catalog or retired, or the broker reports a violation.
    #[arg(long)]
    check: bool,
    /// Print the report as JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    administrator: Administrator,
}

impl Audit {
    pub async fn run(self) -> miette::Result<()> {
        let catalog = self.chosen(self.catalogs().await?)?;
        eprintln!("comparing with the catalog of VPN {}", catalog.root().vpn);
        let mut audit = topicmesh_survey::Audit::new(&catalog);
        let has_read_log = match &self.topics {
            Some(path) => read_list(path, &mut audit).map(|()| false)?,
            None => self
                .sampling
                .sample(&self.administrator.into(), &mut audit)?,
        };
        let report = audit.finish(has_read_log);
        print_harmless(&match self.json {
            true => serde_json::to_string(&report).into_diagnostic()?,
            false => report.to_string(),
        })?;
        ensure!(
            !self.check || report.is_clean(),
            help = "correct the publishers, or add their events to the catalog",
            "some traffic breaks the catalog"
        );
        Ok(())
    }

    async fn catalogs(&self) -> miette::Result<Vec<Catalog>> {
        if let Some(path) = &self.file {
            return file::catalogs(path, &file::resources(path)?);
        }
        let api = self.administrator.api()?;
        let resources: Resources = api.ask(api.request(Method::GET, &["resources"])).await?;
        let all = Declarations::in_file(&resources).into_values();
        ensure!(
            all.len() > 0,
            help = "name a file that has one, or infer one with `topicmesh catalog discover`",
            "the broker has no catalog"
        );
        Ok(all.map(|it| Catalog::new(it, &[]).0).collect())
    }

    fn chosen(&self, all: Vec<Catalog>) -> miette::Result<Catalog> {
        let names = Vec::from_iter(all.iter().map(|it| &*it.root().vpn)).join(", ");
        let (help, is_alone) = (format!("give --vpn one of {names}"), all.len() == 1);
        let is_meant =
            |it: &Catalog| (self.vpn.as_ref()).map_or(is_alone, |vpn| *vpn == it.root().vpn);
        all.into_iter()
            .find(is_meant)
            .ok_or_else(|| match &self.vpn {
                Some(vpn) => miette!(help = help, "there is no catalog for VPN {vpn:?}"),
                None => miette!(help = help, "several VPNs have a catalog"),
            })
    }
}
