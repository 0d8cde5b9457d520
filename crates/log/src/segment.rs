//! Segment files and positions in them.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use crate::frame::{HEADER_BYTES, Header};
use crate::{Disk, DiskError};

/// A byte in the log. Later bytes compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The segment's number.
    pub segment: u32,
    /// The distance from the start of its file.
    pub offset: u32,
}

impl Position {
    /// Where a new log begins.
    pub const FIRST: Self = Self::start_of(1);

    /// The first byte of a segment.
    pub const fn start_of(segment: u32) -> Self {
        Self { segment, offset: 0 }
    }

    /// The position `bytes` further on in the same segment.
    pub fn plus(self, bytes: usize) -> Self {
        Self {
            offset: self.offset + bytes as u32,
            ..self
        }
    }

    /// The position as one number that sorts the same way.
    pub fn to_bits(self) -> u64 {
        u64::from(self.segment) << 32 | u64::from(self.offset)
    }

    /// The reverse of [`Position::to_bits`].
    pub fn from_bits(bits: u64) -> Self {
        Self {
            segment: (bits >> 32) as u32,
            offset: bits as u32,
        }
    }
}

/// The segments in a directory, by number.
pub type Segments = BTreeMap<u32, Segment>;

/// One file of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Its place among the others, from 1.
    pub number: u32,
    /// The length of the file.
    pub size: u64,
    /// Part of the name and of every checksum, so one rename voids all the frames in a recycled
    /// file. It is random, so a payload cannot pose as a frame.
    pub(crate) salt: u32,
}

impl Segment {
    pub(crate) fn new(number: u32, size: u64) -> Self {
        // No zero byte, so that searching for the salt is quick in a zero-filled tail.
        let salt = RandomState::new().hash_one(number) as u32 | 0x0101_0101;
        Self { number, size, salt }
    }

    /// Finds the segments in a directory.
    pub fn list(disk: &dyn Disk) -> Result<Segments, DiskError> {
        let mut segments = Segments::new();
        for name in disk.list()? {
            if let Some(segment) = Self::parse(&name) {
                let size = disk.open(&name)?.size()?;
                segments.insert(segment.number, Self { size, ..segment });
            }
        }
        Ok(segments)
    }

    /// Whether a file of this name is a segment.
    pub fn is_name(name: &str) -> bool {
        Self::parse(name).is_some()
    }

    /// The name of its file.
    pub fn name(&self) -> String {
        format!("{:010}-{:08x}.log", self.number, self.salt)
    }

    /// The payload of the frame that was read at `offset`, if it matches its checksums.
    pub fn payload<'a>(&self, frame: &'a [u8], offset: u32) -> Option<&'a [u8]> {
        let header = Header::decode(frame, self.salt, offset)?;
        frame
            .get(HEADER_BYTES..header.frame_bytes())
            .filter(|payload| header.matches(payload))
    }

    /// As much as is known of the name of a file that is missing.
    pub fn name_of_missing(number: u32) -> String {
        format!("{number:010}-*.log")
    }

    fn parse(name: &str) -> Option<Self> {
        let (number, salt) = name.strip_suffix(".log")?.split_once('-')?;
        let salt = u32::from_str_radix(salt, 16).ok()?;
        let segment = Self {
            number: number.parse().ok()?,
            size: 0,
            salt,
        };
        (segment.name() == name && (1..u32::MAX).contains(&segment.number)).then_some(segment)
    }
}
