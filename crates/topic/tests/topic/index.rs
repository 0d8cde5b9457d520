//! The index finds exactly what a scan of every subscription would.

use proptest::prelude::*;
use proptest::sample::{Index as Pick, select};
use topicmesh_topic::{Filter, Index, Syntax, Topic, Walk};

use crate::{naive, seeded};

const HOLDERS: u8 = 6;

/// Levels that nest as prefixes, are empty or reserved, outgrow an inline label, hold characters
/// of several bytes, or look like wildcards.
const LEVELS: &[&str] = &[
    "",
    "a",
    "a",
    "a",
    "ab",
    "abc",
    "é",
    "è日本",
    "$",
    "$SYS",
    "$LOG",
    "#LOG",
    "a-label-that-is-too-long-to-be-inline",
    "a-label-that-is-too-long-to-be-inline-2",
    "a*b",
    "*",
    ">",
    "+",
];

#[derive(Clone, Debug)]
enum Step {
    Insert(Filter<'static>, u8),
    /// A filter in use, for a holder that may or may not have it already.
    InsertAgain(Pick, u8),
    Remove(Filter<'static>, u8),
    RemoveHeld(Pick),
    RemoveSome(u8, usize),
    Match(Vec<String>),
}

fn filter() -> impl Strategy<Value = Filter<'static>> {
    let syntaxes = vec![(Syntax::Native, "*", ">"), (Syntax::Mqtt, "+", "#")];
    let levels = prop::collection::vec((select(LEVELS), 0..4_u8), 0..5);
    let parts = (select(syntaxes), levels, any::<bool>());
    parts.prop_filter_map("invalid", |((syntax, any, rest), levels, has_rest)| {
        let level = |(text, kind): (&str, u8)| match kind {
            0 => any.to_owned(),
            1 if syntax == Syntax::Native => format!("{text}*"),
            _ => text.to_owned(),
        };
        let mut levels: Vec<_> = levels.into_iter().map(level).collect();
        levels.extend(has_rest.then(|| rest.to_owned()));
        Some(Filter::new(&levels.join("/"), syntax).ok()?.into_owned())
    })
}

fn topic() -> impl Strategy<Value = String> {
    prop::collection::vec(select(LEVELS), 1..6)
        .prop_map(|levels| levels.join("/"))
        .prop_filter("empty", |topic| !topic.is_empty())
}

/// Steps with the given weights for adding and for taking away.
fn steps(add: u32, take: u32, count: usize) -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        4 * add => (filter(), 0..HOLDERS).prop_map(|(f, holder)| Step::Insert(f, holder)),
        add => (any::<Pick>(), 0..HOLDERS).prop_map(|(f, holder)| Step::InsertAgain(f, holder)),
        take => (filter(), 0..HOLDERS).prop_map(|(f, holder)| Step::Remove(f, holder)),
        3 * take => any::<Pick>().prop_map(Step::RemoveHeld),
        take => (0..HOLDERS, 0..6_usize).prop_map(|(holder, most)| Step::RemoveSome(holder, most)),
        4 => prop::collection::vec(topic(), 0..Walk::BATCH + 8).prop_map(Step::Match),
    ];
    prop::collection::vec(step, count)
}

/// An index beside a plain list of what it should hold. Each value is used once.
#[derive(Default)]
struct Model {
    index: Index<u8, u32>,
    walk: Walk,
    list: Vec<(Filter<'static>, u8, u32)>,
    last_value: u32,
}

impl Model {
    fn apply(&mut self, step: Step) {
        match step {
            Step::Insert(filter, holder) => self.insert(filter, holder),
            Step::InsertAgain(..) | Step::RemoveHeld(_) if self.list.is_empty() => {}
            Step::InsertAgain(pick, holder) => self.insert(pick.get(&self.list).0.clone(), holder),
            Step::Remove(filter, holder) => self.remove(&filter, holder),
            Step::RemoveHeld(pick) => {
                let (filter, holder, _) = pick.get(&self.list).clone();
                self.remove(&filter, holder);
            }
            Step::RemoveSome(holder, limit) => self.remove_some(holder, limit),
            Step::Match(topics) => self.assert_matches(&topics),
        }
        for holder in 0..HOLDERS {
            assert_eq!(self.index.count(holder), self.count(holder));
        }
    }

    fn insert(&mut self, filter: Filter<'static>, holder: u8) {
        self.last_value += 1;
        let replaced = self.index.insert(&filter, holder, self.last_value);
        assert_eq!(replaced, self.unlist(&filter, holder));
        self.list.push((filter, holder, self.last_value));
    }

