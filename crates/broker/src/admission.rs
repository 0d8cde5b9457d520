//! What may enter the broker. Every message passes [`admit`], whichever route brings it.

use std::fmt;
use std::sync::Arc;

use bumpalo::Bump;
use topicmesh_access::{Reach, Rights};
use topicmesh_catalog::{Breach, Catalog, Judgement, Publisher, Reference, Unresolved, topics_of};
use topicmesh_message::{MAX_PROPERTIES, Message, Origin, Property, VpnId};
use topicmesh_resource::{DEAD_MESSAGE_QUEUE, Enforcement, Role};
use topicmesh_topic::{Filter, MQTT_QUEUE_PREFIX, Subscription, Topic};

use crate::clearance::is_notice;
use crate::client::Client;
use crate::events::Subject;
use crate::node::Node;
use crate::refusal::{Refusal, VIOLATION};
use crate::settings::Settings;

/// Decides whether a client's message may enter the broker. One that names an event is given its
/// topic first, and every event is marked as one. What the catalog only warns of is returned.
#[inline]
pub fn admit<'a>(
    message: &mut Message<'a>,
    publisher: &Rights,
    settings: &Settings,
    arena: &'a Bump,
) -> Result<Option<Box<Breach>>, Refusal> {
    let (bytes, limit) = (message.payload.len(), settings.limits.max_message_size);
    if bytes > limit {
        return Err(Refusal::MessageTooLarge { bytes, limit });
    }
    // MQTT cannot express more than these limits.
    if !matches!(message.origin, Origin::Mqtt(_))
        && (message.properties.len() > MAX_PROPERTIES
            || !message.properties.iter().all(Property::is_portable))
    {
        return Err(Refusal::Properties);
    }
    let reference = Some(message.topic).filter(|it| it.is_reserved());
    let judgement = match reference.and_then(|it| Reference::of(it.as_str())) {
        Some(reference) => address(&reference?, message, publisher, arena)?,
        None => {
            admit_topic(message.topic, publisher)?;
            let Some(catalog) = publisher.catalog() else {
                return Ok(None);
            };
            catalog.judge(message, publisher.publisher())
        }
    };
    if let Some(layout) = judgement.layout {
        let own = message.properties;
        let mark = Property::Event(layout);
        message.properties =
            arena.alloc_slice_fill_with(own.len() + 1, |at| own.get(at).copied().unwrap_or(mark));
    }
    match judgement.breach {
        Some(breach) if breach.enforcement == Enforcement::Reject => {
            let why = describe(&breach, message.topic, publisher).into();
            Err(if breach.is_in_payload {
                Refusal::OffSchema(why)
            } else {
                Refusal::OffCatalog(why)
            })
        }
        warning => Ok(warning),
    }
}

fn address<'a>(
    reference: &Reference<'a>,
    message: &mut Message<'a>,
    publisher: &Rights,
    arena: &'a Bump,
) -> Result<Judgement, Refusal> {
    let catalog = publisher
        .catalog()
        .ok_or_else(|| Unresolved::unknown(reference))?;
    let judgement = catalog.address(reference, message, publisher.publisher(), arena)?;
    if let Origin::Mqtt(session) = message.origin {
        message.origin = Origin::Renamed(session);
    }
    admit_topic(message.topic, publisher).map(|()| judgement)
}

#[cold]
fn describe(breach: &Breach, topic: Topic<'_>, publisher: &Rights) -> String {
    let diagnosis = || Some(publisher.catalog()?.diagnose(topic));
    breach.reason.clone().or_else(diagnosis).unwrap_or_default()
}

impl Node {
    /// A VPN's catalog, which is never older than any client's rights.
    pub fn catalog(&self, vpn: VpnId) -> Option<Arc<Catalog>> {
        self.logins.directory().vpn(vpn)?.catalog.clone()
    }

    /// Whether a filter, which may name an event, attracts a message.
    pub fn attracts(&self, filter: &Filter<'_>, message: &Message<'_>) -> bool {
        let catalog = filter.is_by_name().then(|| self.catalog(message.vpn));
        Catalog::attracts(catalog.flatten().as_deref(), filter, message)
    }

