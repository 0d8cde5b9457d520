//! AMQP 1.0 for a broker, without I/O: bytes go in, and bytes and [`Event`]s come out.
//!
//! | Layer | Modules |
//! |---|---|
//! | Types (part 1 of the standard) | `value`, `field`, `composite` |
//! | Transport (part 2) and SASL (part 5) | `frame`, `greeting`, `connection` |
//! | Messaging (part 3) and transactions (part 4) | `intent`, `address`, `message` |
//!
//! Everything is decoded in place. Nothing is allocated because of a declared size, and nothing
//! recurses deeper than [`MAX_DEPTH`].

mod address;
pub mod composite;
mod connection;
pub mod fault;
pub mod field;
pub mod frame;
mod greeting;
mod intent;
mod message;
mod value;

pub use address::{Address, Temporary};
pub use connection::{
    Arrival, Connection, Decision, Event, LinkId, MAX_FRAME_BYTES, Oversize, Settlement, Verdict,
};
pub use fault::Fault;
pub use greeting::{Greeting, Hello, SaslCode, Step, Welcome};
pub use intent::{Intent, Reading, Recalled, SubscriptionName};
pub use message::{Control, Envelope, Sections, read_message};
pub use value::{Items, MAX_DEPTH, Value};
