//! A client without a socket, for the tasks that serve HTTP requests and webhooks.
//!
//! It is in the routes like any other, so its rights, quotas and backlog are those of any other.

mod arrivals;

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio::time::sleep_until;
use topicmesh_mqtt::{RetainHandling, SubscribeOptions};
use topicmesh_resource::Since;
use topicmesh_selector::Selector;
use topicmesh_spool::{MessageId, Outcome, StoredSubscription};
use topicmesh_topic::{Subscription, Syntax};

pub use arrivals::{Arrivals, Ticket, write_record};

use crate::client::Client;
use crate::encoder::Encoder;
use crate::ending::Ending;
use crate::events::Subject;
use crate::guaranteed::{AdminError, Request};
use crate::link::{Binding, LinkRequest, Wanted};
use crate::login::expiry_of;
use crate::node::Node;
use crate::refusal::Refusal;
use crate::routing::Grant;
use crate::turn::{Desk, Turn};
use topicmesh_amqp::LinkId;

/// A guest has only one.
const LINK: LinkId = 0;

/// A client within the broker's process. Dropping it disconnects it.
pub struct Guest {
    node: Arc<Node>,
    client: Arc<Client>,
    expires_at: Option<Instant>,
    /// All the credit that it has granted.
    limit: AtomicU64,
}

/// What a subscription asks for besides live messages.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// Only the messages that this selects.
    pub selector: Option<String>,
    /// Each topic's last value first.
    pub last_values: bool,
    /// What the replay logs have first.
    pub replay: Option<Since>,
    /// The least time between two deliveries of a topic.
    pub conflation: Option<Duration>,
}

/// Why the broker has disconnected a guest.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Ended(Ending);

impl Guest {
    pub(crate) fn new(node: Arc<Node>, client: Arc<Client>) -> Self {
        Self {
            expires_at: expiry_of(&client.clearance.proof),
            node,
            client,
            limit: AtomicU64::new(0),
        }
    }

    /// Subscribes to the guest's inbox, and returns that topic.
    pub fn open_inbox(&self) -> Result<String, AdminError> {
        let (settings, rights) = (&self.node.settings, self.client.clearance.rights());
        let inbox = self.client.inbox.native_topic(&settings.node_name);
        let subscription = Subscription::parse(&inbox, Syntax::Native).map_err(Refusal::Filter)?;
        let limit = settings.limits.max_subscriptions;
        self.node.routes.write().subscribe_within(
            &self.client,
            &subscription,
            Grant::default(),
            limit,
            rights.vpn(),
        )?;
        Ok(inbox)
    }

    /// Adds a direct subscription, written in native syntax.
    pub async fn subscribe(&self, subscription: &str, reading: Reading) -> Result<(), AdminError> {
        Subscription::parse(subscription, Syntax::Native).map_err(Refusal::Filter)?;
        let options = SubscribeOptions {
            retain_handling: if reading.last_values {
                RetainHandling::Always
            } else {
                RetainHandling::Never
            },
            ..SubscribeOptions::default()
        };
        let stored = StoredSubscription {
            text: StoredSubscription::spell_native(subscription).into(),
            options: options.to_byte(),
            id: 0,
            selector: reading.selector.unwrap_or_default().trim().into(),
            conflation: reading.conflation,
        };
        let (client, replay) = (self.known_client(), reading.replay.map(Ok));
        self.node
            .spool
            .run(0, move |engine, _| {
                engine.subscribe_guest(&client, &stored, replay.as_ref())
            })
            .await
    }

    /// Binds the guest to its one queue, with no credit yet.
    pub async fn consume(&self, queue: &str, selector: Option<Selector>) -> Result<(), AdminError> {
        let binding = Binding {
            link: LINK,
            wanted: Wanted::Queue {
                name: queue.into(),
                browses: false,
            },
            creates: None,
            selector,
            is_presettled: false,
            is_blocked: Arc::default(),
        };
        let client = self.known_client();
        self.node
            .spool
            .run(0, move |engine, round| {
                Ok(engine
                    .attach_link(&client, &binding, round)?
                    .map(drop)
                    .map_err(Into::into))
            })
            .await
    }