    /// Reports a message that was let in although it breaks the catalog.
    #[cold]
    pub fn report_breach(&self, breach: &Breach, topic: Topic<'_>, publisher: &Rights) {
        let Publisher { user, client_id } = publisher.publisher();
        let detail = fmt::from_fn(|f| {
            let who = client_id.or(user).unwrap_or("an anonymous caller");
            write!(
                f,
                "a message from {who} was let in: {}",
                describe(breach, topic, publisher)
            )
        });
        self.report(VIOLATION, 1, Subject::Vpn(publisher.vpn().id), &detail);
    }
}

/// Decides on where a link's messages are all to go.
pub fn admit_target(topic: Topic<'_>, publisher: &Rights) -> Result<(), Refusal> {
    let Some(reference) = Reference::of(topic.as_str()).transpose()? else {
        return admit_topic(topic, publisher);
    };
    let catalog = publisher
        .catalog()
        .ok_or_else(|| Unresolved::unknown(&reference))?;
    Ok(catalog.find(&reference).map(drop)?)
}

/// The part of [`admit`] that holds for every message on a topic.
#[inline]
pub fn admit_topic(topic: Topic<'_>, publisher: &Rights) -> Result<(), Refusal> {
    if topic.is_reserved() {
        admit_reserved(topic)?;
    }
    publisher
        .admit_publish(topic)
        .map_err(Refusal::PublishBarred)
}

fn admit_reserved(topic: Topic<'_>) -> Result<(), Refusal> {
    match topic.first_level() {
        // The broker speaks on the first two. The rest are syntax, which no topic may imitate.
        first @ ("#LOG" | "$SYS" | "$LOG" | "$P2P" | "$share" | "$native" | "$noexport"
        | "$event" | "#share" | "#noexport") => Err(Refusal::ReservedTopic(first.into())),
        "$queue" if topic.as_str().starts_with(MQTT_QUEUE_PREFIX) => {
            Err(Refusal::ReservedTopic(MQTT_QUEUE_PREFIX.into()))
        }
        _ if topic.queue_name().is_some_and(names_dead_message_queue) => {
            Err(Refusal::DeadMessageQueue)
        }
        _ => Ok(()),
    }
}

/// MQTT clients write its `#` as `%23`, since they refuse to send one inside a level.
pub fn names_dead_message_queue(name: &str) -> bool {
    name == DEAD_MESSAGE_QUEUE || name.strip_prefix("%23") == DEAD_MESSAGE_QUEUE.strip_prefix('#')
}

/// Decides whether `client` may subscribe, and has delivery withhold what it may not receive.
#[inline]
pub fn admit_subscription(
    subscription: &Subscription<'_>,
    client: &Client,
    rights: &Rights,
    settings: &Settings,
) -> Result<Reach, Refusal> {
    let filter = &subscription.filter;
    if filter.is_reserved() && filter.overlaps(&space("$P2P/#")) {
        let inbox = client.inbox.topic(&settings.node_name) + "/#";
        return space(&inbox)
            .contains(filter)
            .then_some(Reach::Whole)
            .ok_or(Refusal::ForeignInbox);
    }
    if is_notice(filter.as_str()) {
        return Ok(Reach::Whole);
    }
    let reach = admit_filter(subscription, rights)?;
    if filter.is_by_name() {
        client.clearance.begin_labelling();
    } else if reach == Reach::Part {
        client.clearance.begin_screening();
    }
    Ok(reach)
}

/// Decides whether somebody may attract messages from outside its inbox, for itself or a queue.
#[inline]
pub fn admit_filter(subscription: &Subscription<'_>, rights: &Rights) -> Result<Reach, Refusal> {
    let filter = &subscription.filter;
    if filter.is_reserved() {
        if filter.is_by_name() {
            let filter = topics_of(filter, rights.catalog())?;
            // A later template may have topics that the rules bar.
            return admit_filter(
                &Subscription {
                    filter,
                    ..*subscription
                },
                rights,
            )
            .map(|_| Reach::Part);
        }
        if filter.overlaps(&space("$LOG/#")) && rights.role() < Role::Monitor {
            return Err(Refusal::NotMonitor);
        }
    }
    rights
        .admit_subscription(subscription)
        .map_err(Refusal::SubscriptionBarred)
}

fn space(text: &str) -> Filter<'_> {
    Filter::mqtt(text).expect("a node name is one literal level")
}
