//! Whether two sets of topics differ by more than chance.

use hashbrown::HashMap;

use crate::column::{Look, Looks, recurs};
use crate::row::Row;

/// How unlikely a difference must be. Thousands are tested, and one false alarm splits a template.
const CHANCE: f64 = 1e-6;
/// How often each word of a list recurs before the list cannot be a sample of an open level.
const FIRM_RECURRENCE: u64 = 50;

/// How often each level of some rows had each value.
pub(crate) struct Evidence<'a> {
    pub count: u64,
    levels: Vec<Tally<'a>>,
}

#[derive(Clone, Default)]
struct Tally<'a> {
    words: HashMap<&'a str, u64>,
    /// The count of the commonest word.
    top: u64,
    looks: Looks,
    /// Whether there were words that are not in `words`.
    is_partial: bool,
}

impl<'a> Evidence<'a> {
    /// Words are counted only after the level `at`, since those before it are settled.
    pub fn of(rows: &'a [Row], at: usize) -> Self {
        let mut levels = vec![Tally::default(); rows[0].columns.len()];
        for row in rows {
            for (place, (tally, column)) in levels.iter_mut().zip(&row.columns).enumerate() {
                tally.add_looks(&column.looks);
                if place > at {
                    tally.is_partial |= column.is_open() && column.looks[Look::Word as usize] > 0;
                    column.words.iter().for_each(|it| tally.add(&it.0, it.1));
                }
            }
        }
        levels[at] = Tally::default();
        let count = rows.iter().map(Row::count).sum();
        Self { count, levels }
    }

    pub fn absorb(&mut self, other: Self) {
        self.count += other.count;
        for (own, other) in self.levels.iter_mut().zip(other.levels) {
            own.add_looks(&other.looks);
            own.is_partial |= other.is_partial;
            other.words.into_iter().for_each(|it| own.add(it.0, it.1));
        }
    }

    /// Whether one has something so often that the other should have had it too.
    pub fn differs(&self, other: &Self) -> bool {
        let mut pairs = self.levels.iter().zip(&other.levels);
        pairs.any(|(a, b)| {
            a.exceeds(self.count, b, other.count) || b.exceeds(other.count, a, self.count)
        })
    }

    /// Whether they have nothing in common at some level, however few they are. Words count where
    /// they recur, or at a level that `is_vocabulary`.
    pub fn contrasts(&self, other: &Self, is_vocabulary: impl Fn(usize) -> bool) -> bool {
        let mut pairs = self.levels.iter().zip(&other.levels).enumerate();
        pairs.any(|(at, (a, b))| {
            let (kinds, others) = (a.kinds(), b.kinds());
            let are_lists = a.is_list(self.count) && b.is_list(other.count);
            let recur = recurs(self.count, a.words.len()) && recurs(other.count, b.words.len());
            let (few, many) = match a.words.len() < b.words.len() {
                true => (&a.words, &b.words),
                false => (&b.words, &a.words),
            };
            kinds != 0 && kinds & others == 0
                || are_lists
                    && (recur || is_vocabulary(at))
                    && !few.keys().any(|word| many.contains_key(word))
        })
    }
}

impl<'a> Tally<'a> {
    fn add(&mut self, word: &'a str, count: u64) {
        let total = self.words.entry(word).or_default();
        *total += count;
        self.top = self.top.max(*total);
    }

    fn add_looks(&mut self, looks: &Looks) {
        (0..looks.len()).for_each(|at| self.looks[at] += looks[at]);
    }

    fn is_list(&self, count: u64) -> bool {
        !self.is_partial && !self.words.is_empty() && self.looks[Look::Word as usize] == count
    }

    /// One bit each for text, numbers and UUIDs.
    fn kinds(&self) -> u8 {
        let [word, id, integer, decimal, uuid] = self.looks.map(|it| u8::from(it > 0));
        (word | id) | (integer | decimal) << 1 | uuid << 2
    }

    fn exceeds(&self, count: u64, other: &Self, others: u64) -> bool {
        let is_telling = |times| is_telling(times, count, others);
        let mut looks = self.looks.iter().zip(other.looks);
        if looks.any(|(&own, other)| other == 0 && is_telling(own)) {
            true
        } else if other.is_partial {
            self.is_list(count) && count >= FIRM_RECURRENCE * self.words.len() as u64
        } else {
            let mut words = self.words.iter();
            is_telling(self.top)
                && words.any(|(word, &times)| !other.words.contains_key(word) && is_telling(times))
        }
    }
}

/// Whether it is more than chance that a value came `times` in `count` messages and never in
/// `others`: Fisher's exact test, for a table with an empty cell.
fn is_telling(times: u64, count: u64, others: u64) -> bool {
    let (total, mut chance) = ((count + others) as f64, 1.0);
    let (draws, barred) = (times.min(others), times.max(others) as f64);
    for drawn in 0..draws {
        chance *= 1.0 - barred / (total - drawn as f64);
        if chance < CHANCE {
            return true;
        }
    }
    false
}
