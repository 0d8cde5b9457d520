//! The schedule in GitHub's Markdown, with a Mermaid diagram.

use std::fmt::{self, Display};

use crate::diagram::Diagram;
use crate::document::{Block, Cell, Item, TITLE, blocks};
use crate::schedule::Schedule;

/// The schedules as one document.
pub fn markdown(schedules: &[Schedule<'_>]) -> impl Display {
    fmt::from_fn(move |f| {
        writeln!(f, "# {TITLE}")?;
        schedules
            .iter()
            .flat_map(blocks)
            .try_for_each(|it| block(&it, f))
    })
}

fn block(block: &Block, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    writeln!(f)?;
    match block {
        Block::Heading(depth, title) => writeln!(f, "{} {}", "#".repeat(*depth), text(title)),
        Block::Note(note) => writeln!(f, "{note}"),
        Block::Facts(all) => {
            (all.iter()).try_for_each(|(name, value)| writeln!(f, "- **{name}:** {}", cell(value)))
        }
        Block::Table(names, rows) => {
            writeln!(
                f,
                "| {} |\n|{}",
                names.join(" | "),
                "---|".repeat(names.len())
            )?;
            rows.iter().try_for_each(|row| {
                row.iter().try_for_each(|it| write!(f, "| {} ", cell(it)))?;
                writeln!(f, "|")
            })
        }
        Block::Diagram(diagram) => mermaid(diagram, f),
    }
}

fn cell(cell: &Cell) -> impl Display {
    fmt::from_fn(move |f| {
        cell.iter().enumerate().try_for_each(|(at, item)| {
            f.write_str(if at > 0 { ", " } else { "" })?;
            match item {
                // Nothing can be escaped in a code span.
                Item::Code(it) if !it.is_empty() && !it.contains(['`', '|']) => write!(f, "`{it}`"),
                Item::Code(it) | Item::Text(it) => text(it).fmt(f),
            }
        })
    })
}

/// It never starts a line, so only inline syntax matters, bare links included.
fn text(text: &str) -> impl Display {
    fmt::from_fn(move |f| {
        text.char_indices().try_for_each(|(at, c)| {
            let is_syntax =
                "\\`*_[]<>|&~#$@:".contains(c) || c == '.' && text[..at].ends_with("www");
            write!(f, "{}{c}", if is_syntax { "\\" } else { "" })
        })
    })
}

fn mermaid(diagram: &Diagram, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    const LETTERS: [char; 3] = ['p', 'e', 'c'];
    writeln!(f, "```mermaid\nflowchart LR")?;
    for (column, labels) in diagram.columns.iter().enumerate() {
        let (open, close) = if column == 1 {
            ("([", "])")
        } else {
            ("[", "]")
        };
        for (at, label) in labels.iter().enumerate() {
            write!(f, "  {}{at}{open}\"", LETTERS[column])?;
            label.chars().try_for_each(|c| {
                match c.is_alphanumeric() || matches!(c, ' ' | '-') {
                    true => write!(f, "{c}"),
                    false => write!(f, "#{};", u32::from(c)),
                }
            })?;
            writeln!(f, "\"{close}")?;
        }
    }
    for it in &diagram.arrows {
        let (from, to) = (LETTERS[it.column], LETTERS[it.column + 1]);
        let line = if it.is_queued { "-.->" } else { "-->" };
        writeln!(f, "  {from}{} {line} {to}{}", it.from, it.to)?;
    }
    writeln!(f, "```")
}
