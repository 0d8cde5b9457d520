//! A parsed document that remembers which of its parts were carried over.
//!
//! Looking at a value leaves no trace, and taking it does. What nobody took is reported, so a
//! field that this crate has never heard of cannot be lost in silence.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use serde_json::Value;

use crate::references::{self, Link};
use crate::report::{Note, Place, Refusal};
use crate::syntax::{self, MAX_DEPTH, Tree};

/// How much may be read in all, counting a part again each time that a reference leads to it.
const MAX_EXPANSION: usize = 64 << 20;
/// What a value counts for, beside its text.
const VALUE_COST: usize = 32;

pub(crate) struct Document {
    /// In the order of the text.
    entries: Vec<Entry>,
    notes: RefCell<BTreeMap<String, BTreeSet<usize>>>,
    expansion: Cell<usize>,
}

struct Entry {
    parent: Option<usize>,
    key: String,
    line: u64,
    content: Content,
    link: Cell<Option<Link>>,
    fate: Cell<Fate>,
}

enum Content {
    Scalar(Value),
    List(Vec<usize>),
    /// Sorted, so that the order of keys changes nothing.
    Map(BTreeMap<String, usize>),
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Left,
    PartlyTaken,
    Taken,
}

/// A value in a document.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    document: &'a Document,
    pub id: usize,
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Result<Self, Refusal> {
        let mut document = Self {
            entries: Vec::new(),
            notes: RefCell::default(),
            expansion: Cell::new(0),
        };
        document.add(syntax::parse(bytes)?, None, String::new(), 1);
        Ok(document)
    }

    pub fn root(&self) -> Node<'_> {
        Node {
            document: self,
            id: 0,
        }
    }

    /// The remarks, and then all that was not taken, grouped by its key.
    pub fn report(&self) -> Vec<Note> {
        let mut left = BTreeMap::<_, BTreeSet<_>>::new();
        let mut open = vec![self.root()];
        while let Some(node) = open.pop() {
            match node.entry().fate.get() {
                Fate::PartlyTaken if node.is_map() || node.is_list() => {
                    open.extend(node.children())
                }
                Fate::Left | Fate::PartlyTaken if !node.is_blank() => {
                    left.entry(format!("left out: {}", node.heading()))
                        .or_default()
                        .insert(node.id);
                }
                _ => {}
            }
        }
        let note = |(what, ids): (String, BTreeSet<usize>)| Note {
            what,
            places: ids
                .into_iter()
                .map(|id| self.root().at(id).place())
                .collect(),
        };
        self.notes
            .take()
            .into_iter()
            .chain(left)
            .map(note)
            .collect()
    }

    fn add(&mut self, tree: Tree, parent: Option<usize>, key: String, line: u64) -> usize {
        let id = self.entries.len();
        self.entries.push(Entry {
            parent,
            key,
            line,
            content: Content::Scalar(Value::Null),
            link: Cell::new(None),
            fate: Cell::new(Fate::Left),
        });
        self.entries[id].content = match tree {
            Tree::Scalar(value) => Content::Scalar(value),
            Tree::List(items) => Content::List(Vec::from_iter(items.into_iter().enumerate().map(
                |(at, item)| self.add(item.value, Some(id), at.to_string(), item.referenced.line()),
            ))),
            Tree::Map(entries) => Content::Map(BTreeMap::from_iter(entries.into_iter().map(
                |(key, value)| {
                    (
                        key.value.clone(),
                        self.add(value, Some(id), key.value, key.referenced.line()),
                    )
                },
            ))),
        };
        id
    }
}

impl<'a> Node<'a> {
    pub fn at(self, id: usize) -> Self {
        Self { id, ..self }
    }

