//! A file with the whole state but for message bodies, so that older log need not be replayed.
//!
//! It holds the length of the header, the [`Header`], the spool's snapshot, and a CRC-32 of all that.

use std::io::{self, BufWriter, Write};

use topicmesh_log::{Disk, DiskError, File, Position, write_atomically};
use topicmesh_spool::{Snapshot, State};

use crate::field::Field;
use crate::raft::{Applied, Vote};

const PREFIX: &str = "checkpoint-";
const BUFFER_BYTES: usize = 256 << 10;

/// What Raft needs to carry on from a checkpoint.
#[derive(Clone)]
pub struct Header {
    /// Every entry that the checkpoint lacks lies at or after this.
    pub resume: Position,
    pub vote: Option<Vote>,
    pub applied: Applied,
}

/// A checkpoint on disk. Number 0 stands for the empty state before the first.
#[derive(Clone)]
pub struct Checkpoint {
    pub number: u64,
    pub size: u64,
    pub header: Header,
}

impl Default for Checkpoint {
    fn default() -> Self {
        let header = Header {
            resume: Position::FIRST,
            vote: None,
            applied: Applied::default(),
        };
        Self {
            number: 0,
            size: 0,
            header,
        }
    }
}

impl Field for Header {
    fn put(&self, output: &mut Vec<u8>) {
        (self.resume.to_bits(), self.vote).put(output);
        self.applied.put(output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let (resume, vote) = Field::take(input)?;
        let applied = Field::take(input)?;
        Some(Self {
            resume: Position::from_bits(resume),
            vote,
            applied,
        })
    }
}

pub fn name(number: u64) -> String {
    format!("{PREFIX}{number:010}")
}

pub fn is_name(name: &str) -> bool {
    parse(name).is_some()
}

fn parse(text: &str) -> Option<u64> {
    let number = text.strip_prefix(PREFIX)?.parse().ok()?;
    (name(number) == text && number < u64::MAX).then_some(number)
}

/// The numbers of the checkpoints in a directory, newest first.
pub fn list(disk: &dyn Disk) -> Result<Vec<u64>, DiskError> {
    let mut numbers: Vec<u64> = disk.list()?.iter().filter_map(|name| parse(name)).collect();
    numbers.sort_by(|a, b| b.cmp(a));
    Ok(numbers)
}

pub fn remove_before(disk: &dyn Disk, number: u64) -> Result<(), DiskError> {
    let mut older = list(disk)?.into_iter().filter(|&other| other < number);
    older.try_for_each(|other| disk.remove(&name(other)))
}

pub fn write(
    disk: &dyn Disk,
    number: u64,
    header: Header,
    snapshot: Snapshot,
) -> Result<Checkpoint, DiskError> {
    let size = write_atomically(disk, &name(number), |file| {
        let summed = Summed {
            inner: file,
            hasher: crc32fast::Hasher::new(),
        };
        let mut output = BufWriter::with_capacity(BUFFER_BYTES, summed);
        let mut head = Vec::new();
        header.put(&mut head);
        output.write_all(&(head.len() as u64).to_le_bytes())?;
        output.write_all(&head)?;
        snapshot.write(&mut output)?;
        let Summed { inner, hasher } = output.into_inner().map_err(|error| error.into_error())?;
        inner.write_all(&hasher.finalize().to_le_bytes())
    })?;
    Ok(Checkpoint {
        number,
        size,
        header,
    })
}

/// Reads a checkpoint, or nothing if it is damaged.
pub fn read(disk: &dyn Disk, number: u64) -> Result<Option<(Checkpoint, State)>, DiskError> {
    let file = disk.open(&name(number))?;
    let size = file.size()?;
    let Some(end) = size.checked_sub(4) else {
        return Ok(None);
    };
    let (mut hasher, mut checksum) = (crc32fast::Hasher::new(), [0; 4]);
    file.read_at(&mut checksum, end)?;
    in_parts(&*file, end, |part| {
        hasher.update(std::mem::take(part));
        Some(())
    })?;
    if hasher.finalize() != u32::from_le_bytes(checksum) {
        return Ok(None);
    }
    let (mut header, mut state) = (None, State::default());
    let is_whole = in_parts(&*file, end, |part| {
        if header.is_none() {
            let length = u64::take(part)?;
            header = Some(Header::take(&mut part.split_off(..length as usize)?)?);
        }
        state.restore(part).ok()
    })?;
    Ok(header.filter(|_| is_whole).map(|header| {
        (
            Checkpoint {
                number,
                size,
                header,
            },
            state,
        )
    }))
}

/// Offers `take` a file up to `end` in parts, so that it is never all in memory beside the state.
/// What is left of one part starts the next. Says whether everything was taken.
fn in_parts(
    file: &dyn File,
    end: u64,
    mut take: impl FnMut(&mut &[u8]) -> Option<()>,
) -> Result<bool, DiskError> {
    let (mut buffer, mut offset) = (Vec::new(), 0);
    while offset < end {
        let (left, more) = (buffer.len(), (end - offset).min(BUFFER_BYTES as u64));
        buffer.resize(left + more as usize, 0);
        file.read_at(&mut buffer[left..], offset)?;
        let mut part = &buffer[..];
        if take(&mut part).is_none() {
            return Ok(false);
        }
        let taken = buffer.len() - part.len();
        buffer.drain(..taken);
        offset += more;
    }
    Ok(buffer.is_empty())
}

/// Keeps the checksum of what passes through.
struct Summed<T> {
    inner: T,
    hasher: crc32fast::Hasher,
}

impl<W: Write> Write for Summed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