    /// Lets the queue give so many more messages.
    pub fn grant(&self, more: u64) {
        self.limit.fetch_add(more, SeqCst);
        self.flow(false);
    }

    /// Waits until the queue has given what it has now, and voids the rest of the credit.
    pub async fn drain(&self) {
        let (sender, drained) = oneshot::channel();
        if let Encoder::Guest(waiting) = &mut self.client.egress.lock().encoder {
            waiting.push(sender);
        }
        self.flow(true);
        _ = drained.await;
    }

    /// Waits for at least one message. It can be cancelled without losing any.
    pub async fn receive(&self) -> Result<Arrivals, Ended> {
        let outlet = &self.client.outlet;
        loop {
            if self.expires_at.is_some_and(|end| end <= Instant::now()) {
                outlet.request_end(&self.node, Ending::TokenExpired);
                return Err(Ended(Ending::TokenExpired));
            }
            let (ending, arrivals) = (outlet.ending(), self.try_receive());
            match ending {
                _ if !arrivals.is_empty() => return Ok(arrivals),
                Some(ending) => return Err(Ended(ending)),
                None => {}
            }
            let alarm = async {
                match self
                    .client
                    .release_at()
                    .into_iter()
                    .chain(self.expires_at)
                    .min()
                {
                    Some(due) => sleep_until(due.into()).await,
                    None => pending().await,
                }
            };
            tokio::select! {
                () = outlet.nudged() => {}
                () = alarm => self.take_turn(Client::release),
            }
        }
    }

    /// The first megabyte or so of what has arrived, which may be nothing.
    pub fn try_receive(&self) -> Arrivals {
        if !self.node.may_speak() {
            self.client.outlet.abandon(&self.node);
        }
        let arrivals = Arrivals::new(self.client.outlet.collect(&self.node));
        if !arrivals.is_empty() {
            self.take_turn(Client::offer_credit);
            if self.client.outlet.is_holding() {
                self.take_turn(Client::release);
            }
        }
        arrivals
    }

    /// Settles messages, whether or not it is awaited. Resolves, once that is on disk, with how many
    /// were still the guest's.
    pub fn settle(
        &self,
        verdicts: Vec<(Ticket, Outcome)>,
    ) -> impl Future<Output = Result<usize, AdminError>> + Send + use<> {
        let client = self.known_client();
        self.node.spool.run(0, move |engine, _| {
            let verdicts = verdicts
                .iter()
                .map(|&(Ticket(id), outcome)| (MessageId(id), outcome));
            engine.settle_on_link(&client, LINK, verdicts).map(Ok)
        })
    }

    /// Settles a message without forcing a sync, so a crash just afterwards can bring it back.
    pub fn settle_unconfirmed(&self, Ticket(id): Ticket, outcome: Outcome) {
        let (client, verdict) = (self.known_client(), [(MessageId(id), outcome)].into_iter());
        self.node.spool.assign(
            Box::new(move |engine, _| engine.settle_on_link(&client, LINK, verdict).map(drop)),
            0,
        );
    }

    fn known_client(&self) -> Arc<Client> {
        self.client.spool.is_known.store(true, SeqCst);
        self.client.clone()
    }

    fn flow(&self, drains: bool) {
        let limit = self.limit.load(SeqCst);
        let flow = LinkRequest::Flow {
            link: LINK,
            limit,
            drains,
            echoes: false,
        };
        self.take_turn(|client, turn| turn.submission().tell(client, Request::Link(flow.into())));
    }

    fn take_turn(&self, act: impl FnOnce(&Arc<Client>, &mut Turn<'_>)) {
        let mut desk = Desk::borrow();
        let mut turn = desk.turn(&self.node);
        act(&self.client, &mut turn);
        turn.flush();
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        let (node, client) = (&self.node, &self.client);
        if let Some(ending) = client.outlet.ending() {
            ending.report(node, Subject::Client(client));
        }
        node.unsubscribe_all(client);
        client.outlet.abandon(node);
        client.leave(&Ending::Left, 0, None, &mut Desk::borrow().turn(node));
    }
}
