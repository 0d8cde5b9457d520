//! `matching.tsv`: model-labelled examples of what does and does not match.

use std::collections::HashSet;

use topicmesh_topic::{Filter, Index, Subscription, Syntax, Topic, Walk};

use crate::naive;

struct Row {
    line: &'static str,
    filter: Filter<'static>,
    topic: Topic<'static>,
    matches: bool,
}

fn rows() -> Vec<Row> {
    let lines = include_str!("matching.tsv").lines().skip(1);
    let rows: Vec<Row> = lines.map(row).collect();
    assert_eq!(rows.len(), 247);
    rows
}

fn row(line: &'static str) -> Row {
    let [syntax, subscription, topic, matches] = line.split('\t').collect::<Vec<_>>()[..] else {
        panic!("not four columns: {line}");
    };
    let syntax = match syntax {
        "native" => Syntax::Native,
        "mqtt" => Syntax::Mqtt,
        _ => panic!("unknown syntax: {line}"),
    };
    Row {
        line,
        filter: Subscription::parse(subscription, syntax)
            .expect(line)
            .filter,
        topic: Topic::new(topic).expect(line),
        matches: matches.parse().expect(line),
    }
}

#[test]
fn every_row_holds_for_a_filter() {
    for row in rows() {
        assert_eq!(row.filter.matches(row.topic), row.matches, "{}", row.line);
    }
}

#[test]
fn every_row_holds_in_an_index_of_all_rows() {
    let rows = rows();
    let mut index = Index::default();
    for (number, row) in rows.iter().enumerate() {
        index.insert(&row.filter, number, ());
    }
    let topics: Vec<_> = rows.iter().map(|row| row.topic).collect();
    let found: HashSet<_> = index
        .matches(&topics, &mut Walk::default())
        .flat_map(|(topic, entries)| entries.iter().map(move |&(holder, ())| (topic, holder)))
        .collect();
    for (number, row) in rows.iter().enumerate() {
        let matches = found.contains(&(number, number));
        assert_eq!(matches, row.matches, "{}", row.line);
    }
}

#[test]
fn every_row_holds_for_the_naive_matcher_that_other_tests_trust() {
    for row in rows() {
        let matches = naive::matches(row.filter.syntax(), row.filter.as_str(), row.topic.as_str());
        assert_eq!(matches, row.matches, "{}", row.line);
    }
}
