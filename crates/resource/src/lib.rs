//! The objects that a configuration file, `topicmesh apply` and `/api/v1` share, and the rules by
//! which a broker's resources change. There is no I/O here.
//!
//! ```
//! use topicmesh_resource::{Existing, Resources, Source, plan};
//!
//! let wanted: Resources = serde_json::from_str(r#"{"queue": [{"name": "audit"}]}"#)?;
//! let plan = plan(&Existing::default(), &wanted, Source::Api, false)?;
//! assert_eq!(plan.changes[0].to_string(), r#"create queue "audit""#);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod change;
mod invalid;
mod name;
mod plan;
mod policy;
mod quantity;
mod queue;
mod resources;
mod spelling;
mod subscription;
mod view;

pub use change::{Action, Change, ResourceKind};
pub use invalid::Invalid;
pub use name::{DEAD_MESSAGE_QUEUE, DEFAULT_VPN, check_queue_name};
pub use plan::{Existing, ExistingQueue, Plan, Source, check_deletion, plan};
pub use policy::Policy;
pub use quantity::{Size, Span};
pub use queue::{Access, MAX_PARTITIONS, OnFull, Permission, Queue};
pub use resources::Resources;
pub use subscription::QueueSubscription;
pub use view::{
    Applied, DeadLetter, Page, Problem, Purged, QueueKind, QueueStatus, QueuedMessage, Redriven,
};
