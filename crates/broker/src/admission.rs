//! What may enter the broker. Every message passes [`admit`], whichever route brings it.

use topicmesh_access::{Barred, Reach, Rights, Unwelcome};
use topicmesh_login::Denial;
use topicmesh_message::{MAX_PROPERTIES, MAX_PROPERTY_BYTES, Message, Origin, Property};
use topicmesh_resource::{DEAD_MESSAGE_QUEUE, Role};
use topicmesh_spool::{Refused, Unreplayable};
use topicmesh_topic::{Filter, Invalid, MQTT_QUEUE_PREFIX, Subscription, Topic};

use crate::clearance::is_notice;
use crate::client::{Client, MAX_NAME_BYTES};
use crate::settings::Settings;

/// Why a well-formed request was not carried out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Refusal {
    #[error(transparent)]
    Login(Denial),
    #[error(transparent)]
    Unwelcome(#[from] Unwelcome),
    #[error(
        "administering this broker needs a login, or its admin token as `Authorization: Bearer`"
    )]
    AnonymousAdministrator,
    #[error("the VPN has its `max_connections` of {0} already")]
    TooManyConnections(u32),
    #[error("the VPN's clients are publishing faster than its `max_publish_rate` of {0} a second")]
    TooFast(u32),
    #[error("the VPN has its `max_subscriptions` of {0} already")]
    VpnSubscriptions(u32),
    #[error(transparent)]
    PublishBarred(Barred),
    #[error(transparent)]
    SubscriptionBarred(Barred),
    #[error("this broker offers no enhanced authentication method")]
    AuthenticationMethod,
    #[error("the client id is longer than {MAX_NAME_BYTES} bytes")]
    LongClientId,
    #[error("the client's Maximum Packet Size has no room for the CONNACK")]
    TinyPacketLimit,
    #[error("a message of {bytes} bytes is over the limit of {limit}")]
    MessageTooLarge { bytes: usize, limit: usize },
    #[error(
        "a message may have {MAX_PROPERTIES} properties, with names and values of up to {MAX_PROPERTY_BYTES} bytes"
    )]
    Properties,
    #[error("a client id holds no control characters")]
    ControlInClientId,
    #[error("another connection has this client id")]
    ClientIdInUse,
    #[error("there is no durable subscription named {0}")]
    UnknownSubscription(String),
    #[error("the subscription {0} {1}")]
    SubscriptionInUse(String, &'static str),
    #[error(
        "this client may not browse queue {0}; give the queue `permission = \"browse\"`, or this user as `owner`"
    )]
    BrowsePermission(String),
    #[error("a message that the transaction settles is no longer this client's")]
    LostDelivery,
    #[error("clients may not publish on topics that start with {0}")]
    ReservedTopic(String),
    #[error("only the broker puts messages on {DEAD_MESSAGE_QUEUE}; send to another queue")]
    DeadMessageQueue,
    #[error("there is no queue named {0}")]
    UnknownQueue(String),
    #[error("a client may subscribe within its own inbox, but to no other network topic")]
    ForeignInbox,
    #[error("reading broker events needs the monitor role")]
    NotMonitor,
    #[error("invalid filter: {0}")]
    Filter(Invalid),
    #[error("a client may have at most {0} subscriptions")]
    TooManySubscriptions(usize),
    #[error(transparent)]
    Spool(#[from] Refused),
    #[error(
        "this client may not consume queue {0}; give the queue `permission = \"consume\"`, or this user as `owner`"
    )]
    QueuePermission(String),
    #[error("{0}")]
    QueueName(String),
    #[error("a queue's messages must be acknowledged, so subscribe at QoS 1")]
    ConsumerQos,
    #[error(transparent)]
    Selector(topicmesh_selector::Error),
    #[error("a partitioned queue takes no selector, which would hold up its partitions")]
    PartitionedSelector,
    #[error("a subscription cannot have both a selector and No Local")]
    NoLocalWithSelector,
    #[error("this broker has no event catalog, so `$event/` names nothing")]
    NoCatalog,
    #[error(transparent)]
    Unreplayable(#[from] Unreplayable),
    #[error(transparent)]
    ReplayStart(topicmesh_resource::Invalid),
    #[error(
        "only a plain subscription of a clean session can replay; for anything else, replay into \
         a queue"
    )]
    ReplayTarget,
}

impl Refusal {
    /// The name that it is counted and announced under.
    pub fn cause(&self) -> &'static str {
        match self {
            Self::Login(Denial::Wrong | Denial::BadToken(_)) => "LOGIN_FAILED",
            Self::Login(_) => "LOGIN_POSTPONED",
            Self::TooManyConnections(_)
            | Self::TooFast(_)
            | Self::VpnSubscriptions(_)
            | Self::Spool(Refused::VpnFull(_)) => "QUOTA_EXCEEDED",
            Self::Unwelcome(_)
            | Self::AnonymousAdministrator
            | Self::AuthenticationMethod
            | Self::LongClientId
            | Self::ControlInClientId
            | Self::ClientIdInUse
            | Self::TinyPacketLimit => "CONNECT_REFUSED",
            Self::MessageTooLarge { .. } | Self::Properties => "MESSAGE_TOO_LARGE",
            Self::LostDelivery => "TRANSACTION_FAILED",
            Self::PublishBarred(_) | Self::ReservedTopic(_) | Self::DeadMessageQueue => {
                "PUBLISH_DENIED"
            }
            Self::UnknownQueue(_) => "UNKNOWN_QUEUE",
            Self::SubscriptionBarred(_)
            | Self::ForeignInbox
            | Self::NotMonitor
            | Self::BrowsePermission(_)
            | Self::QueuePermission(_) => "SUBSCRIBE_DENIED",
            Self::Filter(_) | Self::TooManySubscriptions(_) => "SUBSCRIPTION_LIMIT",
            Self::Spool(Refused::DiskFull) => "DISK_FULL",
            Self::Spool(Refused::CacheFull(_)) => "CACHE_FULL",
            Self::Spool(_) => "QUEUE_REFUSED",
            Self::QueueName(_)
            | Self::ConsumerQos
            | Self::UnknownSubscription(_)
            | Self::SubscriptionInUse(..)
            | Self::Selector(_)
            | Self::PartitionedSelector
            | Self::NoLocalWithSelector => "SUBSCRIPTION_INVALID",
            Self::Unreplayable(_) | Self::ReplayStart(_) | Self::ReplayTarget => "REPLAY_REFUSED",
            Self::NoCatalog => "NOT_SUPPORTED",
        }
    }
}

/// Decides whether a client's message may enter the broker.
#[inline]
pub fn admit(
    message: &Message<'_>,
    publisher: &Rights,
    settings: &Settings,
) -> Result<(), Refusal> {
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
    admit_topic(message.topic, publisher)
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
        | "#share" | "#noexport") => Err(Refusal::ReservedTopic(first.into())),
        "$queue" if topic.as_str().starts_with(MQTT_QUEUE_PREFIX) => {
            Err(Refusal::ReservedTopic(MQTT_QUEUE_PREFIX.into()))
        }
        "$event" => Err(Refusal::NoCatalog),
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
    if reach == Reach::Part {
        client.clearance.begin_screening();
    }
    Ok(reach)
}

/// Decides whether somebody may attract messages from outside its inbox, for itself or a queue.
#[inline]
pub fn admit_filter(subscription: &Subscription<'_>, rights: &Rights) -> Result<Reach, Refusal> {
    let filter = &subscription.filter;
    if filter.is_reserved() {
        if filter.as_str().starts_with("$event/") {
            return Err(Refusal::NoCatalog);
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
