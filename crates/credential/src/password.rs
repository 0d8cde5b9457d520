//! Argon2 password hashes, written as PHC strings.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use argon2::password_hash::phc::{Output, Salt};
use argon2::{Algorithm, Argon2, Block, Params, Version};
use ring::rand::{SystemRandom, generate};

const MAX_MEMORY_MIB: u32 = 256;
const MAX_PASSES: u32 = 16;
const MAX_LANES: u32 = 64;
/// Over 32 MiB, the most that glibc serves from its heaps. There, freed aligned blocks are often
/// not reused, and a run of hashes grows the process by the whole cost of each. Larger blocks are
/// mapped and unmapped, and the pages that are never touched cost nothing.
const RESERVED_BLOCKS: usize = 33 * 1024 * 1024 / Block::SIZE;

/// A salted hash of a password, whose cost to verify is bounded.
#[derive(Clone, PartialEq, Eq)]
pub struct PasswordHash(Arc<str>);

/// The memory that hashing fills. Keeping it from one hash to the next saves faulting it in.
#[derive(Default)]
pub struct HashMemory(Vec<Block>);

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
        Self::new_in(password, &mut HashMemory::default())
    }

    /// As [`Self::new`], for a caller that hashes many times.
    pub fn new_in(password: &[u8], memory: &mut HashMemory) -> Self {
        let salt: [u8; 16] = generate(&SystemRandom::new())
            .expect("the system has randomness")
            .expose();
        let output = memory
            .hash(&Argon2::default(), password, &salt)
            .expect("a password is under 4 GiB");
        Self::of_default_cost(&salt, output.as_bytes())
    }

    /// A hash of no known password, as costly to verify as one from [`Self::new`].
    pub fn decoy() -> Self {
        Self::of_default_cost(&[0; 16], &[0; Params::DEFAULT_OUTPUT_LEN])
    }

    /// The PHC string, which is a secret: it lets its reader guess passwords offline.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is a hash of `password`. Blocks for as long as making it did.
    pub fn verify(&self, password: &[u8]) -> bool {
        self.verify_in(password, &mut HashMemory::default())
    }

    /// As [`Self::verify`], for a caller that hashes many times.
    pub fn verify_in(&self, password: &[u8], memory: &mut HashMemory) -> bool {
        // Outputs are compared in constant time.
        parts(&self.0).is_some_and(|(argon2, salt, output)| {
            memory.hash(&argon2, password, &salt) == Some(output)
        })
    }

    fn of_default_cost(salt: &[u8], output: &[u8]) -> Self {
        let (m, t, p) = (
            Params::DEFAULT_M_COST,
            Params::DEFAULT_T_COST,
            Params::DEFAULT_P_COST,
        );
        let [salt, output] = [salt, output].map(|bytes| data_encoding::BASE64_NOPAD.encode(bytes));
        Self(format!("$argon2id$v=19$m={m},t={t},p={p}${salt}${output}").into())
    }
}

impl HashMemory {
    fn hash(&mut self, argon2: &Argon2<'_>, password: &[u8], salt: &[u8]) -> Option<Output> {
        let blocks = argon2.params().block_count();
        if self.0.len() < blocks {
            self.0 = Vec::with_capacity(blocks.max(RESERVED_BLOCKS));
            self.0.resize(blocks, Block::default());
        }
        let mut output = vec![
            0;
            argon2
                .params()
                .output_len()
                .unwrap_or(Params::DEFAULT_OUTPUT_LEN)
        ];
        argon2
            .hash_password_into_with_memory(password, salt, &mut output, &mut self.0[..blocks])
            .ok()?;
        Output::new(&output).ok()
    }
}

impl FromStr for PasswordHash {
    type Err = InvalidHash;

    fn from_str(text: &str) -> Result<Self, InvalidHash> {
        let text = text.trim();
        let (argon2, ..) = parts(text).ok_or(InvalidHash::Malformed)?;
        let cost = argon2.params();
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

/// The function, salt and output that a PHC string names.
fn parts(text: &str) -> Option<(Argon2<'static>, Salt, Output)> {
    let hash = argon2::PasswordHash::new(text).ok()?;
    let algorithm = Algorithm::try_from(hash.algorithm.as_str()).ok()?;
    let version = Version::try_from(hash.version?).ok()?;
    let argon2 = Argon2::new(algorithm, version, Params::try_from(&hash).ok()?);
    Some((argon2, hash.salt?, hash.hash?))
}
