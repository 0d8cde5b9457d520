//! Reading a log back, and telling an unfinished write from damage.
//!
//! Where the frames stop, either a crash cut a write short or something was destroyed. It is damage
//! exactly if a later frame, the watermark or the caller knows that the log was synced past there.

use std::sync::Arc;

use memchr::memmem;

use crate::frame::{HEADER_BYTES, Header};
use crate::{Disk, DiskError, File, Position, Segment, Segments, watermark};

const READ_BYTES: usize = 256 << 10;

/// What a scan found.
#[derive(Debug)]
pub struct Scan {
    /// Every segment in the directory, scanned or not.
    pub segments: Segments,
    /// The position after the last sound frame.
    pub end: Position,
    /// Stretches that were synced and can no longer be read.
    pub damage: Vec<Damage>,
    /// The log is known to have been synced up to here.
    pub(crate) synced: Position,
    /// Sound frames beyond the end, from writes that reached the disk out of order.
    pub(crate) strays: Vec<Position>,
}

/// A stretch of the log that was synced and can no longer be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damage {
    /// Its first byte.
    pub from: Position,
    /// The position after its last.
    pub to: Position,
}

/// Visits the position and payload of each sound frame from the start of `known`'s segment, going
/// on past any damage. The caller knows that the log reached `known`. Nothing is written.
pub fn scan<E: From<DiskError>>(
    disk: &dyn Disk,
    known: Position,
    mut visit: impl FnMut(Position, &[u8]) -> Result<(), E>,
) -> Result<Scan, E> {
    let mut scan = Scan {
        segments: Segment::list(disk)?,
        end: Position::start_of(known.segment),
        damage: Vec::new(),
        synced: watermark::read(disk)?.map_or(known, |mark| mark.max(known)),
        strays: Vec::new(),
    };
    let mut frames = Frames {
        disk,
        segments: scan.segments.clone(),
        window: None,
    };
    while let Some((at, header)) = frames.first_from(scan.end)? {
        let follows = at == scan.end || (at.offset == 0 && header.synced == scan.end);
        if !follows {
            if !scan.was_synced_past_end(&mut frames)? {
                break;
            }
            scan.note_damage(if at.offset == 0 { header.synced } else { at });
        }
        visit(at, frames.payload(at, header)?)?;
        scan.end = at.plus(header.frame_bytes());
        scan.synced = scan.synced.max(header.synced);
    }
    let is_missing = scan.end != Position::FIRST && !scan.segments.contains_key(&scan.end.segment);
    if scan.synced > scan.end || is_missing {
        scan.note_damage(scan.synced);
    }
    Ok(scan)
}

impl Scan {
    /// Looks beyond the end for a frame that vouches for it, and notes the strays if none does.
    fn was_synced_past_end(&mut self, frames: &mut Frames) -> Result<bool, DiskError> {
        let mut from = self.end;
        while self.synced <= self.end {
            let Some((at, header)) = frames.first_from(from)? else {
                return Ok(false);
            };
            self.strays.push(at);
            self.synced = self.synced.max(header.synced);
            from = at.plus(header.frame_bytes());
        }
        self.strays.clear();
        Ok(true)
    }

    fn note_damage(&mut self, to: Position) {
        let Position { segment, offset } = self.end;
        let size = self.segments.get(&segment).map(|segment| segment.size);
        let is_complete = offset > 0 && size == Some(offset.into()) && to.segment > segment;
        let from = if is_complete {
            Position::start_of(segment + 1)
        } else {
            self.end
        };
        self.damage.push(Damage {
            from,
            to: to.max(from),
        });
    }
}

/// Finds sound frames anywhere in the log.
struct Frames<'a> {
    disk: &'a dyn Disk,
    segments: Segments,
    window: Option<Window>,
}

impl Frames<'_> {
    fn first_from(&mut self, mut from: Position) -> Result<Option<(Position, Header)>, DiskError> {
        while let Some((&number, _)) = self.segments.range(from.segment..).next() {
            from = from.max(Position::start_of(number));
            if let Some((offset, header)) = self.window(number)?.first_from(from.offset)? {
                return Ok(Some((
                    Position {
                        segment: number,
                        offset,
                    },
                    header,
                )));
            }
            from = Position::start_of(number + 1);
        }
        Ok(None)
    }

    fn payload(&mut self, at: Position, header: Header) -> Result<&[u8], DiskError> {
        let frame = self
            .window(at.segment)?
            .read(at.offset, header.frame_bytes())?;
        Ok(&frame[HEADER_BYTES..header.frame_bytes()])
    }

    fn window(&mut self, number: u32) -> Result<&mut Window, DiskError> {
        let window = match self.window.take() {
            Some(window) if window.segment.number == number => window,
            _ => {
                let segment = self.segments[&number];
                let file = self.disk.open(&segment.name())?;
                Window {
                    segment,
                    file,
                    start: 0,
                    bytes: Vec::new(),
                }
            }
        };
        Ok(self.window.insert(window))
    }
}

/// The part of one segment that is in memory.
struct Window {
    segment: Segment,
    file: Arc<dyn File>,
    start: u32,
    bytes: Vec<u8>,
}

impl Window {
    fn first_from(&mut self, mut offset: u32) -> Result<Option<(u32, Header)>, DiskError> {
        let salt = self.segment.salt;
        while self.left(offset) >= HEADER_BYTES {
            let bytes = self.read(offset, HEADER_BYTES)?;
            let Some(header) = Header::decode(bytes, salt, offset) else {
                // Failing a match, keep the last bytes: the salt may straddle the window's edge.
                let found = memmem::find(&bytes[1..], &salt.to_le_bytes());
                offset += 1 + found.unwrap_or(bytes.len() - size_of_val(&salt)) as u32;
                continue;
            };
            let length = header.frame_bytes();
            if length <= self.left(offset)
                && header.matches(&self.read(offset, length)?[HEADER_BYTES..length])
            {
                return Ok(Some((offset, header)));
            }
            offset += 1;
        }
        Ok(None)
    }

    fn left(&self, offset: u32) -> usize {
        self.segment
            .size
            .min(u32::MAX.into())
            .saturating_sub(offset.into()) as usize
    }

    /// At least `length` bytes from `offset`, which the file must have.
    fn read(&mut self, offset: u32, length: usize) -> Result<&[u8], DiskError> {
        if offset < self.start || (offset - self.start) as usize + length > self.bytes.len() {
            self.bytes
                .resize(length.max(READ_BYTES).min(self.left(offset)), 0);
            self.file.read_at(&mut self.bytes, offset.into())?;
            self.start = offset;
        }
        Ok(&self.bytes[(offset - self.start) as usize..])
    }
}
