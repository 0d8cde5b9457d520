//! What may enter the broker. Every message passes [`admit`], whichever route brings it.

use topicmesh_message::{Message, Origin};
use topicmesh_resource::DEAD_MESSAGE_QUEUE;
use topicmesh_spool::Refused;
use topicmesh_topic::{Filter, Invalid, Topic};

use crate::client::{Client, MAX_NAME_BYTES};
use crate::settings::{Anonymous, Settings};

/// Why a well-formed request was not carried out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "anonymous access is off; to let clients in, start the broker with --allow-anonymous or \
         set `allow_anonymous = true` under [node]"
    )]
    Anonymous,
    #[error("this broker offers no enhanced authentication method")]
    AuthenticationMethod,
    #[error("the client id is longer than {MAX_NAME_BYTES} bytes")]
    LongClientId,
    #[error("the client's Maximum Packet Size has no room for the CONNACK")]
    TinyPacketLimit,
    #[error("a message of {bytes} bytes is over the limit of {limit}")]
    MessageTooLarge { bytes: usize, limit: usize },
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
    #[error("this client may not consume queue {0}; give the queue `permission = \"consume\"`")]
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
    #[error("this broker keeps no retained messages")]
    Retained,
}

impl Refusal {
    /// The name that it is counted and announced under.
    pub fn cause(&self) -> &'static str {
        match self {
            Self::Anonymous
            | Self::AuthenticationMethod
            | Self::LongClientId
            | Self::TinyPacketLimit => "CONNECT_REFUSED",
            Self::MessageTooLarge { .. } => "MESSAGE_TOO_LARGE",
            Self::ReservedTopic(_) | Self::DeadMessageQueue => "PUBLISH_DENIED",
            Self::UnknownQueue(_) => "UNKNOWN_QUEUE",
            Self::ForeignInbox | Self::NotMonitor | Self::QueuePermission(_) => "SUBSCRIBE_DENIED",
            Self::Filter(_) | Self::TooManySubscriptions(_) => "SUBSCRIPTION_LIMIT",
            Self::Spool(Refused::DiskFull) => "DISK_FULL",
            Self::Spool(_) => "QUEUE_REFUSED",
            Self::QueueName(_)
            | Self::ConsumerQos
            | Self::Selector(_)
            | Self::PartitionedSelector
            | Self::NoLocalWithSelector => "SUBSCRIPTION_INVALID",
            Self::NoCatalog | Self::Retained => "NOT_SUPPORTED",
        }
    }
}

/// Decides whether a message enters the broker.
#[inline]
pub fn admit(message: &Message<'_>, settings: &Settings) -> Result<(), Refusal> {
    if message.origin == Origin::Broker {
        return Ok(());
    }
    let (bytes, limit) = (message.payload.len(), settings.limits.max_message_size);
    if bytes > limit {
        return Err(Refusal::MessageTooLarge { bytes, limit });
    }
    match message.topic.is_reserved() {
        true => admit_reserved(message.topic),
        false => Ok(()),
    }
}

fn admit_reserved(topic: Topic<'_>) -> Result<(), Refusal> {
    match topic.first_level() {
        // The broker speaks on the first two. The rest are syntax, which no topic may imitate.
        first @ ("#LOG" | "$SYS" | "$LOG" | "$P2P" | "$share" | "$native" | "$noexport") => {
            Err(Refusal::ReservedTopic(first.into()))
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

/// Decides whether a client that has not logged in may connect, and then whether it is an administrator.
pub fn admit_anonymous(settings: &Settings) -> Result<bool, Refusal> {
    match settings.anonymous {
        Anonymous::Everything => Ok(true),
        Anonymous::Messaging => Ok(false),
        Anonymous::Nothing => Err(Refusal::Anonymous),
    }
}

/// Decides whether `client` may subscribe to `filter`.
pub fn admit_subscription(
    filter: &Filter<'_>,
    client: &Client,
    settings: &Settings,
) -> Result<(), Refusal> {
    if !filter.is_reserved() {
        return Ok(());
    }
    if filter.as_str().starts_with("$event/") {
        return Err(Refusal::NoCatalog);
    }
    let inbox = client.inbox.topic(&settings.node_name) + "/#";
    let space = |text| Filter::mqtt(text).expect("a node name is one literal level");
    if filter.overlaps(&space("$P2P/#")) && !space(&inbox).contains(filter) {
        return Err(Refusal::ForeignInbox);
    }
    if filter.overlaps(&space("$LOG/#")) && !client.is_admin {
        return Err(Refusal::NotMonitor);
    }
    Ok(())
}
