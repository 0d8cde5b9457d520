//! The schedule as one page that needs no script and no network.

use std::fmt::{self, Display};

use html_escape::encode_text;

use crate::document::{Block, Cell, Item, TITLE, blocks};
use crate::schedule::Schedule;
use crate::svg;

/// The schedules as one page.
pub fn html(schedules: &[Schedule<'_>]) -> impl Display {
    fmt::from_fn(move |f| {
        writeln!(
            f,
            r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8"/>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'"/>
<meta name="viewport" content="width=device-width, initial-scale=1"/>
<title>{TITLE}</title>
<style>
{}</style>
</head>
<body>
<h1>{TITLE}</h1>"#,
            include_str!("page.css")
        )?;
        schedules
            .iter()
            .flat_map(blocks)
            .try_for_each(|it| block(&it, f))?;
        writeln!(f, "</body>\n</html>")
    })
}

fn block(block: &Block, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    match block {
        Block::Heading(depth, title) => writeln!(f, "<h{depth}>{}</h{depth}>", encode_text(title)),
        Block::Note(note) => writeln!(f, "<p>{note}</p>"),
        Block::Facts(all) => {
            writeln!(f, "<dl>")?;
            for (name, value) in all {
                writeln!(f, "<dt>{name}</dt><dd>{}</dd>", cell(value))?;
            }
            writeln!(f, "</dl>")
        }
        Block::Table(names, rows) => {
            writeln!(
                f,
                "<div><table>\n<tr><th>{}</th></tr>",
                names.join("</th><th>")
            )?;
            for row in rows {
                write!(f, "<tr>")?;
                row.iter()
                    .try_for_each(|it| write!(f, "<td>{}</td>", cell(it)))?;
                writeln!(f, "</tr>")?;
            }
            writeln!(f, "</table></div>")
        }
        Block::Diagram(diagram) => svg::draw(diagram, f),
    }
}

fn cell(cell: &Cell) -> impl Display {
    fmt::from_fn(move |f| {
        cell.iter().enumerate().try_for_each(|(at, item)| {
            f.write_str(if at > 0 { ", " } else { "" })?;
            match item {
                Item::Text(text) => f.write_str(&encode_text(text)),
                Item::Code(text) => write!(f, "<code>{}</code>", encode_text(text)),
            }
        })
    })
}
