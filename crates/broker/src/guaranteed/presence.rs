//! What the spool knows of a client while it is connected.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use hashbrown::{HashMap, HashSet};
use topicmesh_amqp::LinkId;
use topicmesh_message::{Mode, SessionId};
use topicmesh_spool::{FlowId, MessageId, QueueId};

use super::links::Link;
use crate::client::Client;
use crate::routing::Grant;
use crate::routing::Subscriptions;

/// How unacknowledged messages went out, and so how they must go out again.
pub(super) type Resend = HashMap<MessageId, (NonZeroU16, Mode)>;

#[derive(Default)]
pub(super) struct Presences {
    pub clients: HashMap<SessionId, Presence>,
    pub flows: HashMap<FlowId, Consumer>,
    /// Who is connected to each session.
    pub by_session: HashMap<QueueId, SessionId>,
}

pub(super) struct Presence {
    pub client: Arc<Client>,
    /// The flow from its session's queue. A clean client gets a session, which ends with the
    /// connection, when it first needs one.
    pub session: Option<FlowId>,
    /// Whether all its subscriptions and its QoS 2 state are stored.
    pub is_stored: bool,
    /// It is being disconnected over a refusal, so what it sent afterwards is ignored.
    pub is_halted: bool,
    /// Its CONNECT was refused, so it has no will.
    pub is_turned_away: bool,
    /// Its flows from other queues, by subscription key.
    pub bindings: HashMap<String, FlowId>,
    /// Flows that it has unsubscribed from, and still owes acknowledgements.
    pub retired: Vec<FlowId>,
    pub temporary_queues: Vec<QueueId>,
    pub links: HashMap<LinkId, Link>,
    /// The identifiers of its unreleased QoS 2 publishes, unless they are stored.
    pub received: HashSet<NonZeroU16>,
    pub resend: Resend,
    /// Its stored subscriptions, if it matters which of them match: for identifiers, or for QoS 2.
    pub grants: Option<Box<Subscriptions<()>>>,
    /// How many overflowed messages have arrived since it last caught up.
    pub overflowed: usize,
    /// The subscription identifiers of overflowed messages, from each message on.
    pub overflow_ids: BTreeMap<MessageId, Box<[u32]>>,
}

/// Whose a flow is, and how its messages go out.
pub(super) struct Consumer {
    pub client: Arc<Client>,
    pub role: Role,
    pub is_retired: bool,
}

pub(super) enum Role {
    Session,
    /// A share's or an endpoint's queue. As for any subscription, a publisher's QoS 0 stays 0.
    Group(Grant),
    /// A named queue, whose consumer acknowledges everything and may fail or reject it.
    Queue(Grant),
    /// Any queue that is read by a link, whose consumer may fail or reject a message too.
    Link {
        id: LinkId,
        is_presettled: bool,
        /// Whether the queue exists for a subscription, so that the client's ACL governs it.
        is_endpoint: bool,
        is_blocked: Arc<AtomicBool>,
    },
}

impl Presences {
    pub fn of(&mut self, client: &Arc<Client>) -> &mut Presence {
        self.clients
            .entry(client.session)
            .or_insert_with(|| Presence {
                client: client.clone(),
                session: None,
                is_stored: false,
                is_halted: false,
                is_turned_away: false,
                bindings: HashMap::new(),
                retired: Vec::new(),
                temporary_queues: Vec::new(),
                links: HashMap::new(),
                received: HashSet::new(),
                resend: Resend::new(),
                grants: None,
                overflowed: 0,
                overflow_ids: BTreeMap::new(),
            })
    }

    #[inline]
    pub fn is_halted(&self, client: &Client) -> bool {
        self.clients
            .get(&client.session)
            .is_some_and(|presence| presence.is_halted)
    }

    pub fn add_flow(&mut self, client: &Arc<Client>, flow: FlowId, role: Role) {
        client.spool.has_flows.store(true, SeqCst);
        self.flows.insert(
            flow,
            Consumer {
                client: client.clone(),
                role,
                is_retired: false,
            },
        );
    }
}

impl Presence {
    pub fn flows(&self) -> impl Iterator<Item = FlowId> {
        self.session
            .iter()
            .chain(self.bindings.values())
            .chain(&self.retired)
            .copied()
            .chain(self.links.values().filter_map(Link::flow))
    }

    /// Its session, if QoS 2 state belongs there.
    pub fn stored_session(&self) -> Option<QueueId> {
        self.session
            .filter(|_| self.is_stored)
            .map(|flow| flow.queue)
    }
}
