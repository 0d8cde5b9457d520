//! From what was seen at each level to a template with named and typed fields.

use std::collections::BTreeMap;

use topicmesh_resource::{LevelKind, LevelType, TopicTemplate};

use crate::column::Look;
use crate::row::Row;

/// How many ids of one length make that length a rule.
const SURE_OF_LENGTH: u64 = 100;
const LEAST_MAX_LENGTH: u16 = 16;

/// A field is given the first of these names that most of its values belong to.
const VOCABULARIES: [(&str, &str); 6] = [
    (
        "severity",
        "trace debug info notice warn warning minor major error severe critical fatal",
    ),
    ("priority", "low medium normal high urgent"),
    ("format", "json xml avro protobuf csv text binary"),
    (
        "region",
        "na sa eu us uk ca emea apac apj amer latam asia europe north south east west",
    ),
    (
        "environment",
        "dev development test qa uat stage staging prod production",
    ),
    (
        "action",
        "new create update delete cancel get set put add remove start stop open close",
    ),
];

/// A template that some traffic has.
#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    /// Its topics.
    pub template: TopicTemplate,
    /// The type of each field.
    pub levels: BTreeMap<String, LevelType>,
    /// How many messages had it.
    pub count: u64,
    /// The topic of one of them.
    pub example: String,
}

impl Shape {
    /// `None` if the names of its fields make the template too long.
    pub(crate) fn of(row: &Row) -> Option<Self> {
        let (mut parts, mut levels) = (Vec::new(), BTreeMap::new());
        for at in 0..row.columns.len() {
            if let Some(text) = literal(row, at) {
                parts.push(text.to_owned());
                continue;
            }
            let rules = rules(row, at);
            let mut name = name(row, at, &rules).unwrap_or_else(|| format!("level{}", at + 1));
            if levels.contains_key(&name) {
                name = format!("{name}-{}", at + 1);
            }
            parts.push(format!("{{{name}}}"));
            levels.insert(name, rules);
        }
        Some(Self {
            template: parts.join("/").parse().ok()?,
            levels,
            count: row.count(),
            example: row.example.to_string(),
        })
    }
}

/// A level's only value, unless a template would read that as syntax.
fn literal(row: &Row, at: usize) -> Option<&str> {
    let only = row.values(at).filter(|it| it.len() == 1)?.next()?;
    let is_syntax = only.contains(['{', '}']) || matches!(only, "*" | ">" | "+" | "#");
    (!is_syntax && only == only.trim()).then_some(only)
}

fn rules(row: &Row, at: usize) -> LevelType {
    let (column, mut rules) = (&row.columns[at], LevelType::default());
    if let Some(values) = row.values(at) {
        rules.values = values.map(String::from).collect();
    } else if is_position(row, at) {
        rules.kind = LevelKind::Latitude;
    } else if at > 0 && is_position(row, at - 1) {
        rules.kind = LevelKind::Longitude;
    } else if column.is_all(&[Look::Integer]) {
        rules.kind = LevelKind::Integer;
    } else if row.is_numeric(at) {
        rules.kind = LevelKind::Number;
    } else if column.is_all(&[Look::Uuid]) {
        rules.kind = LevelKind::Uuid;
    } else if column.is_numbered() {
        rules.pattern = format!("{}[0-9]+", column.stem).parse().ok();
    } else if column.shortest == column.longest && column.count() >= SURE_OF_LENGTH {
        (rules.min_length, rules.max_length) = (Some(column.shortest), Some(column.longest));
    } else {
        // A sample seldom has the longest value.
        rules.max_length = Some(column.longest.next_power_of_two().max(LEAST_MAX_LENGTH));
    }
    rules
}

/// Whether a latitude and a longitude start at this level.
fn is_position(row: &Row, at: usize) -> bool {
    let is_degrees = |at: usize, most| {
        row.columns.get(at).is_some_and(|it| {
            row.is_numeric(at) && it.looks[Look::Decimal as usize] > 0 && it.magnitude <= most
        })
    };
    is_degrees(at, 90.0) && is_degrees(at + 1, 180.0) && !(at > 0 && is_position(row, at - 1))
}

fn name(row: &Row, at: usize, rules: &LevelType) -> Option<String> {
    let is_noun = |it: &&str| {
        (3..=24).contains(&it.len()) && it.bytes().all(|byte| byte.is_ascii_alphabetic())
    };
    let stem = Some(&*row.columns[at].stem).filter(is_noun);
    let before = at.checked_sub(1).and_then(|at| literal(row, at));
    let before = before.filter(|it| is_noun(it) && !it.ends_with("ed"));
    let id = |noun: &str| {
        let noun = singular(noun);
        format!(
            "{}-id",
            noun.strip_suffix("id")
                .filter(|it| it.len() > 2)
                .unwrap_or(&noun)
        )
    };
    let are_most = |test: &dyn Fn(&str) -> bool| {
        let passing = rules.values.iter().filter(|it| test(&it.to_lowercase()));
        passing.count() * 2 > rules.values.len()
    };
    let mut vocabularies = VOCABULARIES.iter();
    let known = vocabularies.find(|(_, words)| are_most(&|it| words.split(' ').any(|w| w == it)));
    match rules.kind {
        LevelKind::Latitude | LevelKind::Longitude => Some(rules.kind.to_string()),
        LevelKind::Number => Some("value".into()),
        LevelKind::Uuid | LevelKind::Integer => Some(before.map_or("id".into(), id)),
        LevelKind::Text if rules.values.is_empty() => stem.or(before).map(id),
        LevelKind::Text if known.is_some() => known.map(|it| it.0.into()),
        LevelKind::Text if row.version == Some(at + 1) || are_most(&|it| it.ends_with("ed")) => {
            Some("action".into())
        }
        LevelKind::Text => (stem.map(str::to_lowercase))
            .or_else(|| before.map(|noun| format!("{}-type", singular(noun)))),
    }
}

fn singular(noun: &str) -> String {
    let noun = noun.to_lowercase();
    match (noun.strip_suffix("ies"), noun.strip_suffix('s')) {
        (Some(stem), _) => format!("{stem}y"),
        (_, Some(stem)) if !stem.ends_with(['s', 'u']) => stem.into(),
        _ => noun,
    }
}
