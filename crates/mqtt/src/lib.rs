//! MQTT 3.1.1 and 5 without I/O, for both ends of a connection.
//!
//! [`Frame::split`] finds a packet in a stream of bytes, [`Packet::decode`] checks it and borrows
//! from it, and [`Packet::encode`] writes one. [`Inbound`] and [`Outbound`] are a broker's side of
//! PUBLISH: they turn packets into protocol-neutral messages and back.
//!
//! Section numbers refer to the OASIS MQTT 5.0 standard.

mod error;
pub mod extension;
mod frame;
mod inbound;
mod outbound;
mod packet;
mod property;
mod reason;
mod wire;

pub use error::Violation;
pub use frame::{Frame, MAX_PACKET_BYTES, Split};
pub use inbound::Inbound;
pub use outbound::{Outbound, Receipt, Scratch, TooLarge};
pub use packet::{
    Ack, AckKind, ConnAck, Connect, Disconnect, FilterList, Filters, Packet, Publish, QoS,
    RetainHandling, SubAck, Subscribe, SubscribeOptions, Unsubscribe, Version, Will,
};
pub use property::{Properties, Property, PropertyList};
pub use reason::Reason;
pub use wire::MAX_FIELD_BYTES;
