//! What an import says about a document.

use std::fmt;

/// Somewhere in a document.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// Counting from 1.
    pub line: u64,
    /// A JSON pointer. It is empty for the whole document, and for text that could not be parsed.
    pub pointer: String,
}

/// Something that was left out or changed, and everywhere that it was.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Note {
    pub what: String,
    pub places: Vec<Place>,
}

/// Why a document cannot be imported: one or more faults, each with its place.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Refusal(pub Vec<(Place, String)>);

impl Refusal {
    pub(crate) fn at_line(line: u64, why: impl fmt::Display) -> Self {
        let pointer = String::new();
        Self(vec![(Place { line, pointer }, why.to_string())])
    }
}

impl Note {
    /// As a line, and one for each of its first `most` places.
    pub fn show(&self, most: usize) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            write!(f, "{}", printable(&self.what))?;
            for place in self.places.iter().take(most) {
                write!(f, "\n    {place}")?;
            }
            match self.places.len().saturating_sub(most) {
                0 => Ok(()),
                more => write!(f, ", and {more} more"),
            }
        })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.pointer.as_str() {
            "" => write!(f, "line {}", self.line),
            pointer => write!(f, "line {}, {}", self.line, printable(pointer)),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = (self.0.iter()).map(|(place, why)| format!("{place}: {}", printable(why)));
        f.write_str(&Vec::from_iter(lines).join("\n"))
    }
}

/// A document's text must not steer or flood the terminal.
fn printable(text: &str) -> String {
    let mut characters = text
        .chars()
        .map(|it| if it.is_control() { '\u{fffd}' } else { it });
    let mut shown = String::from_iter(characters.by_ref().take(500));
    shown.extend(characters.next().map(|_| '…'));
    shown
}
