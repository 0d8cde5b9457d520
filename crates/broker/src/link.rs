//! What passes between the spool and the clients that read by links: AMQP's, and guests.
//!
//! A link always reads a queue. Its credit is a running total of the messages that it may be given,
//! so that it means the same however many of them are on their way.

use std::num::NonZeroU16;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use topicmesh_amqp::{LinkId, Recalled};
use topicmesh_message::Message;
use topicmesh_selector::Selector;
use topicmesh_spool::{Outcome, encode_content};

use crate::ending::Ending;
use crate::refusal::Refusal;
use crate::routing::Run;
use crate::turn::Turn;
use crate::window::Source;

/// A request for a link.
#[derive(Clone)]
pub struct Binding {
    pub link: LinkId,
    pub wanted: Wanted,
    /// The inbox topic of a temporary queue to make first, which lasts as long as the link.
    pub creates: Option<String>,
    pub selector: Option<Selector>,
    /// Whether its messages count as accepted once they are sent.
    pub is_presettled: bool,
    /// Set while its connection can send it nothing.
    pub is_blocked: Arc<AtomicBool>,
}

#[derive(Clone)]
pub enum Wanted {
    /// It reads nothing, and sends to this queue if one is named.
    Target(Option<String>),
    /// A named queue, or the inbox topic of one of the client's temporary queues.
    Queue { name: String, browses: bool },
    /// A topic endpoint: a queue that exists for this subscription.
    Topics {
        subscription: String,
        no_local: bool,
        name: Option<EndpointName>,
    },
    /// A durable subscription as it was made.
    Existing(EndpointName),
}

/// What a subscription that outlasts its link, or has several, is known by.
#[derive(Clone)]
pub struct EndpointName {
    pub name: String,
    /// Whether all of its user's clients mean the same one by it.
    pub is_global: bool,
    pub is_shared: bool,
    pub is_durable: bool,
}

/// Messages to publish and to settle, all or none.
#[derive(Default)]
pub struct Work {
    bytes: Vec<u8>,
    messages: Vec<Range<usize>>,
    pub verdicts: Vec<(Source, Outcome)>,
}

impl Work {
    /// Adds a message that has been admitted.
    pub fn add<'t>(&mut self, mut message: Message<'t>, turn: &Turn<'t>) {
        turn.node.sample(&mut message, turn.arena);
        let start = self.bytes.len();
        encode_content(&message, &mut self.bytes);
        self.messages.push(start..self.bytes.len());
    }

    /// Each message, in the spool's encoding.
    pub fn contents(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.messages.iter().map(|range| &self.bytes[range.clone()])
    }

    /// Roughly the memory in use.
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.messages[..]) + size_of_val(&self.verdicts[..])
    }
}

/// What a client asks of the spool.
pub enum LinkRequest {
    Attach(Binding),
    /// `limit` is the running total. A link that `drains` gives up what it cannot use now.
    Flow {
        link: LinkId,
        limit: u64,
        drains: bool,
        echoes: bool,
    },
    /// Closing ends a durable subscription too. Unless it `releases`, what is unsettled has failed.
    Detach {
        link: LinkId,
        closes: bool,
        releases: bool,
    },
    Commit(Work, NonZeroU16),
    /// To be passed back once all before it is on disk.
    Echo(Notice),
}

/// One message for a link.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub run: Run,
    pub link: LinkId,
    /// Unless it is settled already.
    pub source: Option<Source>,
}

/// What a client is told, in order with its messages.
#[derive(Clone)]
pub enum Notice {
    /// With the address that was made for the link, or the durable subscription that it has taken up.
    Attached(LinkId, Option<String>, Option<Box<Recalled>>),
    /// As the client asked, or else why. This also refuses a link.
    Detached(LinkId, Option<Ending>),
    /// The link has been given, or has given up, this many messages in all.
    Spent(LinkId, u64),
    /// The message with this receipt was not taken.
    Refused(NonZeroU16, Refusal),
    /// Every message up to this receipt has been taken, unless it was refused.
    Taken(NonZeroU16),
    /// The outcomes that the client gave for these deliveries have been stored.
    Settled(Vec<(LinkId, u32)>),
}
