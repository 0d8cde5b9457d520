//! Searching for a text that some automata accept and others do not.

use std::cell::{Cell, RefCell};
use std::cmp::Ordering;
use std::rc::Rc;

use hashbrown::HashSet;
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson;
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};

/// The most memory for one pattern's automaton, and again for its states.
const MAX_PATTERN_BYTES: usize = 4 << 20;
/// The most states of one search.
const MAX_STATES: usize = 100_000;

/// Whether there is a text of some kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    None,
    Example(String),
    /// It would take too long to tell.
    Unknown,
}

/// How many more steps all searches may take together.
pub struct Budget(Cell<usize>);

/// One condition on a text, read a byte at a time.
#[derive(Clone)]
pub enum Machine {
    Pattern(Rc<(DFA, RefCell<Cache>)>),
    /// The fewest and the most characters.
    Length(u16, Option<u16>),
    /// A decimal does not compare with this one in this way.
    Bound(Rc<Decimal>, Ordering),
}

/// With no zeros at either end.
pub struct Decimal {
    is_negative: bool,
    whole: Vec<u8>,
    fraction: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum State {
    Dead,
    Pattern(LazyStateID),
    Length(u16),
    Bound(Comparison),
}

/// How the digits so far compare with those of a bound.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Comparison {
    is_negative: bool,
    is_in_fraction: bool,
    digits: u16,
    order: Ordering,
}

impl Budget {
    pub fn new(steps: usize) -> Self {
        Self(steps.into())
    }

    pub fn spend(&self, steps: usize) -> Option<()> {
        let left = self.0.get().checked_sub(steps);
        self.0.set(left.unwrap_or(0));
        left.map(drop)
    }
}

/// The shortest text that all of `wanted` accept and, if there is an `unless`, not all of those.
pub fn search(wanted: &[Machine], unless: Option<&[Machine]>, budget: &Budget) -> Answer {
    let machines = Vec::from_iter(wanted.iter().chain(unless.unwrap_or_default()));
    let run = || {
        let (bytes, mut next) = (alphabet(&machines), Vec::new());
        let start: Rc<[State]> = machines
            .iter()
            .map(|it| it.start())
            .collect::<Option<_>>()?;
        let (mut seen, mut trail) = (HashSet::<_>::from([start.clone()]), vec![(start, 0, 0)]);
        for mut at in 0..MAX_STATES {
            let Some((states, ..)) = trail.get(at).cloned() else {
                return Some(Answer::None);
            };
            budget.spend(bytes.len())?;
            let ends = machines
                .iter()
                .zip(&*states)
                .map(|(it, &state)| it.accepts(state));
            let ends = ends.collect::<Option<Vec<_>>>()?;
            let (own, others) = ends.split_at(wanted.len());
            if !own.contains(&false) && (unless.is_none() || others.contains(&false)) {
                let mut text = Vec::new();
                while at > 0 {
                    text.push(trail[at].2);
                    at = trail[at].1;
                }
                text.reverse();
                return String::from_utf8(text).ok().map(Answer::Example);
            }
            'bytes: for &byte in &bytes {
                next.clear();
                for (machine, &state) in machines.iter().zip(&*states) {
                    match machine.step(state, byte)? {
                        State::Dead if next.len() < wanted.len() => continue 'bytes,
                        state => next.push(state),
                    }
                }
                if !seen.contains(&next[..]) {
                    let next: Rc<[State]> = next[..].into();
                    seen.insert(next.clone());
                    trail.push((next, at, byte));
                }
            }
        }
        None
    };
    run().unwrap_or(Answer::Unknown)
}

/// One of each group of bytes that the machines treat alike, those that read well first.
fn alphabet(machines: &[&Machine]) -> Vec<u8> {
    let mut seen = HashSet::new();
    let class = |byte: u8| {
        machines.iter().fold(
            Vec::with_capacity(machines.len()),
            |mut classes, machine| {
                classes.push(match machine {
                    Machine::Pattern(it) => it.0.byte_classes().get(byte),
                    Machine::Length(..) => is_continuation(byte).into(),
                    Machine::Bound(..) if matches!(byte, b'-'..=b'9') => byte,
                    Machine::Bound(..) => 0,
                });
                classes
            },
        )
    };
    let bytes = (b'a'..=b'z')
        .chain(b'0'..=b'9')
        .chain(b'A'..=b'Z')
        .chain(b' '..=0xf4);
    bytes.filter(|&byte| seen.insert(class(byte))).collect()
}

fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

impl Machine {
    /// All of the text must match.
    pub fn pattern(pattern: &str) -> Option<Self> {
        // Clearing the cache would renumber the states that a search holds, so it gives up instead.
        let config = DFA::config()
            .match_kind(MatchKind::All)
            .cache_capacity(MAX_PATTERN_BYTES)
            .minimum_cache_clear_count(Some(0))
            .unicode_word_boundary(true);
        let dfa = DFA::builder()
            .configure(config)
            .thompson(thompson::Config::new().nfa_size_limit(Some(MAX_PATTERN_BYTES)))
            .build(&format!("^(?:{pattern})$"))
            .ok()?;
        let cache = dfa.create_cache().into();
        Some(Self::Pattern(Rc::new((dfa, cache))))
    }

    /// For texts that another machine holds to be decimals.
    pub fn bound(bound: f64, forbidden: Ordering) -> Self {
        let text = bound.abs().to_string();
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        let decimal = Decimal {
            is_negative: bound < 0.0,
            whole: whole.trim_start_matches('0').into(),
            fraction: fraction.into(),
        };
        Self::Bound(decimal.into(), forbidden)
    }

    fn start(&self) -> Option<State> {
        Some(match self {
            Self::Pattern(it) => {
                let config = start::Config::new().anchored(Anchored::Yes);
                State::Pattern(it.0.start_state(&mut it.1.borrow_mut(), &config).ok()?)
            }
            Self::Length(..) => State::Length(0),
            Self::Bound(..) => State::Bound(Comparison {
                is_negative: false,
                is_in_fraction: false,
                digits: 0,
                order: Ordering::Equal,
            }),
        })
    }

    fn step(&self, state: State, byte: u8) -> Option<State> {
        Some(match (self, state) {
            (Self::Pattern(it), State::Pattern(id)) => {
                match it.0.next_state(&mut it.1.borrow_mut(), id, byte).ok()? {
                    next if next.is_quit() => return None,
                    next if next.is_dead() => State::Dead,
                    next => State::Pattern(next),
                }
            }
            (&Self::Length(least, most), State::Length(count)) => match most {
                _ if is_continuation(byte) => state,
                Some(most) if count == most => State::Dead,
                None if count == least => state,
                _ => State::Length(count + 1),
            },
            (Self::Bound(bound, _), State::Bound(so_far)) => State::Bound(bound.step(so_far, byte)),
            _ => State::Dead,
        })
    }

    fn accepts(&self, state: State) -> Option<bool> {
        Some(match (self, state) {
            (Self::Pattern(it), State::Pattern(id)) => {
                it.0.next_eoi_state(&mut it.1.borrow_mut(), id)
                    .ok()?
                    .is_match()
            }
            (&Self::Length(least, _), State::Length(count)) => count >= least,
            (Self::Bound(bound, forbidden), State::Bound(so_far)) => {
                bound.order(so_far) != *forbidden
            }
            _ => false,
        })
    }
}

impl Decimal {
    fn step(&self, mut it: Comparison, byte: u8) -> Comparison {
        let own = if it.is_in_fraction {
            &self.fraction
        } else {
            &self.whole
        };
        match (byte, own.get(usize::from(it.digits))) {
            (b'-', _) => it.is_negative = true,
            (b'.', _) if it.is_in_fraction => {}
            (b'.', missing) => {
                it.order = missing.map_or(it.order, |_| Ordering::Less);
                (it.is_in_fraction, it.digits) = (true, 0);
            }
            (b'0', _) if !it.is_in_fraction && it.digits == 0 => {}
            (_, Some(digit)) => {
                (it.order, it.digits) = (it.order.then(byte.cmp(digit)), it.digits + 1)
            }
            (_, None) if it.is_in_fraction => it.order = it.order.then(byte.cmp(&b'0')),
            (_, None) => it.order = Ordering::Greater,
        }
        it
    }

    fn order(&self, so_far: Comparison) -> Ordering {
        let it = self.step(so_far, b'.');
        let size = it
            .order
            .then(usize::from(it.digits).cmp(&self.fraction.len()));
        let is_zero = self.whole.is_empty() && self.fraction.is_empty();
        match (it.is_negative, self.is_negative) {
            (false, false) => size,
            (false, true) => Ordering::Greater,
            (true, false) if !is_zero => Ordering::Less,
            (true, _) => size.reverse(),
        }
    }
}
