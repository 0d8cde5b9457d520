//! Topics, the filters that match them, and an index of many filters.
//!
//! ```
//! use topicmesh_topic::{Filter, Topic};
//!
//! let ottawa = Filter::native("orders/*/placed/v1/ottawa/>")?;
//! assert!(ottawa.matches(Topic::new("orders/beer/placed/v1/ottawa/1234")?));
//! assert!(Filter::mqtt("orders/#")?.contains(&ottawa));
//! # Ok::<(), topicmesh_topic::Invalid>(())
//! ```

pub mod algebra;
mod filter;
mod index;
mod subscription;
mod text;
mod topic;

pub use filter::{Filter, Level, Syntax};
pub use index::{Index, Walk};
pub use subscription::Subscription;
pub use text::{
    EVENT_PREFIX, Invalid, MAX_BYTES, MAX_LEVELS, MQTT_QUEUE_PREFIX, QUEUE_PREFIX, escape_level,
    forbidden_character, has_mqtt_wildcard, is_reserved,
};
pub use topic::Topic;
