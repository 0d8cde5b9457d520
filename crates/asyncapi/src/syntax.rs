//! Bytes into a tree with line numbers. JSON is read as the YAML that it is.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{Error, ExternalMessageSource, Spanned, UserMessageFormatter};

use crate::report::Refusal;

/// The size of the largest document.
pub const MAX_BYTES: usize = 32 << 20;
pub(crate) const MAX_DEPTH: usize = 64;
const MAX_NODES: usize = 2_000_000;
const MAX_ALIASED_NODES: usize = 100_000;

pub(crate) enum Tree {
    Scalar(Value),
    List(Vec<Spanned<Tree>>),
    Map(Vec<(Spanned<String>, Tree)>),
}

/// Reads JSON or YAML that is no AsyncAPI document, such as a schema, within the same limits.
pub fn read_yaml(bytes: &[u8]) -> Result<Value, Refusal> {
    fn plain(tree: Tree) -> Value {
        match tree {
            Tree::Scalar(value) => value,
            Tree::List(items) => items.into_iter().map(|it| plain(it.value)).collect(),
            Tree::Map(entries) => entries
                .into_iter()
                .map(|(key, it)| (key.value, plain(it)))
                .collect(),
        }
    }
    parse(bytes).map(plain)
}

pub(crate) fn parse(bytes: &[u8]) -> Result<Tree, Refusal> {
    if bytes.len() > MAX_BYTES {
        let why = format!("the file is larger than {} MiB; split it", MAX_BYTES >> 20);
        return Err(Refusal::at_line(1, why));
    }
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_total_scalar_bytes: MAX_BYTES,
            // One anchor for every channel is no bomb. What aliases expand to is limited below.
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_NODES },
        // In `enum: [on, NO, 007]` all are text.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
    };
    serde_saphyr::from_reader_with_options(bytes, options).map_err(|error| {
        Refusal::at_line(error.location().map_or(1, |it| it.line()), explain(&error))
    })
}

fn explain(error: &Error) -> String {
    let too_deep =
        || format!("it nests more than {MAX_DEPTH} deep; move the inner parts to `components`");
    match (error.budget_breach(), error.original_error()) {
        (Some(BudgetBreach::Depth { .. }), _) => too_deep(),
        // The scanner looks ahead through brackets, and meets its own limit first.
        (_, Error::ExternalMessage { source, .. })
            if matches!(&**source, ExternalMessageSource::Parser(it) if matches!(it.kind(), ErrorKind::RecursionLimitExceeded)) => too_deep(),
        (Some(_), _) | (_, Error::AliasReplayLimitExceeded { .. }) => {
            "it holds too much once its aliases are expanded; split it, or use `$ref` for what repeats".into()
        }
        _ => format!("it cannot be read as JSON or YAML: {}", error.render_with_formatter(&UserMessageFormatter)),
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Any)
    }
}

struct Any;

macro_rules! scalars {
    ($($visit:ident: $kind:ty),*) => {$(
        fn $visit<E>(self, value: $kind) -> Result<Tree, E> {
            Ok(Tree::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for Any {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    // JavaScript prints the bounds of a 64-bit integer rounded, and so just past them.
    fn visit_i128<E>(self, value: i128) -> Result<Tree, E> {
        Ok(Tree::Scalar((value as f64).into()))
    }

    fn visit_u128<E>(self, value: u128) -> Result<Tree, E> {
        Ok(Tree::Scalar((value as f64).into()))
    }

    fn visit_unit<E>(self) -> Result<Tree, E> {
        Ok(Tree::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Tree, A::Error> {
        let all = std::iter::from_fn(|| items.next_element().transpose());
        all.collect::<Result<_, _>>().map(Tree::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Tree, A::Error> {
        let all = std::iter::from_fn(|| entries.next_entry().transpose());
        all.collect::<Result<_, _>>().map(Tree::Map)
    }
}
