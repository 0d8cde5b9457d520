//! What one turn of a shard has for the spool, in order.

use std::num::NonZeroU16;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use topicmesh_message::Message;
use topicmesh_spool::{Exchange, Outcome, QueueId, encode_content};

use crate::client::Client;
use crate::link::LinkRequest;
use crate::mqtt::{Change, Opening, Will};
use crate::routing::Grant;
use crate::window::Source;

/// Past this size, the turn submits what it has before routing more.
const FULL_BYTES: usize = 2 << 20;

/// Its buffers go back and forth between threads, so that a message allocates nothing.
#[derive(Default)]
pub struct Submission {
    pub(super) requests: Vec<Request>,
    /// Each client whose requests these are, and whether it is waiting for their answers.
    pub(super) clients: Vec<(Arc<Client>, bool)>,
    pub(super) bytes: Vec<u8>,
    pub(super) queues: Vec<QueueId>,
    pub(super) recipients: Vec<Recipient>,
    pub(super) subscription_ids: Vec<u32>,
    /// What its requests hold outside its buffers.
    other_bytes: usize,
    /// Whose requests are being added: a position in `clients`.
    current: Option<usize>,
}

/// A direct subscriber, which gets a message once that is committed.
pub(super) struct Recipient {
    pub client: Arc<Client>,
    pub grant: Grant,
    pub shared: bool,
}

/// Ranges are into the submission's buffers.
pub enum Request {
    /// The requests that follow are from this one of `clients`, or from the broker itself.
    From(Option<usize>),
    /// The publishes that follow go to these.
    Audience {
        queues: Range<usize>,
        recipients: Range<usize>,
    },
    /// The publishes that follow go to whoever is subscribed when the spool takes them.
    Unrouted,
    Publish {
        content: Range<usize>,
        receipt: Option<NonZeroU16>,
    },
    /// A message that the client has no credit for, to wait in its session's queue.
    Overflow {
        content: Range<usize>,
        ids: Range<usize>,
    },
    Settle(Source, Outcome),
    Exchange(NonZeroU16, Exchange),
    /// The client can take more.
    Credit,
    /// Bytes to send the client once all before them is committed.
    Answer(Range<usize>),
    Open(Box<Opening>),
    Change(Box<Change>),
    Link(Box<LinkRequest>),
    Close {
        expiry: u32,
        will: Option<Box<Will>>,
    },
}

impl From<(&Arc<Client>, Grant, bool)> for Recipient {
    #[inline]
    fn from((client, grant, shared): (&Arc<Client>, Grant, bool)) -> Self {
        Self {
            client: client.clone(),
            grant,
            shared,
        }
    }
}

impl Submission {
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.size() >= FULL_BYTES
    }

    /// Adds a request that the client's later ones must not overtake.
    pub fn ask(&mut self, client: &Arc<Client>, request: Request) {
        self.switch_to(Some(client), true);
        self.requests.push(request);
    }

    pub fn ask_of_link(&mut self, client: &Arc<Client>, request: LinkRequest) {
        if let LinkRequest::Commit(work, _) = &request {
            self.other_bytes += work.size();
        }
        self.ask(client, Request::Link(Box::new(request)));
    }

    /// Adds a request that needs no answer.
    #[inline]
    pub fn tell(&mut self, client: &Arc<Client>, request: Request) {
        self.switch_to(Some(client), false);
        self.requests.push(request);
    }

    pub fn publish<'a>(
        &mut self,
        publisher: Option<&Arc<Client>>,
        messages: &[Message<'_>],
        receipts: &[Option<NonZeroU16>],
        queues: &[QueueId],
        recipients: impl Iterator<Item = (&'a Arc<Client>, Grant, bool)>,
    ) {
        self.switch_to(publisher, true);
        let recipients = recipients.map(Recipient::from);
        self.requests.push(Request::Audience {
            queues: append(&mut self.queues, |all| all.extend_from_slice(queues)),
            recipients: append(&mut self.recipients, |all| all.extend(recipients)),
        });
        self.add_publishes(messages, receipts);
    }

    pub fn publish_unrouted(
        &mut self,
        publisher: Option<&Arc<Client>>,
        messages: &[Message<'_>],
        receipts: &[Option<NonZeroU16>],
    ) {
        self.switch_to(publisher, true);
        self.requests.push(Request::Unrouted);
        self.add_publishes(messages, receipts);
    }

    #[inline]
    fn add_publishes(&mut self, messages: &[Message<'_>], receipts: &[Option<NonZeroU16>]) {
        for (message, &receipt) in messages.iter().zip(receipts) {
            let content = append(&mut self.bytes, |out| encode_content(message, out));
            self.requests.push(Request::Publish { content, receipt });
        }
    }

    pub fn overflow(&mut self, client: &Arc<Client>, message: &Message<'_>, ids: &[u32]) {
        let content = append(&mut self.bytes, |out| encode_content(message, out));
        let ids = append(&mut self.subscription_ids, |all| all.extend_from_slice(ids));
        self.tell(client, Request::Overflow { content, ids });
    }

    pub fn answer(&mut self, client: &Arc<Client>, write: impl FnOnce(&mut Vec<u8>)) {
        let bytes = append(&mut self.bytes, write);
        self.ask(client, Request::Answer(bytes));
    }

    #[inline]
    pub fn settle(&mut self, client: &Arc<Client>, source: Source, outcome: Outcome) {
        self.tell(client, Request::Settle(source, outcome));
    }

    pub fn exchange(&mut self, client: &Arc<Client>, packet: NonZeroU16, step: Exchange) {
        self.tell(client, Request::Exchange(packet, step));
    }

    /// Ends a QoS 2 delivery that will get no PUBREL.
    pub fn abandon_exchange(&mut self, client: &Arc<Client>, packet: NonZeroU16) {
        self.exchange(client, packet, Exchange::Released);
        self.exchange(client, packet, Exchange::Completed);
    }

    /// Roughly the memory in use.
    #[inline]
    pub(super) fn size(&self) -> usize {
        self.bytes.len()
            + self.other_bytes
            + size_of_val(&self.requests[..])
            + size_of_val(&self.queues[..])
            + size_of_val(&self.recipients[..])
    }

    /// Empties it, and says whether it is small enough to be worth using again.
    pub(super) fn clear(&mut self) -> bool {
        let is_small = self.size() <= 2 * FULL_BYTES;
        self.requests.clear();
        self.clients.clear();
        self.bytes.clear();
        self.queues.clear();
        self.recipients.clear();
        self.subscription_ids.clear();
        (self.current, self.other_bytes) = (None, 0);
        is_small
    }

    #[inline]
    fn switch_to(&mut self, client: Option<&Arc<Client>>, waits: bool) {
        let current = self.current.map(|at| Arc::as_ptr(&self.clients[at].0));
        if current != client.map(Arc::as_ptr) {
            self.current = client.map(|client| {
                client.spool.is_known.store(true, SeqCst);
                self.clients.push((client.clone(), false));
                self.clients.len() - 1
            });
            self.requests.push(Request::From(self.current));
        }
        if let Some((client, is_waiting @ false)) = self
            .current
            .filter(|_| waits)
            .map(|at| &mut self.clients[at])
        {
            *is_waiting = true;
            client.spool.begin_waiting();
        }
    }
}

#[inline]
fn append<T>(all: &mut Vec<T>, add: impl FnOnce(&mut Vec<T>)) -> Range<usize> {
    let start = all.len();
    add(all);
    start..all.len()
}
