//! The schedule for a spreadsheet: one row for each event.

use std::io;

use crate::schedule::{Schedule, type_of};

const MAX_ENTRIES: usize = 100;
const MAX_VALUES: usize = 1000;
const COLUMNS: [&str; 14] = [
    "vpn",
    "domain",
    "owner",
    "delegates",
    "event",
    "version",
    "state",
    "template",
    "content_type",
    "fields",
    "entries",
    "publishers",
    "consumers",
    "description",
];

/// Writes the schedules as CSV. A cell with several items has one on each line.
pub fn csv(schedules: &[Schedule<'_>], out: impl io::Write) -> io::Result<()> {
    let mut sheet = csv::WriterBuilder::new()
        // Where the list separator is `;`, a spreadsheet starts a cell at any that is not quoted.
        .quote_style(csv::QuoteStyle::Always)
        .from_writer(out);
    sheet.write_record(COLUMNS)?;
    for schedule in schedules {
        for line in &schedule.lines {
            let (definition, (entries, more)) = (line.definition, line.entries(MAX_ENTRIES));
            let (event, fields) = (&definition.event, definition.fields.iter());
            let domain = definition.domain.map(|at| &schedule.catalog.domains()[at]);
            let row: [String; COLUMNS.len()] = [
                cell([&event.vpn]),
                cell([&event.domain]),
                cell(domain.map(|it| &it.owner)),
                cell(domain.into_iter().flat_map(|it| &it.delegates)),
                cell([&event.name]),
                cell([line.version()]),
                cell([event.state]),
                cell([&event.topic]),
                cell(&event.content_type),
                cell(fields.map(|it| format!("{}: {}", it.name, type_of(it, MAX_VALUES)))),
                cell(entries.into_iter().chain(more)),
                cell(&line.publishers),
                cell(&line.consumers),
                cell(&event.description),
            ];
            sheet.write_record(row)?;
        }
    }
    sheet.flush()
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. One that
/// splits rows at `;` or a tab ignores our quotes, so a cell may also start after those or a line break.
fn cell(items: impl IntoIterator<Item = impl ToString>) -> String {
    let text = Vec::from_iter(items.into_iter().map(|it| it.to_string())).join("\n");
    let (mut cell, mut may_start) = (String::with_capacity(text.len()), true);
    for c in text.chars() {
        if may_start && matches!(c, '=' | '+' | '-' | '@' | '＝' | '＋' | '－' | '＠') {
            cell.push('\'');
        }
        may_start =
            matches!(c, ';' | '\t' | '\r' | '\n') || may_start && (c.is_whitespace() || c == '"');
        cell.push(c);
    }
    cell
}
