//! Who subscribes to what, and sorting a batch of messages by subscriber.

mod audience;
mod inspect;
mod parcels;
mod queues;
mod roots;
mod router;
mod routes;
mod shares;
mod subscriptions;

pub use inspect::Holder;
pub use parcels::{Item, Parcels, Run};
pub use router::{Batch, Router};
pub use routes::{Grant, Routes};
pub use subscriptions::{Naming, Subscriptions};
