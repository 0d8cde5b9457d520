//! Every resource but the queues, as a broker stores them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use topicmesh_message::VpnId;

use crate::{
    Acl, Application, Cache, DEFAULT_VPN, Domain, Event, Group, Issuer, Layout, Policy, Replay,
    Resource, Resources, Root, User, Vpn, Webhook,
};

/// The resources that hold no messages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs, reason = "the types say it")]
pub struct Definitions {
    pub vpns: Vec<Declared<Vpn>>,
    pub acls: Vec<Declared<Acl>>,
    pub issuers: Vec<Declared<Issuer>>,
    pub users: Vec<Declared<User>>,
    /// The first that fits a login applies.
    pub groups: Vec<Declared<Group>>,
    /// The first with a say in a matter settles it.
    pub policies: Vec<Declared<Policy>>,
    pub caches: Vec<Declared<Cache>>,
    pub replays: Vec<Declared<Replay>>,
    /// With their secrets.
    pub webhooks: Vec<Declared<Webhook>>,
    /// The VPN and name of each webhook whose queue has partitions. It is kept here so that whoever
    /// follows the definitions hears when that changes.
    pub partitioned_webhooks: BTreeSet<(String, String)>,
    pub roots: Vec<Declared<Root>>,
    pub domains: Vec<Declared<Domain>>,
    pub events: Vec<Declared<Event>>,
    pub applications: Vec<Declared<Application>>,
    /// Every template that an event has had, numbered from 0.
    pub layouts: Vec<Layout>,
    /// Every VPN that there has been, numbered from 1. No number passes to another name.
    pub numbered_vpns: Vec<String>,
    /// Whether there has ever been a way to log in. Removing the last must not open the broker.
    pub is_secured: bool,
    /// The node's name when its cluster formed. Set once the founder's file has been applied.
    pub formed_as: Option<String>,
}

/// A resource, and who last declared it.
pub type Declared<T> = (T, Source);

/// Who last declared a resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// The broker's configuration file. The resource goes when it leaves the file.
    File,
    /// `apply`, `queue create` or `/api/v1`.
    #[default]
    Api,
}

impl Definitions {
    /// The number that the VPN with this name has or had.
    pub fn vpn_id(&self, name: &str) -> Option<VpnId> {
        let number = self.vpn_names().position(|known| known == name)?;
        Some(VpnId(number as u32))
    }

    /// The name that goes with each number, from 0.
    pub fn vpn_names(&self) -> impl Iterator<Item = &str> {
        let others = self.numbered_vpns.iter().map(String::as_str);
        [DEFAULT_VPN].into_iter().chain(others)
    }

    /// Whether a VPN with this name exists now.
    pub fn has_vpn(&self, name: &str) -> bool {
        name == DEFAULT_VPN || self.vpns.iter().any(|(vpn, _)| vpn.name == name)
    }

    /// What may be shown to an administrator who is confined to the VPN `scope`, or to none.
    pub fn export(&self, scope: Option<&str>) -> Resources {
        fn within<T: Resource>(all: &[Declared<T>], scope: Option<&str>) -> Vec<T> {
            let all = all.iter().map(|(resource, _)| resource);
            all.filter(|it| it.is_within(scope)).cloned().collect()
        }
        let mut users = within(&self.users, scope);
        for user in &mut users {
            user.keep_password |= user.password_hash.take().is_some();
        }
        let webhooks = within(&self.webhooks, scope).into_iter();
        Resources {
            vpns: within(&self.vpns, scope),
            acls: within(&self.acls, scope),
            issuers: within(&self.issuers, scope),
            users,
            groups: within(&self.groups, scope),
            queues: Vec::new(),
            roots: within(&self.roots, scope),
            domains: within(&self.domains, scope),
            events: within(&self.events, scope),
            applications: within(&self.applications, scope),

            caches: within(&self.caches, scope),
            replays: within(&self.replays, scope),
            policies: within(&self.policies, scope),
            webhooks: webhooks.map(Webhook::without_secrets).collect(),
        }
    }

    /// One sentence for each doubtful webhook that may be shown within `scope`.
    pub fn webhook_warnings(&self, scope: Option<&str>) -> impl Iterator<Item = String> {
        let shown = self.webhooks.iter().filter(move |it| it.0.is_within(scope));
        shown.filter_map(|it| it.0.warning())
    }
}
