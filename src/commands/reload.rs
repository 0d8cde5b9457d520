//! Applying the configuration file's resources, at start and on SIGHUP.

use std::collections::HashMap;
use std::path::Path;

use miette::{IntoDiagnostic, WrapErr};
use topicmesh_broker::{Admin, AdminError};
use topicmesh_resource::{Action, ResourceKind, Resources, Role, Source, Terms};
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
        Ok(resources) => reload(admin, resources).await,
        Err(report) => Err(in_one_line(&report)),
    };
    match outcome {
        Ok(()) => info!("reloaded the resources in {}", file.display()),
        Err(cause) => report_refusal(file, &cause),
    }
}

/// A signal can come while the file is being written. What is there so far may be valid TOML, in
/// which the last account has lost the keys that restrict it.
async fn reload(admin: &Admin, resources: Resources) -> Result<(), String> {
    let current = admin.export().await.map_err(|cause| cause.to_string())?;
    let before: HashMap<_, _> = accounts(&current).collect();
    for (account, now) in accounts(&resources) {
        let key = match before.get(&account) {
            Some(was) if was.acl.is_some() && now.acl.is_none() => "acl",
            Some(was) if was.is_confined && !now.is_confined && now.role > Role::Client => {
                "confined"
            }
            _ => continue,
        };
        let (kind, _, name) = account;
        return Err(format!(
            "{kind} {name:?} would lose its `{key}`, as if the file were cut short; if that is \
             meant, use `topicmesh apply` or restart the broker"
        ));
    }
    apply(admin, resources)
        .await
        .map_err(|cause| cause.to_string())
}

/// By kind, VPN and name.
fn accounts(of: &Resources) -> impl Iterator<Item = ((ResourceKind, &str, &str), Terms<'_>)> {
    // A user's name is unique across VPNs, and a cut can take its `vpn` too.
    let users = (of.users.iter()).map(|it| ((ResourceKind::User, "", &*it.name), it.terms()));
    let groups =
        (of.groups.iter()).map(|it| ((ResourceKind::Group, &*it.vpn, &*it.name), it.terms()));
    users.chain(groups)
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
