//! A field's regular expression, with a short cut for the kind that fields usually have.

use std::iter;
use std::sync::Arc;

use regex::{Regex, RegexBuilder};
use regex_syntax::hir::{Class, Hir, HirKind, Look};

/// The most memory that one pattern may compile to.
const MAX_BYTES: usize = 4 << 20;
/// The short cut covers values shorter than this.
const POSITIONS: usize = 64;

#[derive(Debug)]
pub(crate) struct Matcher {
    regex: Regex,
    pub outline: Option<Arc<Outline>>,
}

/// Some of what a pattern such as `cust[0-9]+` matches: the ASCII characters that each position
/// may have. Nothing here waits on the byte before, as an automaton must.
#[derive(Debug)]
pub(crate) struct Outline {
    /// For each character, a bit for each position that allows it.
    positions: [u64; 256],
    /// A bit for each length.
    lengths: u64,
}

impl Matcher {
    pub fn new(pattern: &str) -> Result<Self, String> {
        let regex = RegexBuilder::new(&format!("^(?:{pattern})$"))
            .size_limit(MAX_BYTES)
            .build();
        Ok(Self {
            regex: regex.map_err(|it| it.to_string())?,
            outline: regex_syntax::parse(pattern)
                .ok()
                .and_then(|it| Outline::of(&it))
                .map(Arc::new),
        })
    }

    /// Whether it matches all of a value.
    #[inline]
    pub fn matches(&self, value: &str) -> bool {
        self.outline
            .as_ref()
            .is_some_and(|it| it.fits(value.as_bytes()))
            || self.regex.is_match(value)
    }
}

impl Outline {
    /// Only the last part may vary in length, or positions would shift.
    fn of(pattern: &Hir) -> Option<Self> {
        let parts = match pattern.kind() {
            HirKind::Concat(parts) => &parts[..],
            _ => std::slice::from_ref(pattern),
        };
        let parts = parts
            .strip_prefix(&[Hir::look(Look::Start)])
            .unwrap_or(parts);
        let parts = parts.strip_suffix(&[Hir::look(Look::End)]).unwrap_or(parts);
        let (mut sets, mut shortest) = (Vec::new(), 0);
        for part in parts {
            (shortest == sets.len()).then_some(())?;
            match part.kind() {
                HirKind::Literal(text) => {
                    sets.extend(text.0.iter().map(|&byte| ascii(byte.into(), byte.into())))
                }
                HirKind::Repetition(it) => {
                    let most = it
                        .max
                        .map_or(POSITIONS, |most| POSITIONS.min(most as usize));
                    sets.extend(iter::repeat_n(characters(&it.sub)?, most));
                    shortest += it.min as usize;
                    continue;
                }
                _ => sets.push(characters(part)?),
            }
            shortest = sets.len();
        }
        let mut positions = [0; 256];
        for (at, set) in sets.iter().enumerate().take(POSITIONS) {
            (0..128)
                .filter(|byte| set >> byte & 1 == 1)
                .for_each(|byte| positions[byte] |= 1 << at);
        }
        let lengths = (shortest..POSITIONS.min(sets.len() + 1))
            .map(|length| 1 << length)
            .sum();
        Some(Self { positions, lengths })
    }

    #[inline]
    pub fn fits(&self, value: &[u8]) -> bool {
        if value.len() >= POSITIONS {
            return false;
        }
        let barred = value.iter().fold((0, 1), |(barred, at), &byte| {
            (barred | at & !self.positions[usize::from(byte)], at << 1)
        });
        barred.0 == 0 && self.lengths >> value.len() & 1 == 1
    }
}

/// The ASCII characters of a class, as bits.
fn characters(class: &Hir) -> Option<u128> {
    let HirKind::Class(Class::Unicode(class)) = class.kind() else {
        return None;
    };
    Some(
        class
            .iter()
            .map(|range| ascii(range.start().into(), range.end().into()))
            .sum(),
    )
}

fn ascii(first: u32, last: u32) -> u128 {
    (first..=last.min(127)).map(|byte| 1 << byte).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_cut_takes_only_what_the_pattern_does() {
        const PARTS: [&str; 12] = [
            "a",
            "ab",
            "é",
            "[ab]",
            r"\d",
            "[a1]+",
            "[b1]*",
            "[ab]{2}",
            "[a1]{1,2}",
            "[ab]{70}",
            "^",
            "$",
        ];
        let (mut random, mut taken) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..300 {
            let pattern =
                String::from_iter((0..random.usize(1..4)).flat_map(|_| random.choice(PARTS)));
            let Matcher { regex, outline } = Matcher::new(&pattern).unwrap();
            for _ in 0..200 {
                let value = String::from_iter(
                    (0..random.usize(..5)).flat_map(|_| random.choice(['a', 'b', '1', 'é'])),
                );
                let value = value.repeat(if random.u8(..8) == 0 { 32 } else { 1 });
                let fits = outline.as_ref().is_some_and(|it| it.fits(value.as_bytes()));
                assert!(!fits || regex.is_match(&value), "{pattern} {value}");
                taken += usize::from(fits);
            }
        }
        assert!(taken > 1000, "{taken}");
    }
}
