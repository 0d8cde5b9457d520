//! What a client proves its identity with: a password, a certificate or a JSON Web Token.
//!
//! This crate parses and verifies. It does no I/O, and leaves it to its caller to bound the work.

mod key;
mod key_set;
mod password;
mod pem;
mod signature;
mod subject;
#[cfg(feature = "testing")]
pub mod testing;
mod token;

pub use key_set::{InvalidKeySet, KeySet};
pub use password::{HashMemory, InvalidHash, PasswordHash};
pub use pem::{InvalidKey, PublicKey};
pub use subject::Subject;
pub use token::{InvalidToken, MAX_TOKEN_BYTES, Token, UnverifiedToken, looks_like_token};
