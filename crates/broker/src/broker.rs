use std::fmt::Display;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};

use mio::Poll;
use tokio::sync::watch;
use topicmesh_access::Anonymous;
use topicmesh_lineage::Exporting;
use topicmesh_message::VpnId;
use topicmesh_replica::{Reign, StoreError};
use topicmesh_resource::Definitions;

use crate::events::Subject;
use crate::guaranteed;
use crate::listener::{Host, Listener};
use crate::mailbox::{Command, Mailbox};
use crate::node::{Node, Office};
use crate::outlet::Wire;
use crate::settings::Settings;
use crate::shard::Shard;
use crate::tracer::{self, Tracer};
use crate::visitor::Visitor;

/// A handle to a running broker, which listeners give their connections to.
#[derive(Clone)]
pub struct Broker {
    pub(crate) node: Arc<Node>,
    attached: Arc<AtomicUsize>,
}

/// The broker's threads. Dropping this tells every client that the broker is stopping, and waits
/// for the threads to finish.
pub struct Shards {
    node: Arc<Node>,
    threads: Vec<JoinHandle<()>>,
    spool: Option<JoinHandle<()>>,
    /// Dropped after the threads have ended, so that it sends their last spans.
    _exporting: Option<Exporting>,
}

/// Why a broker did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// Its data directory cannot be used.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The operating system refused it a thread or a descriptor.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What a connection carries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Transport {
    /// MQTT, over nothing but TCP or TLS.
    Tcp,
    /// AMQP, likewise.
    Amqp,
    /// MQTT in WebSocket frames, after a finished handshake.
    WebSocket {
        /// What was read from the socket beyond the handshake.
        early_bytes: Vec<u8>,
    },
}

impl Broker {
    /// Recovers what is stored, and starts a thread for each shard. Logins are checked on the
    /// Tokio runtime that this is called within.
    pub fn start(settings: Settings) -> Result<(Self, Shards), StartError> {
        Self::start_with(settings, None)
    }

    /// Like [`start`](Self::start), for a member of a cluster that has been elected. The broker
    /// falls silent when its tenure ends, and should then be stopped.
    pub fn succeed(settings: Settings, reign: Reign) -> Result<(Self, Shards), StartError> {
        Self::start_with(settings, Some(reign))
    }

    fn start_with(settings: Settings, reign: Option<Reign>) -> Result<(Self, Shards), StartError> {
        let office = reign.as_ref().map(|it| Office {
            member: it.member.clone(),
            tenure: it.tenure.clone(),
        });
        let (mut mailboxes, mut inputs) = (Vec::new(), Vec::new());
        for _ in 0..settings.shards.get() {
            let poll = Poll::new()?;
            let (mailbox, mail) = Mailbox::new(&poll)?;
            mailboxes.push(mailbox);
            inputs.push((poll, mail));
        }
        let (tracer, exporter) = Tracer::new(&settings).unzip();
        let node = Arc::new(Node::new(settings, mailboxes, tracer, office));
        let exporting = exporter.map(|exporter| tracer::export(exporter, node.clone()));
        let mut shards = Shards {
            node: node.clone(),
            threads: Vec::new(),
            _exporting: exporting.transpose()?,
            spool: Some(guaranteed::start(node.clone(), reign)?),
        };
        for (number, (poll, mail)) in inputs.into_iter().enumerate() {
            let node = node.clone();
            let thread = thread::Builder::new().name(format!("shard-{number}"));
            shards
                .threads
                .push(thread.spawn(move || Shard::new(number, poll, mail).run(&node))?);
        }
        Ok((
            Self {
                node,
                attached: Arc::default(),
            },
            shards,
        ))
    }

    /// What a client that has not logged in may do now.
    pub fn anonymous(&self) -> Anonymous {
        self.node.logins.directory().anonymous()
    }

    /// The resources other than queues, now and whenever a change has been stored.
    pub fn definitions(&self) -> watch::Receiver<Arc<Definitions>> {
        self.node.definitions.subscribe()
    }

