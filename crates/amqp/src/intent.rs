//! What a client means by an `attach`, and the terminus that it is answered with.

use topicmesh_topic::forbidden_character;

use crate::address::{Address, Temporary};
use crate::composite::{
    Attach, Coordinator, Modified, NO_LOCAL_FILTER, SELECTOR_FILTER, Source, Target,
};
use crate::fault::{Fault, INVALID_FIELD, NOT_ALLOWED, NOT_IMPLEMENTED, Result};
use crate::field::{Built, Encode, Symbol, Symbols, describe};
use crate::frame;
use crate::value::Value;

/// The longest name of a durable or shared subscription.
const MAX_NAME_BYTES: usize = 1024;
/// The value of `snd-settle-mode` for a sender that settles all that it sends.
const SETTLED: u8 = 1;

/// What a link is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent<'a> {
    /// Declaring and discharging transactions.
    Coordinate,
    /// Sending to an address, or without one to wherever each message says.
    Send(Option<Address<'a>>),
    /// Having a node made, and sending to it.
    Create(Temporary),
    /// Receiving.
    Receive(Reading<'a>),
    /// Taking up a durable subscription as it is, which is how JMS unsubscribes.
    Recall(SubscriptionName<'a>),
}

/// What a receiving link asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading<'a> {
    /// Without one, a temporary queue is to be made.
    pub address: Option<Address<'a>>,
    /// A JMS selector.
    pub selector: Option<&'a str>,
    /// Whether the connection's own messages are left out.
    pub no_local: bool,
    /// Whether a queue's messages are to stay there.
    pub browses: bool,
    /// Whether messages are sent settled.
    pub is_presettled: bool,
    /// Set for a durable or shared subscription.
    pub name: Option<SubscriptionName<'a>>,
}

/// What a durable or shared subscription is known by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SubscriptionName<'a> {
    /// The link's name, without the suffix that JMS adds.
    pub name: &'a str,
    /// Whether it is not particular to a client id.
    pub is_global: bool,
    /// Whether several links may read it.
    pub is_shared: bool,
    /// Whether it outlasts its links.
    pub is_durable: bool,
}

/// What a [recalled](Intent::Recall) subscription was made with.
#[derive(Clone, Debug)]
pub struct Recalled {
    /// In native syntax.
    pub subscription: String,
    /// Its JMS selector.
    pub selector: Option<String>,
    /// Whether its own client's messages are left out.
    pub no_local: bool,
    /// Whether several links may read it.
    pub is_shared: bool,
}

impl<'a> Intent<'a> {
    pub(crate) fn of(attach: &Attach<'a>) -> Result<Self> {
        if attach.is_receiver {
            return match &attach.source {
                Some(source) => Reading::of(attach, source).map(Self::Receive),
                None => SubscriptionName::of(attach, attach.desired_capabilities, true)
                    .map(Self::Recall),
            };
        }
        let target = match attach.target.descriptor {
            Some(Coordinator::CODE) => return Ok(Self::Coordinate),
            None if attach.target.is_null() => Target::default(),
            _ => Target::read(attach.target)?,
        };
        let says_topic = says_topic(target.capabilities);
        Ok(match target.dynamic {
            Some(true) => Self::Create(if says_topic {
                Temporary::Topic
            } else {
                Temporary::Queue
            }),
            _ => Self::Send(
                target
                    .address
                    .filter(|it| !it.is_empty())
                    .map(|it| Address::parse(it, says_topic)),
            ),
        })
    }

    pub(crate) fn is_presettled(&self) -> bool {
        matches!(self, Self::Receive(reading) if reading.is_presettled)
    }
}

impl<'a> Reading<'a> {
    fn of(attach: &Attach<'a>, source: &Source<'a>) -> Result<Self> {
        let address = match (source.dynamic, source.address) {
            (Some(true), _) => None,
            (_, Some(text)) => Some(match text.strip_prefix("dsub://") {
                Some(subscription) => Address::Topic(subscription),
                None => Address::parse(text, says_topic(source.capabilities)),
            }),
            (_, None) => {
                return Err(Fault::new(
                    INVALID_FIELD,
                    "a source needs an address, such as queue://NAME or topic://FILTER",
                ));
            }
        };
        // A temporary queue's address is a topic only to its senders.
        let address = address.map(|address| match address {
            Address::Topic(text) if Temporary::of(text) == Some(Temporary::Queue) => {
                Address::Queue(text)
            }
            other => other,
        });
        let is_topic = matches!(address, Some(Address::Topic(_)));
        let is_durable =
            source.durable > Some(0) || source.address.is_some_and(|it| it.starts_with("dsub://"));
        // JMS asks for copies of a topic's messages too.
        let browses = !is_topic && source.distribution_mode == Some(Symbol("copy"));
        let mut reading = Self {
            address,
            selector: None,
            no_local: false,
            browses,
            is_presettled: browses || attach.snd_settle_mode == Some(SETTLED),
            name: (is_topic && (is_durable || source.capabilities.includes("shared")))
                .then(|| SubscriptionName::of(attach, source.capabilities, is_durable))
                .transpose()?,
        };
        for entry in source.filter.entries()? {
            reading.add_filter(entry?, is_topic)?;
        }
        match address {
            Some(Address::Topic(text))
                if text.trim_start_matches("#noexport/").starts_with("#share/")
                    && (reading.name.is_some() || reading.no_local) =>
            {
                Err(Fault::new(
                    NOT_ALLOWED,
                    "`#share/` cannot be durable, no-local or shared by name; leave it out, and give the source the capability `shared`",
                ))
            }
            _ => Ok(reading),
        }
    }

