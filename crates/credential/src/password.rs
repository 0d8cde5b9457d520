//! Argon2 password hashes, written as PHC strings.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use argon2::{Algorithm, Argon2, Params, PasswordHasher, PasswordVerifier, Version};

const MAX_MEMORY_MIB: u32 = 256;
const MAX_PASSES: u32 = 16;
const MAX_LANES: u32 = 64;

/// A salted hash of a password, whose cost to verify is bounded.
#[derive(Clone, PartialEq, Eq)]
pub struct PasswordHash(Arc<str>);

/// Why a text is not a [`PasswordHash`]. The text is left out, as it may be a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidHash {
    /// It is not a whole argon2 PHC string.
    #[error(
        "this is not an argon2 hash (`$argon2id$v=19$...`); make one with `topicmesh password`"
    )]
    Malformed,
    /// Verifying it would hold up other logins.
    #[error(
        "this hash costs more than {MAX_MEMORY_MIB} MiB, {MAX_PASSES} passes or {MAX_LANES} lanes; \
         make a cheaper one with `topicmesh password`"
    )]
    TooCostly,
}

impl PasswordHash {
    /// Hashes with argon2id and a random salt. Blocks for tens of milliseconds.
    pub fn new(password: &[u8]) -> Self {
        let hash = Argon2::default()
            .hash_password(password)
            .expect("the system has memory and randomness, and a password is under 4 GiB");
        Self(hash.to_string().into())
    }

    /// A hash of no known password, as costly to verify as one from [`Self::new`].
    pub fn decoy() -> Self {
        let (m, t, p) = (
            Params::DEFAULT_M_COST,
            Params::DEFAULT_T_COST,
            Params::DEFAULT_P_COST,
        );
        let (salt, output) = ("A".repeat(22), "A".repeat(43));
        Self(format!("$argon2id$v=19$m={m},t={t},p={p}${salt}${output}").into())
    }

    /// The PHC string, which is a secret: it lets its reader guess passwords offline.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is a hash of `password`. Blocks for as long as making it did.
    pub fn verify(&self, password: &[u8]) -> bool {
        Argon2::default()
            .verify_password(password, self.as_str())
            .is_ok()
    }
}

impl FromStr for PasswordHash {
    type Err = InvalidHash;

    fn from_str(text: &str) -> Result<Self, InvalidHash> {
        let text = text.trim();
        let cost = cost_of(text).ok_or(InvalidHash::Malformed)?;
        if cost.m_cost() > MAX_MEMORY_MIB * 1024
            || cost.t_cost() > MAX_PASSES
            || cost.p_cost() > MAX_LANES
        {
            return Err(InvalidHash::TooCostly);
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Debug for PasswordHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PasswordHash(..)")
    }
}

/// The parameters of a PHC string, if it has all that verifying a password needs.
fn cost_of(text: &str) -> Option<Params> {
    let hash = argon2::PasswordHash::new(text).ok()?;
    Algorithm::try_from(hash.algorithm.as_str()).ok()?;
    Version::try_from(hash.version?).ok()?;
    hash.salt.and(hash.hash)?;
    Params::try_from(&hash).ok()
}
