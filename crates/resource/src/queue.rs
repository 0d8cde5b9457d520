use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use topicmesh_selector::Selector;
use topicmesh_topic::Filter;
use utoipa::ToSchema;

use crate::spelling::{self, between};
use crate::subscription::is_private;
use crate::{
    DEAD_MESSAGE_QUEUE, Invalid, QueueSubscription, Resource, ResourceKind, Size, Span,
    UserSubscription, check_queue_name,
};

/// The most partitions that a queue can have.
pub const MAX_PARTITIONS: u16 = 1000;

/// A queue's settings. Only `name` is required.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Queue {
    /// Up to 200 characters, which may include `/`.
    #[schema(required = true)]
    pub name: String,
    /// The VPN that it belongs to.
    pub vpn: String,
    /// The topics that it attracts, and with a leading `!` those that it leaves out.
    #[schema(value_type = Vec<String>)]
    pub subscriptions: Vec<QueueSubscription>,
    /// Subscriptions that users added, each of which attracts only what its user may receive. They
    /// stay when a queue is declared without them, unless that is done with `prune`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub user_subscriptions: Vec<UserSubscription>,
    /// Only messages that this JMS selector selects are stored.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "selector")]
    #[schema(value_type = Option<String>, default = json!(null))]
    pub selector: Option<Selector>,
    /// How consumers share it.
    pub access: Access,
    /// How many partitions keep order by key, or 0. Implies non-exclusive access.
    #[schema(maximum = 1000)]
    pub partitions: u16,
    /// The user who may do everything with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// What everybody but the owner and administrators may do.
    pub permission: Permission,
    /// Whether it takes messages.
    pub ingress: bool,
    /// Whether it delivers messages.
    pub egress: bool,
    /// Whether it keeps only its newest message.
    pub last_value: bool,
    /// It is full at this size.
    pub max_size: Size,
    /// It is full at this many messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_messages: Option<u64>,
    /// What happens to a guaranteed message when it is full.
    pub on_full: OnFull,
    /// At this depth, messages with a priority below 4 are refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub low_priority_limit: Option<u64>,
    /// A message expires this long after it arrived, if not before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_ttl: Option<Span>,
    /// A message waits this long before its first delivery.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery_delay: Option<Span>,
    /// A message is dead when it has failed once more than this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_redeliveries: Option<u32>,
    /// The wait before the first redelivery. It doubles each time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redelivery_delay: Option<Span>,
    /// The longest wait before a redelivery.
    pub max_redelivery_delay: Span,
    /// Where dead and expired messages go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead_message_queue: Option<String>,
    /// How many messages each consumer may hold without settling them.
    pub max_unacknowledged: u32,
}

/// How consumers share a queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    /// The first consumer gets everything, and the next takes over when it leaves.
    #[default]
    Exclusive,
    /// Consumers take turns.
    NonExclusive,
}

/// What may be done with a queue. Each level includes those before it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Permission {
    /// Nothing but sending to it.
    #[default]
    None,
    /// Looking at messages.
    Browse,
    /// Taking messages.
    Consume,
    /// Changing its subscriptions.
    Modify,
    /// Deleting it.
    Delete,
}

/// What a full queue does with a guaranteed message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnFull {
    /// The publish is refused, and reaches nobody.
    #[default]
    Reject,
    /// Only this queue misses the message.
    Discard,
}

impl Queue {
    /// A queue with every default. The name is not checked.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            vpn: spelling::default_vpn(),
            subscriptions: Vec::new(),
            user_subscriptions: Vec::new(),
            selector: None,
            access: Access::default(),
            partitions: 0,
            owner: None,
            permission: Permission::default(),
            ingress: true,
            egress: true,
            last_value: false,
            max_size: Self::default_size(),
            max_messages: None,
            on_full: OnFull::default(),
            low_priority_limit: None,
            max_ttl: None,
            delivery_delay: None,
            max_redeliveries: None,
            redelivery_delay: None,
            max_redelivery_delay: Span(Duration::from_secs(60)),
            dead_message_queue: None,
            max_unacknowledged: 1000,
        }
    }

    /// The name of the queue that holds the messages of a cache or a replay log.
    pub fn name_for<T: Resource>(resource: &T) -> String {
        format!("#{}/{}", T::KIND, resource.name())
    }

    pub(crate) fn holding(resource: &impl Resource, topics: &[Filter<'static>]) -> Self {
        let attract = |filter: &Filter<'static>| QueueSubscription {
            filter: filter.clone(),
            is_exception: false,
        };
        Self {
            vpn: resource.vpn().into(),
            subscriptions: topics.iter().map(attract).collect(),
            ..Self::named(&Self::name_for(resource))
        }
    }

    pub(crate) fn default_size() -> Size {
        Size(5 * bytesize::GIB)
    }

    /// A VPN's [`DEAD_MESSAGE_QUEUE`], with every default.
    pub fn dead_message_queue(vpn: &str) -> Self {
        Self {
            vpn: vpn.into(),
            ..Self::named(DEAD_MESSAGE_QUEUE)
        }
    }

    /// Whether one consumer at a time gets all of its messages.
    pub fn is_exclusive(&self) -> bool {
        self.access == Access::Exclusive && self.partitions == 0
    }

    /// Its own subscriptions, and those that users added.
    pub fn all_subscriptions(&self) -> impl Iterator<Item = &QueueSubscription> {
        let added = self
            .user_subscriptions
            .iter()
            .map(|added| &added.subscription);
        self.subscriptions.iter().chain(added)
    }

    fn contradiction(&self) -> Option<&'static str> {
        let is_partitioned = self.partitions > 0;
        Some(
            if self.all_subscriptions().any(|it| is_private(&it.filter)) {
                "topics under `#P2P/` are private to one queue or client; remove that subscription"
            } else if is_partitioned && self.access == Access::Exclusive {
                "an exclusive queue has no partitions; remove `access` or `partitions`"
            } else if is_partitioned && self.last_value {
                "a last value queue holds one message; remove `last_value` or `partitions`"
            } else if self.max_ttl.is_some_and(|ttl| ttl.0.is_zero()) {
                "every message would expire at once; leave `max_ttl` out for no limit"
            } else if self.redelivery_delay > Some(self.max_redelivery_delay) {
                "`redelivery_delay` is longer than `max_redelivery_delay`; raise that, which is \"1m\" \
             by default"
            } else if self.name == DEAD_MESSAGE_QUEUE && self.dead_message_queue.is_some() {
                "it is the last resort, and cannot have a `dead_message_queue`"
            } else {
                return None;
            },
        )
    }
}