    /// What the broker was started with.
    pub fn settings(&self) -> &Settings {
        &self.node.settings
    }

    /// Serves MQTT on every connection that `listener` accepts, until the future is dropped.
    pub async fn serve_mqtt(&self, listener: Listener) {
        self.serve(listener, Transport::Tcp).await;
    }

    /// The same for AMQP 1.0.
    pub async fn serve_amqp(&self, listener: Listener) {
        self.serve(listener, Transport::Amqp).await;
    }

    async fn serve(&self, listener: Listener, transport: Transport) {
        let broker = self.clone();
        let welcome = |visitor| async move { broker.attach(visitor, transport) };
        listener.serve(self.clone(), welcome).await;
    }

    /// Gives a connection to the next shard in turn.
    pub fn attach(&self, visitor: Visitor, transport: Transport) {
        let shard = self.attached.fetch_add(1, Ordering::Relaxed) % self.node.mailboxes.len();
        let address = visitor.peer.address;
        if let Ok(wire) = Wire::new(visitor) {
            self.node.mailboxes[shard].post(Command::Attach(wire, address, transport));
        }
    }

    /// Ends the connections that a member relays, whose clients cannot be heard any more.
    pub fn sever(&self, member: &str) {
        for mailbox in &self.node.mailboxes {
            mailbox.post(Command::Sever(member.into()));
        }
    }

    /// Whether it is certain that no other member leads. It blocks while that is in doubt.
    pub fn may_speak(&self) -> bool {
        self.node.may_speak()
    }

    /// Whether clients can rely on this broker now, or on the member that `relay`s them to it.
    pub fn readiness(&self, relay: Option<&str>) -> Result<(), String> {
        if self.node.failure.borrow().is_some() || !self.node.may_speak() {
            return Err("the broker is stopping".into());
        }
        let Some((office, name)) = self.node.office.as_ref().zip(relay) else {
            return Ok(());
        };
        let mut members = office.member.status().into_iter().flat_map(|it| it.members);
        let problem = members
            .find(|it| it.name == name)
            .map_or(Some("has been removed".into()), |it| it.problem);
        problem.map_or(Ok(()), |problem| Err(format!("this member {problem}")))
    }

    /// Counts, logs and announces a refusal or fault that happened outside the shards.
    pub fn report(&self, cause: &'static str, peer: Option<SocketAddr>, detail: &dyn Display) {
        let subject = peer.map_or(Subject::Node, Subject::Stranger);
        self.node.report(cause, 1, subject, detail);
    }

    /// Like [`report`](Self::report), for something that concerns one VPN.
    pub fn report_in(&self, vpn: VpnId, cause: &'static str, detail: &dyn Display) {
        self.node.report(cause, 1, Subject::Vpn(vpn), detail);
    }

    /// How many drops or refusals have had this cause, named as in its `#LOG` event.
    pub fn tally(&self, cause: &str) -> u64 {
        self.node.tallies.total(cause)
    }
}

impl Host for Broker {
    fn settings(&self) -> &Settings {
        Self::settings(self)
    }

    fn report(&self, cause: &'static str, peer: Option<SocketAddr>, detail: &dyn Display) {
        Self::report(self, cause, peer, detail);
    }
}

impl Shards {
    /// Resolves if storage fails for good, with the cause. The broker must then be stopped.
    pub async fn failure(&self) -> String {
        let mut failure = self.node.failure.subscribe();
        let cause = failure
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|cause| cause.clone());
        cause.expect("the node holds the sender")
    }
}

impl Drop for Shards {
    fn drop(&mut self) {
        for mailbox in &self.node.mailboxes {
            mailbox.post(Command::Stop);
        }
        let mut outcomes: Vec<_> = self.threads.drain(..).map(JoinHandle::join).collect();
        // The spool goes last, so that it stores what the departing clients leave.
        self.node.spool.close();
        outcomes.extend(self.spool.take().map(JoinHandle::join));
        assert!(
            outcomes.iter().all(Result::is_ok) || thread::panicking(),
            "a thread of the broker panicked"
        );
    }
}
