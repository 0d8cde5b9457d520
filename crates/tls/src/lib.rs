//! TLS configurations from PEM files, for the broker and for its clients.

#[cfg(feature = "authority")]
pub mod authority;
mod client;
mod failure;
#[cfg(feature = "http")]
pub mod http;
mod member;
mod pem;
mod server;

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, ring};

pub use client::{ClientFiles, trusting_nobody, trusting_pem};
pub use failure::explain;
pub use member::{MemberCredentials, MemberFiles, certifies_member, member_host};
pub use pem::{Identity, LoadError};
pub use server::{ClientCheck, Credentials, ServerFiles};

const HAS_DEFAULT_VERSIONS: &str = "ring offers TLS 1.2 and 1.3";

/// Named in every configuration, so that a program's process-wide default does not matter.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but needs only a C compiler"
)]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}
