use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;
use topicmesh_message::{SessionId, VpnId};
use topicmesh_mqtt::Version;
use topicmesh_topic::forbidden_character;

use crate::clearance::Clearance;
use crate::conflation::Conflation;
use crate::encoder::Encoder;
use crate::ending::Ending;
use crate::events::Subject;
use crate::guaranteed::Request;
use crate::mqtt::Will;
use crate::outlet::Outlet;
use crate::refusal::Refusal;
use crate::turn::Turn;
use crate::window::Window;

/// The longest client id, in bytes. Escaped, it still fits a `#LOG` topic.
pub const MAX_NAME_BYTES: usize = 1024;
/// Past this backlog, messages that can wait in a queue do so.
const CONGESTED_BYTES: usize = 4 << 20;

/// A connected client, as any thread sees it when delivering to it.
pub struct Client {
    /// Its place in the routes, which a later client may reuse.
    pub slot: u32,
    pub session: SessionId,
    pub vpn: VpnId,
    /// Its client id.
    pub name: Arc<str>,
    pub user: Option<Arc<str>>,
    pub clearance: Clearance,
    pub dialect: Dialect,
    pub inbox: InboxId,
    pub outlet: Arc<Outlet>,
    /// Held from encoding until writing, so that aliases reach the client in the order made.
    pub egress: Mutex<Egress>,
    pub spool: SpoolTies,
}

/// What a client speaks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Mqtt(Version),
    /// It may have asked to be the only connection with its client id.
    Amqp {
        is_sole: bool,
    },
    /// It is a [`Guest`](crate::Guest).
    Guest,
}

/// What it takes to write to a client.
pub struct Egress {
    pub encoder: Encoder,
    pub window: Window,
    /// The CONNACK, which whoever writes first must send first.
    pub welcome: Vec<u8>,
    /// How many messages went to the client's queue for want of credit. While there are any, later
    /// ones must follow them.
    pub overflowed: usize,
    /// Exists only while some topic is being held back.
    pub conflation: Option<Box<Conflation>>,
}

/// How a client stands with the spool's thread.
#[derive(Default)]
pub struct SpoolTies {
    /// How many submissions with its requests are unanswered. While there are any, whatever else
    /// it sends must follow them, to stay in order.
    unanswered: AtomicUsize,
    is_parked: AtomicBool,
    /// Whether the spool has heard of it, and must be told when it leaves.
    pub is_known: AtomicBool,
    /// Whether the spool wants to hear when it has credit again.
    pub has_flows: AtomicBool,
    pub has_left: AtomicBool,
}

/// What a session belongs to. Only the same VPN, user and client id can resume or take it over.
pub type Owner = (VpnId, Option<Arc<str>>, Arc<str>);

impl Egress {
    pub fn new(encoder: Encoder, window: Window) -> Mutex<Self> {
        Mutex::new(Self {
            encoder,
            window,
            welcome: Vec::new(),
            overflowed: 0,
            conflation: None,
        })
    }
}

impl Client {
    /// Only for an MQTT client.
    #[inline]
    pub fn version(&self) -> Version {
        match self.dialect {
            Dialect::Mqtt(version) => version,
            _ => unreachable!("only MQTT clients are sent MQTT packets"),
        }
    }

    pub fn owner(&self) -> Owner {
        (self.vpn, self.user.clone(), self.name.clone())
    }

    /// Tells the spool that it can take more, if the spool has anything for it.
    pub fn offer_credit(self: &Arc<Self>, turn: &mut Turn<'_>) {
        if self.spool.has_flows.load(SeqCst) {
            turn.submission().tell(self, Request::Credit);
        }
    }

    /// Takes a client without direct subscriptions out of the routes, by way of the spool if that knows it.
    pub fn leave(
        self: &Arc<Self>,
        ending: &Ending,
        expiry: u32,
        will: Option<Box<Will>>,
        turn: &mut Turn<'_>,
    ) {
        if self.dialect != Dialect::Guest {
            turn.node
                .announce("CLIENT_DISCONNECTED", Subject::Client(self), ending);
        }
        self.spool.has_left.store(true, SeqCst);
        if self.spool.is_known.load(SeqCst) {
            turn.submission().ask(self, Request::Close { expiry, will });
            turn.flush();
        } else {
            turn.node.remove_client(self);
        }
    }

    /// Whether its socket is too far behind for messages that could wait.
    #[inline]
    pub fn is_congested(&self) -> bool {
        self.outlet.behind() >= CONGESTED_BYTES
    }
}

impl SpoolTies {
    #[inline]
    pub fn is_waiting(&self) -> bool {
        self.unanswered.load(SeqCst) > 0
    }

    pub fn begin_waiting(&self) {
        self.unanswered.fetch_add(1, SeqCst);
    }

    /// Says whether the connection must now be nudged.
    pub fn end_waiting(&self) -> bool {
        self.unanswered.fetch_sub(1, SeqCst) == 1 && self.is_parked.swap(false, SeqCst)
    }

    /// Whether a connection that `awaits` the spool must go on doing so. It is then nudged once
    /// nothing is unanswered.
    #[inline]
    pub fn holds_up(&self, awaits: &mut bool) -> bool {
        *awaits = *awaits && self.is_waiting() && {
            self.is_parked.store(true, SeqCst);
            self.is_waiting()
        };
        *awaits
    }
}

/// The unguessable part of a client's inbox topic.
#[derive(Clone, Copy)]
pub struct InboxId(pub [u8; 16]);

impl InboxId {
    pub fn random() -> Self {
        Self(random_bytes())
    }

    /// The inbox topic in MQTT spelling. The inbox is this topic and all below it.
    pub fn topic(self, node_name: &str) -> String {
        format!("$P2P/v:{node_name}/{:032x}", u128::from_be_bytes(self.0))
    }

    /// The same in native spelling.
    pub fn native_topic(self, node_name: &str) -> String {
        self.topic(node_name).replacen('$', "#", 1)
    }
}

/// Checks a client id. A client that brought none gets one that nobody can guess and take over.
pub fn admit_name(name: &str) -> Result<Arc<str>, Refusal> {
    match name.len() {
        0 => Ok(format!("auto-{:032x}", u128::from_be_bytes(random_bytes())).into()),
        1..=MAX_NAME_BYTES if forbidden_character(name).is_some() => {
            Err(Refusal::ControlInClientId)
        }
        1..=MAX_NAME_BYTES => Ok(name.into()),
        _ => Err(Refusal::LongClientId),
    }
}

fn random_bytes() -> [u8; 16] {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the operating system supplies random bytes");
    bytes
}
