//! Making sure that whatever a resource names would exist.

use std::collections::{HashMap, HashSet};

use crate::{
    DEAD_MESSAGE_QUEUE, DEFAULT_VPN, Declared, Definitions, Invalid, Queue, Resource, ResourceKind,
    Resources,
};

/// Only whoever reads a file may follow it to a variable or another file. The broker must not.
pub(super) fn check_resolved(wanted: &Resources) -> Result<(), Invalid> {
    for user in &wanted.users {
        let why = "only a file can have `password_env`; send `password` or `password_hash`";
        user.refuse(user.password_env.as_ref().map(|_| why))?;
    }
    for issuer in &wanted.issuers {
        let why = "only a file can have `public_key_file`; send `public_key`";
        issuer.refuse(issuer.public_key_file.as_ref().map(|_| why))?;
    }
    for event in &wanted.events {
        let why = "only a file can have `schema`; send `schema_content`";
        event.refuse(event.schema.as_ref().map(|_| why))?;
    }
    for webhook in &wanted.webhooks {
        let why = "only a file can have `ca_file` or a key that ends in `_env`; send what it holds";
        webhook.refuse((webhook.has_variables() || webhook.ca_file.is_some()).then_some(why))?;
    }
    Ok(())
}

/// Returns, for each VPN that has resources, the description of one.
pub(super) fn check(
    after: &Definitions,
    queues: &[&Queue],
) -> Result<HashMap<String, String>, Invalid> {
    fn all<T>(list: &[Declared<T>]) -> impl Iterator<Item = &T> {
        list.iter().map(|(resource, _)| resource)
    }
    let mut known = Known {
        vpns: all(&after.vpns)
            .map(Resource::vpn)
            .chain([DEFAULT_VPN])
            .collect(),
        ..Known::default()
    };
    all(&after.acls).try_for_each(|acl| known.add(acl))?;
    all(&after.issuers).try_for_each(|issuer| known.add(issuer))?;
    all(&after.policies).try_for_each(|policy| known.add(policy))?;
    all(&after.caches).try_for_each(|cache| known.add(cache))?;
    all(&after.replays).try_for_each(|replay| known.add(replay))?;
    all(&after.roots).try_for_each(|it| known.add(it))?;
    all(&after.domains).try_for_each(|it| known.add(it))?;
    all(&after.events).try_for_each(|it| known.add(it))?;
    all(&after.applications).try_for_each(|it| known.add(it))?;
    for user in all(&after.users) {
        known.add_account(user, &user.acl, &user.issuer)?;
    }
    for group in all(&after.groups) {
        known.add_account(group, &group.acl, &group.issuer)?;
    }
    queues.iter().try_for_each(|&queue| known.add(queue))?;
    for webhook in all(&after.webhooks) {
        known.add(webhook)?;
        if webhook.queue != DEAD_MESSAGE_QUEUE {
            known.require(webhook, ResourceKind::Queue, &webhook.queue)?;
        }
    }
    Ok(known.residents)
}

#[derive(Default)]
struct Known<'a> {
    vpns: HashSet<&'a str>,
    resources: HashSet<(ResourceKind, &'a str, String)>,
    residents: HashMap<String, String>,
}

impl<'a> Known<'a> {
    fn add<T: Resource>(&mut self, resource: &'a T) -> Result<(), Invalid> {
        let (kind, name, vpn) = (T::KIND, resource.name(), resource.vpn());
        if !self.vpns.contains(vpn) {
            let vpn = vpn.into();
            return Err(Invalid::MissingVpn { kind, name, vpn });
        }
        if !self.residents.contains_key(vpn) && name != DEAD_MESSAGE_QUEUE {
            self.residents
                .insert(vpn.into(), format!("{kind} {name:?}"));
        }
        self.resources.insert((kind, vpn, name));
        Ok(())
    }

    fn add_account<T: Resource>(
        &mut self,
        account: &'a T,
        acl: &Option<String>,
        issuer: &Option<String>,
    ) -> Result<(), Invalid> {
        self.add(account)?;
        for (kind, name) in [(ResourceKind::Acl, acl), (ResourceKind::Issuer, issuer)] {
            name.iter()
                .try_for_each(|name| self.require(account, kind, name))?;
        }
        Ok(())
    }

    fn require<T: Resource>(
        &self,
        by: &'a T,
        kind: ResourceKind,
        name: &str,
    ) -> Result<(), Invalid> {
        if self.resources.contains(&(kind, by.vpn(), name.into())) {
            return Ok(());
        }
        Err(Invalid::Dangling {
            kind: T::KIND,
            name: by.name(),
            vpn: by.vpn().into(),
            missing_kind: kind,
            missing: name.into(),
        })
    }
}
