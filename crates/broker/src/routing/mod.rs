//! Who subscribes to what, and sorting a batch of messages by subscriber.

mod parcels;
mod router;
mod routes;
mod shares;

pub use parcels::{Item, Parcels, Run};
pub use router::Router;
pub use routes::{Grant, Routes};
