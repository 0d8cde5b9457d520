//! Why the broker says no.

use topicmesh_access::{Barred, Unwelcome};
use topicmesh_catalog::Unresolved;
use topicmesh_login::Denial;
use topicmesh_message::{MAX_PROPERTIES, MAX_PROPERTY_BYTES};
use topicmesh_resource::DEAD_MESSAGE_QUEUE;
use topicmesh_spool::{Refused, Unreplayable};
use topicmesh_topic::Invalid;

use crate::client::MAX_NAME_BYTES;

pub const VIOLATION: &str = "CATALOG_VIOLATION";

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
    #[error(transparent)]
    Unresolved(#[from] Unresolved),
    #[error("only a subscription can name an event; give its topics here")]
    NameForTopics,
    #[error("{0}")]
    OffCatalog(Box<str>),
    #[error("{0}")]
    OffSchema(Box<str>),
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
            | Self::NameForTopics
            | Self::NoLocalWithSelector => "SUBSCRIPTION_INVALID",
            Self::Unreplayable(_) | Self::ReplayStart(_) | Self::ReplayTarget => "REPLAY_REFUSED",
            Self::Unresolved(_) | Self::OffCatalog(_) | Self::OffSchema(_) => VIOLATION,
        }
    }
}
