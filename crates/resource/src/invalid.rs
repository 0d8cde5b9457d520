use crate::ResourceKind;

/// Why resources, or a change to them, were refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Invalid {
    #[error("{name:?} cannot name a queue: {why}")]
    QueueName { name: String, why: &'static str },
    #[error("{text:?} cannot be a queue's subscription: {why}")]
    Subscription { text: String, why: String },
    #[error("{0:?} is not a positive size, such as \"64 MiB\"")]
    Size(String),
    #[error("{0:?} is not a time of up to 1000 years, such as \"30s\" or \"1h 30m\"")]
    Span(String),
    #[error("{text:?} cannot be used here: {why}")]
    Template { text: String, why: String },
    #[error("{0:?} is not an IP address or a network, such as \"10.0.0.0/8\"")]
    Network(String),
    #[error(
        "a replay cannot begin at {0:?}; give `start`, a time with its offset such as \
         2027-01-04T09:30:00Z, an age such as 15m, or the position to go on after"
    )]
    Since(String),
    #[error("{kind} {name:?}: {why}")]
    Resource {
        kind: ResourceKind,
        name: String,
        why: &'static str,
    },
    #[error("{0}")]
    Catalog(String),
    #[error("{kind} {name:?} is given twice; merge the two, or give each its own `name`")]
    Duplicate { kind: ResourceKind, name: String },
    #[error(
        "{kind} {name:?} is in the VPN {vpn:?}, which would not exist; declare it with [[vpn]]"
    )]
    MissingVpn {
        kind: ResourceKind,
        name: String,
        vpn: String,
    },
    #[error(
        "{kind} {name:?} refers to the {missing_kind} {missing:?}, which its VPN would not have; \
         declare that with `vpn = {vpn:?}`"
    )]
    Dangling {
        kind: ResourceKind,
        name: String,
        vpn: String,
        missing_kind: ResourceKind,
        missing: String,
    },
    #[error(
        "{kind} {name:?} is beyond an administrator who is confined to the VPN {scope:?}: it lacks \
         `vpn = {scope:?}`, its name is taken, or it has effects outside that VPN"
    )]
    OutOfScope {
        kind: ResourceKind,
        name: String,
        scope: String,
    },
    #[error(
        "queue {queue:?} has the dead message queue {missing:?}, which would not exist; declare \
         that queue too"
    )]
    MissingDeadMessageQueue { queue: String, missing: String },
    #[error(
        "dead message queues go round in a circle ({}); remove one `dead_message_queue`",
        .0.join(" -> ")
    )]
    CircularDeadMessageQueues(Vec<String>),
    #[error(
        "queue {queue:?} is not empty (messages: {depth}), so changing its `partitions` would \
         break their order; drain or purge it first"
    )]
    Repartition { queue: String, depth: u64 },
    #[error(
        "queue {queue:?} {} {user:?}; change or delete that {kind} first",
        if *.kind == ResourceKind::Queue { "is the dead message queue of" } else { "feeds the webhook" }
    )]
    InUse {
        queue: String,
        kind: ResourceKind,
        user: String,
    },
    #[error("queue \"#DEAD_MSG_QUEUE\" always exists; purge it instead")]
    Permanent,
}
