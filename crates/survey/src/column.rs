//! What has been seen at one level of some topics.

use topicmesh_catalog::is_of_kind;
use topicmesh_resource::LevelKind;

/// A level with more values than this is open.
pub(crate) const MAX_VALUES: usize = 32;
/// How often values must recur, on average, to pass for all that there are.
const RECURRENCE: u64 = 4;

/// What a level looks like. All but a word is taken for an id on sight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Look {
    Word,
    Id,
    Integer,
    Decimal,
    Uuid,
}

/// How many messages had each [`Look`].
pub(crate) type Looks = [u64; 5];

#[derive(Clone, Debug)]
pub(crate) struct Column {
    /// Its words in order, each with its count. Empty once it is open.
    pub words: Vec<(Box<str>, u64)>,
    pub looks: Looks,
    /// The letters that all of its values start with.
    pub stem: Box<str>,
    /// How many letters each value has, if each is that many and then a number.
    letters: Option<usize>,
    pub shortest: u16,
    pub longest: u16,
    /// The greatest of its numbers, without the sign.
    pub magnitude: f64,
}

impl Look {
    /// Digits may be part of a name in first place, as in `spBv1.0`, and in a code before the
    /// version, such as `BUS2032`.
    pub fn of(level: &str, at: usize, version: Option<usize>) -> Self {
        let digits = level.bytes().filter(u8::is_ascii_digit).count();
        let is_name = digits <= if at == 0 { 3 } else { 1 } && level.len() <= 24;
        let is_root = version.is_some_and(|version| at < version);
        let is_code = || level.len() <= 10 && level.starts_with(|c: char| c.is_ascii_uppercase());
        if digits == 0 && level.len() <= 64 && !level.contains('@') {
            Self::Word
        } else if is_of_kind(level, LevelKind::Integer) {
            Self::Integer
        } else if is_of_kind(level, LevelKind::Number) {
            Self::Decimal
        } else if is_of_kind(level, LevelKind::Uuid) {
            Self::Uuid
        } else if is_version(level) || is_name && !level.contains('@') || is_root && is_code() {
            Self::Word
        } else {
            Self::Id
        }
    }
}

/// As `v2` or `V1.10`. A longer number is more likely a vehicle's than a version's.
pub(crate) fn is_version(level: &str) -> bool {
    let is_number = |it: &str| matches!(it.len(), 1 | 2) && it.bytes().all(|b| b.is_ascii_digit());
    let numbers = level.strip_prefix(['v', 'V']);
    numbers.is_some_and(|it| it.len() <= 8 && it.split('.').all(is_number))
}

impl Column {
    pub fn new(level: &str, look: Look) -> Self {
        let letters = level.bytes().take(16).take_while(u8::is_ascii_alphabetic);
        let mut column = Self {
            words: Vec::from_iter((look == Look::Word).then(|| (level.into(), 0))),
            looks: Looks::default(),
            stem: level[..letters.count()].into(),
            letters: letters_before_number(level),
            shortest: u16::MAX,
            longest: 0,
            magnitude: 0.0,
        };
        column.repeat(level, look);
        column
    }

    /// Counts its one word again, or another id.
    pub fn repeat(&mut self, level: &str, look: Look) {
        self.looks[look as usize] += 1;
        self.words.iter_mut().for_each(|word| word.1 += 1);
        let length = level.chars().count() as u16;
        self.shortest = self.shortest.min(length);
        self.longest = self.longest.max(length);
        self.cut_stem(level);
        self.letters = self
            .letters
            .filter(|&it| letters_before_number(level) == Some(it));
        if matches!(look, Look::Integer | Look::Decimal) {
            let number = level.parse().map_or(f64::INFINITY, f64::abs);
            self.magnitude = self.magnitude.max(number);
        }
    }

    pub fn absorb(&mut self, other: Self) {
        let is_open = self.is_open() || other.is_open();
        (0..self.looks.len()).for_each(|at| self.looks[at] += other.looks[at]);
        self.shortest = self.shortest.min(other.shortest);
        self.longest = self.longest.max(other.longest);
        self.magnitude = self.magnitude.max(other.magnitude);
        self.cut_stem(&other.stem);
        self.letters = self.letters.filter(|&it| other.letters == Some(it));
        for (word, count) in other.words.into_iter().filter(|_| !is_open) {
            match self.words.binary_search_by(|it| it.0.cmp(&word)) {
                Ok(at) => self.words[at].1 += count,
                Err(at) => self.words.insert(at, (word, count)),
            }
        }
        if is_open || self.words.len() > MAX_VALUES {
            self.words = Vec::new();
        }
    }

    /// Whether it has had an id, or too many words to keep.
    pub fn is_open(&self) -> bool {
        self.words.is_empty()
    }

    /// Whether each of its values is its stem and a number, as in `order1234`.
    pub fn is_numbered(&self) -> bool {
        self.stem.len() > 1 && self.letters == Some(self.stem.len())
    }

    pub fn count(&self) -> u64 {
        self.looks.iter().sum()
    }

    /// Whether all of its values had one of these looks.
    pub fn is_all(&self, looks: &[Look]) -> bool {
        looks.iter().map(|&it| self.looks[it as usize]).sum::<u64>() == self.count()
    }

    /// Whether its words recur so that another is unlikely. The share of messages whose word was
    /// seen once estimates that chance (Good-Turing).
    pub fn is_settled(&self) -> bool {
        let once = self.words.iter().filter(|word| word.1 == 1).count() as u64;
        recurs(self.count(), self.words.len()) && once * 10 <= self.count()
    }

    /// Its memory, with an allowance for the allocator's.
    pub fn bytes(&self) -> usize {
        let words = self.words.iter().map(|word| word.0.len() + 24);
        size_of::<Self>() + 48 + self.words.capacity() * 24 + words.sum::<usize>()
    }

    fn cut_stem(&mut self, text: &str) {
        let pairs = self.stem.bytes().zip(text.bytes());
        let shared = pairs.take_while(|(a, b)| a == b).count();
        if shared < self.stem.len() {
            self.stem = self.stem[..shared].into();
        }
    }
}

fn letters_before_number(level: &str) -> Option<usize> {
    let letters = level.trim_end_matches(|c: char| c.is_ascii_digit()).len();
    (letters < level.len()).then_some(letters)
}

pub(crate) fn recurs(messages: u64, words: usize) -> bool {
    words > 0 && messages >= RECURRENCE * words as u64
}
