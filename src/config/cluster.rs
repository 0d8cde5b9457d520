//! The `[cluster]` table.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, miette};
use serde::Deserialize;
use topicmesh_replica::Charter;
use topicmesh_resource::{MAX_MEMBERS, MemberAddress, MemberName};
use topicmesh_tls::{Identity, MemberCredentials, MemberFiles};

use super::values::{Address, Parsed};

#[derive(Debug, Deserialize)]
#[serde(try_from = "Table")]
pub struct Cluster {
    pub charter: Charter,
    listen: Option<Address>,
    tls: Option<MemberFiles>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    member: MemberName,
    members: BTreeMap<MemberName, MemberAddress>,
    listen: Option<Parsed<Address>>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    ca: Option<PathBuf>,
}

impl TryFrom<Table> for Cluster {
    type Error = String;

    fn try_from(table: Table) -> Result<Self, String> {
        let Table {
            member: name,
            members,
            listen,
            certificate,
            key,
            ca,
        } = table;
        if !members.contains_key(&name) {
            return Err(format!(
                "`member` is \"{name}\", which is not one of `members`"
            ));
        }
        if members.len() > MAX_MEMBERS {
            return Err(format!("a cluster can have at most {MAX_MEMBERS} members"));
        }
        let mut taken = BTreeSet::new();
        if let Some(address) = members.values().find(|it| !taken.insert(&***it)) {
            return Err(format!("two of `members` have the address {address}"));
        }
        let listen = listen.map(|it| it.0);
        let is_local = members.values().all(MemberAddress::is_loopback)
            && listen.iter().all(Address::is_loopback);
        let tls = match (certificate, key, ca) {
            (Some(certificate), Some(key), Some(ca)) => Some(MemberFiles {
                identity: Identity { certificate, key },
                ca,
            }),
            (None, None, None) if is_local => None,
            _ => {
                return Err(format!(
                    "[cluster] needs all of `certificate`, `key` and `ca`, unless it has none and every address is loopback; `topicmesh cert ca` and `topicmesh cert member {name}` make them"
                ));
            }
        };
        Ok(Self {
            charter: Charter { name, members },
            listen,
            tls,
        })
    }
}

impl Cluster {
    /// Makes relative paths start from `directory`.
    pub fn anchor(&mut self, directory: &Path) {
        if let Some(MemberFiles { identity, ca }) = &mut self.tls {
            for path in [&mut identity.certificate, &mut identity.key, ca] {
                *path = directory.join(&path);
            }
        }
    }

    pub fn credentials(&self) -> miette::Result<Option<MemberCredentials>> {
        let load = |files| MemberCredentials::load(files, &self.charter.name);
        self.tls.clone().map(load).transpose().into_diagnostic()
    }

    /// Where to listen for the other members.
    pub fn address(&self) -> miette::Result<SocketAddr> {
        let own = &self.charter.members[&self.charter.name];
        let found = self.listen.or_else(|| own.parse().ok()).map(|it| it.0);
        found.ok_or_else(|| {
            miette!(
                help = "correct it, or give an address to bind as `listen` under [cluster]",
                "cannot look up {own}, which is this member's address in `members`"
            )
        })
    }
}
