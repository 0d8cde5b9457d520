//! A disk in memory that keeps no promise beyond those of [`Disk`] and [`File`].
//!
//! It loses, tears and reorders whatever was not synced, fails at a chosen operation, and fills up.

mod contents;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;

use crate::{Action, Disk, DiskError, File};
use contents::Contents;

/// A simulated disk. Clones are the same disk.
#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<Volume>>);

/// How a disk fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// No change succeeds any more, as if the process had died.
    Halt,
    /// One change fails, and later ones succeed.
    Once,
    /// One sync fails, and drops some of what it should have written.
    Sync,
}

/// A file's identity, apart from its names. Open handles are its other holders.
type Inode = Arc<usize>;

struct Volume {
    rng: Rng,
    capacity: u64,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    unsynced_moves: Vec<Move>,
    files: BTreeMap<usize, (Inode, Contents)>,
    next_inode: usize,
    fuse: Option<(u64, Failure)>,
    has_failed: bool,
}

/// A creation, rename or removal.
struct Move {
    inode: usize,
    from: Option<String>,
    to: Option<String>,
}

struct Handle {
    disk: SimulatedDisk,
    inode: Inode,
    name: String,
}

impl SimulatedDisk {
    /// An empty disk of this many bytes, whose choices follow from the seed.
    pub fn new(seed: u64, capacity: u64) -> Self {
        Self(Arc::new(Mutex::new(Volume {
            rng: Rng::with_seed(seed),
            capacity,
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            unsynced_moves: Vec::new(),
            files: BTreeMap::new(),
            next_inode: 0,
            fuse: None,
            has_failed: false,
        })))
    }

    /// The bytes that files take up.
    pub fn used(&self) -> u64 {
        self.volume().used()
    }

    /// Changes the size of the disk, as other users of a volume do.
    pub fn set_capacity(&self, capacity: u64) {
        self.volume().capacity = capacity;
    }

    /// Lets this many more changes succeed, and then fails.
    pub fn fail_after(&self, changes: u64, failure: Failure) {
        self.volume().fuse = Some((changes, failure));
    }

    /// Whether the failure has happened since the last restart.
    pub fn has_failed(&self) -> bool {
        self.volume().has_failed
    }

    /// Works again, with unsynced changes still visible, as after `kill -9`.
    pub fn restart(&self) {
        let mut volume = self.volume();
        (volume.fuse, volume.has_failed) = (None, false);
    }

    /// Works again, with only a random part of the unsynced changes.
    pub fn cut_power(&self) {
        self.restart();
        let volume = &mut *self.volume();
        let mut lost: Vec<Move> = Vec::new();
        for step in std::mem::take(&mut volume.unsynced_moves) {
            if volume.rng.bool() || lost.iter().any(|earlier| step.depends_on(earlier)) {
                lost.push(step);
            } else {
                step.apply(&mut volume.durable_names);
            }
        }
        volume.names = volume.durable_names.clone();
        for (_, contents) in volume.files.values_mut() {
            contents.cut_power(&mut volume.rng);
        }
        // Files that come back never gave up their blocks.
        volume.capacity = volume.capacity.max(volume.used());
    }

    fn volume(&self) -> MutexGuard<'_, Volume> {
        self.0.lock().expect("no operation panics")
    }

    fn handle(&self, volume: &Volume, name: &str) -> Result<Arc<dyn File>, DiskError> {
        let inode = volume.files[&volume.find(Action::Open, name)?].0.clone();
        Ok(Arc::new(Handle {
            disk: self.clone(),
            inode,
            name: name.into(),
        }))
    }
}

impl Volume {
    fn used(&self) -> u64 {
        let is_held = |inode: &Inode| {
            Arc::strong_count(inode) > 1 || self.names.values().any(|named| *named == **inode)
        };
        let held = self.files.values().filter(|(inode, _)| is_held(inode));
        held.map(|(_, contents)| contents.visible.len() as u64)
            .sum()
    }

    fn find(&self, action: Action, name: &str) -> Result<usize, DiskError> {
        let found = self.names.get(name).copied();
        found.ok_or_else(|| error(action, name, io::ErrorKind::NotFound))
    }

    fn contents(&mut self, inode: usize) -> &mut Contents {
        &mut self.files.get_mut(&inode).expect("an open file exists").1
    }

    /// Counts a change, and fails it if its turn has come.
    fn change(&mut self, action: Action, name: &str) -> Result<(), DiskError> {
        match &mut self.fuse {
            None => return Ok(()),
            Some((_, Failure::Sync)) if action != Action::Sync => return Ok(()),
            Some((0, Failure::Halt)) => {}
            Some((0, _)) => self.fuse = None,
            Some((left, _)) => {
                *left -= 1;
                return Ok(());
            }
        }
        self.has_failed = true;
        Err(error(action, name, io::ErrorKind::Other))
    }

    fn rename(&mut self, step: Move) {
        step.apply(&mut self.names);
        self.unsynced_moves.push(step);
    }
}

