//! The user properties by which topicmesh carries what MQTT has no field for.

// On a PUBLISH to the broker.
pub const PRIORITY: &str = "topicmesh-priority";
pub const PARTITION_KEY: &str = "topicmesh-partition-key";
pub const DELAY: &str = "topicmesh-delay";
pub const MESSAGE_ID: &str = "topicmesh-message-id";

// On a PUBLISH from the broker.
pub const DELIVERY_COUNT: &str = "topicmesh-delivery-count";
pub const DEAD_REASON: &str = "topicmesh-dead-reason";
pub const DEAD_QUEUE: &str = "topicmesh-dead-queue";

// On a SUBSCRIBE.
pub const SELECTOR: &str = "topicmesh-selector";
pub const TEMPORARY: &str = "topicmesh-temporary";