impl Default for Queue {
    /// Every default, and no name yet.
    fn default() -> Self {
        Self::named("")
    }
}

impl Resource for Queue {
    const KIND: ResourceKind = ResourceKind::Queue;

    fn name(&self) -> String {
        self.name.clone()
    }

    fn vpn(&self) -> &str {
        &self.vpn
    }

    /// The broker's own queues are exempt, so this is not part of reading one back.
    fn check(&self) -> Result<(), Invalid> {
        let mut names = [&self.name].into_iter().chain(&self.dead_message_queue);
        names.try_for_each(|name| check_queue_name(name))?;
        self.refuse(self.contradiction())
    }
}

fn selector<S: Serializer>(selector: &Option<Selector>, to: S) -> Result<S::Ok, S::Error> {
    selector.as_ref().map(Selector::to_string).serialize(to)
}

/// A queue as it is written, where the default of one setting can depend on another.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a queue's settings")]
struct Written {
    name: String,
    #[serde(default = "spelling::default_vpn", deserialize_with = "spelling::vpn")]
    vpn: String,
    #[serde(default)]
    subscriptions: Vec<QueueSubscription>,
    #[serde(default)]
    user_subscriptions: Vec<UserSubscription>,
    selector: Option<WrittenSelector>,
    access: Option<Access>,
    #[serde(default)]
    #[serde(deserialize_with = "between::<_, _, 0, { MAX_PARTITIONS as i64 }>")]
    partitions: u16,
    owner: Option<String>,
    #[serde(default)]
    permission: Permission,
    ingress: Option<bool>,
    egress: Option<bool>,
    #[serde(default)]
    last_value: bool,
    max_size: Option<Size>,
    #[serde(default, deserialize_with = "between::<_, _, 1, { i64::MAX }>")]
    max_messages: Option<u64>,
    #[serde(default)]
    on_full: OnFull,
    #[serde(default, deserialize_with = "between::<_, _, 0, { i64::MAX }>")]
    low_priority_limit: Option<u64>,
    max_ttl: Option<Span>,
    delivery_delay: Option<Span>,
    #[serde(default, deserialize_with = "between::<_, _, 0, { u32::MAX as i64 }>")]
    max_redeliveries: Option<u32>,
    redelivery_delay: Option<Span>,
    max_redelivery_delay: Option<Span>,
    dead_message_queue: Option<String>,
    #[serde(default, deserialize_with = "between::<_, _, 1, { u32::MAX as i64 }>")]
    max_unacknowledged: Option<u32>,
}

struct WrittenSelector(Selector);

impl<'de> Deserialize<'de> for WrittenSelector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        spelling::read(deserializer, "a selector", Selector::parse).map(Self)
    }
}

impl<'de> Deserialize<'de> for Queue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (written, default) = (Written::deserialize(deserializer)?, Self::default());
        Ok(Self {
            name: written.name,
            vpn: written.vpn,
            subscriptions: written.subscriptions,
            user_subscriptions: written.user_subscriptions,
            selector: written.selector.map(|selector| selector.0),
            access: written.access.unwrap_or(match written.partitions {
                0 => Access::Exclusive,
                _ => Access::NonExclusive,
            }),
            partitions: written.partitions,
            owner: written.owner,
            permission: written.permission,
            ingress: written.ingress.unwrap_or(default.ingress),
            egress: written.egress.unwrap_or(default.egress),
            last_value: written.last_value,
            max_size: written.max_size.unwrap_or(default.max_size),
            max_messages: written.max_messages,
            on_full: written.on_full,
            low_priority_limit: written.low_priority_limit,
            max_ttl: written.max_ttl,
            delivery_delay: written.delivery_delay,
            max_redeliveries: written.max_redeliveries,
            redelivery_delay: written.redelivery_delay,
            max_redelivery_delay: (written.max_redelivery_delay)
                .unwrap_or(default.max_redelivery_delay),
            dead_message_queue: written.dead_message_queue,
            max_unacknowledged: (written.max_unacknowledged).unwrap_or(default.max_unacknowledged),
        })
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
