//! Joining the templates of one frame that grouping left apart, once no more topics will come.

use hashbrown::HashMap;

use crate::column::Look;
use crate::row::Row;

/// What a template takes at one level.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Class {
    Values(Vec<Box<str>>),
    Number,
    Uuid,
    /// Text that was never a word.
    Id,
    Text,
}

pub(crate) fn tidy(mut rows: Vec<Row>) -> Vec<Row> {
    loop {
        let before = rows.len();
        for at in (1..rows[0].columns.len()).rev() {
            rows = join_at(rows, at);
        }
        rows = join_overlapping(rows);
        if rows.len() == before {
            return rows;
        }
    }
}

fn classes(row: &Row) -> Vec<Class> {
    let class = |at| match row.values(at) {
        Some(values) => Class::Values(values.map(Box::from).collect()),
        None if row.is_numeric(at) => Class::Number,
        None if row.columns[at].is_all(&[Look::Uuid]) => Class::Uuid,
        None if row.columns[at].looks[Look::Word as usize] == 0 => Class::Id,
        None => Class::Text,
    };
    (0..row.columns.len()).map(class).collect()
}

/// Joins those that differ only in the words of one level.
fn join_at(rows: Vec<Row>, at: usize) -> Vec<Row> {
    let (mut joined, mut places) = (Vec::<Row>::new(), HashMap::new());
    for row in rows {
        let mut key = classes(&row);
        if let Class::Values(values) = &mut key[at] {
            values.clear();
        }
        let place = *places.entry(key).or_insert(joined.len());
        match joined.get_mut(place) {
            Some(other) => other.absorb(row),
            None => joined.push(row),
        }
    }
    joined
}

/// Joins those that could take the same topic. Grouping parted the words, so one of them is open.
fn join_overlapping(rows: Vec<Row>) -> Vec<Row> {
    let all = rows.into_iter().map(|row| (classes(&row), row));
    let (open, listed): (Vec<_>, Vec<_>) = all.partition(|it| it.0.contains(&Class::Text));
    let (mut wide, mut narrow) = (Vec::<(Vec<Class>, Row)>::new(), Vec::new());
    for (own, row) in open.into_iter().chain(listed) {
        let meets = |other: &[Class]| own.iter().zip(other).all(|(a, b)| a.meets(b));
        match wide.iter_mut().find(|other| meets(&other.0)) {
            Some(other) => other.1.absorb(row),
            None if own.contains(&Class::Text) => wide.push((own, row)),
            None => narrow.push(row),
        }
    }
    wide.into_iter().map(|it| it.1).chain(narrow).collect()
}

impl Class {
    fn meets(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Values(a), Self::Values(b)) => a.iter().any(|it| b.binary_search(it).is_ok()),
            (Self::Text, _) | (_, Self::Text) => true,
            (a, b) => a == b,
        }
    }
}
