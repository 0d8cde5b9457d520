//! The parsed form of a selector, and its evaluation in three-valued logic.

use crate::like::Pattern;
use crate::value::{Arithmetic, Comparison, Value};

/// Chains of operators are lists, so only nesting, which the grammar bounds, deepens the tree.
pub(crate) enum Expression {
    Constant(Value<'static>),
    Text(String),
    Property(String),
    /// The first operand, then each step from left to right.
    Calculate(Box<Self>, Vec<(Arithmetic, Self)>),
    Compare(Comparison, Box<[Self; 2]>),
    /// The subject, the lower bound and the upper bound.
    Between(Box<[Self; 3]>),
    /// Not the negation of `Between`: both are false of a subject that is not a number.
    NotBetween(Box<[Self; 3]>),
    In(String, Vec<String>),
    Like(String, Box<Pattern>),
    IsNull(String),
    Not(Box<Self>),
    And(Vec<Self>),
    Or(Vec<Self>),
}

impl Expression {
    pub(crate) fn evaluate<'s, 'a: 's>(&'s self, lookup: &impl Fn(&str) -> Value<'a>) -> Value<'s> {
        let value = |operand: &'s Self| operand.evaluate(lookup);
        let truth = |operand: &'s Self| value(operand).truth();
        let outcome = match self {
            Self::Constant(constant) => return *constant,
            Self::Text(text) => return Value::Text(text),
            Self::Property(name) => return lookup(name),
            Self::Calculate(first, steps) => {
                return steps.iter().fold(value(first), |left, (operator, right)| {
                    operator.apply(left, value(right))
                });
            }
            Self::Compare(comparison, sides) => {
                comparison.apply(value(&sides[0]), value(&sides[1]))
            }
            Self::Between(operands) => {
                let [subject, low, high] = operands.each_ref().map(value);
                all([
                    Comparison::GreaterOrEqual.apply(subject, low),
                    Comparison::LessOrEqual.apply(subject, high),
                ])
            }
            Self::NotBetween(operands) => {
                let [subject, low, high] = operands.each_ref().map(value);
                any([
                    Comparison::Less.apply(subject, low),
                    Comparison::Greater.apply(subject, high),
                ])
            }
            Self::In(name, choices) => test_text(lookup(name), |text| {
                choices.iter().any(|choice| choice == text)
            }),
            Self::Like(name, pattern) => test_text(lookup(name), |text| pattern.matches(text)),
            Self::IsNull(name) => Some(lookup(name) == Value::Null),
            Self::Not(operand) => not(truth(operand)),
            Self::And(operands) => all(operands.iter().map(truth)),
            Self::Or(operands) => any(operands.iter().map(truth)),
        };
        outcome.map_or(Value::Null, Value::Bool)
    }
}

fn test_text(value: Value, test: impl Fn(&str) -> bool) -> Option<bool> {
    match value {
        Value::Null => None,
        Value::Text(text) => Some(test(text)),
        _ => Some(false),
    }
}

fn not(truth: Option<bool>) -> Option<bool> {
    truth.map(|truth| !truth)
}

/// True if one is true, or else unknown if one is unknown.
fn any(truths: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let mut outcome = Some(false);
    for truth in truths {
        match truth {
            Some(true) => return truth,
            Some(false) => {}
            None => outcome = None,
        }
    }
    outcome
}

fn all(truths: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    not(any(truths.into_iter().map(not)))
}
