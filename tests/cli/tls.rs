//! TLS, from the certificates to the bytes on a shard.

mod files;
pub mod fixture;
mod handshakes;
mod reload;
mod traffic;
