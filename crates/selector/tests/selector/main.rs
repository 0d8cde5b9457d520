//! Selectors, through their public interface.

mod errors;
mod numbers;
mod properties;
mod standard;

use topicmesh_selector::{Selector, Value};

const TRUE: Option<bool> = Some(true);
const FALSE: Option<bool> = Some(false);
const UNKNOWN: Option<bool> = None;

fn selects(text: &str, properties: &[(&str, Value)]) -> bool {
    let selector = Selector::parse(text).unwrap_or_else(|error| panic!("{text}: {error}"));
    selector.matches(|name| {
        properties
            .iter()
            .find(|(key, _)| *key == name)
            .map_or(Value::Null, |&(_, value)| value)
    })
}

/// A condition is unknown when neither it nor its negation selects.
fn truth(text: &str, properties: &[(&str, Value)]) -> Option<bool> {
    match (
        selects(text, properties),
        selects(&format!("NOT ({text})"), properties),
    ) {
        (true, true) => panic!("{text} is both true and false"),
        (false, false) => UNKNOWN,
        (selected, _) => Some(selected),
    }
}

fn assert_all(expected: Option<bool>, properties: &[(&str, Value)], conditions: &[&str]) {
    for condition in conditions {
        assert_eq!(
            truth(condition, properties),
            expected,
            "{condition} with {properties:?}"
        );
    }
}
