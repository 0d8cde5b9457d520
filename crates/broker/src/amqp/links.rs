//! Attaching and detaching. Whatever involves a queue goes to the spool.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use topicmesh_amqp::{Address, Fault, Intent, LinkId, Reading, SubscriptionName, Temporary};
use topicmesh_selector::Selector;

use super::session::Session;
use crate::admission::admit_target;
use crate::ending::Ending;
use crate::events::Subject;
use crate::link::{Binding, EndpointName, LinkRequest, Notice, Wanted};
use crate::refusal::Refusal;
use crate::turn::Turn;

/// JMS shows this before an id that lacks `ID:`, so it gets into selectors, but is on no message.
const JMS_ID_MARK: &str = "'ID:AMQP_NO_PREFIX:";

/// Where the messages of a sending link go.
pub enum Sender {
    To(Box<str>),
    /// Wherever each of them says.
    Relay,
    Coordinator,
}

impl Session {
    pub(super) fn attach(
        &mut self,
        link: LinkId,
        intent: Result<Intent<'_>, Fault>,
        is_blocked: Arc<AtomicBool>,
        turn: &mut Turn<'_>,
    ) {
        let mut binding = Binding {
            link,
            wanted: Wanted::Target(None),
            creates: None,
            selector: None,
            is_presettled: false,
            is_blocked,
        };
        let notice = match intent
            .map_err(Ending::from)
            .and_then(|it| self.plan(it, &mut binding, turn))
        {
            Ok(None) => {
                return turn
                    .submission()
                    .ask_of_link(&self.client, LinkRequest::Attach(binding));
            }
            Ok(Some(notice)) => notice,
            Err(ending) => {
                let (cause, why) = (
                    ending.cause().unwrap_or("LINK_REFUSED"),
                    format_args!("link refused: {ending}"),
                );
                turn.node
                    .report(cause, 1, Subject::Client(&self.client), &why);
                Notice::Detached(link, Some(ending))
            }
        };
        turn.notify(&self.client, notice);
    }

    pub(super) fn detach(
        &mut self,
        link: LinkId,
        closes: bool,
        releases: bool,
        turn: &mut Turn<'_>,
    ) {
        if let Some(Sender::Coordinator) = self.senders.remove(&link) {
            self.roll_back_all(link, turn);
        }
        match self.client.spool.is_known.load(SeqCst) {
            true => turn.submission().ask_of_link(
                &self.client,
                LinkRequest::Detach {
                    link,
                    closes,
                    releases,
                },
            ),
            false => turn.notify(&self.client, Notice::Detached(link, None)),
        }
    }

    /// Returns the answer, or else fills in what to ask of the spool.
    fn plan(
        &mut self,
        intent: Intent<'_>,
        binding: &mut Binding,
        turn: &Turn<'_>,
    ) -> Result<Option<Notice>, Ending> {
        let (link, mut made) = (binding.link, None);
        let inbox = self
            .client
            .inbox
            .native_topic(&turn.node.settings.node_name);
        let new_address = |kind: Temporary| kind.address(&inbox, link);
        let sender = match intent {
            Intent::Recall(name) => {
                binding.wanted = Wanted::Existing(name.into());
                return Ok(None);
            }
            Intent::Receive(Reading {
                address: Some(Address::Queue(name)),
                ..
            }) if Temporary::of(name).is_some() && !name.starts_with(&inbox) => {
                return Err(Refusal::ForeignInbox.into());
            }
            Intent::Receive(reading) => {
                binding.creates = reading
                    .address
                    .is_none()
                    .then(|| new_address(Temporary::Queue));
                return plan_reading(reading, binding).map(|()| None);
            }
            Intent::Coordinate => Sender::Coordinator,
            Intent::Send(None) => Sender::Relay,
            Intent::Send(Some(address)) => {
                let topic = address.topic(turn.arena)?;
                admit_target(topic, &self.rights)?;
                binding.wanted = Wanted::Target(topic.queue_name().map(Into::into));
                Sender::To(topic.as_str().into())
            }
            Intent::Create(kind) => {
                let address = made.insert(new_address(kind));
                binding.creates = (kind == Temporary::Queue).then(|| address.clone());
                Sender::To(address.as_str().into())
            }
        };
        self.senders.insert(link, sender);
        let needs_spool =
            binding.creates.is_some() || matches!(binding.wanted, Wanted::Target(Some(_)));
        Ok((!needs_spool).then_some(Notice::Attached(link, made, None)))
    }
}

fn plan_reading(reading: Reading<'_>, binding: &mut Binding) -> Result<(), Ending> {
    let Reading {
        address,
        selector,
        no_local,
        browses,
        is_presettled,
        name,
    } = reading;
    let selector = selector
        .filter(|it| !it.trim().is_empty())
        .map(|it| Selector::parse(&it.replace(JMS_ID_MARK, "'")));
    (binding.selector, binding.is_presettled) = (
        selector.transpose().map_err(Refusal::Selector)?,
        is_presettled,
    );
    binding.wanted = match address {
        Some(Address::Topic(text)) => Wanted::Topics {
            subscription: text.into(),
            no_local,
            name: name.map(Into::into),
        },
        Some(Address::Queue(name)) => Wanted::Queue {
            name: name.into(),
            browses,
        },
        None => Wanted::Queue {
            name: binding.creates.clone().unwrap_or_default(),
            browses,
        },
    };
    Ok(())
}

impl From<SubscriptionName<'_>> for EndpointName {
    fn from(name: SubscriptionName<'_>) -> Self {
        let SubscriptionName {
            name,
            is_global,
            is_shared,
            is_durable,
        } = name;
        Self {
            name: name.into(),
            is_global,
            is_shared,
            is_durable,
        }
    }
}
