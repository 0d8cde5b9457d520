//! The MQTT codec, through the crate's public interface.

mod framing;
mod inbound;
mod malformed;
mod noise;
mod notation;
mod outbound;
mod round_trip;
