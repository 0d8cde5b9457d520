//! Online backup, as a tar of the files that recovery needs, and restore.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use topicmesh_log::{
    Directory, Disk, File, Log, Position, Reader, Segment, watermark, write_atomically,
};
use topicmesh_spool::State;

use crate::checkpoint::{self, Checkpoint};
use crate::cluster::identity;
use crate::recovery::Reach;
use crate::repair::{begin_anew, examine};
use crate::{StoreError, format};

const BUFFER_BYTES: usize = 256 << 10;

/// A store as it was at one commit. The segments that it needs are not reclaimed while it exists,
/// and the directory stays locked.
pub struct Backup {
    disk: Arc<dyn Disk>,
    /// Opened early, because the next checkpoints will remove its name.
    checkpoint: Option<(String, Arc<dyn File>)>,
    segments: Vec<Segment>,
    synced: Position,
    _pin: Arc<()>,
}

/// The last segment that each unfinished backup or snapshot needs.
#[derive(Default)]
pub struct Pins(Vec<(u32, Weak<()>)>);

impl Pins {
    pub fn first_unpinned(&self) -> u32 {
        let held = self.0.iter().filter(|(_, pin)| pin.strong_count() > 0);
        held.map(|(last, _)| last + 1).max().unwrap_or(0)
    }

    pub fn any(&self) -> bool {
        self.first_unpinned() > 0
    }

    pub fn pin(&mut self, last: u32) -> Arc<()> {
        let pin = Arc::new(());
        self.0.retain(|(_, pin)| pin.strong_count() > 0);
        self.0.push((last, Arc::downgrade(&pin)));
        pin
    }
}

impl Backup {
    pub(crate) fn capture(
        disk: &Arc<dyn Disk>,
        log: &Log,
        checkpoint: &Checkpoint,
        state: &State,
        pins: &mut Pins,
    ) -> Result<Self, StoreError> {
        let head = log.end().segment;
        let replayed = checkpoint.header.resume.segment;
        let mut segments: Vec<_> = log
            .sealed()
            .values()
            .copied()
            .chain(log.segment(head))
            .collect();
        segments.retain(|file| file.number >= replayed || state.live_bytes(file.number) > 0);
        let name = checkpoint::name(checkpoint.number);
        let file = (checkpoint.number > 0)
            .then(|| disk.open(&name))
            .transpose()?;
        let checkpoint = file.map(|file| (name, file));
        Ok(Self {
            disk: disk.clone(),
            checkpoint,
            segments,
            synced: log.synced(),
            _pin: pins.pin(head),
        })
    }

    /// Streams the backup as a tar archive.
    pub fn write_to(self, output: impl Write) -> io::Result<()> {
        let mut archive = tar::Builder::new(BufWriter::with_capacity(BUFFER_BYTES, output));
        let now = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs();
        let mut add = |name: &str, size: u64, content: &mut dyn Read| {
            let mut header = tar::Header::new_gnu();
            header.set_size(size);
            header.set_mode(0o600);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(now);
            archive.append_data(&mut header, name, content)
        };
        let format = format::text();
        add(format::NAME, format.len() as u64, &mut format.as_bytes())?;
        if let Some((name, file)) = &self.checkpoint {
            let size = file.size()?;
            add(name, size, &mut Reader::new(file.clone(), size))?;
        }
        for segment in &self.segments {
            let name = segment.name();
            add(
                &name,
                segment.size,
                &mut Reader::new(self.disk.open(&name)?, segment.size),
            )?;
        }
        // Last, so that an archive which is cut short between two files is seen to be.
        let mark = watermark::encode(self.synced);
        add(watermark::NAME, mark.len() as u64, &mut &mark[..])?;
        archive.into_inner()?.flush()
    }
}

/// Unpacks a backup into a directory that has no data, and verifies every message in it. If that
/// fails, what was unpacked is removed again.
pub fn restore(archive: impl Read, directory: &Path) -> Result<(), StoreError> {
    let disk: Arc<dyn Disk> = Arc::new(Directory::create(directory)?);
    if format::has_data(&*disk)? {
        return Err(StoreError::Occupied(directory.to_owned()));
    }
    if let Err(error) = unpack(archive, &*disk).and_then(|()| verify(&disk)) {
        for name in disk.list()?.iter().filter(|name| is_unpacked(name)) {
            disk.remove(name)?;
        }
        return Err(error);
    }
    // Last, so that no broker starts from a restore that was interrupted.
    Ok(format::write(&*disk)?)
}

/// Only these names are ever written, so an archive cannot reach outside the directory.
fn is_unpacked(name: &str) -> bool {
    name == watermark::NAME || checkpoint::is_name(name) || Segment::is_name(name)
}

fn unpack(archive: impl Read, disk: &dyn Disk) -> Result<(), StoreError> {
    let bad = |problem: &str| StoreError::BadBackup(problem.into());
    let unreadable = |_| bad("it is not a readable tar archive");
    let mut archive = tar::Archive::new(archive);
    // Raw, because extension headers would be read into memory whatever their size.
    let mut entries = archive.entries().map_err(unreadable)?.raw(true);

    let mut text = Vec::new();
    if let Some(first) = entries.next().transpose().map_err(unreadable)? {
        first
            .take(format::MAX_BYTES)
            .read_to_end(&mut text)
            .map_err(unreadable)?;
    }
    match format::parse(&text) {
        Some(format::VERSION) => {}
        Some(found) => {
            return Err(bad(&format!(
                "it has format version {found}, from another release"
            )));
        }
        None => return Err(bad("it was not made by `topicmesh backup`")),
    }

    for entry in entries {
        let entry = entry.map_err(|_| bad("it is cut short or damaged"))?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if !is_unpacked(&name) {
            return Err(bad(&format!(
                "it holds {name:?}, which is no part of a store"
            )));
        }
        let mut content = BufReader::with_capacity(BUFFER_BYTES, entry);
        write_atomically(disk, &name, |file| io::copy(&mut content, file).map(drop))?;
    }
    watermark::read(disk)?
        .map(drop)
        .ok_or_else(|| bad("it is cut short or damaged"))
}

/// A cluster's backup becomes a single node's store, from which another cluster can form.
fn verify(disk: &Arc<dyn Disk>) -> Result<(), StoreError> {
    let (recovered, report) = examine(disk, Reach::Everything)?;
    if let Some(fault) = report.faults.first() {
        return Err(StoreError::BadBackup(fault.to_string()));
    }
    if !recovered.is_single_node() {
        begin_anew(&**disk, &recovered)?;
    }
    Ok(identity::remove(&**disk)?)
}