    pub fn key(self) -> &'a str {
        &self.entry().key
    }

    pub fn parent(self) -> Option<Self> {
        self.entry().parent.map(|id| self.at(id))
    }

    /// Itself, and what it is in, from the inside.
    pub fn ancestry(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |it| it.parent())
    }

    pub fn is_map(self) -> bool {
        matches!(self.entry().content, Content::Map(_))
    }

    pub fn is_list(self) -> bool {
        matches!(self.entry().content, Content::List(_))
    }

    /// A member as it is written, even if that is a reference.
    pub fn child(self, key: &str) -> Option<Self> {
        let id = match &self.entry().content {
            Content::Map(map) => map.get(key),
            Content::List(items) => items.get(key.parse::<usize>().ok()?),
            Content::Scalar(_) => None,
        };
        id.map(|&id| self.at(id))
    }

    /// Its members as they are written.
    pub fn children(self) -> Vec<Self> {
        match &self.entry().content {
            Content::Map(map) => map.values().map(|&id| self.at(id)).collect(),
            Content::List(items) => items.iter().map(|&id| self.at(id)).collect(),
            Content::Scalar(_) => Vec::new(),
        }
    }

    /// What a member stands for, unless that is null.
    pub fn get(self, key: &str) -> Option<Self> {
        self.child(key)
            .map(Self::follow)
            .filter(|it| it.scalar() != Some(&Value::Null))
    }

    /// The members of a member, as they are written.
    pub fn members(self, key: &str) -> Vec<Self> {
        self.get(key).map(Self::children).unwrap_or_default()
    }

    pub fn link(self) -> &'a Cell<Option<Link>> {
        &self.entry().link
    }

    /// What it stands for: the end of its references, or itself.
    pub fn follow(self) -> Self {
        let mut node = self;
        while let Some(link) = node.link().get() {
            // The rest of a chain that was walked before needs no second walk.
            if node.child("$ref").is_some_and(Self::take) {
                return self.at(link.end);
            }
            node = self.at(link.next);
        }
        node
    }

    pub fn scalar(self) -> Option<&'a Value> {
        match &self.entry().content {
            Content::Scalar(value) => Some(value),
            _ => None,
        }
    }

    /// Looks at a string.
    pub fn str(self) -> Option<&'a str> {
        self.scalar()?.as_str()
    }

    /// Looks at any scalar as text, since YAML makes a number of `version: 2`.
    pub fn spelling(self) -> Option<String> {
        let text = match self.scalar()? {
            Value::Null => return None,
            Value::String(text) => text.clone(),
            // Some tools save 8 as 8.0.
            Value::Number(number) if number.is_f64() => number.as_f64()?.to_string(),
            other => other.to_string(),
        };
        self.spend(text.len());
        Some(text)
    }

    /// Takes a scalar, if `read` can use it.
    pub fn read<T>(self, read: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        read(&self.spelling()?).inspect(|_| _ = self.take())
    }

    /// Takes text that is not blank.
    pub fn text(self) -> Option<String> {
        self.read(|text| (!text.trim().is_empty()).then(|| text.into()))
    }

    /// Looks at all of it. References are replaced by what they stand for if `expand` is set.
    pub fn json(self, expand: bool) -> Result<Value, Refusal> {
        self.json_within(expand, MAX_DEPTH)
    }

    /// Counts all of it as carried over, and says whether it already was.
    pub fn take(self) -> bool {
        self.open();
        self.entry().fate.replace(Fate::Taken) == Fate::Taken
    }

    /// Counts its being there as carried over, but none of its members.
    pub fn open(self) {
        let is_left = |it: &Self| it.entry().fate.get() == Fate::Left;
        for node in self.ancestry().take_while(is_left) {
            node.entry().fate.set(Fate::PartlyTaken);
        }
    }

    /// Reports something about it.
    pub fn remark(self, what: impl Display) {
        self.document
            .notes
            .borrow_mut()
            .entry(what.to_string())
            .or_default()
            .insert(self.id);
    }

    /// Reports it as left out, with a reason.
    pub fn leave(self, what: impl Display) {
        self.take();
        self.remark(format_args!("left out: {what}"));
    }

    /// Counts a visit against the limit on expansion.
    pub fn visit(self) -> Result<(), Refusal> {
        self.spend(VALUE_COST + self.key().len());
        if self.document.expansion.get() <= MAX_EXPANSION {
            return Ok(());
        }
        Err(self.refusal(format_args!(
            "the document's references expand to more than {} MiB; split it, or refer to large parts less often",
            MAX_EXPANSION >> 20
        )))
    }

    pub fn spend(self, bytes: usize) {
        self.document
            .expansion
            .update(|spent| spent.saturating_add(bytes));
    }

    pub fn refusal(self, why: impl Display) -> Refusal {
        Refusal(vec![(self.place(), why.to_string())])
    }

    /// The keys that lead to it from something that it is in.
    pub fn path_from(self, outer: Self) -> Vec<&'a str> {
        let mut keys = Vec::from_iter(
            self.ancestry()
                .take_while(|it| it.id != outer.id)
                .map(Self::key),
        );
        keys.reverse();
        keys
    }

    fn place(self) -> Place {
        // A long key above many places would otherwise be copied for each.
        let keys = self
            .path_from(self.at(0))
            .into_iter()
            .map(|key| &key[..key.floor_char_boundary(256)]);
        Place {
            line: self.entry().line,
            pointer: references::pointer(keys),
        }
    }

    fn entry(self) -> &'a Entry {
        &self.document.entries[self.id]
    }

    fn is_blank(self) -> bool {
        match self.scalar() {
            Some(value) => value.is_null() || value == "",
            None => self.children().is_empty(),
        }
    }

    /// What it is reported with.
    fn heading(self) -> String {
        let is_named = |it: &Self| it.is_list() || references::holds_names(it.key());
        match self.parent().filter(is_named) {
            Some(parent) => format!("entries of `{}`", parent.key()),
            None if self.key().starts_with("x-ep-") => "Event Portal's other `x-ep-` fields".into(),
            None => format!("`{}`", self.key()),
        }
    }

    fn json_within(self, expand: bool, depth: usize) -> Result<Value, Refusal> {
        let node = if expand { self.follow() } else { self };
        node.visit()?;
        if node.id != self.id {
            node.take();
        }
        let inner = |child: Self| {
            match depth.checked_sub(1) {
            Some(depth) => child.json_within(expand, depth),
            None => Err(self.refusal(format_args!(
                "its references nest more than {MAX_DEPTH} deep, or form a cycle; only a JSON Schema may refer to itself"
            ))),
        }
        };
        let children = node.children().into_iter();
        match &node.entry().content {
            Content::Scalar(value) => {
                node.spend(value.as_str().map_or(0, str::len));
                Ok(value.clone())
            }
            Content::List(_) => children.map(inner).collect(),
            Content::Map(_) => children.map(|it| Ok((it.key(), inner(it)?))).collect(),
        }
    }
}
