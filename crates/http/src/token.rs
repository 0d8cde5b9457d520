//! The secret that lets the first administrator in.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use data_encoding::HEXLOWER;
use subtle::ConstantTimeEq;
use tempfile::NamedTempFile;
use topicmesh_broker::Peer;

const RANDOM_BYTES: usize = 32;
const SHORTEST: usize = 16;

/// What an administrator sends as `Authorization: Bearer TOKEN`.
#[derive(Clone)]
pub struct AdminToken(String);

/// Why a broker has no admin token.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum TokenError {
    #[error("cannot read or write the admin token {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error(
        "the admin token {} must be {SHORTEST} or more ASCII characters without spaces; delete it \
         to have a new one made",
        path.display()
    )]
    Unusable { path: PathBuf },
}

impl AdminToken {
    /// Where the broker with this data directory keeps its token.
    pub fn path(data_dir: &Path) -> PathBuf {
        data_dir.join("admin-token")
    }

    /// Reads the token, or makes one up and writes it where only this user can read it.
    pub fn load_or_create(data_dir: &Path) -> Result<Self, TokenError> {
        let path = Self::path(data_dir);
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => create(data_dir, &path),
            read => read,
        };
        match text.as_deref().map(str::trim) {
            Ok(token) if token.len() >= SHORTEST && token.bytes().all(|b| b.is_ascii_graphic()) => {
                Ok(Self(token.into()))
            }
            _ => Err(match text {
                Ok(_) => TokenError::Unusable { path },
                Err(cause) => TokenError::Io { path, cause },
            }),
        }
    }

    /// For the member that a relayed client is passed on to.
    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// Whether `offered` is the token of the member that a client connected to. Takes the same time
    /// however much of it is right.
    pub(crate) fn admits(&self, peer: &Peer, offered: &str) -> bool {
        let token = peer.relay.as_ref().map_or(&self.0, |it| &it.admin_token);
        token.as_bytes().ct_eq(offered.as_bytes()).into()
    }
}

/// A temporary file is its owner's alone from the start, and renaming it leaves no half a token.
fn create(data_dir: &Path, path: &Path) -> io::Result<String> {
    let mut random = [0; RANDOM_BYTES];
    getrandom::fill(&mut random).map_err(io::Error::other)?;
    let token = HEXLOWER.encode(&random);
    let mut file = NamedTempFile::new_in(data_dir)?;
    writeln!(file, "{token}")?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(token)
}
