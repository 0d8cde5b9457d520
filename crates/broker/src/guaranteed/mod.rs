//! The guaranteed path: one thread that owns every queue and stored session.
//!
//! Shards hand it a [`Submission`] at the end of a turn. It works in rounds: decide on all that has
//! arrived, commit the resulting entry, and only then acknowledge and deliver. What arrives during
//! one sync is the next round's batch.

mod absence;
mod admin;
mod bindings;
mod browsers;
mod catch_up;
mod consumers;
mod endpoints;
mod engine;
mod intake;
mod joining;
mod links;
mod presence;
mod publish;
mod refill;
mod resumption;
mod review;
mod screening;
mod sessions;
mod spans;
mod submission;
mod subscriptions;
mod together;
mod vetting;

pub use admin::{Admin, AdminError, CacheReader, Caller, Publisher};
pub use engine::{start, wall_clock};
pub use intake::Intake;
pub use submission::{Request, Submission};
