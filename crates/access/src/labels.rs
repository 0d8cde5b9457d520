//! Finding a topic's levels, and looking them up, a word at a time.

use hashbrown::HashMap;

/// The size of a word. A level that is shorter is its own key, since no topic holds a NUL.
const WORD: usize = 16;

/// One level of a topic.
#[derive(Clone, Copy)]
pub struct Label<'a> {
    pub bytes: &'a [u8],
    /// Its first bytes, padded with zeros.
    word: u128,
}

/// A map from labels.
#[derive(Default)]
pub struct Labels<V> {
    short: HashMap<u128, V>,
    long: HashMap<Box<[u8]>, V>,
}

impl<'a> Label<'a> {
    /// The level at the start of `text`.
    #[inline]
    pub fn first(text: &'a [u8]) -> Self {
        const ONES: u128 = u128::MAX / 0xff;
        let word = u128::from_le_bytes(text.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; WORD];
            padded[..text.len()].copy_from_slice(text);
            padded
        }));
        // The lowest set bit is in the first byte that is a slash.
        let differences = word ^ (ONES * u128::from(b'/'));
        let slashes = differences.wrapping_sub(ONES) & !differences & (ONES << 7);
        let end = match slashes {
            0 => text
                .iter()
                .position(|&byte| byte == b'/')
                .unwrap_or(text.len()),
            _ => slashes.trailing_zeros() as usize / 8,
        };
        Self { bytes: text, word }.prefix(end)
    }

    /// Its first `length` bytes, which it must have.
    #[inline]
    pub fn prefix(self, length: usize) -> Self {
        let beyond = u128::MAX.checked_shl(8 * length as u32).unwrap_or(0);
        Self {
            bytes: &self.bytes[..length],
            word: self.word & !beyond,
        }
    }
}

impl<V: Copy + Default> Labels<V> {
    pub fn entry(&mut self, label: Label<'_>) -> &mut V {
        match label.bytes.len() < WORD {
            true => self.short.entry(label.word).or_default(),
            false => self.long.entry(label.bytes.into()).or_default(),
        }
    }

    #[inline]
    pub fn get(&self, label: Label<'_>) -> V {
        let found = match label.bytes.len() < WORD {
            true => self.short.get(&label.word),
            false => self.long.get(label.bytes),
        };
        found.copied().unwrap_or_default()
    }
}
