//! A small file that says how far the log is known to be synced.
//!
//! Each frame vouches for those before it, so nothing in the log vouches for the last. The
//! watermark does, and from outside, so it also exposes a log that was cut short. It is written after
//! each sync, and itself synced only at rest, so a power cut can leave it behind but never ahead.

use crate::{Disk, DiskError, Position};

/// The name of the file.
pub const NAME: &str = "watermark";

/// What the file holds: the position and its CRC-32.
pub fn encode(synced: Position) -> [u8; 12] {
    let position = synced.to_bits().to_le_bytes();
    let mut bytes = [0; 12];
    bytes[..8].copy_from_slice(&position);
    bytes[8..].copy_from_slice(&crc32fast::hash(&position).to_le_bytes());
    bytes
}

/// Reads the watermark. It is overwritten in place, so a crash may leave none.
pub fn read(disk: &dyn Disk) -> Result<Option<Position>, DiskError> {
    if !disk.list()?.iter().any(|name| name == NAME) {
        return Ok(None);
    }
    let file = disk.open(NAME)?;
    let mut bytes = [0; 12];
    if file.size()? < bytes.len() as u64 {
        return Ok(None);
    }
    file.read_at(&mut bytes, 0)?;
    let [position @ .., _, _, _, _] = bytes;
    let position = Position::from_bits(u64::from_le_bytes(position));
    Ok((encode(position) == bytes).then_some(position))
}
