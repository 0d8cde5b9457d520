//! Discovery and audit, on generated traffic.

mod audit;
mod discovery;
mod recovery;
mod traffic;
