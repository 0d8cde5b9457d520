//! What can go wrong with a store.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use topicmesh_log::{Action, DiskError};

use crate::Fault;

/// Why a store cannot be opened, written, repaired or restored.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// Another process has the directory.
    #[error(
        "the data directory {} is in use by another topicmesh process; stop that one, or choose another --data-dir",
        .0.display()
    )]
    Locked(PathBuf),
    /// The directory holds no store, or part of one.
    #[error(
        "{} is not a complete topicmesh data directory, as its `format` file is missing or unreadable; check --data-dir, or restore a backup into an empty directory",
        .0.display()
    )]
    NotAStore(PathBuf),
    /// The directory was written by another release.
    #[error(
        "the data in {} has format version {found}, and this topicmesh reads version {}; use the release that wrote it",
        directory.display(),
        crate::format::VERSION
    )]
    Version {
        /// The data directory.
        directory: PathBuf,
        /// The version that it declares.
        found: u32,
    },
    /// Something that was synced can no longer be read.
    #[error("{0}; stop the broker and run `topicmesh store repair`, or restore a backup")]
    Damaged(Fault),
    /// Only its cluster can tell which of a member's entries count, or repair it without loss.
    #[error(
        "{} belongs to a member of a cluster; start it with its [cluster] table, and its peers repair any damage; if most members are lost for good, run `topicmesh cluster recover`",
        .0.display()
    )]
    Clustered(PathBuf),
    /// A store cannot be part of the cluster that it is meant for.
    #[error("{0}")]
    Misfit(String),
    /// Another member may be leading by now.
    #[error("this member no longer leads its cluster")]
    Deposed,
    /// A restore would overwrite data.
    #[error("{} already holds data; restore into a new or empty directory", .0.display())]
    Occupied(PathBuf),
    /// A backup is cut short, damaged, or no backup at all.
    #[error("the backup cannot be restored: {0}; use another copy, or take a new backup")]
    BadBackup(String),
    /// The file system refused or failed.
    #[error(transparent)]
    Disk(Arc<DiskError>),
    /// The consensus layer gave up.
    #[error("the store has stopped: {0}; restart the broker")]
    Stopped(String),
}

impl From<DiskError> for StoreError {
    fn from(error: DiskError) -> Self {
        match (error.action, error.cause.kind()) {
            (Action::Lock, io::ErrorKind::WouldBlock) => Self::Locked(error.path),
            _ => Self::Disk(error.into()),
        }
    }
}

impl StoreError {
    pub(crate) fn stopped(cause: impl ToString) -> Self {
        Self::Stopped(cause.to_string())
    }
}

/// Whether an operation found room on the disk. Any other failure stays an error.
pub(crate) fn fitted(result: Result<(), DiskError>) -> Result<bool, DiskError> {
    match result {
        Err(error) if error.is_full() => Ok(false),
        result => result.map(|()| true),
    }
}

impl From<StoreError> for io::Error {
    fn from(error: StoreError) -> Self {
        Self::other(error)
    }
}
