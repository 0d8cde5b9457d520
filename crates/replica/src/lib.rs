//! The spool's durable home: a Raft group whose log is the segment log, and checkpoints of the
//! state that the log builds.
//!
//! One thread owns a [`Store`] and its state. It executes commands, calls [`Store::commit`], and
//! calls [`Store::maintain`] in between. [`check`], [`repair`] and [`restore`] work on a directory
//! that no broker is using. In a cluster, a [`Member`] hands out the store when it is elected.

mod backup;
mod bodies;
mod checkpoint;
mod cluster;
mod compaction;
mod error;
mod field;
mod format;
mod journal;
mod options;
mod parts;
mod raft;
mod record;
mod recovery;
mod repair;
mod report;
mod snapshot;
mod space;
mod store;
mod upkeep;

pub use backup::{Backup, restore};
pub use cluster::{ChangeError, Charter, Duplex, Member, Network, Outlook, Reign, Tenure};
pub use error::StoreError;
pub use options::Options;
pub use repair::{check, detach, repair};
pub use report::{Fault, LostMessage, Report};
pub use store::Store;
