//! Administration. Each call is a task for the spool's thread, and returns once it is committed.

mod catalog;
mod cluster;
mod explain;
mod history;
mod messaging;
mod queues;
mod resources;
mod trace;

use std::fmt::Display;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use topicmesh_access::{Proof, Rights, Vpn};
use topicmesh_message::VpnId;
use topicmesh_replica::{Backup, ChangeError};
use topicmesh_resource::{Invalid, Role};

use super::engine::{Engine, Round};
use crate::broker::Broker;
use crate::events::Subject;
use crate::login::Credentials;
use crate::node::Node;
use crate::refusal::Refusal;

pub use explain::Publisher;
pub use history::CacheReader;

/// A handle for using and managing a broker, within the rights of one caller.
#[derive(Clone)]
pub struct Admin {
    node: Arc<Node>,
    proof: Proof,
    rights: Rights,
    /// What the audit calls the caller, and where it is.
    name: Arc<str>,
    address: Option<SocketAddr>,
    /// The VPN whose queues are meant, if not the caller's own.
    vpn: Option<String>,
}

/// Tells one user from every other, however it has logged in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Caller(VpnId, Arc<str>);

/// Why an administrative call did nothing.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum AdminError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("{refusal}")]
    Unpublished { position: usize, refusal: Refusal },
    #[error("{0} may not do that: it needs {1}")]
    Forbidden(Arc<str>, String),
    #[error("there is no {0} named {1}")]
    NotFound(&'static str, String),
    #[error("a queue named {0} exists already")]
    Exists(String),
    #[error("the broker's disk is full; consume or purge messages, or free some space")]
    DiskFull,
    #[error("queue {0} {1}")]
    Unsuitable(String, &'static str),
    #[error(
        "the replay stopped after adding {added} messages, and can go on since {since}: {cause}"
    )]
    ReplayStopped {
        added: u64,
        cause: String,
        since: String,
    },
    #[error(
        "this broker is no cluster; to make it one, add a [cluster] table to its file and restart it"
    )]
    NoCluster,
    #[error(transparent)]
    Members(#[from] ChangeError),
    #[error("the broker is stopping")]
    Stopped,
}

type Result<T> = std::result::Result<T, AdminError>;

impl Broker {
    /// The handle of the process itself, which may do everything.
    pub fn admin(&self) -> Admin {
        Admin {
            node: self.node.clone(),
            proof: Proof::Administrator(VpnId::DEFAULT),
            rights: self.node.logins.directory().administrator(),
            name: "(the broker's process)".into(),
            address: None,
            vpn: None,
        }
    }

    /// The handle of a caller at `address` that has shown the admin token.
    pub fn admin_by_token(&self, address: SocketAddr) -> Admin {
        Admin {
            name: "(the admin token)".into(),
            address: Some(address),
            ..self.admin()
        }
    }

    /// How many password hashes have been computed since the start.
    pub fn password_hashes(&self) -> u64 {
        self.node.logins.gate.hashes()
    }

    /// Logs a caller in. One without credentials is let in if anonymous clients are.
    pub async fn log_in(
        &self,
        credentials: Credentials,
        address: SocketAddr,
    ) -> std::result::Result<Admin, Refusal> {
        let proof = self.node.prove(credentials, address).await?;
        let rights = self
            .node
            .logins
            .directory()
            .identify(&proof, address.ip(), None)?;
        Ok(Admin {
            name: rights.user().cloned().unwrap_or("(anonymous)".into()),
            address: Some(address),
            node: self.node.clone(),
            proof,
            rights,
            vpn: None,
        })
    }
}

impl Admin {
    /// Who is calling.
    pub fn caller(&self) -> Caller {
        Caller(self.rights.vpn().id, self.name.clone())
    }

    /// Whether the caller has not logged in, and may therefore only publish and subscribe.
    pub fn is_anonymous_client(&self) -> bool {
        self.rights.user().is_none() && self.rights.role() < Role::Admin
    }

    /// The same caller, speaking of the queues of another VPN than its own.
    pub fn within(self, vpn: Option<String>) -> Self {
        Self { vpn, ..self }
    }

    /// Everything committed so far, to be written out on another thread.
    pub async fn backup(&self) -> Result<Backup> {
        self.require_everywhere(Role::Admin)?;
        self.run(|admin, engine, round| {
            engine.commit()?;
            let backup = engine.store.backup(&mut engine.leader.state);
            admin.audit(VpnId::DEFAULT, "take a backup", round);
            backup.map(Ok).map_err(io::Error::other)
        })
        .await
    }

    /// For work that lasts, during which a right may be revoked.
    pub(super) fn current_rights(&self) -> Rights {
        let (directory, rights) = (self.node.logins.directory(), &self.rights);
        let recalled = rights
            .login()
            .map(|login| directory.recall(rights.vpn().id, Some(login), None));
        recalled.map_or_else(
            || rights.clone(),
            |found| found.unwrap_or_else(|| rights.revoked()),
        )
    }

    fn vpn(&self) -> Result<Arc<Vpn>> {
        let name = self
            .vpn
            .as_ref()
            .unwrap_or(&self.rights.vpn().settings.name);
        if self.rights.scope().is_some_and(|scope| scope != name) {
            return Err(self.forbidden("a role that is not confined to its own VPN"));
        }
        let found = self.node.logins.directory().vpn_named(name).cloned();
        found.ok_or_else(|| AdminError::NotFound("VPN", name.clone()))
    }

    fn require(&self, role: Role) -> Result<()> {
        let needed = || self.forbidden(format_args!("the role {role}"));
        (self.rights.role() >= role)
            .then_some(())
            .ok_or_else(needed)
    }

    fn require_everywhere(&self, role: Role) -> Result<()> {
        self.require(role)?;
        match self.rights.scope() {
            Some(_) => Err(self.forbidden("a role that is not confined to one VPN")),
            None => Ok(()),
        }
    }

    fn forbidden(&self, need: impl Display) -> AdminError {
        AdminError::Forbidden(self.name.clone(), need.to_string())
    }

    /// Records a deed, once it is committed.
    fn audit(&self, vpn: VpnId, deed: impl Display, round: &mut Round<'_>) {
        let (name, address, deed) = (self.name.clone(), self.address, deed.to_string());
        round.on_commit(move |engine| {
            engine
                .node
                .audit(Subject::Administrator(vpn, &name, address), &deed);
        });
    }

    /// The outer error is a failure of storage, which stops the broker.
    async fn run<T: Send + 'static>(
        &self,
        task: impl FnOnce(&Self, &mut Engine, &mut Round<'_>) -> io::Result<Result<T>> + Send + 'static,
    ) -> Result<T> {
        let admin = self.clone();
        self.node
            .spool
            .run(0, move |engine, round| task(&admin, engine, round))
            .await
    }
}
