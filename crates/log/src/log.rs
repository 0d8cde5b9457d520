//! Appending frames, and the life of segment files.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use crate::frame::{HEADER_BYTES, Header};
use crate::{Action, Disk, DiskError, File, Position, Scan, Segment, Segments, watermark};

const SPARE_PREFIX: &str = "spare-";

/// A frame up to this size is written in one piece, and has zeros written ahead of it.
const SMALL_FRAME: usize = 16 << 10;

/// Syncing an overwrite is quicker than syncing a block's first write, which also changes the file
/// system's own records. Small frames pay for that once in this many bytes. Large ones would pay
/// with half their bandwidth, so they gain only from recycled files.
const ZEROS_AHEAD: u64 = 256 << 10;

/// The writing end of a log. The last segment is the head; the others never change.
///
/// After any error other than [a full disk](DiskError::is_full), it must not be written again.
pub struct Log {
    disk: Arc<dyn Disk>,
    sealed: Segments,
    head: Segment,
    file: Arc<dyn File>,
    end: Position,
    synced: Position,
    watermark: Arc<dyn File>,
    /// What the watermark is sure to say.
    marked: Option<Position>,
    /// The head's blocks have been written up to here, if only with zeros or in an earlier life.
    written: u64,
    spares: Vec<String>,
    buffer: Vec<u8>,
    has_failed_sync: Arc<Mutex<bool>>,
}

/// A sync that another thread can wait for while the log goes on.
pub struct Flush {
    file: Arc<dyn File>,
    end: Position,
    has_failed: Arc<Mutex<bool>>,
}

impl Flush {
    /// Syncs, and returns the position for [`Log::note_synced`].
    pub fn run(self) -> Result<Position, DiskError> {
        // One at a time, because the kernel reports a lost write to only one of two syncs.
        let mut has_failed = (self.has_failed.lock()).unwrap_or_else(PoisonError::into_inner);
        if *has_failed {
            return Err(DiskError {
                action: Action::Sync,
                path: Segment::name_of_missing(self.end.segment).into(),
                cause: io::Error::other("an earlier sync failed"),
            });
        }
        self.file.sync().inspect_err(|_| *has_failed = true)?;
        Ok(self.end)
    }
}

impl Log {
    /// Carries on from a scan that found no damage, and trims what a crash left unfinished.
    pub fn resume(disk: Arc<dyn Disk>, scan: Scan) -> Result<Self, DiskError> {
        let Scan {
            segments: mut sealed,
            end,
            synced,
            strays,
            ..
        } = scan;
        // A process that was killed may have left names that are visible and not yet durable.
        disk.sync()?;
        for unused in sealed.split_off(&(end.segment + 1)).values() {
            disk.remove(&unused.name())?;
        }
        let head = sealed
            .remove(&end.segment)
            .unwrap_or_else(|| Segment::new(end.segment, 0));
        let file = disk.create(&head.name())?;
        // New frames could otherwise end just where a stray begins, and bring it back.
        for stray in strays.iter().filter(|stray| stray.segment == end.segment) {
            file.write_at(&[0; HEADER_BYTES], stray.offset.into())?;
        }
        let unproven = synced.max(Position::start_of(end.segment));
        write_again(&*file, unproven.offset, end.offset)?;
        file.sync()?;
        let mut spares = disk.list()?;
        spares.retain(|name| name.starts_with(SPARE_PREFIX));
        let (written, buffer) = (end.offset.into(), Vec::new());
        let mut log = Self {
            watermark: disk.create(watermark::NAME)?,
            disk,
            sealed,
            head,
            file,
            end,
            synced: end,
            marked: None,
            written,
            spares,
            buffer,
            has_failed_sync: Arc::default(),
        };
        log.disk.sync()?;
        log.write_watermark()?;
        log.disk.sync()?;
        Ok(log)
    }

    /// Adds an empty segment after everything that a scan found or missed, so that a log can begin
    /// again beyond its damage. Returns where.
    pub fn begin_after(disk: &dyn Disk, scan: &Scan) -> Result<Position, DiskError> {
        let last = scan
            .segments
            .keys()
            .copied()
            .fold(scan.synced.segment, u32::max);
        let segment = Segment::new(last.saturating_add(1), 0);
        disk.create(&segment.name())?.sync()?;
        disk.sync()?;
        Ok(Position::start_of(segment.number))
    }

    /// Where the next frame goes.
    pub fn end(&self) -> Position {
        self.end
    }

    /// The position after the last synced frame.
    pub fn synced(&self) -> Position {
        self.synced
    }

    /// The segments before the head.
    pub fn sealed(&self) -> &Segments {
        &self.sealed
    }

    /// A segment, with the size of the part that holds frames.
    pub fn segment(&self, number: u32) -> Option<Segment> {
        let head = Segment {
            size: self.end.offset.into(),
            ..self.head
        };
        if number == head.number {
            Some(head)
        } else {
            self.sealed.get(&number).copied()
        }
    }

    /// The bytes that can be appended without finding the disk full.
    pub fn room(&self) -> u64 {
        self.head.size.saturating_sub(self.end.offset.into())
    }

    /// Grows the head until it has this much [room](Log::room).
    pub fn make_room(&mut self, bytes: u64) -> Result<(), DiskError> {
        let size = u64::from(self.end.offset).saturating_add(bytes);
        if size > u32::MAX.into() {
            let path = self.disk.path().join(self.head.name());
            let cause = io::ErrorKind::StorageFull.into();
            return Err(DiskError {
                action: Action::Resize,
                path,
                cause,
            });
        }
        if size > self.head.size {
            self.file.allocate(size)?;
            self.head.size = size;
        }
        Ok(())
    }

