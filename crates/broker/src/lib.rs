//! The broker: shards that read connections, and the path from a publisher to its subscribers.
//!
//! A message passes through these modules, in this order:
//!
//! | Module | What happens there |
//! |---|---|
//! | `shard`, `connection`, `inlet` | Its bytes are read into the shard's buffer |
//! | `protocol`, `mqtt`, `amqp` | They are decoded in place |
//! | `turn`, `admission` | It is admitted, and joins the turn's batch |
//! | `routing` | Subscriptions attract it into a parcel for each subscriber |
//! | `guaranteed` | If a queue attracts it, it is stored first, and goes on from the spool's thread |
//! | `delivery`, `conflation`, `transfer` | Each parcel is encoded, less what a newer value may yet replace |
//! | `outlet` | And written, or held for a subscriber that is behind |
//!
//! HTTP has no connection on a shard. It enters by [`Admin::publish`], and leaves by a [`Guest`].

mod admission;
mod amqp;
mod broadcast;
mod broker;
mod clearance;
mod client;
mod conflation;
mod connection;
mod delivery;
mod encoder;
mod ending;
mod events;
mod guaranteed;
mod guest;
mod handshake;
mod inlet;
mod link;
mod listener;
mod login;
mod mailbox;
mod mqtt;
mod node;
mod outlet;
mod protocol;
mod refusal;
mod routing;
mod settings;
mod shard;
mod tracer;
mod transfer;
mod turn;
mod visitor;
mod window;

pub use broker::{Broker, Shards, StartError, Transport};
pub use guaranteed::{Admin, AdminError, CacheReader, Caller, Publisher};
pub use guest::{Arrivals, Ended, Guest, Reading, Ticket};
pub use listener::{Host, Listener, is_reserved};
pub use login::Credentials;
pub use refusal::Refusal;
pub use settings::{FullSession, Limits, Settings, SlowSubscriber};
pub use topicmesh_access::{Anonymous, Openness, Unwelcome};
pub use topicmesh_lineage::TraceId;
pub use topicmesh_login::Denial;
pub use topicmesh_mqtt::extension::CAUGHT_UP;
pub use topicmesh_replica::{Backup, ChangeError};
pub use topicmesh_spool::{Obstacle, Outcome, Refused};
pub use tracer::Tracing;
pub use visitor::{Peer, Relay, Stream, Visitor};
