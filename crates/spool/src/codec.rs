//! The few types that everything on disk is made of. Integers are LEB128.

/// Stored bytes are not what this version writes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("stored data cannot be decoded: {0}")]
pub struct Undecodable(pub String);

pub(crate) type Result<T> = std::result::Result<T, Undecodable>;

#[cold]
pub(crate) fn undecodable(why: impl ToString) -> Undecodable {
    Undecodable(why.to_string())
}

pub(crate) trait Writer {
    fn number(&mut self, value: impl Into<u64>);
    fn bytes(&mut self, bytes: &[u8]);

    fn text(&mut self, text: &str) {
        self.bytes(text.as_bytes());
    }

    #[inline]
    fn optional(&mut self, value: Option<u64>) {
        self.number(value.map_or(0, |value| value.saturating_add(1)));
    }
}

impl Writer for Vec<u8> {
    #[inline]
    fn number(&mut self, value: impl Into<u64>) {
        let mut value = value.into();
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    #[inline]
    fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }
}

pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn number<T: TryFrom<u64>>(&mut self) -> Result<T> {
        if let [byte @ ..0x80, rest @ ..] = self.0
            && let Ok(small) = u64::from(*byte).try_into()
        {
            self.0 = rest;
            return Ok(small);
        }
        let mut value = 0;
        for (at, &byte) in self.0.iter().take(10).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * at);
            if byte < 0x80 {
                self.0 = &self.0[at + 1..];
                return value
                    .try_into()
                    .map_err(|_| undecodable("a number is out of range"));
            }
        }
        Err(undecodable("a number is cut short"))
    }

    #[inline]
    pub fn optional(&mut self) -> Result<Option<u64>> {
        Ok(self.number::<u64>()?.checked_sub(1))
    }

    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let length: usize = self.number()?;
        self.0
            .split_off(..length)
            .ok_or_else(|| undecodable("a field is cut short"))
    }

    #[inline]
    pub fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(undecodable)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.bytes()?.try_into().map_err(undecodable)
    }
}