    /// Clients choose their own keys, so a filter is known by its descriptor. Ignoring one would
    /// deliver what its client does not want.
    fn add_filter(&mut self, (key, filter): (Value<'a>, Value<'a>), is_topic: bool) -> Result<()> {
        match (filter.descriptor, filter.text()) {
            (Some(SELECTOR_FILTER), Some(selector)) if self.selector.is_none() => {
                self.selector = Some(selector)
            }
            (Some(NO_LOCAL_FILTER), _) => self.no_local = is_topic,
            _ if filter.is_null() => {}
            _ => {
                let key = key.text().unwrap_or_default();
                return Err(Fault::new(
                    NOT_IMPLEMENTED,
                    format_args!(
                        "only one JMS selector and no-local can filter a source, and not {key:?}"
                    ),
                ));
            }
        }
        Ok(())
    }
}

impl<'a> SubscriptionName<'a> {
    fn of(attach: &Attach<'a>, capabilities: Value<'a>, is_durable: bool) -> Result<Self> {
        let is_shared = capabilities.includes("shared");
        // JMS keeps `|` out of subscription names, and tells a connection's links apart by it.
        let name = attach
            .name
            .split_once('|')
            .filter(|_| is_shared)
            .map_or(attach.name, |it| it.0);
        if name.len() > MAX_NAME_BYTES || forbidden_character(name).is_some() {
            let why = format_args!(
                "a subscription's name has at most {MAX_NAME_BYTES} bytes, and no control characters"
            );
            return Err(Fault::new(INVALID_FIELD, why));
        }
        Ok(Self {
            name,
            is_global: is_shared && capabilities.includes("global"),
            is_shared,
            is_durable,
        })
    }
}

fn says_topic(capabilities: Value<'_>) -> bool {
    capabilities.includes("topic") || capabilities.includes("temporary-topic")
}

/// The broker's side of an attach.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reply<'a> {
    /// The address of a node that has been made.
    pub made: Option<&'a str>,
    pub recalled: Option<&'a Recalled>,
    /// If so, a detach must follow.
    pub is_refusal: bool,
    pub is_presettled: bool,
    pub max_message_size: usize,
}

struct Described<T>(u64, T);

impl<T: Encode> Encode for Described<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        describe(self.0, out);
        self.1.encode(out);
    }
}

impl Reply<'_> {
    /// The broker uses the client's numbers for channels and handles.
    pub fn write(&self, channel: u16, asked: &Attach<'_>, out: &mut Vec<u8>) {
        let shared_subscriptions = Built::of(&Symbols(&["SHARED-SUBS"]));
        let mut reply = Attach {
            name: asked.name,
            handle: asked.handle,
            is_receiver: !asked.is_receiver,
            snd_settle_mode: if self.is_presettled {
                Some(SETTLED)
            } else {
                asked.snd_settle_mode
            },
            rcv_settle_mode: asked.rcv_settle_mode.filter(|_| asked.is_receiver),
            source: asked.source,
            target: asked.target,
            initial_delivery_count: asked.is_receiver.then_some(0),
            max_message_size: (!asked.is_receiver).then_some(self.max_message_size as u64),
            offered_capabilities: Some(shared_subscriptions.value())
                .filter(|_| asked.desired_capabilities.includes("SHARED-SUBS"))
                .unwrap_or_default(),
            ..Attach::default()
        };
        let built;
        match (asked.is_receiver, self.is_refusal) {
            (true, true) => reply.source = None,
            (false, true) => reply.target = Value::NULL,
            (true, false) => {
                built = self.source(asked.source);
                reply.source = Source::read(built.value()).ok();
            }
            (false, false) => {
                built = self.target(asked.target);
                reply.target = built.value();
            }
        }
        frame::write(channel, &reply, out);
    }

    fn source(&self, asked: Option<Source<'_>>) -> Built {
        let failed = Built::of(&Modified {
            delivery_failed: Some(true),
            undeliverable_here: None,
        });
        let mut source = Source {
            default_outcome: failed.value(),
            ..asked.unwrap_or_default()
        };
        source.address = self.made.or(source.address);
        let Some(recalled) = self.recalled else {
            return Built::of(&source);
        };
        let filter = Built::map(|map| {
            if let Some(selector) = &recalled.selector {
                map.entry(
                    &Symbol("jms-selector"),
                    &Described(SELECTOR_FILTER, &**selector),
                );
            }
            if recalled.no_local {
                map.entry(
                    &Symbol("no-local"),
                    &Described(NO_LOCAL_FILTER, "NoLocalFilter{}"),
                );
            }
        });
        let capabilities = Built::of(&Symbols(
            &["topic", "shared"][..1 + usize::from(recalled.is_shared)],
        ));
        Built::of(&Source {
            address: Some(&format!("topic://{}", recalled.subscription)),
            durable: Some(2),
            expiry_policy: Some(Symbol("never")),
            filter: filter.value(),
            capabilities: capabilities.value(),
            ..source
        })
    }

    fn target(&self, asked: Value<'_>) -> Built {
        if asked.descriptor == Some(Coordinator::CODE) {
            let capabilities = [
                "amqp:local-transactions",
                "amqp:multi-txns-per-ssn",
                "amqp:multi-ssns-per-txn",
            ];
            return Built::of(&Coordinator {
                capabilities: Built::of(&Symbols(&capabilities)).value(),
            });
        }
        let target = Target::read(asked).unwrap_or_default();
        Built::of(&Target {
            address: self.made.or(target.address),
            ..target
        })
    }
}
