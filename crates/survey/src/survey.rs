//! Folding topics into templates as they come.

use std::mem;

use hashbrown::HashMap;
use topicmesh_topic::Topic;

use crate::column::{Column, Look, is_version};
use crate::fields::Shape;
use crate::row::Row;
use crate::{grouping, tidying};

/// The most memory that a survey keeps between topics.
pub const MAX_SUMMARY_BYTES: usize = 32 << 20;

/// A summary of any number of topics.
#[derive(Clone, Debug)]
pub struct Survey {
    rows: Vec<Row>,
    /// The rows since the last fold, by their topics with a mark in place of each id.
    fresh: HashMap<Box<str>, usize>,
    bytes: usize,
    limit: usize,
    /// Set once folding no longer makes room.
    is_full: bool,
    messages: u64,
    uncovered: u64,
    key: String,
    looks: Vec<Look>,
}

/// What a survey found.
#[derive(Clone, Debug, PartialEq)]
pub struct Findings {
    /// In the order of their templates.
    pub shapes: Vec<Shape>,
    /// How many topics it was given.
    pub messages: u64,
    /// How many of them no shape is known to take: those that are reserved, or found it full.
    pub uncovered: u64,
}

impl Default for Survey {
    fn default() -> Self {
        Self::with_limit(MAX_SUMMARY_BYTES)
    }
}

impl Survey {
    /// One that keeps about this many bytes at most.
    pub fn with_limit(limit: usize) -> Self {
        Self {
            rows: Vec::new(),
            fresh: HashMap::new(),
            bytes: 0,
            limit,
            is_full: false,
            messages: 0,
            uncovered: 0,
            key: String::new(),
            looks: Vec::new(),
        }
    }

    /// Counts one message.
    pub fn add(&mut self, topic: Topic<'_>) {
        self.messages += 1;
        let version = topic.levels().position(is_version);
        self.key.clear();
        self.looks.clear();
        for (at, level) in topic.levels().enumerate() {
            let look = Look::of(level, at, version);
            match look {
                Look::Word => self.key.push_str(level),
                // No topic has a control character.
                _ => self.key.push(char::from(look as u8)),
            }
            self.key.push('/');
            self.looks.push(look);
        }
        let levels = topic.levels().zip(&self.looks);
        if topic.is_reserved() {
            self.uncovered += 1;
        } else if let Some(&at) = self.fresh.get(&*self.key) {
            let pairs = self.rows[at].columns.iter_mut().zip(levels);
            pairs.for_each(|(column, (level, &look))| column.repeat(level, look));
        } else if self.bytes >= self.limit {
            self.uncovered += 1;
        } else {
            let mut columns = Vec::with_capacity(self.looks.len());
            columns.extend(levels.map(|(level, &look)| Column::new(level, look)));
            self.keep(Row {
                columns,
                version,
                example: topic.as_str().into(),
            });
        }
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Its templates. To go on surveying, call this on a clone.
    pub fn finish(self) -> Findings {
        let frames = grouping::fold(self.rows.into_iter());
        let mut findings = Findings {
            shapes: Vec::new(),
            messages: self.messages,
            uncovered: self.uncovered,
        };
        for row in frames.into_iter().flat_map(tidying::tidy) {
            match Shape::of(&row) {
                Some(shape) => findings.shapes.push(shape),
                None => findings.uncovered += row.count(),
            }
        }
        let shapes = &mut findings.shapes;
        shapes.sort_by(|a, b| a.template.as_str().cmp(b.template.as_str()));
        findings
    }

    fn keep(&mut self, row: Row) {
        self.bytes += row.bytes() + self.key.len() + 80;
        self.fresh.insert(self.key.as_str().into(), self.rows.len());
        self.rows.push(row);
        if self.bytes >= self.limit && !self.is_full {
            self.fresh.clear();
            let frames = grouping::fold(mem::take(&mut self.rows).into_iter());
            self.rows = frames.into_iter().flatten().collect();
            self.bytes = self.rows.iter().map(Row::bytes).sum();
            // Otherwise each new topic would soon cost a fold.
            self.is_full = self.bytes > self.limit / 4 * 3;
        }
    }
}
