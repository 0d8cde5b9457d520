//! TLS, from the certificates to the bytes on a shard.

mod files;
pub mod fixture;
mod handshakes;
mod logins;
mod reload;
mod traffic;