impl Move {
    fn names(&self) -> impl Iterator<Item = &String> {
        self.from.iter().chain(&self.to)
    }

    fn depends_on(&self, earlier: &Self) -> bool {
        self.names()
            .any(|name| earlier.names().any(|other| other == name))
    }

    fn apply(&self, names: &mut BTreeMap<String, usize>) {
        if let Some(from) = &self.from {
            names.remove(from);
        }
        names.extend(self.to.clone().map(|to| (to, self.inode)));
    }
}

impl Disk for SimulatedDisk {
    fn path(&self) -> &Path {
        Path::new("")
    }

    fn list(&self) -> Result<Vec<String>, DiskError> {
        Ok(self.volume().names.keys().cloned().collect())
    }

    fn open(&self, name: &str) -> Result<Arc<dyn File>, DiskError> {
        self.handle(&self.volume(), name)
    }

    fn create(&self, name: &str) -> Result<Arc<dyn File>, DiskError> {
        let mut volume = self.volume();
        if !volume.names.contains_key(name) {
            volume.change(Action::Create, name)?;
            let inode = volume.next_inode;
            volume.next_inode += 1;
            volume
                .files
                .insert(inode, (Arc::new(inode), Contents::default()));
            volume.rename(Move {
                inode,
                from: None,
                to: Some(name.into()),
            });
        }
        self.handle(&volume, name)
    }

    fn rename(&self, from: &str, to: &str) -> Result<(), DiskError> {
        let mut volume = self.volume();
        volume.change(Action::Rename, from)?;
        let inode = volume.find(Action::Rename, from)?;
        volume.rename(Move {
            inode,
            from: Some(from.into()),
            to: Some(to.into()),
        });
        Ok(())
    }

    fn remove(&self, name: &str) -> Result<(), DiskError> {
        let mut volume = self.volume();
        if let Some(&inode) = volume.names.get(name) {
            volume.change(Action::Remove, name)?;
            volume.rename(Move {
                inode,
                from: Some(name.into()),
                to: None,
            });
        }
        Ok(())
    }

    fn sync(&self) -> Result<(), DiskError> {
        let volume = &mut *self.volume();
        volume.change(Action::Sync, ".")?;
        volume.unsynced_moves.clear();
        volume.durable_names = volume.names.clone();
        volume.files.retain(|number, (inode, _)| {
            Arc::strong_count(inode) > 1 || volume.names.values().any(|named| named == number)
        });
        Ok(())
    }

    fn available(&self) -> Result<u64, DiskError> {
        let volume = self.volume();
        Ok(volume.capacity.saturating_sub(volume.used()))
    }
}

impl Handle {
    /// Makes a change that needs the file to have at least this size.
    fn change(
        &self,
        action: Action,
        size: u64,
        change: impl FnOnce(&mut Contents),
    ) -> Result<(), DiskError> {
        let mut volume = self.disk.volume();
        volume.change(action, &self.name)?;
        let growth = size.saturating_sub(volume.contents(*self.inode).visible.len() as u64);
        if growth > 0 && volume.used() + growth > volume.capacity {
            return Err(error(action, &self.name, io::ErrorKind::StorageFull));
        }
        change(volume.contents(*self.inode));
        Ok(())
    }
}

impl File for Handle {
    fn size(&self) -> Result<u64, DiskError> {
        Ok(self.disk.volume().contents(*self.inode).visible.len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<(), DiskError> {
        let mut volume = self.disk.volume();
        let range = offset as usize..offset as usize + buffer.len();
        let bytes = volume.contents(*self.inode).visible.get(range);
        let cut_short = || error(Action::Read, &self.name, io::ErrorKind::UnexpectedEof);
        buffer.copy_from_slice(bytes.ok_or_else(cut_short)?);
        Ok(())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> Result<(), DiskError> {
        let end = offset + bytes.len() as u64;
        self.change(Action::Write, end, |file| {
            file.write(offset as usize, bytes)
        })
    }

    fn allocate(&self, size: u64) -> Result<(), DiskError> {
        self.change(Action::Resize, size, |file| {
            file.resize(file.visible.len().max(size as usize))
        })
    }

    fn truncate(&self, size: u64) -> Result<(), DiskError> {
        self.change(Action::Resize, size, |file| file.resize(size as usize))
    }

    fn sync(&self) -> Result<(), DiskError> {
        let volume = &mut *self.disk.volume();
        let outcome = volume.change(Action::Sync, &self.name);
        let mut rng = volume.rng.fork();
        let is_halted = volume.fuse.is_some();
        match outcome {
            Ok(()) => volume.contents(*self.inode).sync(),
            Err(_) if is_halted => {}
            Err(_) => volume.contents(*self.inode).sync_partly(&mut rng),
        }
        outcome
    }
}

fn error(action: Action, name: &str, kind: io::ErrorKind) -> DiskError {
    DiskError {
        action,
        path: PathBuf::from(name),
        cause: kind.into(),
    }
}
