//! Where every login is checked.

use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;

use topicmesh_credential::{PasswordHash, Token};

use crate::passwords::Passwords;
use crate::tokens::Tokens;
use crate::{Denial, Issuer};

/// Checks passwords and tokens. One serves a whole process, from any Tokio runtime that has I/O
/// and time enabled. Dropping a future gives up its place in every queue.
pub struct Gate {
    passwords: Arc<Passwords>,
    tokens: Tokens,
}

impl Gate {
    /// A gate that hashes on half of the cores.
    pub fn new() -> Self {
        let half = std::thread::available_parallelism().map_or(0, |cores| cores.get() / 2);
        Self::with_workers(NonZeroUsize::new(half).unwrap_or(NonZeroUsize::MIN))
    }

    /// A gate that runs at most `workers` hashes at a time.
    pub fn with_workers(workers: NonZeroUsize) -> Self {
        Self {
            passwords: Arc::new(Passwords::new(workers)),
            tokens: Tokens::new(),
        }
    }

    /// Checks a password. `hash` is `None` for an unknown user, who is treated exactly as a user
    /// with a wrong password is.
    ///
    /// After five recent failures for this name from this address, attempts take turns, eight a
    /// second. After twenty over all names, the address yields the pool to others. The answer is
    /// [`Denial::Busy`] if the wait would be over 5 s for the pool, or 30 s for a turn.
    pub async fn check_password(
        &self,
        peer: IpAddr,
        user: &str,
        password: &[u8],
        hash: Option<&PasswordHash>,
    ) -> Result<(), Denial> {
        self.passwords.check(peer, user, password, hash).await
    }

    /// `current` if it is a hash of `password`, or else a new hash. Either way, `user` then logs
    /// in with no more hashing. This is for administration: it is neither paced nor refused.
    pub async fn hash(
        &self,
        user: &str,
        password: &[u8],
        current: Option<&PasswordHash>,
    ) -> PasswordHash {
        self.passwords.hash(user, password, current).await
    }

    /// Checks a token with each of the `issuers` that its `iss` names, until one accepts it.
    ///
    /// After five recent failures from this address, tokens not verified before take turns.
    pub async fn check_token(
        &self,
        peer: IpAddr,
        token: &str,
        issuers: &[Arc<Issuer>],
    ) -> Result<Token, Denial> {
        self.tokens.check(peer, token, issuers).await
    }

    /// How many password hashes have been computed.
    pub fn hashes(&self) -> u64 {
        self.passwords.hashes()
    }

    /// How many times a token was checked against keys, and not found in the memory.
    pub fn token_verifications(&self) -> u64 {
        self.tokens.verifications()
    }
}

impl Default for Gate {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate").finish_non_exhaustive()
    }
}
