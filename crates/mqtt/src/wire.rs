//! MQTT's data types (section 1.5).

use std::num::NonZeroU16;

use topicmesh_topic::forbidden_character;

use crate::error::Violation;

/// The longest string or binary field. Encoding a longer one panics.
pub const MAX_FIELD_BYTES: usize = u16::MAX as usize;

const TRUNCATED: Violation = Violation::Malformed("a field runs past the end of the packet");

/// What is left of a packet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn finish(&self) -> Result<(), Violation> {
        match self.is_empty() {
            true => Ok(()),
            false => Err(Violation::Malformed("bytes follow the last field")),
        }
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&'a [u8], Violation> {
        self.0.split_off(..count).ok_or(TRUNCATED)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Violation> {
        let (head, rest) = self.0.split_first_chunk().ok_or(TRUNCATED)?;
        self.0 = rest;
        Ok(*head)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Violation> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn flag(&mut self) -> Result<bool, Violation> {
        match self.byte()? {
            byte @ (0 | 1) => Ok(byte == 1),
            _ => Err(Violation::Protocol(
                "a property that must be 0 or 1 is neither",
            )),
        }
    }

    #[inline]
    pub fn short(&mut self) -> Result<u16, Violation> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn long(&mut self) -> Result<u32, Violation> {
        self.array().map(u32::from_be_bytes)
    }

    #[inline]
    pub fn packet_id(&mut self) -> Result<NonZeroU16, Violation> {
        NonZeroU16::new(self.short()?).ok_or(Violation::Protocol("the packet identifier is 0"))
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u32, Violation> {
        let (value, length) = read_varint(self.0)?.ok_or(TRUNCATED)?;
        self.0 = &self.0[length..];
        Ok(value)
    }

    #[inline]
    pub fn binary(&mut self) -> Result<&'a [u8], Violation> {
        let length = self.short()?;
        self.take(length.into())
    }

    /// A string that the caller goes on to check as a topic.
    #[inline]
    pub fn utf8(&mut self) -> Result<&'a str, Violation> {
        str::from_utf8(self.binary()?).map_err(|_| Violation::Malformed("a string is not UTF-8"))
    }

    pub fn string(&mut self) -> Result<&'a str, Violation> {
        let text = self.utf8()?;
        match forbidden_character(text) {
            None => Ok(text),
            Some(_) => Err(Violation::Malformed(
                "a string holds a control character or non-character",
            )),
        }
    }

    pub fn pair(&mut self) -> Result<(&'a str, &'a str), Violation> {
        Ok((self.string()?, self.string()?))
    }
}

/// A variable byte integer and its length, or `None` if `input` ends within it.
#[inline]
pub(crate) fn read_varint(input: &[u8]) -> Result<Option<(u32, usize)>, Violation> {
    let mut value = 0;
    for at in 0..4 {
        let Some(&byte) = input.get(at) else {
            return Ok(None);
        };
        value |= u32::from(byte & 0x7f) << (7 * at);
        match byte {
            0 if at > 0 => return Err(Violation::Malformed("an integer has a needless last byte")),
            0..0x80 => return Ok(Some((value, at + 1))),
            _ => {}
        }
    }
    Err(Violation::Malformed("an integer is longer than four bytes"))
}

#[inline]
pub(crate) fn varint_len(value: usize) -> usize {
    match value {
        0..0x80 => 1,
        0x80..0x4000 => 2,
        0x4000..0x20_0000 => 3,
        _ => 4,
    }
}

/// The counterpart of [`Reader`].
pub(crate) trait Writer {
    fn byte(&mut self, value: u8);
    fn raw(&mut self, bytes: &[u8]);

    fn flag(&mut self, value: bool) {
        self.byte(value.into());
    }

    #[inline]
    fn short(&mut self, value: u16) {
        self.raw(&value.to_be_bytes());
    }

    fn long(&mut self, value: u32) {
        self.raw(&value.to_be_bytes());
    }

    #[inline]
    fn varint(&mut self, mut value: u32) {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8);
    }

    #[inline]
    fn binary(&mut self, bytes: &[u8]) {
        self.short(u16::try_from(bytes.len()).expect("a field fits MAX_FIELD_BYTES"));
        self.raw(bytes);
    }

    #[inline]
    fn string(&mut self, text: &str) {
        self.binary(text.as_bytes());
    }

    fn pair(&mut self, (name, value): (&str, &str)) {
        self.string(name);
        self.string(value);
    }
}

impl Writer for Vec<u8> {
    #[inline]
    fn byte(&mut self, value: u8) {
        self.push(value);
    }

    #[inline]
    fn raw(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

/// Counts what would be written, since MQTT puts each length before its content.
#[derive(Default)]
pub(crate) struct Measure(pub usize);

impl Writer for Measure {
    #[inline]
    fn byte(&mut self, _: u8) {
        self.0 += 1;
    }

    #[inline]
    fn raw(&mut self, bytes: &[u8]) {
        self.0 += bytes.len();
    }
}
