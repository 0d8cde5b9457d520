//! The real disk.

use std::fs;
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{FallocateFlags, fallocate, fstatvfs};

use crate::{Action, Disk, DiskError, File};

/// A directory that this process has locked. The lock ends with the value or the process.
pub struct Directory(Opened);

struct Opened {
    file: fs::File,
    path: PathBuf,
}

impl Directory {
    /// Creates a directory that only its owner can enter, unless it exists, and locks it.
    pub fn create(path: &Path) -> Result<Self, DiskError> {
        let missing = path
            .ancestors()
            .take_while(|path| !or_current(path).exists())
            .count();
        let created = fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path);
        created.map_err(failed(Action::Create, path))?;
        for parent in path.ancestors().skip(1).take(missing).map(or_current) {
            let synced = fs::File::open(parent).and_then(|parent| parent.sync_all());
            synced.map_err(failed(Action::Sync, parent))?;
        }
        Self::lock(path)
    }

    /// Locks a directory. The cause is [`io::ErrorKind::WouldBlock`] if it is locked already.
    pub fn lock(path: &Path) -> Result<Self, DiskError> {
        let file = fs::File::open(path).map_err(failed(Action::Open, path))?;
        file.try_lock().map_err(failed(Action::Lock, path))?;
        Ok(Self(Opened {
            file,
            path: path.to_owned(),
        }))
    }

    fn file(&self, name: &str, action: Action) -> Result<Arc<dyn File>, DiskError> {
        let path = self.0.path.join(name);
        let mut options = fs::OpenOptions::new();
        options
            .read(true)
            .write(true)
            .create(action == Action::Create)
            .mode(0o600);
        let file = options.open(&path).map_err(failed(action, &path))?;
        Ok(Arc::new(Opened { file, path }))
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is being started shares the descriptor.
        let _ = self.0.file.unlock();
    }
}

impl Disk for Directory {
    fn path(&self) -> &Path {
        &self.0.path
    }

    fn list(&self) -> Result<Vec<String>, DiskError> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        fs::read_dir(self.path())
            .and_then(|entries| entries.map(|entry| entry.map(name)).collect())
            .map_err(failed(Action::Read, self.path()))
    }

    fn open(&self, name: &str) -> Result<Arc<dyn File>, DiskError> {
        self.file(name, Action::Open)
    }

    fn create(&self, name: &str) -> Result<Arc<dyn File>, DiskError> {
        self.file(name, Action::Create)
    }

    fn rename(&self, from: &str, to: &str) -> Result<(), DiskError> {
        let from = self.path().join(from);
        fs::rename(&from, self.path().join(to)).map_err(failed(Action::Rename, &from))
    }

    fn remove(&self, name: &str) -> Result<(), DiskError> {
        let path = self.path().join(name);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result.map_err(failed(Action::Remove, &path)),
        }
    }

    fn sync(&self) -> Result<(), DiskError> {
        self.0
            .file
            .sync_all()
            .map_err(failed(Action::Sync, self.path()))
    }

    fn available(&self) -> Result<u64, DiskError> {
        let volume = fstatvfs(&self.0.file).map_err(failed(Action::Read, self.path()))?;
        Ok(volume.f_bavail.saturating_mul(volume.f_frsize))
    }
}

impl File for Opened {
    fn size(&self) -> Result<u64, DiskError> {
        let metadata = self
            .file
            .metadata()
            .map_err(failed(Action::Read, &self.path))?;
        Ok(metadata.len())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<(), DiskError> {
        self.file
            .read_exact_at(buffer, offset)
            .map_err(failed(Action::Read, &self.path))
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> Result<(), DiskError> {
        self.file
            .write_all_at(bytes, offset)
            .map_err(failed(Action::Write, &self.path))
    }

    fn allocate(&self, size: u64) -> Result<(), DiskError> {
        let old = self.size()?;
        if size <= old {
            return Ok(());
        }
        let grow = || fallocate(&self.file, FallocateFlags::empty(), old, size - old);
        if let Err(errno) = rustix::io::retry_on_intr(grow) {
            // A failed allocation keeps what it got, which is all that was left on the volume.
            self.truncate(old)?;
            return Err(failed(Action::Resize, &self.path)(errno));
        }
        Ok(())
    }

    fn truncate(&self, size: u64) -> Result<(), DiskError> {
        self.file
            .set_len(size)
            .map_err(failed(Action::Resize, &self.path))
    }

    fn sync(&self) -> Result<(), DiskError> {
        self.file
            .sync_data()
            .map_err(failed(Action::Sync, &self.path))
    }
}

/// The last ancestor of a relative path is empty.
fn or_current(path: &Path) -> &Path {
    if path.as_os_str().is_empty() {
        Path::new(".")
    } else {
        path
    }
}

fn failed<E: Into<io::Error>>(action: Action, path: &Path) -> impl FnOnce(E) -> DiskError {
    move |cause| DiskError {
        action,
        path: path.to_owned(),
        cause: cause.into(),
    }
}
