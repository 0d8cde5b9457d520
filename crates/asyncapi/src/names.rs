//! Names made from other text.

use std::collections::HashMap;

use topicmesh_topic::forbidden_character;

/// The names that are in use, each with the last number that was put after it.
#[derive(Default)]
pub(crate) struct Names(HashMap<String, usize>);

impl Names {
    /// The first of `name`, `name-2` and so on that is free.
    pub fn claim(&mut self, name: &str) -> String {
        let mut free = name.to_owned();
        while self.0.contains_key(&free) {
            let number = self.0.entry(name.into()).or_default();
            *number += 1;
            free = format!("{name}-{number}");
        }
        self.0.insert(free.clone(), 1);
        free
    }
}

impl<'a> FromIterator<&'a str> for Names {
    fn from_iter<I: IntoIterator<Item = &'a str>>(names: I) -> Self {
        Self(names.into_iter().map(|it| (it.into(), 1)).collect())
    }
}

/// Text as a key that AsyncAPI allows anywhere, and that a reference holds unescaped.
pub(crate) fn identifier(text: &str) -> String {
    let plain = |it: char| {
        if it.is_ascii_alphanumeric() || it == '-' {
            it
        } else {
            '_'
        }
    };
    text.chars().take(200).map(plain).collect()
}

/// Text as a name that needs no quoting after `$event/`, if it has any words.
pub(crate) fn slug(text: &str) -> Option<String> {
    let text = &text[..text.floor_char_boundary(180)];
    let words = text.split(|it: char| !(it.is_alphanumeric() || matches!(it, '_' | '.')));
    let words = words
        .map(|it| it.trim_matches('.'))
        .filter(|it| !it.is_empty());
    Some(Vec::from_iter(words).join("-"))
        .filter(|it| !it.is_empty() && forbidden_character(it).is_none())
}
