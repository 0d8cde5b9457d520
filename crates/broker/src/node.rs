use std::sync::Arc;

use parking_lot::{RwLock, RwLockWriteGuard};
use tokio::sync::watch;
use topicmesh_access::Proof;
use topicmesh_replica::{Member, Tenure};
use topicmesh_resource::Definitions;

use crate::clearance::Clearance;
use crate::client::{Client, Dialect, Egress, InboxId, SpoolTies, admit_name};
use crate::encoder::Encoder;
use crate::events::Tallies;
use crate::guaranteed::Intake;
use crate::login::Logins;
use crate::mailbox::{Address, Command, Mailbox};
use crate::outlet::{Laggards, Outlet};
use crate::refusal::Refusal;
use crate::routing::Routes;
use crate::settings::Settings;
use crate::tracer::Tracer;
use crate::window::Window;

/// What the shards and the spool share.
pub struct Node {
    pub settings: Settings,
    /// Read once for a batch of messages, and never held across a system call.
    pub routes: RwLock<Routes>,
    pub logins: Logins,
    pub mailboxes: Vec<Mailbox>,
    pub spool: Intake,
    /// Why storage has failed for good, if it has.
    pub failure: watch::Sender<Option<String>>,
    /// The definitions as they were last committed.
    pub definitions: watch::Sender<Arc<Definitions>>,
    pub laggards: Laggards,
    pub tallies: Tallies,
    pub tracer: Option<Tracer>,
    pub office: Option<Office>,
}

/// What the leader of a cluster has beyond a single node.
pub struct Office {
    pub member: Member,
    pub tenure: Arc<Tenure>,
}

impl Node {
    pub fn new(
        settings: Settings,
        mailboxes: Vec<Mailbox>,
        tracer: Option<Tracer>,
        office: Option<Office>,
    ) -> Self {
        Self {
            logins: Logins::new(&settings.openness),
            settings,
            routes: RwLock::default(),
            mailboxes,
            spool: Intake::default(),
            failure: watch::Sender::default(),
            definitions: watch::Sender::default(),
            laggards: Laggards::default(),
            tallies: Tallies::default(),
            tracer,
            office,
        }
    }

    /// Whether what has been decided so far may be told to clients. A leader that was paused or cut
    /// off must not, as another may have been deciding since. It blocks while that is in doubt.
    #[inline]
    pub fn may_speak(&self) -> bool {
        self.office.as_ref().is_none_or(|it| it.tenure.confirm())
    }

    /// Adds a client that has no session to resume or take over.
    pub fn add_client(
        &self,
        name: &str,
        proof: Proof,
        dialect: Dialect,
        outlet: Arc<Outlet>,
        encoder: impl FnOnce() -> Encoder,
    ) -> Result<Arc<Client>, Refusal> {
        let (name, inbox) = (admit_name(name)?, InboxId::random());
        let mut routes = self.routes.write();
        // Under this lock, so that a change of definitions either applies here or finds the client.
        let rights =
            self.logins
                .directory()
                .identify(&proof, outlet.peer.ip(), Some(name.clone()))?;
        let (vpn, user) = (rights.vpn().id, rights.user().cloned());
        if let Dialect::Amqp { is_sole } = dialect {
            routes.admit_container(&(vpn, user.clone(), name.clone()), is_sole)?;
        }
        routes.admit_connection(rights.vpn())?;
        Ok(routes.add_client(|slot, session| Client {
            slot,
            session,
            vpn,
            name,
            user,
            clearance: Clearance::new(proof, rights),
            dialect,
            inbox,
            outlet,
            egress: Egress::new(encoder(), Window::new(None)),
            spool: SpoolTies::default(),
        }))
    }

    /// Removes a departing client's direct subscriptions, letting others route in between.
    pub fn unsubscribe_all(&self, client: &Client) {
        let mut routes = self.routes.write();
        while routes.unsubscribe_some(client) {
            RwLockWriteGuard::bump(&mut routes);
        }
    }

    /// Attaches its user's subscriptions to a client without a stored session. Its CONNACK must be
    /// ready, since any shard may then write to it.
    pub fn begin_managing(&self, client: &Client) {
        self.routes.write().manage_client(client, true);
    }

    /// Frees the client id of a client without subscriptions, for whoever is waiting for it.
    pub fn remove_client(&self, client: &Client) {
        let successors = self.routes.write().remove_client(client);
        successors
            .into_iter()
            .for_each(|successor| self.nudge(successor));
    }

    /// Asks a connection's shard to look at it again.
    pub fn nudge(&self, address: Address) {
        self.mailboxes[address.shard].post(Command::Nudge(address.slot));
    }
}
