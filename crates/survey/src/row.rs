//! Topics that are taken to have one template.

use crate::column::{Column, Look};

#[derive(Clone, Debug)]
pub(crate) struct Row {
    pub columns: Vec<Column>,
    /// The position of its version.
    pub version: Option<usize>,
    pub example: Box<str>,
}

/// What topics must share to have one template: their length, version and empty levels.
pub(crate) type Frame = Vec<Option<Box<str>>>;

impl Row {
    pub fn count(&self) -> u64 {
        self.columns[0].count()
    }

    pub fn frame(&self) -> Frame {
        let levels = self.example.split('/').enumerate();
        let is_fixed = |at, level: &str| level.is_empty() || self.version == Some(at);
        Vec::from_iter(levels.map(|(at, level)| is_fixed(at, level).then(|| level.into())))
    }

    pub fn absorb(&mut self, other: Self) {
        let pairs = self.columns.iter_mut().zip(other.columns);
        pairs.for_each(|(own, other)| own.absorb(other));
        if other.example < self.example {
            self.example = other.example;
        }
    }

    pub fn bytes(&self) -> usize {
        let columns = self.columns.iter().map(Column::bytes);
        2 * size_of::<Self>() + self.example.len() + 48 + columns.sum::<usize>()
    }

    /// Whether a version follows this level.
    pub fn is_root(&self, at: usize) -> bool {
        self.version.is_some_and(|version| at < version)
    }

    /// The values of a level, if they are taken to be all that it has.
    pub fn values(&self, at: usize) -> Option<impl ExactSizeIterator<Item = &str> + Clone> {
        let column = &self.columns[at];
        let words = column.words.iter().map(|word| &*word.0);
        let has_digit = || {
            words
                .clone()
                .any(|it| it.bytes().any(|b| b.is_ascii_digit()))
        };
        let is_closed = match words.len() {
            0 => false,
            1 if at == 0 || self.version == Some(at) || column.longest == 0 => true,
            // `pri1` to `pri3` are a list, and `truck1` to `truck9` the start of a fleet.
            6.. if column.is_numbered() && !self.is_root(at) => false,
            _ if column.is_settled() => true,
            // With little to go on, a word's place must say what it is.
            _ if self.version == Some(at + 1) => true,
            _ if has_digit() => words.len() == 1 && self.is_root(at),
            1 => self.version.is_none() || self.is_root(at),
            few => few <= 4 && self.is_root(at),
        };
        is_closed.then_some(words)
    }

    pub fn is_numeric(&self, at: usize) -> bool {
        self.columns[at].is_all(&[Look::Integer, Look::Decimal])
    }
}
