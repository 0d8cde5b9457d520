//! What storage needs from a file system.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const UNFINISHED: &str = "unfinished";

/// One flat directory. No change to its names is durable before [`Disk::sync`].
pub trait Disk: Send + Sync {
    /// Where it is, for messages.
    fn path(&self) -> &Path;
    /// The names in it.
    fn list(&self) -> Result<Vec<String>, DiskError>;
    /// Opens a file that exists.
    fn open(&self, name: &str) -> Result<Arc<dyn File>, DiskError>;
    /// Opens a file, which is created empty if it does not exist.
    fn create(&self, name: &str) -> Result<Arc<dyn File>, DiskError>;
    /// Renames a file in one step, replacing any file of the new name.
    fn rename(&self, from: &str, to: &str) -> Result<(), DiskError>;
    /// Removes a name, if it exists. Whoever has the file open can still read it.
    fn remove(&self, name: &str) -> Result<(), DiskError>;
    /// Makes the names durable.
    fn sync(&self) -> Result<(), DiskError>;
    /// The free bytes on the volume.
    fn available(&self) -> Result<u64, DiskError>;
}

/// An open file. No change to it is durable before [`File::sync`].
pub trait File: Send + Sync {
    /// Its length in bytes.
    fn size(&self) -> Result<u64, DiskError>;
    /// Fills the whole buffer.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<(), DiskError>;
    /// Writes all the bytes.
    fn write_at(&self, bytes: &[u8], offset: u64) -> Result<(), DiskError>;
    /// Grows it to `size`, so that writes below that cannot find the disk full.
    fn allocate(&self, size: u64) -> Result<(), DiskError>;
    /// Shortens it to `size`.
    fn truncate(&self, size: u64) -> Result<(), DiskError>;
    /// Makes its bytes and length durable.
    fn sync(&self) -> Result<(), DiskError>;
}

/// What was being done when a disk failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the verb it names")]
pub enum Action {
    Create,
    Open,
    Lock,
    Read,
    Write,
    Resize,
    Rename,
    Remove,
    Sync,
}

/// A failed operation on a file or directory.
#[derive(Debug, thiserror::Error)]
#[error("cannot {} {}: {cause}", format!("{action:?}").to_lowercase(), path.display())]
pub struct DiskError {
    /// What was being done.
    pub action: Action,
    /// To what.
    pub path: PathBuf,
    /// What the operating system said.
    pub cause: io::Error,
}

impl DiskError {
    /// Whether the same operation may succeed once space is freed. That is never so for a sync:
    /// after one fails, the next can report success for bytes that were dropped.
    pub fn is_full(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        self.action != Action::Sync && matches!(self.cause.kind(), StorageFull | QuotaExceeded)
    }
}

impl From<DiskError> for io::Error {
    fn from(error: DiskError) -> Self {
        Self::new(error.cause.kind(), error)
    }
}

/// Reads the start of a file in order.
pub struct Reader {
    file: Arc<dyn File>,
    offset: u64,
    end: u64,
}

impl Reader {
    /// A reader of the first `end` bytes.
    pub fn new(file: Arc<dyn File>, end: u64) -> Self {
        Self {
            file,
            offset: 0,
            end,
        }
    }
}

impl io::Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = (self.end - self.offset).min(buffer.len() as u64) as usize;
        self.file.read_at(&mut buffer[..length], self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }
}

/// Writes a file in order.
pub struct Writer {
    file: Arc<dyn File>,
    offset: u64,
}

impl io::Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_at(bytes, self.offset)?;
        self.offset += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes a file so that a crash leaves all of it or none, and returns its size.
pub fn write_atomically(
    disk: &dyn Disk,
    name: &str,
    fill: impl FnOnce(&mut Writer) -> io::Result<()>,
) -> Result<u64, DiskError> {
    remove_unfinished(disk)?;
    let mut writer = Writer {
        file: disk.create(UNFINISHED)?,
        offset: 0,
    };
    if let Err(error) = fill(&mut writer) {
        remove_unfinished(disk)?;
        return Err(error.downcast().unwrap_or_else(|cause| DiskError {
            action: Action::Write,
            path: disk.path().join(name),
            cause,
        }));
    }
    writer.file.sync()?;
    disk.rename(UNFINISHED, name)?;
    disk.sync()?;
    Ok(writer.offset)
}

/// Removes what an interrupted [`write_atomically`] left behind.
pub fn remove_unfinished(disk: &dyn Disk) -> Result<(), DiskError> {
    disk.remove(UNFINISHED)
}
