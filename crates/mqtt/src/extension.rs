//! The user properties that carry what MQTT has no property for.

use std::time::Duration;

use topicmesh_message::{MAX_PRIORITY, Property};

use crate::error::Violation;

/// On PUBLISH: from 0 to 9. Queues deliver higher priorities first.
pub const PRIORITY: &str = "topicmesh-priority";
/// On PUBLISH: messages with the same key stay in order on a partitioned queue.
pub const PARTITION_KEY: &str = "topicmesh-partition-key";
/// On PUBLISH: for how many milliseconds queues hold the message back.
pub const DELAY: &str = "topicmesh-delay";
/// On PUBLISH: a retry with the same topic and id is stored once.
pub const MESSAGE_ID: &str = "topicmesh-message-id";
/// On PUBLISH: the application's name for the message, which AMQP and HTTP call its id.
pub const LABEL: &str = "topicmesh-label";
/// On PUBLISH: when the message was made, in milliseconds since the Unix epoch.
pub const TIMESTAMP: &str = "topicmesh-timestamp";
/// On PUBLISH: AMQP's subject, and `JMSType`.
pub const SUBJECT: &str = "topicmesh-subject";
/// On PUBLISH: how the payload is compressed.
pub const CONTENT_ENCODING: &str = "topicmesh-content-encoding";
/// On a delivery to a client that has subscribed by name: which event it is.
pub const EVENT: &str = topicmesh_message::EVENT_PROPERTY;
/// On a delivery after the first: which one it is.
pub const DELIVERY_COUNT: &str = "topicmesh-delivery-count";
/// On a delivery from a dead message queue: why the message is there.
pub const DEAD_REASON: &str = "topicmesh-dead-reason";
/// On a delivery from a dead message queue: which queue the message came from.
pub const DEAD_QUEUE: &str = "topicmesh-dead-queue";
/// On a replayed delivery: its number in the log.
pub const POSITION: &str = "topicmesh-position";
/// On SUBSCRIBE: replay its filters first, from `start`, a time, an age, or after a position.
pub const REPLAY: &str = "topicmesh-replay";
/// On SUBSCRIBE: a JMS selector for each of its filters.
pub const SELECTOR: &str = "topicmesh-selector";
/// On SUBSCRIBE: `true` creates each queue that it names, to last as long as the connection.
pub const TEMPORARY: &str = "topicmesh-temporary";
/// On SUBSCRIBE: the least time between two deliveries of a topic, of which only the newest is sent.
pub const CONFLATE: &str = "topicmesh-conflate";
/// On SUBSCRIBE: how many more messages each queue that it names may deliver.
pub const CREDIT: &str = "topicmesh-credit";

/// Subscribing to this brings a message at the end of each snapshot and replay, with its filter.
pub const CAUGHT_UP: &str = "$SYS/client/caught-up";

/// What a publisher's user property means. Those that only a queue may set mean nothing, so that a
/// consumer can publish a message again as it got it, and nobody can forge them.
pub(crate) fn read<'a>(name: &'a str, value: &'a str) -> Result<Option<Property<'a>>, Violation> {
    Ok(Some(match name {
        PRIORITY => {
            let priority = value
                .parse()
                .ok()
                .filter(|&priority| priority <= MAX_PRIORITY);
            Property::Priority(priority.ok_or(Violation::Property(
                "topicmesh-priority must be from 0 to 9",
            ))?)
        }
        DELAY => {
            let invalid =
                Violation::Property("topicmesh-delay must be a whole number of milliseconds");
            Property::Delay(Duration::from_millis(value.parse().map_err(|_| invalid)?))
        }
        PARTITION_KEY => Property::PartitionKey(value),
        MESSAGE_ID if value.is_empty() => {
            return Err(Violation::Property("topicmesh-message-id is empty"));
        }
        MESSAGE_ID => Property::MessageId(value),
        LABEL => Property::Label(value),
        SUBJECT => Property::Subject(value),
        CONTENT_ENCODING => Property::ContentEncoding(value),
        TIMESTAMP => {
            let invalid =
                Violation::Property("topicmesh-timestamp must be a whole number of milliseconds");
            Property::Timestamp(value.parse().map_err(|_| invalid)?)
        }
        _ if is_set_by_broker(name) => return Ok(None),
        _ => Property::User(name, value),
    }))
}

pub(crate) fn is_set_by_broker(name: &str) -> bool {
    matches!(
        name,
        DELIVERY_COUNT | DEAD_REASON | DEAD_QUEUE | POSITION | EVENT
    )
}
