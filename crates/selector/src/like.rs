//! `LIKE` patterns, matched in one pass over the text with no backtracking.
//!
//! A position is a count of the pattern's characters matched so far, leaving out `%`. The matcher
//! holds every position that it could be at as one bit, and moves them 64 at a time (shift-and).

use std::collections::BTreeMap;

use crate::{Cause, MAX_BYTES};

const WORD: usize = u64::BITS as usize;

pub(crate) struct Pattern {
    blocks: Vec<Block>,
    /// The position at which the whole pattern has matched.
    end: usize,
}

/// What 64 consecutive positions accept.
#[derive(Default)]
struct Block {
    /// Positions that advance on one given character.
    literal: BTreeMap<char, u64>,
    /// Positions before a `_`, which advance on any character.
    any_one: u64,
    /// Positions at a `%`, which can stay put on any character.
    any_run: u64,
}

impl Pattern {
    /// `pattern` is part of a selector, and so shorter than [`MAX_BYTES`].
    pub(crate) fn new(pattern: &str, escape: Option<char>) -> Result<Self, Cause> {
        let mut blocks = vec![Block::default()];
        let mut end = 0;
        let mut characters = pattern.chars();
        while let Some(character) = characters.next() {
            let (block, bit) = (&mut blocks[end / WORD], 1 << (end % WORD));
            match character {
                _ if Some(character) == escape => {
                    let escaped = characters.next().ok_or(Cause::DanglingEscape)?;
                    *block.literal.entry(escaped).or_default() |= bit;
                }
                '%' => {
                    block.any_run |= bit;
                    continue;
                }
                '_' => block.any_one |= bit,
                _ => *block.literal.entry(character).or_default() |= bit,
            }
            end += 1;
            blocks.resize_with(end / WORD + 1, Block::default);
        }
        Ok(Self { blocks, end })
    }

    pub(crate) fn matches(&self, text: &str) -> bool {
        let (last, end) = (self.end / WORD, 1 << (self.end % WORD));
        let mut positions = [0_u64; MAX_BYTES.div_ceil(WORD)];
        positions[0] = 1;
        for character in text.chars() {
            if positions[last] & self.blocks[last].any_run & end != 0 {
                return true; // A final `%` takes whatever is left.
            }
            let (mut carry, mut alive) = (0, 0);
            for (word, block) in positions.iter_mut().zip(&self.blocks) {
                let literal = block.literal.get(&character).unwrap_or(&0);
                let advancing = *word & (literal | block.any_one);
                *word = (advancing << 1) | carry | (*word & block.any_run);
                carry = advancing >> (WORD - 1);
                alive |= *word;
            }
            if alive == 0 {
                return false;
            }
        }
        positions[last] & end != 0
    }
}
