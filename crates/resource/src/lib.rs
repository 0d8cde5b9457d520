//! The objects that a configuration file, `topicmesh apply` and `/api/v1` share, and the rules by
//! which a broker's resources change. There is no I/O here.
//!
//! ```
//! use topicmesh_resource::{Existing, Manner, Resources, plan};
//!
//! let wanted: Resources = serde_json::from_str(r#"{"queue": [{"name": "audit"}]}"#)?;
//! let plan = plan(&Existing::default(), &wanted, Manner::default())?;
//! assert_eq!(plan.changes[0].to_string(), r#"create queue "audit""#);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod account;
mod acl;
mod cache;
mod catalog;
mod change;
mod cluster;
mod definitions;
mod explanation;
pub mod filters;
mod group;
mod invalid;
mod issuer;
mod location;
mod name;
mod plan;
mod policy;
mod quantity;
mod queue;
mod replay;
mod resources;
mod spelling;
mod subscription;
mod template;
mod trace;
mod user;
mod view;
mod vpn;
mod webhook;

pub use acl::{Acl, Network, Rule, Stance};
pub use cache::Cache;
pub use catalog::{
    Application, Domain, Enforcement, Event, EventState, Layout, LevelKind, LevelType, Part,
    Pattern, Piece, Preset, Root, SchemaFormat, Supply, TopicTemplate, Version, Waivers,
};
pub use change::{Action, Change, ResourceKind};
pub use cluster::{
    ClusterStatus, MAX_MEMBERS, MemberAddress, MemberName, MemberRole, MemberStatus, NewMember,
};
pub use definitions::{Declared, Definitions, Source};
pub use explanation::{Explanation, Receiver, ReceiverKind};
pub use group::{CertificatePattern, Group};
pub use invalid::Invalid;
pub use issuer::Issuer;
pub use location::{Location, Unfillable};
pub use name::{DEAD_MESSAGE_QUEUE, DEFAULT_VPN, check_queue_name};
pub use plan::{Existing, ExistingQueue, Manner, Plan, check_deletion, plan};
pub use policy::Policy;
pub use quantity::{Size, Span};
pub use queue::{Access, MAX_PARTITIONS, OnFull, Permission, Queue};
pub use replay::{Replay, Since};
pub use resources::{Resource, Resources};
pub use subscription::{QueueSubscription, UserSubscription};
pub use template::{Template, Variable};
pub use trace::{Trace, TracedEvent};
pub use user::{LONGEST_CONFLATION, Login, Password, Role, Terms, User};
pub use view::{
    Applied, DeadLetter, Page, Problem, Purged, QueueKind, QueueStatus, QueuedMessage, Redriven,
    Replayed, StoredMessage, Uncached,
};
pub use vpn::Vpn;
pub use webhook::{Method, Webhook};
