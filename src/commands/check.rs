use std::path::PathBuf;

use miette::{IntoDiagnostic, WrapErr};
use topicmesh_access::warnings;
use topicmesh_catalog::check_subscription;
use topicmesh_resource::{DEFAULT_VPN, Existing, Manner, plan};

use super::catalog::file::compile;
use super::printer::print_line;
use crate::config::{Config, describe_access};

/// Check a configuration file, with its resources and TLS files, without starting a broker.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  topicmesh check topicmesh.toml")]
pub struct Check {
    /// The TOML file.
    file: PathBuf,
}

impl Check {
    pub fn run(self) -> miette::Result<()> {
        let (config, file) = (Config::load(&self.file)?, self.file.display());
        config.credentials()?;
        config
            .cluster
            .iter()
            .try_for_each(|it| it.credentials().map(drop))?;
        // The broker's environment is not this one.
        config.tracing(|_| Some(String::new()))?;
        let (resources, settings) = (
            config.resources_with(|_| Some("?".into()))?,
            config.settings(),
        );
        let plan = plan(&Existing::default(), &resources, Manner::default())
            .into_diagnostic()
            .wrap_err_with(|| format!("{file} is not valid"))?;
        let catalogs = compile(&self.file, &resources)?;
        for queue in &resources.queues {
            let catalog = catalogs.iter().find(|it| it.root().vpn == queue.vpn);
            let mut subscriptions = queue.subscriptions.iter();
            subscriptions
                .try_for_each(|it| check_subscription(queue, it, catalog))
                .into_diagnostic()
                .wrap_err_with(|| format!("{file} is not valid"))?;
        }
        let mut warnings = warnings(&plan.definitions, &resources.queues, None);
        warnings.extend(plan.definitions.webhook_warnings(None));
        if let Some(name) = &settings.openness.acl
            && !resources
                .acls
                .iter()
                .any(|acl| acl.name == *name && acl.vpn == DEFAULT_VPN)
        {
            warnings.push(format!(
                "`anonymous_acl` names {name:?}, which is not in this file; anonymous clients are \
                 refused until the default VPN has it"
            ));
        }
        warnings
            .iter()
            .for_each(|warning| eprintln!("warning: {warning}"));
        print_line(format_args!(
            "{file} is valid (resources: {}); {}",
            plan.changes.len(),
            describe_access(settings.openness.now(settings.is_secured))
        ))
    }
}
