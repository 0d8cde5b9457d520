//! Seeded property tests.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use topicmesh_selector::{Selector, Value};

use crate::{selects, truth};

/// Backtracks, with `!` as the escape.
fn naive_like(pattern: &[char], text: &[char]) -> bool {
    match pattern {
        [] => text.is_empty(),
        ['%', rest @ ..] => (0..=text.len()).any(|skipped| naive_like(rest, &text[skipped..])),
        ['_', rest @ ..] => !text.is_empty() && naive_like(rest, &text[1..]),
        ['!', literal, rest @ ..] | [literal, rest @ ..] => {
            text.first() == Some(literal) && naive_like(rest, &text[1..])
        }
    }
}

fn joined(parts: &'static [&str], most: usize) -> impl Strategy<Value = String> {
    vec(select(parts), 0..=most).prop_map(|parts| parts.concat())
}

fn value() -> impl Strategy<Value = Value<'static>> {
    prop_oneof![
        select(&[Value::Null, Value::Bool(true), Value::Text("1")]),
        select(&[0, 1, -1, i64::MIN, i64::MAX]).prop_map(Value::Integer),
        select(&[0.0, 1.5, f64::NAN, f64::INFINITY]).prop_map(Value::Float),
    ]
}

fn arithmetic() -> impl Strategy<Value = String> {
    let leaf =
        select(&["a", "b", "-a", "0", "-1", "0.5", "0x8000000000000000"]).prop_map(String::from);
    leaf.prop_recursive(4, 16, 2, |operand| {
        (operand.clone(), select(&['+', '-', '*', '/']), operand)
            .prop_map(|(left, operator, right)| format!("({left} {operator} {right})"))
    })
}

const FRAGMENTS: &[&str] = &[
    "a",
    "é",
    " ",
    "\n",
    "\0",
    "\u{85}",
    "'",
    "\"",
    "'x'",
    "(",
    ")",
    ",",
    "=",
    "<",
    ">",
    "-",
    "+",
    "/",
    "0",
    "9",
    ".",
    "e",
    "0x",
    "p",
    "_",
    " NOT ",
    " AND ",
    " OR ",
    " IN ",
    " IS ",
    " NULL ",
    " LIKE ",
    " ESCAPE ",
    " BETWEEN ",
];

proptest! {
    #![proptest_config(Config {
        cases: 3000,
        rng_seed: RngSeed::Fixed(381),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_text_is_a_selector_or_a_one_line_error(text in joined(FRAGMENTS, 8), value in value()) {
        match Selector::parse(&text) {
            Ok(selector) => {
                let again = Selector::parse(&selector.to_string()).unwrap();
                prop_assert_eq!(selector.matches(|_| value), again.matches(|_| value));
            }
            Err(error) => {
                prop_assert!(!error.to_string().contains(char::is_control));
                prop_assert!((1..=text.chars().count() + 1).contains(&error.column));
            }
        }
    }

    #[test]
    fn swapping_sides_mirrors_a_comparison(
        (left, right) in (arithmetic(), arithmetic()),
        (a, b) in (value(), value()),
    ) {
        let truth = |text: String| truth(&text, &[("a", a), ("b", b)]);
        prop_assert_eq!(truth(format!("{left} < {right}")), truth(format!("{right} > {left}")));
    }

    #[test]
    fn like_agrees_with_a_naive_matcher(
        // The prefix puts the rest of the pattern across the matcher's 64-position boundary.
        prefix in prop_oneof![Just(0), 58..66_usize],
        pattern in joined(&["a", "é", "%", "%", "_", "!%", "!_", "!!"], 6),
        text in joined(&["a", "a", "é", "%", "_", "!"], 6),
    ) {
        let [pattern, text] = [pattern, text].map(|rest| "a".repeat(prefix) + &rest);
        let characters = |text: &str| text.chars().collect::<Vec<_>>();
        prop_assert_eq!(
            selects(&format!("a LIKE '{pattern}' ESCAPE '!'"), &[("a", Value::Text(&text))]),
            naive_like(&characters(&pattern), &characters(&text))
        );
    }
}
