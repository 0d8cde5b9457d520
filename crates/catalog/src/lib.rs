//! One VPN's event catalog, compiled: which event a topic is, and which topic an event has.
//!
//! There is no I/O here. The broker uses it at admission, and the `catalog` commands on files.

mod catalog;
mod declarations;
mod definition;
mod domains;
mod field;
mod flaw;
mod glance;
mod judgement;
mod naming;
mod occurrence;
mod pattern;
mod payload;
mod reference;
mod supply;
mod tree;

pub use catalog::{Catalog, Interest};
pub use declarations::Declarations;
pub use definition::{Definition, Slot, part_at};
pub use field::{Field, is_of_kind};
pub use flaw::Flaw;
pub use judgement::{Breach, Judgement, Publisher};
pub use naming::{Named, Unresolved, check_subscription, topics_of};
pub use occurrence::Occurrence;
pub use reference::Reference;
pub use topicmesh_topic::EVENT_PREFIX;