    /// Writes one frame whose payload is the parts joined, and returns where the frame begins.
    pub fn append(&mut self, payload: &[&[u8]]) -> Result<Position, DiskError> {
        let length = HEADER_BYTES + payload.iter().map(|part| part.len()).sum::<usize>();
        self.make_room(length as u64)?;
        let at = self.end;
        let mut offset = u64::from(at.offset);
        let end = offset + length as u64;
        self.buffer.clear();
        self.buffer
            .extend(Header::new(payload, self.synced).encode(self.head.salt, at.offset));
        for part in payload {
            if part.len() <= SMALL_FRAME {
                self.buffer.extend_from_slice(part);
                continue;
            }
            for bytes in [&self.buffer[..], part] {
                self.file.write_at(bytes, offset)?;
                offset += bytes.len() as u64;
            }
            self.buffer.clear();
        }
        if length <= SMALL_FRAME && end > self.written {
            self.written = (end + ZEROS_AHEAD).min(self.head.size);
            self.buffer.resize((self.written - offset) as usize, 0);
        }
        self.file.write_at(&self.buffer, offset)?;
        self.end = at.plus(length);
        Ok(at)
    }

    /// Makes every appended frame durable.
    pub fn sync(&mut self) -> Result<(), DiskError> {
        if self.synced < self.end && self.end.offset > 0 {
            self.note_synced(self.flush().run()?)?;
        }
        Ok(())
    }

    /// What [`sync`](Self::sync) would do now.
    pub fn flush(&self) -> Flush {
        Flush {
            file: self.file.clone(),
            end: self.end,
            has_failed: self.has_failed_sync.clone(),
        }
    }

    /// Takes account of a [`Flush`] that has run.
    pub fn note_synced(&mut self, end: Position) -> Result<(), DiskError> {
        // A segment's first frame must name the end of the last, by which a scan joins the two.
        if end.offset > 0 && end > self.synced {
            self.synced = end;
            self.watermark.write_at(&watermark::encode(end), 0)?;
        }
        Ok(())
    }

    /// Records how far the log is synced, so that damage to its last frame cannot pass for an
    /// unfinished write.
    pub fn write_watermark(&mut self) -> Result<(), DiskError> {
        if self.marked != Some(self.synced) {
            // By name, in case somebody has deleted it.
            self.watermark = self.disk.create(watermark::NAME)?;
            self.watermark
                .write_at(&watermark::encode(self.synced), 0)?;
            self.watermark.sync()?;
            self.marked = Some(self.synced);
        }
        Ok(())
    }

    /// Seals the head and starts another with this much room, in a spare file if there is one.
    /// If the disk is full, the head stays as it was.
    pub fn roll(&mut self, room: u64) -> Result<(), DiskError> {
        self.sync()?;
        let mut next = Segment::new(self.head.number + 1, 0);
        let spare = self.spares.pop().unwrap_or_else(|| spare_name(&next));
        let file = self.disk.create(&spare)?;
        let written = file.size()?;
        if let Err(error) = file
            .allocate(room)
            .and_then(|()| self.disk.rename(&spare, &next.name()))
        {
            self.disk.remove(&spare)?;
            return Err(error);
        }
        // Frames under the new salt are worthless if a crash can undo the name that holds it.
        self.disk.sync()?;
        next.size = written.max(room);
        let old_file = std::mem::replace(&mut self.file, self.disk.open(&next.name())?);
        let old = Segment {
            size: self.end.offset.into(),
            ..self.head
        };
        self.sealed.insert(old.number, old);
        (self.head, self.end, self.written) = (next, Position::start_of(next.number), written);
        old_file.truncate(old.size)?;
        old_file.sync()
    }

    /// Drops a sealed segment. Its file is kept for reuse if there are fewer than `spares`.
    pub fn retire(&mut self, number: u32, spares: usize) -> Result<(), DiskError> {
        let Some(segment) = self.sealed.remove(&number) else {
            return Ok(());
        };
        if self.spares.len() >= spares {
            return self.disk.remove(&segment.name());
        }
        self.disk.rename(&segment.name(), &spare_name(&segment))?;
        self.spares.push(spare_name(&segment));
        Ok(())
    }

    /// Removes all but `keep` of the files that wait for reuse.
    pub fn drop_spares(&mut self, keep: usize) -> Result<(), DiskError> {
        let surplus = self.spares.split_off(keep.min(self.spares.len()));
        surplus.iter().try_for_each(|name| self.disk.remove(name))
    }
}

fn spare_name(segment: &Segment) -> String {
    format!("{SPARE_PREFIX}{:010}-{:08x}", segment.number, segment.salt)
}

/// After a failed sync the page cache goes on showing bytes that the disk never got, and no later
/// sync writes them unless they are written again.
fn write_again(file: &dyn File, from: u32, to: u32) -> Result<(), DiskError> {
    const CHUNK: u32 = 1 << 20;
    let mut bytes = Vec::new();
    for offset in (from..to).step_by(CHUNK as usize) {
        bytes.resize(CHUNK.min(to - offset) as usize, 0);
        file.read_at(&mut bytes, offset.into())?;
        file.write_at(&bytes, offset.into())?;
    }
    Ok(())
}
