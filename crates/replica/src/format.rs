//! The file that marks a directory as a store, and says which version of the format it has.

use std::io::Write;

use topicmesh_log::{Disk, DiskError, Segment, write_atomically};

use crate::{StoreError, checkpoint};

pub const VERSION: u32 = 1;
pub const NAME: &str = "format";
const PREFIX: &str = "topicmesh store ";

/// The length beyond which a file is not worth reading as a format file.
pub const MAX_BYTES: u64 = 64;

pub fn text() -> String {
    format!("{PREFIX}{VERSION}\n")
}

pub fn write(disk: &dyn Disk) -> Result<(), DiskError> {
    write_atomically(disk, NAME, |file| file.write_all(text().as_bytes())).map(drop)
}

/// The version that a format file declares.
pub fn parse(bytes: &[u8]) -> Option<u32> {
    str::from_utf8(bytes)
        .ok()?
        .strip_prefix(PREFIX)?
        .trim_end()
        .parse()
        .ok()
}

pub fn is_data(name: &str) -> bool {
    name == NAME || Segment::is_name(name) || checkpoint::is_name(name)
}

/// Whether a directory has a store, or part of one.
pub fn has_data(disk: &dyn Disk) -> Result<bool, DiskError> {
    Ok(disk.list()?.iter().any(|name| is_data(name)))
}

/// Makes a directory without data a store.
pub fn verify_or_begin(disk: &dyn Disk) -> Result<(), StoreError> {
    if !has_data(disk)? {
        write(disk)?;
    }
    verify(disk)
}

pub fn verify(disk: &dyn Disk) -> Result<(), StoreError> {
    let mut bytes = Vec::new();
    if disk.list()?.iter().any(|name| name == NAME) {
        let file = disk.open(NAME)?;
        bytes.resize(file.size()?.min(MAX_BYTES) as usize, 0);
        file.read_at(&mut bytes, 0)?;
    }
    let directory = disk.path().to_owned();
    match parse(&bytes) {
        Some(VERSION) => Ok(()),
        Some(found) => Err(StoreError::Version { directory, found }),
        None => Err(StoreError::NotAStore(directory)),
    }
}
