//! Logins through the public interface, with real hashes and a key server on loopback.

mod guessing;
mod jwks;
mod key_server;
mod passwords;
mod rig;
mod tokens;
