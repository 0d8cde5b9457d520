//! Applying the configuration file's resources, at start and on SIGHUP.

use std::path::Path;

use miette::{IntoDiagnostic, WrapErr};
use topicmesh_broker::{Admin, AdminError};
use topicmesh_resource::{Action, Resources, Source};
use tracing::{error, info, warn};

use crate::config::{Config, in_one_line};

pub async fn at_start(admin: &Admin, file: &Path, resources: Resources) -> miette::Result<()> {
    match apply(admin, resources).await {
        // Only a running broker can be drained or purged to make room.
        Err(cause @ AdminError::DiskFull) => {
            report_refusal(file, &cause.to_string());
            Ok(())
        }
        outcome => {
            (outcome.into_diagnostic()).wrap_err_with(|| format!("cannot apply {}", file.display()))
        }
    }
}

pub async fn on_hangup(admin: &Admin, file: Option<&Path>) {
    let Some(file) = file else {
        return info!("there is nothing to reload, as the broker was started without --config");
    };
    let outcome = match Config::load(file).and_then(|config| config.resources()) {
        Ok(resources) => (apply(admin, resources).await).map_err(|cause| cause.to_string()),
        Err(report) => Err(in_one_line(&report)),
    };
    match outcome {
        Ok(()) => info!("reloaded the resources in {}", file.display()),
        Err(cause) => report_refusal(file, &cause),
    }
}

async fn apply(admin: &Admin, resources: Resources) -> Result<(), AdminError> {
    let (prune, dry_run) = (false, false);
    let applied = admin.apply(resources, Source::File, prune, dry_run).await?;
    // The audit logs what has changed.
    let kept = applied
        .changes
        .iter()
        .filter(|it| matches!(it.action, Action::Keep { .. }));
    kept.for_each(|change| warn!("{change}"));
    applied
        .warnings
        .iter()
        .for_each(|warning| warn!("{warning}"));
    Ok(())
}

fn report_refusal(file: &Path, cause: &str) {
    let file = file.display();
    error!("cannot apply {file}, so nothing has changed: {cause}");
}