    fn remove(&mut self, filter: &Filter<'_>, holder: u8) {
        let value = self.unlist(filter, holder);
        assert_eq!(self.index.contains(filter, holder), value.is_some());
        assert_eq!(self.index.remove(filter, holder), value);
        assert!(!self.index.contains(filter, holder));
    }

    fn remove_some(&mut self, holder: u8, limit: usize) {
        let left = self.count(holder).saturating_sub(limit);
        assert_eq!(self.index.remove_some(holder, limit), left > 0);
        self.list
            .retain(|(filter, of, _)| *of != holder || self.index.contains(filter, holder));
        assert_eq!(self.count(holder), left);
    }

    fn assert_matches(&mut self, texts: &[String]) {
        let topics: Vec<_> = texts.iter().map(|text| Topic::new(text).unwrap()).collect();
        let hits: Vec<_> = self.index.matches(&topics, &mut self.walk).collect();
        assert!(hits.is_sorted_by_key(|(position, _)| position));
        for (position, topic) in texts.iter().enumerate() {
            let hits = hits.iter().filter(|hit| hit.0 == position);
            let mut found: Vec<_> = hits.flat_map(|hit| hit.1).copied().collect();
            found.sort_by_key(|&(_, value)| value);
            let expected: Vec<_> = (self.list.iter())
                .filter(|(filter, ..)| naive::matches(filter.syntax(), filter.as_str(), topic))
                .map(|&(_, holder, value)| (holder, value))
                .collect();
            assert_eq!(found, expected, "{topic}");
        }
    }

    fn unlist(&mut self, filter: &Filter<'_>, holder: u8) -> Option<u32> {
        let position = (self.list.iter())
            .position(|(held, of, _)| *of == holder && held.levels().eq(filter.levels()))?;
        Some(self.list.remove(position).2)
    }

    fn count(&self, holder: u8) -> usize {
        self.list.iter().filter(|held| held.1 == holder).count()
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn agrees_with_the_naive_matcher_under_steady_churn(steps in steps(10, 5, 400)) {
        let mut model = Model::default();
        steps.into_iter().for_each(|step| model.apply(step));
    }

    #[test]
    fn agrees_with_the_naive_matcher_through_compaction(
        growth in steps(40, 1, 300),
        decline in steps(1, 8, 400),
        regrowth in steps(10, 1, 100),
    ) {
        let mut model = Model::default();
        growth.into_iter().for_each(|step| model.apply(step));
        let peak = model.index.table_bytes();
        decline.into_iter().for_each(|step| model.apply(step));
        assert!(model.index.table_bytes() < peak / 2, "the tree was not compacted");
        regrowth.into_iter().for_each(|step| model.apply(step));
    }
}

#[test]
fn a_holder_has_one_subscription_for_the_same_topics_in_either_syntax() {
    let mqtt = Filter::mqtt("a/+/+/#").unwrap();
    let native = Filter::native("a/*/>").unwrap();
    let mut index = Index::default();
    assert_eq!(index.insert(&mqtt, 1, "first"), None);
    assert_eq!(index.insert(&native, 1, "second"), Some("first"));
    assert_eq!(index.remove(&mqtt, 1), Some("second"));
}

#[test]
fn finds_every_matching_prefix_among_fifty_thousand_siblings() {
    const SIBLINGS: u32 = 50_000;
    let filter = |number: u32| format!("geo/{number}*/>");
    let mut index = Index::default();
    for number in 0..SIBLINGS {
        index.insert(&Filter::native(&filter(number)).unwrap(), number, ());
    }
    assert_finds_prefixes(&index, |number| number < SIBLINGS);

    for number in (0..SIBLINGS).filter(|number| number % 7 != 0) {
        let removed = index.remove(&Filter::native(&filter(number)).unwrap(), number);
        assert_eq!(removed, Some(()));
    }
    assert_finds_prefixes(&index, |number| number < SIBLINGS && number % 7 == 0);
}

/// The topic with the level `123` belongs to whichever of 1, 12 and 123 subscribe.
fn assert_finds_prefixes(index: &Index<u32, ()>, subscribes: impl Fn(u32) -> bool) {
    let mut walk = Walk::default();
    for number in (1..200_000).step_by(13) {
        let topic = format!("geo/{number}/car");
        let hits = index.matches(&[Topic::new(&topic).unwrap()], &mut walk);
        let mut found: Vec<_> = hits.flat_map(|hit| hit.1).map(|entry| entry.0).collect();
        found.sort_unstable();
        let prefixes = (0..6).rev().map(|cut| number / 10_u32.pow(cut));
        let expected: Vec<_> = prefixes.filter(|&n| n > 0 && subscribes(n)).collect();
        assert_eq!(found, expected, "{topic}");
    }
}
