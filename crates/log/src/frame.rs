//! The header in front of every payload.
//!
//! | Bytes | Field, little-endian |
//! |---|---|
//! | 4 | The segment's salt, by which frames are found again after damage |
//! | 4 | The length of the payload |
//! | 8 | The position up to which the log was synced when this frame was written |
//! | 4 | CRC-32 of the payload |
//! | 4 | CRC-32 of the above, started from the salt and the frame's offset |

use crate::Position;

/// The bytes that a frame adds to its payload.
pub const HEADER_BYTES: usize = 24;

#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub length: u32,
    pub synced: Position,
    checksum: u32,
}

impl Header {
    pub fn new(payload: &[&[u8]], synced: Position) -> Self {
        let mut hasher = crc32fast::Hasher::new();
        payload.iter().for_each(|part| hasher.update(part));
        let length = payload.iter().map(|part| part.len() as u32).sum();
        Self {
            length,
            synced,
            checksum: hasher.finalize(),
        }
    }

    pub fn encode(&self, salt: u32, offset: u32) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        bytes[..4].copy_from_slice(&salt.to_le_bytes());
        bytes[4..8].copy_from_slice(&self.length.to_le_bytes());
        bytes[8..16].copy_from_slice(&self.synced.to_bits().to_le_bytes());
        bytes[16..20].copy_from_slice(&self.checksum.to_le_bytes());
        let mut hasher = crc32fast::Hasher::new_with_initial(salt ^ offset);
        hasher.update(&bytes[..20]);
        bytes[20..].copy_from_slice(&hasher.finalize().to_le_bytes());
        bytes
    }

    /// The header at the start of `bytes`, if it was written at this offset under this salt.
    pub fn decode(bytes: &[u8], salt: u32, offset: u32) -> Option<Self> {
        let bytes: &[u8; HEADER_BYTES] = bytes.first_chunk()?;
        let header = Self {
            length: u32::from_le_bytes(*bytes[4..].first_chunk()?),
            synced: Position::from_bits(u64::from_le_bytes(*bytes[8..].first_chunk()?)),
            checksum: u32::from_le_bytes(*bytes[16..].first_chunk()?),
        };
        (header.encode(salt, offset) == *bytes).then_some(header)
    }

    pub fn matches(&self, payload: &[u8]) -> bool {
        crc32fast::hash(payload) == self.checksum
    }

    pub fn frame_bytes(&self) -> usize {
        HEADER_BYTES + self.length as usize
    }
}
