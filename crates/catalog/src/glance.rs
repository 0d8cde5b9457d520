//! Passing the usual level at a glance, with few branches for the processor to guess.
//!
//! A yes is certain. After a no, the field's own rules decide.

use std::sync::Arc;

use topicmesh_resource::LevelKind;

use crate::definition::{Definition, Slot};
use crate::pattern::Outline;
use crate::tree::Levels;

const WORD_BYTES: usize = size_of::<u128>();
/// More values than this are quicker to hash.
const MOST_WORDS: usize = 8;

#[derive(Debug)]
pub(crate) enum Glance {
    /// The values, padded with the zeros that no topic holds.
    Words(Box<[u128]>),
    /// With the most bytes.
    Outline(Arc<Outline>, usize),
    /// Any text of up to so many bytes.
    Short(usize),
}

impl Glance {
    pub fn at(definition: &Definition, level: usize) -> Self {
        let Slot::Field(field) = definition.slots[level] else {
            return Self::Short(0);
        };
        let field = &definition.fields[field];
        let (rules, most) = (
            &field.rules,
            field.rules.max_length.map_or(usize::MAX, usize::from),
        );
        if (1..=MOST_WORDS).contains(&rules.values.len()) {
            let short = rules
                .values
                .iter()
                .filter(|it| it.len() < WORD_BYTES && field.takes(it));
            return Self::Words(
                short
                    .map(|it| {
                        it.bytes()
                            .rfold(0, |word, byte| word << 8 | u128::from(byte))
                    })
                    .collect(),
            );
        }
        match &field.pattern {
            _ if rules.kind != LevelKind::Text
                || !rules.values.is_empty()
                || rules.min_length.is_some() =>
            {
                Self::Short(0)
            }
            Some(matcher) => matcher
                .outline
                .clone()
                .map_or(Self::Short(0), |it| Self::Outline(it, most)),
            None => Self::Short(most),
        }
    }

    /// The level must not be empty.
    #[inline]
    pub fn passes(&self, levels: &Levels<'_>, at: usize) -> bool {
        let (onward, length) = levels.onward(at);
        match self {
            Self::Words(words) => onward
                .first_chunk()
                .filter(|_| length < WORD_BYTES)
                .is_some_and(|&bytes| {
                    let word = u128::from_le_bytes(bytes) & ((1 << (8 * length)) - 1);
                    words.iter().fold(false, |found, &it| found | (it == word))
                }),
            Self::Outline(outline, most) => length <= *most && outline.fits(&onward[..length]),
            Self::Short(most) => length <= *most,
        }
    }
}
