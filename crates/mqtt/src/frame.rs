use crate::error::Violation;
use crate::wire::read_varint;

/// The largest packet that the protocol can describe, with its fixed header.
pub const MAX_PACKET_BYTES: usize = 5 + 0x0fff_ffff;

/// One whole packet, not yet decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    /// The packet type and its flags.
    pub first_byte: u8,
    /// What follows the fixed header.
    pub body: &'a [u8],
}

/// What the start of a stream holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split<'a> {
    /// A packet, and the bytes after it.
    Whole(Frame<'a>, &'a [u8]),
    /// Less than a packet. Trying again is useless until the input has this many bytes.
    Needs(usize),
}

impl<'a> Frame<'a> {
    /// Finds the first packet. One of more than `limit` bytes is refused from its header alone.
    #[inline]
    pub fn split(input: &'a [u8], limit: usize) -> Result<Split<'a>, Violation> {
        let [first_byte, ref after @ ..] = *input else {
            return Ok(Split::Needs(2));
        };
        let Some((remaining, length)) = read_varint(after)? else {
            return Ok(Split::Needs(input.len() + 1));
        };
        let bytes = 1 + length + remaining as usize;
        if bytes > limit {
            let (bytes, limit) = (bytes as u32, limit as u32);
            return Err(Violation::TooLarge { bytes, limit });
        }
        Ok(match after[length..].split_at_checked(remaining as usize) {
            Some((body, rest)) => Split::Whole(Self { first_byte, body }, rest),
            None => Split::Needs(bytes),
        })
    }

    /// Whether it is a PUBLISH, which callers in a hurry decode without going through `Packet`.
    #[inline]
    pub fn is_publish(&self) -> bool {
        self.first_byte >> 4 == 3
    }
}
