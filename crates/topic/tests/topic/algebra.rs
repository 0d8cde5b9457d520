//! Containment and overlap, against the sets of topics that filters match.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::select;
use topicmesh_topic::{Filter, Syntax, Topic};

use crate::{naive, seeded};

const NATIVE_LEVELS: &[&str] = &["", "a", "ab", "$", "*", "a*", "ab*", "$*"];
const MQTT_LEVELS: &[&str] = &["", "a", "ab", "$", "+"];
/// Every literal above, something more that each prefix matches, and something that none does.
const TOPIC_LEVELS: &[&str] = &["", "a", "ab", "$", "az", "abz", "$z", "z"];

/// Every way to join up to `depth` of `levels`.
fn paths(levels: &[&str], depth: usize) -> Vec<String> {
    let mut paths: Vec<String> = levels.iter().map(ToString::to_string).collect();
    if depth > 1 {
        for tail in self::paths(levels, depth - 1) {
            paths.extend(levels.iter().map(|level| format!("{level}/{tail}")));
        }
    }
    paths
}

/// Every filter of up to `depth` levels, with and without a wildcard for the rest.
fn filters(depth: usize) -> Vec<Filter<'static>> {
    let syntaxes = [
        (Syntax::Native, NATIVE_LEVELS, ">"),
        (Syntax::Mqtt, MQTT_LEVELS, "#"),
    ];
    let mut filters = Vec::new();
    for (syntax, levels, rest) in syntaxes {
        let paths = paths(levels, depth).into_iter();
        let texts = paths.flat_map(|path| [format!("{path}/{rest}"), path]);
        for text in texts.chain([rest.into()]).filter(|text| !text.is_empty()) {
            filters.push(Filter::new(&text, syntax).unwrap().into_owned());
        }
    }
    filters
}

/// Enough topics to tell any two of `filters(depth)` apart.
fn topics(depth: usize) -> Vec<String> {
    let shallow = paths(TOPIC_LEVELS, depth);
    let deeper = shallow
        .iter()
        .flat_map(|path| [format!("{path}/z"), format!("{path}/z/z")]);
    let topics = shallow.iter().cloned().chain(deeper);
    topics.filter(|topic| !topic.is_empty()).collect()
}

/// Which of `topics` the filter matches.
fn members(filter: &Filter<'_>, topics: &[String]) -> Vec<bool> {
    let is_member = |topic: &String| {
        let expected = naive::matches(filter.syntax(), filter.as_str(), topic);
        let actual = filter.matches(Topic::new(topic).unwrap());
        assert_eq!(actual, expected, "{filter:?} matches {topic}");
        expected
    };
    topics.iter().map(is_member).collect()
}

fn assert_algebra_holds(a: &Filter<'_>, in_a: &[bool], b: &Filter<'_>, in_b: &[bool]) {
    let some_topic_is = |place| in_a.iter().zip(in_b).any(|pair| pair == place);
    let (contains, overlaps) = (
        !some_topic_is((&false, &true)),
        some_topic_is((&true, &true)),
    );
    assert_eq!(a.contains(b), contains, "{a:?} contains {b:?}");
    assert_eq!(a.overlaps(b), overlaps, "{a:?} overlaps {b:?}");
    assert_eq!(a.levels().eq(b.levels()), in_a == in_b, "{a:?} is {b:?}");
}

#[test]
fn all_pairs_of_short_filters_agree_with_enumeration() {
    let (filters, topics) = (filters(2), topics(2));
    let sets: Vec<_> = filters.iter().map(|f| members(f, &topics)).collect();
    for (a, in_a) in filters.iter().zip(&sets) {
        for (b, in_b) in filters.iter().zip(&sets) {
            assert_algebra_holds(a, in_a, b, in_b);
        }
    }
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn all_pairs_from_samples_of_longer_filters_agree_with_enumeration(
        filters in prop::collection::vec(select(filters(3)), 24)
    ) {
        static TOPICS: LazyLock<Vec<String>> = LazyLock::new(|| topics(3));
        let sets: Vec<_> = filters.iter().map(|f| members(f, &TOPICS)).collect();
        for (a, in_a) in filters.iter().zip(&sets) {
            for (b, in_b) in filters.iter().zip(&sets) {
                assert_algebra_holds(a, in_a, b, in_b);
            }
        }
    }
}

#[test]
fn only_the_mqtt_wildcard_takes_in_the_parent_topic() {
    let (mqtt, native) = (Filter::mqtt("a/#").unwrap(), Filter::native("a/>").unwrap());
    assert!(mqtt.contains(&native));
    assert!(!native.contains(&mqtt));
    assert!(native.contains(&Filter::mqtt("a/+/#").unwrap()));
}

#[test]
fn an_alias_is_the_same_filter_as_its_native_spelling() {
    let alias = Filter::mqtt("$LOG/+").unwrap();
    let native = Filter::native("#LOG/*").unwrap();
    assert!(alias.contains(&native) && native.contains(&alias));
    assert!(Filter::native("#*/>").unwrap().contains(&alias));
    assert!(!Filter::native(">").unwrap().overlaps(&alias));
}

#[test]
fn a_filter_can_be_spelled_again_from_its_levels_and_from_an_index() {
    for filter in filters(3) {
        let levels: Vec<_> = filter.levels().collect();
        assert!(
            Filter::of_levels(&levels).unwrap().levels().eq(levels),
            "{filter}"
        );
        let mut index = topicmesh_topic::Index::default();
        index.insert(&filter, (), ());
        let topic = filter.as_str().replace(['*', '+', '>', '#'], "z");
        let found = index.explain(Topic::new(&topic).unwrap());
        assert!(
            matches!(&found[..], [(one, _)] if one.levels().eq(filter.levels())),
            "{filter}"
        );
    }
}
