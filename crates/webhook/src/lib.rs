//! Webhooks: consumers within the broker that send each message of a queue to a URL.
//!
//! | Module | Its job |
//! |---|---|
//! | `supervisor` | Keeps a worker running for each webhook that is defined |
//! | `flow` | Takes messages from the queue, and settles them |
//! | `worker` | Decides what becomes of one message |
//! | `endpoint` | Makes the request, and reads the response |
//! | `backoff` | Says how long to wait after a failure |
//! | `reply` | Publishes a response to whoever asked for it |

mod backoff;
mod endpoint;
mod flow;
mod reply;
mod supervisor;
mod worker;

pub use supervisor::Webhooks;
